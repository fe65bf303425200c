"""Log-likelihoods of independent features, in the families that `densities` does not hold.

Each feature has `TERMS` packed numbers, which its family's function lists. The layout of parameters
and output is that of `densities`.
"""

import math
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.kernels.densities import log_factorial, log_of_normal
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import (
    Lanes,
    Layout,
    fma,
    load,
    maximum,
    minimum,
    splat,
    store,
    where_above,
    width,
)
from streamhmm.kernels.views import floats

STUDENT_T, GAMMA, LOG_NORMAL, NEGATIVE_BINOMIAL, BERNOULLI, VON_MISES = range(6)
TERMS = 4
#: From here on, `stirling_error` is good to 1e-14.
STIRLING_FROM = 8
_STIRLING_SERIES = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
#: A larger reading is shrunk before it is squared.
_LARGE = 1e100


def stirling_error(inverse: Any) -> Any:
    """log gamma(y) - (y - 1/2) log y + y - log sqrt(2 pi), from 1 / y: of arrays or of lanes."""
    square = inverse * inverse
    series = square * _STIRLING_SERIES[0] + _STIRLING_SERIES[1]
    for index in range(2, len(_STIRLING_SERIES)):
        series = series * square + _STIRLING_SERIES[index]
    return series * inverse


_stirling_error = inline(stirling_error)


@inline
def _student_t(
    mean: Lanes, factor: Lanes, power: Lanes, peak: Lanes, x: float, shrink: float, undo: float
) -> Lanes:
    """`factor` is 1 / (scale * sqrt df), and `power` is -(df + 1) / 2."""
    z = (mean - x) * shrink * factor
    return fma(log_of_normal(maximum(fma(z, z, shrink * shrink), 1e-300)) + undo, power, peak)


@inline
def _gamma(inverse_mean: Lanes, shape: Lanes, at_mean: Lanes, at_zero: Lanes, x: float) -> Lanes:
    if x == 0:
        return at_zero
    share = maximum(inverse_mean * x, 1e-307)
    return fma(shape - 1.0, log_of_normal(share), at_mean) - shape * (share - 1.0)


@inline
def _log_normal(log_mean: Lanes, factor: Lanes, peak: Lanes, log_x: float) -> Lanes:
    z = (log_mean - log_x) * factor
    return peak - log_x - z * z


@inline
def _negative_binomial(
    layout: Layout, size: Lanes, slope: Lanes, constant: Lanes, scale: Lanes, x: float
) -> Lanes:
    """Less log x!. Gamma(size + x) is taken `STIRLING_FROM` further on, and brought back.

    With s = size + STIRLING_FROM and p = mean / variance: `slope` is log(s (1 - p)) - 1,
    `constant` is size log p less s's Stirling error, and `scale` is gamma(size) / gamma(s).
    """
    one, shifted = splat(layout, 1.0), size + float(STIRLING_FROM)
    rising = scale
    for step in range(STIRLING_FROM):
        rising = rising * (size + (x + step))
    growth = splat(layout, x) / shifted
    inverse, rounded = one / (shifted + x), one + growth
    # What rounding 1 + growth lost is put back, since a large size multiplies it.
    log_growth = fma((growth - (rounded - 1.0)) * shifted, inverse, log_of_normal(rounded))
    logs = fma(shifted + (x - 0.5), log_growth, fma(slope, x, constant))
    return logs + _stirling_error(inverse) - log_of_normal(rising)


@inline
def _von_mises(cos: Lanes, sin: Lanes, factor: Lanes, peak: Lanes, u: float, v: float) -> Lanes:
    """By the chord to the point (u, v), which is precise near the mean. `factor` is -kappa / 2."""
    across, along = cos - u, sin - v
    return fma(fma(across, across, along * along), factor, peak)


@inline
def for_all_states(family: int, x: float) -> tuple[float, float]:
    if family == STUDENT_T:
        return (1.0, 0.0) if abs(x) < _LARGE else (1 / abs(x), 2 * math.log(abs(x)))
    if family == LOG_NORMAL:
        return math.log(x), 0.0
    if family == NEGATIVE_BINOMIAL:
        return log_factorial(x), 0.0
    if family == VON_MISES:
        return math.cos(x), math.sin(x)
    return 0.0, 0.0


@inline
def feature_logs(
    layout: Layout, family: int, packed: Floats, at: int, x: float, u: float, v: float
) -> Lanes:
    lanes = width(layout)
    a, b = load(layout, packed, at), load(layout, packed, at + lanes)
    c, d = load(layout, packed, at + 2 * lanes), load(layout, packed, at + 3 * lanes)
    if family == STUDENT_T:
        return _student_t(a, b, c, d, x, u, v)
    if family == GAMMA:
        return maximum(_gamma(a, b, c, d, x), -np.inf)  # Overflow can give inf - inf.
    if family == LOG_NORMAL:
        return _log_normal(a, b, c, u)
    if family == NEGATIVE_BINOMIAL:
        return minimum(_negative_binomial(layout, a, b, c, d, x) - u, 0.0)
    if family == VON_MISES:
        return _von_mises(a, b, c, d, u, v)
    return where_above(splat(layout, x), 0.5, b, a)


@inline
def features_row(
    layout: Layout, family: int, packed: Floats, n: int, row: Floats, out: Floats, start: int
) -> None:
    """One row's log-likelihoods, from `out[start]` on. The first vector is summed in a register."""
    lanes, leading = width(layout), splat(layout, 0.0)
    for first in range(lanes, n, lanes):
        store(out, start + first, leading)
    for feature in range(len(row)):
        x = row[feature]
        if x == x:
            u, v = for_all_states(family, x)
            leading = leading + feature_logs(
                layout, family, packed, TERMS * feature * lanes, x, u, v
            )
            for first in range(lanes, n, lanes):
                at = TERMS * (first * len(row) + feature * lanes)
                logs = feature_logs(layout, family, packed, at, x, u, v)
                store(out, start + first, load(layout, out, start + first) + logs)
    store(out, start, leading)


@kernel
def independent_features(
    family: int, layout: Layout, packed: Floats, n: int, xs: Floats, out: Floats
) -> None:
    count, features = xs.shape
    if features == 1 and n <= width(layout):  # Constant sizes remove the loops of each row.
        for t in range(count):
            features_row(layout, family, packed, 1, floats(xs, t, 1), out, t * n)
        return
    for t in range(count):
        features_row(layout, family, packed, n, floats(xs, t * features, features), out, t * n)
