"""Whole-sequence algorithms, on a model packed for the kernels."""

import contextlib
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ObservationError
from streamhmm.emissions.emission import Emission, Encoded
from streamhmm.emissions.observations import Unexplained
from streamhmm.kernels.belief import scratch_size
from streamhmm.kernels.counting import sum_counts
from streamhmm.kernels.evidence import (
    LN2,
    row_size,
    tabulate_logs,
    tabulate_probabilities,
    tabulate_steps,
)
from streamhmm.kernels.matrix import DENSE, PackedMatrix, choose_layout, pack_matrix, pack_vector
from streamhmm.kernels.smoothing import run_both_ways, whole_work_size
from streamhmm.kernels.steps import LONG
from streamhmm.kernels.sweeps import Kept, run_forward, run_logs
from streamhmm.kernels.tape import cleared, computed, perform
from streamhmm.kernels.together import AT, STOP, seats_size
from streamhmm.kernels.transitions import refill
from streamhmm.kernels.views import RowIndices, aligned_copy, aligned_zeros
from streamhmm.kernels.viterbi import run_viterbi, trace_back
from streamhmm.kernels.words import belief_size
from streamhmm.model import pieces
from streamhmm.model.sweep import Sweep

IMPOSSIBLE = "it is impossible in every state that the model can reach"
CANNOT_END = "the model cannot end after it"
# Long input goes through in blocks that stay in the processor's cache and let Ctrl-C through.
_BLOCK_WORDS = 1 << 15
_BLOCK_WORK = 1 << 27
# A sequence that may be cut into pieces goes in larger spans, since each piece needs a warm-up.
_SPAN_WORDS, _SPAN_WORK, _LEAST_SPAN = 1 << 20, 1 << 33, 1024
#: So many sequences fill the kernels' registers without being cut.
_ENOUGH_SEQUENCES = 4
_STEPS = np.arange(_BLOCK_WORDS, dtype=np.int32)
_NO_MOVES = np.zeros((0, 0))


class Expectation(NamedTuple):
    """What one forward-backward pass expects of the hidden states of some sequences."""

    log_likelihoods: Floats
    #: P(state at t given its whole sequence), with columns of padding.
    padded_weights: Floats
    #: Expected counts: of first states, of each transition in `edges`, and of last states.
    start: Floats
    edges: Floats
    end: Floats
    #: Where transitions vary: (T, edges), the expected transitions into each step.
    moves: Floats

    @property
    def weights(self) -> Floats:
        return self.padded_weights[:, : len(self.start)]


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


def _legs(bounds: Integers) -> Integers:
    return bounds.repeat(2)[1:-1].reshape(-1, 2)


class Inference:
    """Holds no state between calls, so threads may share it.

    `varying` gives some rows' transitions, (T, edges), if they differ from step to step; given a
    table too, it ends that table's rows with them. Methods on encoded observations take them with
    or without their past, but `evidence` needs it.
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
        self._may_cut = self.seated and self.padded >= pieces.LEAST_STATES
        held = 2 * _BLOCK_WORDS if emission.symbolic else _SPAN_WORDS // self.padded
        #: How many rows the filter is given at a time.
        self.span = self.block
        if self._may_cut:
            self.span = max(_LEAST_SPAN, min(held, _SPAN_WORK // len(self.matrix)))
        self._belief_size, self._scratch_size = belief_size(self.padded), scratch_size(self.padded)

    def refilled(
        self,
        start: Floats,
        edges: tuple[Integers, Integers, Floats],
        end: Floats | None,
        emission: Emission,
        varying: Callable[..., Floats] | None,
    ) -> "Inference":
        """For a model that differs only in its numbers, at a small part of the cost of a new one.

        It serves EM: the last bit of its logarithms, which Viterbi reads, may differ.
        """
        backward, back_places, size = self.transposed
        twin = object.__new__(Inference)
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
        for offset in range(0, len(encoded), self.block):
            rows, part = encoded[offset : offset + self.block], table[offset : offset + self.block]
            logs, common = self.emission.split_logs(rows)
            tabulate = tabulate_steps if self.padded <= 4 and len(rows) > LONG else tabulate_logs
            perform(tabulate, self.layout, logs, part, linear)
            if common is not None:
                part[:, 2 * self.padded] += common / LN2
            if self.varying:
                self.varying(rows, part)
        is_short = len(encoded) <= len(_STEPS)
        return table, _STEPS[: len(encoded)] if is_short else np.arange(len(table), dtype=np.int32)

    def _encoded_spans(self, observations: Any, sliceable: bool) -> Iterator[Encoded]:
        """Encodes a span at a time, so that no copy of the whole input is made."""
        source, span, offset = getattr(observations, "iloc", observations), self.span, 0
        while len(
            part := source[offset : offset + span] if sliceable else list(islice(source, span))
        ):
            try:
                encoded = self.emission.encode(part)
            except ObservationError as error:
                raise ObservationError(error.reason, offset + (error.position or 0)) from None
            yield encoded
            offset += len(part)

    def _carrying_past(self, blocks: Iterator[Encoded]) -> Iterator[Encoded]:
        past = np.empty((0, self.emission.width))
        for encoded in blocks:
            rows = self.with_past(np.concatenate([past, encoded]))[len(past) :]
            past = np.concatenate([past, encoded[-self.emission.order :]])[-self.emission.order :]
            yield rows

    def _blocks(self, encoded: Encoded, size: int) -> Iterator[tuple[int, Encoded]]:
        encoded = self.with_past(encoded)
        for offset in range(0, len(encoded), size):
            yield offset, encoded[offset : offset + size]

    def new_seats(self) -> Floats | None:
        return aligned_zeros(seats_size(self.padded)) if self.seated else None

    def new_beliefs(self, count: int = 1) -> Floats:
        return np.zeros((count, self._belief_size))

    def _sweep(self, evidence: tuple[Floats, RowIndices], start: Floats, end: Floats) -> Sweep:
        return Sweep(self.layout, *self._forwards(), self.new_seats(), start, end, *evidence)

    def sweep_over(self, encoded: Encoded) -> Sweep:
        """For drivers that keep beliefs of their own."""
        return self._sweep(self.evidence(encoded), self.start, self.ones)

    def advance(
        self,
        encoded: Encoded,
        belief: Floats,
        posteriors: Floats | None = None,
        ended: bool = True,
        room: Floats | None = None,
    ) -> tuple[int, float]:
        """Filters on from one of `new_beliefs`. Returns how many were possible, and the
        log-likelihood."""
        table, rows = self.evidence(with_past(self.emission, encoded), True, 0, room)
        leg, end = np.zeros((1, 2), np.int64), self.end if ended else self.ones
        leg[0, STOP] = len(rows)
        if self._may_cut:
            total = pieces.filter_legs(
                self._sweep((table, rows), self.start, end), leg, belief, posteriors
            )
        else:  # A short sequence takes less time than the steps to the kernel would.
            total, (words, places) = np.empty(1), self._forwards()
            run_forward(
                self.layout, words, places, self.new_seats(), self.start, end, table, rows,
                leg, belief, np.empty(self._scratch_size), total, posteriors, None,
            )  # fmt: skip
        return leg.item(AT), total.item()

    def filter_sequences(
        self, encoded: Encoded, bounds: Integers, posteriors: Floats | None = None
    ) -> Floats:
        """The log-likelihood of each of the sequences that `bounds` marks out."""
        sweep = self._sweep(self.evidence(self.with_past(encoded, bounds)), self.start, self.end)
        beliefs = self.new_beliefs(len(bounds) - 1)
        return pieces.filter_legs(sweep, _legs(bounds), beliefs, posteriors)

    def score(self, observations: Any) -> float:
        shape: tuple[int, ...] = getattr(observations, "shape", ())
        sliceable = bool(shape) or isinstance(observations, list | tuple | str | range)
        is_whole = (
            len(observations) <= self.span if sliceable else not isinstance(observations, Iterator)
        )
        try:
            if is_whole:
                return self.advance(self.emission.encode(observations), self.new_beliefs())[1]
            spans = self._encoded_spans(observations, sliceable)
            return self._score(self._carrying_past(spans) if self.emission.order else spans)
        except ObservationError as error:
            if isinstance(error.reason, Unexplained):
                return -np.inf
            raise

    def score_encoded(self, encoded: Encoded) -> float:
        return self._score(part for _, part in self._blocks(encoded, self.span))

    def _score(self, spans: Iterator[Encoded]) -> float:
        belief, log_likelihood, room = self.new_beliefs(), 0.0, None
        for encoded in filter(len, spans):
            # One table serves all: the allocator may hand each new one back to the system.
            if not self.emission.symbolic and (room is None or len(room) < len(encoded)):
                room = self._new_table(len(encoded))
            possible, log_likelihood = self.advance(encoded, belief, room=room)
            if possible < len(encoded):
                break
        return log_likelihood

    def filter(self, observations: Any) -> Floats:
        return self.filter_encoded(self.emission.encode(observations))

    def filter_encoded(self, encoded: Encoded) -> Floats:
        posteriors, belief = np.empty((len(encoded), self.padded)), self.new_beliefs()
        for offset, part in self._blocks(encoded, self.span):
            possible, _ = self.advance(part, belief, posteriors[offset:])
            if possible < len(part):
                raise ObservationError(IMPOSSIBLE, offset + possible)
        return posteriors[:, : self.n_states]

    def _logs(self, encoded: Encoded, predicted: bool) -> Floats:
        matrix, origin = (
            (self._backwards(), self.end) if predicted else (self._forwards(), self.start)
        )
        logs = np.full((len(encoded), self.n_states), -np.inf)
        belief, scratch = self.new_beliefs()[0], np.empty(scratch_size(self.padded))
        for offset, part in self._blocks(encoded, self.block):
            table, rows = self.evidence(part)
            if not run_logs(
                self.layout, *matrix, origin, table, rows, belief, scratch, logs[offset:], predicted
            ):
                break
        return logs

    def forward(self, observations: Any) -> Floats:
        return self.forward_encoded(self.emission.encode(observations))

    def forward_encoded(self, encoded: Encoded) -> Floats:
        return self._logs(encoded, False)

    def backward(self, observations: Any) -> Floats:
        return self._logs(self.rows_of(observations)[::-1].copy(), True)[::-1]

    def _clamped(self, table: Floats, rows: RowIndices, known: Integers) -> Floats:
        """The evidence with every state but the known one ruled out, at the steps that have one."""
        table, padded = table[rows], self.padded
        ruled_out = (known[:, None] >= 0) & (known[:, None] != np.arange(padded))
        table[:, :padded][ruled_out], table[:, padded : 2 * padded][ruled_out] = 0.0, -np.inf
        return table

    def _smooth(
        self,
        evidence: tuple[Floats, RowIndices],
        bounds: Integers,
        start: Floats,
        ended: bool,
        counts: Floats | None,
    ) -> tuple[Floats, Floats, Floats, int]:
        """The padded weights, the log-likelihoods, any varying moves, and the filter's reach."""
        (table, rows), count, counting = evidence, len(bounds) - 1, counts is not None
        shape, end = (len(rows), self.padded), self.end if ended else self.ones
        values, exponents, wide = np.empty(shape), np.empty(shape), np.empty(len(rows), np.bool_)
        moves = (
            np.zeros((len(rows), self.varying_edges)) if self.varying and counting else _NO_MOVES
        )
        if self._may_cut and not (counting and count >= _ENOUGH_SEQUENCES):
            forward, legs = self._sweep(evidence, start, end), _legs(bounds)
            if warm_ups := pieces.find_warm_ups(forward, legs):
                backward = Sweep(
                    self.layout, *self._backwards(), forward.seats, end, start, *evidence
                )
                kept = Kept(values, exponents, wide)
                scores, legs = pieces.smooth_legs(
                    forward, backward, legs, warm_ups, kept, counts, moves
                )
                return values, scores, moves, legs.item(-1, AT)
        (words, places), (transposed, back_places) = self._forwards(), self._backwards()
        scores, work = np.empty(count), np.empty(whole_work_size(self.padded, counting, count))
        reached = perform(
            run_both_ways, self.layout, words, places, transposed, back_places, self.new_seats(),
            start, end, table, rows, bounds, work, values, exponents, wide, scores, counts, moves,
        )  # fmt: skip
        return values, scores, moves, reached

    def smooth_sequences(self, encoded: Encoded, bounds: Integers) -> tuple[Floats, Floats]:
        """The padded weights, and each sequence's log-likelihood."""
        evidence = self.evidence(self.with_past(encoded, bounds))
        return self._smooth(evidence, bounds, self.start, True, None)[:2]

    def smooth(self, observations: Any) -> Floats:
        return self.smooth_encoded(self.emission.encode(observations))

    def smooth_encoded(self, encoded: Encoded, ended: bool = True) -> Floats:
        evidence, bounds = self.evidence(self.with_past(encoded)), np.zeros(2, np.int64)
        bounds[1] = len(encoded)
        weights, score, _, possible = self._smooth(evidence, bounds, self.start, ended, None)
        if possible < len(encoded):
            raise ObservationError(IMPOSSIBLE, possible)
        if score.item() == -np.inf:
            raise ObservationError(CANNOT_END, len(encoded) - 1)
        return weights[:, : self.n_states]

    def expect(
        self,
        encoded: Encoded,
        bounds: Integers,
        start: Floats | None = None,
        ended: bool = True,
        known: Integers | None = None,
    ) -> Expectation:
        """The E-step over the sequences `encoded[bounds[i]:bounds[i + 1]]`.

        An impossible sequence scores -inf and counts for nothing. `known` has each step's state,
        or -1 where that is hidden. The score is then that of the observations and those states.
        """
        bounds = np.array(bounds, np.int64)
        falls = len(bounds) > 2 and (bounds[1:] < bounds[:-1]).any()
        if bounds[0] != 0 or bounds[-1] != len(encoded) or falls:
            raise ValueError("bounds must rise from 0 to the number of observations")
        origin = self.start if start is None else pack_vector(self.layout, start)
        _, places, size = self.transposed
        n, counts = self.n_states, cleared(aligned_zeros(2 * size))
        evidence = self.evidence(with_past(self.emission, encoded, bounds))
        if known is not None:
            evidence = (
                computed(self._clamped, *evidence, known),
                np.arange(len(known), dtype=np.int32),
            )
        padded, log_likelihoods, moves, _ = self._smooth(evidence, bounds, origin, ended, counts)
        sums = np.empty(len(places) + 2 * n)
        perform(sum_counts, padded, bounds, counts, places, self._edges[2], sums)
        edges = np.ones(len(moves)) @ moves if self.varying else sums[: -2 * n]
        return Expectation(log_likelihoods, padded, sums[-2 * n : -n], edges, sums[-n:], moves)

    def viterbi(self, observations: Any) -> tuple[Integers, float]:
        return self.viterbi_encoded(self.emission.encode(observations))

    def best_path(self, encoded: Encoded, ended: bool = True) -> tuple[Integers, bool]:
        """The path that a flush commits, and whether the end probabilities had a say in it.

        They have none if no state that could be reached can end.
        """
        if ended:
            with contextlib.suppress(ObservationError):
                return self.viterbi_encoded(encoded)[0], True
        return self.viterbi_encoded(encoded, ended=False)[0], False

    def viterbi_encoded(self, encoded: Encoded, ended: bool = True) -> tuple[Integers, float]:
        path = np.empty(len(encoded), np.int64)
        if not len(encoded):
            return path, 0.0
        back = np.empty((len(encoded), self.padded), np.uint16)
        scores, scratch = np.empty(self.padded), np.empty(self.padded)
        log_probability, matrix = 0.0, self._forwards()
        for offset, part in self._blocks(encoded, self.block):
            table, rows = self.evidence(part, linear=False)
            possible, taken = run_viterbi(
                self.layout, *matrix, self.start, table, rows, offset, scores, back, scratch
            )
            if possible < len(part):
                raise ObservationError(IMPOSSIBLE, offset + possible)
            log_probability += taken
        log_probability += trace_back(scores, self.end if ended else self.ones, back, path, scratch)
        if log_probability == -np.inf:
            raise ObservationError(CANNOT_END, len(encoded) - 1)
        return path, log_probability
