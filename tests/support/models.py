"""Random models of every emission family, and their likelihoods by way of SciPy."""

import numpy as np
from scipy import special, stats

from streamhmm import (
    HMM,
    Autoregressive,
    Bernoulli,
    Categorical,
    Composite,
    Gamma,
    Gaussian,
    GaussianMixture,
    LogNormal,
    Multinomial,
    NegativeBinomial,
    Poisson,
    Scores,
    StudentT,
    VonMises,
)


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


def _counts(rng, *shape):
    means = rng.uniform(0.5, 30, shape) * [1, 500][: np.prod(shape[1:], dtype=int)]
    return NegativeBinomial(means, means + means**2 * rng.uniform(0.05, 0.6, shape))


def _gamma(rng, shape, zero):
    means = rng.uniform(0.5, 20, shape)
    return Gamma(means, means**2 / rng.uniform(0.7, 20, shape), zero)


def _regression(rng, n):
    slopes = {"ar": rng.uniform(-0.4, 0.4, (n, 2)), "coefficients": rng.normal(size=(n, 1))}
    return Autoregressive(*_gaussian(rng, n), **slopes, inputs=["load"], features=["y"])


def _composite(**kinds):
    return lambda rng, n: Composite({name: EVERY_FAMILY[k](rng, n) for name, k in kinds.items()})


#: With those whose files have format 2.
EVERY_FAMILY = FAMILIES | {
    "student-t": lambda rng, n: StudentT(*_gaussian(rng, n), rng.uniform(3, 9, n)),
    "student-ts": lambda rng, n: StudentT(*_gaussian(rng, n, 2), 4, features="ab"),
    "gamma": lambda rng, n: _gamma(rng, n, 0),
    "gammas": lambda rng, n: _gamma(rng, (n, 2), rng.uniform(0.05, 0.4, (n, 2))),
    "log-normal": lambda rng, n: LogNormal(rng.normal(0, 2, n), rng.uniform(0.05, 0.3, n)),
    "negative-binomial": _counts,
    "negative-binomials": lambda rng, n: _counts(rng, n, 2),
    "bernoulli": lambda rng, n: Bernoulli(rng.uniform(0.05, 0.95, (n, 3))),
    "von-mises": lambda rng, n: VonMises(rng.uniform(-3, 3, n), rng.uniform(1, 12, n)),
    "door": lambda rng, n: Categorical(
        _rows(rng, n, 3), ["ajar", "open", "shut"], features=["door"]
    ),
    "composite": _composite(power="student-t", door="door", calls="poisson", rt="mixture"),
    "ar": lambda rng, n: Autoregressive(*_gaussian(rng, n), ar=rng.uniform(-0.8, 0.8, n)),
    "regression": _regression,
    "var": lambda rng, n: Autoregressive(
        rng.normal(0, 2, (n, 2)),
        covariances=_covariances(rng, n, 2),
        ar=rng.uniform(-0.4, 0.4, (n, 1, 2, 2)),
    ),
    "composite-ar": _composite(die="dice", y="regression"),
}


def random_model(family, n=3, seed=0, families=EVERY_FAMILY):
    rng = np.random.default_rng(seed)
    return HMM(_rows(rng, 1, n)[0], _rows(rng, n, n), families[family](rng, n))


def _normal(x, present, mean, variances, covariance):
    matrix = np.diag(variances) if covariance is None else covariance
    return stats.multivariate_normal.logpdf(x, mean[present], matrix[np.ix_(present, present)])


def scipy_distribution(emission, state):
    """Of each feature, for a family that SciPy has; less any zeros."""
    p = {name: value[state] for name, value in emission.parameters().items()}
    return {
        "student-t": lambda: stats.t(p["df"], p["mean"], p["scale"]),
        "gamma": lambda: stats.gamma(p["mean"] ** 2 / p["variance"], 0, p["variance"] / p["mean"]),
        "log-normal": lambda: stats.lognorm(p["log_variance"] ** 0.5, 0, np.exp(p["log_mean"])),
        "negative-binomial": lambda: stats.nbinom(
            p["mean"] ** 2 / (p["variance"] - p["mean"]), p["mean"] / p["variance"]
        ),
        "bernoulli": lambda: stats.bernoulli(p["p"]),
        "von-mises": lambda: stats.vonmises(p["concentration"], p["mean"]),
    }[emission.kind]()


def _given_past(emission, state, row):
    """The Gaussian that a regression predicts, or None if it cannot."""
    steps, emitted = row.reshape(-1, emission.width), emission.emitted
    mean = emission.means[state] + steps[0, emitted:] @ emission.coefficients[state]
    for matrix, earlier in zip(emission.ar[state], steps[1:], strict=True):
        mean = mean + matrix @ earlier[:emitted]
    means = np.tile(mean, (emission.n_states, 1))
    return None if np.isnan(mean).any() else emission.noise.replace(means=means)


def scipy_log_likelihood(emission, state, encoded):
    """Of one encoded observation, with its past, in one state."""
    if isinstance(emission, Composite):
        parts = emission.split(encoded[None])
        return sum(scipy_log_likelihood(part, state, rows[0]) for part, rows in parts)
    if isinstance(emission, Autoregressive):
        normal = _given_past(emission, state, encoded)
        return scipy_log_likelihood(normal, state, encoded[: emission.emitted]) if normal else 0.0
    if emission.file_format > 1:
        each = scipy_distribution(emission, state)
        logs = each.logpmf(encoded) if emission.domain.whole else each.logpdf(encoded)
        if emission.kind == "gamma" and emission.zero.any():
            zero = emission.zero[state]
            logs = np.where(encoded == 0, np.log(zero), np.log1p(-zero) + logs)
        return logs[~np.isnan(encoded)].sum()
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
