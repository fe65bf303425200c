"""Carries each sequence forward: its counts, its present state, its stretches, its observations.

A decision comes some observations after its own, so a sequence keeps the times of those that are
still undecided. A stretch thus gets its times even if its observations have long been dropped.
"""

import math
import sqlite3
from array import array
from collections.abc import Callable, Sequence
from itertools import chain, count, pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.times import TimeGrammar
from streamhmm.engine import Block
from streamhmm.engine.stamps import seconds_of, widened
from streamhmm.history.layout import Layout, Rows
from streamhmm.history.shelves import shelve

Classify = Callable[[Block], NDArray[Any]]
Key = tuple[str, int]  # a stream and an epoch


class Source(NamedTuple):
    """What the blocks of some models have in common."""

    number: int
    layout: Layout
    grammar: TimeGrammar


class Arrived(NamedTuple):
    block: Block
    #: The time of the event that made it, or NaN.
    at: float
    labels: NDArray[Any] | None


class Progress(msgspec.Struct, gc=False):
    """A row of `sequences`. SQLite gives None for NaN."""

    id: int
    layout: int
    stop: int
    missing: int = 0
    earliest: float | None = None
    latest: float | None = None
    seen: float | None = None
    last_reading: float | None = None
    state: int | None = None
    probability: float | None = None
    decided: int | None = None
    decided_state: int | None = None
    decided_time: float | None = None
    pending: bytes = b""


_CHANGING = Progress.__struct_fields__[2:]
_FIND = f"""
    SELECT {", ".join(Progress.__struct_fields__)} FROM sequences
    WHERE stream = ? AND epoch = ? ORDER BY id DESC LIMIT 1
"""
_UPDATE = f"""
    UPDATE sequences SET {", ".join(f"{name} = ?{at}" for at, name in enumerate(_CHANGING, 3))}
    WHERE id = ?1
"""
_CLOSE = """
    UPDATE stretches SET last = ?2, last_time = ?3
    WHERE rowid = (SELECT rowid FROM stretches WHERE sequence = ?1 ORDER BY first DESC LIMIT 1)
"""


class Timing(NamedTuple):
    """The times of a sequence's latest observations, from `first` on."""

    first: int
    times: Sequence[float]

    def of(self, t: int) -> float | None:
        return self.times[t - self.first] if 0 <= t - self.first < len(self.times) else None


class Advance:
    """What some blocks of one source do to their sequences."""

    def __init__(self, database: sqlite3.Connection, source: Source, arrived: list[Arrived]):
        self._database, self._source = database, source
        self._opened: list[list[Any]] = []
        self._closed: list[tuple[int, int, float | None]] = []
        self.timings: dict[Key, Timing] = {}
        #: The streams that have begun a sequence.
        self.begun: list[str] = []
        blocks = [each.block for each in arrived]
        self._keys, groups = _grouped(blocks)

        t = np.concatenate([block.t for block in blocks])
        kept = np.flatnonzero(t >= 0)
        kept = kept[np.argsort(groups[kept], kind="stable")]
        self._groups = groups[kept]
        self._rows, self._arrivals = _packed(source, arrived, t, kept)

        offsets = np.cumsum([0, *(len(block.t) for block in blocks[:-1])])
        packed = b"".join([block.decisions.tobytes() for block in blocks])
        decisions = np.frombuffer(packed, blocks[0].decisions.dtype)
        shifts = np.repeat(offsets, [len(block.decisions) for block in blocks])
        self._runs = _runs(groups[decisions["position"] + shifts], decisions, len(self._keys))

    def store(self, at: float) -> int:
        """Returns by how many bytes the observations have grown."""
        database, rows, (number, layout, _) = self._database, self._rows, self._source
        news = self._news()
        times = np.ascontiguousarray(rows["time"]).tobytes()
        ids, updates = np.zeros(len(self._keys), np.int64), []
        for group, (key, runs) in enumerate(zip(self._keys, self._runs, strict=True)):
            if (new := news.get(group)) is None and not runs:
                continue
            progress = self._progress(key, None if new is None else new[2], runs)
            if new is not None:
                _observe(progress, times, *new)
            pending = array("d", progress.pending)
            timing = self.timings[key] = Timing(progress.stop - len(pending), pending)
            if runs:
                self._decide(progress, runs, timing)
            ids[group] = progress.id
            updates.append(msgspec.structs.astuple(progress))
        database.executemany(_UPDATE, updates)
        database.executemany(_CLOSE, self._closed)
        database.executemany("INSERT INTO stretches VALUES (?, ?, ?, ?, ?, ?)", self._opened)
        return shelve(database, number, layout, ids[self._groups], rows, at) if len(rows) else 0

    def _news(self) -> dict[int, tuple[Any, ...]]:
        """For each group that has observations, the arguments of `_observe`."""
        rows = self._rows
        if not len(rows):
            return {}
        starts = np.flatnonzero(np.diff(self._groups, prepend=-1))
        stops, times = np.append(starts[1:], len(rows)), np.ascontiguousarray(rows["time"])
        missing = np.isnan(self._source.layout.values(rows)).all(axis=1)
        read = np.maximum.reduceat(np.where(missing, -1, np.arange(len(rows))), starts)
        seen = np.where(np.isnan(self._arrivals), times, self._arrivals)
        posteriors = rows["posterior"][stops - 1]
        columns = (
            starts,
            stops,
            rows["t"][starts],
            np.add.reduceat(missing, starts, dtype=np.int64),
            np.fmin.reduceat(times, starts),
            np.fmax.reduceat(times, starts),
            seen[stops - 1],
            np.where(read < 0, np.nan, seen[read]),
            posteriors.argmax(axis=1),
            posteriors.max(axis=1),
        )
        news = zip(*(column.tolist() for column in columns), strict=True)
        return dict(zip(self._groups[starts].tolist(), news, strict=True))

    def _progress(self, key: Key, t: int | None, runs: list[tuple[int, int, int]]) -> Progress:
        """An imported stream may not go on from where its epoch stood. That is a new sequence."""
        number = self._source.number
        if found := self._database.execute(_FIND, key).fetchone():
            progress = Progress(*found)
            if t is None or (progress.stop, progress.layout) == (t, number):
                return progress
        first = runs[-1][2] + 1 if t is None else t
        insert = "INSERT INTO sequences (stream, epoch, layout, first) VALUES (?, ?, ?, ?)"
        self.begun.append(key[0])
        row = self._database.execute(insert, (*key, number, first)).lastrowid
        return Progress(row or 0, number, first)

    def _decide(self, progress: Progress, runs: list[tuple[int, int, int]], timing: Timing) -> None:
        of, (state, _, last) = timing.of, runs[-1]
        if progress.decided is not None:
            end = progress.decided - 1, progress.decided_time
            if runs[0][0] == progress.decided_state:
                end, runs = (runs[0][2], of(runs[0][2])), runs[1:]
            if runs:
                self._closed.append((progress.id, *end))
        self._opened += [[progress.id, s, a, of(a), b, of(b)] for s, a, b in runs]
        if runs:
            self._opened[-1][-2:] = None, None
        progress.decided, progress.decided_state = last + 1, state
        progress.decided_time = of(last)
        progress.pending = progress.pending[8 * max(last + 1 - timing.first, 0) :]


def _observe(
    progress: Progress,
    times: bytes,
    start: int,
    stop: int,
    t: int,
    missing: int,
    earliest: float,
    latest: float,
    seen: float,
    last_reading: float,
    state: int,
    probability: float,
) -> None:
    progress.pending += times[8 * start : 8 * stop]
    progress.stop = t + stop - start
    progress.missing += missing
    if progress.earliest is None or earliest < progress.earliest:
        progress.earliest = earliest
    if progress.latest is None or latest > progress.latest:
        progress.latest = latest
    if not math.isnan(last_reading):
        progress.last_reading = last_reading
    progress.seen, progress.state, progress.probability = seen, state, probability


def _grouped(blocks: list[Block]) -> tuple[list[Key], Integers]:
    """The sequences that these rows belong to, and the index of each row's."""
    names = list(chain.from_iterable(block.streams for block in blocks))
    # By name, since a slot may pass to another stream between two blocks.
    rows: dict[str, int] = {}
    streams = np.fromiter(map(rows.setdefault, names, count()), np.int64, len(names))
    epochs = np.concatenate([block.epochs for block in blocks])
    keys = streams << 32 | (epochs - epochs[streams]) & 0xFFFF_FFFF
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    found = zip(map(names.__getitem__, firsts.tolist()), epochs[firsts].tolist(), strict=True)
    return list(found), groups


def _packed(
    source: Source, arrived: list[Arrived], t: Integers, kept: Integers
) -> tuple[Rows, Floats]:
    """These rows of the blocks, and when each arrived: NaN for a step in time, or a log's row."""
    blocks = [each.block for each in arrived]
    words = max(1, *(block.stamps.shape[1] for block in blocks))
    stamps = np.zeros((len(kept), 1), np.int64)
    if any(block.stamps.shape[1] for block in blocks):
        every = (block.stamps for block in blocks)
        stamps = np.concatenate([s if s.shape[1] == words else widened(s, words) for s in every])
        stamps = stamps[kept]
    arrivals = np.concatenate([_or_unknown(block, block.arrivals) for block in blocks])[kept]
    events = np.repeat([each.at for each in arrived], [len(block.t) for block in blocks])[kept]
    otherwise = np.where(np.isnan(arrivals), events, arrivals)
    rows = np.empty(len(kept), source.layout.row)
    rows["t"], rows["seq"], rows["time"] = t[kept], stamps[:, 0], otherwise
    if words > 1:
        known = [block.seconds for block in blocks if block.observations]
        if all(each is not None for each in known):
            own = np.concatenate([_or_unknown(block, block.seconds) for block in blocks])[kept]
        else:
            own = seconds_of(stamps, source.grammar)
        rows["time"] = np.where(np.isnan(own), otherwise, own)
    encoded = np.concatenate([block.encoded for block in blocks])[kept]
    rows["values"] = encoded.reshape(rows["values"].shape)
    rows["posterior"] = np.concatenate([block.posteriors for block in blocks]).take(kept, axis=0)
    if source.layout.labelled:
        labels = [each.labels for each in arrived if each.labels is not None]
        rows["label"] = np.concatenate(labels)[kept]
    return rows, arrivals


def _or_unknown(block: Block, times: Floats | None) -> Floats:
    return np.full(len(block.t), np.nan) if times is None else times


def _runs(groups: Integers, decisions: Rows, count: int) -> list[list[tuple[int, int, int]]]:
    """For each group, the state, first `t` and last `t` of each run of equal decisions."""
    order = np.argsort(groups, kind="stable")
    groups, t, states = groups[order], decisions["t"][order], decisions["state_index"][order]
    breaks = (np.diff(groups, prepend=-1) != 0) | (np.diff(states, prepend=-1) != 0)
    starts = np.flatnonzero(breaks)
    lasts = np.append(starts, len(t))[1:] - 1
    runs = list(zip(states[starts].tolist(), t[starts].tolist(), t[lasts].tolist(), strict=True))
    bounds = groups[starts].searchsorted(np.arange(count + 1)).tolist()
    return [runs[start:stop] for start, stop in pairwise(bounds)]
