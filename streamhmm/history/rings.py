"""The recent past of many streams, in arrays of a fixed size."""

from typing import NamedTuple

import numpy as np

from streamhmm.history.lanes import FULL_SHARE, Array, Lanes
from streamhmm.history.timelines import Timelines

_NEVER = np.iinfo(np.int64).max


class Coordinates(NamedTuple):
    """Which stream, sequence and position each of some observations or decisions belongs to."""

    slots: Array  # -1 for a stream that is not kept
    epochs: Array
    t: Array


class Rings:
    """For each slot, a ring of the last `length` steps of its stream's latest sequence."""

    def __init__(self, lanes: Lanes, slots: int, length: int) -> None:
        self._lanes = lanes
        self._length = length
        # Zeroed memory is not resident until it is used.
        self._values = np.zeros((slots, length, len(lanes.observed)), np.float32)
        self._beliefs = np.zeros((slots, length, lanes.belief_width), np.uint8)
        self._decided = np.zeros((slots, length), np.uint16)  # the state's index + 1
        self._first = np.zeros(slots, np.int64)
        self.end = np.zeros(slots, np.int64)
        self.epoch = np.zeros(slots, np.int64)

    def clear(self, slots: Array | list[int]) -> None:
        self._first[slots], self.end[slots], self.epoch[slots] = _NEVER, 0, -1

    def observe(self, where: Coordinates, values: Array, beliefs: Array) -> None:
        rows = np.flatnonzero((where.slots >= 0) & (where.t >= 0))
        slots, epochs = where.slots[rows], where.epochs[rows]
        self.clear(slots[epochs != self.epoch[slots]])
        self.epoch[slots] = epochs  # of several, the last is assigned
        rows = rows[epochs == self.epoch[slots]]
        slots, t = where.slots[rows], where.t[rows]
        np.minimum.at(self._first, slots, t)
        self.end[slots] = t + 1
        cells = slots, t % self._length
        self._values[cells] = values[rows]
        self._beliefs[cells] = np.rint(beliefs[rows] * FULL_SHARE)
        self._decided[cells] = 0

    def decide(self, where: Coordinates, states: Array) -> None:
        slots, epochs, t = where
        held = (slots >= 0) & (epochs == self.epoch[slots]) & (t >= self.end[slots] - self._length)
        self._decided[slots[held], t[held] % self._length] = states[held] + 1

    def adopt(self, slot: int, source: "Rings", source_slot: int) -> None:
        """Starts a slot with what a shorter history holds."""
        t = source._held(source_slot)
        here, there = (slot, t % self._length), (source_slot, t % source._length)
        self._values[here] = source._values[there]
        self._beliefs[here] = source._beliefs[there]
        self._decided[here] = source._decided[there]
        self._first[slot], self.end[slot] = t[0], t[-1] + 1
        self.epoch[slot] = source.epoch[source_slot]

    def sparkline(self, slot: int) -> list[int]:
        beliefs = self._beliefs[slot, self._held(slot) % self._length]
        return self._lanes.sparkline(beliefs / FULL_SHARE)

    def timeline(self, slot: int) -> dict[str, object]:
        t = self._held(slot)
        cells = slot, t % self._length
        only, positions, decided = np.zeros_like(t), t - t[0], self._decided[cells]
        timelines = Timelines(self._lanes, bins=self._length)
        timelines.observe(only, positions, self._values[cells], self._beliefs[cells] / FULL_SHARE)
        made = decided > 0
        timelines.mark("decided", only[made], positions[made], decided[made] - 1)
        undecided = t[made][-1] + 1 if made.any() else t[0]
        return timelines.render(0, int(t[0])) | {"undecided": int(undecided)}

    def _held(self, slot: int) -> Array:
        return np.arange(max(self._first[slot], self.end[slot] - self._length), self.end[slot])
