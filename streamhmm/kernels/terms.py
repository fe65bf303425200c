"""What the densities need of some families' parameters: (terms, N, D), for `pack_terms`."""

import math

from streamhmm.base.arrays import Floats
from streamhmm.kernels.jit import brief_kernel, inline

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@inline
def _normal(variance: float) -> tuple[float, float]:
    """The w and c of the log-density -c - (w (x - mean))**2."""
    deviation = math.sqrt(variance)
    return math.sqrt(0.5) / deviation, math.log(deviation) + LOG_ROOT_TWO_PI


@brief_kernel
def normal_terms(means: Floats, variances: Floats, terms: Floats) -> None:
    for state in range(means.shape[0]):
        for at in range(means.shape[1]):
            terms[0, state, at] = means[state, at]
            terms[1, state, at], terms[2, state, at] = _normal(variances[state, at])


@brief_kernel
def regression_terms(means: Floats, variances: Floats, slopes: Floats, terms: Floats) -> None:
    """For one reading: see `linear_row`."""
    for state in range(len(means)):
        factor, terms[0, state, 0] = _normal(variances[state, 0])
        terms[1, state, 0], terms[len(terms) - 1, state, 0] = factor, -factor * means[state, 0]
        for k in range(slopes.shape[2]):
            terms[2 + k, state, 0] = -factor * slopes[state, 0, k]


@brief_kernel
def bernoulli_terms(chances: Floats, terms: Floats) -> None:
    for state in range(chances.shape[0]):
        for at in range(chances.shape[1]):
            terms[0, state, at] = math.log1p(-chances[state, at])
            terms[1, state, at] = math.log(chances[state, at])


@brief_kernel
def symbol_logs(table: Floats, logs: Floats) -> None:
    """From a row of probabilities for each state, to a row of logarithms for each symbol."""
    for symbol in range(table.shape[1]):
        for state in range(table.shape[0]):
            logs[symbol, state] = math.log(table[state, symbol])
