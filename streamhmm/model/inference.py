"""Whole-sequence algorithms, on a model packed for the kernels."""

import contextlib
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ObservationError
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.observations import Unexplained
from streamhmm.kernels.allocation import aligned_table, aligned_zeros
from streamhmm.kernels.belief import scratch_size
from streamhmm.kernels.counting import sum_counts
from streamhmm.kernels.matrix import pack_vector
from streamhmm.kernels.smoothing import run_both_ways, whole_work_size
from streamhmm.kernels.sweeps import Kept, run_alone, run_logs
from streamhmm.kernels.tape import cannot_replay, cleared, computed, perform
from streamhmm.kernels.together import AT
from streamhmm.kernels.views import RowIndices
from streamhmm.kernels.viterbi import run_viterbi, trace_back
from streamhmm.model import pieces
from streamhmm.model.packed import PackedModel
from streamhmm.model.sweep import Sweep

IMPOSSIBLE = "it is impossible in every state that the model can reach"
CANNOT_END = "the model cannot end after it"
#: So many sequences fill the kernels' registers without being cut.
_ENOUGH_SEQUENCES = 4
_LISTED = list, tuple, str, range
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


def _legs(bounds: Integers) -> Integers:
    return bounds.repeat(2)[1:-1].reshape(-1, 2)


class Inference(PackedModel):
    """Methods on encoded observations take them with or without their past."""

    def _encoded_spans(self, observations: Any, sliceable: bool) -> Iterator[Encoded]:
        """Encodes a span at a time, so that no copy of the whole input is made."""
        source, span, offset = getattr(observations, "iloc", observations), self.span, 0
        while len(
            part := source[offset : offset + span] if sliceable else list(islice(source, span))
        ):
            try:
                yield self.emission.encode(part)
            except ObservationError as error:
                raise ObservationError(error.reason, offset + (error.position or 0)) from None
            offset += len(part)

    def _carrying_past(self, blocks: Iterator[Encoded]) -> Iterator[Encoded]:
        past = np.empty((0, self.emission.width))
        for encoded in blocks:
            rows = self.with_past(np.concatenate([past, encoded]))[len(past) :]
            past = np.concatenate([past, encoded[-self.emission.order :]])[-self.emission.order :]
            yield rows

    def _blocks(self, encoded: Encoded, size: int) -> list[tuple[int, Encoded]]:
        encoded = self.with_past(encoded)
        if 0 < len(encoded) <= size:
            return [(0, encoded)]
        return [(at, encoded[at : at + size]) for at in range(0, len(encoded), size)]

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
        table, rows = self.evidence(self.with_past(encoded), True, 0, room)
        end = self.end if ended else self.ones
        if len(rows) < self._least_cut:
            (words, places), work = self._forwards(), np.empty(self._alone_work_size)
            return run_alone(
                self.layout, words, places, self.start, end, table, rows, belief, work, posteriors
            )
        sweep, leg = self._sweep((table, rows), self.start, end), np.array([[0, len(rows)]])
        total = pieces.filter_legs(sweep, leg, belief, posteriors)
        return leg.item(AT), total.item()

    def filter_sequences(
        self, encoded: Encoded, bounds: Integers, posteriors: Floats | None = None
    ) -> Floats:
        """The log-likelihood of each of the sequences that `bounds` marks out."""
        sweep = self._sweep(self.evidence(self.with_past(encoded, bounds)), self.start, self.end)
        beliefs = self.new_beliefs(len(bounds) - 1)
        return pieces.filter_legs(sweep, _legs(bounds), beliefs, posteriors)

    def score(self, observations: Any) -> float:
        sliceable = bool(getattr(observations, "shape", ())) or isinstance(observations, _LISTED)
        is_whole = (
            len(observations) <= self.span if sliceable else not isinstance(observations, Iterator)
        )
        try:
            if is_whole:
                return self.advance(self.emission.encode(observations), self.new_beliefs())[1]
            spans = self._encoded_spans(observations, sliceable)
            spans = self._carrying_past(spans) if self.emission.order else spans
            return self._advance_spans(spans)[1]
        except ObservationError as error:
            if isinstance(error.reason, Unexplained):
                return -np.inf
            raise

    def score_encoded(self, encoded: Encoded) -> float:
        return self._advance_spans(self._spans(encoded))[1]

    def _spans(self, encoded: Encoded) -> Iterator[Encoded]:
        return (part for _, part in self._blocks(encoded, self.span))

    def _advance_spans(
        self, spans: Iterator[Encoded], posteriors: Floats | None = None
    ) -> tuple[int, float]:
        """`advance` from the start, through one sequence that comes a span at a time."""
        belief, reached, log_likelihood, room = self.new_beliefs(), 0, 0.0, None
        for encoded in filter(len, spans):
            # One table serves all: the allocator may hand each new one back to the system.
            if not self.emission.symbolic and (room is None or len(room) < len(encoded)):
                room = self._new_table(len(encoded))
            rest = None if posteriors is None else posteriors[reached:]
            possible, log_likelihood = self.advance(encoded, belief, rest, room=room)
            reached += possible
            if possible < len(encoded):
                break
            del encoded  # Or two spans would be held at once.
        return reached, log_likelihood

    def filter(self, observations: Any) -> Floats:
        return self.filter_encoded(self.emission.encode(observations))

    def filter_encoded(self, encoded: Encoded) -> Floats:
        posteriors = aligned_table(len(encoded), self.padded)
        if len(encoded) <= self.span:
            possible, _ = self.advance(encoded, self.new_beliefs(), posteriors)
        else:
            possible, _ = self._advance_spans(self._spans(encoded), posteriors)
        if possible < len(encoded):
            raise ObservationError(IMPOSSIBLE, possible)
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
        values, exponents = aligned_table(*shape), np.empty(shape)
        wide = np.empty(len(rows), np.bool_)
        moves = (
            np.zeros((len(rows), self.varying_edges)) if self.varying and counting else _NO_MOVES
        )
        if len(rows) >= self._least_cut:
            forward, legs = self._sweep(evidence, start, end), _legs(bounds)
            is_enough = counting and count >= _ENOUGH_SEQUENCES
            warm_ups = {} if is_enough else pieces.find_warm_ups(forward, legs)
            if warm_ups or (count > 1 and forward.is_small):
                cannot_replay()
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
        seats = self.new_seats() if count > 1 else None
        reached = perform(
            run_both_ways, self.layout, words, places, transposed, back_places, seats,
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
        evidence = self.evidence(self.with_past(encoded, bounds))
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
