"""Forward-backward for many small dense models at once, a model in each lane.

It only screens the starts of EM, so it is plain scaling with a floor under every likelihood, and
needs transitions that are not zero. The starts that win go on through `sweeps`, which is exact.
"""

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.evidence import LEAST_LOG_LIKELIHOOD, LN2, split_exp
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import (
    Layout,
    exponent,
    fma,
    load,
    mantissa,
    maximum,
    power_of_two,
    splat,
    store,
    width,
)

#: Of a log-likelihood below the step's best, so that no product is subnormal.
_LEAST_RELATIVE = -200.0


@inline
def _weigh(layout: Layout, logs: Floats, column: int, evidence: Floats, score: Floats) -> None:
    """Each step's likelihoods over their largest, whose logarithms add up in `score`."""
    steps, n, lanes = evidence.shape
    for t in range(steps):
        for lane in range(lanes):
            first = min(column + lane * n, logs.shape[1] - n)  # Spare lanes repeat the last model.
            for i in range(n):
                evidence[t, i, lane] = logs[t, first + i]
    peaks = splat(layout, 0.0)
    for t in range(steps):
        peak = splat(layout, LEAST_LOG_LIKELIHOOD)
        for i in range(t * n, t * n + n):
            peak = maximum(peak, load(layout, evidence, i * lanes))
        for i in range(t * n, t * n + n):
            relative = maximum(load(layout, evidence, i * lanes) - peak, _LEAST_RELATIVE)
            factor, power = split_exp(relative)
            store(evidence, i * lanes, factor * power_of_two(power))
        peaks = peaks + peak
    store(score, 0, peaks)


@inline
def _forward(
    layout: Layout, chain: Floats, bounds: Integers, evidence: Floats, alpha: Floats, score: Floats
) -> None:
    """Leaves each step's evidence divided by that step's probability."""
    _, n, lanes = evidence.shape
    product, power = splat(layout, 1.0), splat(layout, 0.0)
    for sequence in range(len(bounds) - 1):
        for t in range(bounds[sequence], bounds[sequence + 1]):
            total = splat(layout, 0.0)
            for j in range(n):
                if t == bounds[sequence]:
                    predicted = load(layout, chain, (n * n + j) * lanes)
                else:
                    predicted = splat(layout, 0.0)
                    for i in range(n):
                        before = load(layout, alpha, (t * n - n + i) * lanes)
                        predicted = fma(before, load(layout, chain, (i * n + j) * lanes), predicted)
                joint = predicted * load(layout, evidence, (t * n + j) * lanes)
                store(alpha, (t * n + j) * lanes, joint)
                total = total + joint
            inverse = splat(layout, 1.0) / total
            for j in range(t * n, t * n + n):
                store(alpha, j * lanes, load(layout, alpha, j * lanes) * inverse)
                store(evidence, j * lanes, load(layout, evidence, j * lanes) * inverse)
            product = product * total
            product, power = mantissa(product), power + exponent(product)
    store(score, 0, fma(power, LN2, load(layout, score, 0)))
    store(score, lanes, product)


@inline
def _backward(
    layout: Layout, chain: Floats, bounds: Integers, evidence: Floats, alpha: Floats, counts: Floats
) -> None:
    """Turns `alpha` into the posteriors, and `evidence` into its product with beta."""
    _, n, lanes = evidence.shape
    for sequence in range(len(bounds) - 1):
        for t in range(bounds[sequence + 1] - 2, bounds[sequence] - 1, -1):
            for i in range(n):
                here = (t * n + i) * lanes
                filtered, beta = load(layout, alpha, here), splat(layout, 0.0)
                for j in range(n):
                    edge = (i * n + j) * lanes
                    onward = load(layout, evidence, (t * n + n + j) * lanes)
                    onward = onward * load(layout, chain, edge)
                    store(counts, edge, fma(filtered, onward, load(layout, counts, edge)))
                    beta = beta + onward
                store(alpha, here, filtered * beta)
                store(evidence, here, load(layout, evidence, here) * beta)


@kernel
def smooth_side_by_side(
    layout: Layout,
    logs: Floats,
    bounds: Integers,
    chains: Floats,
    work: Floats,
    weights: Floats,
    counts: Floats,
    scores: Floats,
) -> None:
    """`logs` is (T, models * N), and `weights` takes the posteriors in the same order.

    The last axis of the rest is the lanes, and the first a group of models. `chains` is
    (groups, N + 1, N, lanes): the transitions and then the start. Expected transitions are added
    to `counts`, which has that shape. `work` is (2, T, N, lanes). A model's log-likelihood is the
    first of its two `scores` plus the logarithm of the second.
    """
    evidence, alpha = work[0], work[1]
    n, lanes = evidence.shape[1], width(layout)
    for group in range(len(chains)):
        column = group * lanes * n
        _weigh(layout, logs, column, evidence, scores[group])
        _forward(layout, chains[group], bounds, evidence, alpha, scores[group])
        _backward(layout, chains[group], bounds, evidence, alpha, counts[group])
        for t in range(len(logs)):
            for lane in range(min(lanes, (logs.shape[1] - column) // n)):
                for i in range(n):
                    weights[t, column + lane * n + i] = alpha[t, i, lane]
