"""Positive readings with a gamma distribution, which may also be exactly zero."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from streamhmm.base.arrays import Floats
from streamhmm.emissions.clustering import standardised
from streamhmm.emissions.compiled_family import CompiledEmission, UnitlessEstimator
from streamhmm.emissions.distributions import with_odds_times
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import weighted_logs
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import READINGS, Domain
from streamhmm.kernels.feature_densities import GAMMA, TERMS
from streamhmm.kernels.shapes import gamma_log_peak, gamma_terms, likeliest_gammas
from streamhmm.kernels.tape import contiguous, perform


class Gamma(CompiledEmission):
    """A reading is 0 with probability `zero`, or else gamma with this `mean` and `variance`."""

    kind = "gamma"
    code = GAMMA
    domain = Domain(0.0, READINGS.high, False, "a finite number from 0 up")
    bounds: ClassVar = {"mean": (1e-100, 1e100), "variance": (1e-200, 1e200), "zero": (0.0, 1.0)}
    closed = optional = ("zero",)
    mean: Floats
    variance: Floats
    zero: Floats

    def __init__(
        self,
        mean: ArrayLike,
        variance: ArrayLike,
        zero: ArrayLike = 0.0,
        *,
        features: Iterable[str] | None = None,
    ) -> None:
        super().__init__(mean, variance, zero, features=features)

    @property
    def shape(self) -> Floats:
        return _shape(self.mean, self.variance)

    def packed_terms(self) -> Floats:
        perform(gamma_terms, self.stacked, terms := np.empty((TERMS, self.n_states, self.width)))
        return terms

    def _differences(self, rows: Floats, feature: int, reference: int) -> Floats:
        inverse, shape, at_mean, at_zero = (term[:, feature] for term in self.packed_terms())
        terms = np.stack(
            [
                at_mean + (shape - 1) * np.log(inverse) + shape,
                shape,
                shape / self.mean[:, feature],
                at_zero,
            ]
        )
        (constant, shape, rate, at_zero), x = (
            terms - terms[:, reference, None],
            rows[:, feature, None],
        )
        return np.where(
            x > 0, constant + (shape * np.log(x) - rate * x), np.where(x == 0, at_zero, 0.0)
        )

    def draw(self, rng: Generator, mean: Floats, variance: Floats, zero: Floats) -> Floats:
        shape = _shape(mean, variance)
        drawn = np.maximum(rng.gamma(shape, mean / shape), 1e-300)  # A small shape underflows.
        return np.where(rng.random(mean.shape) < zero, 0.0, drawn) if self.zero.any() else drawn

    def probability_through(self, x: Floats) -> Floats:
        from scipy.special import gammainc

        return np.asarray(
            self.zero + (1 - self.zero) * gammainc(self.shape, x / self.mean * self.shape)
        )

    def mean_and_deviation(self) -> tuple[Floats, Floats]:
        share = 1 - self.zero
        return share * self.mean, np.sqrt(share * (self.variance + self.zero * self.mean**2))

    def distorted(
        self, shifts: Floats, scales: Floats, mean: float, variance: float, zero: float
    ) -> Any:
        factors = np.exp(shifts * min(math.sqrt(variance) / mean, 1.0))
        return {
            "mean": mean * factors,
            "variance": variance * (factors * scales) ** 2,
            "zero": with_odds_times(zero, np.exp(-shifts)),
        }


def _shape(mean: Floats, variance: Floats) -> Floats:
    return np.asarray(mean**2 / variance.clip(mean**2 * 1e-100, mean**2 * 1e100))


class GammaEstimator(UnitlessEstimator[Gamma]):
    """The tally is (4, N, D): the positive readings' weight, sum and sum of logs, and the zeros."""

    def points(self, emission: Gamma, sample: Encoded) -> Floats:
        return standardised(np.cbrt(sample))

    def gather(self, emission: Gamma, encoded: Encoded, weights: Floats) -> Floats:
        return emission.sums(encoded, weights, 4)

    def estimate(self, emission: Gamma, tally: Floats, rules: Rules) -> Gamma:
        found, floor = np.empty(emission.stacked.shape), self.floor(emission, rules)
        choices = rules.least_count, rules.smoothing.emission, rules.models
        perform(likeliest_gammas, contiguous(tally), emission.stacked, floor, *choices, found)
        perform(np.add, tally[0], tally[3], weights := np.empty(tally.shape[1:]))
        return self.moved(emission, found, weights, rules.least_count)

    def pseudo_counts(self, emission: Gamma) -> Floats:
        from scipy.special import digamma

        share, shape = 1 - emission.zero, emission.shape
        logs = digamma(shape) + np.log(emission.mean / shape)
        return np.stack([share, share * emission.mean, share * logs, emission.zero])

    def log_likelihood(self, emission: Gamma, tally: Floats) -> float:
        (positive, total, logs, zeros), shape = tally, emission.shape
        gaps = logs - positive * np.log(emission.mean) - (total / emission.mean - positive)
        chosen = weighted_logs(zeros, emission.zero) + weighted_logs(positive, 1 - emission.zero)
        return chosen + float((positive * np.vectorize(gamma_log_peak)(shape) + shape * gaps).sum())

    def centres(self, emission: Gamma) -> Floats:
        return np.hstack(emission.mean_and_deviation())


Gamma.estimator = GammaEstimator(Gamma)
