"""Calls the forward and backward kernels on one table of evidence."""

from typing import NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels import smoothing
from streamhmm.kernels.belief import scratch_size
from streamhmm.kernels.lanes import Layout
from streamhmm.kernels.sweeps import Kept, run_forward
from streamhmm.kernels.views import RowIndices


class Sweep(NamedTuple):
    """One direction of a model, over some rows. See `kernels/together.py` for legs and seats."""

    layout: Layout
    matrix: Floats
    places: Integers | None
    seats: Floats | None
    #: What a fresh belief predicts, and what weighs the last one.
    origin: Floats
    end: Floats
    table: Floats
    rows: RowIndices

    @property
    def padded(self) -> int:
        return len(self.origin) // 4

    def filter(
        self,
        legs: Integers,
        beliefs: Floats,
        posteriors: Floats | None = None,
        kept: Kept | None = None,
    ) -> Floats:
        """Advances the legs and their beliefs, and returns their log-likelihoods."""
        totals, scratch = np.empty(len(legs)), np.empty(scratch_size(len(self.origin) // 4))
        run_forward(*self, legs, beliefs, scratch, totals, posteriors, kept)
        return totals

    def smooth(
        self, legs: Integers, beliefs: Floats, kept: Kept, counts: Floats | None, moves: Floats
    ) -> None:
        """Goes back along the legs. It is for the sweep of the transposed matrix."""
        work = np.empty(smoothing.work_size(self.padded, counts is not None))
        smoothing.run_backward(
            *self[:5], self.table, self.rows, legs, beliefs, work, kept, counts, moves
        )
