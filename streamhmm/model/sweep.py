"""Calls the forward and backward kernels on one table of evidence."""

from typing import NamedTuple, Self

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels import smoothing
from streamhmm.kernels.allocation import aligned_zeros, unshared
from streamhmm.kernels.belief import scratch_size
from streamhmm.kernels.lanes import Layout
from streamhmm.kernels.pairs import filter_pairs, smooth_pairs
from streamhmm.kernels.sweeps import Kept, run_forward
from streamhmm.kernels.views import RowIndices

#: A program with fewer rows would wait longer for pairs to compile than they could save.
_LEAST_PAIRED = 4096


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

    @property
    def is_small(self) -> bool:
        """Whether its matrix is one that `kernels/pairs.py` can take."""
        return self.layout.single and self.places is None

    def for_another_thread(self) -> Self:
        return self if self.seats is None else self._replace(seats=aligned_zeros(len(self.seats)))

    def _goes_in_pairs(self, legs: Integers) -> bool:
        return len(legs) > 1 and len(self.rows) >= _LEAST_PAIRED and self.is_small

    def filter(
        self,
        legs: Integers,
        beliefs: Floats,
        posteriors: Floats | None = None,
        kept: Kept | None = None,
    ) -> Floats:
        """Advances the legs and their beliefs, and returns their log-likelihoods."""
        totals, scratch = np.empty(len(legs)), unshared(np.empty(scratch_size(self.padded)))
        if self._goes_in_pairs(legs):
            given = self.layout, self.matrix, self.origin, self.table, self.rows
            filter_pairs(*given, legs, beliefs, scratch, posteriors, kept)
        run_forward(*self, legs, beliefs, scratch, totals, posteriors, kept)
        return totals

    def smooth(
        self, legs: Integers, beliefs: Floats, kept: Kept, counts: Floats | None, moves: Floats
    ) -> None:
        """Goes back along the legs. It is for the sweep of the transposed matrix."""
        work = unshared(np.empty(smoothing.work_size(self.padded, counts is not None)))
        if self._goes_in_pairs(legs):
            given = self.layout, self.matrix, self.origin, self.table, self.rows
            smooth_pairs(*given, legs, beliefs, work, kept, counts, moves)
        smoothing.run_backward(
            *self[:5], self.table, self.rows, legs, beliefs, work, kept, counts, moves
        )
