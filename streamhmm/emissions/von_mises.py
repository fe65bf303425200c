"""Readings that are angles, such as a heading or the direction of the wind."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.emissions.compiled_family import CompiledEmission, UnitlessEstimator
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.parameters import require
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import ANGLES
from streamhmm.kernels.feature_densities import TERMS, VON_MISES
from streamhmm.kernels.shapes import likeliest_von_mises, von_mises_shape, von_mises_terms
from streamhmm.kernels.tape import contiguous, perform

#: An angle from here to 360 is likelier to be in degrees than over four turns out.
_LIKE_DEGREES = 4 * math.tau
_LEAST_SHARE_LIKE_DEGREES = 0.05
_IN_RADIANS = "give radians, which are degrees times pi / 180"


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
        fault = "the mean is {}, which looks like degrees; " + _IN_RADIANS
        require(np.abs(self.mean) <= _LIKE_DEGREES, self.mean, fault)

    def packed_terms(self) -> Floats:
        perform(
            von_mises_terms, self.stacked, terms := np.empty((TERMS, self.n_states, self.width))
        )
        return terms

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
        return {"mean": _wrapped(mean + turns), "concentration": concentration / scales**2}


def _wrapped(angles: Floats) -> Floats:
    if not (beyond := np.abs(angles) > math.pi).any():
        return angles
    return np.where(beyond, (angles + math.pi) % math.tau - math.pi, angles)


def _look_like_degrees(angles: Floats) -> bool:
    sizes = np.abs(angles)
    if not (large := np.count_nonzero((sizes > _LIKE_DEGREES) & (sizes <= 360))):
        return False
    present = angles[~np.isnan(angles)]
    return bool(large > _LEAST_SHARE_LIKE_DEGREES * len(present) and np.ptp(present) > math.tau)


def _length(concentration: Floats) -> Floats:
    """Of the mean of the points on the unit circle."""
    return np.asarray(np.vectorize(von_mises_shape)(concentration)[1])


class VonMisesEstimator(UnitlessEstimator[VonMises]):
    """The tally is (3, N, D): the weight of the angles, and the sums of their cosines and sines."""

    is_unbounded = False

    def scaled(self, rules: Rules, encoded: Encoded, emission: Any = None) -> Rules:
        if rules.unitless_floor is None:
            for name, angles in zip(emission.spoken_names, encoded.T, strict=True):
                if _look_like_degrees(angles):
                    raise ModelError(f"{name} looks like degrees; {_IN_RADIANS}, within one turn")
        return super().scaled(rules, encoded, emission)

    def unitless(self, encoded: Floats) -> Floats:
        return _wrapped(encoded)

    def points(self, emission: VonMises, sample: Encoded) -> Floats:
        return np.asarray(np.nan_to_num(np.hstack([np.cos(sample), np.sin(sample)])))

    def gather(self, emission: VonMises, encoded: Encoded, weights: Floats) -> Floats:
        return emission.sums(encoded, weights, 3)

    def estimate(self, emission: VonMises, tally: Floats, rules: Rules) -> VonMises:
        found = np.empty(emission.stacked.shape)
        perform(likeliest_von_mises, contiguous(tally), self.floor(emission, rules), found)
        return self.moved(emission, found, tally[0], rules.least_count)

    def pseudo_counts(self, emission: VonMises) -> Floats:
        length, mean = _length(emission.concentration), emission.mean
        return np.stack([np.ones_like(mean), length * np.cos(mean), length * np.sin(mean)])

    def log_likelihood(self, emission: VonMises, tally: Floats) -> float:
        (weight, cosines, sines), concentration = tally, emission.concentration
        along = cosines * np.cos(emission.mean) + sines * np.sin(emission.mean)
        return float((weight * emission.packed_terms()[3] + concentration * (along - weight)).sum())


VonMises.estimator = VonMisesEstimator(VonMises)
