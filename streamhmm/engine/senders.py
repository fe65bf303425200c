"""What the intake remembers of each stream, by slot: its numbering, its clock, its last arrival."""

import math
from collections import defaultdict

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.engine.carrying import note_arrivals
from streamhmm.engine.clocks import Clocks
from streamhmm.engine.numbering import Numbering
from streamhmm.engine.saved import SavedStream

_UNNUMBERED = Numbering()


class Senders:
    def __init__(self, clocks: Clocks) -> None:
        self.clocks = clocks
        self.numberings: defaultdict[int, Numbering] = defaultdict(Numbering)
        #: `Numbering.waiting_since`, for the streams with a message that is `pending`.
        self.waits: dict[int, float] = {}
        self._seen = np.zeros(0)

    @property
    def held(self) -> int:
        """How many messages wait for an earlier number."""
        return sum(len(self.numberings[slot].waiting) for slot in self.waits)

    def saw(self, slots: Integers, arrivals: Floats) -> None:
        while not note_arrivals(slots, arrivals, self._seen):
            self._reach(int(slots.max()))

    def seen(self, slots: Integers) -> Floats:
        """When each stream's latest message arrived. Infinity if that is not known."""
        self._reach(int(slots.max(initial=0)))
        return self._seen[slots]

    def note_wait(self, slot: int) -> None:
        if (numbering := self.numberings[slot]).pending:
            self.waits[slot] = numbering.waiting_since
        else:
            self.waits.pop(slot, None)

    def is_pending(self, slot: int) -> bool:
        """Whether the end of the stream's sequence would change anything here."""
        return slot in self.waits or self.clocks.is_running(slot)

    def waiting_since(self, slots: Integers) -> Floats:
        if not self.waits:
            return np.full(len(slots), math.inf)
        return np.array([self.waits.get(slot, math.inf) for slot in slots.tolist()])

    def save(self, slot: int, saved: SavedStream) -> None:
        """Fills in the fields that are kept here."""
        numbering = self.numberings.get(slot)
        saved.numbering = numbering if numbering != _UNNUMBERED else None
        saved.seen = _finite(self._seen.item(slot)) if slot < len(self._seen) else None
        if (clock := self.clocks.save(slot)) is not None:
            saved.clock, saved.due = clock, _finite(self.clocks.deadlines(np.array([slot])).item())

    def open(self, slot: int, saved: SavedStream) -> None:
        self.numberings.pop(slot, None)
        self.waits.pop(slot, None)
        if saved.numbering is not None:
            self.numberings[slot] = saved.numbering
            self.note_wait(slot)
        if saved.seen is not None or slot < len(self._seen):
            self._reach(slot)
            self._seen[slot] = math.inf if saved.seen is None else saved.seen
        self.clocks.open(slot, saved.clock, "silence" in saved.alerts)

    def _reach(self, slot: int) -> None:
        if slot >= len(self._seen):
            more = slot + slot // 2 + 16 - len(self._seen)
            self._seen = np.append(self._seen, np.full(more, math.inf))


def _finite(time: float) -> float | None:
    return time if time < math.inf else None
