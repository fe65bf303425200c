"""Streams that have left memory, and the deadlines of all streams, wherever they are."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import islice, takewhile
from typing import Protocol

import numpy as np

from streamhmm.base.arrays import Floats, Integers


class Archive(Protocol):
    """Where the caller keeps the streams that it evicts."""

    def load(self, name: str, /) -> bytes | None: ...

    def names(self) -> Iterable[str]: ...

    def deadlines(self) -> Iterable[tuple[str, float]]:
        """Each stream that has a `StreamTable.deadline`, with it, by deadline and then name."""


class Deadlines:
    """`slots` and `parked` hold the names in memory, for which the archive is out of date."""

    def __init__(
        self, slots: Mapping[str, int], parked: Container[str], archive: Archive | None
    ) -> None:
        #: The table's clock when `update` was last called.
        self.as_of = 0
        self._in_memory, self._archive = (slots, parked), archive
        self._by_slot = np.zeros(0)
        self._slots = slots
        self._names: dict[int, str] = {}
        self._parked: dict[str, float] = {}
        #: The earliest of those without a slot, once it has been looked up. It may be too early.
        self._earliest_stored: float | None = None

    def opened(self, name: str) -> None:
        self._parked.pop(name, None)
        self._names.clear()

    def freed(self, slot: int) -> None:
        self._by_slot[slot : slot + 1] = math.inf

    def parked(self, name: str, deadline: float) -> None:
        self._parked.pop(name, None)
        if deadline < math.inf:
            self._parked[name] = deadline
            self.rescan()

    def left(self, name: str) -> None:
        self._parked.pop(name, None)
        self.rescan()

    def rescan(self) -> None:
        self._earliest_stored = None

    def clear_slots(self) -> None:
        self._by_slot, self.as_of = self._by_slot[:0], 0

    def update(self, slots: Integers, deadlines: Floats, as_of: int) -> None:
        if (more := int(slots.max(initial=-1)) + 1 - len(self._by_slot)) > 0:
            self._by_slot = np.append(self._by_slot, np.full(more, math.inf))
        self._by_slot[slots], self.as_of = deadlines, as_of

    def names(self) -> list[str]:
        """Of the streams without a slot that have a deadline."""
        return [*self._parked, *(name for _, name in self._archived())]

    def earliest(self) -> float:
        with_slot = self._by_slot.min().item() if len(self._by_slot) else math.inf
        return min(with_slot, self._earliest_without_slot())

    def due(self, at: float, most: int) -> list[str]:
        slots = np.flatnonzero(self._by_slot <= at)
        if len(slots) and not self._names:
            self._names = {slot: name for name, slot in self._slots.items()}
        names = map(self._names.__getitem__, slots.tolist())
        due = list(zip(self._by_slot[slots].tolist(), names, strict=True))
        if self._earliest_without_slot() <= at:
            due += [(deadline, name) for name, deadline in self._parked.items() if deadline <= at]
            due += islice(takewhile(lambda each: each[0] <= at, self._archived()), most)
            self.rescan()
        return [name for _, name in sorted(due)[:most]]

    def _earliest_without_slot(self) -> float:
        if self._earliest_stored is None:
            archived, _ = next(self._archived(), (math.inf, ""))
            self._earliest_stored = min(archived, min(self._parked.values(), default=math.inf))
        return self._earliest_stored

    def _archived(self) -> Iterator[tuple[float, str]]:
        for name, deadline in () if self._archive is None else self._archive.deadlines():
            if not any(name in names for names in self._in_memory):
                yield deadline, name
