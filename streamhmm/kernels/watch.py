"""Shiryaev-Roberts statistics that watch a stream for a departure from its baseline state.

Each vector lane follows one *rival* to the baseline. Lane 0 is the HMM itself, and the others are
fixed distortions of the baseline. A rival's likelihood ratio has mean 1 under the baseline, so the
sum over rivals of SUMMED = (SUMMED + share) * ratio grows by 1 a step on average, and takes on
average `budget` steps or more to reach the budget: docs/alerts.md has the proof. That opens an
episode. BEST is the likelihood ratio since the likeliest change point, which SINCE, SEEN and WEIGHT
describe. They give the alert its words and its end, and the budget does not rest on them.
"""

import math
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.kernels.jit import inline, routine
from streamhmm.kernels.lanes import (
    fma,
    highest,
    layout_of_four,
    load,
    maximum,
    minimum,
    splat,
    store,
    total,
    where_above,
)
from streamhmm.kernels.views import floats
from streamhmm.kernels.words import (
    BEST,
    EPISODE_SINCE,
    EVIDENCE,
    IN_EPISODE,
    LEADER,
    SEEN,
    SINCE,
    SUMMED,
    WATCH_HEADER,
    WATCH_VECTORS,
    WEIGHT,
)

# An observation's row is three vectors: the likelihood ratio, the lane's weight in the mixture
# (0 if the lane saw nothing), and that weight times the statistic that the lane describes.
RATIO, SHARE, STATISTIC = range(3)
#: The ratio of lane 0 in a row. The filter supplies the real one.
FROM_FILTER = -1.0
LARGEST_RATIO = 1e100

#: An episode opens or closes. `lane` is the rival that speaks for it, and `mean` its statistic's.
CROSSING = np.dtype(
    [(name, np.int64) for name in ("position", "opens", "t", "since", "lane")]
    + [("evidence", np.float64), ("mean", np.float64)]
)


@routine
def _leading_lane(best: Floats) -> int:
    four, peaks = layout_of_four(), splat(layout_of_four(), 0.0)
    for lane in range(0, len(best), 4):
        peaks = maximum(peaks, load(four, best, lane))
    peak, leader = highest(peaks), 0
    while leader < len(best) - 1 and best[leader] != peak:
        leader += 1
    return leader


@routine
def _judge(watch: Floats, lanes: int, budget: float, summed: float, crossing: Any) -> bool:
    """For when the sum reaches the budget or, in an episode, a new peak or its end comes."""
    best = floats(watch, WATCH_HEADER + BEST * lanes, lanes)
    leader = _leading_lane(best)
    opens = not watch[IN_EPISODE]
    if opens:
        # A rival equal to the baseline gains one a step, but has nothing to report.
        if best[leader] <= 2:
            return False
        lane = leader
        if leader == 0:
            # A distortion can be put in words, so it speaks if it holds much of the evidence.
            whole, best[0] = best[0], 0.0
            distortion = _leading_lane(best)
            best[0] = whole
            lane = distortion if math.log(best[distortion]) * 3 > math.log(best[0]) else 0
        watch[IN_EPISODE], watch[EVIDENCE] = 1.0, summed
        watch[EPISODE_SINCE] = watch[WATCH_HEADER + SINCE * lanes + lane]
        crossing.lane = lane
        crossing.mean = (
            watch[WATCH_HEADER + SEEN * lanes + lane] / watch[WATCH_HEADER + WEIGHT * lanes + lane]
        )
    crossing.opens, crossing.since = opens, int(watch[EPISODE_SINCE])
    crossing.evidence = watch[EVIDENCE]

    # The episode lasts until its leader has lost, from its peak, the evidence that opens one.
    if opens or best[leader] > budget:
        watch[LEADER], factor = leader, budget / best[leader]
        for lane in range(lanes):
            best[lane] *= factor
        return opens
    for index in range(len(watch)):
        watch[index] = 0.0
    return True


@inline
def observe(
    watch: Floats, lanes: int, budget: float, row: Floats, ratio: float, t: int, crossing: Any
) -> bool:
    """Takes in one observation. True if an episode opens or closes, which `crossing` then holds."""
    if row[SHARE * lanes] == 0:
        return False
    four = layout_of_four()
    state = floats(watch, WATCH_HEADER, WATCH_VECTORS * lanes)
    from_filter = ratio if ratio < LARGEST_RATIO else LARGEST_RATIO
    sums = peaks = splat(four, 0.0)
    for first in range(0, lanes, 4):
        ratios = load(four, row, RATIO * lanes + first)
        ratios = where_above(ratios, FROM_FILTER, ratios, from_filter)
        share = load(four, row, SHARE * lanes + first)
        summed = (load(four, state, SUMMED * lanes + first) + share) * ratios
        store(state, SUMMED * lanes + first, minimum(summed, LARGEST_RATIO))
        sums = sums + summed

        best = load(four, state, BEST * lanes + first)
        grown = maximum(best, 1.0) * ratios
        store(state, BEST * lanes + first, grown)
        peaks = maximum(peaks, grown)
        since = load(four, state, SINCE * lanes + first)
        store(state, SINCE * lanes + first, where_above(best, 1.0, since, float(t)))
        kept = where_above(best, 1.0, 1.0, 0.0)
        seen, weight = (
            load(four, state, SEEN * lanes + first),
            load(four, state, WEIGHT * lanes + first),
        )
        store(
            state, SEEN * lanes + first, fma(seen, kept, load(four, row, STATISTIC * lanes + first))
        )
        store(state, WEIGHT * lanes + first, fma(weight, kept, share))
    mixture = total(sums)
    if watch[IN_EPISODE]:
        if highest(peaks) <= budget and state[BEST * lanes + int(watch[LEADER])] > 1:
            return False
    elif mixture < budget:
        return False
    crossing.t = t
    return _judge(watch, lanes, budget, mixture, crossing)
