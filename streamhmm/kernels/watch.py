"""Shiryaev-Roberts statistics that watch a stream for a departure from its baseline.

Each vector lane follows one *rival* to the baseline. A rival's likelihood ratio has a mean of at
most 1 under the baseline, given the past. So the sum over rivals of SUMMED = (SUMMED + share) *
ratio grows by at most 1 a step on average, and takes on average `budget` steps or more to reach the
budget: docs/alerts.md has the proof. That opens an *episode*.

BEST is a rival's likelihood ratio since its likeliest change point, which SINCE, SEEN and WEIGHT
describe. They give an alert its words and its end, and the budget does not rest on them. In an
episode every BEST is scaled so that the *leader's* is at most `held`. Its last peak is where the
departure most likely stopped, and its fall to 1 ends the episode,
unless another rival is above `handover` and takes the lead.

The first vector holds the rivals that depend on the stream's past: the HMM itself, and three that
bet on the order of symbols. The others come with the observation's row, or from `baseline.py`.
"""

import math
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.kernels.baseline import (
    MODEL,
    OWN_LANES,
    RATIO,
    SHARE,
    STATISTIC,
    judge_bands,
    vector_of,
    weigh_rivals,
    weigh_states,
)
from streamhmm.kernels.jit import inline, routine, variable
from streamhmm.kernels.lanes import (
    LANE_NUMBERS,
    Lanes,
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
from streamhmm.kernels.views import States, floats
from streamhmm.kernels.words import (
    AFTER_ONE,
    AFTER_THREE,
    BEST,
    EPISODE_SEEN,
    EPISODE_SINCE,
    EPISODE_WEIGHT,
    EVIDENCE,
    FOLLOWERS,
    IN_EPISODE,
    LEADER,
    PEAK_AT,
    PEAK_EVIDENCE,
    PEAK_MEAN,
    SEEN,
    SINCE,
    SPEAKER,
    SUBJECT,
    SUMMED,
    WEIGHT,
    open_watch,
)

#: In the place of the first vector, a row holds the symbol's code (0 for numbers, -1 if missing),
#: and what the row's likelihoods were multiplied by.
CODE, MAGNIFIED = range(2)
LARGEST_RATIO = 1e100
#: The chance that an order rival gives its guess, beyond the baseline's.
_BET = 0.6

#: An episode opens or closes. `lane` is the rival that speaks for it, and `mean` its statistic's.
#: `subject` is the symbol at which it opened.
CROSSING = np.dtype(
    [(name, np.int64) for name in ("position", "opens", "t", "since", "until", "lane", "subject")]
    + [(name, np.float64) for name in ("evidence", "peak_evidence", "mean")]
)


def work_size(lanes: int, normal_states: int) -> int:
    return 3 * (OWN_LANES + lanes) + normal_states


@routine
def _leading_lane(best: Floats, first: int) -> int:
    four, peaks = layout_of_four(), vector_of(0.0 if first else best[0], best[1], best[2], best[3])
    for lane in range(4, len(best), 4):
        peaks = maximum(peaks, load(four, best, lane))
    peak, leader = highest(peaks), first
    while leader < len(best) - 1 and best[leader] != peak:
        leader += 1
    return leader


@routine
def _open(header: Floats, state: Floats, lanes: int, summed: float) -> bool:
    best = floats(state, BEST * lanes, lanes)
    rival = _leading_lane(best, variable(MODEL + 1))
    # A rival equal to the baseline gains one a step, but has nothing to report.
    if max(best[MODEL], best[rival]) <= 2:
        return False
    # Any other rival can be put in words, so it speaks if it holds much of the evidence.
    speaker = rival if math.log(best[rival]) * 3 > max(math.log(best[MODEL]), 0.0) else MODEL
    best[MODEL] *= speaker == MODEL
    header[IN_EPISODE], header[EVIDENCE], header[PEAK_EVIDENCE] = 1.0, summed, summed
    header[LEADER] = header[SPEAKER] = speaker
    header[EPISODE_SINCE] = state[SINCE * lanes + speaker]
    header[EPISODE_SEEN] = state[SEEN * lanes + speaker]
    header[EPISODE_WEIGHT] = state[WEIGHT * lanes + speaker]
    return True


@routine
def _follow(header: Floats, best: Floats, settings: Any, t: int, opens: bool) -> bool:
    """For when an episode opens, or its evidence is at a new peak or gone. False if it is over."""
    leader, held = _leading_lane(best, variable(MODEL)), settings.held
    if is_peak := opens or best[leader] > held:
        leader = int(header[LEADER]) if opens else leader
        factor = held / best[leader]
        for lane in range(0, len(best), 4):
            store(best, lane, minimum(load(layout_of_four(), best, lane) * factor, held))
        header[PEAK_AT], header[PEAK_MEAN] = t, header[EPISODE_SEEN] / header[EPISODE_WEIGHT]
    header[LEADER] = leader
    return bool(is_peak or best[leader] > settings.handover)


@inline
def _bet_on_order(followers: States, symbol: int, surprise: float) -> tuple[Lanes, Lanes]:
    """Guesses the last symbol, what last followed it, and what last followed the last three.

    Returns the ratios, and 1 for each hit.
    """
    last, before, third = followers[0], followers[1], followers[2]
    one = AFTER_ONE + last % (FOLLOWERS - AFTER_ONE)
    three = AFTER_THREE + (last + 7 * before + 49 * third) % (AFTER_ONE - AFTER_THREE)
    guesses = vector_of(0.0, float(last), float(followers[one]), float(followers[three]))
    misses = guesses - float(symbol)
    hits = where_above(misses * misses, 0.0, 0.0, 1.0)
    followers[1], followers[2] = last, before
    followers[0] = followers[one] = followers[three] = symbol
    return where_above(guesses, 0.0, hits * (_BET * surprise) + (1 - _BET), 1.0), hits


@inline
def _accumulate(
    state: Floats, lanes: int, first: int, row: Floats, pitch: int, t: int
) -> tuple[Lanes, Lanes]:
    """Takes one vector of the row into the state, and returns its new SUMMED and BEST."""
    four = layout_of_four()
    ratios, share = load(four, row, RATIO * pitch + first), load(four, row, SHARE * pitch + first)
    summed = (load(four, state, SUMMED * lanes + first) + share) * ratios
    store(state, SUMMED * lanes + first, minimum(summed, LARGEST_RATIO))
    best = load(four, state, BEST * lanes + first)
    grown = minimum(maximum(best, 1.0) * ratios, LARGEST_RATIO)
    store(state, BEST * lanes + first, grown)
    kept, since = where_above(best, 1.0, 1.0, 0.0), load(four, state, SINCE * lanes + first)
    # A choice between the two would become a masked store, which is slow on AMD processors.
    store(state, SINCE * lanes + first, fma(since - float(t), kept, float(t)))
    seen, weight = (
        load(four, state, SEEN * lanes + first),
        load(four, state, WEIGHT * lanes + first),
    )
    store(state, SEEN * lanes + first, fma(seen, kept, load(four, row, STATISTIC * pitch + first)))
    store(state, WEIGHT * lanes + first, fma(weight, kept, share))
    return summed, grown


@inline
def observe(
    watch: Floats,
    settings: Any,
    normal: Floats | None,
    row: Floats,
    given: Floats,
    predicted: float,
    posterior: Floats,
    work: Floats,
    t: int,
    crossing: Any,
) -> bool:
    """Takes in one observation. True if an episode opens or closes, which `crossing` then holds.

    `given` is the watch's part of the row of evidence, and `predicted` the HMM's chance of the
    observation on that row's scale. `normal` is None for one baseline state without bands.
    """
    header, state, belief, levels, followers = open_watch(watch, settings)
    lanes, own = settings.watch_lanes, floats(work, 0, 3 * OWN_LANES)
    rivals, expected = given, row[settings.baseline]
    if normal is not None:
        rivals = floats(work, len(own), 3 * lanes)
        weights = floats(work, len(own) + len(rivals), settings.normal_states)
        if len(belief):
            expected = weigh_states(normal, row, t, belief, weights)
        elif len(weights) > 1:  # The baseline is the whole model.
            weights, expected = floats(posterior, 0, len(weights)), predicted
        else:
            weights[0] = 1.0
        if len(levels):
            judge_bands(normal, weights, given, 1 - settings.model_share, levels, rivals)
        weigh_rivals(weights, rivals if len(levels) else given, rivals)
    if given[CODE] < 0:
        return False

    four, speaker = layout_of_four(), int(header[SPEAKER])
    ratio, ratios, hits = 0.0, splat(four, 0.0), splat(four, 0.0)
    if settings.model_share and speaker == MODEL:
        ratio = predicted / expected
        ratio = ratio if settings.temper == 1 else ratio**settings.temper
        ratio = ratio if ratio < settings.cap else settings.cap
    if settings.order_share:
        surprise = min(given[MAGNIFIED] / expected, LARGEST_RATIO)
        ratios, hits = _bet_on_order(followers, int(given[CODE]) + 1, surprise)
    lane = load(four, LANE_NUMBERS, 0)
    shares = where_above(lane, float(MODEL), settings.order_share, settings.model_share)
    store(own, RATIO * OWN_LANES, where_above(lane, float(MODEL), ratios, ratio))
    store(own, SHARE * OWN_LANES, shares)
    store(own, STATISTIC * OWN_LANES, shares * hits)
    sums, peaks = _accumulate(state, lanes, variable(0), own, variable(OWN_LANES), t)
    for first in range(OWN_LANES, lanes, 4):
        summed, best = _accumulate(state, lanes, first, rivals, lanes, t)
        sums, peaks = sums + summed, maximum(peaks, best)

    opens = not header[IN_EPISODE]
    if opens:
        if total(sums) < settings.budget or not _open(header, state, lanes, total(sums)):
            return False
        header[SUBJECT] = given[CODE]
    else:
        spoken, pitch = (own, OWN_LANES) if speaker < OWN_LANES else (rivals, lanes)
        header[EPISODE_SEEN] += spoken[STATISTIC * pitch + speaker]
        header[EPISODE_WEIGHT] += spoken[SHARE * pitch + speaker]
        header[PEAK_EVIDENCE] = max(header[PEAK_EVIDENCE], total(sums))
        if highest(peaks) <= settings.held and state[BEST * lanes + int(header[LEADER])] > 1:
            return False
    if _follow(header, floats(state, BEST * lanes, lanes), settings, t, opens) and not opens:
        return False
    crossing.opens, crossing.t, crossing.evidence = opens, t, header[EVIDENCE]
    crossing.since, crossing.until = int(header[EPISODE_SINCE]), int(header[PEAK_AT])
    crossing.lane, crossing.subject = int(header[SPEAKER]), int(header[SUBJECT])
    crossing.peak_evidence, crossing.mean = header[PEAK_EVIDENCE], header[PEAK_MEAN]
    for index in range(0 if opens else len(header) + len(state)):
        watch[index] = 0.0
    return True
