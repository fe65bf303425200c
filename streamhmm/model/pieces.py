"""Cuts one long sequence into pieces, so that they can go through the matrix side by side.

A piece needs the belief at its start, which only the piece before it can give. But most filters
forget: from any positive guess, a *warm-up* over the rows before the piece leads to nearly that
belief. Whether it did is proved afterwards, at each *join*, where the guess meets the truth.

The proof is Hilbert's distance, the log of the largest over the smallest ratio of two beliefs'
values. A step multiplies by a matrix with no negative entry, so each new ratio is a weighted mean
of old ones, and the distance never grows. A join closer than `CLOSE` therefore bounds the relative
error of every later probability, however small, by `CLOSE`: about what a few steps round away.
Where a join is not that close, the true belief goes on in sequence until it is.

The backward pass multiplies by the same matrices, transposed. So it is cut at the *windows* of rows
over which the filter was seen to forget. Its joins are proved likewise, and if one fails the whole
is done again in sequence.

Pieces go in *fours*, each on a thread if there is one to spare. Where the cuts fall depends on the
model and the rows alone, so threads change no bit.
"""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.allocation import unshared
from streamhmm.kernels.belief import NARROW
from streamhmm.kernels.joins import compare
from streamhmm.kernels.smoothing import drop_impossible
from streamhmm.kernels.sweeps import Kept
from streamhmm.kernels.together import AT, STOP
from streamhmm.kernels.words import FORM, SCALE, VALUES, belief_size
from streamhmm.model.sweep import Sweep
from streamhmm.model.workers import workers

CLOSE = 2.0**-43
_LEAST_LENGTH = 128
#: Too many states for pairs, and too few to wait for the matrix.
_GAINING_BY_THREADS = range(17, 65)
#: A sequence is cut only if it is so many warm-ups long.
_LEAST_WARM_UPS = 10
#: The trial goes on until two beliefs are this close, and the rest of the way is extrapolated.
_TRIAL_DISTANCE, _MARGIN = 1e-5, 1.3
_FIRST_TRIAL_STEPS = 5
#: About 0.2 ms, which repays the trial and the joins, or a thread.
_LEAST_WORK = 1 << 23

#: Where the filter writes its posteriors, or keeps its beliefs.
Outputs = tuple[Floats | None, Kept | None]


def least_share(padded: int) -> int:
    """How many rows repay a thread. A step's time is not only in its transitions."""
    return max(_LEAST_LENGTH, _LEAST_WORK // (padded + 8) ** 2)


def least_cut(padded: int) -> int:
    """How many rows repay being cut."""
    return least_share(padded) * (2 if padded in _GAINING_BY_THREADS else 1)


def filter_legs(
    sweep: Sweep, legs: Integers, beliefs: Floats, posteriors: Floats | None = None
) -> Floats:
    """`Sweep.filter`, with the long legs in pieces."""
    for index, warm_up in find_warm_ups(sweep, legs).items():
        _filter_in_pieces(sweep, legs[index], beliefs[index], warm_up, (posteriors, None))
    return sweep.filter(legs, beliefs, posteriors)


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
    reached = legs.copy()
    alphas, betas = np.zeros((2, len(legs), belief_size(forward.padded)))
    windows = {
        index: _filter_in_pieces(forward, reached[index], alphas[index], warm_up, (None, kept))
        for index, warm_up in warm_ups.items()
    }
    scores = forward.filter(reached, alphas, None, kept)
    drop_impossible(legs, scores, kept.values)
    for index, found in windows.items():
        if found is None or scores[index] == -np.inf:
            continue
        if _smooth_in_pieces(backward, legs[index], found, kept, counts, moves):
            legs[index, STOP] = legs[index, AT]
        else:
            forward.filter(legs[[index]], np.zeros_like(alphas[:1]), None, kept)
    backward.smooth(legs, betas, kept, counts, moves)
    return scores, reached


def find_warm_ups(sweep: Sweep, legs: Integers) -> dict[int, int]:
    """For each leg that is worth cutting, how many rows the filter needs to forget its start."""
    if sweep.seats is None and not sweep.is_small:
        return {}
    long = np.flatnonzero(legs[:, STOP] - legs[:, AT] >= least_cut(sweep.padded)).tolist()
    return {index: warm_up for index in long if (warm_up := _try_forgetting(sweep, legs[index]))}


def _try_forgetting(sweep: Sweep, leg: Integers) -> int:
    """Follows two unlike guesses. Returns 0 if they would not meet soon enough."""
    first, stop = leg.tolist()
    longest = (stop - first) // _LEAST_WARM_UPS
    beliefs, every = _guesses(sweep.padded, 2), np.ones(sweep.padded, np.bool_)
    beliefs[1, VALUES : VALUES + sweep.padded] = np.arange(sweep.padded, 0, -1) / sweep.padded
    apart, steps, more = math.log(sweep.padded), 0, max(_FIRST_TRIAL_STEPS, longest // 256)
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
    sweep: Sweep, leg: Integers, belief: Floats, warm_up: int, outputs: Outputs
) -> Integers | None:
    """Advances a leg and its belief to the end or, if a row is impossible, part of the way.

    Returns each join's window, if all have one.
    """
    pieces = _cut(leg + np.array([warm_up, 0]), warm_up, sweep.padded)
    beliefs, reached = _guesses(sweep.padded, len(pieces)), pieces.copy()
    beliefs[0], entries = belief, np.empty_like(beliefs)
    windows = pieces[:, :1] + np.array([-warm_up, 0])
    warm_ups = windows.copy()

    def run(own: Sweep, four: slice) -> None:
        steps, held = unshared(warm_ups[four]), unshared(beliefs[four])
        # The first piece's warm-up is real work. What the next three write is written over.
        own.filter(steps, held, *(() if four.start else outputs))
        warm_ups[four], entries[four], steps[:] = steps, held, reached[four]
        own.filter(steps, held, *outputs)
        reached[four], beliefs[four] = steps, held

    _in_fours(run, sweep, pieces)
    if warm_ups[0, AT] < pieces[0, AT]:
        return None
    is_joined = True
    for index, piece in enumerate(pieces):
        power = _join(sweep, piece, belief, entries[index], warm_up, outputs) if index else 0.0
        if power is None:
            leg[AT], is_joined = piece[AT], False
        else:
            belief[:], leg[AT], windows[index, STOP] = beliefs[index], reached[index, AT], piece[AT]
            belief[SCALE] += power
        if leg[AT] < piece[STOP]:
            return None
    return windows[1:] if is_joined else None


def _join(
    sweep: Sweep, piece: Integers, belief: Floats, guess: Floats, warm_up: int, outputs: Outputs
) -> float | None:
    """Takes the true belief into a piece until it meets the guess that the piece began with.

    Returns the power of two between them, or None after going on without it as far as it can.
    """
    every = np.ones(sweep.padded, np.bool_)
    for more in (warm_up // 2, warm_up, 2 * warm_up, None):
        distance, power = compare(belief, guess, every)
        if distance <= CLOSE:
            return power
        stop = piece[STOP] if more is None else min(piece[AT] + more, piece[STOP])
        steps = np.array([[piece[AT], stop]])
        if stop < piece[STOP]:
            sweep.filter(steps.copy(), guess[None])
        sweep.filter(steps, belief[None], *outputs)
        piece[AT] = steps[0, AT]
        if not piece[AT] == stop < piece[STOP]:
            break
    return None


def _smooth_in_pieces(
    sweep: Sweep, leg: Integers, windows: Integers, kept: Kept, counts: Floats | None, moves: Floats
) -> bool:
    """Goes back along a leg. False if a join failed, which spoils `kept` but not `counts`."""
    (first, stop), (joins, ends) = leg.tolist(), windows.T
    pieces = np.array([*pairwise([first, *joins, stop])])
    beliefs = _guesses(sweep.padded, len(pieces))
    beliefs[-1], entries = 0.0, np.empty_like(beliefs)
    # A window is widened, since other beliefs than the filter's may take a little longer.
    ends = np.append(np.minimum(ends + (ends - joins) // 2, stop), stop)
    spans = zip(pieces[:, STOP].tolist(), ends.tolist(), strict=True)
    backwards = np.concatenate([sweep.rows[a:b][::-1] for a, b in spans])
    warm_ups = np.array([*pairwise([0, *np.cumsum(ends - pieces[:, STOP])])])
    # The backward pass may drop a state that the filter rules out, since it cannot matter.
    possible = np.where(
        kept.wide[joins, None], kept.exponents[joins] > -np.inf, kept.values[joins] > 0
    )

    def run(own: Sweep, four: slice) -> Floats | None:
        held = unshared(beliefs[four])
        own._replace(rows=backwards).filter(unshared(warm_ups[four]), held)
        entries[four] = held
        counted = None if counts is None else unshared(np.zeros(len(counts)))
        own.smooth(unshared(pieces[four]), held, kept, counted, moves)
        beliefs[four] = held
        return counted

    parts = _in_fours(run, sweep, pieces)
    meetings = zip(beliefs[1:], entries[:-1], possible, strict=True)
    if any(compare(*meeting)[0] > CLOSE for meeting in meetings):
        return False
    if counts is not None:
        for part in parts:
            counts += part
    return True


def _cut(leg: Integers, warm_up: int, padded: int) -> Integers:
    """More pieces can use more cores, but each needs a warm-up, and each four repays a thread."""
    first, stop = leg.tolist()
    most = (stop - first) // max(_LEAST_WARM_UPS * warm_up, least_share(padded))
    count = 16 if most >= 16 else 8 if most >= 2 else 4
    return np.array([*pairwise(first + (stop - first) * k // count for k in range(count + 1))])


def _in_fours(job: Callable[[Sweep, slice], Any], sweep: Sweep, pieces: Integers) -> list[Any]:
    if len(pieces) == 4:
        return [job(sweep, slice(0, 4))]
    fours = [slice(first, first + 4) for first in range(0, len(pieces), 4)]
    sweeps = [sweep.for_another_thread() for _ in fours]
    with workers(None, len(fours)) as mapper:
        return list(mapper(job, sweeps, fours))


def _guesses(padded: int, count: int) -> Floats:
    beliefs = np.zeros((count, belief_size(padded)))
    beliefs[:, FORM], beliefs[:, VALUES : VALUES + padded] = NARROW, 1.0
    return beliefs
