"""One step of the max-product recursion, and offline Viterbi on top of it.

`scores` holds the log-probability of the best path into each state, less a common offset.
"""

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.evidence import LN2
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import (
    Layout,
    highest,
    hold,
    load,
    maximum,
    splat,
    store,
    synchronise,
    where_above,
    width,
)
from streamhmm.kernels.matrix import LOG, open_matrix, tile_range, tile_source
from streamhmm.kernels.transitions import set_transitions
from streamhmm.kernels.views import RowIndices, States, floats, row_of, states

# Scores are brought back to zero before they are large enough to lose precision.
_LOWEST_PEAK = -256.0


@inline
def _recentre(layout: Layout, padded: int, row: Floats, scores: Floats, reached: Floats) -> float:
    peaks = splat(layout, -np.inf)
    for first in range(0, padded, width(layout)):
        logs = load(layout, row, padded + first)
        peaks = maximum(peaks, where_above(load(layout, reached, first), -np.inf, logs, -np.inf))
    # Taken out first, so that a wild reading does not swamp the differences between paths.
    common: float = highest(peaks)
    if common == -np.inf:
        return common
    peaks = splat(layout, -np.inf)
    for first in range(0, padded, width(layout)):
        fresh = load(layout, row, padded + first) - common + load(layout, reached, first)
        store(scores, first, fresh)
        peaks = maximum(peaks, fresh)
    peak: float = highest(peaks)
    for first in range(0, padded, width(layout)):
        store(scores, first, load(layout, scores, first) - peak)
    return common + peak


@inline
def extend(
    layout: Layout,
    words: Floats,
    start: Floats,
    row: Floats,
    is_first: bool,
    scores: Floats,
    back: States,
    reached: Floats,
) -> float:
    """Extends every path by one row of evidence, and writes each state's best predecessor.

    Returns what it took out of the scores, or -inf, leaving them as they were, if no path lives.
    """
    matrix = open_matrix(layout, words)
    lanes, padded = width(layout), matrix.padded
    peaks = splat(layout, -np.inf)
    for first in range(0, padded, lanes):
        if is_first:
            best = load(layout, start, LOG * padded + first)
        else:
            tile, stop = tile_range(layout, matrix.bounds, first)
            source = tile_source(layout, matrix.sources, tile)
            best = load(layout, matrix.tiles, LOG * matrix.size + tile * lanes) + scores[source]
            choice = splat(layout, source)
            while (tile := tile + 1) < stop:
                source = tile_source(layout, matrix.sources, tile)
                via = load(layout, matrix.tiles, LOG * matrix.size + tile * lanes) + scores[source]
                # Strictly above, over ascending sources: ties go to the first state.
                choice = where_above(via, best, splat(layout, source), choice)
                best = maximum(best, via)
            store(back, first, choice)
        store(reached, first, best)
        peaks = maximum(peaks, best + load(layout, row, padded + first))
    if highest(peaks) < _LOWEST_PEAK:
        return _recentre(layout, padded, row, scores, reached)
    for first in range(0, padded, lanes):
        store(scores, first, load(layout, reached, first) + load(layout, row, padded + first))
    return 0.0


@inline
def best_state(scores: Floats) -> int:
    best, peak = 0, scores[0]
    for state in range(1, len(scores)):
        best = state if scores[state] > peak else best
        peak = max(peak, scores[state])
    return best


@inline
def best_ending(scores: Floats, end: Floats, ended: Floats) -> int:
    """The best state once end probabilities count, or -1 if no path can end."""
    for state in range(len(scores)):
        ended[state] = scores[state] + end[LOG * len(scores) + state]
    best = best_state(ended)
    return best if ended[best] > -np.inf else -1


@kernel
def run_viterbi(
    layout: Layout,
    words: Floats,
    places: Integers | None,
    start: Floats,
    table: Floats,
    rows: RowIndices,
    offset: int,
    scores: Floats,
    back: States,
    reached: Floats,
) -> tuple[int, float]:
    """Takes in the rows from position `offset` on.

    Returns how many were possible, and the log-probability that it took out of the scores.
    """
    padded = open_matrix(layout, words).padded
    held = hold(layout, floats(scores, 0, padded))
    taken = shifts = 0.0
    for index in range(len(rows)):
        t, row = offset + index, row_of(table, rows[index])
        pointers = states(back, t * padded, padded)
        if places is not None:
            set_transitions(layout, words, places, row)
        change = extend(layout, words, start, row, t == 0, held, pointers, reached)
        if change == -np.inf:
            return index, change
        taken += change
        shifts += row[2 * padded]
    synchronise(layout, floats(scores, 0, padded), held)
    return len(rows), taken + shifts * LN2


@kernel
def trace_back(scores: Floats, end: Floats, back: States, path: Integers, ended: Floats) -> float:
    """Writes the best path, and returns its score: -inf if no path can end."""
    state = best_ending(scores, end, ended)
    if state < 0:
        return -np.inf
    score: float = ended[state]
    current = np.uint64(state)
    for t in range(len(path) - 1, 0, -1):
        path[t] = current
        current = np.uint64(row_of(back, t)[current])
    path[0] = current
    return score
