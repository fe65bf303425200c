"""A report's timelines for the streams of models that are drawn alike."""

from collections.abc import Collection
from itertools import repeat

import numpy as np

from streamhmm.engine import Block
from streamhmm.engine.limits import MAX_TIME_LENGTH
from streamhmm.engine.stamps import unpack
from streamhmm.history.lanes import MAX_SYMBOL_ROWS, Array, Lanes
from streamhmm.history.timelines import MAX_TIMELINES, Timelines
from streamhmm.learning.labels import UNLABELLED
from streamhmm.model import HMM
from streamhmm.view.labels import Labels

_STAMP_WORDS = 1 + MAX_TIME_LENGTH // 8

Sequence = tuple[str, int]  # a stream and an epoch


class Sheet:
    """Draws only the `wanted` streams, if any are named."""

    def __init__(self, model: HMM, labelled: bool, wanted: Collection[str]) -> None:
        self._wanted = wanted
        self.lanes = Lanes(model)
        self.labels = Labels(model) if labelled else None
        self._timelines = Timelines(self.lanes, labelled)
        self.numbers: dict[Sequence, int] = {}
        self.overflowed = False
        self._state = np.zeros(MAX_TIMELINES, np.int64)
        self._probability = np.zeros(MAX_TIMELINES)
        self._stamps = np.zeros((2, MAX_TIMELINES, _STAMP_WORDS), np.int64)  # first and last
        self._classes_seen: set[int] = set()

    def add(self, block: Block) -> None:
        numbers = self._number(block)
        rows = np.flatnonzero((numbers >= 0) & (block.t >= 0))
        drawn, t, posteriors = numbers[rows], block.t[rows], block.posteriors[rows]
        values = self.lanes.values(block.encoded[rows])
        self._timelines.observe(drawn, t, values, self.lanes.beliefs(posteriors))

        last = np.flatnonzero(t + 1 == self._timelines.lengths[drawn])
        self._state[drawn[last]] = posteriors[last].argmax(axis=1)
        self._probability[drawn[last]] = posteriors[last].max(axis=1)
        for stamps, ends in zip(self._stamps, (np.flatnonzero(t == 0), last), strict=True):
            stamps[drawn[ends]] = 0
            stamps[drawn[ends], : block.stamps.shape[1]] = block.stamps[rows[ends]]

        decisions = block.decisions[numbers[block.decisions["position"]] >= 0]
        owners = numbers[decisions["position"]]
        self._timelines.mark("decided", owners, decisions["t"], decisions["state_index"])

        if self.labels is not None:
            classes = np.full(len(rows), UNLABELLED)
            if block.labels:
                classes = self.labels.classify(block.labels)[rows]
            self.labels.keep(drawn, block.encoded[rows], classes)
            shown = (classes != UNLABELLED) & (classes < len(self.lanes.truth.labels))
            self._timelines.mark("truth", drawn[shown], t[shown], classes[shown])
            self._classes_seen.update(np.unique(classes).tolist())

    def _number(self, block: Block) -> Array:
        """The timeline of each row, or -1."""
        keys = block.epochs << 32 | block.slots  # quicker to tell apart than names
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        streams = map(block.streams.__getitem__, firsts.tolist())
        sequences = list(zip(streams, block.epochs[firsts].tolist(), strict=True))
        numbers = np.fromiter(map(self.numbers.get, sequences, repeat(-1)), np.int64)
        observed = np.bincount(inverse, block.t >= 0) > 0
        for new in np.flatnonzero((numbers < 0) & observed).tolist():
            if self._wanted and sequences[new][0] not in self._wanted:
                continue
            if len(self.numbers) == MAX_TIMELINES:
                self.overflowed = True
                break
            numbers[new] = self.numbers[sequences[new]] = len(self.numbers)
        return numbers[inverse]

    @property
    def hides_labels(self) -> bool:
        return max(self._classes_seen, default=0) >= len(self.lanes.truth.labels)

    def layout(self) -> dict[str, object]:
        return self.lanes.describe(None if self.labels is None else self._truth_rows())

    def row(self, sequence: Sequence) -> dict[str, object]:
        number = self.numbers[sequence]
        return {
            "state": self.lanes.states[self._state[number]],
            "state_index": int(self._state[number]),
            "probability": round(float(self._probability[number]), 3),
            "sparkline": self._timelines.sparkline(number),
            "timeline": self._timelines.render(number, truth_rows=list(self._truth_rows())),
            "times": [unpack(stamp).get("time") for stamp in self._stamps[:, number]],
        }

    def _truth_rows(self) -> dict[int, str]:
        """The states, unless no label names one, and the other labels that there is room for."""
        n_states = len(self.lanes.states)
        classes = self.labels.classes[:MAX_SYMBOL_ROWS] if self.labels else []
        named = any(0 <= index < n_states for index in self._classes_seen)
        first = 0 if named or len(classes) == n_states else n_states
        return dict(list(enumerate(classes))[first:])
