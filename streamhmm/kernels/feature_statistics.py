"""What training sums over the readings, for the families of `feature_densities`."""

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.kernels.densities import log_of_positive
from streamhmm.kernels.feature_densities import GAMMA, VON_MISES, for_all_states_of
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import Lanes, Layout, fma, load, splat, store, where_above, width
from streamhmm.kernels.statistics import BLOCK, NEGLIGIBLE
from streamhmm.kernels.steps import load_steps, steps_layout
from streamhmm.kernels.views import floats

STATISTICS = 4


def work_size(features: int, padded: int) -> int:
    return STATISTICS * (BLOCK + features * padded)


@inline
def _statistics(steps: Layout, family: int, x: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Each is 0 for a missing reading."""
    seen, nothing = where_above(x, -np.inf, 1.0, 0.0), splat(steps, 0.0)
    above = where_above(x, 0.0, 1.0, 0.0)
    if family == GAMMA:
        logs = where_above(x, 0.0, log_of_positive(x), 0.0)
        return above, where_above(x, 0.0, x, 0.0), logs, seen - above
    if family == VON_MISES:
        cosines, sines = for_all_states_of(steps, family, x)
        return (
            seen,
            where_above(seen, 0.0, cosines, 0.0),
            where_above(seen, 0.0, sines, 0.0),
            nothing,
        )
    return seen - above, above, nothing, nothing


@kernel
def sum_statistics(
    family: int, layout: Layout, xs: Floats, weights: Floats, work: Floats, out: Floats
) -> None:
    """Fills `out`, (up to `STATISTICS`, N, D), with weighted sums.

    Gamma: the positive readings' number, sum and sum of logs, and the zeros. Von Mises: the number
    of angles, their cosines and their sines. Bernoulli: the noes and the yeses.
    """
    steps, (count, features), padded = steps_layout(), xs.shape, weights.shape[1]
    block, plane = floats(work, 0, STATISTICS * BLOCK), features * padded
    sums = floats(work, len(block), STATISTICS * plane)
    for cell in range(len(sums)):
        sums[cell] = 0.0
    for begin in range(0, count, BLOCK):
        size = min(BLOCK, count - begin)
        for feature in range(features):
            for at in range(0, size, width(steps)):
                each = _statistics(steps, family, load_steps(steps, xs, begin + at, feature))
                for index in range(STATISTICS):
                    store(block, index * BLOCK + at, each[index])
            for first in range(0, padded, width(layout)):
                a = b = c = d = splat(layout, 0.0)
                for t in range(size):
                    weight = load(layout, weights, (begin + t) * padded + first)
                    weight = where_above(weight, NEGLIGIBLE, weight, 0.0)
                    own = floats(block, t, 3 * BLOCK + 1)
                    a, b = fma(weight, own[0], a), fma(weight, own[BLOCK], b)
                    c, d = fma(weight, own[2 * BLOCK], c), fma(weight, own[3 * BLOCK], d)
                for index, more in enumerate((a, b, c, d)):
                    place = index * plane + feature * padded + first
                    store(sums, place, load(layout, sums, place) + more)
    for index in range(len(out)):
        for state in range(out.shape[1]):
            for feature in range(features):
                out[index, state, feature] = sums[index * plane + feature * padded + state]


@kernel
def take_logs(values: Floats, out: Floats) -> None:
    """Of a column, with NaN for what is not positive. `out` has a vector of steps to spare."""
    steps = steps_layout()
    for begin in range(0, len(values), width(steps)):
        x = load_steps(steps, values, begin, 0)
        store(out, begin, where_above(x, 0.0, log_of_positive(x), np.nan))
