"""Rivals that are the baseline's own family, with other parameters for one feature."""

from typing import TYPE_CHECKING

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.emissions.feature_rivals import describe_change
from streamhmm.emissions.rivals import KernelRivals
from streamhmm.kernels.calls import Run
from streamhmm.kernels.densities import LANES, LAYOUT
from streamhmm.kernels.rival_densities import measure_distortions

if TYPE_CHECKING:
    from streamhmm.emissions.compiled_family import CompiledEmission

#: Each rival's move in deviations, and its factor on the deviation.
_CHANGES = np.array([(0.5, 1), (-0.5, 1), (2, 1), (-2, 1), (0, 2), (0, 0.5)])


class DistortedRivals(KernelRivals):
    def __init__(self, emission: "CompiledEmission", baseline: int) -> None:
        changes = _CHANGES[(_CHANGES[:, 1] == 1) | emission.has_spread]
        self._kinds, self._family, self._names = len(changes), emission.code, emission.spoken_names
        parameters = {
            name: np.tile(values, (LANES, 1)) for name, values in emission.at(baseline).items()
        }
        for feature in range(emission.width):
            own = emission.at((baseline, feature))
            for name, values in emission.distorted(changes[:, 0], changes[:, 1], **own).items():
                allowed = emission.within_bounds(name, values)
                parameters[name][: self._kinds, feature] = np.where(allowed, values, own[name])
        # Its states are the rivals and then, in the remaining lanes, the baseline.
        contest = emission.replace(**parameters, features=None)
        self._packed = contest.packed
        self._means, self._deviations = (each[-1].copy() for each in contest.mean_and_deviation())
        self._is_spread = np.pad(changes[:, 1] != 1, (0, LANES - self._kinds)).astype(np.float64)
        self.keys = [
            f"mean[{feature}]{shift:+g}" if shift else f"spread[{feature}]*{scale:g}"
            for feature in range(emission.width)
            for shift, scale in changes
        ]
        self.weights = np.full(len(self.keys), 1 / len(self.keys))

    def fill(self, run: Run, rows: Floats, logs: Floats, statistics: Floats) -> None:
        fixed = self._family, self._packed, self._means, self._is_spread, self._kinds
        run(measure_distortions, LAYOUT, *fixed, rows, logs, statistics)

    def describe(self, k: int, mean_statistic: float) -> str:
        feature, kind = divmod(k, self._kinds)
        usual = self._names[feature], self._means[feature], self._deviations[feature]
        return describe_change(*usual, not self._is_spread[kind], mean_statistic)
