"""Expectation-maximisation, from one starting model or from several side by side."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import compress, islice, product
from operator import add
from typing import NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.emissions.estimator import estimator_of
from streamhmm.emissions.rules import Rules
from streamhmm.learning.climber import Climber
from streamhmm.learning.collapse import CollapseTest
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.leaps import Leaps
from streamhmm.learning.statistics import Statistics
from streamhmm.learning.update import log_prior
from streamhmm.model import HMM
from streamhmm.model.inference import CANNOT_END, IMPOSSIBLE, Expectation
from streamhmm.model.workers import Mapper, at_most, workers

#: Observations times states in a shard: it fits the cache, and outweighs Python's share.
_SHARD_CELLS = 1 << 17
_LEAST_SHARD = 2048
#: A recorded run keeps its arrays, and beyond these sizes Python's share is small anyway.
_MOST_RECORDED_CELLS, _MOST_RECORDED_STATES = 1 << 16, 16
#: After these iterations, the worse half of the restarts is given up.
_HEATS = (25, 50, 100, 200)
#: Who asks for no more passes than this may mean to count them, so they are the textbook's.
_MOST_COUNTED = 100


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


class _Climb(NamedTuple):
    """A run, and what it keeps from one pass to the next."""

    run: EMRun
    climber: Climber
    leaps: Leaps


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
        is_small = len(shards) == 1 and work <= _MOST_RECORDED_CELLS and n <= _MOST_RECORDED_STATES
        records = is_small and self.iterations > 1 and self.prior is None
        climbs = [_Climb(run, Climber(run.model, self.rules, records), Leaps()) for run in runs]
        with workers(self.threads, len(runs) * len(shards), work) as mapper:
            for iteration in range(1, self.iterations + 1):
                if not self._iterate(climbs, shards, mapper, iteration == self.iterations):
                    break
                if len(climbs) > 1:
                    climbs.sort(key=lambda climb: -climb.run.history[-1])
                if iteration in _HEATS:
                    del climbs[max(2, -(-len(climbs) // 2)) :]
                if self.progress:
                    nearness = min(self._nearness(climb.run) for climb in climbs)
                    done = max(iteration / self.iterations, nearness)
                    self.progress(EMProgress(n, iteration, climbs[0].run.history[-1], done))
        for run, climber, _ in climbs:
            run.model = climber.finish()
        return [climb.run for climb in climbs]

    def log_likelihood(self, model: HMM) -> float:
        passes = (_pass(model, shard) for shard in self._shards(model))
        with at_most(self.threads):
            return sum(float(each.log_likelihoods.sum()) for each in passes)

    def objective(self, model: HMM) -> float:
        shards, climber = self._shards(model), Climber(model, self.rules, records=False)
        with at_most(self.threads):
            found, statistics = _joined(map(climber.expect, shards), len(shards))
        return float(found.sum()) + log_prior(model, statistics, self.rules, self.prior)

    def collapsed(self, model: HMM) -> tuple[str, ...]:
        """The names of the states that have. Labels vouch for theirs."""
        emission, inner = model.emission, model.observed.inner
        if not (test := CollapseTest(emission, inner(self.corpus.encoded))):
            return ()
        tallies = (
            test.tally(emission, inner(shard.encoded), _pass(model, shard).padded_weights)
            for shard in self._shards(model)
        )
        with at_most(self.threads):
            (found,) = test.collapsed(reduce(add, tallies), model.transitions.diagonal()[None])
        if self.corpus.known is not None:
            found &= ~np.isin(np.arange(model.n_states), self.corpus.known)
        return tuple(compress(model.states, found))

    def _nearness(self, run: EMRun) -> float:
        """Gains shrink about geometrically, so their logarithm shows the way to the tolerance."""
        goal = self.tolerance * len(self.corpus.encoded)
        gains = np.maximum(np.abs(np.diff(run.history)), goal)
        if run.converged or not (goal and len(gains)):
            return float(run.converged)
        return float(np.log(gains.max() / gains[-1]) / np.log(2 * gains.max() / goal))

    def _shards(self, model: HMM) -> list[Corpus]:
        """They depend on the data and the model's size alone, and so does the order of all sums."""
        least = estimator_of(model.emission).least_shard(model.emission)
        return self.corpus.shards(max(_SHARD_CELLS // model.n_states, _LEAST_SHARD, least))

    def _iterate(
        self, climbs: list[_Climb], shards: list[Corpus], mapper: Mapper, last: bool
    ) -> bool:
        """False if all have converged already."""
        if len(climbs) == len(shards) == 1:
            (climb,), (shard,) = climbs, shards
            if climb.run.converged:
                return False
            while not self._advance(climb, *climb.climber.expect(shard), last):
                pass
            return True
        running = waiting = [climb for climb in climbs if not climb.run.converged]
        while waiting:
            parts = mapper(_expect, product(waiting, shards))
            waiting = [
                c for c in waiting if not self._advance(c, *_joined(parts, len(shards)), last)
            ]
        return bool(running)

    def _advance(self, climb: _Climb, scores: Floats, statistics: Statistics, last: bool) -> bool:
        """False if the pass only showed that a leap had failed, and so is to be made again."""
        run, climber, leaps = climb
        log_likelihood = scores.item() if len(scores) == 1 else float(scores.sum())
        objective = log_likelihood + log_prior(climber.model, statistics, self.rules, self.prior)
        gain = objective - run.history[-1] if run.history else np.inf
        if leaps.leapt and not gain >= 0:
            leaps.undo()
            climber.update_again()
            return False
        if log_likelihood == -np.inf:
            raise _impossible(climber.finish(), self.corpus, int(scores.argmin()))
        run.history.append(objective)
        is_small, was_plain = abs(gain) < self.tolerance * len(self.corpus.encoded), not leaps.leapt
        if self.prior is not None:
            statistics += self.prior
        if self.tolerance and self.iterations > _MOST_COUNTED:
            leaps.take(climber.model, statistics, not (last or is_small))
        # A leap may gain little because it was a poor one. A plain pass then decides.
        if is_small and (was_plain or leaps.is_closing):
            run.converged, run.log_likelihood = True, log_likelihood
        else:
            climber.update(statistics)
        return True


def _pass(model: HMM, shard: Corpus) -> Expectation:
    return model.inference.expect(shard.encoded, shard.bounds, known=shard.known)


def _expect(task: tuple[_Climb, Corpus]) -> tuple[Floats, Statistics]:
    climb, shard = task
    return climb.climber.expect(shard)


def _joined(parts: Iterator[tuple[Floats, Statistics]], count: int) -> tuple[Floats, Statistics]:
    """The next so many shards' log-likelihoods and statistics."""
    if count == 1:
        return next(parts)
    found, statistics = zip(*islice(parts, count), strict=True)
    return np.concatenate(found), reduce(add, statistics)


def _impossible(model: HMM, corpus: Corpus, index: int) -> Exception:
    first, last = corpus.bounds[index : index + 2].tolist()
    possible, _ = model.inference.advance(corpus.encoded[first:last], model.inference.new_beliefs())
    reason = IMPOSSIBLE if first + possible < last else CANNOT_END
    if corpus.known is not None and first + possible == last:
        reason = "the model cannot follow the labels of the sequence that ends here"
    remedy = "; zeros in the initial model stay zero, so give it a small probability there"
    return corpus.error(min(first + possible, last - 1), reason + remedy)
