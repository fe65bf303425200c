"""Keeps the history within a time and a size.

Only observations age. The size takes them too, oldest first, until they are down to a quarter of
it. Then it takes the oldest of whichever other kind is largest, so that a flood of one kind does
not push out the rest. Open alerts go last of all.
"""

import heapq
import math
import re
import sqlite3
from dataclasses import dataclass
from typing import NamedTuple

from streamhmm.base.durations import seconds_in
from streamhmm.base.errors import StreamHMMError
from streamhmm.history.database import Facts

_UNITS = {"KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30, "TB": 1 << 40}
_LEAST_BYTES = 1 << 20
_MOST_LOG_BYTES = 32 << 20


@dataclass(frozen=True)
class Limits:
    seconds: float = 7 * 86_400
    size: int = 1 << 30

    @staticmethod
    def read(text: str) -> "Limits | None":
        """From a time, a size, or both with a comma between. None for `off`."""
        if text.strip().lower() == "off":
            return None
        seconds, sizes = [], []
        for part in text.split(","):
            if found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([KMGT])I?B", part.strip().upper()):
                sizes.append(int(float(found[1]) * _UNITS[f"{found[2]}B"]))
            else:
                seconds.append(seconds_in(part))
        if None in seconds or len(seconds) > 1 or len(sizes) > 1:
            raise StreamHMMError(f"{text!r} is not a time and a size such as 7d,1GB, or off")
        if sizes and sizes[0] < _LEAST_BYTES:
            raise StreamHMMError("the history needs at least 1MB")
        time = (seconds[0] or 0.0) if seconds else Limits.seconds
        return Limits(time, sizes[0] if sizes else Limits.size)

    @property
    def log_bytes(self) -> int:
        """The part of the size that is set aside for SQLite's write-ahead log and its index."""
        return min(self.size // 4, _MOST_LOG_BYTES)


class _Kind(NamedTuple):
    table: str
    key: str
    #: Chooses those that may go, oldest first.
    oldest: str


_SUPERSEDED = "id < (SELECT max(id) FROM sequences AS later WHERE later.stream = sequences.stream)"
_UNUSED = """
    NOT EXISTS (SELECT 1 FROM sequences WHERE stream = name)
    AND NOT EXISTS (SELECT 1 FROM alerts WHERE stream = name)
"""
_EXPENDABLE = (
    _Kind("stretches", "rowid", "WHERE last IS NOT NULL ORDER BY rowid"),
    _Kind("rejections", "rowid", "ORDER BY rowid"),
    _Kind("streams", "name", f"WHERE {_UNUSED} ORDER BY seen"),
    _Kind("sequences", "id", f"WHERE {_SUPERSEDED} ORDER BY id"),
    _Kind("sequences", "id", "ORDER BY seen"),
    _Kind("alerts", "rowid", "WHERE NOT open ORDER BY rank"),
)
_OPEN_ALERTS = _Kind("alerts", "rowid", "ORDER BY rank")
#: Roughly, with their indices.
_ROW_BYTES = {"stretches": 60, "rejections": 250, "streams": 100, "sequences": 300, "alerts": 700}


def enforce(database: sqlite3.Connection, facts: Facts, limits: Limits) -> None:
    if facts.time is not None:
        _drop_observations(database, facts, facts.time - limits.seconds, math.inf)
    room = limits.size - limits.log_bytes
    while (excess := _used(database) - room) > 0:
        spare = facts.observation_bytes - limits.size // 4
        if spare > 0 and _drop_observations(database, facts, math.inf, min(excess, spare)):
            continue
        # Some more than is needed, since finding these may take a look at every row.
        wanted = excess + room // 100
        if not (
            any(_drop(database, facts, kind, wanted) for kind in _largest_first(database))
            or _drop_observations(database, facts, math.inf, excess)
            or _drop(database, facts, _OPEN_ALERTS, wanted)
        ):
            break
    pages, page = _pragma(database, "page_count"), _pragma(database, "page_size")
    for _ in range(pages - room // page):  # Python's sqlite3 lets each call free only one page.
        database.execute("PRAGMA incremental_vacuum(1)").fetchall()


def _largest_first(database: sqlite3.Connection) -> list[_Kind]:
    sizes = {
        table: size * database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
        for table, size in _ROW_BYTES.items()
    }
    return sorted(_EXPENDABLE, key=lambda kind: -sizes[kind.table])


def _pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])


def _used(database: sqlite3.Connection) -> int:
    pages = _pragma(database, "page_count") - _pragma(database, "freelist_count")
    return pages * _pragma(database, "page_size")


def _drop_observations(
    database: sqlite3.Connection, facts: Facts, until: float, most_bytes: float
) -> bool:
    """The oldest first. Of equal age a chunk goes first, which leaves no hole in a sequence."""
    sizes = {"chunks": "length(rows) + length(summary)", "loose": "length(rows)"}
    oldest = [
        database.execute(
            f"SELECT at, '{table}', rowid, {size} FROM {table} WHERE at <= ? ORDER BY at, rowid",
            (until,),
        )
        for table, size in sizes.items()
    ]
    doomed, freed = [], 0
    for at, table, row, size in heapq.merge(*oldest):
        doomed.append((table, row))
        facts.dropped_until, freed = at, freed + size
        if freed >= most_bytes:
            break
    for cursor in oldest:
        cursor.close()
    for table, row in doomed:
        database.execute(f"DELETE FROM {table} WHERE rowid = ?", (row,))
    facts.observation_bytes -= freed
    return bool(doomed)


def _drop(database: sqlite3.Connection, facts: Facts, kind: _Kind, size: int) -> bool:
    table, key, oldest = kind
    count = size // _ROW_BYTES[table] + 1
    doomed = database.execute(f"SELECT {key} FROM {table} {oldest} LIMIT ?", (count,)).fetchall()
    database.executemany(f"DELETE FROM {table} WHERE {key} = ?", doomed)
    if table == "sequences":
        latest = database.executemany("DELETE FROM stretches WHERE sequence = ?", doomed)
        _count(facts, "stretches", latest.rowcount)
    _count(facts, table, len(doomed))
    return bool(doomed)


def _count(facts: Facts, table: str, count: int) -> None:
    if count > 0:
        facts.dropped[table] = facts.dropped.get(table, 0) + count
