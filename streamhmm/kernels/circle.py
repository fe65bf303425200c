"""Cosines and sines of many angles, by series in vectors."""

import math

import numpy as np

from streamhmm.kernels.jit import inline
from streamhmm.kernels.lanes import Lanes, fma

# The head is short, so that its product with a count of half turns is exact.
_PI_HEAD = float(np.float32(math.pi))
_PI_TAIL = math.pi - _PI_HEAD + math.sin(math.pi)
#: Beyond this, taking out the half turns would lose digits.
LARGEST_ANGLE = 1e6
_ROUNDER = 1.5 * 2.0**52
_COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(11, -1, -1))
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(11, -1, -1))


@inline
def on_circle(angle: Lanes) -> tuple[Lanes, Lanes]:
    """The cosines and the sines, within 5e-16 of the true values up to `LARGEST_ANGLE`."""
    half_turns = fma(angle, 1 / math.pi, _ROUNDER) - _ROUNDER
    rest = fma(half_turns, -_PI_TAIL, fma(half_turns, -_PI_HEAD, angle))
    odd = fma(fma(half_turns, 0.5, _ROUNDER) - _ROUNDER, -2.0, half_turns)
    sign, square = fma(odd * odd, -2.0, 1.0), rest * rest
    cosine = fma(square, _COSINE_SERIES[0], _COSINE_SERIES[1])
    sine = fma(square, _SINE_SERIES[0], _SINE_SERIES[1])
    for term in range(2, len(_SINE_SERIES)):
        cosine = fma(cosine, square, _COSINE_SERIES[term])
        sine = fma(sine, square, _SINE_SERIES[term])
    return cosine * sign, sine * rest * sign
