"""Emissions that are normally distributed readings."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.feature_rivals import reading_rivals
from streamhmm.emissions.parameters import float_array, read_only, require
from streamhmm.emissions.rivals import Rivals
from streamhmm.emissions.vectors import Density, Marginals, VectorEmission
from streamhmm.kernels.densities import count_unfit, diagonal_gaussian, full_gaussian, pack_by_state

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
#: Below this eigenvalue of a correlation matrix, rounding would decide the density.
_LEAST_EIGENVALUE = 1e-14
#: In training, the square of a larger reading could overflow.
_LARGEST_READING = 1e140


class Gaussian(VectorEmission):
    """`means` is (states,) or (states, features).

    Give either `variances` (one in all, one a state, or shaped like the means) for independent
    features, or `covariances`, one matrix a state. `features` names the columns to read.
    """

    kind = "gaussian"

    def __init__(
        self,
        means: ArrayLike,
        variances: ArrayLike | None = None,
        *,
        covariances: ArrayLike | None = None,
        features: Iterable[str] | None = None,
    ) -> None:
        centres = float_array(means, "the means", 1, 2)
        centres = centres.reshape(len(centres), -1)
        require(np.abs(centres) <= 1e300, centres, "a mean is {}; use a number within 1e300 of 0")
        n, width = centres.shape
        super().__init__(n, width, features)
        self.means: Floats = read_only(centres)
        if covariances is not None and variances is None:
            matrices = _checked_covariances(covariances, n, width)
            spreads = np.diagonal(matrices, axis1=1, axis2=2).copy()
        elif variances is not None and covariances is None:
            matrices, spreads = None, _checked_variances(variances, n, width)
        else:
            raise ModelError("a Gaussian needs either variances or covariances")
        self.variances: Floats = read_only(spreads)
        #: (states, features, features), or None if the features are independent.
        self.covariances: Floats | None = None if matrices is None else read_only(matrices)

    @property
    def n_parameters(self) -> int:
        spread = self.width if self.covariances is None else self.width * (self.width + 1) // 2
        return self.n_states * (self.width + spread)

    def _log_likelihoods(self, xs: Floats) -> Floats:
        return self._density(xs)

    def sample(self, path: Integers, rng: np.random.Generator) -> NDArray[Any]:
        noise: Any = rng.standard_normal((len(path), self.width))
        if self.covariances is not None:
            factors = np.linalg.cholesky(_correlations(self.covariances))
            noise = sum(factors[path, :, j] * noise[:, j, None] for j in range(self.width))
        return self._as_given(self.means[path] + np.sqrt(self.variances)[path] * noise)

    def rivals(self, baseline: int) -> Rivals:
        state = slice(baseline, baseline + 1)
        names = self._feature_names()
        return reading_rivals(np.ones(1), self.means[state], self.variances[state], names)

    def describe(self, state: int) -> str:
        return self._by_feature(describe_readings(self.means[state], self.variances[state]))

    @classmethod
    def untrainable(cls, encoded: Encoded) -> dict[int, str]:
        if not count_unfit(encoded, -_LARGEST_READING, _LARGEST_READING, False):
            return {}
        positions = np.flatnonzero((np.abs(encoded) > _LARGEST_READING).any(axis=1))
        reason = f"it is too large to train on: the limit is {_LARGEST_READING:g}"
        return dict.fromkeys(positions.tolist(), reason)

    @cached_property
    def _density(self) -> Callable[[Floats], Floats]:
        if self.covariances is not None:
            return Marginals(self._full_density, self.width)
        deviations = np.sqrt(self.variances)
        columns = [self.means, math.sqrt(0.5) / deviations, np.log(deviations) + _LOG_ROOT_TWO_PI]
        packed = pack_by_state(np.stack(columns, axis=2).reshape(self.n_states, -1))
        return Density(diagonal_gaussian, packed, self.n_states)

    def _full_density(self, present: NDArray[np.bool_]) -> Density:
        assert self.covariances is not None
        deviations = np.sqrt(self.variances[:, present])
        factors = np.linalg.cholesky(_correlations(self.covariances[:, present][:, :, present]))
        whitening = np.linalg.inv(factors) * (math.sqrt(0.5) / deviations[:, None, :])
        logs = np.log(np.diagonal(factors, axis1=1, axis2=2)) + np.log(deviations)
        normalisers = (logs + _LOG_ROOT_TWO_PI).sum(axis=1, keepdims=True)
        rows, columns = np.tril_indices(deviations.shape[1])
        parameters = np.hstack([normalisers, self.means[:, present], whitening[:, rows, columns]])
        return Density(full_gaussian, pack_by_state(parameters), self.n_states)


def describe_readings(means: Floats, variances: Floats) -> list[str]:
    return [f"{m:.5g} (sd {sd:.2g})" for m, sd in zip(means, np.sqrt(variances), strict=True)]


def _require_positive(variances: Floats) -> None:
    valid = (variances > 0) & (variances <= 1e300)
    require(valid, variances, "a variance is {}; use a number above 0 and up to 1e300")


def _checked_variances(variances: ArrayLike, n: int, width: int) -> Floats:
    spreads = float_array(variances, "the variances", 0, 1, 2)
    if spreads.shape not in ((), (n,), (n, 1), (n, width)):
        raise ModelError(f"the means have shape {(n, width)} but the variances {spreads.shape}")
    spreads = np.broadcast_to(spreads[:, None] if spreads.ndim == 1 else spreads, (n, width)).copy()
    _require_positive(spreads)
    return spreads


def _checked_covariances(covariances: ArrayLike, n: int, width: int) -> Floats:
    matrices = float_array(covariances, "the covariances", 3)
    if matrices.shape != (n, width, width):
        raise ModelError(f"the covariances need shape {(n, width, width)}, not {matrices.shape}")
    _require_positive(np.diagonal(matrices, axis1=1, axis2=2))
    with np.errstate(over="ignore"):
        scaled = _correlations(matrices)
    fault = "the covariance implies a correlation of {}; keep each between -1 and 1"
    require(np.abs(scaled) <= 1 + 1e-9, scaled, fault)
    fault = "the covariance is not symmetric at {}; make row i, column j equal row j, column i"
    require(np.abs(scaled - scaled.swapaxes(1, 2)) <= 1e-6, matrices, fault)
    matrices = (matrices + matrices.swapaxes(1, 2)) / 2
    least: Any = np.linalg.eigvalsh(_correlations(matrices))[:, 0]
    fault = "the covariance is not positive definite; enlarge its diagonal or drop a feature"
    require(least > _LEAST_EIGENVALUE, least, fault)
    return matrices


def _correlations(covariances: Floats) -> Floats:
    """Factorising these, and not the covariances, makes the features' units irrelevant."""
    deviations = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    return np.asarray(covariances / deviations[:, :, None] / deviations[:, None, :])
