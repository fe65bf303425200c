"""Weighted sums over a sequence, from which training estimates emissions.

`weights` is (T, P): a column a state, padded so that P is a multiple of the layout's width.
"""

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.densities import weigh_components
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import Lanes, Layout, fma, load, splat, store, where_above, width
from streamhmm.kernels.steps import load_steps, store_column
from streamhmm.kernels.views import RowIndices

# Products of smaller weights would be subnormal, which processors handle very slowly.
NEGLIGIBLE = 1e-150
# Steps that stay in the first-level cache while every feature and state visits them.
BLOCK = 64


@kernel
def add_symbol_counts(layout: Layout, symbols: RowIndices, weights: Floats, counts: Floats) -> None:
    """Adds each step's weights to its symbol's row of `counts` (M + 1, P)."""
    padded = weights.shape[1]
    for t in range(len(symbols)):
        row = symbols[t] * padded
        for first in range(0, padded, width(layout)):
            weight = load(layout, weights, t * padded + first)
            store(counts, row + first, load(layout, counts, row + first) + weight)


@inline
def _add_sums(
    layout: Layout, sums: Floats, place: int, count: Lanes, linear: Lanes, product: Lanes
) -> None:
    plane = sums.shape[1] * sums.shape[2]
    store(sums, place, load(layout, sums, place) + count)
    store(sums, place + plane, load(layout, sums, place + plane) + linear)
    store(sums, place + 2 * plane, load(layout, sums, place + 2 * plane) + product)


@kernel
def add_moments(
    layout: Layout, values: Floats, weights: Floats, centres: Floats, pairs: Integers, sums: Floats
) -> None:
    """For each pair (a, b) of features, adds the sums of w, w da and w da db to `sums` (3, K, P).

    da is feature a less its row of `centres` (D, P). Steps that lack a or b are left out.
    """
    steps, padded = weights.shape
    for begin in range(0, steps, BLOCK):
        for k in range(len(pairs)):
            a, b = pairs[k, 0], pairs[k, 1]
            for first in range(0, padded, width(layout)):
                centre_a = load(layout, centres, a * padded + first)
                centre_b = load(layout, centres, b * padded + first)
                count = linear = product = splat(layout, 0.0)
                for t in range(begin, min(begin + BLOCK, steps)):
                    x, y = values[t, a], values[t, b]
                    if x == x and y == y:
                        weight = load(layout, weights, t * padded + first)
                        weight = where_above(weight, NEGLIGIBLE, weight, 0.0)
                        weighted = weight * (splat(layout, x) - centre_a)
                        count = count + weight
                        linear = linear + weighted
                        product = fma(weighted, splat(layout, y) - centre_b, product)
                _add_sums(layout, sums, k * padded + first, count, linear, product)


@kernel
def add_wide_moments(
    layout: Layout, values: Floats, weights: Floats, centres: Floats, sums: Floats
) -> None:
    """`add_moments` of each feature with itself, for few states: the lanes hold features.

    `centres` is (N, D) and `sums` (3, N, D), with D padded. Lanes past a row's end gather rubbish,
    and `values` must have rows to spare for them beyond those of `weights`.
    """
    n, features = centres.shape[0], values.shape[1]
    padded = sums.shape[2]
    for begin in range(0, len(weights), BLOCK):
        for state in range(n):
            for first in range(0, padded, width(layout)):
                place = state * padded + first
                centre = load(layout, centres, place)
                count = linear = square = splat(layout, 0.0)
                for t in range(begin, min(begin + BLOCK, len(weights))):
                    x = load(layout, values, t * features + first)
                    given = weights[t, state]
                    weight = where_above(x, -1e308, given if given > NEGLIGIBLE else 0.0, 0.0)
                    offset = where_above(x, -1e308, x - centre, 0.0)
                    count = count + weight
                    linear = fma(weight, offset, linear)
                    square = fma(weight * offset, offset, square)
                _add_sums(layout, sums, place, count, linear, square)


@kernel
def share_weights(
    layout: Layout, logs: Floats, log_weights: Floats, weights: Floats, tile: Floats, out: Floats
) -> None:
    """Divides each state's weight among its components, by how well each explains the step.

    `logs` is (T, N * K), and `out` the same with padding and with a vector of rows to spare.
    `tile` is scratch: a vector for each component.
    """
    (n, components), lanes, stride = log_weights.shape, width(layout), out.shape[1]
    for begin in range(0, len(logs), lanes):
        for state in range(n):
            column = state * components
            for k in range(components):
                own = load_steps(layout, logs, begin, column + k)
                store(tile, k * lanes, own + log_weights[state, k])
            total = weigh_components(layout, tile, components)[1]
            share = load_steps(layout, weights, begin, state) / total
            for k in range(components):
                store_column(
                    out, begin * stride + column + k, stride, load(layout, tile, k * lanes) * share
                )
