"""The model of one run of EM, as it changes from pass to pass.

On small data the model is made of views of one vector of numbers, and its first pass and update are
recorded: see `kernels/tape.py`. Later ones are replays, which give the same bits. Where a replay
cannot go on, the run continues in the ordinary way.
"""

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.emissions.estimator import estimator_of
from streamhmm.emissions.parameters import read_only
from streamhmm.emissions.rules import Rules
from streamhmm.kernels.tape import Tape
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.statistics import Statistics, expected
from streamhmm.learning.update import update, with_parameters
from streamhmm.model import HMM


class Climber:
    #: Those from which `model` was made, and the model that they came from.
    _statistics: Statistics
    _origin: HMM

    def __init__(self, model: HMM, rules: Rules, records: bool) -> None:
        """It `records` only if every pass is over one and the same shard."""
        self.model, self._inference, self._rules = model, model.inference, rules
        self._expecting: Tape | None = None
        self._updating: Tape | None = None
        arrays = _numbers_in(model) if records else None
        self._is_taped = arrays is not None
        if arrays is not None:
            self._shapes = [(array.size, array.shape) for array in arrays]
            self._numbers = np.concatenate(arrays, axis=None)
            self._before = self._numbers.copy()
            self.model = self._made_of(self._numbers)

    def expect(self, shard: Corpus) -> tuple[Floats, Statistics]:
        """Each sequence's log-likelihood, and the statistics. A later pass may write over both."""
        if self._is_taped:
            if self._expecting is None:
                with Tape() as self._expecting:
                    self._inference = self.model.inference_like(self._inference)
                    self._found = self._pass(shard)
                if not self._expecting.is_whole:
                    self._leave_tape()
                return self._found
            if self._expecting.replay():
                return self._found
            self._leave_tape()
        return self._pass(shard)

    def update(self, statistics: Statistics) -> None:
        self._statistics = statistics
        if self._is_taped:
            if self._updating is None:
                with Tape() as self._updating:
                    updated = update(self.model, statistics, self._rules)
                self._updated = [array.ravel() for array in _numbers_in(updated) or ()]
                went_through = self._updating.is_whole
            else:
                went_through = self._updating.replay()
            if went_through:
                self._before[:] = self._numbers
                np.concatenate(self._updated, out=self._numbers)
                return
            self._leave_tape()
        self._origin = self.model
        self._move_to(update(self.model, statistics, self._rules))

    def update_again(self) -> None:
        """In place of the last update, whose statistics have since been changed."""
        if self._is_taped:
            self._numbers[:] = self._before
            self.update(self._statistics)
        else:
            self._move_to(update(self._origin, self._statistics, self._rules))

    def finish(self) -> HMM:
        """A model that will not change."""
        return self._made_of(self._numbers) if self._is_taped else self.model

    def _pass(self, shard: Corpus) -> tuple[Floats, Statistics]:
        expectation = self._inference.expect(shard.encoded, shard.bounds, known=shard.known)
        return expectation.log_likelihoods, expected(self.model, shard, expectation)

    def _move_to(self, model: HMM) -> None:
        is_alike = model.edges.targets is self.model.edges.targets
        self._inference = model.inference_like(self._inference) if is_alike else model.inference
        self.model = model

    def _leave_tape(self) -> None:
        self._is_taped, self._origin = False, self._made_of(self._before)
        self._move_to(self._made_of(self._numbers))

    def _made_of(self, numbers: Floats) -> HMM:
        model, views, end = self.model, [], 0
        for size, shape in self._shapes:
            begin, end = end, end + size
            views.append(numbers[begin:end].reshape(shape))
        arrays = iter(views)
        start, chances = read_only(next(arrays)), read_only(next(arrays))
        last = None if model.end is None else read_only(next(arrays))
        emission = estimator_of(model.emission).with_numbers(model.emission, arrays)
        return with_parameters(model, start, chances, last, emission, None)


def _numbers_in(model: HMM) -> list[Floats] | None:
    """All that an update changes, if it can be recorded."""
    own = estimator_of(model.emission).numbers_in(model.emission)
    if own is None or model.stationary_start or model.observed is not model.emission:
        return None
    ends = () if model.end is None else (model.end,)
    return [model.start, model.edges.probabilities, *ends, *own]
