"""Finds states that owe their likelihood to a few readings, or to a value that rounding repeats.

A density can be made as high as its floor allows on those, so such a state beats any real one.
A narrow state is real if it lasts, as a device that idles does, or if it lies apart from the other
states' readings, as a zero or a kettle does.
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
#: A state on fewer readings than this is suspect if its density is ten times the usual.
_FEW, _NARROW = 10, np.log(10)
#: A floor lets a spike gain less log-likelihood than this on a reading, for each feature and once
#: more. A state that gains more lies apart.
_SPIKE_GAIN = 10.0


class CollapseTest:
    def __init__(self, emission: Emission, rows: Encoded) -> None:
        features = np.flatnonzero(estimator_of(emission).continuous(emission)).tolist()
        self._least = emission.width * (emission.order + 1) + 2 if features else 0
        self._apart = _SPIKE_GAIN * (len(features) + 1)
        self._few, self._n = max(_FEW, self._least), emission.n_states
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

    def tally(self, emission: Emission, rows: Encoded, weights: Floats) -> Floats:
        """(1 + features with ties, places, padded states), which adds up over shards.

        Odd places hold the weight on each tied value, even ones that between, and the last that
        of missing readings. The first plane has `_sums`.
        """
        found = np.zeros((1 + len(self._ties), 2 * _COMMONEST + 2, weights.shape[1]))
        found[0, :3, : emission.n_states] = self._sums(emission, rows, weights)
        for plane, (feature, values) in zip(found[1:], self._ties.items(), strict=True):
            column = rows[:, feature]
            places = values.searchsorted(column) + values.searchsorted(column, "right")
            places[np.isnan(column)] = len(plane) - 1
            add_symbol_counts(layout_for(weights), places.astype(np.int32), weights, plane)
        return found

    def _sums(self, emission: Emission, rows: Encoded, padded: Floats) -> Floats:
        """Each state's weight, its log-likelihood, and if small, its gain on the next best."""
        weights, logs = padded[:, : emission.n_states], emission.log_likelihoods(rows).clip(-1e100)
        sizes, gains = weights.sum(axis=0), np.zeros(emission.n_states)
        if len(small := np.flatnonzero(sizes < self._few)):
            steps, which = np.nonzero(weights[:, small] > 1e-3)
            models, states = np.divmod(small[which], self._n)
            rivals = logs.reshape(len(logs), -1, self._n)[steps, models]
            rivals[np.arange(len(steps)), states] = -np.inf
            cells = steps, small[which]
            each = np.minimum(logs[cells] - rivals.max(axis=1), 2 * self._apart)
            np.add.at(gains, small[which], weights[cells] * each)
        return np.stack([sizes, np.einsum("tn,tn->n", weights, logs), gains])

    def collapsed(self, tally: Floats, stays: Floats) -> Any:
        """A mask like `stays`, which is (models, N): each state's probability of staying."""
        tally = tally[..., : stays.size].reshape(*tally.shape[:2], *stays.shape)
        (sizes, logs, gains), brief = tally[0, :3], stays < _LASTING
        usual = logs.sum(axis=1, keepdims=True) / sizes.sum(axis=1, keepdims=True)
        found = sizes < np.where(brief, self._few, self._least) - 0.5
        found &= (logs > sizes * (usual + _NARROW)) & (gains < sizes * self._apart)
        for plane in tally[1:, :-1]:
            shares = ratio(plane, plane.sum(axis=0))
            through = shares.cumsum(axis=0)
            amid = (through - shares > _EACH_SIDE) & (through < 1 - _EACH_SIDE) & (shares <= 0.5)
            holds = (shares > 0.5) & amid.any(axis=2, keepdims=True)
            found |= holds[1::2].any(axis=0) & brief
        return found & (sizes > 0.5)
