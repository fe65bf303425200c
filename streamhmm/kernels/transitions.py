"""Transitions that differ from step to step.

A step's probabilities, one for each edge, ride at the end of its row of evidence. Before the step
they are written into the caller's own copy of the packed matrix, so the recursions are the same.
"""

import math

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.densities import log_of_normal
from streamhmm.kernels.evidence import LN2
from streamhmm.kernels.jit import kernel, routine
from streamhmm.kernels.lanes import (
    Layout,
    exponent,
    fma,
    load,
    mantissa,
    maximum,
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


@kernel
def logit_transitions(
    offsets: Integers, weights: Floats, stand_ins: Floats, inputs: Floats, out: Floats
) -> None:
    """Each step's chance of each edge. An edge's `weights` are its logit, then coefficients."""
    for t in range(len(inputs)):
        given, chances = row_of(inputs, t), row_of(out, t)
        for edge in range(len(chances)):
            logit = weights[edge, 0]
            for index in range(len(given)):
                value = given[index] if given[index] == given[index] else stand_ins[index]
                logit += weights[edge, index + 1] * min(max(value, -LARGEST_FACTOR), LARGEST_FACTOR)
            chances[edge] = logit
        for state in range(len(offsets) - 1):
            leaving = floats(chances, offsets[state], offsets[state + 1] - offsets[state])
            peak, total = -np.inf, 0.0
            for edge in range(len(leaving)):
                peak = max(peak, leaving[edge])
            for edge in range(len(leaving)):
                below = max(leaving[edge] - peak, _LEAST_LOGIT)
                leaving[edge] = math.exp(below) if below else 1.0
                total += leaving[edge]
            for edge in range(len(leaving)):
                leaving[edge] /= total
