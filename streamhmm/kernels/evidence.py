"""The likelihood table that stands between emission families and the recursions.

A row holds one observation's likelihoods divided by a power of two, so that the largest lies in
(1/2, 1]: first linear, then as logarithms, each padded, and then that power's exponent.
"""

import math

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import (
    Lanes,
    Layout,
    fma,
    highest,
    is_single,
    load,
    maximum,
    minimum,
    power_of_two,
    splat,
    store,
    where_above,
    width,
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


@kernel
def tabulate_logs(layout: Layout, log_likelihoods: Floats, table: Floats, linear: bool) -> None:
    """Fills `table` from rows of log-likelihoods. Viterbi can do without the linear form."""
    count, n_states = log_likelihoods.shape
    lanes, stride = width(layout), table.shape[1]
    padded = lanes if is_single(layout) else (n_states + lanes - 1) // lanes * lanes
    # Rows that fill their vectors are read where they lie. The others are first padded.
    source, pitch, offset = log_likelihoods, n_states, 0
    if padded != n_states:
        source, pitch, offset = table, stride, padded
        for index in range(count):
            given = floats(log_likelihoods, index * n_states, n_states)
            logs = floats(table, index * stride + padded, padded)
            for state in range(padded):
                logs[state] = given[state] if state < n_states else -np.inf
    for index in range(count):
        row, logs = row_of(table, index), floats(source, index * pitch + offset, padded)
        peaks = splat(layout, LEAST_LOG_LIKELIHOOD)
        for first in range(0, padded, lanes):
            peaks = maximum(peaks, load(layout, logs, first))
        peak = highest(peaks)
        row[2 * padded] = shift = np.ceil(peak * (1 / LN2))
        remainder = minimum(maximum(splat(layout, peak - shift * LN2), -LN2), 0.0)
        for first in range(0, padded, lanes):
            value = load(layout, logs, first)
            value = where_above(value, LEAST_LOG_LIKELIHOOD, value - peak + remainder, -np.inf)
            store(row, padded + first, value)
    for index in range(count if linear else 0):
        row = row_of(table, index)
        for first in range(0, padded, lanes):
            relative = load(layout, row, padded + first)
            factor, power = split_exp(relative)
            value = maximum(factor * power_of_two(maximum(power, -400.0)), LEAST_LIKELIHOOD)
            store(row, first, where_above(relative, -np.inf, value, 0.0))
