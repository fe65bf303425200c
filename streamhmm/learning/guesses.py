"""First guesses for EM: deal the steps to the states, then count as though those were labels."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from streamhmm.base.arrays import Integers
from streamhmm.emissions.clustering import sample_of
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import estimator_of
from streamhmm.emissions.moments import zero_weights
from streamhmm.emissions.rules import Rules, Smoothing
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.labels import UNLABELLED
from streamhmm.learning.stack import Stack, stacked_states
from streamhmm.model import Emission

#: The first few starts are all clusterings, and after them one in so many is.
_FEW, _CLUSTERED_EVERY = 10, 8
_MOST_HALVED = 64
#: A state with fewer steps than this also gets one that is like all the data.
_ENOUGH = 10
#: Keeps off zero what the sample happens to lack.
_SMOOTHING = 0.01


def first_guesses(
    emission: Emission, corpus: Corpus, rules: Rules, starts: Sequence[int], rng: Generator
) -> Stack:
    """A model with no zeros for each numbered start, from an `emission` whose states are alike."""
    n, sample, estimator = emission.n_states, sample_of(corpus.encoded), estimator_of(emission)
    paths = np.array([_dealt(emission, sample, start, rng) for start in starts])
    if corpus.known is not None:
        paths = _with_labels(paths, sample_of(corpus.known))
    count, states = len(paths), stacked_states(paths, n)
    rules = rules._replace(models=count)
    if count > 1:
        emission = estimator.reordered(emission, np.tile(np.arange(n), count))
    emission = estimator.seeded(
        emission, np.concatenate([sample] * count), states.ravel(), rules, rng
    )
    weights, dealt = zero_weights(len(sample), count * n), states != UNLABELLED
    weights[np.nonzero(dealt)[1], states[dealt]] = 1.0
    sizes = weights[:, : count * n].sum(axis=0)
    # Hard clusters overstate how much the states differ, and EM is slow to leave a near-zero.
    doubts = [estimator.doubt(int(steps), n) for steps in dealt.sum(axis=1)]
    weights[:, : count * n] += (np.repeat(doubts, n) - (sizes >= _ENOUGH)).clip(0) / len(sample)
    pairs = (states[:, :-1] * n + paths[:, 1:])[dealt[:, :-1] & dealt[:, 1:]]
    moves = np.bincount(pairs, minlength=count * n * n).reshape(count, n, n)
    moves = moves + (1 + 0.1 * sizes.reshape(count, n).mean(axis=1)[:, None, None]) / n
    counts = np.concatenate([moves, np.ones((count, 1, n))], axis=1)
    rules = rules._replace(smoothing=Smoothing(0.0, 0.0, _SMOOTHING))
    return Stack(emission, counts).updated(sample, weights, counts, rules)


def _dealt(emission: Emission, sample: Encoded, start: int, rng: Generator) -> Integers:
    """Stretches cost least, so they make up most of a large number of starts."""
    if start >= _FEW and start % _CLUSTERED_EVERY:
        return _stretches(len(sample), emission.n_states, rng)
    start = start if start < _FEW else _FEW + start // _CLUSTERED_EVERY
    if start % 2 and 2 < emission.n_states <= _MOST_HALVED:
        return _halved(emission, sample, start // 2, rng)
    return estimator_of(emission).guess_path(emission, sample, start // 2, rng)


def _halved(emission: Emission, sample: Encoded, start: int, rng: Generator) -> Integers:
    """Splits one cluster at a time on its own scale: standby differs from off beside a kettle."""
    estimator, path = estimator_of(emission), np.zeros(len(sample), np.int64)
    pair = estimator.reordered(emission, np.arange(2))
    for state in range(1, emission.n_states):
        sizes = np.bincount(path)
        steps = np.flatnonzero(path == (rng.choice(path) if start else sizes.argmax()))
        path[steps[estimator.guess_path(pair, sample[steps], start, rng) == 1]] = state
    return path


def _stretches(steps: int, n: int, rng: Generator) -> Integers:
    """Gives each state one stretch of time, which finds regimes that overlap in their values."""
    path = np.full(steps, UNLABELLED)
    # Half of the starts take single steps, which suit states that do not last.
    length = int(max(steps // n, 1) ** max(rng.uniform(-1, 1), 0))
    for state, place in enumerate(rng.choice(max(steps // length, n), n, replace=False)):
        path[place * length : (place + 1) * length] = state
    return path


def _with_labels(paths: Integers, known: Integers) -> Integers:
    """A state that has labels is known by those alone, and others by the steps that have none."""
    unnamed = ~np.isin(paths, known)
    return np.where((known == UNLABELLED) & unnamed, paths, known)
