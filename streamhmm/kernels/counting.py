"""Expected transitions, gathered during the backward pass.

`counts` has two parts, each shaped like the backward tiles. Narrow steps add to the first, which is
still to be multiplied by the transition probabilities, and wide steps to the second.
"""

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.belief import NARROW, NO_EXPONENT, widen
from streamhmm.kernels.jit import brief_kernel, inline, routine
from streamhmm.kernels.lanes import Layout, fma, load, maximum, power_of_two, splat, store, width
from streamhmm.kernels.matrix import EXPONENT, MANTISSA, open_matrix, tile_range, tile_source
from streamhmm.kernels.views import floats
from streamhmm.kernels.words import FORM, VALUES

#: Narrow steps are counted so many at once, so that a large table is seldom traversed.
QUEUED_STEPS = 32
# Keeps the steps of a power of two of states out of each other's cache sets.
_GAP = 8


def queue_size(padded: int) -> int:
    return QUEUED_STEPS * (2 * padded + _GAP)


@inline
def queued_step(queue: Floats, padded: int, place: int) -> tuple[Floats, Floats]:
    """Its shares and its betas."""
    at = place * (2 * padded + _GAP)
    return floats(queue, at, padded), floats(queue, at + padded, padded)


@routine
def count_narrow(layout: Layout, words: Floats, queue: Floats, steps: int, counts: Floats) -> None:
    count_queued(layout, words, queue, steps, counts)


@inline
def count_queued(layout: Layout, words: Floats, queue: Floats, steps: int, counts: Floats) -> None:
    """Adds the outer products of the queued steps."""
    matrix = open_matrix(layout, words)
    lanes, padded = width(layout), matrix.padded
    for first in range(0, padded, lanes):
        start, stop = tile_range(layout, matrix.bounds, first)
        for tile in range(start, stop, 2):
            one = tile_source(layout, matrix.sources, tile)
            other = tile_source(layout, matrix.sources, tile + 1)
            even, odd = load(layout, counts, tile * lanes), load(layout, counts, (tile + 1) * lanes)
            for place in range(steps):
                shares, betas = queued_step(queue, padded, place)
                share = load(layout, shares, first)
                even, odd = fma(share, betas[one], even), fma(share, betas[other], odd)
            store(counts, tile * lanes, even)
            store(counts, (tile + 1) * lanes, odd)


@inline
def take_moves(
    layout: Layout, words: Floats, places: Integers, row: Floats, counts: Floats, moves: Floats
) -> None:
    """Where transitions vary: empties one narrow step's counts into the moves along each edge."""
    chances = floats(row, len(row) - len(places), len(places))
    for edge in range(len(places)):
        moves[edge] = counts[np.uint64(places[edge])] * chances[edge]
    for at in range(0, open_matrix(layout, words).size, width(layout)):
        store(counts, at, splat(layout, 0.0))


@routine
def count_wide(
    layout: Layout,
    words: Floats,
    later: Floats,
    narrow: bool,
    scratch: Floats,
    weights: Floats,
    counts: Floats,
) -> None:
    """Shares each state's weight among its transitions, by their parts in the prediction."""
    matrix = open_matrix(layout, words)
    lanes, padded, size = width(layout), matrix.padded, matrix.size
    mantissas = floats(later, VALUES, padded)
    exponents = floats(later, VALUES + padded, padded)
    for first in range(0, padded, lanes):
        factor, power = widen(layout, padded, later[FORM] == NARROW, later[VALUES:], first)
        store(mantissas, first, factor)
        store(exponents, first, power)
    for first in range(0, padded, lanes):
        factor, power = widen(layout, padded, narrow, scratch[VALUES:], first)
        share, top = load(layout, weights, first) / factor, maximum(power, NO_EXPONENT)
        start, stop = tile_range(layout, matrix.bounds, first)
        for tile in range(start, stop):
            source, at = tile_source(layout, matrix.sources, tile), tile * lanes
            powers = load(layout, matrix.tiles, EXPONENT * size + at) + exponents[source] - top
            parts = load(layout, matrix.tiles, MANTISSA * size + at) * power_of_two(powers)
            sums = load(layout, counts, size + at)
            store(counts, size + at, fma(parts, share * mantissas[source], sums))


@brief_kernel
def sum_counts(
    weights: Floats,
    bounds: Integers,
    counts: Floats,
    places: Integers,
    chances: Floats,
    out: Floats,
) -> None:
    """Fills `out` with the counts of each edge, then of first and last states."""
    edges, size = len(places), len(counts) // 2
    n = (len(out) - edges) // 2
    for edge in range(edges):
        out[edge] = counts[places[edge]] * chances[edge] + counts[size + places[edge]]
    for cell in range(edges, len(out)):
        out[cell] = 0.0
    for sequence in range(len(bounds) - 1):
        begin, finish = bounds[sequence], bounds[sequence + 1]
        for state in range(n if begin < finish else 0):
            out[edges + state] += weights[begin, state]
            out[edges + n + state] += weights[finish - 1, state]
