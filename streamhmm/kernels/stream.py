"""Live decoding: the filter, fixed-lag Viterbi and the watch, one observation at a time.

A stream's whole state is one row of words, all zero when it is new: this module's header, the
belief, the watch, one trellis (two under `legal_path`), and the history that confidence needs.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.belief import (
    FORM,
    FRESH,
    IMPOSSIBLE,
    NARROW,
    SCALE,
    VALUES,
    WIDE,
    normalise,
    overlap,
    restrict,
    step,
)
from streamhmm.kernels.evidence import LN2
from streamhmm.kernels.jit import brief_kernel, inline, kernel, routine, variable
from streamhmm.kernels.lanes import Layout
from streamhmm.kernels.matrix import open_matrix
from streamhmm.kernels.trellis import all_pass_through, move_pivot, open_trellis
from streamhmm.kernels.views import RowIndices, floats, integers, row_of, states
from streamhmm.kernels.viterbi import best_ending, best_state, extend
from streamhmm.kernels.watch import observe

Records = NDArray[Any]

# The header holds integers, but for MASS: the sum of the belief's values.
COUNT, DECIDED, NEXT_SLOT, LAST_STATE, RESTARTED, MASS, BELIEF = range(7)

#: What all streams of one decoder share. Positions count words from the start of a stream.
SETTINGS = np.dtype(
    [
        ("lag", np.int64),
        ("early", np.int64),
        ("watch_lanes", np.int64),
        ("baseline", np.int64),
        ("budget", np.float64),
        ("free_trellis", np.int64),
        # The trellis that decides: pruned under `legal_path`, and otherwise the free one.
        ("deciding_trellis", np.int64),
        ("history", np.int64),
    ]
)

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

#: Flags under the state index in what `advance_one` returns.
CERTAIN, REVISES, FLAG_BITS = 1, 2, 2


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
    matrix, header = open_matrix(layout, words), integers(stream, 0, MASS)
    padded, ring = matrix.padded, settings.lag + 1
    free = open_trellis(stream, settings.free_trellis, padded, ring)
    deciding = open_trellis(stream, settings.deciding_trellis, padded, ring)
    legal = settings.free_trellis != settings.deciding_trellis
    now = header[COUNT] - 1
    now_slot = header[NEXT_SLOT] - 1 if header[NEXT_SLOT] else ring - 1
    for age in range(now - header[DECIDED], -1 if settings.early else lag - 1, -1):
        if header[DECIDED] >= free.reach[0]:
            free.reach[0] = now + 1
            move_pivot(stream, settings.free_trellis, matrix.n_states, padded, ring, now_slot, age)
            if legal:
                start = settings.deciding_trellis
                move_pivot(stream, start, matrix.n_states, padded, ring, now_slot, age)
        at = (now_slot - age if now_slot >= age else now_slot - age + ring) * padded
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
    end: Floats,
    settings: Any,
    stream: Floats,
    decisions: Records,
    work: Floats,
) -> None:
    """Sweeps back from now to the oldest of `decisions`, which are consecutive."""
    padded, header = open_matrix(layout, backward).padded, integers(stream, 0, MASS)
    size = VALUES + 2 * padded
    beta, smoothed = floats(work, 0, size), floats(work, size, padded)
    scratch = floats(work, 2 * size, size + 3 * padded)
    beta[FORM], slot, oldest = FRESH, header[NEXT_SLOT], decisions[0].t
    for t in range(header[COUNT] - 1, oldest - 1, -1):
        slot = slot - 1 if slot else settings.lag
        kept = floats(stream, settings.history + 2 * slot * size, 2 * size)
        used = step(layout, backward, end, floats(kept, size, size), beta, scratch)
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
    edges: Floats,
    settings: Any,
    row: Floats,
    stream: Floats,
    work: Floats,
    posterior: Floats,
    position: int,
    decisions: Records,
    made: int,
    event: Floats,
) -> tuple[int, float, int, bool]:
    """Returns t (-1 if impossible), the log-likelihood, the new `made`, and if there is an event.

    `edges` is the packed start probabilities and then packed ones.
    """
    padded, header = open_matrix(layout, forward).padded, integers(stream, 0, MASS)
    size, ring = VALUES + 2 * padded, settings.lag + 1
    belief = floats(stream, BELIEF, size)
    used = step(layout, forward, edges, row, belief, work)
    if used == IMPOSSIBLE:
        return -1, np.nan, made, False
    t, slot = header[COUNT], header[NEXT_SLOT]
    mass = normalise(layout, padded, belief, posterior)
    log_likelihood = math.log(mass) + belief[SCALE] * LN2

    alerted = False
    lanes = settings.watch_lanes
    if lanes:
        earlier_mass = stream[MASS] if t else 1.0
        ratio = mass / (earlier_mass * row[settings.baseline])
        if used == WIDE:
            ratio *= 2.0 ** work[SCALE]
        watch = floats(stream, BELIEF + size, settings.free_trellis - BELIEF - size)
        alerted = observe(
            watch, lanes, settings.budget, floats(row, size, 3 * lanes), ratio, t, event
        )
    stream[MASS] = mass

    start, composed = settings.free_trellis, states(work, padded, padded)
    while True:
        trellis = open_trellis(stream, start, padded, ring)
        pointers = states(trellis.back, slot * padded, padded)
        if extend(layout, forward, edges, row, t == 0, trellis.scores, pointers, work) == -np.inf:
            # Only the pruned trellis can die. It starts again from the free one.
            length = start - settings.free_trellis
            for index in range(length):
                integers(stream, start, length)[index] = integers(stream, start - length, length)[
                    index
                ]
            header[RESTARTED] = 1
            break
        for state in range(padded):
            composed[state] = trellis.front[pointers[state]]
        for state in range(padded):
            trellis.front[state] = composed[state]
        if start == settings.deciding_trellis:
            break
        start = settings.deciding_trellis
    header[COUNT], header[NEXT_SLOT] = t + 1, slot + 1 if slot + 1 < ring else 0

    before = made
    made = _decide(layout, forward, settings, stream, settings.lag, position, decisions, made)
    if backward is not None:
        kept = floats(stream, settings.history + 2 * slot * size, 2 * size)
        for index in range(size):
            kept[index] = belief[index]
        restrict(layout, padded, row, belief[FORM] == NARROW, belief[VALUES:], kept[size:])
        if made > before:
            ones = floats(edges, 4 * padded, 4 * padded)
            _add_confidence(layout, backward, ones, settings, stream, decisions[before:made], work)
    return t, log_likelihood, made, alerted


@kernel
def advance_many(
    layout: Layout,
    forward: Floats,
    backward: Floats | None,
    edges: Floats,
    settings: Records,
    table: Floats,
    work: Floats,
    decisions: Records,
    events: Floats,
    streams: Floats,
    slots: Integers,
    rows: RowIndices,
    offset: int,
    times: Integers,
    posteriors: Floats,
    log_likelihoods: Floats,
    made: int,
) -> tuple[int, int]:
    """Takes in the rows from position `offset` on. Returns the new `made` and how many events."""
    raised = 0
    for index in range(len(rows)):
        position = offset + index
        event = row_of(events, raised)
        times[position], log_likelihoods[position], made, alerted = _advance(
            layout,
            forward,
            backward,
            edges,
            settings[0],
            row_of(table, rows[index]),
            row_of(streams, slots[position if len(slots) > 1 else 0]),
            work,
            row_of(posteriors, position),
            position,
            decisions,
            made,
            event,
        )
        if alerted:
            event[0] = position
            raised += 1
    return made, raised


@brief_kernel
def advance_one(
    layout: Layout,
    forward: Floats,
    backward: Floats | None,
    edges: Floats,
    settings: Records,
    work: Floats,
    decisions: Records,
    event: Floats,
    streams: Floats,
    table: Floats,
    row: int,
    slot: int,
    posterior: Floats,
) -> tuple[int, float, int]:
    """Returns t, the log-likelihood and an outcome.

    The usual outcome, one decision at the lag, is its state index over the flags. Otherwise it is
    -1 - 2 * decisions - events, and the caller reads them from the arrays.
    """
    matrix, zero = open_matrix(layout, forward), variable(0)
    padded_posterior = floats(work, len(work) - matrix.padded, matrix.padded)
    t, log_likelihood, made, alerted = _advance(
        layout,
        forward,
        backward,
        edges,
        settings[0],
        row_of(table, row),
        row_of(streams, slot),
        work,
        padded_posterior,
        zero,
        decisions,
        zero,
        event,
    )
    for state in range(matrix.n_states):
        posterior[state] = padded_posterior[state]
    first = decisions[0]
    if made != 1 or alerted or backward is not None or first.t != t - settings[0].lag:
        return t, log_likelihood, -1 - 2 * made - alerted
    flags = CERTAIN * first.certain + REVISES * first.revises
    return t, log_likelihood, (first.state_index << FLAG_BITS) + flags


@kernel
def flush(
    layout: Layout,
    forward: Floats,
    backward: Floats | None,
    settings: Records,
    stream: Floats,
    end: Floats,
    ones: Floats,
    ended: bool,
    work: Floats,
    decisions: Records,
) -> int:
    """Commits the pending decisions of a stream that has some, and returns how many."""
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
    made = _decide(layout, forward, settings[0], stream, zero, zero, decisions, zero)
    if backward is not None:
        last = end if can_end else ones
        _add_confidence(layout, backward, last, settings[0], stream, decisions[:made], work)
    return made
