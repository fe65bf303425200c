"""The backward recursion, which turns the filter's kept beliefs into smoothed probabilities."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.belief import (
    FRESH,
    WIDE,
    overlap,
    restrict,
    scratch_size,
    step_held_wide,
    step_narrow,
)
from streamhmm.kernels.counting import (
    QUEUED_STEPS,
    count_narrow,
    count_queued,
    count_wide,
    queue_size,
    queued_step,
    take_moves,
)
from streamhmm.kernels.jit import inline, kernel, variable
from streamhmm.kernels.lanes import (
    Layout,
    fma,
    hold,
    is_single,
    load,
    splat,
    store,
    synchronise,
    total,
    width,
)
from streamhmm.kernels.matrix import open_matrix
from streamhmm.kernels.sweeps import Kept, run_forward
from streamhmm.kernels.together import AT, STOP, collect, occupant, sum_legs
from streamhmm.kernels.transitions import set_linear, set_transitions
from streamhmm.kernels.views import RowIndices, floats, row_of, table_in
from streamhmm.kernels.words import FORM, VALUES, belief_size


class _Work(NamedTuple):
    #: The backward belief of the step after this one.
    later: Floats
    alpha: Floats
    restricted: Floats
    scratch: Floats
    queue: Floats


def work_size(padded: int, counting: bool) -> int:
    return 3 * belief_size(padded) + scratch_size(padded) + counting * queue_size(padded)


@inline
def open_work(work: Floats, padded: int) -> _Work:
    size = VALUES + 2 * padded
    queue = 4 * size + 3 * padded
    return _Work(
        floats(work, 0, size),
        floats(work, size, 2 * padded),
        floats(work, 2 * size, size),
        floats(work, 3 * size, size + 3 * padded),
        floats(work, queue, len(work) - queue),
    )


@inline
def smooth_step(
    layout: Layout,
    words: Floats,
    places: Integers | None,
    end: Floats,
    table: Floats,
    rows: RowIndices,
    t: int,
    held: Floats,
    belief: Floats,
    summed: bool,
    work: _Work,
    kept: Kept,
    counts: Floats | None,
    moves: Floats,
    queued: int,
) -> int:
    """Returns how many steps are now `queued` for counting."""
    matrix, (later, alpha, restricted, scratch, queue) = open_matrix(layout, words), work
    lanes, padded, is_last = width(layout), matrix.padded, held[FORM] == FRESH
    is_small = is_single(layout) and lanes <= 4
    here, wide = floats(kept.values, t * padded, padded), kept.wide[np.uint64(t)]
    form, place = held[FORM], 0 if is_small else queued
    if counts is not None:
        shares, betas = queued_step(queue, padded, place)
        for first in range(0, padded, lanes):
            store(betas, first, load(layout, held, VALUES + first))
    row = row_of(table, rows[np.uint64(t)])
    if places is not None and not is_last:
        set_linear(layout, words, places, row_of(table, rows[t + 1]))
    quick = step_narrow(layout, words, row, held, scratch, summed)
    if wide or not quick:
        if places is not None and not is_last:
            set_transitions(layout, words, places, row_of(table, rows[t + 1]))
        for first in range(0, padded, lanes):
            store(alpha, first, load(layout, here, first))
            if wide:
                store(alpha, padded + first, load(layout, kept.exponents, t * padded + first))
        if counts is not None:
            later[FORM] = form
            for first in range(0, padded, lanes):
                store(later, VALUES + first, load(layout, betas, first))
                if form == WIDE:
                    store(
                        later, VALUES + padded + first, load(layout, held, VALUES + padded + first)
                    )
        if not quick:
            restrict(layout, padded, row, not wide, alpha, restricted)
            step_held_wide(layout, words, end, restricted, held, belief, scratch, summed)
        overlap(layout, padded, not wide, alpha, quick, floats(scratch, VALUES, 2 * padded), here)
        if counts is not None and not is_last:
            count_wide(layout, words, later, quick, scratch, here, counts)
            if places is not None:
                for edge in range(len(places)):
                    at = matrix.size + places[edge]
                    moves[t + 1, edge], counts[at] = counts[at], 0.0
        return queued
    sums = splat(layout, 0.0)
    for first in range(0, padded, lanes):
        sums = fma(load(layout, here, first), load(layout, scratch, VALUES + first), sums)
    mass = total(sums)
    for first in range(0, padded, lanes):
        filtered, beta = load(layout, here, first), load(layout, scratch, VALUES + first)
        if counts is None:
            store(here, first, filtered * beta / mass)
        else:
            share = filtered / mass
            store(here, first, share * beta)
            store(shares, first, share)
    # A small model's counts are too few to be worth a queue, and varying ones go step by step.
    if counts is not None and (is_small or places is not None):
        count_queued(layout, words, queue, variable(1), counts)
        if places is not None:
            later_row = row_of(table, rows[t + 1])
            take_moves(layout, words, places, later_row, counts, row_of(moves, t + 1))
        return 0
    if counts is not None and (queued := queued + 1) == QUEUED_STEPS:
        count_narrow(layout, words, queue, queued, counts)
        return 0
    return queued


@kernel
def run_backward(
    layout: Layout,
    words: Floats,
    places: Integers | None,
    seats: Floats | None,
    end: Floats,
    table: Floats,
    rows: RowIndices,
    legs: Integers,
    beliefs: Floats,
    space: Floats,
    kept: Kept,
    counts: Floats | None,
    moves: Floats,
) -> None:
    """Takes each belief from the STOP of its leg back to its AT, on the transposed matrix.

    Smoothed probabilities replace `kept.values`. Expected transitions are added to `counts` or,
    where transitions vary, written to `moves` step by step.
    """
    padded = open_matrix(layout, words).padded
    work, queued = open_work(space, padded), variable(0)
    if seats is None or len(legs) == 1:
        for leg in range(len(legs)):
            belief = floats(row_of(beliefs, leg), 0, VALUES + 2 * padded)
            held = hold(layout, belief)
            for t in range(legs[leg, STOP] - 1, legs[leg, AT] - 1, -1):
                queued = smooth_step(
                    layout, words, places, end, table, rows, t, held, belief, False,
                    work, kept, counts, moves, queued,
                )  # fmt: skip
            synchronise(layout, belief, held)
    else:
        count = 1
        while count:
            count = sum_legs(layout, words, legs, beliefs, seats)
            for place in range(count):
                leg = occupant(seats, place)
                belief = row_of(beliefs, leg)
                legs[leg, STOP] = t = legs[leg, STOP] - 1
                collect(layout, padded, seats, place, work.scratch)
                queued = smooth_step(
                    layout, words, places, end, table, rows, t, belief, belief, True,
                    work, kept, counts, moves, queued,
                )  # fmt: skip
    if counts is not None:
        count_narrow(layout, words, work.queue, queued, counts)


@kernel
def drop_impossible(legs: Integers, totals: Floats, values: Floats) -> None:
    """Empties each leg whose total is -inf, and gives its steps no weight."""
    for leg in range(len(legs)):
        if totals[leg] == -np.inf:
            for t in range(legs[leg, AT], legs[leg, STOP]):
                for state in range(values.shape[1]):
                    values[t, state] = 0.0
            legs[leg, STOP] = legs[leg, AT]


def whole_work_size(padded: int, counting: bool, sequences: int) -> int:
    return sequences * (4 + 2 * belief_size(padded)) + work_size(padded, counting)


@kernel
def run_both_ways(
    layout: Layout,
    forward: Floats,
    places: Integers | None,
    backward: Floats,
    back_places: Integers | None,
    seats: Floats | None,
    start: Floats,
    end: Floats,
    table: Floats,
    rows: RowIndices,
    bounds: Integers,
    space: Floats,
    values: Floats,
    exponents: Floats,
    wide: NDArray[np.bool_],
    totals: Floats,
    counts: Floats | None,
    moves: Floats,
) -> int:
    """Smooths whole sequences in one call, since short ones take less time than a call does.

    Returns how far the filter got in the last.
    """
    count, size = len(totals), VALUES + 2 * values.shape[1]
    used = count * (4 + 2 * size)
    for cell in range(used):
        space[cell] = 0.0
    legs, reached = (
        table_in(space, 0, count, 2, bounds),
        table_in(space, 2 * count, count, 2, bounds),
    )
    alphas = table_in(space, 4 * count, count, size, space)
    betas = table_in(space, (4 + size) * count, count, size, space)
    work, kept = floats(space, used, len(space) - used), Kept(values, exponents, wide)
    for leg in range(count):
        legs[leg, AT] = reached[leg, AT] = bounds[leg]
        legs[leg, STOP] = reached[leg, STOP] = bounds[leg + 1]
    run_forward(
        layout,
        forward,
        places,
        seats,
        start,
        end,
        table,
        rows,
        reached,
        alphas,
        work,
        totals,
        None,
        kept,
    )
    drop_impossible(legs, totals, values)
    run_backward(
        layout,
        backward,
        back_places,
        seats,
        end,
        table,
        rows,
        legs,
        betas,
        work,
        kept,
        counts,
        moves,
    )
    return reached[count - 1, AT] if count else 0
