"""A calibration's bands as the watch takes them, and what their lanes mean in words."""

from collections.abc import Sequence

import numpy as np

from streamhmm.emissions.feature_rivals import rounded
from streamhmm.kernels.baseline import BAND_LANES, HIGHER, STUCK, WIDER
from streamhmm.model import HMM
from streamhmm.model.alert_rule import Band

_LANE_NAMES = ("higher", "lower", "wider", "stuck")


class Bands:
    def __init__(self, model: HMM, normal: list[int], bands: Sequence[Band]) -> None:
        observed, by_place = model.observed, {(band.state, band.feature): band for band in bands}
        self._names = observed.spoken_names
        self._bands = [
            [by_place[model.states[state], name] for name in observed.column_names]
            for state in normal
        ]
        self.keys = [f"{lane}[{index}]" for index in range(observed.width) for lane in _LANE_NAMES]
        self.table = np.array([list(map(_numbers, row)) for row in self._bands])

    def describe(self, lane: int, place: int, mean: float) -> str:
        feature, change = divmod(lane, BAND_LANES)
        name, band = self._names[feature], self._bands[place][feature]
        seen, centre = rounded(mean, band.spread), rounded(band.centre, band.spread)
        if change == STUCK:
            return f"{name} was stuck at {seen}"
        usual = "its recent level" if band.wanders else centre
        if change == WIDER:
            limit = f"expected under {band.width:.3g}"
            return f"{name} strayed from {usual} by {mean:.3g} on average, {limit}"
        verb = "rose to average" if change == HIGHER else "fell to average"
        limit = f"expected within {band.tolerance:.3g} of {usual}"
        return f"{name} {verb if band.wanders else 'averaged'} {seen}, {limit}"


def _numbers(band: Band) -> tuple[float, ...]:
    repeats = band.longest_repeat or np.inf
    return band.centre, band.spread, band.tolerance, band.width, band.wanders, repeats
