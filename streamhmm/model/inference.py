"""Whole-sequence algorithms, on a model packed for the kernels."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ObservationError
from streamhmm.emissions.emission import Emission, Encoded
from streamhmm.emissions.observations import Unexplained
from streamhmm.kernels.belief import scratch_size
from streamhmm.kernels.evidence import row_size, tabulate_logs, tabulate_probabilities
from streamhmm.kernels.matrix import PackedMatrix, choose_layout, pack_matrix, pack_vector
from streamhmm.kernels.sweeps import run_forward, run_logs, smooth_sequences, smoothing_work_size
from streamhmm.kernels.views import RowIndices, aligned_zeros
from streamhmm.kernels.viterbi import run_viterbi, trace_back
from streamhmm.kernels.words import belief_size

IMPOSSIBLE = "it is impossible in every state that the model can reach"
CANNOT_END = "the model cannot end after it"
# Long input goes through in blocks that stay in the processor's cache and let Ctrl-C through.
_BLOCK_WORDS = 1 << 15
_BLOCK_WORK = 1 << 27


class Expectation(NamedTuple):
    """What one forward-backward pass expects of the hidden states of some sequences."""

    log_likelihoods: Floats
    #: P(state at t given its whole sequence), a view of `padded_weights`.
    weights: Floats
    padded_weights: Floats
    #: Expected counts: of first states, of each transition in `edges`, and of last states.
    start: Floats
    edges: Floats
    end: Floats


class Inference:
    """Holds no state between calls, so threads may share it."""

    def __init__(
        self,
        start: Floats,
        edges: tuple[Integers, Integers, Floats],
        end: Floats | None,
        emission: Emission,
    ) -> None:
        self.n_states = len(start)
        self.emission = emission
        self._edges = edges
        self.layout = choose_layout(self.n_states, *edges[:2])
        self.padded = self.layout.padded(self.n_states)
        self.matrix = pack_matrix(self.layout, self.n_states, *edges).words
        self.start = pack_vector(self.layout, start)
        self.ones = pack_vector(self.layout, np.ones(self.n_states))
        self.end = self.ones if end is None else pack_vector(self.layout, end)
        cached = _BLOCK_WORDS // self.padded if not emission.symbolic else 2 * _BLOCK_WORDS
        self.block = max(16, min(cached, _BLOCK_WORK // len(self.matrix)))

    @cached_property
    def transposed(self) -> PackedMatrix:
        sources, targets, probabilities = self._edges
        return pack_matrix(self.layout, self.n_states, targets, sources, probabilities)

    def tabulate_symbols(self, extra_columns: int = 0) -> Floats:
        """The evidence of each symbol, and last that of a missing one."""
        probabilities = np.vstack([self.emission.table.T, np.ones(self.n_states)])
        columns = row_size(self.padded) + extra_columns
        table = aligned_zeros(len(probabilities) * columns).reshape(-1, columns)
        tabulate_probabilities(probabilities, self.padded, table)
        return table

    @cached_property
    def _symbol_table(self) -> Floats:
        return self.tabulate_symbols()

    def evidence(
        self, encoded: Encoded, linear: bool = True, extra_columns: int = 0
    ) -> tuple[Floats, RowIndices]:
        """A likelihood table, and each observation's row in it."""
        if self.emission.symbolic:
            return self._symbol_table, encoded
        table = np.empty((len(encoded), row_size(self.padded) + extra_columns))
        for offset in range(0, len(encoded), self.block):
            part = slice(offset, offset + self.block)
            logs = self.emission.log_likelihoods(encoded[part])
            tabulate_logs(self.layout, logs, table[part], linear)
        return table, np.arange(len(encoded), dtype=np.int32)

    def _encoded_blocks(self, observations: Any) -> Iterator[Encoded]:
        """Encodes a block at a time, so that no copy of the whole input is made."""
        shape: tuple[int, ...] = getattr(observations, "shape", ())
        sliceable = bool(shape) or isinstance(observations, list | tuple | str | range)
        if len(observations) <= self.block if sliceable else not isinstance(observations, Iterator):
            yield self.emission.encode(observations)
            return
        source = getattr(observations, "iloc", observations)
        offset = 0
        while len(
            part := source[offset : offset + self.block]
            if sliceable
            else list(islice(source, self.block))
        ):
            try:
                encoded = self.emission.encode(part)
            except ObservationError as error:
                raise ObservationError(error.reason, offset + (error.position or 0)) from None
            yield encoded
            offset += len(part)

    def _blocks(self, encoded: Encoded) -> Iterator[tuple[int, Encoded]]:
        for offset in range(0, len(encoded), self.block):
            yield offset, encoded[offset : offset + self.block]

    def new_belief(self) -> tuple[Floats, Floats]:
        """A fresh belief, and the scratch space that stepping it needs."""
        return np.zeros(belief_size(self.padded)), np.empty(scratch_size(self.padded))

    def advance(
        self,
        encoded: Encoded,
        belief: Floats,
        scratch: Floats,
        posteriors: Floats | None = None,
        ended: bool = True,
    ) -> tuple[int, float]:
        """Filters on from `belief`. Returns how many were possible, and the log-likelihood."""
        end = self.end if ended else self.ones
        table, rows = self.evidence(encoded)
        return run_forward(
            self.layout, self.matrix, self.start, end, table, rows, belief, scratch, posteriors
        )

    def score(self, observations: Any) -> float:
        try:
            return self._score(self._encoded_blocks(observations))
        except ObservationError as error:
            if isinstance(error.reason, Unexplained):
                return -np.inf
            raise

    def score_encoded(self, encoded: Encoded) -> float:
        return self._score(part for _, part in self._blocks(encoded))

    def _score(self, blocks: Iterator[Encoded]) -> float:
        belief, scratch = self.new_belief()
        log_likelihood = 0.0
        for encoded in filter(len, blocks):
            possible, log_likelihood = self.advance(encoded, belief, scratch)
            if possible < len(encoded):
                break
        return log_likelihood

    def filter(self, observations: Any) -> Floats:
        encoded = self.emission.encode(observations)
        posteriors = np.empty((len(encoded), self.padded))
        belief, scratch = self.new_belief()
        for offset, part in self._blocks(encoded):
            possible, _ = self.advance(part, belief, scratch, posteriors[offset:])
            if possible < len(part):
                raise ObservationError(IMPOSSIBLE, offset + possible)
        return posteriors[:, : self.n_states]

    def _logs(self, encoded: Encoded, words: Floats, origin: Floats, predicted: bool) -> Floats:
        logs = np.full((len(encoded), self.n_states), -np.inf)
        belief, scratch = self.new_belief()
        for offset, part in self._blocks(encoded):
            table, rows = self.evidence(part)
            if not run_logs(
                self.layout, words, origin, table, rows, belief, scratch, logs[offset:], predicted
            ):
                break
        return logs

    def forward(self, observations: Any) -> Floats:
        return self._logs(self.emission.encode(observations), self.matrix, self.start, False)

    def backward(self, observations: Any) -> Floats:
        reverse = self.emission.encode(observations)[::-1].copy()
        return self._logs(reverse, self.transposed.words, self.end, True)[::-1]

    def _smooth(
        self, encoded: Encoded, bounds: Integers, start: Floats, ended: bool, counts: Floats | None
    ) -> tuple[Floats, Floats, int]:
        shape = len(encoded), self.padded
        weights, log_likelihoods = np.empty(shape), np.empty(len(bounds) - 1)
        impossible = smooth_sequences(
            self.layout,
            self.matrix,
            self.transposed.words,
            start,
            self.end if ended else self.ones,
            *self.evidence(encoded),
            bounds,
            np.zeros(smoothing_work_size(self.padded)),
            weights,
            np.empty(shape),
            np.empty(len(encoded), np.bool_),
            log_likelihoods,
            counts,
        )
        return weights, log_likelihoods, impossible

    def smooth(self, observations: Any) -> Floats:
        return self.smooth_encoded(self.emission.encode(observations))

    def smooth_encoded(self, encoded: Encoded, ended: bool = True) -> Floats:
        bounds = np.array([0, len(encoded)])
        weights, log_likelihoods, impossible = self._smooth(
            encoded, bounds, self.start, ended, None
        )
        if impossible >= 0:
            raise ObservationError(IMPOSSIBLE, impossible)
        if log_likelihoods[0] == -np.inf:
            raise ObservationError(CANNOT_END, len(encoded) - 1)
        return weights[:, : self.n_states]

    def expect(
        self, encoded: Encoded, bounds: Integers, start: Floats | None = None, ended: bool = True
    ) -> Expectation:
        """The E-step over the sequences `encoded[bounds[i]:bounds[i + 1]]`.

        An impossible sequence scores -inf and counts for nothing.
        """
        bounds = np.array(bounds, np.int64)
        lengths = np.diff(bounds)
        if bounds[0] != 0 or bounds[-1] != len(encoded) or (lengths < 0).any():
            raise ValueError("bounds must rise from 0 to the number of observations")
        origin = self.start if start is None else pack_vector(self.layout, start)
        _, places, size = self.transposed
        counts = aligned_zeros(2 * size)
        padded, log_likelihoods, _ = self._smooth(encoded, bounds, origin, ended, counts)
        weights, filled = padded[:, : self.n_states], lengths > 0
        return Expectation(
            log_likelihoods,
            weights,
            padded,
            weights[bounds[:-1][filled]].sum(axis=0),
            counts[places] * self._edges[2] + counts[size:][places],
            weights[bounds[1:][filled] - 1].sum(axis=0),
        )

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
        log_probability = 0.0
        for offset, part in self._blocks(encoded):
            table, rows = self.evidence(part, linear=False)
            possible, taken = run_viterbi(
                self.layout, self.matrix, self.start, table, rows, offset, scores, back, scratch
            )
            if possible < len(part):
                raise ObservationError(IMPOSSIBLE, offset + possible)
            log_probability += taken
        log_probability += trace_back(scores, self.end if ended else self.ones, back, path, scratch)
        if log_probability == -np.inf:
            raise ObservationError(CANNOT_END, len(encoded) - 1)
        return path, log_probability
