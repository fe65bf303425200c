"""Binds the calls that take one observation into a stream: see `kernels/quick.py`."""

from collections.abc import Callable
from itertools import chain, repeat
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamhmm.base.arrays import Floats, Integers
from streamhmm.decoding.results import Decision, Update
from streamhmm.decoding.runner import Runner
from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.emission import Emission
from streamhmm.kernels import quick, stream
from streamhmm.kernels.calls import Calls, as_words
from streamhmm.kernels.jit import direct_call
from streamhmm.kernels.objects import COLUMN, KNOWN, AnyObject
from streamhmm.kernels.quick import CELLS, MOST_ARGUMENTS, ROOM, SLOT, SYMBOLIC, TIME, Desk
from streamhmm.kernels.watch import CROSSING
from streamhmm.kernels.words import recall_past

#: Posteriors are rows of arrays this large, since a view is made sooner than an array.
_POSTERIOR_CELLS = 256


class BoundDesk:
    """Raises UnboundError for a model that needs more than kernels. Use it under the streams' lock.

    The kernels reach all that it holds by `address`, so it must outlive their calls.
    """

    def __init__(self, runner: Runner, decisions: stream.Records, words: Floats, lock: Any) -> None:
        compiled = runner.compiled
        observed, watch = compiled.model.observed, compiled.watch
        self._observed, self._words, self.width = observed, words, observed.width
        self._calls = recall, weigh, advance, remember = Calls(), Calls(), Calls(), Calls()
        cells, code = np.zeros(CELLS, np.int64), np.zeros(1, np.int32)
        cells[SYMBOLIC] = observed.symbolic
        slot, time = cells[SLOT:][:1], cells[TIME:][:1]
        row = np.zeros((1, (observed.order + 1) * observed.width or 1))
        table = compiled.bind_evidence(weigh, row)
        if observed.order:
            for calls, skipped in ((recall, True), (remember, False)):
                own = row[:, : observed.width]
                calls.add(recall_past, words, slot, own, np.array([skipped]), row)
        posteriors, log_likelihood = np.zeros((1, compiled.inference.padded)), np.zeros(1)
        self.n_states = compiled.model.n_states
        posterior = posteriors[0, : self.n_states]
        crossings = np.zeros(1, CROSSING)
        advance.add(
            stream.advance_many, *runner.fixed, table, runner.work, decisions, crossings, words,
            slot, code, 0, time, posteriors, log_likelihood, 0,
        )  # fmt: skip

        def alerted(update: Update) -> Update:
            assert watch
            return replace(update, alerts=(watch.explain(crossings[0], update.posterior),))

        rows = repeat((max(_POSTERIOR_CELLS // self.n_states, 1), self.n_states))
        self._objects = (
            *(chain.from_iterable(map(np.empty, rows)), Decision, Update, alerted),
            *(tuple(compiled.model.states), lock.acquire, lock.release),
        )
        self._desk = Desk(
            cells, KNOWN, np.array([*map(id, self._objects)]), np.zeros(MOST_ARGUMENTS, np.int64),
            _columns(observed), row[0], code, log_likelihood, posterior,
            decisions, *(calls.words() for calls in self._calls),
        )  # fmt: skip
        cells[ROOM] = len(words)
        self.packed = np.array(as_words(*self._desk), np.int64)
        self.address = self.packed.ctypes.data
        self.advance_one: Callable[[Integers, dict[Any, int], Any, Any], Update | None] = (
            direct_call(quick.advance_one, *[AnyObject()] * 4)
        )
        self.advance_few: Callable[..., int] = direct_call(
            quick.advance_few,
            0,
            AnyObject(),
            row,
            slot,
            time,
            posteriors,
            log_likelihood,
            decisions,
        )

    def suspend(self) -> None:
        """Declines everything, while the streams' words move."""
        self._desk.cells[ROOM] = 0

    def resume(self) -> None:
        for calls, words in zip(self._calls, self._desk[-len(self._calls) :], strict=True):
            words[:] = calls.words()
        self._desk.cells[ROOM] = len(self._words)


def _columns(observed: Emission) -> stream.Records:
    """They hold the addresses of objects that live as long as `observed`."""
    columns = np.zeros(len(observed.column_kinds), COLUMN)
    for index, kind in enumerate(observed.column_kinds):
        name = id(observed.features[index]) if observed.features else 0
        if isinstance(kind, Alphabet):
            last = kind.missing if observed.symbolic else kind.missing - 1
            columns[index] = 0, last, False, False, name, id(kind.codes)
        else:
            columns[index] = kind.low, kind.high, kind.whole, kind.flags, name, 0
    return columns
