"""Logs as numbered sequences of checked values, for `train`, `evaluate` and `check`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.base.errors import ModelError
from streamhmm.engine import Batch
from streamhmm.jobs.observations import Ending, Item, Observations, numbers_of
from streamhmm.jobs.steps import Steps
from streamhmm.jobs.value_checks import ValueCheck, objects
from streamhmm.model import Emission, Unexplained
from streamhmm.model.timing import Timing


class SequenceBatch(NamedTuple):
    """Some observations, in a form that an emission's `encode` takes."""

    #: The number of each one's sequence.
    sequences: Integers
    values: NDArray[Any]
    labels: NDArray[Any]
    #: False where one is well formed, but outside the model.
    explained: NDArray[np.bool_]
    #: The sequences that have had their last observation.
    ended: list[int]


class SequenceReader:
    """`items` are those of `observations`, or the share of them that is one model's."""

    def __init__(
        self,
        observations: Observations,
        items: Iterable[Item],
        timing: Timing,
        check: ValueCheck,
        keep_unexplained: bool = False,
    ) -> None:
        self.reader, self.rejections = observations.reader, observations.rejections
        self.check, self.accepted = check, 0
        self._items, self._keep_unexplained = items, keep_unexplained
        encode = check.encoder.encode_leniently if isinstance(check.encoder, Emission) else None
        self._steps = Steps(
            observations, timing, check.columns, encode, check.numeric, check.symbols
        )
        self._open = defaultdict[str, int](count().__next__)
        self._ended: list[int] = []

    def __iter__(self) -> Iterator[SequenceBatch]:
        rejected_before = self.rejections.count
        for given in self._items:
            yield from self._batches(self._steps.feed(given))
            self.rejections.check()
        yield from self._batches(self._steps.feed(Ending(None)))
        if not self.accepted:
            self.rejections.require_readings()
            if self.rejections.count > rejected_before:
                raise ModelError("every observation was rejected")
        nothing = np.empty(0, np.int64)
        yield SequenceBatch(nothing, nothing, nothing, nothing > 0, self._ended)

    def _batches(self, items: Iterable[Item]) -> Iterator[SequenceBatch]:
        for item in items:
            if isinstance(item, Ending):
                self._end(item.stream)
            else:
                yield self._sequence_batch(item)

    def _end(self, stream: str | None) -> None:
        """None stands for every stream."""
        for name in list(self._open) if stream is None else self._open.keys() & {stream}:
            self._ended.append(self._open.pop(name))

    def _sequence_batch(self, batch: Batch) -> SequenceBatch:
        values, reasons = self.check(batch.values)
        explained = np.ones(len(batch), np.bool_)
        explained[self.rejections.add_rows(batch, reasons)] = False
        kept = explained.copy()
        if self._keep_unexplained:
            reasons |= {row: rejection.reason for row, rejection in batch.rejected.items()}
            kept[[row for row, why in reasons.items() if isinstance(why, Unexplained)]] = True
        self.accepted += (accepted := int(explained.sum()))
        self.rejections.accepted += accepted
        sequences = np.empty(len(batch), np.int64)
        for index, (first, last) in enumerate(pairwise([0, *batch.breaks, len(batch)])):
            if index:
                self._end(None)
            if first < last:
                sequences[first:last] = numbers_of(batch.take(range(first, last)), self._open)
        labels = np.empty(len(batch), object) if batch.labels is None else objects(batch.labels)
        ended, self._ended = self._ended, []
        rows = slice(None) if kept.all() else kept
        return SequenceBatch(sequences[rows], values[rows], labels[rows], explained[rows], ended)
