"""Live decoding: the filter, fixed-lag Viterbi and the watch, one observation at a time.

`words.py` says where a stream keeps its state. `backward` is None without `confidence`, and
`places` unless the transitions vary, when it has a row for each of the two matrices. `seats` is
None unless streams go through the matrix together: see `together.py`.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.belief import (
    FRESH,
    IMPOSSIBLE,
    NARROW,
    WIDE,
    normalise,
    overlap,
    restrict,
    scratch_size,
    step,
)
from streamhmm.kernels.evidence import LN2
from streamhmm.kernels.jit import inline, kernel, routine, variable
from streamhmm.kernels.lanes import Layout, prefetch
from streamhmm.kernels.matrix import open_matrix
from streamhmm.kernels.together import SEATS, collect, seat, sum_seated
from streamhmm.kernels.transitions import set_transitions
from streamhmm.kernels.trellis import all_pass_through, move_pivot
from streamhmm.kernels.views import RowIndices, floats, integers, row_of, states
from streamhmm.kernels.viterbi import best_ending, best_state, extend
from streamhmm.kernels.watch import observe
from streamhmm.kernels.words import (
    BELIEF,
    COUNT,
    DECIDED,
    FORM,
    LAST_STATE,
    MASS,
    NEXT_PLACE,
    RESTARTED,
    SCALE,
    VALUES,
    belief_size,
    open_history,
    open_stream,
    open_trellis,
)

Records = NDArray[Any]

DECISION = np.dtype(
    [
        ("position", np.int64),
        ("t", np.int64),
        ("confidence", np.float64),
        ("state_index", np.int32),
        ("certain", np.bool_),
        ("revises", np.bool_),
    ],
    align=True,
)
# In a large pool each observation would otherwise wait for its stream's words to come from memory.
_STREAMS_IN_CACHE, _FETCHED_AHEAD, _FETCHED_WORDS = 256, 3, 256


def work_size(padded: int, for_watch: int) -> int:
    """What `_open_work` or the watch needs."""
    return max(belief_size(padded) + padded + scratch_size(padded), for_watch)


@inline
def _open_work(work: Floats, padded: int) -> tuple[Floats, Floats, Floats]:
    """A belief, a vector of probabilities, and a step's scratch."""
    size = VALUES + 2 * padded
    scratch = floats(work, size + padded, len(work) - size - padded)
    return floats(work, 0, size), floats(work, size, padded), scratch


@inline
def _decide(
    layout: Layout,
    words: Floats,
    settings: Any,
    stream: Floats,
    lag: int,
    position: int,
    decisions: Records,
    made: int,
) -> int:
    """Commits every decision that is `lag` old, or early and certain. Returns the new `made`."""
    matrix = open_matrix(layout, words)
    padded, ring = matrix.padded, settings.lag + 1
    header = open_stream(stream, settings, padded).header
    free = open_trellis(stream, settings.free_trellis, padded, ring)
    deciding = open_trellis(stream, settings.deciding_trellis, padded, ring)
    legal = settings.free_trellis != settings.deciding_trellis
    now = header[COUNT] - 1
    now_place = header[NEXT_PLACE] - 1 if header[NEXT_PLACE] else ring - 1
    for age in range(now - header[DECIDED], -1 if settings.early else lag - 1, -1):
        if header[DECIDED] >= free.reach[0]:
            free.reach[0] = now + 1
            move_pivot(stream, settings.free_trellis, matrix.n_states, padded, ring, now_place, age)
            if legal:
                start = settings.deciding_trellis
                move_pivot(stream, start, matrix.n_states, padded, ring, now_place, age)
        at = (now_place - age if now_place >= age else now_place - age + ring) * padded
        jump = states(deciding.jumps, at, padded)
        state = jump[deciding.front[best_state(deciding.scores)]]
        certain = all_pass_through(free.scores, free.front, states(free.jumps, at, padded), state)
        if age < lag and not (
            certain and all_pass_through(deciding.scores, deciding.front, jump, state)
        ):
            break
        if legal:
            for survivor in range(padded):
                if jump[deciding.front[survivor]] != state:
                    deciding.scores[survivor] = -np.inf
        strayed = states(deciding.back, at, padded)[state] != header[LAST_STATE]
        decision = decisions[made]
        decision.position, decision.t, decision.state_index = position, header[DECIDED], state
        decision.certain, decision.confidence = certain, np.nan
        decision.revises = (header[DECIDED] > 0) & (strayed | (header[RESTARTED] != 0))
        header[LAST_STATE], header[RESTARTED] = state, 0
        header[DECIDED] += 1
        made += 1
    return made


@routine
def _add_confidence(
    layout: Layout,
    backward: Floats,
    places: Integers | None,
    end: Floats,
    settings: Any,
    stream: Floats,
    decisions: Records,
    work: Floats,
) -> None:
    """Sweeps back from now to the oldest of `decisions`, which are consecutive."""
    padded = open_matrix(layout, backward).padded
    header = open_stream(stream, settings, padded).header
    beta, smoothed, scratch = _open_work(work, padded)
    beta[FORM], place, oldest = FRESH, header[NEXT_PLACE], decisions[0].t
    for t in range(header[COUNT] - 1, oldest - 1, -1):
        place = place - 1 if place else settings.lag
        kept, row = open_history(stream, settings, padded, place)
        used = step(layout, backward, end, row, beta, scratch, False)
        if places is not None:
            set_transitions(layout, backward, row_of(places, 1), row)
        if t - oldest < len(decisions):
            alpha, predicted = floats(kept, VALUES, 2 * padded), floats(scratch, VALUES, 2 * padded)
            overlap(
                layout, padded, kept[FORM] == NARROW, alpha, used == NARROW, predicted, smoothed
            )
            decision = decisions[t - oldest]
            decision.confidence = smoothed[decision.state_index]


@inline
def _advance(
    layout: Layout,
    forward: Floats,
    backward: Floats | None,
    places: Integers | None,
    origins: Floats,
    normal: Floats | None,
    settings: Any,
    row: Floats,
    stream: Floats,
    work: Floats,
    posterior: Floats,
    position: int,
    decisions: Records,
    made: int,
    crossing: Any,
    summed: bool,
) -> tuple[int, float, int, bool]:
    """Returns t (-1 if impossible), the log-likelihood, the new `made`, and if it alerted.

    `origins` is the packed start probabilities and then packed ones.
    """
    padded = open_matrix(layout, forward).padded
    header, belief, watch = open_stream(stream, settings, padded)
    size, ring = VALUES + 2 * padded, settings.lag + 1
    if places is not None:
        set_transitions(layout, forward, row_of(places, 0), row)
    used = step(layout, forward, origins, row, belief, work, summed)
    if used == IMPOSSIBLE:
        return -1, np.nan, made, False
    t, place = header[COUNT], header[NEXT_PLACE]
    mass = normalise(layout, padded, belief, posterior)
    log_likelihood = math.log(mass) + belief[SCALE] * LN2

    alerted = False
    if settings.watch_lanes:
        predicted = mass / stream[MASS] if t else mass
        if used == WIDE:
            predicted *= 2.0 ** work[SCALE]
        given = floats(row, size, len(row) - size)
        alerted = observe(
            watch, settings, normal, row, given, predicted, posterior, work, t, crossing
        )
    stream[MASS] = mass

    start, composed = settings.free_trellis, states(work, padded, padded)
    while True:
        trellis = open_trellis(stream, start, padded, ring)
        pointers = states(trellis.back, place * padded, padded)
        if extend(layout, forward, origins, row, t == 0, trellis.scores, pointers, work) == -np.inf:
            # Only the pruned trellis can die. It starts again from the free one.
            length = start - settings.free_trellis
            both = integers(stream, settings.free_trellis, 2 * length)
            for index in range(length):
                both[length + index] = both[index]
            header[RESTARTED] = 1
            break
        for state in range(padded):
            composed[state] = trellis.front[pointers[state]]
        for state in range(padded):
            trellis.front[state] = composed[state]
        if start == settings.deciding_trellis:
            break
        start = settings.deciding_trellis
    header[COUNT], header[NEXT_PLACE] = t + 1, place + 1 if place + 1 < ring else 0

    before = made
    made = _decide(layout, forward, settings, stream, settings.lag, position, decisions, made)
    if backward is not None:
        kept, kept_row = open_history(stream, settings, padded, place)
        for index in range(size):
            kept[index] = belief[index]
        restrict(layout, padded, row, belief[FORM] == NARROW, belief[VALUES:], kept_row)
        for back in range(1, settings.varying_edges + 1):
            kept_row[-back] = row[-back]
        if made > before:
            ones = floats(origins, 4 * padded, 4 * padded)
            _add_confidence(
                layout, backward, places, ones, settings, stream, decisions[before:made], work
            )
    return t, log_likelihood, made, alerted


@routine
def _sum_streams(
    layout: Layout, words: Floats, streams: Floats, slots: Integers, seats: Floats
) -> int:
    """Sums the beliefs of the first `slots`, until one comes again. Returns how many."""
    padded, count = open_matrix(layout, words).padded, 0
    for slot in slots[:SEATS]:
        if slot in slots[:count]:
            break
        belief = floats(row_of(streams, slot), BELIEF, VALUES + 2 * padded)
        seat(layout, padded, belief, seats, count)
        count += 1
    sum_seated(layout, words, seats, count)
    return count


@kernel
def advance_many(
    layout: Layout,
    forward: Floats,
    backward: Floats | None,
    places: Integers | None,
    origins: Floats,
    normal: Floats | None,
    settings: Records,
    seats: Floats | None,
    table: Floats,
    work: Floats,
    decisions: Records,
    crossings: Records,
    streams: Floats,
    slots: Integers,
    rows: RowIndices,
    offset: int,
    times: Integers,
    posteriors: Floats,
    log_likelihoods: Floats,
    made: int,
) -> tuple[int, int]:
    """Takes in the rows from position `offset` on. Returns `made` and how many crossings."""
    raised = place = seated = 0
    for index in range(len(rows)):
        position = offset + index
        at = position if len(slots) > 1 else 0
        if len(streams) > _STREAMS_IN_CACHE and at + _FETCHED_AHEAD < len(slots):
            coming = row_of(streams, slots[at + _FETCHED_AHEAD])
            for word in range(0, min(len(coming), _FETCHED_WORDS), 8):
                prefetch(coming, word)
        if seats is not None and len(slots) > 1:
            if (place := place + 1) >= seated:
                waiting = slots[at : at + len(rows) - index]
                place, seated = 0, _sum_streams(layout, forward, streams, waiting, seats)
            collect(layout, open_matrix(layout, forward).padded, seats, place, work)
        crossing = crossings[raised]
        times[position], log_likelihoods[position], made, alerted = _advance(
            layout,
            forward,
            backward,
            places,
            origins,
            normal,
            settings[0],
            row_of(table, rows[index]),
            row_of(streams, slots[at]),
            work,
            row_of(posteriors, position),
            position,
            decisions,
            made,
            crossing,
            seats is not None and seated > 0,
        )
        if alerted:
            crossing.position = position
            raised += 1
    return made, raised


@kernel
def commit(
    layout: Layout,
    forward: Floats,
    backward: Floats | None,
    places: Integers | None,
    settings: Records,
    stream: Floats,
    end: Floats,
    ones: Floats,
    ended: bool,
    waiting: int,
    work: Floats,
    decisions: Records,
) -> int:
    """Commits all but the `waiting` newest of a stream's pending decisions, which must be more."""
    padded, zero = open_matrix(layout, forward).padded, variable(0)
    can_end = False
    for start in (settings[0].free_trellis, settings[0].deciding_trellis):
        scores = open_trellis(stream, start, padded, settings[0].lag + 1).scores
        if ended:
            # Nothing more will come, so the best path is the only survivor.
            best = best_ending(scores, end, floats(work, 0, padded))
            can_end |= best >= 0
            best = best if best >= 0 else best_state(scores)
            for state in range(padded):
                scores[state] = 0.0 if state == best else -np.inf
    made = _decide(layout, forward, settings[0], stream, waiting, zero, decisions, zero)
    if backward is not None:
        last = end if can_end else ones
        _add_confidence(layout, backward, places, last, settings[0], stream, decisions[:made], work)
    return made
