"""Learns each feature's range, outside which a reading is wild, before any state is learnt.

A reading is taken to be real if many are as extreme, if it lasts, or if it is usual for its label.
The range reaches beyond those as far as the tail on that side could plausibly run.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamhmm.base.arrays import Floats, Integers
from streamhmm.learning.labels import UNLABELLED

#: A model's range lies within this of 0. Readings that go further get none.
FARTHEST = 1e100
#: Up to one reading in so many, on each side, may be a stray.
_READINGS_A_STRAY = 200
#: So many readings in a row are a state, however rare. Fewer do in a short log.
_LASTING = 5
#: The range reaches this many times as far beyond the real readings as their outer tenth is long,
#: within these multiples of their whole span. For a Gaussian that is nine standard deviations.
_TAILS, _LEAST_SPANS, _MOST_SPANS = 5.0, 0.25, 2.0
#: A few readings understate the span: it reaches this many, over the root of their number.
_DOUBT = 15.0
#: Coarse readings may go this many of their steps further.
_STEPS = 10.0


def learnt_range(column: Floats, known: Integers | None) -> tuple[float, float]:
    """Of one feature, which has some readings. `known` has the label of each step."""
    present = ~np.isnan(column)
    readings = column[present]
    ordered = np.sort(readings)
    low, high = _usual(ordered)
    least, most = _lasting(readings, min(2 + len(readings) // (2 * _READINGS_A_STRAY), _LASTING))
    low, high = min(low, least), max(high, most)
    if known is not None:
        labels = known[present]
        for label in np.unique(labels[(readings < low) | (readings > high)]):
            if label != UNLABELLED:
                least, most = _usual(np.sort(readings[labels == label]))
                low, high = min(low, least), max(high, most)
    with np.errstate(over="ignore"):
        span, tenth = high - low, len(ordered) // 10
        steps = np.diff(ordered[(ordered >= low) & (ordered <= high)])
        step = steps[steps > 0].min() if span else max(abs(low), 1.0)
        reach = max(_STEPS * step, span * max(_LEAST_SPANS, _DOUBT / math.sqrt(len(ordered))))
        tails = np.array([ordered[tenth] - low, high - ordered[-1 - tenth]])
        below, above = np.clip(np.minimum(_TAILS * tails, _MOST_SPANS * span), reach, 1e300)
    return _rounded(low - below, below), _rounded(high + above, above)


def widened(limits: tuple[float, float], column: Floats) -> tuple[float, float]:
    """A range that follows a feature which has left it for good."""
    least, most = _lasting(column[~np.isnan(column)], _LASTING)
    if limits[0] <= least and most <= limits[1]:
        return limits
    low, high = learnt_range(column, None)
    return max(min(low, limits[0]), -FARTHEST), min(max(high, limits[1]), FARTHEST)


def _lasting(readings: Floats, steps: int) -> tuple[float, float]:
    """The lowest and the highest level that the readings reach for so many steps in a row."""
    if len(readings) < steps:
        return np.inf, -np.inf
    runs = sliding_window_view(readings, len(readings) - steps + 1)
    return runs.max(axis=0).min(), runs.min(axis=0).max()


def _usual(ordered: Floats) -> tuple[float, float]:
    count = len(ordered)
    strays = max(count // _READINGS_A_STRAY, (count >= 10) + (count > _READINGS_A_STRAY))
    return ordered[strays], ordered[-1 - strays]


def _rounded(limit: float, reach: float) -> float:
    """To two digits of its reach, for those who read the model's file."""
    return round(float(limit), 1 - math.floor(math.log10(reach)))
