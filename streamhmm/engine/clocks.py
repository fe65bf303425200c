"""Where each stream stands in time: the state behind `stepping`, by slot and as it is saved."""

import math
from collections import deque
from typing import Annotated, Any

import msgspec
import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import SnapshotError
from streamhmm.engine.limits import MAX_KEPT_LENGTH
from streamhmm.engine.stepping import CLOCK, EARLIER, FEATURE, NEVER, NO_SOURCE, SECOND
from streamhmm.model.timing import Timing

_SAVED = (
    "running",
    "end",
    "gathered",
    "latest",
    "clocked",
    "offset",
    "allowance",
    "doubts",
    "doubted",
)
_FRESH_CLOCK = np.zeros((), CLOCK)
_FRESH_CLOCK["latest"], _FRESH_CLOCK["source"] = NEVER, NO_SOURCE
_FRESH_FEATURE = np.array((np.nan, NEVER, 0.0, 0), FEATURE)


class Heard(msgspec.Struct, frozen=True, gc=False):
    """A stream's last reading before its time was forgotten, from which a silence still counts."""

    #: The reading's time, and how far the device was ahead of the clock less its allowance.
    time: int
    lead: int


class SavedClock(msgspec.Struct, omit_defaults=True):
    """The fields of `stepping.CLOCK`. Times are microseconds since 1970."""

    running: int = 0
    end: int = 0
    gathered: int = 0
    latest: int = NEVER
    clocked: int = 0
    offset: int = 0
    allowance: int = 0
    doubts: int = 0
    doubted: int = 0
    #: While it is running: the length of a step, and the fields of `FEATURE` for each feature.
    every: int = 0
    features: list[tuple[float, int, float, int]] = []
    #: The times of the observations that `max_delay` has yet to commit, oldest first.
    undecided: list[int] = []
    #: The latest fields that were kept, as a stamp has them.
    kept: Annotated[bytes, msgspec.Meta(max_length=MAX_KEPT_LENGTH)] = b""
    heard: Heard | None = None

    @property
    def awaited(self) -> Heard | None:
        """`heard`, if no reading has come since."""
        return self.heard if self.latest == NEVER else None


def microseconds(seconds: float | None) -> int:
    return round((seconds or 0) * SECOND)


class Clocks:
    """The arrays are empty until time or joined features are first needed."""

    def __init__(self, timing: Timing, max_delay: float | None, width: int) -> None:
        self.every, self.hold = microseconds(timing.every), microseconds(timing.hold)
        #: With `every`, the limit on the delay is just a shorter lag.
        self.max_delay = 0 if self.every else microseconds(max_delay)
        #: Whether any stream has a silence to end, which another model may have begun.
        self.any_silent = False
        self.clocks = np.zeros(0, CLOCK)
        self.features = np.zeros((0, width), FEATURE)
        self.undecided: dict[int, deque[int]] = {}
        #: The label and the kept fields of each clock's source, where that is EARLIER.
        self.sources: dict[int, tuple[Any, bytes]] = {}
        #: It counts only until the clock has a `latest` again.
        self._heard: dict[int, Heard] = {}

    @property
    def timed(self) -> bool:
        return bool(self.every or self.hold or self.max_delay)

    def reach(self, slot: int, width: int) -> None:
        """Makes room for the slots up to this one. The width is fixed by the first call."""
        if slot >= len(self.clocks):
            more = slot + slot // 2 + 16 - len(self.clocks)
            self.clocks = np.append(self.clocks, np.full(more, _FRESH_CLOCK))
            fresh = np.full((more, width), _FRESH_FEATURE)
            self.features = np.concatenate([self.features.reshape(-1, width), fresh])

    def is_running(self, slot: int) -> bool:
        return slot < len(self.clocks) and bool(self.clocks["running"][slot])

    def deadlines(self, slots: Integers) -> Floats:
        """By the clock: when a step will end, a silence begin or a decision come due."""
        due = np.full(len(slots), math.inf)
        if not self.timed or not len(self.clocks):
            return due
        self.reach(int(slots.max(initial=0)), self.features.shape[1])
        clocks = self.clocks[slots]
        if self.every:
            due = (clocks["end"] + clocks["allowance"]).astype(np.float64)
        elif self.hold:
            due = (clocks["latest"] + self.hold).astype(np.float64)
        if self.undecided:
            oldest = [(self.undecided.get(slot) or [math.inf])[0] for slot in slots.tolist()]
            due = np.minimum(due, np.array(oldest, np.float64) + self.max_delay)
        # A little after, so that no rounding leaves a tick at the deadline with nothing to do.
        due = (due - clocks["offset"] + 2) / SECOND
        due = np.where(clocks["running"] & clocks["clocked"], due, math.inf)
        if self._heard:
            for row in np.flatnonzero(clocks["latest"] == NEVER).tolist():
                due[row] = self.silence_due(self._heard.get(slots.item(row)))
        return due

    def silence_due(self, heard: Heard | None) -> float:
        if heard is None or not self.hold:
            return math.inf
        return (self._lapse(heard) - heard.lead + 2) / SECOND

    def note_stop(self, slots: Integers) -> None:
        """Comes before these streams' time is forgotten."""
        for slot in slots[slots < len(self.clocks)].tolist():
            if (clock := self.clocks[slot])["latest"] != NEVER:
                self._heard.pop(slot, None)
                if clock["running"] and clock["clocked"]:
                    lead = int(clock["offset"] - clock["allowance"])
                    self._heard[slot] = Heard(int(clock["latest"]), lead)

    def fall_silent(self, slot: int) -> tuple[float, float] | None:
        """For a stream that is due. If it had stopped: its last reading's time, and the lapse's."""
        if slot not in self._heard or self.clocks["latest"][slot] != NEVER:
            return None
        heard, self.clocks["silent"][slot] = self._heard.pop(slot), 1
        return heard.time / SECOND, self._lapse(heard) / SECOND

    def _lapse(self, heard: Heard) -> int:
        """As in `stepping`: under `every`, the end of the first step in which nothing stands."""
        end = heard.time + self.hold
        return (end // self.every + 1) * self.every if self.every else end

    def save(self, slot: int) -> SavedClock | None:
        if slot >= len(self.clocks):
            return None
        clock = self.clocks[slot]
        saved = SavedClock(**{name: int(clock[name]) for name in _SAVED})  # type: ignore[arg-type]
        saved.heard = self._heard.get(slot)
        if saved.running:
            saved.every, saved.features = self.every, self.features[slot].tolist()
            saved.kept = self.sources[slot][1] if clock["source"] == EARLIER else b""
            saved.undecided = list(self.undecided.get(slot, ()))
            return saved
        if saved.latest == NEVER:
            return SavedClock(heard=saved.heard) if saved.heard else None
        return SavedClock(
            latest=saved.latest,
            offset=saved.offset,
            doubts=saved.doubts,
            doubted=saved.doubted * bool(saved.doubts),
            heard=saved.heard,
        )

    def check(self, saved: SavedClock | None) -> None:
        own = self.every, self.features.shape[1]
        if saved and saved.running and (saved.every, len(saved.features)) != own:
            raise SnapshotError("the stream was saved with another model")

    def open(self, slot: int, saved: SavedClock | None, silent: bool) -> None:
        self.undecided.pop(slot, None)
        self.sources.pop(slot, None)
        self._heard.pop(slot, None)
        if saved or silent:
            self.reach(slot, self.features.shape[1])
        if slot >= len(self.clocks):
            return
        self.clocks[slot], self.features[slot] = _FRESH_CLOCK, _FRESH_FEATURE
        self.clocks["silent"][slot] = silent
        self.any_silent |= silent
        if saved is not None:
            for name in _SAVED:
                self.clocks[name][slot] = getattr(saved, name)
            if saved.running:
                self.features[slot] = saved.features
            if saved.kept:
                self.clocks["source"][slot], self.sources[slot] = EARLIER, (None, saved.kept)
            if saved.heard:
                self._heard[slot] = saved.heard
            if saved.undecided:
                self.undecided[slot] = deque(saved.undecided)
