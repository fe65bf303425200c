"""The sum-product recursion run over whole sequences, forwards and backwards.

`places` is None unless the transitions vary: see `transitions.py`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.belief import (
    FRESH,
    IMPOSSIBLE,
    NARROW,
    NO_EXPONENT,
    WIDE,
    normalise,
    overlap,
    restrict,
    scratch_size,
    step_held_wide,
    step_narrow,
    step_wide,
    widen,
)
from streamhmm.kernels.evidence import LN2
from streamhmm.kernels.jit import kernel, routine
from streamhmm.kernels.lanes import (
    Layout,
    fma,
    hold,
    load,
    maximum,
    power_of_two,
    splat,
    store,
    synchronise,
    total,
    width,
)
from streamhmm.kernels.matrix import EXPONENT, MANTISSA, open_matrix, tile_range, tile_source
from streamhmm.kernels.transitions import set_linear, set_transitions
from streamhmm.kernels.views import RowIndices, floats, row_of
from streamhmm.kernels.words import FORM, SCALE, VALUES, belief_size

# Transitions are counted for several steps at once, so that a large table is seldom traversed.
_QUEUED_STEPS = 8


def smoothing_work_size(padded: int) -> int:
    return 4 * belief_size(padded) + scratch_size(padded) + 2 * _QUEUED_STEPS * padded


@routine
def log_total(layout: Layout, padded: int, belief: Floats, end: Floats, scratch: Floats) -> float:
    """The log of the belief's sum, each state weighted by its end probability."""
    values, ends = floats(belief, VALUES, 2 * padded), floats(end, MANTISSA * padded, 2 * padded)
    weight: float = overlap(layout, padded, belief[FORM] == NARROW, values, False, ends, scratch)
    return float(weight + belief[SCALE] * LN2)


@kernel
def run_forward(
    layout: Layout,
    words: Floats,
    places: Integers | None,
    start: Floats,
    end: Floats,
    table: Floats,
    rows: RowIndices,
    belief: Floats,
    scratch: Floats,
    posteriors: Floats | None,
) -> tuple[int, float]:
    """Advances `belief`. Returns how many rows were possible, and the log-likelihood so far."""
    padded = open_matrix(layout, words).padded
    belief = floats(belief, 0, VALUES + 2 * padded)
    held = hold(layout, belief)
    for t in range(len(rows)):
        row = row_of(table, rows[t])
        if places is not None:
            set_linear(layout, words, places, row)
        quick = step_narrow(layout, words, row, held, scratch)
        if places is not None and not quick:
            set_transitions(layout, words, places, row)
        if (
            not quick
            and step_held_wide(layout, words, start, row, held, belief, scratch) == IMPOSSIBLE
        ):
            return t, -np.inf
        if posteriors is not None:
            normalise(layout, padded, held, floats(posteriors, t * padded, padded))
    synchronise(layout, belief, held)
    return len(rows), log_total(layout, padded, belief, end, scratch)


@kernel
def run_logs(
    layout: Layout,
    words: Floats,
    places: Integers | None,
    origin: Floats,
    table: Floats,
    rows: RowIndices,
    belief: Floats,
    scratch: Floats,
    logs: Floats,
    predicted: bool,
) -> bool:
    """Writes the log of each belief, or of each prediction. False once a row is impossible."""
    padded = open_matrix(layout, words).padded
    shown = scratch if predicted else belief
    for t in range(len(rows)):
        scale, row = belief[SCALE], row_of(table, rows[t])
        if places is not None and not predicted:
            set_transitions(layout, words, places, row)
        used = step_wide(layout, words, origin, row, belief, scratch)
        if places is not None and predicted:  # Backwards, a row's transitions serve the next step.
            set_transitions(layout, words, places, row)
        if not predicted:
            if used == IMPOSSIBLE:
                return False
            scale = belief[SCALE]
        for state in range(logs.shape[1]):
            power = shown[VALUES + padded + state] if shown[FORM] == WIDE else 0.0
            logs[t, state] = math.log(shown[VALUES + state]) + (power + scale) * LN2
        if used == IMPOSSIBLE:
            return False
    return True


@routine
def _count_narrow(layout: Layout, words: Floats, queue: Floats, counts: Floats) -> None:
    """Adds the outer products of the queued steps: each is a vector of shares, then of betas."""
    matrix = open_matrix(layout, words)
    lanes, padded = width(layout), matrix.padded
    for first in range(0, padded, lanes):
        start, stop = tile_range(layout, matrix.bounds, first)
        for tile in range(start, stop, 2):
            one = tile_source(layout, matrix.sources, tile)
            other = tile_source(layout, matrix.sources, tile + 1)
            even, odd = load(layout, counts, tile * lanes), load(layout, counts, (tile + 1) * lanes)
            for place in range(_QUEUED_STEPS):
                shares = load(layout, queue, 2 * place * padded + first)
                betas = floats(queue, (2 * place + 1) * padded, padded)
                even, odd = fma(shares, betas[one], even), fma(shares, betas[other], odd)
            store(counts, tile * lanes, even)
            store(counts, (tile + 1) * lanes, odd)


@routine
def _count_wide(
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


@kernel
def smooth_sequences(
    layout: Layout,
    forward: Floats,
    backward: Floats,
    places: Integers | None,
    start: Floats,
    end: Floats,
    table: Floats,
    rows: RowIndices,
    bounds: Integers,
    work: Floats,
    weights: Floats,
    exponents: Floats,
    wide: NDArray[np.bool_],
    log_likelihoods: Floats,
    counts: Floats | None,
    moves: Floats,
) -> int:
    """Writes the smoothed probabilities of the sequences that `bounds` marks out.

    `counts` gathers expected transitions in two parts shaped like the backward tiles: the first is
    still to be multiplied by the transition probabilities. `exponents` is touched only at wide
    steps. Where transitions vary, `places` has a row for each matrix, and the counts of each step
    go to `moves`. Returns the position of the last impossible observation met, or -1.
    """
    matrix = open_matrix(layout, backward)
    lanes, padded = width(layout), matrix.padded
    size = VALUES + 2 * padded
    belief, later = floats(work, 0, size), floats(work, size, size)
    alpha, restricted = floats(work, 2 * size, 2 * padded), floats(work, 3 * size, size)
    scratch = floats(work, 4 * size, size + 3 * padded)
    queue = floats(work, 5 * size + 3 * padded, 2 * _QUEUED_STEPS * padded)
    held, impossible, queued = hold(layout, belief), -1, 0
    for sequence in range(len(bounds) - 1):
        begin, finish = bounds[sequence], bounds[sequence + 1]
        held[FORM], held[SCALE] = FRESH, 0.0
        score = 0.0
        for t in range(begin, finish):
            row = row_of(table, rows[t])
            if places is not None:
                set_linear(layout, forward, row_of(places, 0), row)
            quick = step_narrow(layout, forward, row, held, scratch)
            if places is not None and not quick:
                set_transitions(layout, forward, row_of(places, 0), row)
            if (
                not quick
                and step_held_wide(layout, forward, start, row, held, belief, scratch) == IMPOSSIBLE
            ):
                impossible, score = t, -np.inf
                break
            wide[t] = sunken = held[FORM] == WIDE
            for first in range(0, padded, lanes):
                at = t * padded + first
                store(weights, at, load(layout, held, VALUES + first))
                if sunken:
                    store(exponents, at, load(layout, held, VALUES + padded + first))
        if score == 0 and finish > begin:
            synchronise(layout, belief, held)
            score = log_total(layout, padded, belief, end, scratch)
        log_likelihoods[sequence] = score
        if score == -np.inf:
            for at in range(begin * padded, finish * padded, lanes):
                store(weights, at, splat(layout, 0.0))
            continue

        held[FORM] = FRESH
        for t in range(finish - 1, begin - 1, -1):
            here = floats(weights, t * padded, padded)
            if counts is not None:
                later[FORM] = held[FORM]
                for first in range(VALUES, VALUES + padded, lanes):
                    store(later, first, load(layout, held, first))
                    if held[FORM] == WIDE:
                        store(later, padded + first, load(layout, held, padded + first))
            row = row_of(table, rows[t])
            if places is not None and t < finish - 1:
                set_transitions(layout, backward, row_of(places, 1), row_of(table, rows[t + 1]))
            quick = step_narrow(layout, backward, row, held, scratch)
            if wide[t] or not quick or places is not None:
                for first in range(0, padded, lanes):
                    store(alpha, first, load(layout, here, first))
                    if wide[t]:
                        store(alpha, padded + first, load(layout, exponents, t * padded + first))
                if not quick:
                    restrict(layout, padded, row, not wide[t], alpha, restricted)
                    step_held_wide(layout, backward, end, restricted, held, belief, scratch)
                beta = floats(scratch, VALUES, 2 * padded)
                overlap(layout, padded, not wide[t], alpha, quick, beta, here)
                if counts is not None and t < finish - 1:
                    _count_wide(layout, backward, later, quick, scratch, here, counts)
                    if places is not None:
                        for edge in range(places.shape[1]):
                            at = matrix.size + places[1, edge]
                            moves[t + 1, edge], counts[at] = counts[at], 0.0
                continue
            sums = splat(layout, 0.0)
            for first in range(0, padded, lanes):
                sums = fma(load(layout, here, first), load(layout, scratch, VALUES + first), sums)
            mass = total(sums)
            for first in range(0, padded, lanes):
                filtered = load(layout, here, first)
                store(here, first, filtered * load(layout, scratch, VALUES + first) / mass)
                if counts is not None:
                    store(queue, 2 * queued * padded + first, filtered / mass)
                    store(
                        queue,
                        (2 * queued + 1) * padded + first,
                        load(layout, later, VALUES + first),
                    )
            if counts is not None:
                queued = (queued + 1) % _QUEUED_STEPS
                if queued == 0:
                    _count_narrow(layout, backward, queue, counts)
    if counts is not None:
        for at in range(2 * queued * padded, len(queue)):
            queue[at] = 0.0
        _count_narrow(layout, backward, queue, counts)
    return impossible
