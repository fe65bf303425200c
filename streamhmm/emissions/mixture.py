"""Emissions that come from one of several Gaussians in each state."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Document, Field
from streamhmm.emissions.clustering import cluster, sample_of, standardised
from streamhmm.emissions.distributions import checked_rows, draw_columns, log_of
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import (
    MOST_PASSES,
    Estimator,
    Outline,
    updated_rows,
    weighted_logs,
)
from streamhmm.emissions.feature_rivals import reading_rivals
from streamhmm.emissions.file_keys import check_size, read_features
from streamhmm.emissions.free import Free, joined, shares
from streamhmm.emissions.gaussian import GAUSSIAN, Gaussian, describe_readings, read_gaussians
from streamhmm.emissions.moments import Moments, zero_weights
from streamhmm.emissions.parameters import StateError, float_array, read_only
from streamhmm.emissions.rivals import Rivals
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import VectorEmission, spacious_table
from streamhmm.kernels.calls import Calls, Run
from streamhmm.kernels.densities import LANES, LAYOUT, mix_components
from streamhmm.kernels.statistics import share_weights
from streamhmm.kernels.steps import STEPS

_SHARES_AT_ONCE = 1 << 16


class GaussianMixture(VectorEmission):
    """In each state, a reading comes from one of several Gaussians, its components.

    `weights` is (states, components). The rest are as for `Gaussian`, with components second.
    """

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
        self._log_weights = log_of(shares).T.take(np.arange(n + LANES) % n, axis=1)

    @classmethod
    def read(cls, top: Field, states: list[Field]) -> Self:
        lists = [state["emit"].items() for state in states]
        count = max(map(len, lists))
        check_size(top, 10 * len(lists) * count)
        # A state with fewer components repeats its first, with no weight.
        padded = [part for parts in lists for part in parts + parts[:1] * (count - len(parts))]
        arguments = _grouped(read_gaussians(top, padded, "weight"), len(lists))
        weights = np.zeros((len(lists), count))
        for row, parts in zip(weights, lists, strict=True):
            row[: len(parts)] = [part["weight"].number() for part in parts]
        return cls(weights, **arguments, features=read_features(top))

    def write(self) -> tuple[Document, list[Any]]:
        parts = iter(self.components.write()[1])
        return {}, [[{"weight": w, **next(parts)} for w in row] for row in self.weights.tolist()]

    def parameters(self) -> dict[str, Any]:
        return {"weights": self.weights, **self.components.parameters()}

    @property
    def n_parameters(self) -> int:
        each = self.components.n_parameters // self.components.n_states
        return int(np.count_nonzero(self.weights)) * (each + 1) - self.n_states

    def replace(self, **changes: Any) -> Self:
        grouped = _grouped(self.components.parameters(), self.n_states)
        return super().replace(**grouped | changes)

    def _density(self, xs: Floats) -> Floats:
        return self._mixed(self.components.log_likelihoods(xs), xs)

    def _mixed(self, logs: Floats, xs: Floats) -> Floats:
        cells, table = spacious_table(len(xs), self.n_states)
        self._mix(operator.call, logs, xs, cells)
        return table

    def _mix(self, run: Run, logs: Floats, xs: Floats, out: Floats) -> None:
        count = self.weights.shape[1]
        run(
            mix_components,
            LAYOUT,
            logs.reshape(-1, count),
            self._log_weights,
            xs,
            np.empty(LANES * count),
            out,
        )

    def bind_logs(self, calls: Calls, row: Floats, out: Floats) -> None:
        cells, logs = spacious_table(1, self.weights.size)
        self.components.bind_logs(calls, row, cells)
        self._mix(calls.add, logs, row, out)

    def differences(self, rows: Encoded, reference: int) -> Floats:
        used, logs = np.flatnonzero(self.weights), np.full((len(rows), self.weights.size), -np.inf)
        logs[:, used] = GAUSSIAN.reordered(self.components, used).split_logs(rows)[0]
        mixed = self._mixed(logs, rows)
        return mixed - mixed[:, reference, None]

    def cumulative(self, rows: Encoded) -> tuple[Floats, Floats]:
        each = self.components.cumulative(rows)[0].reshape(len(rows), *self.means.shape)
        below = (each * self.weights[:, :, None]).sum(axis=2)
        return below, below

    def predicted_mean(self, weights: Floats, row: Encoded) -> Floats:
        return np.asarray((weights[:, None] * self.weights).ravel() @ self.components.means)

    def sample(self, path: Integers, rng: Generator) -> NDArray[Any]:
        chosen = draw_columns(np.cumsum(self.weights, axis=1), path, rng)
        return self.components.sample(np.asarray(path) * self.weights.shape[1] + chosen, rng)

    def rivals(self, baseline: int) -> Rivals:
        used = baseline, self.weights[baseline] > 0
        names = self.spoken_names
        return reading_rivals(self.weights[used], self.means[used], self.variances[used], names)

    def describe(self, state: int) -> str:
        weights, means = self.weights[state], self.means[state]
        centres = weights @ means
        variances = weights @ (self.variances[state] + (means - centres) ** 2)
        return self._by_feature(describe_readings(centres, variances))

    @classmethod
    def untrainable(cls, encoded: Encoded) -> dict[int, str]:
        return Gaussian.untrainable(encoded)


def _mixture_of(weights: Floats, parts: Gaussian, names: Sequence[str] | None) -> GaussianMixture:
    return GaussianMixture(weights, **_grouped(parts.parameters(), len(weights)), features=names)


def _grouped(arguments: dict[str, Any], n_states: int) -> dict[str, Any]:
    """From a row for each component to one for each state."""
    return {key: array.reshape(n_states, -1, *array.shape[1:]) for key, array in arguments.items()}


def _alike(weights: Floats, one: Gaussian, features: Sequence[str] | None) -> GaussianMixture:
    return _mixture_of(weights, GAUSSIAN.reordered(one, np.zeros(weights.size, np.int64)), features)


class MixtureEstimator(Estimator[GaussianMixture]):
    """The tally is the moments of all components."""

    options = ("components", "covariance", "variance_floor")
    freezable = (*GAUSSIAN.freezable, "weights")

    def template(self, outline: Outline) -> GaussianMixture:
        count = outline.components or 2
        return _alike(
            np.full((1, count), 1 / count),
            GAUSSIAN.template(Outline(*outline[:4])),
            outline.features,
        )

    def pooled(self, template: GaussianMixture, encoded: Encoded, rules: Rules) -> GaussianMixture:
        one = GAUSSIAN.pooled(template.components, encoded, rules)
        return _alike(template.weights, one, template.features)

    def scaled(self, rules: Rules, encoded: Encoded, emission: Any = None) -> Rules:
        return GAUSSIAN.scaled(rules, encoded)

    def starts_differ(self, n_states: int) -> bool:
        return True

    def passes(self, emission: GaussianMixture, encoded: Encoded) -> int:
        return MOST_PASSES

    def free_parameters(self, emission: GaussianMixture, rules: Rules) -> int:
        used = np.flatnonzero(emission.weights)
        gaussians = GAUSSIAN.free_parameters(GAUSSIAN.reordered(emission.components, used), rules)
        return gaussians + (len(used) - emission.n_states) * ("weights" not in rules.frozen)

    def free(self, emission: GaussianMixture, rules: Rules) -> Free:
        used = emission.weights.ravel() > 0
        pieces = {
            "parts": GAUSSIAN.free(
                GAUSSIAN.reordered(emission.components, np.flatnonzero(used)), rules
            )
        }
        pieces |= {} if "weights" in rules.frozen else {"weights": shares(emission.weights)}

        def build(own: dict[str, Any]) -> GaussianMixture:
            parts = GAUSSIAN.reordered(own["parts"], np.maximum(np.cumsum(used) - 1, 0))
            return _mixture_of(own.get("weights", emission.weights), parts, emission.features)

        return joined(pieces, build)

    def seeded(
        self,
        emission: GaussianMixture,
        encoded: Encoded,
        path: Integers,
        rules: Rules,
        rng: Generator,
    ) -> GaussianMixture:
        """Sets each state's components apart, on clusters of its readings."""
        n, count = emission.weights.shape
        samples = [sample_of(encoded[path == state]) for state in range(n)]
        owners = [
            state * count + cluster(standardised(sample), count, rng)
            for state, sample in enumerate(samples)
            if len(sample)
        ]
        components = emission.components
        for _ in range(2):  # The second pass is centred on the means that the first found.
            tally = GAUSSIAN.count(components, np.concatenate(samples), np.concatenate(owners))
            components = GAUSSIAN.estimate(components, tally, rules)
        return _mixture_of(emission.weights, components, emission.features)

    def gather(self, emission: GaussianMixture, encoded: Encoded, weights: Floats) -> Moments:
        components, log_weights = emission.components, log_of(emission.weights)
        size = max(_SHARES_AT_ONCE // components.n_states, 1024)
        shares = zero_weights(min(size, len(encoded)) + STEPS.width, components.n_states)
        tile = np.empty(STEPS.width * log_weights.shape[1])
        tally = self.pseudo_counts(emission) * 0.0
        for offset in range(0, len(encoded), size):
            values = encoded[offset : offset + size]
            logs, part = components.log_likelihoods(values), shares[: len(values)]
            share_weights(STEPS, logs, log_weights, weights[offset:], tile, shares)
            moments = GAUSSIAN.gather(components, values, part)
            if np.isnan(values).any():
                seen = part[~np.isnan(values).all(axis=1), : components.n_states]
                moments = replace(moments, counts=seen.sum(axis=0))
            tally += moments
        return tally

    def arrays_in(self, emission: GaussianMixture, tally: Moments) -> Sequence[Floats]:
        return tally.arrays()

    def estimate(self, emission: GaussianMixture, tally: Moments, rules: Rules) -> GaussianMixture:
        weights = emission.weights
        if "weights" not in rules.frozen:
            counts = tally.counts.reshape(weights.shape)
            weights = updated_rows(weights, counts, rules.smoothing.emission, rules)
        components = GAUSSIAN.estimate(emission.components, tally, rules)
        return _mixture_of(weights, components, emission.features)

    def pseudo_counts(self, emission: GaussianMixture) -> Moments:
        one, shares = GAUSSIAN.pseudo_counts(emission.components), emission.weights.ravel()
        return Moments(shares, (one.weights.T * shares).T, one.means, (one.scatter.T * shares).T)

    def log_likelihood(self, emission: GaussianMixture, tally: Moments) -> float:
        chosen = weighted_logs(tally.counts, emission.weights.ravel())
        return chosen + GAUSSIAN.log_likelihood(emission.components, tally)

    def smoothed(self, emission: GaussianMixture) -> Floats:
        return emission.weights

    def centres(self, emission: GaussianMixture) -> Floats:
        return np.asarray((emission.weights[:, :, None] * emission.means).sum(axis=1))

    def reordered(self, emission: GaussianMixture, order: Integers) -> GaussianMixture:
        within = np.argsort(emission.means[order, :, 0], axis=1, kind="stable")
        places = order[:, None] * emission.weights.shape[1] + within
        components = GAUSSIAN.reordered(emission.components, places.ravel())
        return _mixture_of(emission.weights.ravel()[places], components, emission.features)

    def constrained(self, emission: GaussianMixture, rules: Rules) -> GaussianMixture:
        components = GAUSSIAN.constrained(emission.components, rules)
        if components is emission.components:
            return emission
        return _mixture_of(emission.weights, components, emission.features)


GaussianMixture.estimator = MixtureEstimator()
