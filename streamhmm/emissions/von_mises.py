"""Readings that are angles, such as a heading or the direction of the wind."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from streamhmm.base.arrays import Floats
from streamhmm.emissions.compiled_family import (
    CompiledEmission,
    UnitlessEstimator,
    falling_root,
)
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.moments import feature_totals, ratio
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import ANGLES
from streamhmm.kernels.circle import on_circle
from streamhmm.kernels.feature_densities import (
    VON_MISES,
)

#: From here on Bessel's function would soon overflow, and its series is good to 1e-14.
_LARGE = 500.0
_BESSEL_SERIES = (3675 / 32768, 75 / 1024, 9 / 128, 1 / 8, 1.0)


class VonMises(CompiledEmission):
    """An angle in radians, gathered about `mean`. With a `concentration` of 0, all are alike."""

    kind = "von-mises"
    code = VON_MISES
    domain = ANGLES
    bounds: ClassVar = {"mean": (-1e6, 1e6), "concentration": (0.0, 1e15)}
    closed = ("concentration",)
    mean: Floats
    concentration: Floats

    def __init__(
        self, mean: ArrayLike, concentration: ArrayLike, *, features: Iterable[str] | None = None
    ) -> None:
        super().__init__(mean, concentration, features=features)

    def packed_terms(self) -> Sequence[Floats]:
        return (
            np.cos(self.mean),
            np.sin(self.mean),
            -self.concentration / 2,
            _log_peak(self.concentration),
        )

    def draw(self, rng: Generator, mean: Floats, concentration: Floats) -> Floats:
        return _wrapped(rng.vonmises(mean, concentration))

    def probability_through(self, x: Floats) -> Floats:
        """Going round from -pi."""
        from scipy.stats import vonmises

        turned = vonmises(np.maximum(self.concentration, 1e-300), self.mean)
        return np.asarray((turned.cdf(_wrapped(x)) - turned.cdf(-math.pi)).clip(0.0, 1.0))

    def mean_and_deviation(self) -> tuple[Floats, Floats]:
        """The deviation is that of the shorter way round, by quadrature."""
        reach = np.minimum(10 / np.sqrt(self.concentration + 1), math.pi)
        angles = (np.arange(64)[:, None, None] + 0.5) / 64 * reach
        weights = np.exp(-2 * self.concentration * np.sin(angles / 2) ** 2)
        return self.mean, np.sqrt(np.average(angles**2, axis=0, weights=weights))

    def predicted_mean(self, weights: Floats, row: Encoded) -> Floats:
        """The mean direction."""
        return np.asarray(
            np.angle(weights @ (_length(self.concentration) * np.exp(1j * self.mean)))
        )

    def distorted(self, shifts: Floats, scales: Floats, mean: float, concentration: float) -> Any:
        turns = shifts / math.sqrt(max(concentration, 1.0))
        return {"mean": mean + turns, "concentration": concentration / scales**2}


def _wrapped(angles: Floats) -> Floats:
    return np.where(np.abs(angles) <= math.pi, angles, (angles + math.pi) % math.tau - math.pi)


def _log_peak(concentration: Floats) -> Floats:
    small, large = np.minimum(concentration, _LARGE), np.maximum(concentration, _LARGE)
    series: Floats = np.log(large / math.tau) / 2 - np.log(np.polyval(_BESSEL_SERIES, 1 / large))
    direct: Floats = small - np.log(math.tau * np.i0(small))
    return np.where(concentration < _LARGE, direct, series)


def _length(concentration: Floats) -> Floats:
    """Of the mean of the points on the unit circle."""
    from scipy.special import i0e, i1e

    return np.asarray(i1e(concentration) / i0e(concentration))


class VonMisesEstimator(UnitlessEstimator[VonMises]):
    """The tally is (3, N, D): the weight of the angles, and the sums of their cosines and sines."""

    is_unbounded = False

    def unitless(self, encoded: Floats) -> Floats:
        return _wrapped(encoded)

    def points(self, emission: VonMises, sample: Encoded) -> Floats:
        return np.asarray(np.nan_to_num(np.hstack([np.cos(sample), np.sin(sample)])))

    def gather(self, emission: VonMises, encoded: Encoded, weights: Floats) -> Floats:
        across, up = on_circle(encoded)
        weight, cosines = feature_totals(across, weights, emission.n_states)
        return np.stack([weight, cosines, feature_totals(up, weights, emission.n_states)[1]])

    def estimate(self, emission: VonMises, tally: Floats, rules: Rules) -> VonMises:
        weight, cosines, sines = tally
        length = np.minimum(ratio(np.hypot(cosines, sines), weight), 1.0)
        with np.errstate(all="ignore"):
            start = length * (2 - length**2) / (1 - length**2)
            found = falling_root(lambda k: length - _length(k), start, 1e-9, 1 / self.floor(rules))
        estimates = {"mean": np.arctan2(sines, cosines), "concentration": found}
        return self.moved(emission, estimates, weight > rules.least_count)

    def pseudo_counts(self, emission: VonMises) -> Floats:
        length, mean = _length(emission.concentration), emission.mean
        return np.stack([np.ones_like(mean), length * np.cos(mean), length * np.sin(mean)])

    def log_likelihood(self, emission: VonMises, tally: Floats) -> float:
        (weight, cosines, sines), concentration = tally, emission.concentration
        along = cosines * np.cos(emission.mean) + sines * np.sin(emission.mean)
        return float((weight * _log_peak(concentration) + concentration * (along - weight)).sum())


VonMises.estimator = VonMisesEstimator(VonMises)
