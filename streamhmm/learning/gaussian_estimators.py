"""Estimators for readings: one Gaussian a state, or a mixture."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.emissions.distributions import log_of
from streamhmm.emissions.emission import Encoded
from streamhmm.kernels.densities import LANES, LAYOUT
from streamhmm.kernels.statistics import share_weights
from streamhmm.learning.estimator import Estimator, updated_rows, weighted_logs
from streamhmm.learning.moments import Moments, measure, ratio, zero_weights
from streamhmm.learning.rules import Rules
from streamhmm.model import Gaussian, GaussianMixture

_FLOOR_OF_SPREAD = 1e-6
#: With only a few distinct values, the step between them says little about their rounding.
_MOST_FLOOR_OF_SPREAD = 1e-2
_LEAST_VARIANCE = 1e-300
_SAMPLED_FOR_FLOOR = 1024
#: Keeps a covariance invertible when one wild reading dwarfs everything else.
_LEAST_EIGENVALUE = 1e-12
_SHARES_AT_ONCE = 1 << 16


def locate(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Each feature's median, its spread, and the least step between its values.

    A few wild readings change none of them. The last two are 0 for a constant feature.
    """
    found = np.zeros((3, values.shape[1]))
    sample = np.sort(values[:: len(values) // _SAMPLED_FOR_FLOOR | 1].T, axis=1)
    for feature, sampled in enumerate(sample):
        column = sampled[: np.searchsorted(sampled, np.nan)]
        if not len(column) or column[0] == column[-1]:
            column = np.sort(values[~np.isnan(values[:, feature]), feature])
        if len(column):
            tail = max(len(column) // 50, len(column) > 10)
            inner = column[tail : len(column) - tail]
            inner = inner if inner[0] < inner[-1] else column
            steps = np.diff(column)
            step = steps[steps > 0].min(initial=inner[-1] - inner[0])
            found[:, feature] = column[len(column) // 2], (inner[-1] - inner[0]) / 4, step
    return found[0], np.minimum(found[1], 1e140), np.minimum(found[2], 1e140)


def default_floor(values: Floats) -> Floats:
    """A millionth of each feature's variance, or the variance of its rounding if that is more."""
    medians, spreads, steps = locate(values)
    scales = np.where(spreads > 0, spreads, np.where(medians != 0, np.abs(medians), 1.0))
    rounding = np.minimum(steps**2 / 12, _MOST_FLOOR_OF_SPREAD * spreads**2)
    floors = np.maximum(_FLOOR_OF_SPREAD * np.minimum(scales, 1e140) ** 2, rounding)
    return np.asarray(np.maximum(floors, _LEAST_VARIANCE))


def spreads_of(gaussian: Gaussian) -> Floats:
    return gaussian.variances if gaussian.covariances is None else gaussian.covariances


def gaussian_of(means: Floats, spreads: Floats, features: Sequence[str] | None) -> Gaussian:
    if spreads.ndim == 2:
        return Gaussian(means, spreads, features=features)
    return Gaussian(means, covariances=spreads, features=features)


def _floored_matrices(matrices: Floats, floor: Floats) -> Floats:
    """The likeliest covariances with at least the floor's variance in every direction."""
    units = np.outer(np.sqrt(floor), np.sqrt(floor))
    matrices = (matrices + matrices.swapaxes(1, 2)) / 2
    sizes, axes = np.linalg.eigh(matrices / units)
    lacking = np.maximum(np.maximum(1.0, _LEAST_EIGENVALUE * sizes[:, -1:]) - sizes, 0.0)
    matrices += (axes * lacking[:, None]) @ axes.swapaxes(1, 2) * units
    diagonal = np.arange(len(floor))
    matrices[:, diagonal, diagonal] = np.maximum(matrices[:, diagonal, diagonal], floor)
    return matrices


class GaussianEstimator(Estimator[Gaussian]):
    def gather(self, emission: Gaussian, encoded: Encoded, weights: Floats) -> Moments:
        with np.errstate(over="ignore", invalid="ignore"):
            moments = measure(emission, encoded, weights)
        if not (np.abs(moments.scatter) < 1e300).all():
            raise ModelError("the readings are too large to train on; rescale them")
        return moments

    def estimate(self, emission: Gaussian, tally: Moments, rules: Rules) -> Gaussian:
        visited = tally.weights > rules.least_count
        means, spreads = emission.means, spreads_of(emission)
        if "means" not in rules.frozen:
            means = np.where(visited, tally.means, means)
        if "variances" not in rules.frozen:
            scatter, weights = tally.scatter_about(means), tally.weights
            if rules.covariance in ("spherical", "tied"):
                pooled = 1 if rules.covariance == "spherical" else 0
                scatter = scatter.sum(axis=pooled, keepdims=True)
                weights = weights.sum(axis=pooled, keepdims=True)
            weights = weights if spreads.ndim == 2 else weights[:, :, None]
            spreads = np.where(weights > rules.least_count, ratio(scatter, weights), spreads)
            floor = rules.variance_floor
            assert floor is not None
            if spreads.ndim == 3:
                spreads = _floored_matrices(spreads, floor)
            else:
                spherical = rules.covariance == "spherical"
                spreads = np.maximum(spreads, floor.max() if spherical else floor)
        return gaussian_of(means, spreads, emission.features)

    def pseudo_counts(self, emission: Gaussian) -> Moments:
        ones = np.ones_like(emission.means)
        return Moments(ones[:, 0], ones, emission.means, spreads_of(emission))

    def log_likelihood(self, emission: Gaussian, tally: Moments) -> float:
        scatter, matrices = tally.scatter_about(emission.means), emission.covariances
        if matrices is None:
            costs = tally.weights * np.log(emission.variances) + scatter / emission.variances
        else:
            distances = np.trace(np.linalg.solve(matrices, scatter), axis1=1, axis2=2)
            costs = tally.weights[:, 0] * np.linalg.slogdet(matrices)[1] + distances
        return -0.5 * float(costs.sum())

    def centres(self, emission: Gaussian) -> Floats:
        return np.hstack([emission.means, emission.variances])

    def reordered(self, emission: Gaussian, order: Integers) -> Gaussian:
        return gaussian_of(emission.means[order], spreads_of(emission)[order], emission.features)

    def constrained(self, emission: Gaussian, rules: Rules) -> Gaussian:
        if "variances" in rules.frozen:
            return emission
        shaped = emission
        if rules.covariance in ("diagonal", "spherical"):
            shaped = gaussian_of(emission.means, emission.variances, emission.features)
        elif rules.covariance and emission.covariances is None:
            matrices = emission.variances[:, :, None] * np.eye(emission.width)
            shaped = gaussian_of(emission.means, matrices, emission.features)
        allowed = self.estimate(shaped, self.pseudo_counts(shaped), replace(rules, least_count=0.0))
        return emission if np.array_equal(spreads_of(allowed), spreads_of(emission)) else allowed


GAUSSIAN = GaussianEstimator()


def mixture_of(
    weights: Floats, components: Gaussian, features: Sequence[str] | None
) -> GaussianMixture:
    means = components.means.reshape(*weights.shape, -1)
    spreads = spreads_of(components).reshape(*weights.shape, *spreads_of(components).shape[1:])
    if components.covariances is None:
        return GaussianMixture(weights, means, spreads, features=features)
    return GaussianMixture(weights, means, covariances=spreads, features=features)


class MixtureEstimator(Estimator[GaussianMixture]):
    """The tally is the moments of all components."""

    def gather(self, emission: GaussianMixture, encoded: Encoded, weights: Floats) -> Moments:
        components, log_weights = emission.components, log_of(emission.weights)
        size = max(_SHARES_AT_ONCE // components.n_states, 1024)
        shares = zero_weights(min(size, len(encoded)), components.n_states)
        tile = np.zeros(LANES * log_weights.shape[1])
        tally = self.pseudo_counts(emission) * 0.0
        for offset in range(0, len(encoded), size):
            values = encoded[offset : offset + size]
            logs, part = components.log_likelihoods(values), shares[: len(values)]
            share_weights(LAYOUT, logs, log_weights, weights[offset:], tile, part)
            moments = GAUSSIAN.gather(components, values, part)
            if np.isnan(values).any():
                seen = part[~np.isnan(values).all(axis=1), : components.n_states]
                moments = replace(moments, counts=seen.sum(axis=0))
            tally += moments
        return tally

    def estimate(self, emission: GaussianMixture, tally: Moments, rules: Rules) -> GaussianMixture:
        weights = emission.weights
        if "weights" not in rules.frozen:
            counts = tally.counts.reshape(weights.shape)
            weights = updated_rows(weights, counts, rules.smoothing.emission, rules)
        components = GAUSSIAN.estimate(emission.components, tally, rules)
        return mixture_of(weights, components, emission.features)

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
        return mixture_of(emission.weights.ravel()[places], components, emission.features)

    def constrained(self, emission: GaussianMixture, rules: Rules) -> GaussianMixture:
        components = GAUSSIAN.constrained(emission.components, rules)
        if components is emission.components:
            return emission
        return mixture_of(emission.weights, components, emission.features)
