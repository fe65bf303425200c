"""Expectation-maximisation, from one starting model or from several side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.rules import Rules
from streamhmm.learning.statistics import Statistics, expected
from streamhmm.learning.update import log_prior, update
from streamhmm.learning.workers import workers
from streamhmm.model import HMM
from streamhmm.model.inference import CANNOT_END, IMPOSSIBLE

#: Observations times states in a shard: it fits the cache, and outweighs Python's share.
_SHARD_CELLS = 1 << 17
_LEAST_SHARD = 2048
#: After these iterations, the worse half of the restarts is given up.
_HEATS = (25, 50, 100, 200)


class Step(NamedTuple):
    """Where training stands, for a progress display."""

    n_states: int
    iteration: int
    #: The best so far among the restarts.
    objective: float
    #: From 0 to 1: a guess at how much of this number of states is done.
    done: float


@dataclass
class Climb:
    """One run of EM."""

    model: HMM
    #: The objective before each update.
    history: list[float] = field(default_factory=list)
    converged: bool = False
    #: That of `model`, unless an update has come since the last pass.
    log_likelihood: float | None = None


@dataclass(frozen=True)
class BaumWelch:
    corpus: Corpus
    rules: Rules
    iterations: int
    tolerance: float
    threads: int
    progress: Callable[[Step], None] | None = None
    prior: Statistics | None = None

    def best_of(self, models: Sequence[HMM]) -> Climb:
        climbs = [Climb(model) for model in models]
        n, shards = models[0].n_states, self._shards(models[0])
        work = n * len(self.corpus.encoded) // len(shards)
        with workers(self.threads, len(climbs) * len(shards), work) as mapper:
            for iteration in range(1, self.iterations + 1):
                running = [climb for climb in climbs if not climb.converged]
                if not running:
                    break
                parts = mapper(_expect, product([climb.model for climb in running], shards))
                for climb in running:
                    log_likelihoods, statistics = next(parts)
                    found = [log_likelihoods]
                    for log_likelihoods, more in islice(parts, len(shards) - 1):
                        found.append(log_likelihoods)
                        statistics += more
                    self._advance(climb, np.concatenate(found), statistics)
                climbs.sort(key=lambda climb: -climb.history[-1])
                if iteration in _HEATS:
                    del climbs[max(2, -(-len(climbs) // 2)) :]
                if self.progress:
                    done = max(iteration / self.iterations, min(map(self._nearness, climbs)))
                    self.progress(Step(n, iteration, climbs[0].history[-1], done))
        return climbs[0]

    def log_likelihood(self, model: HMM) -> float:
        """By the forward pass alone."""
        score, encoded = model.inference.score_encoded, self.corpus.encoded
        return sum((score(encoded[span]) for span in self.corpus.spans()), 0.0)

    def _nearness(self, climb: Climb) -> float:
        """Gains shrink about geometrically, so their logarithm shows the way to the tolerance."""
        goal = self.tolerance * len(self.corpus.encoded)
        gains = np.abs(np.diff(climb.history))
        if climb.converged or not (goal and len(gains)):
            return float(climb.converged)
        return float(np.log(gains.max() / gains[-1]) / np.log(2 * gains.max() / goal))

    def _shards(self, model: HMM) -> list[Corpus]:
        """They depend on the data and the model's size alone, and so does the order of all sums."""
        symbols = len(getattr(model.emission, "symbols", ()))
        return self.corpus.shards(max(_SHARD_CELLS // model.n_states, _LEAST_SHARD, 4 * symbols))

    def _advance(self, climb: Climb, log_likelihoods: Floats, statistics: Statistics) -> None:
        log_likelihood = float(log_likelihoods.sum())
        if log_likelihood == -np.inf:
            raise _impossible(climb.model, self.corpus, int(log_likelihoods.argmin()))
        climb.history.append(log_likelihood + log_prior(climb.model, self.rules, self.prior))
        gain = climb.history[-1] - climb.history[-2] if len(climb.history) > 1 else np.inf
        if abs(gain) < self.tolerance * len(self.corpus.encoded):
            climb.converged, climb.log_likelihood = True, log_likelihood
            return
        if self.prior is not None:
            statistics += self.prior
        climb.model = update(climb.model, statistics, self.rules)


def _expect(task: tuple[HMM, Corpus]) -> tuple[Floats, Statistics]:
    model, shard = task
    expectation = model.inference.expect(*shard)
    return expectation.log_likelihoods, expected(model, shard, expectation)


def _impossible(model: HMM, corpus: Corpus, index: int) -> Exception:
    first, last = corpus.bounds[index : index + 2].tolist()
    possible, _ = model.inference.advance(corpus.encoded[first:last], *model.inference.new_belief())
    reason = IMPOSSIBLE if first + possible < last else CANNOT_END
    remedy = "; zeros in the initial model stay zero, so give it a small probability there"
    return corpus.error(min(first + possible, last - 1), reason + remedy)
