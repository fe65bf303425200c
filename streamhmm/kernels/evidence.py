"""The likelihood table that stands between emission families and the recursions.

A row holds one observation's likelihoods divided by a power of two, so that the largest lies in
(1/2, 1]: first linear, then as logarithms, each padded, and then that power's exponent.
"""

import math

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import (
    LANE_NUMBERS,
    Lanes,
    Layout,
    first_lane,
    fma,
    highest,
    is_single,
    layout_of_four,
    load,
    load_pair,
    maximum,
    minimum,
    power_of_two,
    splat,
    store,
    store_pair,
    where_above,
    width,
)
from streamhmm.kernels.steps import (
    ceiling,
    load_column,
    spare_cells,
    steps_layout,
    store_column,
    store_columns,
)
from streamhmm.kernels.views import floats, row_of
from streamhmm.kernels.words import belief_size

#: Smaller likelihoods are rounded up to this in the linear form. See `belief.FLOOR`.
LEAST_LIKELIHOOD = 2.0**-320
#: A log-likelihood below this counts as impossible, so that no sum of them can overflow.
LEAST_LOG_LIKELIHOOD = -1e290

LN2 = math.log(2)
_LN2_HEAD = float(np.float32(LN2))
_LN2_TAIL = -1.904654299957768e-09
_ROUNDER = 1.5 * 2.0**52
_TAYLOR = tuple(1 / math.factorial(power) for power in range(14))


def row_size(padded: int) -> int:
    """With a spare word, which makes a row as long as a belief: one buffer can hold either."""
    return belief_size(padded)


def tabulate_probabilities(probabilities: Floats, padded: int, table: Floats) -> None:
    """Fills `table` from rows of probabilities, without the rounding of a log and an exp."""
    fraction, exponent = np.frexp(probabilities.max(axis=1))
    shifts = exponent - (fraction == 0.5)
    scaled = np.zeros((len(probabilities), padded))
    np.ldexp(probabilities, -shifts[:, None], out=scaled[:, : probabilities.shape[1]])
    table[:, :padded] = np.where(scaled > 0, np.maximum(scaled, LEAST_LIKELIHOOD), 0.0)
    with np.errstate(divide="ignore"):
        table[:, padded : 2 * padded] = np.log(scaled)
    table[:, 2 * padded] = shifts


@inline
def split_exp(logs: Lanes) -> tuple[Lanes, Lanes]:
    """e**logs as f * 2**k, with f near 1 and k whole, however far below zero `logs` lies."""
    power = fma(logs, 1 / LN2, _ROUNDER) - _ROUNDER
    rest = fma(power, -_LN2_TAIL, fma(power, -_LN2_HEAD, logs))
    rest = minimum(maximum(rest, -0.35), 0.35)
    # Two short chains of multiplications, which the processor runs side by side.
    square = rest * rest
    odd, even = fma(square, _TAYLOR[13], _TAYLOR[11]), fma(square, _TAYLOR[12], _TAYLOR[10])
    for order in range(8, 0, -2):
        odd, even = fma(odd, square, _TAYLOR[order + 1]), fma(even, square, _TAYLOR[order])
    return fma(fma(odd, rest, even), square, rest) + 1.0, power


@inline
def _shifted(peak: Lanes) -> tuple[Lanes, Lanes]:
    """The exponent that a row is divided by, and the log of what that leaves of its largest."""
    shift = ceiling(peak * (1 / LN2))
    return shift, minimum(maximum(peak - shift * LN2, -LN2), 0.0)


@inline
def _relative(logs: Lanes, peak: Lanes, remainder: Lanes) -> Lanes:
    return where_above(logs, LEAST_LOG_LIKELIHOOD, logs - peak + remainder, -np.inf)


@inline
def _linear(relative: Lanes) -> Lanes:
    factor, power = split_exp(relative)
    value = maximum(factor * power_of_two(maximum(power, -400.0)), LEAST_LIKELIHOOD)
    return where_above(relative, -np.inf, value, 0.0)


@kernel
def tabulate_steps(layout: Layout, logs: Floats, table: Floats, linear: bool) -> None:
    """`tabulate_logs` with steps in the lanes: for up to four states, and a vector of steps."""
    steps, (count, n), stride = steps_layout(), logs.shape, table.shape[1]
    padded, lanes, columns = width(layout), width(steps), spare_cells(steps)
    for state in range(n, padded):
        store(columns, state * lanes, splat(steps, -np.inf))
    for wanted in range(0, count, lanes):
        begin, peak = min(wanted, count - lanes), splat(steps, LEAST_LOG_LIKELIHOOD)
        for state in range(n):
            column = load_column(steps, logs, begin * n + state, n)
            store(columns, state * lanes, column)
            peak = maximum(column, peak)
        (shift, remainder), at = _shifted(peak), begin * stride
        store_column(table, at + 2 * padded, stride, shift)
        for state in range(0, padded, 2):
            one = _relative(load(steps, columns, state * lanes), peak, remainder)
            other = _relative(load(steps, columns, (state + 1) * lanes), peak, remainder)
            store_columns(table, at + padded + state, stride, one, other)
            if linear:
                other = _linear(other) if state + 1 < n else splat(steps, 0.0)
                store_columns(table, at + state, stride, _linear(one), other)


@kernel
def tabulate_logs(layout: Layout, log_likelihoods: Floats, table: Floats, linear: bool) -> None:
    """Fills `table` from rows of log-likelihoods. Viterbi can do without the linear form."""
    count, n_states = log_likelihoods.shape
    lanes, stride = width(layout), table.shape[1]
    padded = lanes if is_single(layout) else (n_states + lanes - 1) // lanes * lanes
    if not count:
        return
    # A row is read where it lies, and what its last vector takes from later rows is masked.
    real = splat(layout, float(n_states - padded + lanes)) - load(layout, LANE_NUMBERS, 0)
    # The last rows have too little after them, and are read from a copy.
    in_place = max(count - (padded - 1) // n_states, 0)
    for index in range(in_place, count):
        for state in range(n_states):
            table[index, padded + state] = log_likelihoods[index, state]
    for index in range(count):
        row = row_of(table, index)
        if index < in_place:
            logs = floats(log_likelihoods, index * n_states, padded)
        else:
            logs = floats(row, padded, padded)
        last = where_above(real, 0.0, load(layout, logs, padded - lanes), -np.inf)
        peaks = maximum(last, LEAST_LOG_LIKELIHOOD)
        for first in range(0, padded - lanes, lanes):
            peaks = maximum(peaks, load(layout, logs, first))
        peak = highest(peaks)
        shifts, remainders = _shifted(splat(layout_of_four(), peak))
        row[2 * padded], remainder = first_lane(shifts), first_lane(remainders)
        for first in range(0, padded, lanes):
            value = load(layout, logs, first) if first < padded - lanes else last
            store(row, padded + first, _relative(value, peak, remainder))
    for index in range(0, count if linear else 0, 2):
        one, other = index * stride, min(index + 1, count - 1) * stride
        for first in range(0, padded, lanes):
            relative = load_pair(layout, table, one + padded + first, other + padded + first)
            store_pair(table, one + first, other + first, _linear(relative))
