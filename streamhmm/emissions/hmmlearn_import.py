"""Reads the emissions of hmmlearn's fitted models, without importing hmmlearn."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamhmm.base.errors import ModelError
from streamhmm.emissions.categorical import Categorical
from streamhmm.emissions.emission import Emission
from streamhmm.emissions.gaussian import Gaussian
from streamhmm.emissions.mixture import GaussianMixture
from streamhmm.emissions.multinomial import DEFAULT_TRIALS, Multinomial
from streamhmm.emissions.poisson import Poisson


def emission_of(fitted: Any, symbols: Iterable[Any] | None) -> Emission:
    """The emission of a CategoricalHMM, MultinomialHMM, PoissonHMM, GaussianHMM or GMMHMM."""
    classes = {kind.__name__ for kind in type(fitted).__mro__}
    try:
        if "BaseCategoricalHMM" in classes:
            return Categorical(fitted.emissionprob_, symbols)
        if "BaseMultinomialHMM" in classes:
            trials = DEFAULT_TRIALS if fitted.n_trials is None else np.median(fitted.n_trials)
            return Multinomial(fitted.emissionprob_, symbols, trials=max(1, int(trials)))
        if "BasePoissonHMM" in classes:
            return Poisson(fitted.lambdas_, features=symbols)
        if "BaseGaussianHMM" in classes:
            return _gaussian(fitted, symbols)
        if "BaseGMMHMM" in classes:
            return _mixture(fitted, symbols)
    except AttributeError as error:
        raise ModelError(f"the hmmlearn model is not fitted ({error}); fit it first") from None
    raise ModelError(f"expected one of hmmlearn's models, not a {type(fitted).__name__}")


def _gaussian(fitted: Any, features: Iterable[str] | None) -> Gaussian:
    # The public `covars_` fails on a model that was given its parameters and has not yet run.
    means, spreads = np.asarray(fitted.means_), np.asarray(fitted._covars_)
    if fitted.covariance_type in ("diag", "spherical"):
        return Gaussian(means, spreads, features=features)
    matrices = np.broadcast_to(spreads, (*means.shape, means.shape[1]))
    return Gaussian(means, covariances=matrices, features=features)


def _mixture(fitted: Any, features: Iterable[str] | None) -> GaussianMixture:
    means, spreads = np.asarray(fitted.means_), np.asarray(fitted.covars_)
    if fitted.covariance_type in ("diag", "spherical"):
        return GaussianMixture(fitted.weights_, means, spreads, features=features)
    shared = spreads[:, None] if fitted.covariance_type == "tied" else spreads
    matrices = np.broadcast_to(shared, (*means.shape, means.shape[2]))
    return GaussianMixture(fitted.weights_, means, covariances=matrices, features=features)
