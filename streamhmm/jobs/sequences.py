"""Logs as numbered sequences of checked values, for `train` and `evaluate`."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.base.missing import is_missing
from streamhmm.emissions.alphabet import as_symbol, not_a_symbol
from streamhmm.engine import Batch
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.observations import Ending, Logs, Observations, numbers_of
from streamhmm.jobs.steps import Steps
from streamhmm.learning.corpus import is_listed
from streamhmm.model import Alphabet, Emission, Unexplained
from streamhmm.readers import InputError

#: The commonest width of so many rows is taken, so that a bad first one costs only itself.
_ROWS_FOR_A_WIDTH = 1000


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
    """Reads for a `family`, and checks the values against `encoder` once there is one."""

    def __init__(
        self,
        logs: Logs,
        listener: Listener,
        family: type[Emission],
        encoder: Emission | Alphabet | None = None,
        keep_unexplained: bool = False,
    ) -> None:
        self.encoder = encoder
        self._family, self._keep_unexplained = family, keep_unexplained
        encoders = [] if encoder is None else [encoder]
        self.observations = Observations(
            logs, listener, encoders, numeric=not family.symbolic, separate_files=True
        )
        self.reader, self.rejections = self.observations.reader, self.observations.rejections
        self._width = 0
        self._open = defaultdict[str, int](count().__next__)
        self._ended: list[int] = []

    def __iter__(self) -> Iterator[SequenceBatch]:
        steps = Steps()
        for given in self.observations:
            for item in steps.feed(given):
                if isinstance(item, Ending):
                    self._end(item.stream)
                else:
                    yield self._sequence_batch(item)
            self.rejections.check(self.observations.accepted)
        if self.rejections.count and not self.observations.accepted:
            raise InputError("every observation was rejected")
        self._end(None)
        nothing = np.empty(0, np.int64)
        yield SequenceBatch(nothing, nothing, nothing, nothing > 0, self._ended)

    @property
    def features(self) -> tuple[str, ...] | None:
        """For a model to remember, so that other commands need not be told its columns."""
        columns = self.observations.columns or ()
        usable = all(columns) and len(set(columns)) == len(columns) == max(self._width, 1)
        return columns if usable and columns != ("obs",) else None

    def _end(self, stream: str | None) -> None:
        """None stands for every stream."""
        for name in list(self._open) if stream is None else self._open.keys() & {stream}:
            self._ended.append(self._open.pop(name))

    def _sequence_batch(self, batch: Batch) -> SequenceBatch:
        values, reasons = self._checked(batch.values)
        explained = np.ones(len(batch), np.bool_)
        explained[self.rejections.add_rows(batch, reasons)] = False
        kept = explained.copy()
        if self._keep_unexplained:
            kept[[row for row, why in reasons.items() if isinstance(why, Unexplained)]] = True
        self.observations.accepted += int(explained.sum())
        sequences = np.empty(len(batch), np.int64)
        for index, (first, last) in enumerate(pairwise([0, *batch.breaks, len(batch)])):
            if index:
                self._end(None)
            if first < last:
                sequences[first:last] = numbers_of(batch.take(range(first, last)), self._open)
        labels = np.empty(len(batch), object) if batch.labels is None else _objects(batch.labels)
        ended, self._ended = self._ended, []
        rows = slice(None) if kept.all() else kept
        return SequenceBatch(sequences[rows], values[rows], labels[rows], explained[rows], ended)

    def _checked(self, values: Any) -> tuple[NDArray[Any], dict[int, str]]:
        if self._family.symbolic:
            column = values if isinstance(values, np.ndarray) else _objects(values)
            if self.encoder is not None:
                return column, self.encoder.encode_leniently(values)[1]
            return column, _malformed_symbols(values)
        if self.encoder is not None:
            numbers, reasons = self.encoder.encode_leniently(values)
        else:
            numbers, reasons = self._family.encode_without_model(values, self._width_of(values))
        if not self._keep_unexplained:
            reasons |= self._family.untrainable(numbers)
        return numbers, reasons

    def _width_of(self, values: Any) -> int:
        if not self._width:
            present = (value for value in values[:_ROWS_FOR_A_WIDTH] if not is_missing(value))
            widths = Counter(len(value) if is_listed(value) else 1 for value in present)
            self._width = max(widths, key=widths.__getitem__, default=0)
        return self._width or len(self.observations.columns or ()) or 1


def _objects(values: Any) -> NDArray[Any]:
    """Equal words share their memory."""
    if set(map(type, values)) == {str}:
        return np.fromiter(map(sys.intern, values), object, len(values))
    return np.fromiter(values, object, len(values))


def _malformed_symbols(values: Any) -> dict[int, str]:
    typed = isinstance(values, np.ndarray) and values.dtype.kind in "iU"
    if typed or set(map(type, values)) <= {str, type(None)}:
        return {}
    wrong = (row for row, value in enumerate(values) if as_symbol(value) is None)
    return {row: not_a_symbol(values[row]) for row in wrong if not is_missing(values[row])}
