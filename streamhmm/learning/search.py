"""Training from nothing: from many first guesses to the best model with no collapsed state.

On small data, many starts are screened side by side, and exact EM goes on from the highest peaks
that they reach. On large data it begins from a few starts, and gives up the worse as it goes.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamhmm.emissions.estimator import estimator_of
from streamhmm.learning.baum_welch import BaumWelch, EMRun
from streamhmm.learning.collapse import CollapseTest
from streamhmm.learning.guesses import first_guesses
from streamhmm.learning.initial import ChainForm
from streamhmm.learning.logits import weights_of, with_weights
from streamhmm.learning.result import FitResult
from streamhmm.learning.screening import Peak, same_peak, screen
from streamhmm.learning.stack import Stack
from streamhmm.learning.training_set import TrainingSet
from streamhmm.model import HMM, Emission

_LEAST_STARTS, _MOST_STARTS = 10, 128
#: Steps times states times starts: what a pass of screening aims at, and the most that it may have.
_CELLS, _MOST_CELLS = 1 << 17, 1 << 21
_MOST_STATES_SCREENED = 16
_FINALISTS = 4
#: Screening treats the start loosely, so a peak this far below the best could yet overtake it.
_MARGIN = 2.0


class Search(NamedTuple):
    trainer: BaumWelch
    data: TrainingSet
    form: ChainForm
    #: The states' names, if they are given.
    states: Sequence[str] | None = None

    def best(self, alike: Emission, starts: int | None, rng: Generator) -> FitResult:
        """The best model with as many states as `alike` has."""
        n, known = alike.n_states, self.data.corpus.known
        cells = max(n * len(self.data.corpus.encoded), alike.n_parameters)
        starts = starts or int(np.clip(_CELLS // cells, _LEAST_STARTS, _MOST_STARTS))
        all_labelled = known is not None and np.isin(np.arange(n), known).all()
        if all_labelled or not estimator_of(alike).starts_differ(n):
            starts = 1
        screened = starts > 1 and n <= _MOST_STATES_SCREENED and cells * starts <= _MOST_CELLS
        heats = (self._finalists if screened else self._guesses)(alike, starts, rng)
        first = (runs := next(heats))[0].model
        runs = self.trainer.climb(runs)
        winner = self._sound(runs) if starts > 1 else runs[0]
        while winner is None:
            more = self.trainer.climb(next(heats, []))
            winner, runs = self._sound(more) if more else runs[0], runs + more
        steps, height = len(self.data.corpus.encoded), winner.history[-1]
        winner.starts = sum(run.starts for run in runs if same_peak(run.history[-1], height, steps))
        winner.model = self._in_order(winner.model)
        return FitResult(self.trainer, self.data, winner, first, starts)

    def _sound(self, runs: list[EMRun]) -> EMRun | None:
        return next((run for run in runs if not self.trainer.collapsed(run.model)), None)

    def _guesses(self, alike: Emission, starts: int, rng: Generator) -> Iterator[list[EMRun]]:
        corpus, rules = self.data.own, self.trainer.rules
        stacks = (first_guesses(alike, corpus, rules, [start], rng) for start in range(starts))
        yield [EMRun(self._model(stack)) for stack in stacks]

    def _finalists(self, alike: Emission, starts: int, rng: Generator) -> Iterator[list[EMRun]]:
        """The best peaks; and then, should those collapse after all, the next best."""
        corpus, trainer = self.data.own, self.trainer
        stack = first_guesses(alike, corpus, trainer.rules, range(starts), rng)
        test = CollapseTest(alike, corpus.encoded)
        peaks = screen(stack, corpus, trainer.rules, test, trainer.iterations, self.form.stationary)
        peaks = [peak for peak in peaks if not peak.collapsed] or peaks[:1]
        # Screening knows nothing of ends or inputs, which may favour any peak.
        margin = np.inf if self.form.end or self.form.inputs else _MARGIN
        while peaks:
            least = peaks[0].log_likelihood - margin
            count = sum(peak.log_likelihood >= least for peak in peaks[:_FINALISTS]) or 1
            yield list(map(self._run_from, peaks[:count]))
            del peaks[:count]

    def _run_from(self, peak: Peak) -> EMRun:
        return EMRun(self._model(peak.stack.only([peak.place])), starts=peak.starts)

    def _model(self, stack: Stack) -> HMM:
        (chain,), corpus = stack.chains, self.data.corpus
        moves, start, end = chain[:-1], chain[-1], None
        if self.form.end:
            ending = min((len(corpus.bounds) - 1) / len(corpus.encoded), 0.5)
            moves, end = moves * (1 - ending), np.full(len(start), ending)
        return self.form.applied(HMM(start, moves, stack.emission, self.states, end), self.data)

    def _in_order(self, model: HMM) -> HMM:
        """Sorts the states by what they emit, so that fits from any seed name them alike."""
        if self.data.corpus.known is not None:
            return model
        estimator, driven = estimator_of(model.emission), model.input_transitions
        order = np.lexsort(estimator.centres(model.emission).T[::-1])
        cells = np.ix_(order, order)
        return model.replace(
            start="stationary" if model.stationary_start else model.start[order],
            transitions=model.transitions[cells]
            if driven is None
            else with_weights(driven, weights_of(driven)[cells]),
            emission=estimator.reordered(model.emission, order),
            end=None if model.end is None else model.end[order],
        )
