"""Rivals that are the baseline's own family, with other parameters for one feature."""

from typing import TYPE_CHECKING

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.emissions.feature_rivals import describe_change
from streamhmm.emissions.rivals import Rivals

if TYPE_CHECKING:
    from streamhmm.emissions.compiled_family import CompiledEmission

#: The baseline and then each rival: a move in deviations, and a factor on the deviation.
_CHANGES = np.array([(0, 1), (0.5, 1), (-0.5, 1), (2, 1), (-2, 1), (0, 2), (0, 0.5)])
_FARTHEST = 1e100


class DistortedRivals(Rivals):
    """They measure rows of that feature alone."""

    def __init__(self, emission: "CompiledEmission", baseline: int, feature: int) -> None:
        changes = _CHANGES[(_CHANGES[:, 1] == 1) | emission.has_spread]
        own = emission.at((baseline, feature))
        found = own | emission.distorted(changes[:, 0], changes[:, 1], **own)
        for name, values in found.items():
            allowed = emission.within_bounds(name, values) & (np.arange(len(changes)) > 0)
            found[name] = np.where(allowed, values, own[name])
        #: Its states are the baseline and then the rivals.
        self._contest = emission.replace(**found, features=None)
        self._mean, self._deviation = (each[0, 0] for each in self._contest.mean_and_deviation())
        self._name = emission.spoken_names[feature]
        self._is_spread = changes[1:, 1] != 1
        self.weights = np.full(len(changes) - 1, 1 / (len(changes) - 1))
        self.keys = [
            f"mean[{feature}]{shift:+g}" if shift else f"spread[{feature}]*{scale:g}"
            for shift, scale in changes[1:]
        ]

    def measure(self, encoded: Floats) -> tuple[Floats, Floats]:
        """The number is the distance from the mean, or for a change of spread its square."""
        logs = self._contest.log_likelihoods(encoded)
        with np.errstate(over="ignore", invalid="ignore"):
            ratios = (logs[:, 1:] - logs[:, :1]).clip(-_FARTHEST, _FARTHEST)
            offsets = self._contest.offsets(encoded, self._mean).clip(-_FARTHEST, _FARTHEST)
        statistics = np.where(self._is_spread, offsets**2, offsets)
        return np.where(logs[:, :1] > -np.inf, ratios, 0.0), statistics

    def describe(self, k: int, mean_statistic: float) -> str:
        is_shift = not self._is_spread[k]
        return describe_change(self._name, self._mean, self._deviation, is_shift, mean_statistic)
