"""Observations among which some streams' overdue decisions are committed."""

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.jit import kernel
from streamhmm.kernels.lanes import Layout
from streamhmm.kernels.stream import Records, advance_many, commit
from streamhmm.kernels.views import RowIndices, integers, row_of
from streamhmm.kernels.words import COUNT, DECIDED


@kernel
def advance_or_commit(
    spared: Integers,
    ones: Floats,
    layout: Layout,
    forward: Floats,
    backward: Floats | None,
    places: Integers | None,
    origins: Floats,
    normal: Floats | None,
    settings: Records,
    seats: Floats | None,
    table: Floats,
    work: Floats,
    decisions: Records,
    crossings: Records,
    streams: Floats,
    slots: Integers,
    rows: RowIndices,
    offset: int,
    times: Integers,
    posteriors: Floats,
    log_likelihoods: Floats,
    made: int,
) -> tuple[int, int]:
    """`advance_many`, but a row whose `spared` is 0 or more commits all but so many."""
    raised = 0
    for index in range(len(rows)):
        position = offset + index
        waiting, stream = spared[position], row_of(streams, slots[position])
        if waiting < 0:
            made, more = advance_many(
                layout, forward, backward, places, origins, normal, settings, seats, table, work,
                decisions, crossings[raised:], streams, slots, rows[index : index + 1], position,
                times, posteriors, log_likelihoods, made,
            )  # fmt: skip
            raised += more
            continue
        times[position], log_likelihoods[position] = -1, np.nan
        header = integers(stream, 0, max(COUNT, DECIDED) + 1)
        if header[COUNT] - header[DECIDED] > waiting:
            ended = waiting < 0  # Never, but a constant would have `commit` compiled again.
            count = commit(
                layout, forward, backward, places, settings, stream, ones, ones, ended, waiting,
                work, decisions[made:],
            )  # fmt: skip
            for _ in range(count):
                decisions[made].position = position
                made += 1
    return made, raised
