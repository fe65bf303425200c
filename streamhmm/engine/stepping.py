"""Readings become steps in time: the kernels. Times are whole microseconds since 1970.

The rules
---------
A step ends on a multiple of `every`, and holds the readings after the last step's end, up to and
including its own. It is made once something shows that its end has passed: a later reading of its
stream, or the clock. A step in which every feature has lapsed is not made: the stream is silent.

A stream keeps its device's time. `offset` is how far that is ahead of the clock, as shown by the
reading that took least long to arrive. So a backlog is decoded by its own times, and a device that
is wrong by hours still gets its steps.

One reading never takes a stream back in time, nor over a year ahead. It is reported, and only
several that go on from each other begin a new epoch there.

Theory of operation
-------------------
`make_steps` turns rows into *outcomes*, and stops when it has no room for more. All that it has
done is in the stream's clock, so it can be called again with the same row.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.engine.limits import MAX_EMPTY_STEPS
from streamhmm.kernels.jit import inline, kernel, routine

Records = NDArray[Any]

SECOND = 1_000_000
NEVER = -(2**62)
_YEAR = 366 * 86_400 * SECOND
#: A device that has not yet learnt the date counts from 1970, or from 2000.
_DATE_KNOWN = 31 * _YEAR
#: How late a reading with a time of its own may arrive, beyond the quickest, and be in its step.
_ALLOWANCE = SECOND
#: A time that goes back no further than this, or two steps, never means that a clock was set.
_DISORDER = 60 * SECOND

#: One stream's. `end` is the open step's, if it is `running`, and `gathered` counts its readings.
#: `doubts` counts readings that went on from each other at a time that did not fit.
CLOCK = np.dtype(
    [(name, np.int64) for name in ("running", "silent", "end", "gathered", "latest", "source")]
    + [(name, np.int64) for name in ("clocked", "offset", "allowance", "doubts", "doubted")]
)
#: A feature's latest reading and its time, and its total or maximum and its count in the open step.
FEATURE = np.dtype([("value", "f8"), ("time", "i8"), ("total", "f8"), ("count", "i8")])
#: `time` and `arrival` may be NEVER. `source` is the row, if it has a label or kept fields.
INPUT = np.dtype([(name, np.int64) for name in ("role", "slot", "time", "arrival", "source")])
#: `detail` is a step's source, the start of a silence, or how many steps a jump passes over.
OUTCOME = np.dtype([(name, np.int64) for name in ("kind", "row", "time", "detail")])

#: In place of a row: there is none, or it was in an earlier call.
NO_SOURCE, EARLIER = -1, -2
#: Roles. A LOCAL reading's time may lie in the hour that comes twice when clocks go back.
READING, LOCAL, JOINED, REFUSED, TICK, FINISH = range(6)
#: Outcomes: those that are rows, and from SILENCE on those that are markers.
STEP, PASSED, UNTIMED, LATE, BACKWARD, WILD, SILENCE, WAKING, JUMP, SET_BACK = range(10)
#: In the order of `COMBINATIONS`.
LAST, MEAN, MAX, SUM, COUNT = range(5)
#: No row gives more outcomes than this, besides the steps that it closes.
SPARE = 4


@inline
def _note(outcomes: Records, made: int, kind: int, row: int, time: int, detail: int) -> int:
    outcome = outcomes[made]
    outcome.kind, outcome.row, outcome.time, outcome.detail = kind, row, time, detail
    return made + 1


@routine
def _stop(clock: Any, features: Records) -> None:
    clock.running, clock.gathered, clock.source = 0, 0, NO_SOURCE
    for index in range(features.size):
        feature = features[index]
        feature.value, feature.time, feature.total, feature.count = np.nan, NEVER, 0.0, 0


@routine
def _forget_time(clock: Any, features: Records) -> None:
    _stop(clock, features)
    clock.latest, clock.clocked, clock.offset, clock.doubts = NEVER, 0, 0, 0


@inline
def _close_step(clock: Any, features: Records, ways: Integers, hold: int, cells: Floats) -> None:
    for index in range(features.size):
        feature, way = features[index], ways[index]
        if way >= SUM:
            cells[index] = feature.total if way == SUM else feature.count
        elif feature.count and way != LAST:
            cells[index] = feature.total / feature.count if way == MEAN else feature.total
        elif feature.count or not hold or clock.end - feature.time <= hold:
            cells[index] = feature.value
        else:
            cells[index] = np.nan
        feature.total, feature.count = 0.0, 0
    clock.gathered = 0


@inline
def _gather(features: Records, ways: Integers, cells: Floats, time: int) -> None:
    for index in range(features.size):
        feature, value = features[index], cells[index]
        if value == value:
            if time >= feature.time:
                feature.value, feature.time = value, time
            if ways[index] != MAX:
                feature.total += value
            elif not feature.count or value > feature.total:
                feature.total = value
            feature.count += 1


@inline
def _is_news(features: Records, cells: Floats, time: int) -> bool:
    """Whether the reading has any feature of which no later one is known."""
    news = False
    for index in range(features.size):
        news |= cells[index] == cells[index] and time >= features[index].time
    return news


@inline
def _misfit(clock: Any, features: Records, cells: Floats, time: int, every: int) -> int:
    """What is wrong with a reading's own time, or STEP."""
    if clock.latest == NEVER:
        return STEP
    if time - clock.latest > _YEAR and clock.latest > _DATE_KNOWN:
        return WILD
    if time > clock.end - every if clock.running else time >= clock.latest:
        return STEP
    if clock.latest - time > max(_DISORDER, 2 * every):
        return SET_BACK
    return LATE if clock.running and _is_news(features, cells, time) else BACKWARD


@kernel
def make_steps(
    inputs: Records,
    cells: Floats,
    every: int,
    hold: int,
    ways: Integers,
    clocks: Records,
    held: Records,
    outcomes: Records,
    steps: Floats,
    start: int,
    made: int,
) -> tuple[int, int]:
    """Returns the first row that is not done, and the number of outcomes. `hold` may be 0.

    It stops short when `outcomes` is full, and at a LOCAL reading that goes back in time.
    """
    for row in range(start, inputs.size):
        given = inputs[row]
        role, time, arrival = given.role, given.time, given.arrival
        clock, features = clocks[given.slot], held[given.slot]
        if made + SPARE > outcomes.size or (role == LOCAL and NEVER < time < clock.latest):
            return row, made
        timed, misfit = time != NEVER, STEP
        if role == REFUSED or (role != FINISH and not timed and arrival == NEVER):
            made = _note(outcomes, made, PASSED if role == REFUSED else UNTIMED, row, time, 0)
            continue
        if role == TICK:
            time = arrival + clock.offset - clock.allowance
        elif timed:
            misfit = _misfit(clock, features, cells[row], time, every)
        elif role != FINISH:
            time = max(arrival + clock.offset, clock.latest)
            time = max(time, clock.end - every + 1) if clock.running else time

        if misfit in (WILD, SET_BACK):
            goes_on = clock.doubts and 0 <= time - clock.doubted <= _YEAR
            clock.doubts = clock.doubts + (time > clock.doubted) if goes_on else 1
            clock.doubted = time
            if clock.doubts < (2 if misfit == WILD else 3):
                kind = WILD if misfit == WILD else BACKWARD
                made = _note(outcomes, made, kind, row, time, clock.latest)
                continue
        elif misfit != STEP:
            made = _note(outcomes, made, misfit, row, time, clock.latest)
            if misfit == BACKWARD:
                continue

        empty = (time - clock.end - 1) // every + (not clock.gathered) if clock.running else 0
        jumps = empty * every > _YEAR or (not hold and empty > MAX_EMPTY_STEPS)
        if role == FINISH or jumps or misfit in (WILD, SET_BACK):
            if clock.gathered:
                _close_step(clock, features, ways, hold, steps[made])
                made = _note(outcomes, made, STEP, row, clock.end, clock.source)
            if role != FINISH and clock.running:
                made = _note(outcomes, made, JUMP if jumps else SET_BACK, row, time, empty)
            _forget_time(clock, features)

        while clock.running and clock.end < time:
            if made + SPARE > outcomes.size:
                return row, made
            if hold and not clock.gathered and clock.end - clock.latest > hold:
                made = _note(outcomes, made, SILENCE, row, clock.end, clock.latest)
                _stop(clock, features)
                clock.silent = 1
            else:
                _close_step(clock, features, ways, hold, steps[made])
                made = _note(outcomes, made, STEP, row, clock.end, clock.source)
                clock.end += every
        if role >= TICK or np.isnan(_any_value(cells[row])):
            continue

        if not clock.running:
            if clock.silent:
                made = _note(outcomes, made, WAKING, row, time, 0)
            _stop(clock, features)
            clock.running, clock.silent, clock.end = 1, 0, -(-time // every) * every
            clock.clocked = 0
        if arrival != NEVER:
            slower = misfit == LATE and time >= clock.latest
            if not clock.clocked or slower or (timed and time - arrival > clock.offset):
                clock.offset = time - arrival
            clock.clocked, clock.allowance = 1, _ALLOWANCE * timed
        _gather(features, ways, cells[row], time)
        clock.gathered += 1
        clock.latest, clock.doubts = max(clock.latest, time), 0
        clock.source = given.source if given.source >= 0 else clock.source
    return inputs.size, made


@inline
def _any_value(cells: Floats) -> float:
    for index in range(cells.size):
        if cells[index] == cells[index]:
            return float(cells[index])
    return np.nan


@kernel
def follow_messages(
    inputs: Records, cells: Floats, hold: int, clocks: Records, held: Records, outcomes: Records
) -> int:
    """For a model whose steps are messages: notes silences, and returns the number of outcomes.

    Each JOINED row of `cells` gets the other features' latest values, and each input its time.
    There are at most two outcomes for a row.
    """
    made = 0
    for row in range(inputs.size):
        given = inputs[row]
        role, time, arrival = given.role, given.time, given.arrival
        clock, features = clocks[given.slot], held[given.slot]
        if role == FINISH:
            _forget_time(clock, features)
        if role in (FINISH, REFUSED):
            continue
        if time == NEVER and arrival != NEVER:
            time = arrival + clock.offset
        given.time = time
        quiet = time - clock.latest if clock.running and NEVER not in (time, clock.latest) else 0
        if hold and hold < quiet and (role == TICK or quiet <= _YEAR):
            made = _note(outcomes, made, SILENCE, row, clock.latest + hold, clock.latest)
            _stop(clock, features)
            clock.silent = 1
        if role == TICK:
            continue
        if clock.silent:
            made = _note(outcomes, made, WAKING, row, time, 0)
            clock.silent = 0
        if role == JOINED or time != NEVER:
            clock.running = 1
        if time != NEVER:
            clock.latest = time
            if arrival != NEVER:
                clock.clocked, clock.offset = 1, time - arrival
        if role == JOINED:
            for index in range(features.size):
                if cells[row, index] == cells[row, index]:
                    features[index].value = cells[row, index]
                cells[row, index] = features[index].value
    return made
