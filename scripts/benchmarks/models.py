"""Models drawn afresh on each run, so that nothing can be tuned to them."""

import numpy as np

from streamhmm import HMM, Categorical, Gaussian, GaussianMixture, Poisson
from streamhmm.model import Emission

rng = np.random.default_rng()


def distributions(rows: int, columns: int) -> np.ndarray:
    return rng.dirichlet(np.ones(columns), rows)


def emission(family: str, n: int) -> Emission:
    if family == "categorical":
        return Categorical(distributions(n, 6))
    if family == "poisson":
        return Poisson(rng.uniform(1, 30, n))
    if family == "mixture":
        means, variances = rng.normal(0, 3, (n, 3, 2)), rng.uniform(0.5, 2, (n, 3, 2))
        return GaussianMixture(distributions(n, 3), means, variances)
    shape = n, int(family.removeprefix("gaussian "))
    return Gaussian(rng.normal(0, 3, shape), rng.uniform(0.5, 2, shape))


def dense(n: int, family: str = "categorical") -> HMM:
    return HMM(distributions(1, n)[0], distributions(n, n), emission(family, n))


def banded(n: int, below: int, above: int) -> HMM:
    """Left-to-right if `below` is 0."""
    weights = np.triu(np.tril(rng.uniform(0.1, 1, (n, n)), above), -below)
    weights /= weights.sum(axis=1, keepdims=True)
    return HMM(distributions(1, n)[0], weights, emission("categorical", n))
