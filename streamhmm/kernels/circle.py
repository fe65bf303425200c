"""Cosines and sines of many angles, by series in vectors."""

import math

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.kernels.densities import LANES, LAYOUT
from streamhmm.kernels.jit import kernel
from streamhmm.kernels.lanes import Layout, fma, load, splat, store, width

# The head is short, so that its product with a count of half turns is exact.
_PI_HEAD = float(np.float32(math.pi))
_PI_TAIL = math.pi - _PI_HEAD + math.sin(math.pi)
#: Beyond this, taking out the half turns would lose digits.
_LARGEST_ANGLE = 1e6
_ROUNDER = 1.5 * 2.0**52
_COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(11, -1, -1))
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(11, -1, -1))


def on_circle(angles: Floats) -> tuple[Floats, Floats]:
    """The cosines and the sines, within 5e-16 of the true values. NaN stays NaN."""
    cosines, sines = np.empty((2, angles.size + LANES))
    cosines[: angles.size], cosines[angles.size :] = angles.ravel(), 0.0
    _place_on_circle(LAYOUT, angles.size, cosines, sines)
    across, up = (each[: angles.size].reshape(angles.shape) for each in (cosines, sines))
    if (far := np.abs(angles) > _LARGEST_ANGLE).any():
        across[far], up[far] = np.cos(angles[far]), np.sin(angles[far])
    return across, up


@kernel
def _place_on_circle(layout: Layout, count: int, cosines: Floats, sines: Floats) -> None:
    """`cosines` comes with the angles in it."""
    for at in range(0, count, width(layout)):
        angle = load(layout, cosines, at)
        half_turns = fma(angle, 1 / math.pi, _ROUNDER) - _ROUNDER
        rest = fma(half_turns, -_PI_TAIL, fma(half_turns, -_PI_HEAD, angle))
        odd = fma(fma(half_turns, 0.5, _ROUNDER) - _ROUNDER, -2.0, half_turns)
        sign, square = fma(odd * odd, -2.0, 1.0), rest * rest
        cosine, sine = splat(layout, _COSINE_SERIES[0]), splat(layout, _SINE_SERIES[0])
        for term in range(1, len(_SINE_SERIES)):
            cosine = fma(cosine, square, _COSINE_SERIES[term])
            sine = fma(sine, square, _SINE_SERIES[term])
        store(cosines, at, cosine * sign)
        store(sines, at, sine * rest * sign)
