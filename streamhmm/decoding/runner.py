"""Takes a batch of observations into the words of some streams."""

from functools import partial
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.decoding import turns
from streamhmm.decoding.compiled import CompiledDecoder
from streamhmm.decoding.results import Alert, Updates
from streamhmm.emissions.emission import Encoded
from streamhmm.kernels import stream
from streamhmm.kernels.overdue import advance_or_commit
from streamhmm.kernels.watch import CROSSING
from streamhmm.kernels.words import COUNT, DECIDED, recall_past
from streamhmm.model.workers import workers

BLOCK = 4096
#: Fewer observations do not repay being reordered.
_LEAST_REORDERED = 64
#: With fewer states the matrix stays in the first cache, and turns gain too little.
_LEAST_STATES = 64


def distinct(words: Floats, slots: Integers) -> Integers:
    return np.unique(slots) if len(slots) < len(words) else np.flatnonzero(np.bincount(slots))


class Runner:
    """It holds the kernels' working space, so each thread needs its own."""

    def __init__(self, compiled: CompiledDecoder) -> None:
        self.compiled, inference = compiled, compiled.inference
        matrices = inference.both_ways(backward=compiled.options.confidence)
        normal = compiled.watch.normal if compiled.watch else None
        shared = inference.layout, *matrices, compiled.origins, normal, compiled.settings
        #: The first arguments of `advance_many`.
        self.fixed = *shared, inference.new_seats()
        self.work = np.zeros(compiled.work_size)
        self._is_large = inference.seated and inference.padded >= _LEAST_STATES

    def advance(
        self, words: Floats, slots: Integers, encoded: Encoded, spared: Integers | None = None
    ) -> Updates:
        observed = self.compiled.model.observed
        wild = observed.wild(encoded)
        if not observed.order or not len(encoded):
            return self._in_any_order(words, slots, encoded, wild, spared)
        touched, skipped = distinct(words, slots), np.zeros(len(encoded), np.bool_)
        before = words[touched]
        rows = np.empty((len(encoded), (observed.order + 1) * observed.width))
        # An impossible observation must not join its stream's past, and shows only afterwards.
        while True:
            recall_past(words, slots, encoded, skipped, rows)
            updates = self._in_any_order(words, slots, rows, wild, spared)
            if np.array_equal(skipped, updates.t < 0):
                return updates
            words[touched], skipped = before, updates.t < 0

    def room_for_decisions(
        self, words: Floats, slots: Integers, count: int, commits: bool = False
    ) -> stream.Records:
        if commits or self.compiled.options.early:
            headers, each = words.view(np.int64), distinct(words, slots)
            count += int((headers[each, COUNT] - headers[each, DECIDED]).sum())
        return np.empty(count, stream.DECISION)

    def _in_any_order(
        self, words: Floats, slots: Integers, rows: Encoded, wild: Any, spared: Integers | None
    ) -> Updates:
        if not self._is_large or len(slots) <= _LEAST_REORDERED or spared is not None:
            return self._in_order(words, slots, rows, wild, spared)
        inference, orders, parts = self.compiled.inference, [], []
        for first in range(0, len(slots), inference.span):
            shares = turns.share_out(slots[first : first + inference.span], inference.n_states)
            orders += (shares := [first + share for share in shares])
            parts += self._on_threads(words, [(slots[share], rows[share]) for share in shares])
        return turns.merged(orders, parts, wild)

    def _on_threads(self, words: Floats, shares: list[tuple[Integers, Encoded]]) -> list[Updates]:
        """Each thread has a copy of its streams, so a Ctrl-C leaves `words` as they were."""
        if len(shares) == 1:
            return [self._in_order(words, *shares[0])]

        def run(share: tuple[Integers, Encoded]) -> tuple[Integers, Floats, Updates]:
            owned, places = np.unique(share[0], return_inverse=True)
            copy = words[owned]
            return owned, copy, Runner(self.compiled)._in_order(copy, places, share[1])

        with workers(None, len(shares)) as mapper:
            done = list(mapper(run, shares))
        for owned, copy, _ in done:
            words[owned] = copy
        return [part for _, _, part in done]

    def _in_order(
        self,
        words: Floats,
        slots: Integers,
        encoded: Encoded,
        wild: Any = None,
        spared: Integers | None = None,
    ) -> Updates:
        compiled, count = self.compiled, len(encoded)
        times, log_likelihoods = np.empty(count, np.int64), np.empty(count)
        posteriors = np.empty((count, compiled.inference.padded))
        decisions = self.room_for_decisions(words, slots, count, spared is not None)
        advance: Any = stream.advance_many
        if spared is not None:
            advance = partial(advance_or_commit, spared, compiled.inference.ones)
        alerts: list[Alert] = []
        block, made = min(compiled.inference.block, BLOCK), 0
        crossings = np.empty(min(block, count), CROSSING)
        for offset in range(0, count, block):
            table, rows = compiled.evidence(encoded[offset : offset + block])
            made, raised = advance(
                *self.fixed, table, self.work, decisions, crossings, words,
                slots, rows, offset, times, posteriors, log_likelihoods, made,
            )  # fmt: skip
            if raised and compiled.watch:
                for crossing in crossings[:raised]:
                    posterior = posteriors[crossing["position"], : compiled.model.n_states]
                    alerts.append(compiled.watch.explain(crossing, posterior))
        posteriors = posteriors[:, : compiled.model.n_states]
        return Updates(times, posteriors, log_likelihoods, decisions[:made], alerts, wild)
