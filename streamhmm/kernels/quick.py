"""Takes in one observation, or a few, by replaying the calls that a decoder has bound.

Whatever is not ordinary is *declined*, and goes the way of a batch: an object of another type, a
reading that is missing, wild or huge, or an impossible observation.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.calls import loader, replay
from streamhmm.kernels.jit import brief_kernel, routine
from streamhmm.kernels.objects import COLUMN, address_of, fill_array, read_observation, tuple_item
from streamhmm.kernels.stream import DECISION, Records
from streamhmm.kernels.views import RowIndices

#: Flags under the state index in what `advance_one` returns.
CERTAIN, REVISES, FLAG_BITS = 1, 2, 2
DECLINED = -1
#: The desk's cells. `ROOM` is how many slots the calls were bound for. A decision at the `LAG`
#: needs no more words than its flags, and without such a lag it is -1.
SLOT, TIME, ROOM, LAG, SYMBOLIC, CELLS = range(6)
#: From here on a batch would clip a reading.
_HUGE = 1e100


class Desk(NamedTuple):
    """The arrays that the bound calls read and write, and the calls' own words."""

    cells: Integers
    known: Integers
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


_KINDS: Any = ("i8", "i8", COLUMN, "f8", "i4", "f8", "f8", DECISION, "i8", "i8", "i8", "i8")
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


@brief_kernel
def advance_one(
    address: int, observation: Any, slot: int, posterior: Any
) -> tuple[int, float, int]:
    """Fills the array `posterior`, and returns t or DECLINED, the log-likelihood, and an outcome.

    The usual outcome, one decision at the lag, is its state index over the flags. Otherwise it is
    -1 - 2 * decisions - crossings, and the caller reads them from the arrays.
    """
    made, raised = _take(address, address_of(observation), slot)
    if made == DECLINED:
        return DECLINED, np.nan, -1
    desk = _desk_at(address)
    fill_array(address_of(posterior), desk.posterior)
    t, first = desk.cells[TIME], desk.decisions[0]
    if made != 1 or raised or first.t != t - desk.cells[LAG]:
        return t, desk.log_likelihood[0], -1 - 2 * made - raised
    flags = CERTAIN * first.certain + REVISES * first.revises
    return t, desk.log_likelihood[0], (first.state_index << FLAG_BITS) + flags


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
