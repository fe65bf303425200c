"""A model of each family that `families` times, and the same model in JAX and in pomegranate."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import torch
from jax.scipy import special, stats
from pomegranate import distributions as pome

from streamhmm import HMM, InputTransitions

#: Each parameter by its key in a model file, with a value for each state.
Parameters = dict[str, Any]
POSITIVE = {"scale", "df", "variance", "log_variance", "concentration"}


class Case(NamedTuple):
    name: str
    #: The keys at the top of its model file.
    top: dict[str, Any]
    truth: Parameters
    #: (xs as (T, columns), **parameters) -> (T, N) log-likelihoods.
    density: Callable[..., Any]
    #: (xs, weights that sum to 1 over time) -> parameters, if a formula or a few steps give them.
    estimate: Callable[[Any, Any], Parameters] | None = None
    #: (**one state's parameters) -> its distribution, if pomegranate has one.
    in_pomegranate: Callable[..., Any] | None = None
    #: One state's `emit`, if that is not just its parameters.
    emit: Callable[..., Any] = dict
    #: Whether the last column drives the transitions.
    driven: bool = False

    def model(self, parameters: Parameters, logits: Any, slopes: Any) -> HMM:
        n, states = len(logits), {}
        for i, row in enumerate(special.softmax(logits, axis=1).tolist()):
            emit = self.emit(**{key: float(values[i]) for key, values in parameters.items()})
            states[str(i)] = {
                "start": 1 / n,
                "to": dict(zip("0123", row, strict=False)),
                "emit": emit,
            }
        model = HMM.from_bytes(json.dumps({"format": 2, **self.top, "states": states}).encode())
        return (
            model.replace(transitions=InputTransitions(logits, {"u": slopes}))
            if self.driven
            else model
        )


def _normal(xs: Any, mean: Any, variance: Any) -> Any:
    return stats.norm.logpdf(xs[:, :1], mean, jnp.sqrt(variance))


def _moments(xs: Any, weights: Any) -> Parameters:
    mean = xs[:, 0] @ weights
    return {"mean": mean, "variance": xs[:, 0] ** 2 @ weights - mean**2}


def _gamma(xs: Any, weights: Any) -> Parameters:
    mean = xs[:, 0] @ weights
    gap = jnp.log(mean) - jnp.log(xs[:, 0]) @ weights
    shape = (3 - gap + jnp.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(2):
        slope = 1 / shape - special.polygamma(1, shape)
        shape -= (jnp.log(shape) - special.digamma(shape) - gap) / slope
    return {"mean": mean, "variance": mean**2 / shape}


def _von_mises(xs: Any, weights: Any) -> Parameters:
    sine, cosine = jnp.sin(xs[:, 0]) @ weights, jnp.cos(xs[:, 0]) @ weights
    length = jnp.hypot(sine, cosine)
    kappa = length * (2 - length**2) / (1 - length**2)
    for _ in range(3):
        ratio = special.i1e(kappa) / special.i0e(kappa)
        kappa -= (ratio - length) / (1 - ratio**2 - ratio / kappa)
    return {"mean": jnp.arctan2(sine, cosine), "concentration": kappa}


def _lagged(xs: Any, mean: Any, variance: Any, ar: Any) -> Any:
    logs = _normal(xs[1:], mean + ar * xs[:-1], variance)
    return jnp.vstack([jnp.zeros_like(logs[:1]), logs])


def _regression(xs: Any, weights: Any) -> Parameters:
    weights = weights[1:] / weights[1:].sum(axis=0)
    now, before = _moments(xs[1:], weights), _moments(xs[:-1], weights)
    together = (xs[1:, 0] * xs[:-1, 0]) @ weights - now["mean"] * before["mean"]
    ar = together / before["variance"]
    rest = now["variance"] - ar * together
    return {"mean": now["mean"] - ar * before["mean"], "variance": rest, "ar": ar}


def _flag(xs: Any, p: Any) -> Any:
    return jnp.where(xs[:, -1:] > 0, jnp.log(p), jnp.log1p(-p))


def _row(value: float) -> Any:
    return torch.tensor([value], dtype=torch.float64)


def _pome_normal(mean: float, variance: float) -> Any:
    return pome.Normal(_row(mean), _row(variance), "diag")


CASES = [
    Case(
        "student-t",
        {"emission": "student-t"},
        {"mean": [0, 3, 7], "scale": [1, 0.7, 1.5], "df": [4, 4, 4]},
        lambda xs, mean, scale, df: stats.t.logpdf(xs, df, mean, scale),
        None,
        lambda mean, scale, df: pome.StudentT(round(df), _row(mean), _row(scale**2)),
    ),
    Case(
        "gamma",
        {"emission": "gamma"},
        {"mean": [2, 6, 15], "variance": [1.5, 4, 20]},
        lambda xs, mean, variance: stats.gamma.logpdf(xs, mean**2 / variance, 0, variance / mean),
        _gamma,
        lambda mean, variance: pome.Gamma(_row(mean**2 / variance), _row(mean / variance)),
    ),
    Case(
        "log-normal",
        {"emission": "log-normal"},
        {"log_mean": [0, 1.5, 3], "log_variance": [0.3, 0.2, 0.4]},
        lambda xs, log_mean, log_variance: (
            _normal(jnp.log(xs), log_mean, log_variance) - jnp.log(xs)
        ),
        lambda xs, weights: {f"log_{k}": v for k, v in _moments(jnp.log(xs), weights).items()},
    ),
    Case(
        "negative binomial",
        {"emission": "negative-binomial"},
        {"mean": [3, 15, 50], "variance": [7, 40, 200]},
        lambda xs, mean, variance: stats.nbinom.logpmf(
            xs, mean**2 / (variance - mean), mean / variance
        ),
    ),
    Case(
        "Bernoulli",
        {"emission": "bernoulli"},
        {"p": [0.1, 0.85]},
        _flag,
        lambda xs, weights: {"p": xs[:, 0] @ weights},
        lambda p: pome.Bernoulli(_row(p)),
    ),
    Case(
        "von Mises",
        {"emission": "von-mises"},
        {"mean": [-2, 0, 2], "concentration": [3, 6, 2]},
        lambda xs, mean, concentration: (
            concentration * (jnp.cos(xs - mean) - 1)
            - jnp.log(2 * np.pi * special.i0e(concentration))
        ),
        _von_mises,
    ),
    Case(
        "Gaussian and categorical",
        {"emission": {"x": "gaussian", "door": "categorical"}, "symbols": {"door": [0, 1]}},
        {"mean": [0, 2, 5], "variance": [1, 0.6, 2], "p": [0.2, 0.7, 0.4]},
        lambda xs, mean, variance, p: _normal(xs, mean, variance) + _flag(xs, p),
        lambda xs, weights: _moments(xs, weights) | {"p": xs[:, 1] @ weights},
        lambda p, **x: pome.IndependentComponents([_pome_normal(**x), pome.Bernoulli(_row(p))]),
        lambda p, **x: {"x": x, "door": [1 - p, p]},
    ),
    Case(
        "autoregression",
        {"emission": "gaussian", "order": 1},
        {"mean": [0, 2], "variance": [0.5, 1.5], "ar": [0.8, 0.4]},
        _lagged,
        _regression,
        emit=lambda ar, **rest: {**rest, "ar": [ar]},
    ),
    Case(
        "transitions with an input",
        {"emission": "gaussian", "features": ["x"]},
        {"mean": [0, 2.5], "variance": [1, 1.5]},
        _normal,
        driven=True,
    ),
]
