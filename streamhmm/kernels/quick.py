"""Takes in one observation, or a few, by replaying the calls that a decoder has bound.

Whatever is not ordinary is *declined*, and goes the way of a batch: an object of another type, a
reading that is missing, wild or huge, or an impossible observation.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.calls import loader, replay
from streamhmm.kernels.jit import brief_kernel, inline, routine, variable
from streamhmm.kernels.objects import (
    COLUMN,
    address_of,
    as_integer,
    as_result,
    call,
    call_while_raising,
    data_of,
    dict_item,
    drop_reference,
    fill_array,
    make,
    new_bool,
    new_float,
    new_integer,
    new_list,
    new_none,
    new_reference,
    next_item,
    read_observation,
    set_list_item,
    tuple_item,
)
from streamhmm.kernels.stream import DECISION, Records
from streamhmm.kernels.views import RowIndices

DECLINED = -1
#: The desk's cells. `ROOM` is how many slots the calls were bound for.
SLOT, TIME, ROOM, SYMBOLIC, CELLS = range(5)
#: The desk's objects: an iterator of new posteriors, the two classes of result, a function that
#: gives an `Update` its alert, the tuple of the states' names, and the lock's two methods.
_POSTERIORS, _DECISION, _UPDATE, _ALERTED, _NAMES, _ACQUIRE, _RELEASE = range(7)
MOST_ARGUMENTS = 6
#: From here on a batch would clip a reading.
_HUGE = 1e100


class Desk(NamedTuple):
    """The arrays that the bound calls read and write, and the calls' own words."""

    cells: Integers
    known: Integers
    objects: Integers
    #: Room for those of a call to Python.
    arguments: Integers
    columns: Records
    #: The encoded observation and then its past; and its row in the table of evidence.
    row: Floats
    code: RowIndices
    log_likelihood: Floats
    posterior: Floats
    decisions: Records
    #: They add the past to the row, work out its evidence, take that in, and add it to the past.
    recall: Integers
    weigh: Integers
    advance: Integers
    remember: Integers


_KINDS: Any = (*["i8"] * 4, COLUMN, "f8", "i4", "f8", "f8", DECISION, *["i8"] * 4)
_desk_at = loader(numba.typeof(Desk(*(np.empty(1, kind) for kind in _KINDS))))


@routine
def _take(address: int, observation: int, slot: int) -> tuple[int, int]:
    """Returns how many decisions, or DECLINED with the stream unchanged, and how many crossings.

    An `observation` of 0 is in the desk's row already.
    """
    desk = _desk_at(address)
    if not 0 <= slot < desk.cells[ROOM]:
        return DECLINED, 0
    if observation and not read_observation(desk.known, desk.columns, observation, desk.row):
        return DECLINED, 0
    desk.cells[SLOT] = slot
    if desk.cells[SYMBOLIC]:
        if not 0 <= desk.row[0] <= desk.columns[0].high:
            return DECLINED, 0
        desk.code[0] = int(desk.row[0])
    else:
        replay(desk.recall)
        for index in range(len(desk.row)):
            if not abs(desk.row[index]) < _HUGE:
                return DECLINED, 0
        if replay(desk.weigh)[0]:
            return DECLINED, 0
    made, raised = replay(desk.advance)
    if desk.cells[TIME] < 0:
        return DECLINED, 0
    replay(desk.remember)
    return made, raised


@inline
def _new_decisions(desk: Desk, count: int) -> int:
    listed, given = new_list(count), desk.arguments
    for index in range(count if listed else 0):
        record = desk.decisions[index]
        given[0] = new_integer(record.t)
        given[1] = new_reference(tuple_item(desk.objects[_NAMES], record.state_index))
        given[2] = new_integer(record.state_index)
        given[3], given[4] = new_bool(record.certain), new_bool(record.revises)
        is_rated = not np.isnan(record.confidence)
        given[5] = new_float(record.confidence) if is_rated else new_none(desk.known)
        decision = make(desk.objects[_DECISION], given, variable(MOST_ARGUMENTS))
        if not decision:
            drop_reference(listed)
            return 0
        set_list_item(listed, index, decision)
    return int(listed)


@inline
def _new_update(desk: Desk, made: int, raised: int) -> int:
    given, posterior = desk.arguments, next_item(desk.objects[_POSTERIORS])
    if posterior:
        fill_array(posterior, desk.posterior)
    given[3] = _new_decisions(desk, made) if posterior else 0
    given[0], given[1] = new_integer(desk.cells[TIME]), posterior
    given[2] = new_float(desk.log_likelihood[0])
    given[0] = update = make(desk.objects[_UPDATE], given, variable(4))
    return make(desk.objects[_ALERTED], given, variable(1)) if raised else update


@brief_kernel
def advance_one(packed: Any, slots: Any, key: Any, observation: Any) -> Any:
    """Takes an observation into the stream `slots[key]`, under the lock.

    Returns an `Update`, which Python would take longer to make, or None if it declines.
    """
    address = data_of(address_of(packed))
    desk = _desk_at(address)
    if not call(desk.objects[_ACQUIRE]):  # Ctrl-C came during the wait.
        return as_result(0)
    slot = dict_item(address_of(slots), address_of(key))
    made, raised = _take(address, address_of(observation), as_integer(slot) if slot else -1)
    result = new_none(desk.known) if made == DECLINED else _new_update(desk, made, raised)
    if result:
        call(desk.objects[_RELEASE])
    else:
        call_while_raising(desk.objects[_RELEASE], desk.arguments)
    return as_result(result)


@brief_kernel
def advance_few(
    address: int,
    observations: Any,
    encoded: Floats,
    slots: Integers,
    times: Integers,
    posteriors: Floats,
    log_likelihoods: Floats,
    decisions: Records,
) -> int:
    """Takes in the rows of `encoded` or, if it has none, the tuple `observations`.

    Returns how many decisions. At an alert too it returns DECLINED, and the caller undoes the rest.
    """
    desk, total = _desk_at(address), 0
    for position in range(len(times)):
        observation = 0 if len(encoded) else tuple_item(address_of(observations), position)
        for column in range(encoded.shape[1]):
            desk.row[column] = encoded[position, column]
        made, raised = _take(address, observation, slots[position if len(slots) > 1 else 0])
        if made == DECLINED or raised or total + made > len(decisions):
            return DECLINED
        times[position], log_likelihoods[position] = desk.cells[TIME], desk.log_likelihood[0]
        for state in range(posteriors.shape[1]):
            posteriors[position, state] = desk.posterior[state]
        for index in range(made):
            decisions[total] = desk.decisions[index]
            decisions[total].position = position
            total += 1
    return total
