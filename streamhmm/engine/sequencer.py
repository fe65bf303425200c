"""The engine's rules for streams, numbers and time, for commands that do not decode."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from streamhmm.base.arrays import Integers
from streamhmm.base.names import plain_name
from streamhmm.engine.batch import Batch, Rejection, mask_missing
from streamhmm.engine.checked import slots_of
from streamhmm.engine.clocks import Clocks
from streamhmm.engine.coders import PlainCoder, Read
from streamhmm.engine.intake import Intake
from streamhmm.engine.moves import Gap, Interruption, Move, Run, Silence
from streamhmm.engine.options import DEFAULT_STREAM, Options
from streamhmm.engine.saved import SavedStream
from streamhmm.engine.senders import Senders
from streamhmm.model.timing import Timing


class Sequencer:
    """Puts messages in order, fills gaps, makes steps in time and finds restarts, with no model.

    It gives batches whose streams are valid names. A name alone says that its sequence is
    interrupted there. `check` finds bad values, as an emission's `encode_leniently` does, and
    `numeric` says that the values are numbers, but in the places of `symbols`.
    """

    def __init__(
        self,
        options: Options | None = None,
        timing: Timing | None = None,
        features: Sequence[str] | None = None,
        check: Callable[[Any], Read] | None = None,
        numeric: bool = False,
        symbols: Sequence[int] = (),
    ) -> None:
        options, timing = options or Options(), timing or Timing()
        self.counts: Counter[str] = Counter()
        self._missing = options.missing
        self._slots: dict[str, int] = {}
        self._senders = Senders(Clocks(timing, None, 0))
        self._coder = PlainCoder(features, check, numeric, symbols, timing.combine)
        self._coder.in_cells = self._senders.clocks.timed
        self._intake = Intake(self, self._senders, self._coder, timing.combine, options)

    @property
    def passed_over(self) -> str | None:
        return self._intake.passed_over

    def feed(self, batch: Batch) -> Iterator[Batch | str]:
        """The batch's `breaks` come out too, perhaps each in an empty batch of its own."""
        batch = replace(batch, values=mask_missing(batch.values, self._missing))
        self._coder.in_cells |= batch.features is not None
        numbered = batch.seqs is not None or batch.runs is not None or self._senders.waits
        if not (numbered or self._coder.in_cells or batch.rejected):
            if batch.streams is None:
                self.counts["readings"] += len(batch)
                yield replace(batch, streams=DEFAULT_STREAM)
                return
            if len(batch):  # Every row stays where it is.
                (part,) = self._parts(self._intake.feed(batch))
                assert isinstance(part, Batch)
                yield replace(part, breaks=batch.breaks)
                return
        for index, (start, stop) in enumerate(pairwise([0, *batch.breaks, len(batch)])):
            if index:
                yield from self.finish()
                yield Batch([], DEFAULT_STREAM, lines=[], file=batch.file, breaks=[0])
            yield from self._parts(self._intake.feed(batch.take(range(start, stop))))

    def finish(self, stream: str | None = None) -> Iterator[Batch | str]:
        """What one stream, or each, still holds: call it before a sequence ends."""
        names = sorted(self._slots) if stream is None else [self.spelling(stream)]
        for name in names:
            if name in self._slots and self._senders.is_pending(self._slots[name]):
                yield from self._parts(self._intake.finish([name]))

    def forget(self, name: str) -> None:
        if (slot := self._slots.get(self.spelling(name))) is not None:
            self._senders.open(slot, SavedStream())

    def touch(self, names: list[str]) -> Integers | None:
        return slots_of(self._slots, names)

    def admit(self, name: str) -> None:
        self._slots.setdefault(name, len(self._slots))

    def spelling(self, name: str) -> str:
        return plain_name(name)

    def _parts(self, moves: Iterable[Move]) -> Iterator[Batch | str]:
        for move in moves:
            if isinstance(move, dict):
                self.counts.update(move)
            elif isinstance(move, Run):
                yield self._batch_of(move)
            elif isinstance(move, Interruption | Silence) or (
                type(move) is Gap and not move.filled
            ):
                yield move.stream

    def _batch_of(self, run: Run) -> Batch:
        rows = run.rows.part(run.start, run.stop)
        batch = replace(rows.batch, streams=rows.streams, seqs=None, runs=None, lists=None)
        batch.rejected = {
            row: Rejection(batch.content(row), why) for row, why in rows.reasons.items()
        }
        if rows.from_cells:
            batch.values, batch.features = self._coder.present(rows.encoded), None
        return batch
