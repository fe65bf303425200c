"""Sorts observations that arrive interleaved into their sequences."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.base.errors import ModelError


class Collector:
    """Holds columns with a row for each observation, such as values and labels."""

    def __init__(self) -> None:
        self._batches: list[tuple[NDArray[Any], ...]] = []
        self.count = 0

    def add(self, sequences: Integers, *columns: NDArray[Any]) -> None:
        """`sequences` has the number of each row's sequence."""
        if len(sequences):
            self._batches.append((sequences, *columns))
            self.count += len(sequences)

    def joined(self) -> tuple[Integers, list[NDArray[Any]]]:
        """The bounds of the sequences, and each column with its rows in that order."""
        if not self.count:
            raise ModelError("there are no observations: the input is empty")
        sequences, *columns = map(np.concatenate, zip(*self._batches, strict=True))
        order, bounds = _grouping(sequences)
        return bounds, [column[order] for column in columns]

    def split(self) -> list[list[NDArray[Any]]]:
        """Each column as a list of sequences."""
        bounds, columns = self.joined()
        return [np.split(column, bounds[1:-1]) for column in columns]


def by_sequence(sequences: Integers, values: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """Each sequence's number, and its part of `values`."""
    if len(sequences):
        order, bounds = _grouping(sequences)
        numbers = sequences[order][bounds[:-1]].tolist()
        yield from zip(numbers, np.split(values[order], bounds[1:-1]), strict=True)


def _grouping(sequences: Integers) -> tuple[Integers | slice, Integers]:
    in_order = (sequences[1:] >= sequences[:-1]).all()
    order = slice(None) if in_order else np.argsort(sequences, kind="stable")
    return order, np.flatnonzero(np.diff(sequences[order], prepend=-1, append=-1))
