"""Gaussian readings that depend on regressors: their log-likelihoods, and drawing them in turn."""

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import Layout, fma, load, maximum, splat, store, width
from streamhmm.kernels.views import floats

#: A state whose readings grow without end stops here, where they can still be squared.
_LARGEST_DRAW = 1e100


@inline
def linear_row(
    layout: Layout, packed: Floats, size: int, n: int, x: Floats, out: Floats, start: int
) -> None:
    """One row's log-likelihoods, from `out[start]` on. They are 0 if anything in it is missing.

    A state has `size` packed numbers: the log normaliser, and then for each whitened residual a
    factor for each of `x`, and a constant.
    """
    lanes, complete = width(layout), True
    for column in range(len(x)):
        complete &= x[column] == x[column]
    for first in range(0, n, lanes):
        cost = splat(layout, 0.0)
        if complete:
            at, end = first * size, (first + lanes) * size
            cost = load(layout, packed, at)
            at += lanes
            while at < end:
                z = load(layout, packed, at + len(x) * lanes)
                for column in range(len(x)):
                    z = fma(load(layout, packed, at + column * lanes), x[column], z)
                cost = fma(z, z, cost)
                at += (len(x) + 1) * lanes
        # Overflow can give inf - inf, and `maximum` turns that NaN into -inf.
        store(out, start + first, maximum(splat(layout, 0.0) - cost, -np.inf))


@kernel
def linear_gaussian(layout: Layout, packed: Floats, n: int, xs: Floats, out: Floats) -> None:
    lanes, columns = width(layout), xs.shape[1]
    size = len(packed) // ((n + lanes - 1) // lanes * lanes)
    for t in range(len(xs)):
        linear_row(layout, packed, size, n, floats(xs, t * columns, columns), out, t * n)


@kernel
def subtract_regressors(slopes: Floats, centres: Floats, values: Floats, out: Floats) -> None:
    """`values` has the readings and then their regressors, and `slopes` a row for each reading."""
    emitted, regressors = slopes.shape
    for t in range(len(values)):
        for feature in range(emitted):
            total = 0.0
            for column in range(regressors):
                total += slopes[feature, column] * values[t, emitted + column]
            out[t, feature] = values[t, feature] - total - centres[feature]


@kernel
def run_recursion(slopes: Floats, path: Integers, inputs: Floats, values: Floats) -> None:
    """Adds its regressors' terms to each step's row of `values`, whose first rows are the past."""
    order, features, given = len(values) - len(path), values.shape[1], inputs.shape[1]
    for t in range(len(path)):
        for feature in range(features):
            own, total = slopes[path[t], feature], values[order + t, feature]
            for column in range(given):
                total += own[column] * inputs[t, column]
            for lag in range(order):
                for other in range(features):
                    total += (
                        own[given + lag * features + other] * values[order + t - 1 - lag, other]
                    )
            values[order + t, feature] = min(max(total, -_LARGEST_DRAW), _LARGEST_DRAW)
