"""Log-likelihoods of numeric observations, for four or eight states at a time.

Parameters come packed by `pack_by_state`. Output is flat, a row of `n` for each observation, and
has `LANES` spare cells: a row's last vector spills into the next row, which then overwrites it.
"""

import math

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.allocation import aligned_zeros
from streamhmm.kernels.evidence import LEAST_LOG_LIKELIHOOD, LN2, split_exp
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import (
    Lanes,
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
)
from streamhmm.kernels.lanes import width as lanes_of
from streamhmm.kernels.steps import load_steps
from streamhmm.kernels.tape import assign
from streamhmm.kernels.views import floats

LANES = 8
LAYOUT = Layout(LANES, single=False)
_NARROW_LAYOUT = Layout(4, single=False)
#: A component that is so much less likely than the best has no share.
_LEAST_RELATIVE = -300.0

#: Below this, a log-likelihood is rounded by over 1e-10. That matters if another is close.
_FAR, _CLOSE = -1e6, 1e-4

_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(1024)])
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


def layout_for(n_states: int) -> Layout:
    """The layout that goes with `pack_by_state`."""
    return _NARROW_LAYOUT if n_states <= _NARROW_LAYOUT.width else LAYOUT


def pack_terms(terms: Floats, size: int) -> Floats:
    """From (terms, states, features): for each block of states, `size` vectors for each feature."""
    count, n, width = terms.shape
    lanes = layout_for(n).width
    blocks = -(-n // lanes)
    packed = aligned_zeros(blocks * width * size * lanes)
    cells = packed.reshape(blocks, width, size, lanes)
    if blocks == 1:
        assign(cells[0, :, :count, :n], terms.transpose(2, 0, 1))
    else:
        padded = np.zeros((size, blocks * lanes, width))
        assign(padded[:count, :n], terms)
        assign(cells, padded.reshape(size, blocks, lanes, width).transpose(1, 3, 0, 2))
    return packed


def pack_by_state(parameters: Floats) -> Floats:
    """From (states, numbers): for each block of states, a vector for each of the numbers."""
    return pack_terms(parameters.T[:, :, None], parameters.shape[1])


@kernel
def count_unfit(values: Floats, low: float, high: float, whole: bool) -> int:
    """How many values lie outside [low, high] or should be whole and are not. NaN fits."""
    count = 0
    flat = floats(values, 0, values.size)
    for index in range(len(flat)):
        value = flat[index]
        count += (value < low) | (value > high) | (whole & (np.floor(value) < value))
    return count


@kernel
def count_outside(rows: Floats, lows: Floats, highs: Floats) -> int:
    """How many values lie outside their column's bounds. NaN lies inside."""
    count = 0
    for t in range(len(rows)):
        for column in range(rows.shape[1]):
            count += (rows[t, column] < lows[column]) | (rows[t, column] > highs[column])
    return count


@kernel
def find_blurred(logs: Floats, found: Integers) -> int:
    """Counts the rows that are so far below zero that rounding blurs which state is best, and
    lists as many as `found` holds."""
    count, n = 0, logs.shape[1]
    for t in range(len(logs)):
        row = floats(logs, t * n, n)
        if row[0] < _FAR:
            best = second = -np.inf
            for state in range(n):
                best, second = max(best, row[state]), max(second, min(best, row[state]))
            if LEAST_LOG_LIKELIHOOD < best < _FAR and second > best * (1 + _CLOSE):
                if count < len(found):
                    found[count] = t
                count += 1
    return count


@inline
def _diagonal(
    layout: Layout, packed: Floats, n: int, xs: Floats, out: Floats, width: int, stop: int
) -> None:
    lanes = lanes_of(layout)
    for t in range(len(xs)):
        x = floats(xs, t * width, width)
        for first in range(0, stop, lanes):
            cost = splat(layout, 0.0)
            for feature in range(width):
                if x[feature] == x[feature]:
                    at = 3 * (first * width + feature * lanes)
                    z = (load(layout, packed, at) - x[feature]) * load(layout, packed, at + lanes)
                    cost = cost + fma(z, z, load(layout, packed, at + 2 * lanes))
            store(out, t * n + first, splat(layout, 0.0) - cost)


@kernel
def diagonal_gaussian(layout: Layout, packed: Floats, n: int, xs: Floats, out: Floats) -> None:
    """Packed, for each feature: the mean, 1 / (sd * sqrt 2) and log(sd * sqrt(2 pi))."""
    # Constant sizes remove loops that cost more than their bodies.
    if xs.shape[1] == 1 and n <= lanes_of(layout):
        _diagonal(layout, packed, n, xs, out, 1, 1)
    elif xs.shape[1] == 1:
        _diagonal(layout, packed, n, xs, out, 1, n)
    else:
        _diagonal(layout, packed, n, xs, out, xs.shape[1], n)


@kernel
def full_gaussian(layout: Layout, packed: Floats, n: int, xs: Floats, out: Floats) -> None:
    """Packed: the log normaliser, the means, then the rows of a triangular whitening matrix."""
    (count, width), lanes = xs.shape, lanes_of(layout)
    size = 1 + width + width * (width + 1) // 2
    for t in range(count):
        x = floats(xs, t * width, width)
        for first in range(0, n, lanes):
            cost = load(layout, packed, first * size)
            means = first * size + lanes
            at = means + width * lanes
            for row in range(width):
                z = splat(layout, 0.0)
                for column in range(row + 1):
                    offset = load(layout, packed, means + column * lanes) - x[column]
                    z = fma(offset, load(layout, packed, at), z)
                    at += lanes
                cost = fma(z, z, cost)
            # Overflow can give inf - inf, and `maximum` turns that NaN into -inf.
            store(out, t * n + first, maximum(splat(layout, 0.0) - cost, -np.inf))


@inline
def log_factorial(count: float) -> float:
    if 0 <= count < len(_LOG_FACTORIALS):
        return float(_LOG_FACTORIALS[np.uint64(count)])
    return math.lgamma(count + 1)


@inline
def _counts(
    layout: Layout, packed: Floats, n: int, xs: Floats, out: Floats, width: int, pooled: bool
) -> None:
    lanes = lanes_of(layout)
    for t in range(len(xs)):
        x = floats(xs, t * width, width)
        shared = total = 0.0
        for feature in range(width):
            if x[feature] == x[feature]:
                shared -= log_factorial(x[feature])
                total += x[feature]
        if pooled:
            shared += log_factorial(total)
        for first in range(0, n, lanes):
            logs = splat(layout, shared)
            for feature in range(width):
                if x[feature] == x[feature]:
                    at = 2 * (first * width + feature * lanes)
                    logs = logs + fma(
                        load(layout, packed, at), x[feature], load(layout, packed, at + lanes)
                    )
            store(out, t * n + first, where_above(logs, -1e300, logs, -np.inf))


#: Packed for log 0, so that a count of 0 cancels it with no branch, and any other keeps it.
LOG_OF_ZERO = -1e305


@kernel
def poisson(layout: Layout, packed: Floats, n: int, xs: Floats, out: Floats) -> None:
    """Packed, for each feature: the log of the rate, and minus the rate."""
    if xs.shape[1] == 1:
        _counts(layout, packed, n, xs, out, 1, False)
    else:
        _counts(layout, packed, n, xs, out, xs.shape[1], False)


@kernel
def multinomial(layout: Layout, packed: Floats, n: int, xs: Floats, out: Floats) -> None:
    """Packed, for each symbol: the log of its probability, and 0."""
    _counts(layout, packed, n, xs, out, xs.shape[1], True)


@inline
def exp_to_one(logs: Lanes) -> Lanes:
    """A term of a sum that holds a 1, beside which e**-100 is as good as nothing. So is NaN."""
    factor, power = split_exp(maximum(logs, -100.0))
    return factor * power_of_two(power)


@inline
def log_of_normal(values: Lanes) -> Lanes:
    """For normal positive numbers, as 2 atanh((m - 1) / (m + 1)) of an m near 1."""
    power, fraction = exponent(values), mantissa(values)
    power = where_above(fraction, math.sqrt(2), power + 1.0, power)
    fraction = where_above(fraction, math.sqrt(2), fraction * 0.5, fraction)
    ratio = (fraction - 1.0) / (fraction + 1.0)
    square = ratio * ratio
    series = fma(square, _ATANH_SERIES[0], _ATANH_SERIES[1])
    for index in range(2, len(_ATANH_SERIES)):
        series = fma(series, square, _ATANH_SERIES[index])
    return fma(power, LN2, series * ratio)


@inline
def log_of_positive(values: Lanes) -> Lanes:
    """Subnormal numbers too."""
    is_normal = values - 1e-300
    lifted = where_above(is_normal, 0.0, values, values * 2.0**64)
    return log_of_normal(lifted) - where_above(is_normal, 0.0, 0.0, 64 * LN2)


@inline
def weigh_components(layout: Layout, tile: Floats, components: int) -> tuple[Lanes, Lanes]:
    """From a vector of logs for each component, to their ratios to the largest.

    Returns the log of that, and the sum of the ratios.
    """
    lanes, peak, total = lanes_of(layout), load(layout, tile, 0), splat(layout, 0.0)
    for k in range(1, components):
        peak = maximum(peak, load(layout, tile, k * lanes))
    for at in range(0, components * lanes, lanes):
        relative = load(layout, tile, at) - peak
        factor, power = split_exp(maximum(relative, _LEAST_RELATIVE))
        ratio = where_above(relative, _LEAST_RELATIVE, factor * power_of_two(power), 0.0)
        store(tile, at, ratio)
        total = total + ratio
    return peak, maximum(total, 1.0)


@kernel
def mix_components(
    layout: Layout, logs: Floats, log_weights: Floats, xs: Floats, tile: Floats, out: Floats
) -> None:
    """Sums each state's weighted components, a lane for each state of each row.

    `logs` is (T * N, K). `log_weights` is (K, N + lanes): the states, and then round again.
    `tile` is scratch, a vector for each component.
    """
    lanes, components = lanes_of(layout), len(log_weights)
    n, state = log_weights.shape[1] - lanes, 0
    advance = lanes % n
    for begin in range(0, len(logs), lanes):
        for k in range(components):
            weights = load(layout, log_weights, k * (n + lanes) + state)
            store(tile, k * lanes, load_steps(layout, logs, begin, k) + weights)
        peak, total = weigh_components(layout, tile, components)
        store(out, begin, peak + log_of_normal(total))
        state += advance if state + advance < n else advance - n
    for t in range(len(xs)):  # The weights sum to 1 only within rounding.
        x = floats(xs, t * xs.shape[1], xs.shape[1])
        missing = 0
        while missing < len(x) and x[missing] != x[missing]:
            missing += 1
        for state in range(n if missing == len(x) else 0):
            out[t * n + state] = 0.0
