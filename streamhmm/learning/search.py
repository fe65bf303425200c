"""Training from nothing: from many first guesses to the best model with no collapsed state.

On small data, many starts are screened side by side, and exact EM goes on from the highest peaks
that they reach. On large data it begins from a few starts, and gives up the worse as it goes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from streamhmm.base.arrays import Integers
from streamhmm.emissions.estimator import estimator_of
from streamhmm.learning.baum_welch import BaumWelch, EMRun
from streamhmm.learning.collapse import CollapseTest
from streamhmm.learning.guesses import first_guesses
from streamhmm.learning.initial import ChainForm
from streamhmm.learning.logits import weights_of, with_weights
from streamhmm.learning.result import FitResult
from streamhmm.learning.screening import Peak, merged, same_peak, screen
from streamhmm.learning.stack import Stack
from streamhmm.learning.training_set import TrainingSet
from streamhmm.model import HMM, Emission

_LEAST_STARTS, _MOST_STARTS = 10, 128
#: Steps times states times starts: what a pass of screening aims at, and the most that it may have.
_CELLS, _MOST_CELLS = 1 << 17, 1 << 21
#: If this share of the first round of starts reach its best, no more are tried.
_FIRST_ROUND, _AGREEMENT = 16, 0.75
_MOST_STATES_SCREENED = 16
_FINALISTS = 4
#: Screening treats the start loosely, so a peak this far below the best could yet overtake it.
_MARGIN = 2.0


@dataclass
class Search:
    trainer: BaumWelch
    data: TrainingSet
    form: ChainForm
    #: The states' names, if they are given.
    states: Sequence[str] | None
    #: Of one state, which describes all of the data.
    pooled: Emission
    #: None leaves the number to the size of the data.
    restarts: int | None
    entropy: int
    _found: dict[int, FitResult] = field(default_factory=dict)

    def best(self, n: int) -> FitResult:
        """The best model with so many states."""
        if n not in self._found:
            self._found[n] = self._search(n)
        return self._found[n]

    def _search(self, n: int) -> FitResult:
        estimator, corpus = estimator_of(self.pooled), self.data.corpus
        alike = estimator.reordered(self.pooled, np.zeros(n, np.int64))
        cells = max(n * len(corpus.encoded), alike.n_parameters)
        starts = self.restarts or int(np.clip(_CELLS // cells, _LEAST_STARTS, _MOST_STARTS))
        all_labelled = corpus.known is not None and np.isin(np.arange(n), corpus.known).all()
        if all_labelled or not estimator.starts_differ(n):
            starts = 1
        rng, peaks = np.random.default_rng([self.entropy, n]), list[Peak]()
        if starts > 1 and n <= _MOST_STATES_SCREENED and cells * starts <= _MOST_CELLS:
            tried = starts if self.restarts else min(starts, _FIRST_ROUND)
            peaks = self._screened(alike, range(tried), rng)
            if tried < starts and (peaks[0].collapsed or peaks[0].starts < _AGREEMENT * tried):
                peaks += self._screened(alike, range(tried, starts), rng)
                peaks, tried = merged(peaks, len(corpus.encoded)), starts
            starts = tried
        runs = self._finalists(peaks) if peaks else self._guesses(alike, starts, rng)
        first, runs = runs[0].model, self.trainer.climb(runs)
        winner = self._sound(runs) if starts > 1 else runs[0]
        highest = max(peaks, key=lambda peak: peak.log_likelihood, default=None)
        is_lured = winner is not runs[0] or (highest is not None and highest.collapsed)
        if is_lured and n > 1 and corpus.known is None:
            # Where most starts collapse, those that do not may be worse than a state fewer.
            runs = self.trainer.climb([*runs, self._doubled(self.best(n - 1).model)])
            winner = self._sound(runs)
        winner = winner or runs[0]
        steps, height = len(corpus.encoded), winner.history[-1]
        winner.starts = sum(run.starts for run in runs if same_peak(run.history[-1], height, steps))
        model = winner.model
        if corpus.known is None:  # Sorted by what they emit, fits from any seed name them alike.
            model = _rearranged(model, np.lexsort(estimator.centres(model.emission).T[::-1]))
        winner.model = model.replace(states=self.states) if len(self.states or ()) == n else model
        return FitResult(self.trainer, self.data, winner, first, starts)

    def _sound(self, runs: list[EMRun]) -> EMRun | None:
        return next((run for run in runs if not self.trainer.collapsed(run.model)), None)

    def _doubled(self, model: HMM) -> EMRun:
        """The same model with its commonest state twice, which EM cannot tell apart."""
        order = np.append(np.arange(model.n_states), model.stationary.argmax())
        return EMRun(_rearranged(model, order), starts=0)

    def _guesses(self, alike: Emission, starts: int, rng: Generator) -> list[EMRun]:
        corpus, rules = self.data.own, self.trainer.rules
        stacks = (first_guesses(alike, corpus, rules, [start], rng) for start in range(starts))
        return [EMRun(self._model(stack)) for stack in stacks]

    def _screened(self, alike: Emission, starts: range, rng: Generator) -> list[Peak]:
        corpus, trainer = self.data.own, self.trainer
        stack = first_guesses(alike, corpus, trainer.rules, starts, rng)
        test = CollapseTest(alike, corpus.encoded)
        return screen(stack, corpus, trainer.rules, test, trainer.iterations, self.form.stationary)

    def _finalists(self, peaks: list[Peak]) -> list[EMRun]:
        # Screening knows nothing of ends or inputs, which may favour any peak.
        margin = np.inf if self.form.end or self.form.inputs else _MARGIN
        best, *others = peaks[:_FINALISTS]
        least = best.log_likelihood - margin
        close = (peak for peak in others if peak.log_likelihood >= least and not peak.collapsed)
        return list(map(self._run_from, [best, *close]))

    def _run_from(self, peak: Peak) -> EMRun:
        return EMRun(self._model(peak.stack.only([peak.place])), starts=peak.starts)

    def _model(self, stack: Stack) -> HMM:
        (chain,), corpus = stack.chains, self.data.corpus
        moves, start, end = chain[:-1], chain[-1], None
        if self.form.end:
            ending = min((len(corpus.bounds) - 1) / len(corpus.encoded), 0.5)
            moves, end = moves * (1 - ending), np.full(len(start), ending)
        return self.form.applied(HMM(start, moves, stack.emission, end=end), self.data)


def _rearranged(model: HMM, order: Integers) -> HMM:
    """State i is the model's `order[i]`. Copies of one state share the ways into it."""
    driven, cells, copies = model.input_transitions, np.ix_(order, order), np.bincount(order)[order]
    transitions: Any = model.transitions[cells] / copies
    if driven is not None:
        weights = weights_of(driven)[cells]
        weights[:, :, 0] -= np.log(copies)
        transitions = with_weights(driven, weights)
    return HMM(
        "stationary" if model.stationary_start else model.start[order] / copies,
        transitions,
        estimator_of(model.emission).reordered(model.emission, order),
        end=None if model.end is None else model.end[order],
    )
