"""The sums and the search behind `emissions.student_t`, which says how they work."""

import math

from streamhmm.base.arrays import Floats
from streamhmm.kernels.densities import log_of_normal
from streamhmm.kernels.jit import kernel, routine
from streamhmm.kernels.lanes import Layout, fma, load, minimum, splat, store, where_above, width
from streamhmm.kernels.statistics import BLOCK, NEGLIGIBLE

_GOLDEN = (math.sqrt(5) - 1) / 2
_GOLDEN_STEPS = 32


@kernel
def add_tail_sums(
    layout: Layout, values: Floats, weights: Floats, means: Floats, factors: Floats, sums: Floats
) -> None:
    """Adds the weighted sums of 1, log(1 + y), b, b**2, b**3, u and u d to `sums` (7, D, P).

    d is a reading less `means` (D, P), y is `factors` * d**2, u is 1 / (1 + y) and b is 1 - u.
    """
    (steps, padded), features = weights.shape, values.shape[1]
    for begin in range(0, steps, BLOCK):
        for feature in range(features):
            for first in range(0, padded, width(layout)):
                place = feature * padded + first
                mean, factor = load(layout, means, place), load(layout, factors, place)
                count = logs = ones = twos = threes = pull = moment = splat(layout, 0.0)
                for t in range(begin, min(begin + BLOCK, steps)):
                    x = values[t, feature]
                    if x == x:
                        weight = load(layout, weights, t * padded + first)
                        weight = where_above(weight, NEGLIGIBLE, weight, 0.0)
                        d = splat(layout, x) - mean
                        y = minimum(d * factor * d, 1e300)
                        u = splat(layout, 1.0) / (y + 1.0)
                        b = y * u
                        count, logs = count + weight, fma(weight, log_of_normal(y + 1.0), logs)
                        ones, twos = fma(weight, b, ones), fma(weight * b, b, twos)
                        threes = fma(weight * b, b * b, threes)
                        pull, moment = fma(weight, u, pull), fma(weight * u, d, moment)
                for part in (count, logs, ones, twos, threes, pull, moment):
                    store(sums, place, load(layout, sums, place) + part)
                    place += features * padded


@routine
def _profile(cell: Floats, df: float) -> tuple[float, float]:
    """The greatest bound on the mean log-likelihood with this df, and the growth that gives it."""
    low, high, share, mean_log, excess, most = cell[0], cell[1], cell[2], cell[3], cell[4], cell[5]
    growth, limit = 0.0, min(most / df, 1e6)
    for _ in range(100):  # The equation is concave, so Newton's method rises to its root.
        first, second = 1 / (1 - low + low * growth), 1 / (1 - high + high * growth)
        lows, highs = (1 - share) * low * first, share * high * second
        slope = lows * (1 - low) * first + highs * (1 - high) * second + excess
        step = (1 / (df + 1) - growth * (lows + highs + excess)) / slope
        growth = min(growth + step, limit)
        if growth == limit or step < 1e-7 * growth:
            break
    logs = (1 - share) * math.log1p(low * (growth - 1)) + share * math.log1p(high * (growth - 1))
    constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) + math.log(growth) / 2
    return constant - (df + 1) / 2 * (mean_log + logs + excess * growth), growth


@kernel
def best_tails(cells: Floats, least: Floats, most: Floats, dfs: Floats, growths: Floats) -> None:
    """For each row of `cells`, the best df from `least` to `most`, and the factor's growth.

    A row has the two points of b and the second's share, the mean of log(1 + y), the mean excess
    of y, and the most that df times the growth may be. `dfs` holds those to improve on.
    """
    for index in range(len(cells)):
        cell, low, high = cells[index], math.log(least[index]), math.log(most[index])
        left, right = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
        at_left, at_right = _profile(cell, math.exp(left))[0], _profile(cell, math.exp(right))[0]
        for _ in range(_GOLDEN_STEPS):
            if at_left > at_right:
                high, right, at_right = right, left, at_left
                left = high - _GOLDEN * (high - low)
                at_left = _profile(cell, math.exp(left))[0]
            else:
                low, left, at_left = left, right, at_right
                right = low + _GOLDEN * (high - low)
                at_right = _profile(cell, math.exp(right))[0]
        best, growths[index] = _profile(cell, dfs[index])
        found = most[index] if high == math.log(most[index]) else math.exp(left)
        bound, growth = _profile(cell, found)
        if bound > best:
            dfs[index], growths[index] = found, growth
