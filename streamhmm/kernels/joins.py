"""How far apart two beliefs are, in the sense that `model/pieces.py` needs."""

import math

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats
from streamhmm.kernels.belief import WIDE
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.words import FORM, SCALE, VALUES


@inline
def _power(belief: Floats, padded: int, state: int) -> float:
    if belief[FORM] == WIDE:
        return float(belief[VALUES + padded + state])
    return 0.0 if belief[VALUES + state] else -np.inf


@kernel
def compare(one: Floats, other: Floats, counted: NDArray[np.bool_]) -> tuple[float, float]:
    """Hilbert's distance over the `counted` states, and log2 of what `other` must be multiplied by
    to equal `one`. The distance is inf if only one of the two rules a state out."""
    least, most, shift = np.inf, 0.0, np.nan
    for state in range(len(counted)):
        power, other_power = _power(one, len(counted), state), _power(other, len(counted), state)
        if not counted[state] or power == other_power == -np.inf:
            continue
        if min(power, other_power) == -np.inf:
            return np.inf, 0.0
        shift = shift if shift == shift else power - other_power
        ratio = one[VALUES + state] / other[VALUES + state]
        if power - other_power != shift:
            ratio *= 2.0 ** (power - other_power - shift)
        least, most = min(least, ratio), max(most, ratio)
    if not 0 < least <= most < np.inf:
        return np.inf, 0.0
    return math.log(most / least), math.log2(most) + (shift + one[SCALE] - other[SCALE])
