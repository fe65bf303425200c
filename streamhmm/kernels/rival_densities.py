"""Likelihood ratios of distortions of one feature at a time, a distortion in each lane."""

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.kernels.densities import LANES, exp_to_one, log_of_normal
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import Lanes, Layout, fma, load, maximum, splat, store
from streamhmm.kernels.views import floats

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
                store(logs, out, ratios)
                usable &= abs(logs[out + LANES - 1]) < _FARTHEST**2
                ratios = ratios - logs[out + LANES - 1]
            if usable:
                store(logs, out, ratios)
                store(stats, out, _quadratic(layout, polynomials, _STATISTIC, z))
            else:
                store(logs, out, splat(layout, 0.0))
                store(stats, out, splat(layout, np.nan))
