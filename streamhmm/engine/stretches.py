"""Each stream's latest run of equal decisions, for `stretch` records and for rules on a stay."""

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.engine.block import Block, Record
from streamhmm.engine.clocks import microseconds
from streamhmm.engine.saved import SavedStretch
from streamhmm.engine.stamps import Stamps, unpack, widened
from streamhmm.kernels.jit import brief_kernel, inline
from streamhmm.model import HMM

#: None is open while `length` is 0. `began` is the time of its first decision that has one.
_STRETCH = np.dtype([("state", "i8"), ("first", "i8"), ("length", "i8"), ("began", "f8")])
_RULE = np.dtype([("state", "i8"), ("limit", "f8"), ("in_seconds", "?")])
#: In place of a rule's index: the stretch has ended.
ENDED = -1


class Stretch(NamedTuple):
    """One that has ended, or has just broken a rule, as shown by the block's `decision`."""

    rule: int
    decision: int
    state: int
    first: int
    last: int
    first_stamp: Record
    last_stamp: Record


def rule_key(index: int) -> str:
    """The end of the `id` of that rule's alerts."""
    return f"rule-{index + 1}"


class Stretches:
    """By slot. The arrays are empty until `follow` is first called."""

    def __init__(self, model: HMM) -> None:
        every, rules = microseconds(model.timing.every), []
        for rule in model.alert.rules if model.alert else ():
            limit: Any = rule.seconds or rule.longer_than
            steps = microseconds(limit) // every if rule.seconds and every else limit
            rules.append((model.states.index(rule.state), steps, bool(rule.seconds and not every)))
        self._rules = np.array(rules, _RULE)
        #: Whether a rule goes by the decisions' own times.
        self.needs_times = bool(self._rules["in_seconds"].any())
        self._open = np.zeros(0, _STRETCH)
        self._broken = np.zeros((0, len(rules)), np.bool_)
        self._stamps: Stamps = np.zeros((0, 2, 0), np.int64)

    def follow(self, block: Block, times: Floats, ruled: bool, every_end: bool) -> list[Stretch]:
        """Those that break a rule, and the ends of those, or with `every_end` of all."""
        self._reach(int(block.slots.max()), block.decision_stamps.shape[1])
        rules = self._rules if ruled else self._rules[:0]
        most = len(times) * (1 + len(rules))
        found = np.empty((most, 5), np.int64)
        stamps = np.empty((most, *self._stamps.shape[1:]), np.int64)
        given = block.slots, block.decisions, block.decision_stamps, times, rules, every_end
        count = _follow(*given, self._open, self._broken, self._stamps, found, stamps)
        rows = zip(found[:count].tolist(), stamps, strict=False)
        return [Stretch(*numbers, *map(unpack, ends)) for numbers, ends in rows]

    def end(self, slot: int) -> Stretch | None:
        """The open one, which is then forgotten."""
        if slot >= len(self._open) or not self._open["length"][slot]:
            return None
        state, first, length, _ = self._open[slot].item()
        self._open["length"][slot], self._broken[slot] = 0, False
        return Stretch(
            ENDED, -1, state, first, first + length - 1, *map(unpack, self._stamps[slot])
        )

    def save(self, slot: int) -> SavedStretch | None:
        if slot >= len(self._open) or not self._open["length"][slot]:
            return None
        first, last = (stamp.tobytes().rstrip(b"\0") for stamp in self._stamps[slot])
        state, start, length, began = self._open[slot].item()
        return SavedStretch(state, start, length, began, (first, last))

    def open(self, slot: int, saved: SavedStretch | None, alerts: Container[str]) -> None:
        self.end(slot)
        if saved is not None:
            self._reach(slot, -(-max(map(len, saved.stamps)) // 8))
            self._open[slot] = saved.state, saved.first, saved.length, saved.began
            self._broken[slot] = [rule_key(index) in alerts for index in range(len(self._rules))]
            for stamp, text in zip(self._stamps[slot], saved.stamps, strict=True):
                stamp[:] = np.frombuffer(text.ljust(stamp.nbytes, b"\0"), np.int64)

    def _reach(self, slot: int, words: int) -> None:
        if slot >= len(self._open):
            more = slot + slot // 2 + 16 - len(self._open)
            self._open = np.append(self._open, np.zeros(more, _STRETCH))
            self._broken = np.pad(self._broken, [(0, more), (0, 0)])
            self._stamps = np.pad(self._stamps, [(0, more), (0, 0), (0, 0)])
        if words > self._stamps.shape[2]:
            self._stamps = widened(self._stamps, words)


@inline
def _copy(target: Integers, stamp: Integers) -> None:
    for word in range(target.size):
        target[word] = stamp[word] if word < stamp.size else 0


@inline
def _note(
    found: Integers, stamps: Stamps, rule: int, index: int, stretch: Any, ends: Stamps
) -> None:
    found[0], found[1], found[2], found[3] = rule, index, stretch.state, stretch.first
    found[4] = stretch.first + stretch.length - 1
    _copy(stamps[0], ends[0])
    _copy(stamps[1], ends[1])


@brief_kernel
def _follow(
    slots: Integers,
    decisions: NDArray[Any],
    stamps: Stamps,
    times: Floats,
    rules: NDArray[Any],
    every_end: bool,
    stretches: NDArray[Any],
    broken: NDArray[np.bool_],
    ends: Stamps,
    found: Integers,
    found_stamps: Stamps,
) -> int:
    count = 0
    for index in range(decisions.size):
        decision = decisions[index]
        slot, state, t = slots[decision["position"]], decision["state_index"], decision["t"]
        stretch = stretches[slot]
        if stretch.first + stretch.length != t:  # It was not followed for a while.
            stretch.length = 0
        if stretch.length and stretch.state != state:
            noted = every_end
            for rule in range(rules.size):
                noted, broken[slot, rule] = noted or broken[slot, rule], False
            if noted:
                _note(found[count], found_stamps[count], ENDED, index, stretch, ends[slot])
                count += 1
            stretch.length = 0
        if not stretch.length:
            stretch.state, stretch.first, stretch.began = state, t, np.nan
            _copy(ends[slot, 0], stamps[index])
        stretch.length += 1
        stretch.began = times[index] if np.isnan(stretch.began) else stretch.began
        _copy(ends[slot, 1], stamps[index])
        for rule in range(rules.size):
            stay = times[index] - stretch.began if rules[rule].in_seconds else stretch.length
            if state == rules[rule].state and stay > rules[rule].limit and not broken[slot, rule]:
                broken[slot, rule] = True
                _note(found[count], found_stamps[count], rule, index, stretch, ends[slot])
                count += 1
    return count
