"""A log's labels: whether a column holds any, and which state each stands for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamhmm.base.arrays import Integers
from streamhmm.base.errors import ModelError
from streamhmm.engine import Block
from streamhmm.history.layout import MOST_LABELS
from streamhmm.learning import Evaluation
from streamhmm.learning.labels import UNLABELLED, find_states, index_labels, renumbered

#: Labels that name no state are believed if decoding finds them this much better than a guess does.
_LEAST_GAIN = 0.05


def are_true_states(evaluation: Evaluation, states: Sequence[str]) -> bool:
    """Whether a column that nobody named held labels, and not, say, the states of a country."""
    if evaluation.matches is None:
        return bool(2 * evaluation.confusion[: len(states)].sum() >= evaluation.confusion.sum())
    gain = evaluation.offline_accuracy - evaluation.baseline
    return len(evaluation.classes) <= len(states) and gain > _LEAST_GAIN * (1 - evaluation.baseline)


class Labels:
    """Numbers the labels as they come. Those past the history's limit share its last number."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._overflowed = False

    def classify(self, block: Block) -> Integers:
        single = [None if isinstance(each, list | dict) else each for each in block.labels or ()]
        try:
            names, indices = index_labels(single)
        except ModelError:  # None of these rows has one.
            return np.full(len(block.t), UNLABELLED)
        known = find_states(names, self._names) if self._names else [None] * len(names)
        numbers = [self._added(n) if at is None else at for n, at in zip(names, known, strict=True)]
        return renumbered(indices, numbers)

    def _added(self, name: str) -> int:
        if len(self._names) == MOST_LABELS - 1:
            self._overflowed = True
            return len(self._names)
        self._names.append(name)
        return len(self._names) - 1

    def described(self, states: list[str], matches: dict[str, str] | None) -> list[dict[str, Any]]:
        """Each label's name and state, by the rules of `evaluate`, which gives the `matches`."""
        names = self._names
        meant = find_states(names, states)
        if matches is not None:
            by_label = {label: states.index(state) for state, label in reversed(matches.items())}
            meant = [by_label.get(name) for name in names]
        else:
            numbers = find_states(names, range(len(states)))
            if meant.count(None) == len(names) and None not in numbers:
                meant = numbers
            names = [n if at is None else states[at] for n, at in zip(names, meant, strict=True)]
        labels = [{"name": name, "state": at} for name, at in zip(names, meant, strict=True)]
        return labels + [{"name": "other labels", "state": None}] * self._overflowed
