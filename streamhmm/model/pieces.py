"""Cuts one long sequence into pieces, so that they can go through a large matrix together.

A piece needs the belief at its start, which only the piece before it can give. But most filters
forget: from any positive guess, a *warm-up* over the rows before the piece leads to nearly that
belief. Whether it did is proved afterwards, at each *join*, where the guess meets the truth.

The proof is Hilbert's distance, the log of the largest over the smallest ratio of two beliefs'
values. A step multiplies by a matrix with no negative entry, so each new ratio is a weighted mean
of old ones, and the distance never grows. A join closer than `CLOSE` therefore bounds the relative
error of every later probability, however small, by `CLOSE`: about what a few steps round away.
Where a join is not that close, the work is done again from the true belief.

Where the cuts fall depends on the model and the rows alone, so results are repeatable.
"""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.belief import NARROW
from streamhmm.kernels.joins import compare
from streamhmm.kernels.smoothing import drop_impossible
from streamhmm.kernels.sweeps import Kept
from streamhmm.kernels.together import AT, STOP
from streamhmm.kernels.words import FORM, SCALE, VALUES, belief_size
from streamhmm.model.sweep import Sweep

CLOSE = 2.0**-43
#: With fewer states the matrix stays in the first cache, and pieces gain too little.
LEAST_STATES = 64
_LEAST_LENGTH = 256
#: A sequence is cut only if it is so many warm-ups long.
_LEAST_WARM_UPS = 10
#: The trial goes on until two beliefs are this close, and the rest of the way is extrapolated.
_TRIAL_DISTANCE, _MARGIN = 1e-5, 1.3
_FIRST_TRIAL_STEPS = 5


def filter_legs(
    sweep: Sweep,
    legs: Integers,
    beliefs: Floats,
    posteriors: Floats | None = None,
    kept: Kept | None = None,
    warm_ups: Mapping[int, int] | None = None,
) -> Floats:
    """`Sweep.filter`, with the long legs in pieces."""
    for index, warm_up in (find_warm_ups(sweep, legs) if warm_ups is None else warm_ups).items():
        _filter_in_pieces(sweep, legs[index], beliefs[index], warm_up, posteriors, kept)
    return sweep.filter(legs, beliefs, posteriors, kept)


def smooth_legs(
    forward: Sweep,
    backward: Sweep,
    legs: Integers,
    warm_ups: Mapping[int, int],
    kept: Kept,
    counts: Floats | None,
    moves: Floats,
) -> tuple[Floats, Integers]:
    """Smooths sequences into `kept.values`, which is 0 for an impossible one.

    Returns their log-likelihoods, and the legs as the filter left them.
    """
    reached, beliefs = legs.copy(), np.zeros((2, len(legs), belief_size(forward.padded)))
    scores = filter_legs(forward, reached, beliefs[0], None, kept, warm_ups)
    drop_impossible(legs, scores, kept.values)
    for index, warm_up in warm_ups.items():
        before = None if counts is None else counts.copy()
        if scores[index] == -np.inf:
            continue
        if _smooth_in_pieces(backward, legs[index], warm_up, kept, counts, moves):
            legs[index, STOP] = legs[index, AT]
            continue
        forward.filter(legs[index : index + 1].copy(), np.zeros_like(beliefs[0, :1]), None, kept)
        if counts is not None:
            counts[:] = before
    backward.smooth(legs, beliefs[1], kept, counts, moves)
    return scores, reached


def find_warm_ups(sweep: Sweep, legs: Integers) -> dict[int, int]:
    """For each leg that is worth cutting, how many rows the filter needs to forget its start."""
    if sweep.seats is None or sweep.padded < LEAST_STATES:
        return {}
    long = np.flatnonzero(legs[:, STOP] - legs[:, AT] >= _LEAST_LENGTH).tolist()
    return {index: warm_up for index in long if (warm_up := _try_forgetting(sweep, legs[index]))}


def _try_forgetting(sweep: Sweep, leg: Integers) -> int:
    """Follows two unlike guesses. Returns 0 if they would not meet soon enough."""
    first, stop = leg.tolist()
    longest = (stop - first) // _LEAST_WARM_UPS
    beliefs, every = _guesses(sweep.padded, 2), np.ones(sweep.padded, np.bool_)
    beliefs[1, VALUES : VALUES + sweep.padded] = np.arange(sweep.padded, 0, -1) / sweep.padded
    apart, steps, more = math.log(sweep.padded), 0, _FIRST_TRIAL_STEPS
    while steps + more <= longest // 2:
        sweep.filter(np.array([[first + steps, first + steps + more]] * 2), beliefs)
        distance = max(compare(beliefs[0], beliefs[1], every)[0], CLOSE)
        rate, steps, apart = math.log(apart / distance) / more, steps + more, distance
        needed = _MARGIN * (steps + math.log(apart / CLOSE) / rate) if rate > 0 else math.inf
        more = steps
        if distance < _TRIAL_DISTANCE:
            # A long leg can afford more, which makes a failed join rarer.
            return max(math.ceil(needed), longest // 32) if needed <= longest else 0
        # Forgetting often starts slowly, so a poor rate is believed only for a short leg.
        if needed > 4 * longest and 32 * steps > longest:
            break
    return 0


def _filter_in_pieces(
    sweep: Sweep,
    leg: Integers,
    belief: Floats,
    warm_up: int,
    posteriors: Floats | None,
    kept: Kept | None,
) -> None:
    """Advances a leg and its belief to the end or, if a row is impossible, part of the way."""
    pieces = _cut(leg.item(AT) + warm_up, leg.item(STOP), warm_up)
    beliefs, every = _guesses(sweep.padded, len(pieces)), np.ones(sweep.padded, np.bool_)
    # The first warm-up is real work. What the others write, their neighbours later write over.
    beliefs[0], heads = belief, pieces[:, :1] + np.array([-warm_up, 0])
    if sweep.filter(heads, beliefs, posteriors, kept)[0] == -np.inf:
        return
    entries, reached = beliefs.copy(), pieces.copy()
    sweep.filter(reached, beliefs, posteriors, kept)
    for index, piece in enumerate(pieces):
        own = slice(index, index + 1)
        distance, power = compare(belief, entries[index], every) if index else (0.0, 0.0)
        if distance <= CLOSE:
            beliefs[index, SCALE] += power
        else:
            reached[index], beliefs[index] = piece, belief
            sweep.filter(reached[own], beliefs[own], posteriors, kept)
        belief[:], leg[AT] = beliefs[index], reached[index, AT]
        if leg[AT] < piece[STOP]:
            return


def _smooth_in_pieces(
    sweep: Sweep, leg: Integers, warm_up: int, kept: Kept, counts: Floats | None, moves: Floats
) -> bool:
    """Goes back along a whole leg. False if a join failed, which spoils `kept` and `counts`."""
    pieces = _cut(leg.item(AT), leg.item(STOP), warm_up)
    joins, beliefs = pieces[1:, AT].copy(), _guesses(sweep.padded, len(pieces))
    beliefs[-1] = 0.0
    backwards = sweep.rows[(joins[:, None] + np.arange(warm_up)[::-1]).ravel()]
    warm_ups = warm_up * (np.arange(len(joins))[:, None] + np.arange(2))
    sweep._replace(rows=backwards).filter(warm_ups, beliefs[:-1])
    entries = beliefs.copy()
    # The backward pass may drop a state that the filter rules out, since it cannot matter.
    possible = np.where(
        kept.wide[joins, None], kept.exponents[joins] > -np.inf, kept.values[joins] > 0
    )
    sweep.smooth(pieces, beliefs, kept, counts, moves)
    meetings = zip(beliefs[1:], entries[:-1], possible, strict=True)
    return all(compare(*meeting)[0] <= CLOSE for meeting in meetings)


def _cut(first: int, stop: int, warm_up: int) -> Integers:
    """Four pieces use the registers well. More use the caches better, but each needs a warm-up."""
    count = 8 if stop - first >= 128 * warm_up else 4
    return np.array([*pairwise(first + (stop - first) * k // count for k in range(count + 1))])


def _guesses(padded: int, count: int) -> Floats:
    beliefs = np.zeros((count, belief_size(padded)))
    beliefs[:, FORM], beliefs[:, VALUES : VALUES + padded] = NARROW, 1.0
    return beliefs
