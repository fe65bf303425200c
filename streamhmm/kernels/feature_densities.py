"""Log-likelihoods of independent features, in the families that `densities` does not hold.

Each feature has `TERMS` packed numbers, which its family's function lists. The layout of parameters
and output is that of `densities`.
"""

import math
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.kernels.circle import LARGEST_ANGLE, on_circle
from streamhmm.kernels.densities import log_factorial, log_of_normal, log_of_positive
from streamhmm.kernels.jit import inline, kernel, variable
from streamhmm.kernels.lanes import (
    Lanes,
    Layout,
    first_lane,
    fma,
    highest,
    layout_of_four,
    load,
    maximum,
    minimum,
    splat,
    store,
    where_above,
    width,
)
from streamhmm.kernels.steps import spare_cells, steps_layout, store_column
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
    mean: Lanes, factor: Lanes, power: Lanes, peak: Lanes, x: Lanes, shrink: Lanes, undo: Lanes
) -> Lanes:
    """`factor` is 1 / (scale * sqrt df), and `power` is -(df + 1) / 2."""
    z = (mean - x) * shrink * factor
    return fma(log_of_normal(maximum(fma(z, z, shrink * shrink), 1e-300)) + undo, power, peak)


@inline
def _gamma(inverse_mean: Lanes, shape: Lanes, at_mean: Lanes, at_zero: Lanes, x: Lanes) -> Lanes:
    share = maximum(inverse_mean * x, 1e-307)
    logs = fma(shape - 1.0, log_of_normal(share), at_mean) - shape * (share - 1.0)
    return where_above(x, 0.0, maximum(logs, -np.inf), at_zero)  # Overflow can give inf - inf.


@inline
def _log_normal(log_mean: Lanes, factor: Lanes, cost: Lanes, log_x: Lanes) -> Lanes:
    z = (log_mean - log_x) * factor
    return fma(z, z, cost + log_x) * -1.0


@inline
def _negative_binomial(
    layout: Layout, size: Lanes, slope: Lanes, constant: Lanes, scale: Lanes, x: Lanes
) -> Lanes:
    """Less log x!. Gamma(size + x) is taken `STIRLING_FROM` further on, and brought back.

    With s = size + STIRLING_FROM and p = mean / variance: `slope` is log(s (1 - p)) - 1,
    `constant` is size log p less s's Stirling error, and `scale` is gamma(size) / gamma(s).
    """
    one, shifted = splat(layout, 1.0), size + float(STIRLING_FROM)
    rising = scale
    for step in range(STIRLING_FROM):
        rising = rising * (size + (x + float(step)))
    growth = x / shifted
    inverse, rounded = one / (shifted + x), one + growth
    # What rounding 1 + growth lost is put back, since a large size multiplies it.
    log_growth = fma((growth - (rounded - 1.0)) * shifted, inverse, log_of_normal(rounded))
    logs = fma(shifted + (x - 0.5), log_growth, fma(slope, x, constant))
    return logs + _stirling_error(inverse) - log_of_normal(rising)


@inline
def _von_mises(cos: Lanes, sin: Lanes, factor: Lanes, peak: Lanes, u: Lanes, v: Lanes) -> Lanes:
    """By the chord to the point (u, v), which is precise near the mean. `factor` is -kappa / 2."""
    across, along = cos - u, sin - v
    return fma(fma(across, across, along * along), factor, peak)


@inline
def for_all_states(family: int, x: float) -> tuple[float, float]:
    """What a family's states all need of a reading."""
    if family == STUDENT_T:
        return (1.0, 0.0) if abs(x) < _LARGE else (1 / abs(x), 2 * math.log(abs(x)))
    if family == LOG_NORMAL:
        return first_lane(log_of_positive(splat(layout_of_four(), x))), 0.0
    if family == NEGATIVE_BINOMIAL:
        return log_factorial(x), 0.0
    if family == VON_MISES and abs(x) > LARGEST_ANGLE:
        return math.cos(x), math.sin(x)
    if family == VON_MISES:
        cosine, sine = on_circle(splat(layout_of_four(), x))
        return first_lane(cosine), first_lane(sine)
    return 0.0, 0.0


@inline
def for_all_states_of(steps: Layout, family: int, xs: Lanes) -> tuple[Lanes, Lanes]:
    """`for_all_states` of a reading in each lane. What comes of a missing one means nothing."""
    if family == LOG_NORMAL:
        return log_of_positive(xs), xs
    if family in (GAMMA, BERNOULLI):
        return xs, xs
    if family == NEGATIVE_BINOMIAL or highest(maximum(xs * xs, 0.0)) >= LARGEST_ANGLE**2:
        lanes, cells = width(steps), spare_cells(steps)
        store(cells, 0, where_above(xs, -np.inf, xs, 0.0))
        for lane in range(lanes):
            cells[lane], cells[lanes + lane] = for_all_states(family, cells[lane])
        return load(steps, cells, 0), load(steps, cells, lanes)
    if family == VON_MISES:
        return on_circle(xs)
    return splat(steps, 1.0), splat(steps, 0.0)


@inline
def _logs(layout: Layout, family: int, terms: Any, x: Lanes, u: Lanes, v: Lanes) -> Lanes:
    a, b, c, d = terms
    if family == STUDENT_T:
        return _student_t(a, b, c, d, x, u, v)
    if family == GAMMA:
        return _gamma(a, b, c, d, x)
    if family == LOG_NORMAL:
        return _log_normal(a, b, c, u)
    if family == NEGATIVE_BINOMIAL:
        return minimum(_negative_binomial(layout, a, b, c, d, x) - u, 0.0)
    if family == VON_MISES:
        return _von_mises(a, b, c, d, u, v)
    return where_above(x, 0.5, b, a)


@inline
def feature_logs(
    layout: Layout, family: int, packed: Floats, at: int, x: float, u: float, v: float
) -> Lanes:
    """Of one reading, in a vector of states."""
    lanes = width(layout)
    if family == NEGATIVE_BINOMIAL and 0 <= x < packed[len(packed) - 1]:
        tabled = packed[len(packed) - 1]
        table = np.int64(packed[len(packed) - 2]) + at // TERMS * np.int64(tabled)
        return load(layout, packed, table + np.int64(x) * lanes)
    a, b = load(layout, packed, at), load(layout, packed, at + lanes)
    c, d = load(layout, packed, at + 2 * lanes), load(layout, packed, at + 3 * lanes)
    return _logs(layout, family, (a, b, c, d), splat(layout, x), splat(layout, u), splat(layout, v))


@kernel
def tabulate_counts(layout: Layout, size: int, counts: int, packed: Floats) -> None:
    """After a negative binomial's `size` packed terms, puts its log-likelihoods of so many small
    counts, which take long to work out. The last two cells, which are 0, take those two numbers."""
    for at in range(0, size, TERMS * width(layout)):
        for count in range(counts):
            x, family = float(count), variable(NEGATIVE_BINOMIAL)
            logs = feature_logs(layout, family, packed, at, x, log_factorial(x), 0.0)
            store(packed, size + at // TERMS * counts + count * width(layout), logs)
    packed[len(packed) - 2], packed[len(packed) - 1] = size, counts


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
    for t in range(count):
        features_row(layout, family, packed, n, floats(xs, t * features, features), out, t * n)


@inline
def _by_steps(family: int, lanes: int, packed: Floats, n: int, xs: Floats, out: Floats) -> None:
    steps = steps_layout()
    for wanted in range(0, len(xs), width(steps)):
        begin = min(wanted, len(xs) - width(steps))
        x = load(steps, xs, begin)
        u, v = for_all_states_of(steps, family, x)
        for state in range(n):
            a, b = splat(steps, packed[state]), splat(steps, packed[lanes + state])
            c, d = splat(steps, packed[2 * lanes + state]), splat(steps, packed[3 * lanes + state])
            logs = _logs(steps, family, (a, b, c, d), x, u, v) + 0.0
            store_column(out, begin * n + state, n, where_above(x, -np.inf, logs, 0.0))


@kernel
def lone_feature(family: int, lanes: int, packed: Floats, n: int, xs: Floats, out: Floats) -> None:
    """The same for one feature, states that fit in `lanes`, and a vector of steps at least."""
    # With a loop for each family, none does the others' work ahead of a branch.
    if family == STUDENT_T:
        _by_steps(variable(STUDENT_T), lanes, packed, n, xs, out)
    elif family == GAMMA:
        _by_steps(variable(GAMMA), lanes, packed, n, xs, out)
    elif family == LOG_NORMAL:
        _by_steps(variable(LOG_NORMAL), lanes, packed, n, xs, out)
    elif family == NEGATIVE_BINOMIAL:
        _by_steps(variable(NEGATIVE_BINOMIAL), lanes, packed, n, xs, out)
    elif family == VON_MISES:
        _by_steps(variable(VON_MISES), lanes, packed, n, xs, out)
    else:
        _by_steps(variable(BERNOULLI), lanes, packed, n, xs, out)
