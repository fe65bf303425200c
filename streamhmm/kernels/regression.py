"""Gaussian readings that depend on regressors: weighing, drawing and fitting them."""

import math

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.estimates import solve_normal
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import Layout, fma, load, maximum, splat, store, width
from streamhmm.kernels.views import floats, row_of

#: A state whose readings grow without end stops here, where they can still be squared.
_LARGEST_DRAW = 1e100
#: A regressor that varies by less than this share of its size is constant but for rounding.
_LEAST_VARIATION = 1e-11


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
    if n <= lanes and columns == 2 and size == 4:  # One regressor: constants remove the loops.
        for t in range(len(xs)):
            linear_row(layout, packed, 4, 1, floats(xs, t * 2, 2), out, t * n)
        return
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


@kernel
def blank_incomplete(values: Floats) -> None:
    """Where any cell of a row is missing, makes all of them so."""
    cells, columns = floats(values, 0, values.size), values.shape[1]
    for cell in range(len(cells)):
        if cells[cell] != cells[cell]:
            row = row_of(values, cell // columns)
            for column in range(columns):
                row[column] = np.nan


@kernel
def point_near(values: Floats, slopes: Floats, intercepts: Floats, centres: Floats) -> None:
    """For each state: the readings that it expects of some regressors in the data, then those."""
    n, emitted, regressors = slopes.shape
    for column in range(emitted, emitted + regressors):
        near = -np.inf
        for t in range(0, len(values), len(values) // 16 + 1):
            near = values[t, column] if values[t, column] > near else near
        for state in range(n):
            centres[state, column] = near if near > -np.inf else 0.0
    for state in range(n):
        for feature in range(emitted):
            centres[state, feature] = intercepts[state, feature]
            for k in range(regressors):
                centres[state, feature] += slopes[state, feature, k] * centres[state, emitted + k]


@kernel
def improve_slopes(
    counts: Floats,
    means: Floats,
    scatter: Floats,
    least: float,
    current: Floats,
    system: Floats,
    slopes: Floats,
) -> None:
    """See `best_slopes`. `system` is scratch, (regressors + 1, regressors + readings)."""
    n, emitted, regressors = slopes.shape
    varies = row_of(system, regressors)
    for state in range(n):
        for k in range(regressors if counts[state] > least else 0):
            among = floats(scatter[state], (emitted + k) * scatter.shape[2] + emitted, regressors)
            rounding = _LEAST_VARIATION * abs(means[state, emitted + k]) * math.sqrt(counts[state])
            varies[k] = math.sqrt(max(among[k], 0.0)) > rounding
            for other in range(regressors):
                system[k, other] = among[other]
            for feature in range(emitted):
                lacking = scatter[state, feature, emitted + k]
                for other in range(regressors):
                    lacking -= current[state, feature, other] * among[other]
                system[k, regressors + feature] = lacking
        if counts[state] > least:
            solve_normal(system, regressors, varies)
        for feature in range(emitted):
            for k in range(regressors):
                step = system[k, regressors + feature] if counts[state] > least else 0.0
                slopes[state, feature, k] = current[state, feature, k] + step + 0.0


@inline
def _less_regressors(slopes: Floats, values: Floats, feature: int) -> float:
    """`slopes` are one feature's, and `values` has a number for each reading and regressor."""
    left, emitted = values[feature], len(values) - len(slopes)
    for k in range(len(slopes)):
        left -= slopes[k] * values[emitted + k]
    return float(left)


@kernel
def take_out_regressors(
    slopes: Floats, means: Floats, scatter: Floats, mapped: Floats, centres: Floats, left: Floats
) -> None:
    """See `unexplained`. `mapped` is scratch, as long as a row of `means`."""
    n, emitted, _ = slopes.shape
    cells, crossed = floats(left, 0, left.size), left.size > centres.size
    for state in range(n):
        for feature in range(emitted):
            own, place = slopes[state, feature], state * emitted + feature
            centres[state, feature] = _less_regressors(own, means[state], feature)
            for column in range(len(mapped)):
                mapped[column] = _less_regressors(own, scatter[state, column], feature)
            for other in range(0 if crossed else feature, emitted if crossed else feature + 1):
                product = _less_regressors(slopes[state, other], mapped, other)
                cells[place * emitted + other if crossed else place] = product
