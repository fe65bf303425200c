"""One step of the max-product recursion, and offline Viterbi on top of it.

`scores` holds the log-probability of the best path into each state, less a common offset.

In a full matrix most tiles cannot win. A few likely sources give a floor under a block's best
paths, and a tile whose source's score and own peak stay below it is passed over. Rounding keeps
that order, so the paths and their ties are those that trying every tile would give.
"""

from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.evidence import LN2
from streamhmm.kernels.jit import inline, kernel, routine
from streamhmm.kernels.lanes import (
    Lanes,
    Layout,
    at_least,
    highest,
    hold,
    load,
    low_zeros,
    lowest,
    maximum,
    splat,
    store,
    synchronise,
    unless_single,
    where_above,
    width,
)
from streamhmm.kernels.matrix import LOG, Matrix, open_matrix, open_peaks, tile_range, tile_source
from streamhmm.kernels.transitions import set_transitions
from streamhmm.kernels.views import RowIndices, States, floats, row_of, states

# Scores are brought back to zero before they are large enough to lose precision.
_LOWEST_PEAK = -256.0
_LEAST_SCORE = -np.finfo(np.float64).max
#: So many sources are marked in one word.
_MARKS = 64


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
def _try_tile(
    layout: Layout, matrix: Matrix, tile: int, source: Any, score: float, best: Lanes, choice: Lanes
) -> tuple[Lanes, Lanes]:
    via = load(layout, matrix.tiles, LOG * matrix.size + tile * width(layout)) + score
    # Strictly above, over ascending sources: ties go to the first state.
    return maximum(best, via), where_above(via, best, splat(layout, source), choice)


@unless_single
@routine
def _reach_sparing(
    layout: Layout, words: Floats, scores: Floats, back: States, reached: Floats
) -> bool:
    """Writes each state's best predecessor and the score through it, if the matrix is full."""
    matrix, (pitch, peaks) = open_matrix(layout, words), open_peaks(layout, words)
    lanes, padded, logs = width(layout), matrix.padded, LOG * matrix.size
    if not pitch:
        return False
    for first in range(0, padded, lanes):
        unentered = load(layout, matrix.unentered, first)
        store(reached, first, where_above(unentered, 0.0, np.inf, _LEAST_SCORE))
    for group in range(0, padded, lanes):
        top = highest(load(layout, scores, group))
        source = group + low_zeros(at_least(load(layout, scores, group), top))
        for first in range(0, padded if top > -np.inf else 0, lanes):
            via = load(layout, matrix.tiles, logs + first * pitch + source * lanes) + top
            store(reached, first, maximum(load(layout, reached, first), via))
    for first in range(0, padded, lanes):
        floor, tile = lowest(load(layout, reached, first)), first // lanes * pitch
        best, choice = splat(layout, -np.inf), splat(layout, 0)
        for chunk in range(0, padded, _MARKS):
            marks = 0
            for group in range(chunk, min(chunk + _MARKS, padded), lanes):
                bounds = load(layout, scores, group) + load(layout, peaks, tile + group)
                marks |= at_least(bounds, floor) << (group - chunk)
            while marks:
                source, marks = chunk + low_zeros(marks), marks & (marks - 1)
                score = scores[np.uint64(source)]
                best, choice = _try_tile(layout, matrix, tile + source, source, score, best, choice)
        store(reached, first, best)
        store(back, first, choice)
    return True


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
    spared = not is_first and _reach_sparing(layout, words, scores, back, reached)
    for first in range(0, padded, lanes):
        if is_first:
            best = load(layout, start, LOG * padded + first)
        elif spared:
            best = load(layout, reached, first)
        else:
            tile, stop = tile_range(layout, matrix.bounds, first)
            source = tile_source(layout, matrix.sources, tile)
            best = load(layout, matrix.tiles, LOG * matrix.size + tile * lanes) + scores[source]
            choice = splat(layout, source)
            while (tile := tile + 1) < stop:
                source = tile_source(layout, matrix.sources, tile)
                best, choice = _try_tile(layout, matrix, tile, source, scores[source], best, choice)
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
