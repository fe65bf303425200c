"""Streams of one compiled decoder, held as the rows of one array and addressed by slot."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ObservationError
from streamhmm.decoding import saving
from streamhmm.decoding.compiled import CompiledDecoder
from streamhmm.decoding.results import Alert, Decision, Update, Updates
from streamhmm.decoding.snapshots import Snapshot
from streamhmm.emissions.distributions import log_of
from streamhmm.emissions.emission import Encoded
from streamhmm.kernels import stream
from streamhmm.kernels.belief import WIDE
from streamhmm.kernels.evidence import LN2
from streamhmm.kernels.jit import direct_call
from streamhmm.kernels.lanes import Layout
from streamhmm.kernels.stream import CERTAIN, DECISION, FLAG_BITS, REVISES
from streamhmm.kernels.watch import CROSSING
from streamhmm.kernels.words import BELIEF, COUNT, DECIDED
from streamhmm.model.inference import IMPOSSIBLE

_BLOCK = 4096


class StreamArray:
    """Everything that `Decoder` and `DecoderPool` share."""

    def __init__(self, compiled: CompiledDecoder) -> None:
        self.compiled = compiled
        self.words = np.zeros((1, compiled.stream_dtype.itemsize // 8))
        self._work = np.zeros(stream.work_size(compiled.inference.padded))
        self._decisions = np.zeros(compiled.options.lag + 1, DECISION)
        self._crossing = np.zeros(1, CROSSING)

    def grow(self) -> None:
        # In place, so that the allocator can remap the pages instead of holding two copies.
        # No view of `words` outlives a call, so none can be left dangling.
        capacity = len(self.words)
        self.words.resize((capacity + capacity // 8 + 1, self.words.shape[1]), refcheck=False)

    def _named(self, slot: int) -> Any:
        return self.words.view(self.compiled.stream_dtype)[slot, 0]

    def save(self, slot: int) -> bytes:
        return saving.save(self.compiled, self._named(slot))

    def words_of(self, snapshot: Snapshot) -> Floats:
        return np.frombuffer(saving.revive(self.compiled, snapshot).reshape(1))

    def count(self, slot: int) -> int:
        return int(self.words.view(np.int64)[slot, COUNT])

    def _pending(self, slots: Integers) -> int:
        headers = self.words.view(np.int64)
        return int((headers[slots, COUNT] - headers[slots, DECIDED]).sum())

    def _distinct(self, slots: Integers) -> Integers:
        if len(slots) < len(self.words):
            return np.unique(slots)
        return np.flatnonzero(np.bincount(slots))

    def _common_arguments(self) -> tuple[Layout, Floats, Floats | None, Floats, stream.Records]:
        compiled = self.compiled
        return (
            compiled.inference.layout,
            compiled.inference.matrix,
            compiled.backward,
            compiled.origins,
            compiled.settings,
        )

    @cached_property
    def update(self) -> Callable[[Any, int], Update]:
        """The one-observation call, with all that it needs bound once: it is the hottest path."""
        compiled, emission = self.compiled, self.compiled.model.observed
        symbols = compiled.symbol_table if emission.symbolic else np.empty((0, 0))
        fixed = *self._common_arguments(), self._work, self._decisions, self._crossing, self.words
        kernel = direct_call(stream.advance_one, *fixed, symbols, 0, 0, self._work)
        advance: Callable[..., tuple[int, float, int]] = partial(kernel, *fixed)
        codes = emission.codes
        outcomes = [
            (name, index, bool(flags & CERTAIN), bool(flags & REVISES))
            for index, name in enumerate(compiled.model.states)
            for flags in range(1 << FLAG_BITS)
        ]
        lag, n_states, empty = compiled.options.lag, compiled.model.n_states, np.empty

        def update(observation: Any, slot: int = 0) -> Update:
            try:
                table, row = symbols, codes[observation]
            except (KeyError, TypeError):
                row = -1
            if row < 0 or observation is True or observation is False:
                table, row = self._look_up(observation)
            posterior = empty(n_states)
            t, log_likelihood, outcome = advance(table, row, slot, posterior)
            if outcome < 0:
                return self._unusual_update(t, posterior, log_likelihood, outcome)
            name, index, certain, revises = outcomes[outcome]
            decision = Decision(t - lag, name, index, certain, revises)
            return Update(t, posterior, log_likelihood, [decision])

        return update

    def _look_up(self, observation: Any) -> tuple[Floats, int]:
        table, rows = self.compiled.evidence(self.compiled.model.observed.encode([observation]))
        return table, rows.item()

    def _unusual_update(
        self, t: int, posterior: Floats, log_likelihood: float, outcome: int
    ) -> Update:
        if t < 0:
            raise ObservationError(IMPOSSIBLE, 0)
        (made, alerted), watch = divmod(-1 - outcome, 2), self.compiled.watch
        alerts = (watch.explain(self._crossing[0], posterior),) if watch and alerted else ()
        return Update(t, posterior, log_likelihood, self._read_decisions(made), alerts)

    def _read_decisions(self, made: int) -> list[Decision]:
        names, confident = self.compiled.model.states, self.compiled.options.confidence
        return [
            Decision(t, names[index], index, certain, revises, confidence if confident else None)
            for _, t, confidence, index, certain, revises in self._decisions[:made].tolist()
        ]

    def advance(self, slots: Integers, encoded: Encoded) -> Updates:
        """`slots` has one for each observation, or one for all. An impossible one gets t = -1."""
        compiled, count = self.compiled, len(encoded)
        times, log_likelihoods = np.empty(count, np.int64), np.empty(count)
        posteriors = np.empty((count, compiled.inference.padded))
        backlog = self._pending(self._distinct(slots)) if compiled.options.early else 0
        decisions = np.empty(count + backlog, DECISION)
        alerts: list[Alert] = []
        block, made = min(compiled.inference.block, _BLOCK), 0
        crossings = np.empty(min(block, count), CROSSING)
        for offset in range(0, count, block):
            table, rows = compiled.evidence(encoded[offset : offset + block])
            made, raised = stream.advance_many(
                *self._common_arguments(), table, self._work, decisions, crossings, self.words,
                slots, rows, offset, times, posteriors, log_likelihoods, made,
            )  # fmt: skip
            if raised and compiled.watch:
                for crossing in crossings[:raised]:
                    posterior = posteriors[crossing["position"], : compiled.model.n_states]
                    alerts.append(compiled.watch.explain(crossing, posterior))
        posteriors = posteriors[:, : compiled.model.n_states]
        return Updates(times, posteriors, log_likelihoods, decisions[:made], alerts)

    def advance_or_raise(self, slots: Integers, encoded: Encoded) -> Updates:
        """Takes in all of the observations, or none of them."""
        if not self.compiled.may_reject or not len(encoded):
            return self.advance(slots, encoded)
        touched = self._distinct(slots)
        before = self.words[touched]
        updates = self.advance(slots, encoded)
        if updates.t.min() < 0:
            self.words[touched] = before
            raise ObservationError(IMPOSSIBLE, int(updates.t.argmin()))
        return updates

    def flush(self, slot: int, ended: bool) -> list[Decision]:
        own, inference, made = self.words[slot], self.compiled.inference, 0
        header = own.view(np.int64)
        if header[COUNT] > header[DECIDED]:
            layout, forward, backward, _, settings = self._common_arguments()
            made = stream.flush(
                layout, forward, backward, settings, own, inference.end, inference.ones,
                bool(ended), self._work, self._decisions,
            )  # fmt: skip
        own[:] = 0.0
        return self._read_decisions(made)

    def open_episode(self, slot: int) -> Alert | None:
        watch = self.compiled.watch
        return watch.episode(self._named(slot)["episode"], self.count(slot) - 1) if watch else None

    def log_posterior(self, slot: int) -> Floats:
        if not self.count(slot):
            return log_of(self.compiled.model.start)
        named, n_states = self._named(slot), self.compiled.model.n_states
        logs = log_of(named["belief"]["values"][:n_states])
        if named["belief"]["form"] == WIDE:
            logs += named["belief"]["powers"][:n_states] * LN2
        return logs - float(np.log(named["mass"]))

    def log_likelihood(self, slot: int, ended: bool) -> float:
        if not self.count(slot):
            return 0.0
        named, end = self._named(slot), self.compiled.model.end
        so_far = float(np.log(named["mass"]) + named["belief"]["scale"] * LN2)
        if not ended or end is None:
            return so_far
        return so_far + float(np.logaddexp.reduce(self.log_posterior(slot) + log_of(end)))

    def forecast(self, slot: int, steps: int) -> Floats:
        if not hasattr(steps, "__index__") or steps < 0:
            raise ValueError(f"steps must be a whole number from 0 up, not {steps!r}")
        if steps == 0:
            return np.exp(self.log_posterior(slot))
        inference = self.compiled.inference
        belief, scratch = inference.new_belief()
        belief[:] = self.words[slot, BELIEF:][: len(belief)]
        block = min(steps, inference.block, _BLOCK)
        unseen = inference.emission.encode([None]).repeat(block, axis=0)
        posteriors = np.empty((block, inference.padded))
        for offset in range(0, steps, block):
            part = unseen[: steps - offset]
            possible, _ = inference.advance(part, belief, scratch, posteriors)
            if possible < len(part):
                raise ObservationError(f"the model must end within {steps} steps")
        return posteriors[possible - 1, : inference.n_states].copy()
