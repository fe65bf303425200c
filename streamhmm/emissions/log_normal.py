"""Positive readings whose logarithms are normal."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from streamhmm.base.arrays import Floats
from streamhmm.emissions.clustering import standardised
from streamhmm.emissions.compiled_family import CompiledEmission, UnitlessEstimator
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.moments import Moments, measure
from streamhmm.emissions.parameters import read_only
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import READINGS, Domain
from streamhmm.kernels.estimates import estimate_variances
from streamhmm.kernels.feature_densities import LOG_NORMAL
from streamhmm.kernels.tape import assign, contiguous, perform
from streamhmm.kernels.terms import normal_terms


class LogNormal(CompiledEmission):
    """The natural logarithm of a reading is normal, with `log_mean` and `log_variance`."""

    kind = "log-normal"
    code = LOG_NORMAL
    domain = Domain(math.ulp(0.0), READINGS.high, False, "a finite number above 0")
    bounds: ClassVar = {"log_mean": (-1e6, 1e6), "log_variance": (1e-100, 1e6)}
    log_mean: Floats
    log_variance: Floats

    def __init__(
        self, log_mean: ArrayLike, log_variance: ArrayLike, *, features: Iterable[str] | None = None
    ) -> None:
        super().__init__(log_mean, log_variance, features=features)

    def packed_terms(self) -> Floats:
        terms = np.empty((3, *self.log_mean.shape))
        perform(normal_terms, self.log_mean, self.log_variance, terms)
        return terms

    def draw(self, rng: Generator, log_mean: Floats, log_variance: Floats) -> Floats:
        return rng.lognormal(log_mean, np.sqrt(log_variance)).clip(*self.domain[:2])

    def probability_through(self, x: Floats) -> Floats:
        from scipy.special import ndtr

        return np.asarray(ndtr((np.log(x) - self.log_mean) / np.sqrt(self.log_variance)))

    def mean_and_deviation(self) -> tuple[Floats, Floats]:
        """Both stop short of overflowing."""
        means = np.exp(np.minimum(self.log_mean + self.log_variance / 2, 400))
        return means, means * np.sqrt(np.expm1(np.minimum(self.log_variance, 400)))

    def distorted(
        self, shifts: Floats, scales: Floats, log_mean: float, log_variance: float
    ) -> Any:
        return {
            "log_mean": log_mean + shifts * math.sqrt(log_variance),
            "log_variance": log_variance * scales**2,
        }


class LogNormalEstimator(UnitlessEstimator[LogNormal]):
    """The tally is the moments of the logarithms."""

    def points(self, emission: LogNormal, sample: Encoded) -> Floats:
        return standardised(np.log(sample))

    def gather(self, emission: LogNormal, encoded: Encoded, weights: Floats) -> Moments:
        return measure(emission.log_mean, None, self.unitless(encoded), weights)

    def arrays_in(self, emission: LogNormal, tally: Moments) -> Sequence[Floats]:
        return tally.arrays()

    def estimate(self, emission: LogNormal, tally: Moments, rules: Rules) -> LogNormal:
        found, weights = np.empty(emission.stacked.shape), contiguous(tally.weights)
        assign(found[0], tally.means)
        given = read_only(contiguous(tally.scatter)), emission.log_variance, weights
        perform(
            estimate_variances, *given, rules.least_count, self.floor(emission, rules), found[1]
        )
        return self.moved(emission, found, weights, rules.least_count)

    def pseudo_counts(self, emission: LogNormal) -> Moments:
        ones = np.ones_like(emission.log_mean)
        return Moments(ones[:, 0], ones, emission.log_mean, emission.log_variance)

    def log_likelihood(self, emission: LogNormal, tally: Moments) -> float:
        squares = tally.scatter_about(emission.log_mean) / emission.log_variance
        return -0.5 * float((tally.weights * np.log(emission.log_variance) + squares).sum())


LogNormal.estimator = LogNormalEstimator(LogNormal)
