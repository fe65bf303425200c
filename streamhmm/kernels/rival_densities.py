"""The likelihood ratios of rivals, a rival in each lane, and their way into a row of evidence."""

import math

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.baseline import RATIO, SHARE, STATISTIC
from streamhmm.kernels.densities import LANES, exp_to_one, log_of_normal
from streamhmm.kernels.evidence import split_exp
from streamhmm.kernels.feature_densities import TERMS, VON_MISES, feature_logs, for_all_states
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import (
    Lanes,
    Layout,
    fma,
    last_lane,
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
)
from streamhmm.kernels.views import floats, row_of

#: So many standard deviations out, a square could overflow a sum.
_FARTHEST = 1e100
#: A feature's polynomials, each as the vectors of its square, linear and constant terms.
_RATIO, _STATISTIC, _POLYNOMIALS = 0, 3 * LANES, 6 * LANES


@inline
def _quadratic(layout: Layout, terms: Floats, at: int, z: float) -> Lanes:
    inner = fma(load(layout, terms, at), z, load(layout, terms, at + LANES))
    return fma(inner, z, load(layout, terms, at + 2 * LANES))


@inline
def _mixed(layout: Layout, terms: Floats, parts: Floats, x: float) -> Lanes:
    """The log of each distorted mixture's density, but for a constant that all lanes share."""
    best = -np.inf
    for at in range(3, len(parts), 3):
        z = (x - parts[at]) * parts[at + 1]
        best = max(best, parts[at + 2] - z * z / 2)
    peak, total = splat(layout, -np.inf), splat(layout, 0.0)
    for summing in range(2):
        for at in range(3, len(parts), 3):
            z = (x - parts[at]) * parts[at + 1]
            logs = _quadratic(layout, terms, _RATIO, z) + (parts[at + 2] - z * z / 2 - best)
            if summing:
                total = total + exp_to_one(logs - peak)
            else:
                peak = maximum(logs, peak)
    return peak + log_of_normal(total)


@kernel
def measure_features(
    layout: Layout,
    terms: Floats,
    parts: Floats,
    kinds: int,
    xs: Floats,
    logs: Floats,
    stats: Floats,
) -> None:
    """Fills `kinds` cells for each observation and feature, and spills into `LANES` more.

    A feature's row of `parts` has triples of mean, 1 / sd and log(weight / sd): its own, and then
    any components'. Its row of `terms` has the log ratio within a component, and the statistic, as
    quadratics in the standard score. The last lane is left undistorted.
    """
    count, width = xs.shape
    for t in range(count):
        for feature in range(width):
            x, out = xs[t, feature], (t * width + feature) * kinds
            own = floats(parts, feature * parts.shape[1], parts.shape[1])
            polynomials = floats(terms, feature * _POLYNOMIALS, _POLYNOMIALS)
            z = (x - own[0]) * own[1]
            usable = abs(z) < _FARTHEST
            if len(own) == 3:
                ratios = _quadratic(layout, polynomials, _RATIO, z)
            else:
                ratios = _mixed(layout, polynomials, own, x)
                usable &= abs(last_lane(ratios)) < _FARTHEST**2
                ratios = ratios - last_lane(ratios)
            if usable:
                store(logs, out, ratios)
                store(stats, out, _quadratic(layout, polynomials, _STATISTIC, z))
            else:
                store(logs, out, splat(layout, 0.0))
                store(stats, out, splat(layout, np.nan))


@inline
def _clipped(values: Lanes) -> Lanes:
    """NaN stays NaN."""
    return maximum(-_FARTHEST, minimum(_FARTHEST, values))


@kernel
def measure_distortions(
    layout: Layout,
    family: int,
    packed: Floats,
    means: Floats,
    is_spread: Floats,
    kinds: int,
    xs: Floats,
    logs: Floats,
    stats: Floats,
) -> None:
    """As `measure_features`, for a family of `feature_densities`, with a rival for each state.

    The number is the distance from the mean, or in the lanes of `is_spread` its square.
    """
    count, width = xs.shape
    for t in range(count):
        for feature in range(width):
            x, out = xs[t, feature], (t * width + feature) * kinds
            ratios = splat(layout, 0.0)
            if x == x:
                u, v = for_all_states(family, x)
                own = feature_logs(layout, family, packed, TERMS * feature * LANES, x, u, v)
                if last_lane(own) > -np.inf:
                    ratios = _clipped(own - last_lane(own))
            store(logs, out, ratios)
            offset = x - means[feature]
            if family == VON_MISES and abs(offset) > math.pi:
                offset = (offset + math.pi) % (2 * math.pi) - math.pi
            offsets, squared = _clipped(splat(layout, offset)), load(layout, is_spread, 0)
            store(stats, out, where_above(squared, 0.0, offsets * offsets, offsets))


@kernel
def measure_tallies(
    groups: Integers, probabilities: Floats, terms: Floats, xs: Floats, logs: Floats, stats: Floats
) -> None:
    """Fills a cell for each observation, group of symbols and factor on its odds.

    `groups` has each symbol's, or -1 if it is impossible. `terms` has, for each rival, its group,
    its log factor, its group's share, and the log of what the factor does to the total.
    """
    for t in range(len(xs)):
        x, out = row_of(xs, t), t * len(terms)
        hits, masses = floats(logs, out, len(terms)), floats(stats, out, len(terms))
        for rival in range(len(terms)):
            hits[rival] = masses[rival] = 0.0
        draws, mass, complete, possible = 0.0, 0.0, True, True
        for symbol in range(len(x)):
            if x[symbol] != x[symbol]:
                complete = False
            elif groups[symbol] < 0:
                possible &= x[symbol] == 0
            else:
                hits[groups[symbol]] += x[symbol]
                masses[groups[symbol]] += probabilities[symbol]
                draws, mass = draws + x[symbol], mass + probabilities[symbol]
        # Backwards, since the groups' sums lie in the cells of the first rivals.
        for rival in range(len(terms) - 1, -1, -1):
            group, log_factor, share = int(terms[rival, 0]), terms[rival, 1], terms[rival, 2]
            own, expected, growth = hits[group], share, terms[rival, 3]
            if not complete:  # The excess among the rest stands for that among all.
                expected = masses[group] / mass
                growth = math.log1p(math.expm1(log_factor) * expected)
            logs[out + rival] = own * log_factor - draws * growth if draws and possible else 0.0
            stats[out + rival] = own / draws - expected + share


@kernel
def fill_rivals(
    logs: Floats,
    stats: Floats,
    rivals: int,
    shares: Floats,
    limits: Floats,
    start: int,
    lanes: int,
    table: Floats,
) -> None:
    """Writes one state's part of each row's three vectors of `lanes`, from column `start` on.

    `logs` and `stats` have `rivals` cells a row, and spare ones. `shares` is padded with zeros to
    whole vectors. `limits` holds the power of each ratio, and the log of the largest result.
    """
    four = layout_of_four()
    for t in range(len(table)):
        row, given = row_of(table, t), t * rivals
        for first in range(0, len(shares), 8):
            one, other = first, min(first + 4, len(shares) - 4)
            share = load_pair(four, shares, one, other)
            tempered = load_pair(four, logs, given + one, given + other) * limits[0]
            factor, power = split_exp(minimum(tempered, limits[1]))
            ratios = where_above(share, 0.0, factor * power_of_two(power), 0.0)
            statistics = _clipped(load_pair(four, stats, given + one, given + other))
            share = where_above(statistics, -np.inf, share, 0.0)
            weighted = where_above(share, 0.0, share * statistics, 0.0)
            one, other = start + one, start + other
            store_pair(row, RATIO * lanes + one, RATIO * lanes + other, ratios)
            store_pair(row, SHARE * lanes + one, SHARE * lanes + other, share)
            store_pair(row, STATISTIC * lanes + one, STATISTIC * lanes + other, weighted)
