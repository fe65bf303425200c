"""Random models of every emission family, and their likelihoods by way of SciPy."""

import numpy as np
from scipy import special, stats

from streamhmm import HMM, Categorical, Gaussian, GaussianMixture, Multinomial, Poisson, Scores


def _covariances(rng, *shape):
    factors = rng.normal(size=(*shape, shape[-1]))
    return factors @ factors.swapaxes(-1, -2) + np.eye(shape[-1])


def _rows(rng, n, size):
    return rng.dirichlet(np.full(size, 3.0), n)


def _gaussian(rng, *shape):
    return rng.normal(0, 2, shape), rng.uniform(0.5, 2, shape)


FAMILIES = {
    "dice": lambda rng, n: Categorical(_rows(rng, n, 6), range(1, 7)),
    "words": lambda rng, n: Categorical(_rows(rng, n, 40), [f"w{i}" for i in range(40)]),
    "gaussian": lambda rng, n: Gaussian(*_gaussian(rng, n)),
    "diagonal": lambda rng, n: Gaussian(*_gaussian(rng, n, 3), features=["x", "y", "z"]),
    "wide": lambda rng, n: Gaussian(*_gaussian(rng, n, 13)),
    "full": lambda rng, n: Gaussian(rng.normal(size=(n, 3)), covariances=_covariances(rng, n, 3)),
    "mixture": lambda rng, n: GaussianMixture(_rows(rng, n, 3), *_gaussian(rng, n, 3)),
    "full-mixture": lambda rng, n: GaussianMixture(
        _rows(rng, n, 2), rng.normal(size=(n, 2, 2)), covariances=_covariances(rng, n, 2, 2)
    ),
    "poisson": lambda rng, n: Poisson(rng.uniform(0.2, 20, n)),
    "poissons": lambda rng, n: Poisson(rng.uniform(0.2, 20, (n, 2)) * [1, 100]),
    "multinomial": lambda rng, n: Multinomial(_rows(rng, n, 3), ["a", "b", "c"], trials=7),
    "scores": lambda rng, n: Scores(n),
}


def random_model(family, n=3, seed=0, families=FAMILIES):
    rng = np.random.default_rng(seed)
    return HMM(_rows(rng, 1, n)[0], _rows(rng, n, n), families[family](rng, n))


def _normal(x, present, mean, variances, covariance):
    matrix = np.diag(variances) if covariance is None else covariance
    return stats.multivariate_normal.logpdf(x, mean[present], matrix[np.ix_(present, present)])


def scipy_log_likelihood(emission, state, encoded):
    """Of one encoded observation in one state."""
    if emission.kind == "categorical":
        return np.log(np.append(emission.table[state], 1)[encoded])
    present = ~np.isnan(encoded)
    x = encoded[present]
    if not present.any():
        return 0.0
    if emission.kind == "scores":
        return x[state]
    if emission.kind == "poisson":
        return stats.poisson.logpmf(x, emission.rates[state, present]).sum()
    if emission.kind == "multinomial":
        shares = emission.table[state, present]
        return stats.multinomial.logpmf(x, x.sum(), shares / shares.sum()) if x.any() else 0.0

    def normal(*index):
        covariance = None if emission.covariances is None else emission.covariances[index]
        return _normal(x, present, emission.means[index], emission.variances[index], covariance)

    if emission.kind == "gaussian":
        return normal(state)
    weights = emission.weights[state]
    return special.logsumexp([normal(state, k) for k in range(len(weights))], b=weights)
