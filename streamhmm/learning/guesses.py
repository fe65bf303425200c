"""First guesses for EM: cluster the data, then count as though the clusters were labels."""

from dataclasses import replace

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.emissions.emission import Encoded
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.gaussian_estimators import GAUSSIAN, locate, mixture_of
from streamhmm.learning.moments import ratio
from streamhmm.learning.rules import Rules, Smoothing
from streamhmm.learning.statistics import counted, pseudo_statistics
from streamhmm.learning.update import is_gaussian, update
from streamhmm.model import HMM, Categorical, Emission, GaussianMixture, Multinomial, Scores

_SAMPLED_RUNS, _RUN_LENGTH = 128, 128
_COMMONEST_SYMBOLS = 64
#: How many steps are clustered as one, by restart. Long windows find states that differ in spread
#: or in the mix of symbols, and single steps find states that change quickly.
_WINDOWS_OF_NUMBERS = (1, 8, 1, 1, 32, 1, 3)
_WINDOWS_OF_SYMBOLS = (16, 1, 64, 4, 1)
_LLOYD_STEPS = 8


def sample_of(encoded: Encoded) -> Encoded:
    """Runs of steps from all over the data."""
    if len(encoded) <= _SAMPLED_RUNS * _RUN_LENGTH:
        return encoded
    firsts = np.linspace(0, len(encoded) - _RUN_LENGTH, _SAMPLED_RUNS).astype(np.int64)
    return encoded.take((firsts[:, None] + np.arange(_RUN_LENGTH)).ravel(), axis=0)


def first_guess(
    blank: HMM, corpus: Corpus, rules: Rules, restart: int, rng: np.random.Generator
) -> HMM:
    """A model with no zeros, which differs from one restart to the next."""
    n, emission, sample = blank.n_states, blank.emission, sample_of(corpus.encoded)
    path = _guess_path(emission, sample, restart, rng)
    if isinstance(emission, GaussianMixture):
        blank = blank.replace(emission=spread_components(emission, sample, path, rules, rng))
    statistics = counted(blank, Corpus.of([sample]), path)
    # Hard clusters overstate how much the states differ, and EM is slow to leave a near-zero.
    doubt = 1.0 if emission.width else 0.3 * len(sample) / n
    statistics += replace(
        pseudo_statistics(blank) * 0.0, tally=pseudo_statistics(blank).tally * doubt
    )
    smoothing = Smoothing(0.0, (1 + 0.1 * len(sample) / n) / n, 0.0)
    guess = update(
        blank, statistics, replace(rules, smoothing=smoothing, frozen=frozenset({"start"}))
    )
    if blank.end is None:
        return guess
    ending = min((len(corpus.bounds) - 1) / len(corpus.encoded), 0.5)
    moves = guess.transitions / guess.transitions.sum(axis=1, keepdims=True)
    return guess.replace(transitions=moves * (1 - ending), end=np.full(n, ending))


def spread_components(
    mixture: GaussianMixture, values: Floats, path: Integers, rules: Rules, rng: np.random.Generator
) -> GaussianMixture:
    """Sets each state's components apart, on clusters of the readings that `path` gives it."""
    n, count = mixture.weights.shape
    samples = [sample_of(values[path == state]) for state in range(n)]
    owners = [
        state * count + cluster(_standardised(sample), count, rng)
        for state, sample in enumerate(samples)
        if len(sample)
    ]
    components = mixture.components
    for _ in range(2):  # The second pass is centred on the means that the first found.
        tally = GAUSSIAN.count(components, np.concatenate(samples), np.concatenate(owners))
        components = GAUSSIAN.estimate(components, tally, rules)
    return mixture_of(mixture.weights, components, mixture.features)


def _guess_path(
    emission: Emission, sample: Encoded, restart: int, rng: np.random.Generator
) -> Integers:
    n = emission.n_states
    if isinstance(emission, Scores):
        return np.asarray(np.nan_to_num(sample).argmax(axis=1))
    windows = _WINDOWS_OF_NUMBERS if emission.width else _WINDOWS_OF_SYMBOLS
    window = max(1, min(windows[restart % len(windows)], len(sample) // (4 * n)))
    if isinstance(emission, Categorical) and window == 1:
        # Symbols are dealt to the states, and some steps at random in case states are the more.
        path = (rng.permutation(len(emission.symbols) + 1) % n)[sample]
        return np.where(rng.random(len(path)) < 0.2, rng.integers(n, size=len(path)), path)
    points = _points(emission, sample)
    if window > 1:
        firsts = np.arange(0, len(points), window)
        sizes = np.diff(firsts, append=len(points))[:, None]
        means, squares = (np.add.reduceat(each, firsts) / sizes for each in (points, points**2))
        spreads = np.sqrt(np.maximum(squares - means**2, 0.0))
        points = np.hstack([means, spreads]) if emission.width else np.sqrt(means)
    # Settled clusters are much alike, so later restarts stay nearer to their random seeds.
    steps = _LLOYD_STEPS if restart < 2 else int(rng.integers(3))
    return np.repeat(cluster(points, n, rng, steps), window)[: len(sample)]


def _points(emission: Emission, sample: Encoded) -> Floats:
    """The observations on a scale where distance means difference."""
    if isinstance(emission, Categorical):
        commonest = np.argsort(-np.bincount(sample), kind="stable")[:_COMMONEST_SYMBOLS]
        return np.asarray(sample[:, None] == commonest, np.float64)
    if isinstance(emission, Multinomial):
        sample = ratio(sample, np.nansum(sample, axis=1, keepdims=True))
    return _standardised(sample if is_gaussian(emission) else np.sqrt(sample))


def _standardised(values: Floats) -> Floats:
    medians, spreads, _ = locate(values)
    offsets = np.clip(np.nan_to_num(values - medians), -10 * spreads, 10 * spreads)
    return ratio(offsets, spreads)


def cluster(
    points: Floats, count: int, rng: np.random.Generator, steps: int = _LLOYD_STEPS
) -> Integers:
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
        claim(
            index,
            points[rng.choice(len(points), p=nearest / total if 0 < total < np.inf else None)],
        )
    for _ in range(steps):
        sizes = np.bincount(owners, minlength=count)
        sums = np.column_stack([np.bincount(owners, column, count) for column in columns])
        nearest[:] = np.inf
        for index in np.flatnonzero(sizes).tolist():
            claim(index, sums[index] / sizes[index])
    return owners
