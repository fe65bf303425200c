"""Robust scales and k-means, from which estimators make their starting guesses."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from streamhmm.base.arrays import Floats, Integers
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.moments import ratio
from streamhmm.kernels.estimates import describe_sorted

_SAMPLED_RUNS, _RUN_LENGTH = 128, 128
_SAMPLED_TO_LOCATE = 1024
_LLOYD_STEPS = 8
_FLOOR_OF_SPREAD = 1e-6
#: With only a few distinct values, the step between them says little about their rounding.
_MOST_FLOOR_OF_SPREAD = 1e-2
_LEAST_VARIANCE = 1e-300


def sample_of(encoded: Encoded) -> Encoded:
    """Runs of steps from all over the data."""
    if len(encoded) <= _SAMPLED_RUNS * _RUN_LENGTH:
        return encoded
    firsts = np.linspace(0, len(encoded) - _RUN_LENGTH, _SAMPLED_RUNS).astype(np.int64)
    return encoded.take((firsts[:, None] + np.arange(_RUN_LENGTH)).ravel(), axis=0)


def locate(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Each feature's median, its spread, and the least step between its values.

    A few wild readings change none of them. The last two are 0 for a constant feature.
    """
    found = np.zeros((3, values.shape[1]))
    for feature in range(values.shape[1]):
        for column in (
            values[:: len(values) // _SAMPLED_TO_LOCATE | 1, feature],
            values[:, feature],
        ):
            (ordered := column.copy()).sort()
            if describe_sorted(ordered, found, feature):
                break
    return found[0], found[1], found[2]


def default_floor(values: Floats) -> Floats:
    """A millionth of each feature's variance, or the variance of its rounding if that is more."""
    floors = []
    for median, spread, step in zip(*map(np.ndarray.tolist, locate(values)), strict=True):
        scale = min(spread or abs(median) or 1.0, 1e140)
        rounding = min(step**2 / 12, _MOST_FLOOR_OF_SPREAD * spread**2)
        floors.append(max(_FLOOR_OF_SPREAD * scale**2, rounding, _LEAST_VARIANCE))
    return np.array(floors)


def standardised(values: Floats) -> Floats:
    medians, spreads, _ = locate(values)
    offsets = np.clip(np.nan_to_num(values - medians), -10 * spreads, 10 * spreads)
    return ratio(offsets, spreads)


def window_size(sizes: Sequence[int], restart: int, steps: int, n_states: int) -> int:
    """How many steps this restart clusters as one. Restarts take the `sizes` in turn.

    Long windows find states that differ in spread or in the mix of symbols, and single steps find
    states that change quickly.
    """
    return max(1, min(sizes[restart % len(sizes)], steps // (4 * n_states)))


def window_means(points: Floats, window: int) -> Floats:
    firsts = np.arange(0, len(points), window)
    return np.add.reduceat(points, firsts) / np.diff(firsts, append=len(points))[:, None]


def cluster_windows(
    points: Floats, window: int, count: int, restart: int, rng: Generator
) -> Integers:
    """The cluster of each step, from a point for each window."""
    # Settled clusters are much alike, so later restarts stay nearer to their random seeds.
    steps = _LLOYD_STEPS if restart < 2 else int(rng.integers(3))
    return np.repeat(cluster(points, count, rng, steps), window)


def cluster(points: Floats, count: int, rng: Generator, steps: int = _LLOYD_STEPS) -> Integers:
    """The cluster of each point, by k-means from k-means++ seeds."""
    columns = np.ascontiguousarray(points.T)
    nearest = np.full(len(points), np.inf)
    owners = np.zeros(len(points), np.int64)

    def claim(index: int, centre: Floats) -> None:
        distances = ((columns - centre[:, None]) ** 2).sum(axis=0)
        owners[distances < nearest] = index
        np.minimum(nearest, distances, out=nearest)

    for index in range(count):
        total = nearest.sum()
        chances = nearest / total if 0 < total < np.inf else None
        claim(index, points[rng.choice(len(points), p=chances)])
    for _ in range(steps):
        sizes = np.bincount(owners, minlength=count)
        sums = np.column_stack([np.bincount(owners, column, count) for column in columns])
        nearest[:] = np.inf
        for index in np.flatnonzero(sizes).tolist():
            claim(index, sums[index] / sizes[index])
    return owners
