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
    Lanes,
    Layout,
    exponent,
    fma,
    highest,
    is_single,
    load,
    mantissa,
    maximum,
    minimum,
    power_of_two,
    splat,
    store,
    where_above,
    width,
)
from streamhmm.kernels.matrix import (
    EXPONENT,
    LEAST_TRANSITION,
    LOG,
    MANTISSA,
    find_peaks,
    open_matrix,
)
from streamhmm.kernels.steps import load_steps, store_column
from streamhmm.kernels.views import floats, row_of

#: Inputs and coefficients are at most this large, so that no logit overflows.
LARGEST_FACTOR = 1e100
# No input rules an edge out, since a logit cannot.
_LEAST_LOGIT = -660.0
# Up to this, odds are taken as they are, and even the least chance is a normal number.
_LARGEST_LOGIT = 30.0
# Lifts a subnormal probability to where its exponent can be read.
_LIFT = 64.0


@kernel
def end_rows_with(chances: Floats, table: Floats) -> None:
    """NumPy takes several times as long to copy such short rows."""
    edges, stride = chances.shape[1], table.shape[1]
    for t in range(len(table)):
        given, end = row_of(chances, t), floats(table, (t + 1) * stride - edges, edges)
        for edge in range(edges):
            end[edge] = given[edge]


@inline
def _rounded_up(chances: Lanes, least: float) -> Lanes:
    return where_above(chances, 0.0, maximum(chances, least), 0.0)


@inline
def _fill_forms(layout: Layout, forms: Floats, size: int, least: float) -> None:
    for at in range(0, size, width(layout)):
        linear = load(layout, forms, at)
        factor, power = mantissa(linear * 2.0**_LIFT), exponent(linear * 2.0**_LIFT) - _LIFT
        store(forms, at, _rounded_up(linear, least))
        store(forms, LOG * size + at, fma(power, LN2, log_of_normal(factor)))
        store(forms, MANTISSA * size + at, factor)
        store(forms, EXPONENT * size + at, power)


@inline
def set_linear(layout: Layout, words: Floats, places: Integers, row: Floats) -> None:
    """As much of `set_transitions` as a narrow step reads."""
    tiles = open_matrix(layout, words).tiles
    given, lanes = floats(row, len(row) - len(places), len(places)), width(layout)
    # A vector that is loaded just after its cells were stored one by one stalls the processor.
    if is_single(layout) and len(places) == lanes * lanes and places[1] == 1:
        for at in range(0, lanes * lanes, lanes):
            store(tiles, at, _rounded_up(load(layout, given, at), LEAST_TRANSITION))
        return
    for edge in range(len(places)):
        chance = given[edge]
        tiles[np.uint64(places[edge])] = max(chance, LEAST_TRANSITION) if chance > 0 else 0.0


@routine
def set_transitions(layout: Layout, words: Floats, places: Integers, row: Floats) -> None:
    """Gives the matrix the probabilities that end `row`, in all four forms."""
    matrix, given = open_matrix(layout, words), floats(row, len(row) - len(places), len(places))
    for edge in range(len(places)):
        matrix.tiles[np.uint64(places[edge])] = given[edge]
    _fill_forms(layout, matrix.tiles, matrix.size, LEAST_TRANSITION)
    if not is_single(layout):
        find_peaks(layout, words)


@kernel
def refill(
    layout: Layout,
    chances: Floats,
    forward: Floats,
    places: Integers,
    backward: Floats,
    back_places: Integers,
    first: Floats,
    start: Floats,
) -> None:
    """Gives both packed matrices other `chances`, and packs `first` in `start`, which is zeros."""
    set_transitions(layout, forward, places, floats(chances, 0, len(chances)))
    set_transitions(layout, backward, back_places, floats(chances, 0, len(chances)))
    for state in range(len(first)):
        start[state] = first[state]
    _fill_forms(layout, start, len(start) // 4, 0.0)


@inline
def _odds(logit: Lanes) -> Lanes:
    factor, power = split_exp(maximum(logit, _LEAST_LOGIT))
    return factor * power_of_two(power)


@inline
def _share_out(layout: Layout, weights: Floats, values: Floats, chances: Floats, stay: int) -> None:
    """The chances of one state's edges, a vector of steps for each. Staying has a logit of 0."""
    lanes = width(layout)
    terms, peak = len(values) // lanes + 1, splat(layout, 0.0)
    for edge in range(len(chances) // lanes):
        if edge != stay:
            logit = splat(layout, weights[edge * terms])
            for index in range(terms - 1):
                logit = fma(
                    load(layout, values, index * lanes), weights[edge * terms + index + 1], logit
                )
            store(chances, edge * lanes, logit)
            peak = maximum(peak, logit)
    shift, total = where_above(peak, _LARGEST_LOGIT, peak, 0.0), splat(layout, 1.0)
    if highest(shift) > 0:
        total = _odds(shift * -1.0)
    store(chances, stay * lanes, total)
    for at in range(0, len(chances), lanes):
        if at != stay * lanes:
            odds = _odds(load(layout, chances, at) - shift)
            store(chances, at, odds)
            total = total + odds
    inverse = splat(layout, 1.0) / total
    for at in range(0, len(chances), lanes):
        store(chances, at, load(layout, chances, at) * inverse)


@kernel
def logit_transitions(
    layout: Layout,
    offsets: Integers,
    stays: Integers,
    weights: Floats,
    stand_ins: Floats,
    rows: Floats,
    columns: Integers,
    work: Floats,
    table: Floats,
) -> None:
    """Ends each row of `table` with the chance of each edge, given the inputs in `columns`.

    An edge's `weights` are its logit, then coefficients. `stays` has each state's edge to itself.
    Each lane is a step, and `work` has a vector of zeros for each input and each state.
    """
    lanes, terms, stride = width(layout), weights.shape[1], table.shape[1]
    values = floats(work, 0, (terms - 1) * lanes)
    for begin in range(0, len(rows), lanes):
        steps = min(lanes, len(rows) - begin)
        for index in range(terms - 1):
            given = load_steps(layout, rows, begin, columns[index])
            given = maximum(splat(layout, -LARGEST_FACTOR), given)  # NaN stays NaN.
            given = where_above(given, -np.inf, minimum(given, LARGEST_FACTOR), stand_ins[index])
            store(values, index * lanes, given)
        for state in range(len(stays)):
            first, edges = offsets[state], offsets[state + 1] - offsets[state]
            leaving = floats(weights, first * terms, edges * terms)
            chances = floats(work, len(values), edges * lanes)
            _share_out(layout, leaving, values, chances, stays[state] - first)
            for edge in range(edges):
                column = stride - len(weights) + first + edge
                if steps == lanes:
                    store_column(
                        table, begin * stride + column, stride, load(layout, chances, edge * lanes)
                    )
                else:
                    for t in range(steps):
                        table[begin + t, column] = chances[edge * lanes + t]
