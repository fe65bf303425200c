"""Reads the emissions of hmmlearn's fitted models, without importing hmmlearn."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamhmm.base.errors import ModelError
from streamhmm.emissions.emission import Emission
from streamhmm.emissions.registry import family_named


def emission_of(fitted: Any, symbols: Iterable[Any] | None) -> Emission:
    """The emission of a CategoricalHMM, MultinomialHMM, PoissonHMM, GaussianHMM or GMMHMM."""
    try:
        return _translated(fitted, symbols)
    except AttributeError as error:
        raise ModelError(f"the hmmlearn model is not fitted ({error}); fit it first") from None


def _translated(fitted: Any, names: Iterable[Any] | None) -> Emission:
    def built(kind: str, *arguments: Any, **named: Any) -> Emission:
        return family_named(kind)(*arguments, **named)

    classes = {kind.__name__ for kind in type(fitted).__mro__}
    if "BaseCategoricalHMM" in classes:
        return built("categorical", fitted.emissionprob_, names)
    if "BaseMultinomialHMM" in classes:
        given = fitted.n_trials
        trials = {} if given is None else {"trials": max(1, int(np.median(given)))}
        return built("multinomial", fitted.emissionprob_, names, **trials)
    if "BasePoissonHMM" in classes:
        return built("poisson", fitted.lambdas_, features=names)
    if "BaseGaussianHMM" in classes:
        # The public `covars_` fails on a model that was given its parameters and has not yet run.
        return built("gaussian", **_gaussians(fitted, fitted._covars_, names))
    if "BaseGMMHMM" in classes:
        spreads = np.asarray(fitted.covars_)
        spreads = spreads[:, None] if fitted.covariance_type == "tied" else spreads
        return built("gaussian-mixture", fitted.weights_, **_gaussians(fitted, spreads, names))
    raise ModelError(f"expected one of hmmlearn's models, not a {type(fitted).__name__}")


def _gaussians(fitted: Any, spreads: Any, features: Iterable[str] | None) -> dict[str, Any]:
    means = np.asarray(fitted.means_)
    if fitted.covariance_type in ("diag", "spherical"):
        return {"means": means, "variances": spreads, "features": features}
    matrices = np.broadcast_to(spreads, (*means.shape, means.shape[-1]))
    return {"means": means, "covariances": matrices, "features": features}
