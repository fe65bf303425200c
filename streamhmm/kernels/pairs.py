"""Takes the legs of a small model two at a time.

With few states a step mostly waits for the one before it. The processor fills that wait with a step
of another leg, if both beliefs are in registers. Each pair goes as far as both its legs can, and
`run_forward` or `run_backward` does the rest.
"""

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.counting import count_narrow
from streamhmm.kernels.jit import kernel, variable
from streamhmm.kernels.lanes import Layout, hold, synchronise, width
from streamhmm.kernels.smoothing import open_work, smooth_step
from streamhmm.kernels.sweeps import Kept, filter_step, write_step
from streamhmm.kernels.together import AT, STOP
from streamhmm.kernels.views import RowIndices, floats, row_of
from streamhmm.kernels.words import VALUES


@kernel
def filter_pairs(
    layout: Layout,
    words: Floats,
    start: Floats,
    table: Floats,
    rows: RowIndices,
    legs: Integers,
    beliefs: Floats,
    scratch: Floats,
    posteriors: Floats | None,
    kept: Kept | None,
) -> None:
    padded = width(layout)
    for leg in range(0, len(legs) - 1, 2):
        one = floats(row_of(beliefs, leg), 0, VALUES + 2 * padded)
        other = floats(row_of(beliefs, leg + 1), 0, VALUES + 2 * padded)
        held, other_held = hold(layout, one), hold(layout, other)
        t, u = legs[leg, AT], legs[leg + 1, AT]
        for _ in range(min(legs[leg, STOP] - t, legs[leg + 1, STOP] - u)):
            row = row_of(table, rows[np.uint64(t)])
            if not filter_step(layout, words, None, start, row, held, one, scratch, False):
                break
            write_step(layout, padded, held, t, posteriors, kept)
            t += 1
            row = row_of(table, rows[np.uint64(u)])
            if not filter_step(layout, words, None, start, row, other_held, other, scratch, False):
                break
            write_step(layout, padded, other_held, u, posteriors, kept)
            u += 1
        synchronise(layout, one, held)
        synchronise(layout, other, other_held)
        legs[leg, AT], legs[leg + 1, AT] = t, u


@kernel
def smooth_pairs(
    layout: Layout,
    words: Floats,
    end: Floats,
    table: Floats,
    rows: RowIndices,
    legs: Integers,
    beliefs: Floats,
    space: Floats,
    kept: Kept,
    counts: Floats | None,
    moves: Floats,
) -> None:
    padded = width(layout)
    work, queued = open_work(space, padded), variable(0)
    for leg in range(0, len(legs) - 1, 2):
        one = floats(row_of(beliefs, leg), 0, VALUES + 2 * padded)
        other = floats(row_of(beliefs, leg + 1), 0, VALUES + 2 * padded)
        held, other_held = hold(layout, one), hold(layout, other)
        t, u = legs[leg, STOP], legs[leg + 1, STOP]
        for _ in range(min(t - legs[leg, AT], u - legs[leg + 1, AT])):
            t, u = t - 1, u - 1
            queued = smooth_step(
                layout, words, None, end, table, rows, t, held, one, False,
                work, kept, counts, moves, queued,
            )  # fmt: skip
            queued = smooth_step(
                layout, words, None, end, table, rows, u, other_held, other, False,
                work, kept, counts, moves, queued,
            )  # fmt: skip
        synchronise(layout, one, held)
        synchronise(layout, other, other_held)
        legs[leg, STOP], legs[leg + 1, STOP] = t, u
    if counts is not None:
        count_narrow(layout, words, work.queue, queued, counts)
