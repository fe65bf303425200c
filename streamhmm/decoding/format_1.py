"""The migration of format 1 snapshots, which were a dump of that release's words.

Every size, order and name here is that release's, and must not follow the code around it.
"""

import functools
import hashlib
import struct
import zlib
from typing import Any

import msgspec
import numpy as np

from streamhmm.base.errors import SnapshotError
from streamhmm.decoding.snapshots import (
    DAMAGED,
    Episode,
    Evidence,
    Pending,
    Snapshot,
    Survivors,
    state_type,
)
from streamhmm.model import HMM

_HEADER = struct.Struct("<16sI4?")
_OPTIONS = ("lag", "early", "legal_path", "confidence", "alerts")
_WIDE = 2
_ODDS = ("odds[{}]*1.667", "odds[{}]*1.2", "odds[{}]*0.5")
_SHIFTS = ("mean[{}]+0.5", "mean[{}]-0.5", "mean[{}]+2", "mean[{}]-2")
_SCALES = ("spread[{}]*2", "spread[{}]*0.5")


def migrate(model: HMM, contents: bytes) -> Snapshot | None:
    """None if the snapshot was taken with another model."""
    if len(contents) < _HEADER.size:
        raise SnapshotError(DAMAGED)
    fingerprint, *values = _HEADER.unpack_from(contents)
    if fingerprint != _fingerprint(model):
        return None
    options = dict(zip(_OPTIONS, values, strict=True))
    rivals, heirs = _rivals(model) if options["alerts"] else ([], {})
    n, ring = model.n_states, options["lag"] + 1
    # Past 16 states the padding followed the matrix's sparsity. The length tells which it was.
    for width in [max(2, 1 << (n - 1).bit_length())] if n <= 16 else [16, 4]:
        try:
            dtype = _words(n + -n % width, ring, len(rivals) + -len(rivals) % 4, options)
            (stream,) = np.frombuffer(contents, dtype, offset=_HEADER.size)
            return _snapshot(Snapshot(model.fingerprint, options), stream, n, ring, rivals, heirs)
        except (ValueError, IndexError, OverflowError):
            continue
    raise SnapshotError(DAMAGED)


def _words(padded: int, ring: int, lanes: int, options: dict[str, Any]) -> Any:
    belief = [("form", "f8"), ("scale", "f8"), ("values", "f8", padded), ("powers", "f8", padded)]
    row = [("linear", "f8", padded), ("logs", "f8", padded), ("shift", "f8", 2)]
    trellis = [("reach", "i8"), ("scores", "f8", padded), ("maps", "u2", (1 + 2 * ring, padded))]
    fields: Any = [
        ("header", "i8", 5),
        ("mass", "f8"),
        ("belief", belief),
        ("episode", "f8", (4 if lanes else 0,)),
        ("watch", "f8", (5, lanes)),
        ("trellises", trellis, (1 + options["legal_path"],)),
        ("history", [("belief", belief), ("row", row)], (ring * options["confidence"],)),
    ]
    return np.dtype(fields, align=True)


def _snapshot(
    snapshot: Snapshot,
    stream: Any,
    n: int,
    ring: int,
    rivals: list[str],
    heirs: dict[str, list[str]],
) -> Snapshot:
    count, decided, _, last_state, restarted = stream["header"].tolist()
    if not 0 <= decided <= count <= decided + ring or last_state < 0:
        raise ValueError
    places, belief = np.arange(decided, count) % ring, stream["belief"]
    snapshot.count, snapshot.decided, snapshot.last_state = count, decided, last_state
    snapshot.restarted, snapshot.total = bool(restarted), float(stream["mass"])
    snapshot.weights, snapshot.scale = belief["values"][:n].tobytes(), float(belief["scale"])
    snapshot.exponents = belief["powers"][:n].tobytes() if belief["form"] == _WIDE else b""
    backs = stream["trellises"]["maps"][:, 1 + places]
    if backs[..., :n].max(initial=0) >= n:
        raise ValueError
    snapshot.survivors = [
        Survivors(scores[:n].tobytes(), back[:, :n].astype(state_type(n)).tobytes())
        for scores, back in zip(stream["trellises"]["scores"], backs, strict=True)
    ]
    if rivals:
        is_open, leader, evidence, since = stream["episode"].tolist()
        columns = dict(zip(rivals, stream["watch"].T, strict=False))
        episode = None
        if is_open:
            key = rivals[int(leader)]
            seen, weight = columns[key][3:].tolist()
            mean = seen / weight if weight else 0.0
            episode = Episode(int(since), evidence, key, key, 0, seen, weight, count - 1, mean)
            episode.peak = max(evidence, float(stream["watch"][0].sum()))
        for key, members in heirs.items():
            part = 1 / len(members)
            columns |= dict.fromkeys(members, columns[key] * [part, 1, 1, part**2, part])
        vectors = np.column_stack(list(columns.values()))
        if not 0 <= vectors[2].min() <= vectors[2].max() <= count:
            raise ValueError
        snapshot.evidence = Evidence.of(tuple(columns), count, vectors)
        snapshot.evidence.episode = episode
    if len(stream["history"]):
        then, row = stream["history"]["belief"][places], stream["history"]["row"][places]
        exponents = np.where(then["form"][:, None] == _WIDE, then["powers"], 0.0)
        tables = then["values"], exponents, row["linear"], row["logs"]
        snapshot.pending = Pending(*(table[:, :n].tobytes() for table in tables))
    return snapshot


@functools.lru_cache(maxsize=4)
def _rivals(model: HMM) -> tuple[list[str], dict[str, list[str]]]:
    """Today's name for the rival in each of that release's lanes, and the heirs of its groups.

    A small alphabet's symbols are now watched singly, and share their group's evidence.
    """
    emission: Any = model.emission
    if model.alert is None or emission.kind == "scores":
        return ["model"], {}
    if emission.kind in ("categorical", "multinomial"):
        groups = _symbol_groups(emission.table[model.states.index(str(model.alert.baseline))])
        changes: tuple[str, ...] = _ODDS
    else:
        groups = np.array_split(np.arange(emission.width), min(emission.width, 10))
        changes = _SHIFTS if emission.kind == "poisson" else _SHIFTS + _SCALES
    subjects = [
        group[0] if len(group) == 1 else f"#{zlib.crc32(np.sort(group).astype('<i8').data):x}"
        for group in groups
    ]
    heirs = {
        change.format(subject): [change.format(symbol) for symbol in group]
        for subject, group in zip(subjects, groups, strict=True)
        for change in changes
        if emission.kind == "categorical" and len(group) > 1 and sum(map(len, groups)) <= 128
    }
    return ["model", *(change.format(subject) for subject in subjects for change in changes)], heirs


def _symbol_groups(probabilities: Any) -> list[Any]:
    rest = np.flatnonzero(probabilities)
    if len(rest) <= 16:
        return list(rest[:, None])
    rest, groups = rest[np.argsort(-probabilities[rest], kind="stable")], []
    for remaining in range(16, 1, -1):
        mass = np.cumsum(probabilities[rest])
        size = min(int(np.searchsorted(mass, mass[-1] / remaining)) + 1, len(rest) - remaining + 1)
        groups.append(rest[:size])
        rest = rest[size:]
    return [*groups, rest]


@functools.lru_cache(maxsize=4)
def _fingerprint(model: HMM) -> bytes | None:
    """A hash of the model's file as that release wrote it. None for one that it could not hold."""
    emission: Any = model.emission
    is_newer = model.observed is not emission or emission.file_format > 1 or model.timing.written()
    if model.alert and model.alert.file_format > 1:
        return None
    if is_newer or model.stationary_start or (written := _emission(emission)) is None:
        return None
    settings, emits = written
    document = {"format": 1, "emission": emission.kind, **settings}
    if emission.features is not None:
        document["features"] = list(emission.features)
    states: dict[str, Any] = {
        name: {"start": start, "to": {}}
        for name, start in zip(model.states, model.start.tolist(), strict=True)
    }
    for source, target, chance in zip(*(part.tolist() for part in model.edges), strict=True):
        states[model.states[source]]["to"][model.states[target]] = chance
    for index, state in enumerate(states.values()):
        state |= {} if model.end is None else {"end": float(model.end[index])}
        state |= {"emit": emits[index]} if emits else {}
    document["states"] = states
    if model.alert is not None:
        every = model.alert.false_alarm_every
        budget = int(every) if every.is_integer() else every
        document["alert"] = {"baseline": model.alert.baseline, "false_alarm_every": budget}
    return hashlib.sha256(msgspec.msgpack.encode(document)).digest()[:16]


def _emission(emission: Any) -> tuple[dict[str, Any], list[Any]] | None:
    if emission.kind in ("categorical", "multinomial"):
        extra = "unknown" if emission.kind == "categorical" else "trials"
        settings = {"symbols": list(emission.symbols), extra: getattr(emission, extra)}
        names = [str(s).lower() if isinstance(s, bool) else str(s) for s in emission.symbols]
        return {key: value for key, value in settings.items() if value is not None}, [
            {names[code]: float(row[code]) for code in np.flatnonzero(row)}
            if 4 * np.count_nonzero(row) < len(row)
            else row.tolist()
            for row in emission.table
        ]
    if emission.kind == "poisson":
        return {}, [{"rate": _lone_or_list(rates)} for rates in emission.rates]
    if emission.kind == "gaussian":
        return {}, [_gaussian(emission, state) for state in range(emission.n_states)]
    if emission.kind == "gaussian-mixture":
        return {}, [
            [{"weight": weight, **_gaussian(emission, (state, k))} for k, weight in enumerate(row)]
            for state, row in enumerate(emission.weights.tolist())
        ]
    return ({}, []) if emission.kind == "scores" else None


def _gaussian(emission: Any, index: Any) -> dict[str, Any]:
    mean = _lone_or_list(emission.means[index])
    if emission.covariances is None:
        return {"mean": mean, "variance": _lone_or_list(emission.variances[index])}
    return {"mean": mean, "covariance": emission.covariances[index].tolist()}


def _lone_or_list(numbers: Any) -> Any:
    return float(numbers[0]) if len(numbers) == 1 else numbers.tolist()
