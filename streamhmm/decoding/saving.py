"""Between a stream's words and its `Snapshot`: padding, rings and pivots are dropped, and rebuilt.

Kernels check no bounds, so everything that they index with is checked on the way in.
"""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError, SnapshotError
from streamhmm.decoding import format_1, snapshots
from streamhmm.decoding.alerts import Watch
from streamhmm.decoding.compiled import CompiledDecoder
from streamhmm.decoding.options import DEFAULTS, DecoderOptions
from streamhmm.decoding.snapshots import DAMAGED, Episode, Evidence, Pending, Snapshot, Survivors
from streamhmm.kernels import words
from streamhmm.kernels.baseline import OWN_LANES
from streamhmm.kernels.belief import NARROW, WIDE
from streamhmm.model import HMM

#: In the order in which `Evidence` takes them.
_VECTORS = np.array([words.SUMMED, words.BEST, words.SINCE, words.SEEN, words.WEIGHT])
_EPISODE: dict[str, tuple[int, Any]] = {
    "since": (words.EPISODE_SINCE, int),
    "evidence": (words.EVIDENCE, float),
    "subject": (words.SUBJECT, int),
    "seen": (words.EPISODE_SEEN, float),
    "weight": (words.EPISODE_WEIGHT, float),
    "until": (words.PEAK_AT, int),
    "mean": (words.PEAK_MEAN, float),
    "peak": (words.PEAK_EVIDENCE, float),
}


def read(model: HMM, data: bytes) -> Snapshot:
    """A snapshot of any format, which must be of this model."""
    version, contents = snapshots.unseal(data)
    snapshot = format_1.migrate(model, contents) if version == 1 else snapshots.parse(contents)
    if snapshot is None or snapshot.model != model.fingerprint:
        raise SnapshotError("the snapshot was taken with another model")
    return snapshot


def options_of(snapshot: Snapshot) -> DecoderOptions:
    try:
        return DecoderOptions(**snapshot.options)
    except (TypeError, ModelError) as error:
        raise SnapshotError(f"the snapshot's options cannot be used: {error}") from None


class Saver:
    """For one thread at a time: streams pass through one record, whose fields are found once."""

    def __init__(self, compiled: CompiledDecoder) -> None:
        self._compiled, self._n = compiled, compiled.model.n_states
        self._rivals = tuple(compiled.watch.names if compiled.watch else ())
        named = compiled.named_options.items()
        self._options = {name: on for name, on in named if on or DEFAULTS[name] is not False}
        self._followers = words.AFTER_ONE + (compiled.watch.symbols + 1 if compiled.watch else 0)
        self._words = np.zeros(compiled.stream_dtype.itemsize // 8)
        self._stream = stream = _fields(self._words.view(compiled.stream_dtype).reshape(()))
        self._belief = _fields(stream.belief)
        self._trellises = [
            (each["scores"], each["back"][:, : self._n]) for each in stream.trellises
        ]

    def save(self, given: Floats) -> bytes:
        compiled, stream, belief, n = self._compiled, self._stream, self._belief, self._n
        self._words[:] = given
        count, decided = stream.count.item(), stream.decided.item()
        snapshot = Snapshot(compiled.model.fingerprint, self._options)
        if self._rivals and (count or stream.watch.any()):
            snapshot.evidence = self._evidence(count)
        if not count:
            return snapshots.pack(snapshot)
        snapshot.count, snapshot.decided = count, decided
        snapshot.last_state, snapshot.restarted = stream.last_state.item(), bool(stream.restarted)
        snapshot.scale, snapshot.total = belief.scale.item(), stream.mass.item()
        snapshot.weights = belief.values[:n].tobytes()
        snapshot.exponents = belief.powers[:n].tobytes() if belief.form.item() == WIDE else b""
        snapshot.past = stream.past[1:].tobytes()
        places, state = self._places(snapshot), snapshots.state_type(n)
        snapshot.survivors = [
            Survivors(scores[:n].tobytes(), back.take(places, axis=0).astype(state).tobytes())
            for scores, back in self._trellises
        ]
        if compiled.options.confidence:
            kept = stream.history.take(places)
            then, row = kept["belief"], kept["row"]
            exponents = np.where(then["form"][:, None] == WIDE, then["powers"], 0.0)
            tables = then["values"], exponents, row["linear"], row["logs"]
            snapshot.pending = Pending(*(table[:, :n].tobytes() for table in tables))
            snapshot.pending.transitions = row["transitions"].tobytes()
        return snapshots.pack(snapshot)

    def revive(self, snapshot: Snapshot) -> Floats:
        """The words that `save` was given, as far as any later result can tell. Copy them."""
        compiled = self._compiled
        if snapshot.options != self._options and options_of(snapshot) != compiled.options:
            raise SnapshotError("the snapshot was taken with another lag or other options")
        self._words[:] = 0.0
        try:
            if snapshot.count:
                self._fill(snapshot)
            if compiled.watch and snapshot.evidence:
                self._fill_watch(compiled.watch, snapshot.evidence, snapshot.count)
        except ValueError:  # An array of the wrong size, or a failed `_require`.
            raise SnapshotError(DAMAGED) from None
        return self._words

    def _places(self, snapshot: Snapshot) -> Integers:
        """In the rings, of the undecided observations."""
        return np.arange(snapshot.decided, snapshot.count) % (self._compiled.options.lag + 1)

    def _evidence(self, count: int) -> Evidence:
        stream, names = self._stream, self._rivals
        evidence = Evidence.of(names, count, stream.watch.take(_VECTORS, axis=0))
        evidence.normal, evidence.levels = stream.normal.tobytes(), stream.levels.tobytes()
        evidence.followers = stream.followers[: self._followers].tolist()
        if (header := stream.episode.tolist())[words.IN_EPISODE]:
            numbers = {name: kind(header[place]) for name, (place, kind) in _EPISODE.items()}
            leader, speaker = (names[int(header[place])] for place in (words.LEADER, words.SPEAKER))
            evidence.episode = Episode(leader=leader, speaker=speaker, **numbers)
        return evidence

    def _fill(self, snapshot: Snapshot) -> None:
        options, stream, n, count = self._compiled.options, self._stream, self._n, snapshot.count
        waiting = count - snapshot.decided
        _require(0 <= waiting <= options.lag and len(snapshot.past) == stream.past[1:].nbytes)
        _require(snapshot.last_state < n and 0 < snapshot.total < np.inf)
        stream.count[()], stream.decided[()] = count, snapshot.decided
        stream.next_place[()], stream.last_state[()] = (
            count % (options.lag + 1),
            snapshot.last_state,
        )
        stream.restarted[()], stream.mass[()] = snapshot.restarted, snapshot.total
        if snapshot.past:
            stream.past[0], stream.past[1:] = 1.0, np.frombuffer(snapshot.past)
        self._belief.scale[()] = snapshot.scale
        _fill_beliefs(self._belief, n, snapshot.weights, snapshot.exponents or bytes(8 * n))

        # With a reach of 0, the next decision moves the pivot and so rebuilds `front` and `jumps`.
        places = self._places(snapshot)
        for (all_scores, ring), survivors in zip(self._trellises, snapshot.survivors, strict=True):
            scores = np.frombuffer(survivors.scores)
            back = np.frombuffer(survivors.back, snapshots.state_type(n))
            _require(len(scores) == n and math.isfinite(scores.max()) and back.max(initial=0) < n)
            all_scores[:n], all_scores[n:] = scores, -np.inf
            ring[places] = back.reshape(waiting, n)
        if options.confidence:
            if (pending := snapshot.pending) is None:
                raise ValueError
            kept = np.zeros(waiting, stream.history.dtype)
            _fill_beliefs(_fields(kept["belief"]), n, pending.weights, pending.exponents)
            row = _fields(kept["row"])
            row.linear[:, :n] = np.frombuffer(pending.likelihoods).reshape(waiting, n)
            row.logs[:] = -np.inf
            row.logs[:, :n] = np.frombuffer(pending.log_likelihoods).reshape(waiting, n)
            row.transitions[:] = np.frombuffer(pending.transitions).reshape(row.transitions.shape)
            stream.history[places] = kept

    def _fill_watch(self, watch: Watch, evidence: Evidence, count: int) -> None:
        stream, names, (stored, vectors) = self._stream, self._rivals, evidence.unpacked(count)
        if stored != names:
            by_name, afresh = dict(zip(stored, vectors.T, strict=True)), np.zeros(len(vectors))
            vectors = np.column_stack([by_name.get(name, afresh) for name in names])
        stream.watch[_VECTORS] = vectors
        for part, data in (stream.normal, evidence.normal), (stream.levels, evidence.levels):
            if data:
                part[:] = np.frombuffer(data).reshape(part.shape)
        if evidence.followers:
            stream.followers[: len(evidence.followers)] = evidence.followers
        if (episode := evidence.episode) is not None:
            header, strongest = stream.episode, int(stream.watch[words.BEST].argmax())
            for name, (place, _) in _EPISODE.items():
                header[place] = getattr(episode, name)
            leader = names.index(episode.leader) if episode.leader in names else strongest
            speaker = names.index(episode.speaker) if episode.speaker in names else leader
            _require(
                episode.subject < max(watch.symbols, 1)
                and (watch.symbols or not 0 < speaker < OWN_LANES)
            )
            header[words.IN_EPISODE], header[words.LEADER] = 1, leader
            header[words.SPEAKER] = speaker


def _fields(records: Any) -> SimpleNamespace:
    return SimpleNamespace(**{name: records[name] for name in records.dtype.names})


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _fill_beliefs(beliefs: SimpleNamespace, n: int, weights: bytes, exponents: bytes) -> None:
    """A wide belief's exponents are all below 0, so they tell its form."""
    powers = np.frombuffer(exponents).reshape(*beliefs.form.shape, n)
    beliefs.form[...] = np.where(powers[..., 0], WIDE, NARROW)
    beliefs.values[..., :n] = np.frombuffer(weights).reshape(powers.shape)
    beliefs.powers[..., :n], beliefs.powers[..., n:] = powers, -np.inf
