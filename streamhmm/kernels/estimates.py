"""The parts of EM's update that families share. On arrays this small, NumPy's calls would cost
many times what the arithmetic does."""

import math

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.jit import brief_kernel, kernel, routine
from streamhmm.kernels.views import floats, row_of

#: Of an unknown's own variation: if the others explain all but this, it is one of their echoes.
_LEAST_PIVOT = 1e-12


@brief_kernel
def estimate_rows(
    current: Floats,
    counts: Floats,
    rows: Integers,
    smoothing: float,
    least: float,
    totals: Floats,
    out: Floats,
) -> None:
    """See `updated_rows`. `rows` may be empty. `totals` is scratch: two cells for each row."""
    old, seen, new = (
        floats(current, 0, out.size),
        floats(counts, 0, out.size),
        floats(out, 0, out.size),
    )
    length = 1 if len(rows) else out.shape[-1]
    for cell in range(len(totals)):
        totals[cell] = 0.0
    for run in range(len(new) // length):
        row, count, total = rows[run] if len(rows) else run, 0.0, 0.0
        for cell in range(run * length, (run + 1) * length):
            new[cell] = seen[cell] + smoothing if old[cell] > 0 else 0.0
            count, total = count + (seen[cell] if old[cell] > 0 else 0.0), total + new[cell]
        totals[2 * row] += count
        totals[2 * row + 1] += total
    for run in range(len(new) // length):
        row = rows[run] if len(rows) else run
        count, total = totals[2 * row], totals[2 * row + 1]
        for cell in range(run * length, (run + 1) * length):
            new[cell] = new[cell] / total if count > least and total > 0 else old[cell]


@brief_kernel
def keep_unfit(
    found: Floats, current: Floats, limits: Floats, weights: Floats, least: float
) -> None:
    """`found` is (parameters, N, D). A state's feature gets all of `current` back if it has no more
    than the `least` weight, or if any estimate lies outside its row of `limits`."""
    for state in range(found.shape[1]):
        for feature in range(found.shape[2]):
            fits = weights[state, feature] > least
            for name in range(len(found)):
                fits &= limits[name, 0] <= found[name, state, feature] <= limits[name, 1]
            for name in range(len(found)):
                cell = name, state, feature
                found[cell] = found[cell] + 0.0 if fits else current[cell]


@brief_kernel
def take_visited(
    found: Floats, current: Floats, weights: Floats, least: float, out: Floats
) -> None:
    """`found` where there is more than the `least` weight, and `current` elsewhere."""
    for state in range(out.shape[0]):
        for at in range(out.shape[1]):
            visited = weights[state, at] > least
            out[state, at] = found[state, at] + 0.0 if visited else current[state, at]


@brief_kernel
def estimate_variances(
    scatter: Floats, current: Floats, weights: Floats, least: float, floors: Floats, out: Floats
) -> bool:
    """As `take_visited`, and none below its feature's floor. False if any is too large."""
    fits = True
    for state in range(out.shape[0]):
        for at in range(out.shape[1]):
            weight = weights[state, at]
            variance = scatter[state, at] / weight if weight > least else current[state, at]
            out[state, at] = floors[at] if variance < floors[at] else variance
            fits &= out[state, at] <= 1e300
    return fits


@kernel
def centre_moments(
    sums: Floats,
    centres: Floats,
    pairs: Integers,
    counts: Floats,
    weights: Floats,
    means: Floats,
    scatter: Floats,
) -> None:
    """From the `sums` and `centres` of `add_moments` to the arrays of `Moments`."""
    n, features = means.shape
    cells, crossed = floats(scatter, 0, scatter.size), scatter.size > means.size
    for state in range(n):
        counts[state] = 0.0
        for feature in range(features):
            weights[state, feature] = weight = sums[0, feature, state]
            means[state, feature] = sums[1, feature, state] / weight if weight > 0 else 0.0
            counts[state] = max(counts[state], weight)
        for k in range(len(pairs)):
            a, b = pairs[k, 0], pairs[k, 1]
            about_means = sums[2, k, state] - sums[1, a, state] * means[state, b]
            if crossed:
                cells[(state * features + a) * features + b] = about_means
                cells[(state * features + b) * features + a] = about_means
            else:
                cells[state * features + a] = about_means
        for feature in range(features):
            means[state, feature] += centres[feature, state]


@brief_kernel
def is_within(values: Floats, limit: float) -> bool:
    """Whether all are nearer to 0 than `limit`, and none is NaN."""
    within = True
    for value in floats(values, 0, values.size):
        within &= abs(value) < limit
    return within


@routine
def solve_normal(system: Floats, size: int, units: Floats) -> None:
    """Solves the normal equations of least squares in the first `size` rows and columns of
    `system`, for the right sides in its later columns, which take the answers.

    An unknown is 0 if its unit is, or if the others leave nothing of it. `units` is spoilt.
    """
    columns = system.shape[1]
    for k in range(size):
        units[k] = 1 / math.sqrt(system[k, k]) if units[k] > 0 and system[k, k] > 0 else 0.0
    for _ in range(size):
        pivot, largest = -1, _LEAST_PIVOT
        for k in range(size):
            left = system[k, k] * units[k] * units[k]
            if units[k] > 0 and left > largest * (1 + 1e-9):
                pivot, largest = k, left
        if pivot < 0:
            break
        own, divisor, units[pivot] = row_of(system, pivot), system[pivot, pivot], -1.0
        for column in range(columns):
            own[column] /= divisor
        for k in range(size):
            if k != pivot and units[k] != 0:
                row, factor = row_of(system, k), system[k, pivot]
                for column in range(columns):
                    row[column] -= factor * own[column]
    for k in range(size):
        for column in range(size, size if units[k] < 0 else columns):
            system[k, column] = 0.0


@brief_kernel
def describe_sorted(column: Floats, found: Floats, feature: int) -> bool:
    """See `locate`. NaN comes last in `column`. False if it has no two values that differ."""
    count = len(column)
    while count and column[count - 1] != column[count - 1]:
        count -= 1
    if not count:
        return False
    tail = max(count // 50, 1 if count > 10 else 0)
    tail = tail if column[tail] < column[count - 1 - tail] else 0
    span = step = column[count - 1 - tail] - column[tail]
    for index in range(1, count):
        gap = column[index] - column[index - 1]
        step = min(step, gap if gap > 0 else np.inf)
    found[0, feature] = column[count // 2]
    found[1, feature], found[2, feature] = min(span / 4, 1e140), min(step, 1e140)
    return bool(span > 0)
