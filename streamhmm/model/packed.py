"""A model laid out for the kernels, and the tables of evidence that they take."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.emissions.emission import Emission, Encoded
from streamhmm.kernels.allocation import aligned_copy, aligned_zeros
from streamhmm.kernels.evidence import (
    LN2,
    row_size,
    tabulate_logs,
    tabulate_probabilities,
    tabulate_steps,
)
from streamhmm.kernels.matrix import DENSE, PackedMatrix, choose_layout, pack_matrix, pack_vector
from streamhmm.kernels.steps import LONG
from streamhmm.kernels.sweeps import alone_work_size
from streamhmm.kernels.tape import cannot_replay, computed, perform
from streamhmm.kernels.together import seats_size
from streamhmm.kernels.transitions import refill
from streamhmm.kernels.views import RowIndices
from streamhmm.kernels.words import belief_size
from streamhmm.model import pieces
from streamhmm.model.sweep import Sweep
from streamhmm.model.workers import workers

# Long input goes through in blocks that stay in the processor's cache and let Ctrl-C through.
_BLOCK_WORDS = 1 << 15
_BLOCK_WORK = 1 << 27
# A sequence that may be cut into pieces goes in larger spans, since each piece needs a warm-up.
_SPAN_SYMBOLS, _SPAN_WORDS, _SPAN_WORK, _LEAST_SPAN = 1 << 18, 1 << 20, 1 << 34, 1024
#: With fewer states, pieces gain less than numeric evidence loses by leaving the cache.
_LEAST_NUMERIC_STATES = 64
#: A smaller table would not repay a thread.
_LEAST_SHARED_WORDS = 1 << 18
_STEPS = np.arange(_BLOCK_WORDS, dtype=np.int32)


def with_past(emission: Emission, encoded: Encoded, bounds: Integers | None = None) -> Encoded:
    """Each row, then the `order` rows before it in its sequence, NaN before its start."""
    order = emission.order
    if not order or encoded.shape[1] != emission.width:
        return encoded
    rows = np.empty((len(encoded), order + 1, encoded.shape[1]))
    for back in range(min(order + 1, len(encoded))):
        rows[back:, back] = encoded[: len(encoded) - back]
    for age in range(min(order, len(encoded))):
        young = (
            age
            if bounds is None or len(bounds) == 2
            else (bounds[:-1] + age)[np.diff(bounds) > age]
        )
        rows[young, age + 1 :] = np.nan
    return rows.reshape(len(rows), (order + 1) * encoded.shape[1])


class PackedModel:
    """Holds no state between calls, so threads may share it.

    `varying` gives some rows' transitions, (T, edges), if they differ from step to step; given a
    table too, it ends that table's rows with them. `evidence` takes rows with their past.
    """

    def __init__(
        self,
        start: Floats,
        edges: tuple[Integers, Integers, Floats],
        end: Floats | None,
        emission: Emission,
        varying: Callable[..., Floats] | None = None,
    ) -> None:
        self.varying = varying
        self.varying_edges = len(edges[0]) if varying else 0
        self.n_states = len(start)
        self.emission = emission
        self._edges = edges
        self.layout = choose_layout(self.n_states, *edges[:2])
        self.padded = self.layout.padded(self.n_states)
        self.matrix, self._places, _ = pack_matrix(self.layout, self.n_states, *edges)
        self.start = pack_vector(self.layout, start)
        self.ones = pack_vector(self.layout, np.ones(self.n_states))
        self.end = self.ones if end is None else pack_vector(self.layout, end)
        cached = _BLOCK_WORDS // self.padded if not emission.symbolic else 2 * _BLOCK_WORDS
        self.block = max(16, min(cached, _BLOCK_WORK // len(self.matrix)))
        #: Whether several beliefs gain by going through the matrix together.
        self.seated = self.layout is DENSE and not varying
        #: No shorter sequence is cut into pieces.
        self._least_cut = pieces.least_cut(self.padded)
        may_cut = self.seated or (self.layout.single and not varying)
        held = _SPAN_SYMBOLS if emission.symbolic else _SPAN_WORDS // self.padded
        #: How many rows the filter is given at a time.
        self.span = self.block
        if may_cut and (emission.symbolic or self.padded >= _LEAST_NUMERIC_STATES):
            self.span = max(_LEAST_SPAN, min(held, _SPAN_WORK // len(self.matrix)))
        self._belief_size = belief_size(self.padded)
        self._alone_work_size = alone_work_size(self.padded)

    def refilled(
        self,
        start: Floats,
        edges: tuple[Integers, Integers, Floats],
        end: Floats | None,
        emission: Emission,
        varying: Callable[..., Floats] | None,
    ) -> Self:
        """For a model that differs only in its numbers, at a small part of the cost of a new one.

        It serves EM: the last bit of its logarithms, which Viterbi reads, may differ.
        """
        backward, back_places, size = self.transposed
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        twin.__dict__.pop("_symbol_table", None)
        twin._edges, twin.emission, twin.varying = edges, emission, varying
        twin.matrix, backward = aligned_copy(self.matrix), aligned_copy(backward)
        twin.transposed = PackedMatrix(backward, back_places, size)
        twin.start = np.zeros(len(self.start))
        twin.end = self.ones if end is None else computed(pack_vector, self.layout, end)
        matrices = twin.matrix, self._places, backward, back_places
        perform(refill, self.layout, edges[2], *matrices, start, twin.start)
        return twin

    @cached_property
    def transposed(self) -> PackedMatrix:
        sources, targets, probabilities = self._edges
        return pack_matrix(self.layout, self.n_states, targets, sources, probabilities)

    def _forwards(self) -> tuple[Floats, Integers | None]:
        """The matrix and its places, as kernels take them. One that they rewrite is a copy."""
        return (self.matrix.copy(), self._places) if self.varying else (self.matrix, None)

    def _backwards(self) -> tuple[Floats, Integers | None]:
        words, places, _ = self.transposed
        return (words.copy(), places) if self.varying else (words, None)

    def both_ways(self, backward: bool = True) -> tuple[Floats, Floats | None, Integers | None]:
        """The matrix, its transpose if wanted, and the places of both."""
        words, places = self._forwards()
        transposed, back_places = self._backwards() if backward else (None, places)
        return words, transposed, None if places is None else np.array([places, back_places])

    def with_past(self, encoded: Encoded, bounds: Integers | None = None) -> Encoded:
        return with_past(self.emission, encoded, bounds)

    def rows_of(self, observations: Any) -> Encoded:
        return self.with_past(self.emission.encode(observations))

    def tabulate_symbols(self, extra_columns: int = 0) -> Floats:
        """The evidence of each symbol, and last that of a missing one."""
        probabilities = np.vstack([self.emission.table.T, np.ones(self.n_states)])
        columns = row_size(self.padded) + extra_columns
        table = aligned_zeros(len(probabilities) * columns).reshape(-1, columns)
        tabulate_probabilities(probabilities, self.padded, table)
        return table

    @cached_property
    def _symbol_table(self) -> Floats:
        return computed(self.tabulate_symbols)

    def _new_table(self, rows: int, extra_columns: int = 0) -> Floats:
        return np.empty((rows, row_size(self.padded) + extra_columns + self.varying_edges))

    def evidence(
        self,
        encoded: Encoded,
        linear: bool = True,
        extra_columns: int = 0,
        room: Floats | None = None,
    ) -> tuple[Floats, RowIndices]:
        """A likelihood table, and each observation's row in it. `room` is from `_new_table`."""
        if self.emission.symbolic:
            return self._symbol_table, encoded
        table = (
            self._new_table(len(encoded), extra_columns) if room is None else room[: len(encoded)]
        )
        if len(encoded) <= self.block:
            self._tabulate(linear, encoded, table)
        else:
            self._tabulate_blocks(linear, encoded, table)
        is_short = len(encoded) <= len(_STEPS)
        return table, _STEPS[: len(encoded)] if is_short else np.arange(len(table), dtype=np.int32)

    def _tabulate_blocks(self, linear: bool, encoded: Encoded, table: Floats) -> None:
        blocks = [slice(first, first + self.block) for first in range(0, len(encoded), self.block)]
        if is_shared := len(encoded) * self.padded >= _LEAST_SHARED_WORDS:
            cannot_replay()  # A tape sees only its own thread.
        with workers(None if is_shared else 1, len(blocks)) as mapper:
            list(mapper(lambda own: self._tabulate(linear, encoded[own], table[own]), blocks))

    def _tabulate(self, linear: bool, rows: Encoded, table: Floats) -> None:
        if not len(rows):
            return
        logs, common = self.emission.split_logs(rows)
        tabulate = tabulate_steps if self.padded <= 4 and len(rows) > LONG else tabulate_logs
        perform(tabulate, self.layout, logs, table, linear)
        if common is not None:
            table[:, 2 * self.padded] += common / LN2
        if self.varying:
            self.varying(rows, table)

    def new_seats(self) -> Floats | None:
        return aligned_zeros(seats_size(self.padded)) if self.seated else None

    def new_beliefs(self, count: int = 1) -> Floats:
        return np.zeros((count, self._belief_size))

    def _sweep(self, evidence: tuple[Floats, RowIndices], start: Floats, end: Floats) -> Sweep:
        return Sweep(self.layout, *self._forwards(), self.new_seats(), start, end, *evidence)

    def sweep_over(self, encoded: Encoded) -> Sweep:
        """For drivers that keep beliefs of their own."""
        return self._sweep(self.evidence(encoded), self.start, self.ones)
