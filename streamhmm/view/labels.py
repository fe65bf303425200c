"""A log's labels: their rows in the timeline, and the lag sweep on the start of the log."""

from typing import Any

import numpy as np

from streamhmm.base.errors import ModelError
from streamhmm.history.lanes import Array
from streamhmm.learning import Evaluation
from streamhmm.learning.collector import Collector
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.evaluation import assess
from streamhmm.learning.labels import UNLABELLED, find_states, index_labels, renumbered
from streamhmm.learning.lags import LagSweep
from streamhmm.model import HMM

_SWEPT_NUMBERS = 2_000_000
_MAX_OTHER_LABELS = 1000


class Labels:
    def __init__(self, model: HMM) -> None:
        self._model = model
        #: The states, then the labels that name none, as they come.
        self.classes = list(model.states)
        self._known: dict[str, int] = {}
        self._sample = Collector()
        self._sample_size = max(_SWEPT_NUMBERS // (model.n_states + model.observed.width), 10_000)

    def classify(self, labels: list[Any]) -> Array:
        """Each label's index in `classes`."""
        try:
            names, indices = index_labels(labels)
        except ModelError:
            if any(isinstance(label, list | dict) for label in labels):
                raise
            return np.full(len(labels), UNLABELLED)
        new = [name for name in names if name not in self._known]
        for name, state in zip(new, find_states(new, self._model.states), strict=True):
            self._known[name] = len(self.classes) if state is None else state
            if state is None:
                self.classes.append(name)
        if len(self.classes) > self._model.n_states + _MAX_OTHER_LABELS:
            raise ModelError(
                f"over {_MAX_OTHER_LABELS:,} labels name no state: is --label-column right?"
            )
        return renumbered(indices, [self._known[name] for name in names])

    def keep(self, sequences: Array, encoded: Array, classes: Array) -> None:
        room = self._sample_size - self._sample.count
        if room > 0 and len(classes):
            self._sample.add(sequences[:room], encoded[:room], classes[:room])

    def evaluate(self, lag: int) -> Evaluation | None:
        if not self._sample.count:
            return None
        bounds, (encoded, classes) = self._sample.joined()
        if (classes == UNLABELLED).all():
            return None
        labels = np.array([*self.classes, None], object)[classes]
        return assess(LagSweep(self._model, Corpus(encoded, bounds)), labels, lag, None, None)
