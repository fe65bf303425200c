"""Weighted means and spreads, kept about the means so that a large offset costs no precision."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.kernels.estimates import centre_moments, is_within
from streamhmm.kernels.lanes import Layout
from streamhmm.kernels.statistics import add_moments, add_wide_moments
from streamhmm.kernels.tape import assign, checked, contiguous, perform, zeros

_WIDE, _FOUR, _TWO = (Layout(width, single=False) for width in (8, 4, 2))
_LARGEST_SCATTER = 1e300


def layout_for(weights: Floats) -> Layout:
    return _TWO if weights.shape[1] % 4 else _FOUR if weights.shape[1] % 8 else _WIDE


def zero_weights(steps: int, n_states: int) -> Floats:
    """A table of weights that is padded as the kernels need."""
    return np.zeros(
        (steps, (_WIDE if n_states > 4 else _FOUR if n_states > 2 else _TWO).padded(n_states))
    )


@dataclass(slots=True)
class Moments:
    """A row for each Gaussian. They add up as the data behind them would."""

    #: (N,) expected observations.
    counts: Floats
    #: (N, D) the same for each feature, which is less where that was missing.
    weights: Floats
    means: Floats
    #: Summed squared deviations from `means`: (N, D), or (N, D, D) with the cross products.
    scatter: Floats

    def __add__(self, other: "Moments") -> "Moments":
        weights = self.weights + other.weights
        share = ratio(other.weights, weights)
        gap = other.means - self.means
        means = np.where(share > 0.5, other.means - (1 - share) * gap, self.means + share * gap)
        between = self.products(gap, self.weights * share)
        return Moments(
            self.counts + other.counts, weights, means, self.scatter + other.scatter + between
        )

    def __mul__(self, factor: float) -> "Moments":
        return Moments(
            self.counts * factor, self.weights * factor, self.means, self.scatter * factor
        )

    def arrays(self) -> tuple[Floats, ...]:
        return self.counts, self.weights, self.means, self.scatter

    def products(self, gaps: Floats, weights: Floats) -> Floats:
        """The weighted squares of `gaps`, in the shape of `scatter`."""
        weighted = gaps * weights
        return weighted * gaps if self.scatter.ndim == 2 else weighted[:, :, None] * gaps[:, None]

    def scatter_about(self, centres: Floats) -> Floats:
        return self.scatter + self.products(self.means - centres, self.weights)


def bounded(moments: Moments) -> Moments:
    if not checked(is_within, contiguous(moments.scatter), _LARGEST_SCATTER):
        raise ModelError("the readings are too large to train on; rescale them")
    return moments


def ratio(numerators: Floats, denominators: Floats) -> Floats:
    """Zero where there is nothing to divide by."""
    return numerators / np.where(denominators > 0, denominators, np.inf)


def _feature_sums(
    values: Floats, weights: Floats, centres: Floats, pairs: Integers
) -> tuple[Floats, Floats]:
    """The sums of `add_moments`, and the centres as it takes them."""
    (n, width), padded = centres.shape, weights.shape[1]
    by_feature, sums = np.zeros((width, padded)), zeros((3, len(pairs), padded))
    assign(by_feature[:, :n], centres.T)
    # With few states the features fill a vector better. The last rows are left to the other
    # kernel, since a vector would run past them.
    if len(pairs) == width and n <= 4 <= width and (taken := len(values) - _WIDE.width) > 0:
        by_state = np.zeros((n, _WIDE.padded(width)))
        assign(by_state[:, :width], centres)
        most = zeros((3, *by_state.shape))
        perform(add_wide_moments, _WIDE, values, weights[:taken], by_state, most)
        assign(sums[:, :, :n], most[:, :, :width].swapaxes(1, 2))
        values, weights = values[taken:], weights[taken:]
    perform(add_moments, layout_for(weights), values, weights, by_feature, pairs, sums)
    return sums, by_feature


def feature_totals(values: Floats, weights: Floats, n_states: int) -> Floats:
    """(2, N, D): the weight of the steps that have each feature, and its weighted sum."""
    width = values.shape[1]
    sums, _ = _feature_sums(
        values, weights, np.zeros((n_states, width)), feature_pairs(width, False)
    )
    return contiguous(sums[:2, :, :n_states].swapaxes(1, 2))


@functools.cache
def feature_pairs(width: int, crossed: bool) -> Integers:
    """Each feature with itself, and then, if `crossed`, with each before it."""
    own = np.repeat(np.arange(width), 2).reshape(-1, 2)
    return np.vstack([own, np.column_stack(np.tril_indices(width, -1))]) if crossed else own


def measure(
    centres: Floats, covariances: Floats | None, values: Floats, weights: Floats
) -> Moments:
    """The moments of `values` in each state, with what is missing filled in as EM expects it."""
    if covariances is None:
        return measure_present(values, weights, centres, crossed=False)
    partial = [alike for alike, present in incomplete_rows(values) if present.any()]
    with np.errstate(over="ignore", invalid="ignore"):
        completed = [
            _completed(centres, covariances, values[rows], weights[rows]) for rows in partial
        ]
        if partial:
            values = values.copy()
            values[np.concatenate(partial)] = np.nan
        return sum(completed, measure_present(values, weights, centres, crossed=True))


def incomplete_rows(values: Floats) -> Iterator[tuple[Integers, NDArray[np.bool_]]]:
    """Each set of rows that lack the same features, with a mask of those that they have."""
    if (missing := np.isnan(values)).any():
        rows = np.unique(np.flatnonzero(missing) // values.shape[1])
        patterns = missing[rows].view(f"V{values.shape[1]}").ravel()
        order = np.argsort(patterns, kind="stable")
        changes = np.flatnonzero(patterns[order[1:]] != patterns[order[:-1]]) + 1
        for alike in np.split(rows[order], changes):
            yield alike, ~missing[alike[0]]


def measure_present(values: Floats, weights: Floats, centres: Floats, crossed: bool) -> Moments:
    """Of the values that are there. If `crossed`, a step must have all or none."""
    shape = n, width = centres.shape
    pairs, scatter = (
        feature_pairs(width, crossed),
        np.empty((n, width, width) if crossed else shape),
    )
    arrays = np.empty(n), np.empty(shape), np.empty(shape), scatter
    perform(centre_moments, *_feature_sums(values, weights, centres, pairs), pairs, *arrays)
    return Moments(*arrays)


def _completed(centres: Floats, covariances: Floats, values: Floats, weights: Floats) -> Moments:
    """For steps that all lack the same features, which are regressed on the others."""
    present = ~np.isnan(values[0])
    seen = measure_present(
        np.ascontiguousarray(values[:, present]), weights, centres[:, present], crossed=True
    )
    with_present = covariances[:, present]
    deviations = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2)[:, present, None])
    correlations = with_present[:, :, present] / deviations / deviations.swapaxes(1, 2)
    slopes = (np.linalg.solve(correlations, with_present / deviations) / deviations).swapaxes(1, 2)
    unexplained = covariances - slopes @ with_present
    means = centres + np.einsum("nij,nj->ni", slopes, seen.means - centres[:, present])
    scatter = slopes @ seen.scatter @ slopes.swapaxes(1, 2)
    scatter += seen.counts[:, None, None] * unexplained
    return Moments(seen.counts, np.broadcast_to(seen.counts[:, None], means.shape), means, scatter)
