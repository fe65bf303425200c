"""The rivals' likelihood ratios for a baseline of several states, or one with calibrated bands.

Each of the baseline's states has rivals of its own, so that a fault which shows in one state is not
outweighed by the others. A filter on those states alone gives each its probability w once the
observation is in. A rival's ratio r then becomes 1 + w * (r - 1), whose mean is still at most 1.

A *band* bets against one feature in one state, with no density: its ratio is 1 + _STAKE * u, where
u is the reading's excess over a limit, in steps of the feature's spread, cut off below at -1 and
above at _MOST_EXCESS. That has a mean of at most 1 whenever u has a mean of at most 0, whatever the
tails and the autocorrelation, and one reading can never count for much.
"""

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.kernels.jit import inline, routine
from streamhmm.kernels.lanes import (
    LANE_NUMBERS,
    Lanes,
    layout_of_four,
    load,
    maximum,
    minimum,
    splat,
    store,
    where_above,
)
from streamhmm.kernels.views import floats
from streamhmm.kernels.words import LAST_READING, LEVEL, LEVEL_WORDS, READINGS, REPEATS

#: A row of rivals is three vectors: the likelihood ratio, the lane's weight in the mixture (0 if
#: the lane saw nothing), and that weight times the statistic that the lane describes.
RATIO, SHARE, STATISTIC = range(3)
#: The lanes of the watch's first vector. Each state's follow, in whole vectors.
MODEL, REPEAT, SUCCESSOR, PATTERN, OWN_LANES = range(5)
#: The lanes of one band, which fill a vector.
HIGHER, LOWER, WIDER, STUCK, BAND_LANES = range(5)
#: The numbers of one band.
CENTRE, SPREAD, TOLERANCE, WIDTH, WANDERS, LONGEST_REPEAT, BAND_SIZE = range(7)
#: A wandering feature's level is its mean over about this many readings.
LEVEL_STEPS = 100
_STAKE, _MOST_EXCESS = 0.75, 4.0
#: One reading moves a level as if it were at most so many tolerances away.
_LONGEST_PULL = 4.0


def pack_normal(states: Floats, start: Floats, transitions: Floats, bands: Floats) -> Floats:
    """The baseline as kernels take it. `bands` is (states, features, BAND_SIZE), or empty."""
    return np.concatenate([states, start, transitions.ravel(), bands.ravel()], dtype=np.float64)


@inline
def vector_of(first: float, second: float, third: float, fourth: float) -> Lanes:
    """Made in registers, since a vector that is loaded from fresh scalars stalls the processor."""
    lane = load(layout_of_four(), LANE_NUMBERS, 0)
    early, late = where_above(lane, 0.0, second, first), where_above(lane, 2.0, fourth, third)
    return where_above(lane, 1.0, late, early)


@routine
def weigh_states(normal: Floats, row: Floats, t: int, belief: Floats, weights: Floats) -> float:
    """One step of the baseline's own filter. Returns its chance of the observation."""
    n, expected = len(weights), 0.0
    for target in range(n):
        weights[target] = 0.0 if t else normal[n + target]
        for source in range(n if t else 0):
            weights[target] += belief[source] * normal[(2 + source) * n + target]
        expected += weights[target] * row[int(normal[target])]
    for target in range(n):
        # What no state of the baseline explains leaves the prediction as it was.
        weights[target] *= row[int(normal[target])] / expected if expected > 1e-300 else 1.0
        belief[target] = weights[target]
    return expected


@routine
def weigh_rivals(weights: Floats, given: Floats, rivals: Floats) -> None:
    """Lets each state's rivals count as far as the stream is in that state."""
    four, lanes = layout_of_four(), len(rivals) // 3
    each = (lanes - OWN_LANES) // len(weights)
    for state in range(len(weights)):
        weight = weights[state]
        for lane in range(OWN_LANES + state * each, OWN_LANES + (state + 1) * each, 4):
            ratio, share, statistic = (
                RATIO * lanes + lane,
                SHARE * lanes + lane,
                STATISTIC * lanes + lane,
            )
            store(rivals, ratio, load(four, given, ratio) * weight + (1 - weight))
            store(rivals, share, load(four, given, share) * weight)
            store(rivals, statistic, load(four, given, statistic) * weight)


@inline
def _judge(band: Floats, own: Floats, reading: float, weight: float) -> tuple[Lanes, Lanes]:
    """One band's ratios and statistics. The reading then joins `own`, the band's level."""
    spread, tolerance = band[SPREAD], band[TOLERANCE]
    own[REPEATS] = own[REPEATS] + 1 if reading == own[LAST_READING] else 0.0
    offset, recent = reading - band[CENTRE], own[LEVEL] * band[WANDERS]
    distance = min(abs(offset), abs(offset - recent))
    # A limit is never within a spread of the centre, so the model's own data keeps to it.
    higher, lower = (
        offset - max(recent + tolerance, spread),
        min(recent - tolerance, -spread) - offset,
    )
    stuck = _MOST_EXCESS if own[REPEATS] > band[LONGEST_REPEAT] else -1.0
    steps = vector_of(higher, lower, distance, stuck) / vector_of(spread, spread, band[WIDTH], 1.0)
    excess = minimum(maximum(steps - vector_of(0.0, 0.0, 1.0, 0.0), -1.0), _MOST_EXCESS)
    reach = _LONGEST_PULL * tolerance
    own[LAST_READING], own[READINGS] = reading, min(own[READINGS] + weight, LEVEL_STEPS)
    own[LEVEL] += weight * min(max(offset - own[LEVEL], -reach), reach) / max(own[READINGS], 1)
    return excess * _STAKE + 1.0, vector_of(reading, reading, distance, reading)


@routine
def judge_bands(
    normal: Floats, weights: Floats, given: Floats, share: float, levels: Floats, rivals: Floats
) -> None:
    """Writes the rivals of each state and feature. `given` has one word and then the readings."""
    n, bands, lanes = len(weights), len(levels) // LEVEL_WORDS, len(rivals) // 3
    four, features, part = layout_of_four(), bands // n, share / (BAND_LANES * bands)
    for state in range(n):
        for feature in range(features):
            index, reading = state * features + feature, given[1 + feature]
            ratios, shares, statistics = splat(four, 1.0), splat(four, 0.0), splat(four, 0.0)
            if reading == reading:
                band = floats(normal, (2 + n) * n + index * BAND_SIZE, BAND_SIZE)
                own = floats(levels, index * LEVEL_WORDS, LEVEL_WORDS)
                ratios, statistics = _judge(band, own, reading, weights[state])
                shares = splat(four, part)
            first = OWN_LANES + BAND_LANES * index
            store(rivals, RATIO * lanes + first, ratios)
            store(rivals, SHARE * lanes + first, shares)
            store(rivals, STATISTIC * lanes + first, statistics * shares)
