"""Weighted means and spreads, kept about the means so that a large offset costs no precision."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.kernels.lanes import Layout
from streamhmm.kernels.statistics import add_moments, add_wide_moments

_LAYOUTS = [Layout(width, single=False) for width in (8, 2)]


def layout_for(weights: Floats) -> Layout:
    return next(layout for layout in _LAYOUTS if weights.shape[1] % layout.width == 0)


def zero_weights(steps: int, n_states: int) -> Floats:
    """A table of weights that is padded as the kernels need."""
    return np.zeros((steps, _LAYOUTS[0 if n_states > 6 else 1].padded(n_states)))


@dataclass(frozen=True)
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

    def products(self, gaps: Floats, weights: Floats) -> Floats:
        """The weighted squares of `gaps`, in the shape of `scatter`."""
        weighted = gaps * weights
        return weighted * gaps if self.scatter.ndim == 2 else weighted[:, :, None] * gaps[:, None]

    def scatter_about(self, centres: Floats) -> Floats:
        return self.scatter + self.products(self.means - centres, self.weights)


def bounded(moments: Moments) -> Moments:
    if not (np.abs(moments.scatter) < 1e300).all():
        raise ModelError("the readings are too large to train on; rescale them")
    return moments


def ratio(numerators: Floats, denominators: Floats) -> Floats:
    """Zero where there is nothing to divide by."""
    return numerators / np.where(denominators > 0, denominators, np.inf)


def feature_sums(values: Floats, weights: Floats, centres: Floats, pairs: Integers) -> Floats:
    """(3, N, pairs): see `add_moments`."""
    (n, width), padded = centres.shape, weights.shape[1]
    wide = _LAYOUTS[0]
    # With few states the features fill a vector better. The last rows are left to the other
    # kernel, since a vector would run past them.
    by_features = len(pairs) == width and n <= 4 <= width
    taken = max(len(values) - wide.width, 0) if by_features else 0
    by_feature = np.zeros((width, padded))
    by_feature[:, :n] = centres.T
    sums = np.zeros((3, len(pairs), padded))
    add_moments(layout_for(weights), values[taken:], weights[taken:], by_feature, pairs, sums)
    found = sums[:, :, :n].swapaxes(1, 2)
    if taken:
        by_state = np.zeros((n, wide.padded(width)))
        by_state[:, :width] = centres
        more = np.zeros((3, *by_state.shape))
        add_wide_moments(wide, values, weights[:taken], by_state, more)
        found += more[:, :, :width]
    return found


def feature_totals(values: Floats, weights: Floats, n_states: int) -> Floats:
    """(2, N, D): the weight of the steps that have each feature, and its weighted sum."""
    width = values.shape[1]
    pairs = feature_pairs(width, False)
    return feature_sums(values, weights, np.zeros((n_states, width)), pairs)[:2]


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
    completed = [_completed(centres, covariances, values[rows], weights[rows]) for rows in partial]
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
    width = values.shape[1]
    pairs = feature_pairs(width, crossed)
    counts, linear, products = feature_sums(values, weights, centres, pairs)
    counts, linear = counts[:, :width], linear[:, :width]
    shift = ratio(linear, counts)
    first, second = pairs.T
    scatter = products - linear[:, first] * shift[:, second]
    if crossed:
        cells, scatter = scatter, np.empty((len(centres), width, width))
        scatter[:, first, second] = scatter[:, second, first] = cells
    return Moments(counts.max(axis=1), counts, centres + shift, scatter)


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
