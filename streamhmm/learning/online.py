"""Online EM: learning in bounded memory from data that keeps coming."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import compress
from operator import add
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.decoding import DecoderPool
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import estimator_of
from streamhmm.emissions.moments import ratio
from streamhmm.emissions.observations import strictly
from streamhmm.emissions.rules import Rules, Smoothing, number, whole_number
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.statistics import Statistics, expected
from streamhmm.learning.update import constrained, prior_statistics, rules_for, update
from streamhmm.learning.wild import widened
from streamhmm.model import HMM
from streamhmm.model.packed import with_past

#: Until a state has been seen this often it stays as it is, or it would leap to others' data.
_LEAST_COUNT = 5.0
_LEAST_HALF_LIFE = 10
_DEFAULT_BLOCK = 1000
#: An update costs more than a short block's pass, so blocks grow to this share of what is known.
_BLOCKS, _LONGEST_BLOCK = 16, 1 << 15
#: However many streams are open, no more observations than this wait for their blocks to fill.
_MOST_WAITING = 1 << 20


class _Piece(NamedTuple):
    encoded: Encoded
    #: The posterior at the step before, or None at the start of a sequence.
    before: Floats | None
    ended: bool


@dataclass
class _Stream:
    waiting: list[Encoded] = field(default_factory=list)
    size: int = 0
    before: Floats | None = None
    #: The latest observations, for an emission that looks back.
    past: Encoded | None = None

    def piece(self, ended: bool = False) -> _Piece:
        return _Piece(np.concatenate(self.waiting), self.before, ended)


class _Progress(NamedTuple):
    model: HMM
    rules: Rules
    statistics: Statistics | None = None
    log_likelihood: float = 0.0
    skipped: int = 0


class OnlineEM:
    """Refines a model a block of observations at a time, keeping their statistics and not them.

    With a `half_life`, an observation counts half as much once that many more have come, so the
    model follows a feed that drifts. The other options are those of `fit`.
    """

    def __init__(
        self,
        initial: HMM,
        *,
        half_life: float | None = None,
        block: int | None = None,
        smoothing: float | Mapping[str, float] | Smoothing = 0.01,
        covariance: str | None = None,
        variance_floor: float | Sequence[float] | None = None,
        frozen: str | Iterable[str] = (),
        prior: HMM | None = None,
        prior_weight: float = 10.0,
    ) -> None:
        if not isinstance(initial, HMM):
            raise ModelError("online EM starts from an HMM; `fit` finds one on the first data")
        memory = np.inf if half_life is None else number(half_life, "half_life", _LEAST_HALF_LIFE)
        self._half_life = memory
        default = int(min(_DEFAULT_BLOCK, memory / 2))
        self._block = whole_number(default if block is None else block, "block", 1, _MOST_WAITING)
        self._longest_block = int(min(_LONGEST_BLOCK, memory / _BLOCKS)) if block is None else 0
        self._learnt = 0
        if initial.input_transitions is not None:
            raise ModelError(
                "transitions that depend on inputs cannot be learnt online, "
                "since no sums can stand for their steps; use fit"
            )
        estimator_of(initial.emission)  # Refused now, and not in the middle of a feed.
        rules = rules_for(initial.emission, smoothing, frozen, covariance, variance_floor)
        self._progress = _Progress(initial, rules._replace(least_count=_LEAST_COUNT))
        self._prior = prior, prior_weight
        if prior is not None:  # Checked now, and not in the middle of a feed.
            rules = rules._replace(variance_floor=np.full(initial.emission.width, 1e-300))
            prior_statistics(prior, prior_weight, constrained(initial, rules), rules)
        self._streams: dict[Hashable, _Stream] = {}
        self._whole: list[Encoded] = []
        self._in_streams = self._in_whole = 0
        self._latest: _Progress | None = None
        #: How many observations it has been given.
        self.count = 0

    @property
    def model(self) -> HMM:
        """The model given everything so far. Asking for it changes nothing that follows."""
        return self._including_waiting().model

    @property
    def log_likelihood(self) -> float:
        """The sum over the blocks, each scored before the model learnt from it."""
        return self._including_waiting().log_likelihood

    @property
    def skipped(self) -> int:
        """How many observations were left out because the model held them impossible."""
        return self._including_waiting().skipped

    def update(self, observations: Any, stream: Hashable = "") -> None:
        """Continues the sequence of `stream`. If an observation is malformed, none is taken."""
        model = self._progress.model
        encoded = model.observed.encode(observations)
        strictly(encoded, model.emission.untrainable(model.observed.tamed(encoded)))
        if (order := model.emission.order) and len(encoded):
            state = self._streams.setdefault(stream, _Stream())
            rows = encoded if state.past is None else np.vstack([state.past, encoded])
            state.past = rows[-order:].copy()
            encoded = with_past(model.emission, rows)[-len(encoded) :]
        self._latest = None
        self.count += len(encoded)
        while len(encoded):
            state = self._streams.setdefault(stream, _Stream())
            # A full block waits for one more observation, in case it is the sequence's last.
            if state.size == self._block:
                self._commit([state])
            part, encoded = np.split(encoded, [self._block - state.size])
            state.waiting.append(part.copy())
            state.size += len(part)
            self._in_streams += len(part)
        if self._in_streams > _MOST_WAITING:
            self._commit([state for state in self._streams.values() if state.size])

    def end(self, stream: Hashable = "") -> None:
        """Ends the sequence of `stream`, so that its next observation starts another."""
        state = self._streams.pop(stream, None)
        if state is None or not state.size:
            return
        self._latest = None
        self._in_streams -= state.size
        if state.before is not None:
            self._take([state.piece(ended=True)])
            return
        self._whole.append(state.piece().encoded)
        self._in_whole += state.size
        if self._in_whole >= self._block:
            self._take([])

    def _commit(self, streams: list[_Stream]) -> None:
        posteriors = self._take([state.piece() for state in streams])
        for state, posterior in zip(streams, posteriors, strict=True):
            self._in_streams -= state.size
            state.waiting, state.size, state.before = [], 0, posterior

    def _take(self, pieces: list[_Piece]) -> list[Floats | None]:
        """Short sequences that have ended go along, or they would be forgotten too late."""
        self._progress, posteriors = self._learn(pieces, self._whole)
        self._learnt += sum(len(piece.encoded) for piece in pieces) + self._in_whole
        self._whole, self._in_whole = [], 0
        self._block = max(self._block, min(self._learnt // _BLOCKS, self._longest_block))
        return posteriors

    def _including_waiting(self) -> _Progress:
        if self._latest is None:
            pieces = [state.piece() for state in self._streams.values() if state.size]
            waiting = pieces or self._whole
            self._latest = self._learn(pieces, self._whole)[0] if waiting else self._progress
        return self._latest

    def _learn(
        self, pieces: list[_Piece], whole: list[Encoded]
    ) -> tuple[_Progress, list[Floats | None]]:
        """One EM step on pieces of sequences and on whole ones, and each piece's last posterior."""
        model, rules, earlier, log_likelihood, skipped = self._progress
        encoded = np.concatenate([*(piece.encoded for piece in pieces), *whole])
        if (tame := model.observed.tamed(encoded)) is not encoded:
            model = _following(model, encoded)
            tame = model.observed.tamed(encoded)
            pieces = [p._replace(encoded=model.observed.tamed(p.encoded)) for p in pieces]
            whole = list(map(model.observed.tamed, whole))
        encoded = tame
        scaled = estimator_of(model.emission).scaled(rules, encoded, model.emission)
        if earlier is None or scaled is not rules:
            model = constrained(model, scaled)
        # The floor is settled by the first data in which every feature varies.
        if scaled is not rules:
            rules = scaled if (np.fmin.reduce(encoded) < np.fmax.reduce(encoded)).all() else rules
        outcomes = [_expect_piece(model, piece) for piece in pieces]
        parts, scores, left_out, _ = zip(*outcomes, *_expect_whole(model, whole), strict=True)
        statistics = reduce(add, parts)
        log_likelihood, skipped = sum(scores, log_likelihood), sum(left_out, skipped)
        if earlier is not None:
            evidence = int((~model.emission.missing(encoded)).sum())
            statistics += earlier * 0.5 ** (evidence / self._half_life)
        total, (prior, weight) = _with_ends(model, statistics), self._prior
        if prior is not None:
            total += prior_statistics(prior, weight, model, scaled)
        model = update(model, total, scaled)
        progress = _Progress(model, rules, statistics, log_likelihood, skipped)
        return progress, [outcome.posterior for outcome in outcomes]


def _following(model: HMM, encoded: Encoded) -> HMM:
    """With a wider range for any feature that has drifted out of its own."""
    ranges = model.range or {}
    columns = zip(ranges, encoded.T[model.observed.positions(ranges)], strict=True)
    return model.replace(range={name: widened(ranges[name], column) for name, column in columns})


class _Outcome(NamedTuple):
    statistics: Statistics
    log_likelihood: float
    skipped: int = 0
    posterior: Floats | None = None


def _expect_whole(model: HMM, sequences: list[Encoded]) -> list[_Outcome]:
    if not sequences:
        return []
    corpus = Corpus.of(sequences)
    expectation = model.inference.expect(corpus.encoded, corpus.bounds)
    possible = expectation.log_likelihoods > -np.inf
    log_likelihood = float(expectation.log_likelihoods[possible].sum())
    mended = (_expect_piece(model, _Piece(xs, None, True)) for xs in compress(sequences, ~possible))
    return [_Outcome(expected(model, corpus, expectation), log_likelihood), *mended]


def _expect_piece(model: HMM, piece: _Piece) -> _Outcome:
    encoded, before, ended = piece
    sources, targets, probabilities = model.edges
    start, flows = model.start, np.zeros(len(sources))
    if before is not None and (moving := before[sources] * probabilities).any():
        flows = moving / moving.sum()
        start = np.bincount(targets, flows, model.n_states).astype(np.float64)
    corpus = Corpus(encoded, np.array([0, len(encoded)]))
    expectation = model.inference.expect(corpus.encoded, corpus.bounds, start, ended)
    if expectation.log_likelihoods[0] == -np.inf:
        pool = DecoderPool(model.replace(start=start), lag=0, alerts=False)
        rows = encoded[:, : model.emission.width].copy() if model.emission.order else encoded
        corpus = corpus.only(pool.advance(np.full(len(rows), pool.slot("")), rows).t >= 0)
        ended = ended and pool.log_likelihood("") > -np.inf
        expectation = model.inference.expect(corpus.encoded, corpus.bounds, start, ended)
    # The step into this piece is a transition, unless the piece starts its sequence.
    crossing = flows * ratio(expectation.start, start)[targets]
    found = expected(model, corpus, expectation)
    first, last = found.start * (not flows.any()), found.end * ended
    statistics = replace(found, start=first, moves=found.moves + crossing, end=last)
    skipped = len(encoded) - len(corpus.encoded)
    posterior = expectation.end if len(corpus.encoded) else before
    return _Outcome(statistics, float(expectation.log_likelihoods[0]), skipped, posterior)


def _with_ends(model: HMM, statistics: Statistics) -> Statistics:
    """Until a sequence has ended, the counts that leave the end probabilities as they are."""
    if model.end is None or statistics.end.any():
        return statistics
    moves = np.bincount(statistics.edges.sources, statistics.moves, model.n_states)
    return replace(statistics, end=moves * ratio(model.end, 1 - model.end))
