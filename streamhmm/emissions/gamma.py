"""Positive readings with a gamma distribution, which may also be exactly zero."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from streamhmm.base.arrays import Floats
from streamhmm.emissions.clustering import standardised
from streamhmm.emissions.compiled_family import (
    CompiledEmission,
    UnitlessEstimator,
    falling_root,
    log_gamma,
)
from streamhmm.emissions.distributions import with_odds_times
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import weighted_logs
from streamhmm.emissions.moments import feature_totals, ratio
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import READINGS, Domain
from streamhmm.kernels.feature_densities import (
    GAMMA,
    STIRLING_FROM,
    stirling_error,
)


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

    def packed_terms(self) -> Sequence[Floats]:
        at_mean = _log_peak(self.shape) - np.log(self.mean) + np.log1p(-self.zero)
        return 1 / self.mean, self.shape, at_mean, np.log(self.zero)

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


def _log_peak(shape: Floats) -> Floats:
    """shape log(shape) - shape - log gamma(shape), whose terms cancel if the shape is large."""
    small, large = np.minimum(shape, STIRLING_FROM), np.maximum(shape, STIRLING_FROM)
    direct: Floats = small * (np.log(small) - 1) - log_gamma(small)
    series: Floats = np.log(large / math.tau) / 2 - stirling_error(1 / large)
    return np.where(shape < STIRLING_FROM, direct, series)


class GammaEstimator(UnitlessEstimator[Gamma]):
    """The tally is (4, N, D): the weight and sum of the readings, and those of their logs."""

    def points(self, emission: Gamma, sample: Encoded) -> Floats:
        return standardised(np.cbrt(sample))

    def gather(self, emission: Gamma, encoded: Encoded, weights: Floats) -> Floats:
        both = encoded, self.unitless(encoded)
        return np.concatenate([feature_totals(each, weights, emission.n_states) for each in both])

    def estimate(self, emission: Gamma, tally: Floats, rules: Rules) -> Gamma:
        from scipy.special import digamma

        weight, total, positive, logs = tally
        seen, zeros = positive > rules.least_count, np.maximum(weight - positive, 0.0)
        with np.errstate(all="ignore"):
            mean = np.where(seen, total / positive, emission.mean)
            gap = np.where(seen, np.log(mean) - logs / positive, 1.0).clip(1e-15)
            start = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
            shape = falling_root(
                lambda k: np.log(k) - digamma(k) - gap,
                start,
                1e-4,
                np.maximum(1 / self.floor(rules), 1.0),
            )
        # Smoothing only keeps a state from ruling out zeros, or the rest, where there are both.
        least = ratio(
            np.where(rules.over_states(zeros) > 0, min(rules.smoothing.emission, 0.5), 0.0),
            np.maximum(rules.over_states(weight), 1.0),
        )
        zero = ratio(zeros, weight).clip(
            np.minimum(least, emission.zero), np.maximum(1 - least, emission.zero)
        )
        found = {
            "mean": mean,
            "variance": np.where(seen, mean**2 / shape, emission.variance),
            "zero": np.where((emission.zero > 0) & (emission.zero < 1), zero, emission.zero),
        }
        return self.moved(emission, found, weight > rules.least_count)

    def pseudo_counts(self, emission: Gamma) -> Floats:
        from scipy.special import digamma

        share, shape = 1 - emission.zero, emission.shape
        logs = digamma(shape) + np.log(emission.mean / shape)
        return np.stack([np.ones_like(share), share * emission.mean, share, share * logs])

    def log_likelihood(self, emission: Gamma, tally: Floats) -> float:
        (weight, total, positive, logs), shape = tally, emission.shape
        gaps = logs - positive * np.log(emission.mean) - (total / emission.mean - positive)
        chosen = weighted_logs(weight - positive, emission.zero) + weighted_logs(
            positive, 1 - emission.zero
        )
        return chosen + float((positive * _log_peak(shape) + shape * gaps).sum())

    def centres(self, emission: Gamma) -> Floats:
        return np.hstack(emission.mean_and_deviation())


Gamma.estimator = GammaEstimator(Gamma)
