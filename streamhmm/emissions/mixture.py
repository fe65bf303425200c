"""Emissions that come from one of several Gaussians in each state."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.emissions.distributions import checked_rows, draw_columns, log_of
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.feature_rivals import reading_rivals
from streamhmm.emissions.gaussian import Gaussian, describe_readings
from streamhmm.emissions.parameters import StateError, float_array, read_only
from streamhmm.emissions.rivals import Rivals
from streamhmm.emissions.vectors import VectorEmission, spacious_table
from streamhmm.kernels.densities import LAYOUT, TILE, mix_components


class GaussianMixture(VectorEmission):
    """`weights` is (states, components). The rest are as for `Gaussian`, with components second."""

    kind = "gaussian-mixture"

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        variances: ArrayLike | None = None,
        *,
        covariances: ArrayLike | None = None,
        features: Iterable[str] | None = None,
    ) -> None:
        shares = checked_rows(float_array(weights, "the weights", 2), "components' weights")
        n, count = shares.shape

        def flat(values: ArrayLike, what: str, *dimensions: int) -> Floats:
            array = float_array(values, what, *dimensions)
            if array.ndim and array.shape[:2] != shares.shape:
                raise ModelError(f"the weights have shape {shares.shape} but {what} {array.shape}")
            return array.reshape(-1, *array.shape[2:]) if array.ndim else array

        try:
            #: All components as one family: the k-th of state i is its state i * components + k.
            self.components = Gaussian(
                flat(means, "the means", 2, 3),
                None if variances is None else flat(variances, "the variances", 0, 2, 3),
                covariances=None if covariances is None else flat(covariances, "covariances", 4),
            )
        except StateError as error:
            state, component = divmod(error.state, count)
            raise StateError(state, f"component {component + 1}: {error.fault}") from None
        width, matrices = self.components.width, self.components.covariances
        super().__init__(n, width, features)
        self.weights: Floats = read_only(shares)
        self.means = self.components.means.reshape(n, count, width)
        self.variances = self.components.variances.reshape(n, count, width)
        self.covariances = None if matrices is None else matrices.reshape(n, count, width, width)
        self._log_weights = log_of(shares)

    @property
    def n_parameters(self) -> int:
        each = self.components.n_parameters // self.components.n_states
        return int(np.count_nonzero(self.weights)) * (each + 1) - self.n_states

    def _log_likelihoods(self, xs: Floats) -> Floats:
        cells, table = spacious_table(len(xs), self.n_states)
        tile = np.zeros(TILE * self.weights.shape[1])
        logs = self.components.log_likelihoods(xs)
        mix_components(LAYOUT, logs, self._log_weights, xs, tile, cells)
        return table

    def sample(self, path: Integers, rng: np.random.Generator) -> NDArray[Any]:
        chosen = draw_columns(np.cumsum(self.weights, axis=1), path, rng)
        return self.components.sample(np.asarray(path) * self.weights.shape[1] + chosen, rng)

    def rivals(self, baseline: int) -> Rivals:
        used = baseline, self.weights[baseline] > 0
        names = self._feature_names()
        return reading_rivals(self.weights[used], self.means[used], self.variances[used], names)

    def describe(self, state: int) -> str:
        weights, means = self.weights[state], self.means[state]
        centres = weights @ means
        variances = weights @ (self.variances[state] + (means - centres) ** 2)
        return self._by_feature(describe_readings(centres, variances))

    @classmethod
    def untrainable(cls, encoded: Encoded) -> dict[int, str]:
        return Gaussian.untrainable(encoded)
