"""Between a stream's words and its `Snapshot`: padding, rings and pivots are dropped, and rebuilt.

Kernels check no bounds, so everything that they index with is checked on the way in.
"""

from typing import Any

import numpy as np

from streamhmm.base.errors import ModelError, SnapshotError
from streamhmm.decoding import format_1, snapshots
from streamhmm.decoding.alerts import Watch
from streamhmm.decoding.compiled import CompiledDecoder
from streamhmm.decoding.options import DecoderOptions
from streamhmm.decoding.snapshots import DAMAGED, Episode, Evidence, Pending, Snapshot, Survivors
from streamhmm.kernels import words
from streamhmm.kernels.baseline import OWN_LANES
from streamhmm.kernels.belief import NARROW, WIDE
from streamhmm.model import HMM

_VECTORS = {
    "summed": words.SUMMED,
    "best": words.BEST,
    "since": words.SINCE,
    "seen": words.SEEN,
    "weight": words.WEIGHT,
}
_MEMORY = ("normal", "levels", "followers")
_EPISODE: dict[str, tuple[int, Any]] = {
    "since": (words.EPISODE_SINCE, int),
    "evidence": (words.EVIDENCE, float),
    "subject": (words.SUBJECT, int),
    "seen": (words.EPISODE_SEEN, float),
    "weight": (words.EPISODE_WEIGHT, float),
    "until": (words.PEAK_AT, int),
    "mean": (words.PEAK_MEAN, float),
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


def save(compiled: CompiledDecoder, stream: Any) -> bytes:
    """`stream` is one record of `compiled.stream_dtype`."""
    count, decided, _, last_state, restarted, mass, belief, *rest = stream.item()
    snapshot = Snapshot(compiled.model.fingerprint, compiled.named_options)
    (form, scale, values, powers), (*watched, trellises, history, past) = belief, rest
    if compiled.watch and (count or watched[1].any()):
        snapshot.evidence = _evidence(compiled.watch.names, *watched)
    if not count:
        return snapshots.pack(snapshot)
    n, pending = compiled.model.n_states, np.arange(decided, count)
    snapshot.count, snapshot.decided, snapshot.last_state = count, decided, last_state
    snapshot.restarted, snapshot.scale, snapshot.total = bool(restarted), scale, mass
    snapshot.weights = values[:n].tobytes()
    snapshot.exponents = powers[:n].tobytes() if form == WIDE else b""
    snapshot.past = past[1:].tobytes()
    back = trellises["back"].take(pending, axis=1, mode="wrap")
    snapshot.survivors = [
        Survivors(trellises["scores"][which, :n].tobytes(), back[which, :, :n].tobytes())
        for which in range(len(back))
    ]
    if compiled.options.confidence:
        kept = history.take(pending, mode="wrap")
        then, row = kept["belief"], kept["row"]
        exponents = np.where(then["form"][:, None] == WIDE, then["powers"], 0.0)
        tables = then["values"], exponents, row["linear"], row["logs"]
        snapshot.pending = Pending(*(table[:, :n].tobytes() for table in tables))
        snapshot.pending.transitions = row["transitions"].tobytes()
    return snapshots.pack(snapshot)


def _evidence(names: list[str], header: Any, vectors: Any, *memory: Any) -> Evidence:
    episode = None
    if header[words.IN_EPISODE]:
        numbers = {name: kind(header[place]) for name, (place, kind) in _EPISODE.items()}
        leader, speaker = (names[int(header[place])] for place in (words.LEADER, words.SPEAKER))
        episode = Episode(leader=leader, speaker=speaker, **numbers)
    rows = {name: vectors[row, : len(names)].tobytes() for name, row in _VECTORS.items()}
    rows |= {name: part.tobytes() for name, part in zip(_MEMORY, memory, strict=True)}
    return Evidence(" ".join(names), **rows, episode=episode)


def revive(compiled: CompiledDecoder, snapshot: Snapshot) -> Any:
    """The record that `save` was given, as far as any later result can tell."""
    if snapshot.options != compiled.named_options and options_of(snapshot) != compiled.options:
        raise SnapshotError("the snapshot was taken with another lag or other options")
    stream = np.zeros((), compiled.stream_dtype)
    try:
        if snapshot.count:
            _fill(compiled, snapshot, stream)
        if compiled.watch and snapshot.evidence:
            _fill_watch(compiled.watch, snapshot.evidence, stream, snapshot.count)
    except ValueError:  # An array of the wrong size, or a failed `_require`.
        raise SnapshotError(DAMAGED) from None
    return stream


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _fill(compiled: CompiledDecoder, snapshot: Snapshot, stream: Any) -> None:
    options, n, count = compiled.options, compiled.model.n_states, snapshot.count
    waiting = count - snapshot.decided
    _require(0 <= waiting <= options.lag and len(snapshot.past) == stream["past"][1:].nbytes)
    _require(snapshot.last_state < n and 0 < snapshot.total < np.inf)
    places = np.arange(snapshot.decided, count) % (options.lag + 1)
    stream["count"], stream["decided"] = count, snapshot.decided
    stream["next_place"], stream["last_state"] = count % (options.lag + 1), snapshot.last_state
    stream["restarted"], stream["mass"] = snapshot.restarted, snapshot.total
    stream["past"][:1], stream["past"][1:] = 1.0, np.frombuffer(snapshot.past)
    stream["belief"]["scale"] = snapshot.scale
    _fill_beliefs(stream["belief"], n, snapshot.weights, snapshot.exponents or bytes(8 * n))

    # With a reach of 0, the next decision moves the pivot and so rebuilds `front` and `jumps`.
    for trellis, survivors in zip(stream["trellises"], snapshot.survivors, strict=True):
        scores, back = np.frombuffer(survivors.scores), np.frombuffer(survivors.back, np.uint16)
        _require(len(scores) == n and -np.inf < scores.max() < np.inf and back.max(initial=0) < n)
        trellis["scores"][:n], trellis["scores"][n:] = scores, -np.inf
        trellis["back"][places, :n] = back.reshape(waiting, n)
    if options.confidence:
        if (pending := snapshot.pending) is None:
            raise ValueError
        kept = np.zeros(waiting, stream["history"].dtype)
        _fill_beliefs(kept["belief"], n, pending.weights, pending.exponents)
        kept["row"]["linear"][:, :n] = np.frombuffer(pending.likelihoods).reshape(waiting, n)
        kept["row"]["logs"] = -np.inf
        kept["row"]["logs"][:, :n] = np.frombuffer(pending.log_likelihoods).reshape(waiting, n)
        transitions = kept["row"]["transitions"]
        transitions[:] = np.frombuffer(pending.transitions).reshape(transitions.shape)
        stream["history"][places] = kept


def _fill_beliefs(beliefs: Any, n: int, weights: bytes, exponents: bytes) -> None:
    """A wide belief's exponents are all below 0, so they tell its form."""
    powers = np.frombuffer(exponents).reshape(*beliefs.shape, n)
    beliefs["form"] = np.where(powers[..., 0], WIDE, NARROW)
    beliefs["values"][..., :n] = np.frombuffer(weights).reshape(powers.shape)
    beliefs["powers"][..., :n], beliefs["powers"][..., n:] = powers, -np.inf


def _fill_watch(watch: Watch, evidence: Evidence, stream: Any, count: int) -> None:
    names, stored = watch.names, evidence.rivals.split()
    vectors = np.empty((words.WATCH_VECTORS, len(stored)))
    for name, row in _VECTORS.items():
        vectors[row] = np.frombuffer(getattr(evidence, name))
    _require(vectors[words.SINCE].min() >= -(2**62) and vectors[words.SINCE].max() <= count)
    if stored != names:
        by_name, afresh = dict(zip(stored, vectors.T, strict=True)), np.zeros(len(vectors))
        vectors = np.column_stack([by_name.get(name, afresh) for name in names])
    stream["watch"][:, : len(names)] = vectors
    for name in _MEMORY:
        if data := getattr(evidence, name):
            stream[name] = np.frombuffer(data, stream[name].dtype).reshape(stream[name].shape)
    if (episode := evidence.episode) is not None:
        header, strongest = stream["episode"], int(vectors[words.BEST].argmax())
        for name, (place, _) in _EPISODE.items():
            header[place] = getattr(episode, name)
        leader = names.index(episode.leader) if episode.leader in names else strongest
        speaker = names.index(episode.speaker) if episode.speaker in names else leader
        _require(
            episode.subject < max(watch.symbols, 1)
            and (watch.symbols or not 0 < speaker < OWN_LANES)
        )
        header[[words.IN_EPISODE, words.LEADER, words.SPEAKER]] = 1, leader, speaker
