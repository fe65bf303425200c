"""The forward recursion over whole sequences.

`places` is None unless the transitions vary: see `transitions.py`. `seats` is None unless the legs
go through the matrix together: see `together.py`.
"""

import math
from typing import NamedTuple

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
    scratch_size,
    step_held_wide,
    step_narrow,
    step_wide,
)
from streamhmm.kernels.evidence import LN2
from streamhmm.kernels.jit import inline, kernel, routine, variable
from streamhmm.kernels.lanes import Layout, hold, load, store, synchronise, width
from streamhmm.kernels.matrix import MANTISSA, open_matrix
from streamhmm.kernels.together import AT, STOP, collect, occupant, sum_legs
from streamhmm.kernels.transitions import set_linear, set_transitions
from streamhmm.kernels.views import RowIndices, floats, integers, row_of, table_in
from streamhmm.kernels.words import FORM, SCALE, VALUES


class Kept(NamedTuple):
    """The filter's belief at each step, less its scale. Only wide steps touch `exponents`."""

    values: Floats
    exponents: Floats
    wide: NDArray[np.bool_]


@routine
def _log_total(layout: Layout, padded: int, belief: Floats, end: Floats, scratch: Floats) -> float:
    """The log of the belief's sum, each state weighted by its end probability."""
    if belief[FORM] == FRESH:
        return 0.0
    values, ends = floats(belief, VALUES, 2 * padded), floats(end, MANTISSA * padded, 2 * padded)
    mass, power = overlap(layout, padded, belief[FORM] == NARROW, values, False, ends, scratch)
    return float(math.log(mass) + power * LN2 + belief[SCALE] * LN2)


@inline
def filter_step(
    layout: Layout,
    words: Floats,
    places: Integers | None,
    start: Floats,
    row: Floats,
    held: Floats,
    belief: Floats,
    scratch: Floats,
    summed: bool,
) -> bool:
    """False if the row is impossible."""
    if places is not None:
        set_linear(layout, words, places, row)
    if step_narrow(layout, words, row, held, scratch, summed):
        return True
    if places is not None:
        set_transitions(layout, words, places, row)
    return step_held_wide(layout, words, start, row, held, belief, scratch, summed) != IMPOSSIBLE


@inline
def write_step(
    layout: Layout, padded: int, held: Floats, t: int, posteriors: Floats | None, kept: Kept | None
) -> None:
    if posteriors is not None:
        normalise(layout, padded, held, floats(posteriors, t * padded, padded))
    if kept is not None:
        kept.wide[np.uint64(t)] = sunken = held[FORM] == WIDE
        for first in range(0, padded, width(layout)):
            store(kept.values, t * padded + first, load(layout, held, VALUES + first))
            if sunken:
                exponents = load(layout, held, VALUES + padded + first)
                store(kept.exponents, t * padded + first, exponents)


@kernel
def run_forward(
    layout: Layout,
    words: Floats,
    places: Integers | None,
    seats: Floats | None,
    start: Floats,
    end: Floats,
    table: Floats,
    rows: RowIndices,
    legs: Integers,
    beliefs: Floats,
    scratch: Floats,
    totals: Floats,
    posteriors: Floats | None,
    kept: Kept | None,
) -> None:
    """Takes each belief along its leg, and writes its log-likelihood so far to `totals`.

    At an impossible row a leg stops, and its total is -inf.
    """
    padded = open_matrix(layout, words).padded
    for leg in range(len(legs)):
        totals[leg] = 0.0
    if seats is None or len(legs) == 1:
        for leg in range(len(legs)):
            belief, t, stop = row_of(beliefs, leg), legs[leg, AT], legs[leg, STOP]
            belief = floats(belief, 0, VALUES + 2 * padded)
            held = hold(layout, belief)
            while t < stop:
                row = row_of(table, rows[np.uint64(t)])
                if not filter_step(layout, words, places, start, row, held, belief, scratch, False):
                    totals[leg] = -np.inf
                    break
                write_step(layout, padded, held, t, posteriors, kept)
                t += 1
            synchronise(layout, belief, held)
            legs[leg, AT] = t
    else:
        count = 1
        while count:
            count = sum_legs(layout, words, legs, beliefs, seats)
            for place in range(count):
                leg = occupant(seats, place)
                belief, t = row_of(beliefs, leg), legs[leg, AT]
                row = row_of(table, rows[t])
                collect(layout, padded, seats, place, scratch)
                if filter_step(layout, words, places, start, row, belief, belief, scratch, True):
                    write_step(layout, padded, belief, t, posteriors, kept)
                    legs[leg, AT] = t + 1
                else:
                    legs[leg, STOP], totals[leg] = t, -np.inf
    for leg in range(len(legs)):
        totals[leg] += _log_total(layout, padded, row_of(beliefs, leg), end, scratch)


def alone_work_size(padded: int) -> int:
    return scratch_size(padded) + 3


@kernel
def run_alone(
    layout: Layout,
    words: Floats,
    places: Integers | None,
    start: Floats,
    end: Floats,
    table: Floats,
    rows: RowIndices,
    beliefs: Floats,
    work: Floats,
    posteriors: Floats | None,
) -> tuple[int, float]:
    """One leg over all the rows, since a short one takes less time than making its arrays does.

    Returns how far it got, and its total.
    """
    last = len(work) - 3
    leg, total = table_in(work, last, 1, 2, integers(work, 0, 0)), floats(work, last + 2, 1)
    leg[0, AT], leg[0, STOP] = 0, len(rows)
    run_forward(
        layout, words, places, None, start, end, table, rows, leg, beliefs, work, total,
        posteriors, None,
    )  # fmt: skip
    return leg[0, AT], total[0]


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
        used = step_wide(layout, words, origin, row, belief, scratch, bool(variable(0)))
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
