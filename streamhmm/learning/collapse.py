"""Finds states that owe their likelihood to a few readings, or to a value that rounding repeats.

A density can be made as high as its floor allows on those, so such a state beats any real one.
A state that holds one value is real if it lasts, as a device that idles does, or if the value lies
apart from the other states' readings, as a zero does.
"""

from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.emissions.clustering import sample_of
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import estimator_of
from streamhmm.emissions.moments import layout_for, ratio
from streamhmm.kernels.statistics import add_symbol_counts
from streamhmm.model import Emission

_COMMONEST, _LEAST_TIES = 32, 3
#: A state that stays with this probability lasts four steps on average.
_LASTING = 0.75
#: A value is amid a state's readings if this share of them lies on each side.
_EACH_SIDE = 0.02


class CollapseTest:
    def __init__(self, emission: Emission, rows: Encoded) -> None:
        features = np.flatnonzero(estimator_of(emission).continuous(emission)).tolist()
        self._least = emission.width * (emission.order + 1) + 2 if features else 0
        #: For each feature that has ties, its commonest values in order.
        self._ties: dict[int, Floats] = {}
        sample = sample_of(rows)
        for feature in features:
            column = sample[:, feature]
            values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            commonest = np.argsort(-counts, kind="stable")[:_COMMONEST]
            if (tied := values[commonest[counts[commonest] >= _LEAST_TIES]]).size:
                self._ties[feature] = np.sort(tied)

    def __bool__(self) -> bool:
        """Whether any state could collapse."""
        return bool(self._least)

    def tally(self, rows: Encoded, weights: Floats) -> Floats:
        """(1 + features with ties, places, padded states), which adds up over shards.

        Odd places hold the weight on each tied value, even ones that between, and the last that
        of missing readings. The first plane has each state's whole weight.
        """
        found = np.zeros((1 + len(self._ties), 2 * _COMMONEST + 2, weights.shape[1]))
        found[0, 0] = weights.sum(axis=0)
        for plane, (feature, values) in zip(found[1:], self._ties.items(), strict=True):
            column = rows[:, feature]
            places = values.searchsorted(column) + values.searchsorted(column, "right")
            places[np.isnan(column)] = len(plane) - 1
            add_symbol_counts(layout_for(weights), places.astype(np.int32), weights, plane)
        return found

    def collapsed(self, tally: Floats, stays: Floats) -> Any:
        """A mask like `stays`, which is (models, N): each state's probability of staying."""
        tally = tally[..., : stays.size].reshape(*tally.shape[:2], *stays.shape)
        sizes = tally[0, 0]
        found = (sizes > 0.5) & (sizes < self._least - 0.5)
        for plane in tally[1:, :-1]:
            shares = ratio(plane, plane.sum(axis=0))
            through = shares.cumsum(axis=0)
            amid = (through - shares > _EACH_SIDE) & (through < 1 - _EACH_SIDE) & (shares <= 0.5)
            holds = (shares > 0.5) & amid.any(axis=2, keepdims=True)
            found |= holds[1::2].any(axis=0) & (stays < _LASTING) & (sizes > 0.5)
        return found
