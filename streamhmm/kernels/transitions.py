"""Transitions that differ from step to step.

A step's probabilities, one for each edge, ride at the end of its row of evidence. Before the step
they are written into the caller's own copy of the packed matrix, so the recursions are the same.
"""

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.densities import log_of_normal
from streamhmm.kernels.evidence import LN2, split_exp
from streamhmm.kernels.jit import inline, kernel, routine
from streamhmm.kernels.lanes import (
    Layout,
    exponent,
    fma,
    load,
    mantissa,
    maximum,
    power_of_two,
    splat,
    store,
    where_above,
    width,
)
from streamhmm.kernels.matrix import EXPONENT, LEAST_TRANSITION, LOG, MANTISSA, open_matrix
from streamhmm.kernels.views import floats, row_of

#: Inputs and coefficients are at most this large, so that no logit overflows.
LARGEST_FACTOR = 1e100
# No input rules an edge out, since a logit cannot.
_LEAST_LOGIT = -690.0
# Lifts a subnormal probability to where its exponent can be read.
_LIFT = 64.0
#: How many steps `logit_transitions` works on at once.
STEPS_AT_ONCE = 32


@kernel
def end_rows_with(chances: Floats, table: Floats) -> None:
    """NumPy takes several times as long to copy such short rows."""
    edges, stride = chances.shape[1], table.shape[1]
    for t in range(len(table)):
        given, end = row_of(chances, t), floats(table, (t + 1) * stride - edges, edges)
        for edge in range(edges):
            end[edge] = given[edge]


@inline
def set_linear(layout: Layout, words: Floats, places: Integers, row: Floats) -> None:
    """As much of `set_transitions` as a narrow step reads."""
    tiles = open_matrix(layout, words).tiles
    given = floats(row, len(row) - len(places), len(places))
    for edge in range(len(places)):
        chance = given[edge]
        tiles[np.uint64(places[edge])] = max(chance, LEAST_TRANSITION) if chance > 0 else 0.0


@routine
def set_transitions(layout: Layout, words: Floats, places: Integers, row: Floats) -> None:
    """Gives the matrix the probabilities that end `row`, in all four forms."""
    matrix, given = open_matrix(layout, words), floats(row, len(row) - len(places), len(places))
    tiles, size = matrix.tiles, matrix.size
    for edge in range(len(places)):
        tiles[np.uint64(places[edge])] = given[edge]
    for at in range(0, size, width(layout)):
        linear = load(layout, tiles, at)
        factor, power = mantissa(linear * 2.0**_LIFT), exponent(linear * 2.0**_LIFT) - _LIFT
        store(tiles, at, where_above(linear, 0.0, maximum(linear, LEAST_TRANSITION), 0.0))
        store(tiles, LOG * size + at, fma(power, LN2, log_of_normal(factor)))
        store(tiles, MANTISSA * size + at, factor)
        store(tiles, EXPONENT * size + at, power)


@inline
def _share_out(layout: Layout, weights: Floats, values: Floats, chances: Floats, at: int) -> None:
    """The chances of one state's edges, at one vector's worth of steps."""
    terms, stop = len(values) // STEPS_AT_ONCE + 1, len(chances)
    peak, total = splat(layout, -np.inf), splat(layout, 0.0)
    for edge in range(stop // STEPS_AT_ONCE):
        logit = splat(layout, weights[edge * terms])
        for index in range(terms - 1):
            value = load(layout, values, index * STEPS_AT_ONCE + at)
            logit = logit + value * weights[edge * terms + index + 1]
        store(chances, edge * STEPS_AT_ONCE + at, logit)
        peak = maximum(peak, logit)
    for place in range(at, stop, STEPS_AT_ONCE):
        factor, power = split_exp(maximum(load(layout, chances, place) - peak, _LEAST_LOGIT))
        odds = factor * power_of_two(power)
        store(chances, place, odds)
        total = total + odds
    for place in range(at, stop, STEPS_AT_ONCE):
        store(chances, place, load(layout, chances, place) / total)


@kernel
def logit_transitions(
    layout: Layout,
    offsets: Integers,
    weights: Floats,
    stand_ins: Floats,
    inputs: Floats,
    work: Floats,
    out: Floats,
) -> None:
    """Each step's chance of each edge. An edge's `weights` are its logit, then coefficients.

    Each lane is a step. `work` has `STEPS_AT_ONCE` zeros for each input and each state.
    """
    terms = weights.shape[1]
    values = floats(work, 0, (terms - 1) * STEPS_AT_ONCE)
    for begin in range(0, len(inputs), STEPS_AT_ONCE):
        steps = min(STEPS_AT_ONCE, len(inputs) - begin)
        for index in range(terms - 1):
            column = floats(values, index * STEPS_AT_ONCE, steps)
            for t in range(steps):
                given = row_of(inputs, begin + t)[index]
                value = given if given == given else stand_ins[index]
                column[t] = min(max(value, -LARGEST_FACTOR), LARGEST_FACTOR)
        for state in range(len(offsets) - 1):
            first, edges = offsets[state], offsets[state + 1] - offsets[state]
            leaving = floats(weights, first * terms, edges * terms)
            chances = floats(work, len(values), edges * STEPS_AT_ONCE)
            for at in range(0, steps, width(layout)):
                _share_out(layout, leaving, values, chances, at)
            for edge in range(edges):
                column = floats(chances, edge * STEPS_AT_ONCE, steps)
                for t in range(steps):
                    floats(out, (begin + t) * len(weights) + first + edge, 1)[0] = column[t]
