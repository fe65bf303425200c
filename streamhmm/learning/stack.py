"""Several dense models held as one, so that an EM pass over them all costs Python's share once."""

from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import estimator_of
from streamhmm.emissions.moments import zero_weights
from streamhmm.emissions.rules import Rules
from streamhmm.kernels.allocation import aligned_zeros
from streamhmm.kernels.densities import LANES, LAYOUT
from streamhmm.kernels.heats import smooth_side_by_side
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.labels import UNLABELLED
from streamhmm.model import Emission


class Stack(NamedTuple):
    #: State i of model r is its state r * N + i.
    emission: Emission
    #: (models, N + 1, N): the transitions, and then the start.
    chains: Floats

    def only(self, models: Any) -> "Stack":
        states = np.arange(self.emission.n_states).reshape(len(self.chains), -1)[models]
        emission = estimator_of(self.emission).reordered(self.emission, states.ravel())
        return Stack(emission, self.chains[models])

    def expect(self, corpus: Corpus) -> tuple[Floats, Floats, Floats]:
        """Each model's log-likelihood, the padded posteriors, and counts shaped like `chains`."""
        count, _, n = self.chains.shape
        steps, groups = len(corpus.encoded), -(-count // LANES)
        logs = np.ascontiguousarray(self.emission.log_likelihoods(corpus.encoded))
        if corpus.known is not None:
            known = corpus.known[:, None]
            logs[np.tile((known != UNLABELLED) & (known != np.arange(n)), count)] = -np.inf
        lanes = self.chains.take(np.arange(groups * LANES).reshape(groups, LANES), 0, mode="clip")
        chains = np.ascontiguousarray(lanes.transpose(0, 2, 3, 1))
        work = aligned_zeros(2 * steps * n * LANES).reshape(2, steps, n, LANES)
        weights, scores = zero_weights(steps, count * n), np.empty((groups, 2, LANES))
        found = np.zeros_like(chains)
        smooth_side_by_side(LAYOUT, logs, corpus.bounds, chains, work, weights, found, scores)
        counts = found.transpose(0, 3, 1, 2).reshape(-1, n + 1, n)[:count]
        counts[:, n] = weights[corpus.firsts, : count * n].sum(axis=0).reshape(count, n)
        return (scores[:, 0] + np.log(scores[:, 1])).ravel()[:count], weights, counts

    def updated(self, rows: Encoded, weights: Floats, counts: Floats, rules: Rules) -> "Stack":
        estimator, rules = estimator_of(self.emission), rules._replace(models=len(counts))
        tally = estimator.gather(self.emission, rows, weights)
        counts = counts + rules.smoothing.transitions
        emission = estimator.estimate(self.emission, tally, rules)
        return Stack(emission, counts / counts.sum(axis=2, keepdims=True))


def stacked_states(paths: Integers, n: int) -> Integers:
    """The states of a stack that each model's path, a row of `paths`, goes through."""
    return np.where(paths == UNLABELLED, UNLABELLED, paths + n * np.arange(len(paths))[:, None])
