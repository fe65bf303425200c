"""First guesses for EM: cluster the data, then count as though the clusters were labels."""

from dataclasses import replace

import numpy as np

from streamhmm.emissions.clustering import sample_of
from streamhmm.emissions.estimator import estimator_of
from streamhmm.emissions.rules import Rules, Smoothing
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.statistics import counted, pseudo_statistics
from streamhmm.learning.update import update
from streamhmm.model import HMM


def first_guess(
    uniform: HMM, corpus: Corpus, rules: Rules, restart: int, rng: np.random.Generator
) -> HMM:
    """A model with no zeros, which differs from one restart to the next."""
    n, emission, sample = uniform.n_states, uniform.emission, sample_of(corpus.encoded)
    estimator = estimator_of(emission)
    path = estimator.guess_path(emission, sample, restart, rng)
    uniform = uniform.replace(emission=estimator.seeded(emission, sample, path, rules, rng))
    statistics = counted(uniform, Corpus.of([sample]), path)
    # Hard clusters overstate how much the states differ, and EM is slow to leave a near-zero.
    doubt = estimator.doubt(len(sample), n)
    pseudo = pseudo_statistics(uniform)
    statistics += replace(pseudo * 0.0, tally=pseudo.tally * doubt)
    smoothing = Smoothing(0.0, (1 + 0.1 * len(sample) / n) / n, 0.0)
    rules = replace(rules, smoothing=smoothing, frozen=frozenset({"start"}))
    guess = update(uniform, statistics, rules)
    if uniform.end is None:
        return guess
    ending = min((len(corpus.bounds) - 1) / len(corpus.encoded), 0.5)
    moves = guess.transitions / guess.transitions.sum(axis=1, keepdims=True)
    return guess.replace(transitions=moves * (1 - ending), end=np.full(n, ending))
