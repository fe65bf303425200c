"""What a record, or the check for repeats, needs from its stream's past."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.jit import brief_kernel


@brief_kernel
def mark_changes(
    slots: Integers, decisions: NDArray[Any], last_states: Integers, changes: NDArray[np.bool_]
) -> None:
    """Flags each decision whose state differs from its stream's previous one."""
    for index in range(decisions.size):
        slot = slots[decisions[index]["position"]]
        state = decisions[index]["state_index"]
        changes[index] = state != last_states[slot]
        last_states[slot] = state


@brief_kernel
def carry_stamps(
    slots: Integers,
    ts: Integers,
    stamps: Integers,
    decisions: NDArray[Any],
    rings: Integers,
    carried: Integers,
) -> None:
    """Keeps each row's stamp in its stream's ring, and gives each decision its own back."""
    length, width = rings.shape[1], rings.shape[2]
    index = 0
    for row in range(ts.size):
        slot = slots[row]
        if ts[row] >= 0:
            place = ts[row] % length
            for word in range(width):
                rings[slot, place, word] = stamps[row, word] if word < stamps.shape[1] else 0
        while index < decisions.size and decisions[index]["position"] == row:
            place = decisions[index]["t"] % length
            for word in range(width):
                carried[index, word] = rings[slot, place, word]
            index += 1


@brief_kernel
def list_touched(slots: Integers, known: Integers, touched: Integers, lines: Integers) -> int:
    """Lists each slot once, and gives each row its line there. `known` needs no clearing."""
    count = 0
    for row in range(slots.size):
        slot = slots[row]
        if known[slot] >= count or touched[known[slot]] != slot:
            known[slot], touched[count] = count, slot
            count += 1
        lines[row] = known[slot]
    return count


@brief_kernel
def keep_onsets(
    slots: Integers,
    ts: Integers,
    stamps: Integers,
    lines: Integers,
    onsets: Integers,
    kept: Integers,
) -> None:
    """Keeps the stamp of each row whose `t` is in its line of `onsets`, behind `t` + 1."""
    for row in range(ts.size):
        line, t = onsets[lines[row]], ts[row]
        found = 0
        for lane in range(line.size):
            found |= line[lane] == t
        for lane in range(line.size if found and t >= 0 else 0):
            if line[lane] == t:
                stamp = kept[slots[row], lane]
                stamp[0] = t + 1
                for word in range(1, stamp.size):
                    stamp[word] = stamps[row, word] if word < stamps.shape[1] else 0


@brief_kernel
def note_arrivals(slots: Integers, arrivals: Floats, seen: Floats) -> bool:
    """Keeps each stream's latest arrival that is known. False if `seen` is too short."""
    for row in range(slots.size):
        if slots[row] >= seen.size:
            return False
        if arrivals[row] == arrivals[row]:
            seen[slots[row]] = arrivals[row]
    return True


@brief_kernel
def digest_rows(observations: Integers, stamps: Integers, digests: NDArray[np.uint32]) -> None:
    """32 bits for each row's observation and time. Saved streams depend on these values."""
    width = observations.shape[1]
    for row in range(digests.size):
        state = np.uint64(1)
        for index in range(width + stamps.shape[1] - 1):
            word = observations[row, index] if index < width else stamps[row, index - width + 1]
            if word or index < width:  # A time's padding depends on the rows around it.
                state = (state ^ np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
                state = (state ^ state >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
        digests[row] = state >> np.uint64(32)
