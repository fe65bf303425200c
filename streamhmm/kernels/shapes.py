"""The normalisers of the gamma and von Mises families, and their likeliest parameters.

`values` and `found` are (parameters, N, D), in the order of the family's `bounds`, and `terms` has
what `feature_densities` lists. Decoding needs the normalisers, and SciPy would slow its start.
"""

import math

from streamhmm.base.arrays import Floats
from streamhmm.kernels.feature_densities import STIRLING_FROM, stirling_error
from streamhmm.kernels.jit import brief_kernel, inline, routine

#: log k - digamma(k) is 1 / 2k plus these over k**12, k**10 ... k**2, from `STIRLING_FROM` on.
_DIGAMMA_SERIES = (-691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
#: From here on, the asymptotic series of Bessel's functions are good to the last digit.
_LARGE_CONCENTRATION = 25.0
_NEWTON_STEPS = 50
#: After a step this small, the next would change no more than the last digits.
_SETTLED = 1e-7

_stirling_error = inline(stirling_error)


@brief_kernel
def gamma_log_peak(shape: float) -> float:
    """shape log(shape) - shape - log gamma(shape), whose terms cancel if the shape is large."""
    if shape < STIRLING_FROM:
        return shape * (math.log(shape) - 1) - math.lgamma(shape)
    return float(math.log(shape / (2 * math.pi)) / 2 - _stirling_error(1 / shape))


@brief_kernel
def gamma_terms(values: Floats, terms: Floats) -> None:
    for state in range(values.shape[1]):
        for at in range(values.shape[2]):
            mean, variance, zero = values[0, state, at], values[1, state, at], values[2, state, at]
            shape = min(max(mean * mean / variance, 1e-100), 1e100)
            terms[0, state, at], terms[1, state, at] = 1 / mean, shape
            terms[2, state, at] = gamma_log_peak(shape) - math.log(mean) + math.log1p(-zero)
            terms[3, state, at] = math.log(zero)


@routine
def _log_less_digamma(shape: float) -> tuple[float, float]:
    """And its derivative."""
    value = slope = 0.0
    shifted = shape
    while shifted < STIRLING_FROM:
        value, slope, shifted = value + 1 / shifted, slope - 1 / shifted**2, shifted + 1
    inverse, series, weighted = 1 / shifted, 0.0, 0.0
    for index in range(len(_DIGAMMA_SERIES)):
        series = (series + _DIGAMMA_SERIES[index]) * inverse * inverse
        weighted = (weighted + (12 - 2 * index) * _DIGAMMA_SERIES[index]) * inverse * inverse
    value += math.log(shape / shifted) + inverse / 2 + series
    return value, slope + (1 / shape - inverse) - (inverse / 2 + weighted) * inverse


@routine
def _likeliest_shape(gap: float) -> float:
    """From the log of the mean less the mean log. The equation is nearly linear in 1 / shape."""
    shape = (3 - gap + math.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(_NEWTON_STEPS):
        value, slope = _log_less_digamma(shape)
        step = max((value - gap) / (shape * slope), -0.5)
        shape /= 1 + step
        if abs(step) < _SETTLED:
            break
    return shape


@brief_kernel
def likeliest_gammas(
    tally: Floats,
    values: Floats,
    floors: Floats,
    least: float,
    smoothing: float,
    models: int,
    found: Floats,
) -> None:
    """Smoothing only keeps a state from ruling out zeros, or the rest, where its model has both."""
    n = values.shape[1] // models
    for at in range(values.shape[2]):
        for first in range(0, n * models, n):
            weights = zeros = 0.0
            for state in range(first, first + n):
                weights, zeros = weights + tally[0, state, at], zeros + tally[3, state, at]
            rarest = min(smoothing, 0.5) / max(weights + zeros, 1.0) if zeros > 0 else 0.0
            for state in range(first, first + n):
                mean, variance, zero = (
                    values[0, state, at],
                    values[1, state, at],
                    values[2, state, at],
                )
                positive, nothing = tally[0, state, at], tally[3, state, at]
                if positive > least:
                    mean = tally[1, state, at] / positive
                    gap = max(math.log(mean) - tally[2, state, at] / positive, 1e-15)
                    shape = min(max(_likeliest_shape(gap), 1e-4), max(1 / floors[at], 1.0))
                    variance = mean * mean / shape
                if 0 < zero < 1 and positive + nothing > least:
                    share = max(nothing / (positive + nothing), min(rarest, zero))
                    zero = min(share, max(1 - rarest, zero))
                found[0, state, at], found[1, state, at], found[2, state, at] = mean, variance, zero


@brief_kernel
def von_mises_shape(concentration: float) -> tuple[float, float, float]:
    """The log density at the mean; the length of the mean point, I1 / I0; and 1 less that."""
    if concentration < _LARGE_CONCENTRATION:
        term = zeroth = first = order = 1.0
        while term > 1e-17 * zeroth:
            term *= (concentration / (2 * order)) ** 2
            zeroth, first, order = zeroth + term, first + term / (order + 1), order + 1
        length = concentration / 2 * first / zeroth
        return concentration - math.log(2 * math.pi * zeroth), length, 1 - length
    term = zeroth = order = 1.0
    lacking = 0.0
    while term > 1e-17 * lacking and order < 2 * _LARGE_CONCENTRATION:
        term *= (2 * order - 1) ** 2 / (8 * order * concentration)
        zeroth, lacking = zeroth + term, lacking + term * 4 * order / (2 * order - 1)
        order += 1
    peak = math.log(concentration / (2 * math.pi)) / 2 - math.log(zeroth)
    return peak, 1 - lacking / zeroth, lacking / zeroth


@brief_kernel
def von_mises_terms(values: Floats, terms: Floats) -> None:
    for state in range(values.shape[1]):
        for at in range(values.shape[2]):
            mean, concentration = values[0, state, at], values[1, state, at]
            terms[0, state, at], terms[1, state, at] = math.cos(mean), math.sin(mean)
            terms[2, state, at] = -concentration / 2
            terms[3, state, at] = von_mises_shape(concentration)[0]


@routine
def _likeliest_concentration(length: float) -> float:
    if not 0 < length < 1:
        return math.inf if length >= 1 else 0.0
    concentration = length * (2 - length**2) / (1 - length**2)
    for _ in range(_NEWTON_STEPS):
        _, expected, lacking = von_mises_shape(concentration)
        # The slope times the concentration, whose terms cancel if that is large.
        slope = concentration * lacking * (1 + expected) - expected if lacking > 1e-4 else lacking
        step = ((length - expected) if length < 0.5 else lacking - (1 - length)) / slope
        concentration *= 1 + max(step, -0.5)
        if abs(step) < _SETTLED:
            break
    return concentration


@brief_kernel
def likeliest_von_mises(tally: Floats, floors: Floats, found: Floats) -> None:
    for state in range(found.shape[1]):
        for at in range(found.shape[2]):
            weight, cosines, sines = tally[0, state, at], tally[1, state, at], tally[2, state, at]
            concentration = _likeliest_concentration(math.hypot(cosines, sines) / weight)
            found[0, state, at] = math.atan2(sines, cosines)
            found[1, state, at] = min(max(concentration, 1e-9), 1 / floors[at])
