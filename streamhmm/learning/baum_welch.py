"""Expectation-maximisation, from one starting model or from several side by side."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from itertools import compress, islice, product
from operator import add
from typing import NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.emissions.estimator import estimator_of
from streamhmm.emissions.rules import Rules
from streamhmm.learning.collapse import CollapseTest
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.statistics import Statistics, expected
from streamhmm.learning.update import log_prior, update
from streamhmm.model import HMM
from streamhmm.model.inference import CANNOT_END, IMPOSSIBLE, Expectation
from streamhmm.model.workers import workers

#: Observations times states in a shard: it fits the cache, and outweighs Python's share.
_SHARD_CELLS = 1 << 17
_LEAST_SHARD = 2048
#: After these iterations, the worse half of the restarts is given up.
_HEATS = (25, 50, 100, 200)


class EMProgress(NamedTuple):
    """Where training stands, for a progress display."""

    n_states: int
    iteration: int
    #: The best so far among the restarts.
    objective: float
    #: From 0 to 1: a guess at how much of this number of states is done.
    done: float


@dataclass
class EMRun:
    """One run of EM."""

    model: HMM
    #: The objective before each update.
    history: list[float] = field(default_factory=list)
    converged: bool = False
    #: That of `model`, unless an update has come since the last pass.
    log_likelihood: float | None = None
    #: How many first guesses led to it.
    starts: int = 1


@dataclass(frozen=True)
class BaumWelch:
    """Runs restarts in step, so that the worse ones can be given up early."""

    corpus: Corpus
    rules: Rules
    iterations: int
    tolerance: float
    threads: int | None
    progress: Callable[[EMProgress], None] | None = None
    prior: Statistics | None = None

    def climb(self, runs: list[EMRun]) -> list[EMRun]:
        """Takes the runs on until they converge. Returns those not given up, the best first."""
        if not runs:
            return runs
        n, shards = runs[0].model.n_states, self._shards(runs[0].model)
        work = n * len(self.corpus.encoded) // len(shards)
        with workers(self.threads, len(runs) * len(shards), work) as mapper:
            for iteration in range(1, self.iterations + 1):
                running = [run for run in runs if not run.converged]
                if not running:
                    break
                parts = mapper(_expect, product([run.model for run in running], shards))
                for run in running:
                    found, statistics = zip(*islice(parts, len(shards)), strict=True)
                    self._advance(run, np.concatenate(found), reduce(add, statistics))
                runs.sort(key=lambda run: -run.history[-1])
                if iteration in _HEATS:
                    del runs[max(2, -(-len(runs) // 2)) :]
                if self.progress:
                    done = max(iteration / self.iterations, min(map(self._nearness, runs)))
                    self.progress(EMProgress(n, iteration, runs[0].history[-1], done))
        return runs

    def log_likelihood(self, model: HMM) -> float:
        return sum(
            float(_pass(model, shard).log_likelihoods.sum()) for shard in self._shards(model)
        )

    def objective(self, model: HMM) -> float:
        found, parts = zip(*map(_expect, product([model], self._shards(model))), strict=True)
        terms = log_prior(model, reduce(add, parts), self.rules, self.prior)
        return float(np.concatenate(found).sum()) + terms

    def collapsed(self, model: HMM) -> tuple[str, ...]:
        """The names of the states that have. Labels vouch for theirs."""
        emission, inner = model.emission, model.observed.inner
        if not (test := CollapseTest(emission, inner(self.corpus.encoded))):
            return ()
        tallies = (
            test.tally(emission, inner(shard.encoded), _pass(model, shard).padded_weights)
            for shard in self._shards(model)
        )
        (found,) = test.collapsed(reduce(add, tallies), model.transitions.diagonal()[None])
        if self.corpus.known is not None:
            found &= ~np.isin(np.arange(model.n_states), self.corpus.known)
        return tuple(compress(model.states, found))

    def _nearness(self, run: EMRun) -> float:
        """Gains shrink about geometrically, so their logarithm shows the way to the tolerance."""
        goal = self.tolerance * len(self.corpus.encoded)
        gains = np.abs(np.diff(run.history))
        if run.converged or not (goal and len(gains)):
            return float(run.converged)
        return float(np.log(gains.max() / gains[-1]) / np.log(2 * gains.max() / goal))

    def _shards(self, model: HMM) -> list[Corpus]:
        """They depend on the data and the model's size alone, and so does the order of all sums."""
        least = estimator_of(model.emission).least_shard(model.emission)
        return self.corpus.shards(max(_SHARD_CELLS // model.n_states, _LEAST_SHARD, least))

    def _advance(self, run: EMRun, log_likelihoods: Floats, statistics: Statistics) -> None:
        log_likelihood = float(log_likelihoods.sum())
        if log_likelihood == -np.inf:
            raise _impossible(run.model, self.corpus, int(log_likelihoods.argmin()))
        run.history.append(
            log_likelihood + log_prior(run.model, statistics, self.rules, self.prior)
        )
        gain = run.history[-1] - run.history[-2] if len(run.history) > 1 else np.inf
        if abs(gain) < self.tolerance * len(self.corpus.encoded):
            run.converged, run.log_likelihood = True, log_likelihood
            return
        if self.prior is not None:
            statistics += self.prior
        run.model = update(run.model, statistics, self.rules)


def _pass(model: HMM, shard: Corpus) -> Expectation:
    return model.inference.expect(shard.encoded, shard.bounds, known=shard.known)


def _expect(task: tuple[HMM, Corpus]) -> tuple[Floats, Statistics]:
    model, shard = task
    expectation = _pass(model, shard)
    return expectation.log_likelihoods, expected(model, shard, expectation)


def _impossible(model: HMM, corpus: Corpus, index: int) -> Exception:
    first, last = corpus.bounds[index : index + 2].tolist()
    possible, _ = model.inference.advance(corpus.encoded[first:last], model.inference.new_beliefs())
    reason = IMPOSSIBLE if first + possible < last else CANNOT_END
    if corpus.known is not None and first + possible == last:
        reason = "the model cannot follow the labels of the sequence that ends here"
    remedy = "; zeros in the initial model stay zero, so give it a small probability there"
    return corpus.error(min(first + possible, last - 1), reason + remedy)
