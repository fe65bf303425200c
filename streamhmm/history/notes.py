"""Stores what is not an observation: streams, alerts, acknowledgements, gaps and rejections."""

import math
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from streamhmm.base.times import TimeError, TimeGrammar
from streamhmm.engine import Record
from streamhmm.engine.stamps import made_seconds
from streamhmm.history.database import Facts
from streamhmm.history.layout import Layout
from streamhmm.history.sequences import Key, Timing
from streamhmm.history.shelves import Kept

KEPT_REJECTIONS = 20

_DIGITS = re.compile(r"[0-9]+")
_encode = msgspec.json.encode


class Note(NamedTuple):
    record: Record
    #: When its cause arrived, or NaN.
    at: float
    grammar: TimeGrammar

    def own(self, field: str) -> float | None:
        if (time := self.record.get(field)) is None:
            return None
        try:
            return self.grammar.seconds(time)
        except TimeError:
            return made_seconds(time)

    @property
    def arrival(self) -> float | None:
        return None if math.isnan(self.at) else self.at


def natural_key(name: str) -> str:
    """Puts table-2 before table-10, by writing its length before each number."""
    return _DIGITS.sub(lambda digits: f"{len(digits[0]):03}{digits[0]}", name.casefold())


def list_streams(database: sqlite3.Connection, names: Iterable[str]) -> None:
    """Adds those that are new, and brings back those that were forgotten."""
    database.executemany(
        """
        INSERT INTO streams (name, sort_key, folded) VALUES (?, ?, ?)
        ON CONFLICT DO UPDATE SET forgotten = 0 WHERE forgotten
        """,
        [(name, natural_key(name), name.casefold()) for name in names],
    )


class Notes:
    """`timings` has the times of the observations that were stored just now."""

    def __init__(
        self, database: sqlite3.Connection, facts: Facts, timings: dict[Key, Timing]
    ) -> None:
        self._database, self._facts, self._timings = database, facts, timings

    def store(self, notes: list[Note]) -> None:
        rejections: defaultdict[str, list[Note]] = defaultdict(list)
        alerted = set()
        fed = (note.record for note in notes if note.record["type"] in ("error", "gap", "alert"))
        list_streams(self._database, dict.fromkeys(record["stream"] for record in fed))
        for note in notes:
            record = note.record
            match record["type"]:
                case "error":
                    rejections[record["stream"]].append(note)
                case "gap":
                    self._miss(record["stream"], record["missed"])
                case "alert":
                    self._open(note)
                    alerted.add(record["stream"])
                case "alert_end":
                    self._end(note)
                    alerted.add(record["stream"])
                case "acknowledgement":
                    self._acknowledge(note)
        for stream, rejected in rejections.items():
            self._reject(stream, rejected)
        self._database.executemany(
            """
            UPDATE streams SET alerting = (SELECT max(rank) FROM alerts WHERE stream = ?1 AND open)
            WHERE name = ?1
            """,
            [(stream,) for stream in alerted],
        )

    def _miss(self, stream: str, missed: int) -> None:
        """A gap may be nearly 2^63 long, so SQLite's sum may become a float."""
        self._facts.missed += missed
        update = "UPDATE streams SET missed = missed + ? WHERE name = ?"
        self._database.execute(update, (missed, stream))

    def _open(self, note: Note) -> None:
        record = note.record
        time = _first(note.own("time"), note.arrival)
        since = note.own("since_time")
        if since is None:
            since = self._time_of(record["stream"], record["epoch"], record["since"])
        if record["kind"] == "silence":  # The steps since then only held the last reading.
            self._database.execute(
                """
                UPDATE sequences SET seen = min(seen, ?1), last_reading = min(last_reading, ?1)
                WHERE stream = ?2 AND epoch = ?3 AND ?1 IS NOT NULL
                """,
                (note.own("since_time"), record["stream"], record["epoch"]),
            )
        head = record["id"], record["stream"], record["epoch"], record.get("evidence") or 0
        self._database.execute(
            """
            REPLACE INTO alerts (id, stream, epoch, evidence, rank, time, since_time, opening)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?)
            """,
            (*head, time or 0, time, since, _encode(record)),
        )

    def _end(self, note: Note) -> None:
        record = note.record
        key = record["stream"], record["epoch"]
        time = _first(note.own("time"), note.arrival)
        if time is None and record["t"] is not None:  # The end of a log.
            time = _first(self._time_of(*key, record["t"]), self._time_of(*key, record["t"] - 1))
        until = note.own("until_time")
        if until is None and record.get("until") is not None:
            until = self._time_of(*key, record["until"])
        self._database.execute(
            """
            UPDATE alerts SET open = 0, ended_time = ?, until_time = ?, ending = ?,
            evidence = max(evidence, ?) WHERE id = ?
            """,
            (time, until, _encode(record), record.get("peak_evidence", 0), record.get("id")),
        )

    def _acknowledge(self, note: Note) -> None:
        self._database.execute(
            "UPDATE alerts SET acknowledged_time = ?, acknowledgement = ? WHERE id = ?",
            (_first(note.arrival, note.own("time")), _encode(note.record), note.record["id"]),
        )

    def _reject(self, stream: str, notes: list[Note]) -> None:
        """By arrival, since it may be the input's own time that is wrong."""
        execute = self._database.execute
        time = None
        for note in notes[-KEPT_REJECTIONS:]:
            time = _first(note.arrival, note.own("time"))
            row = stream, note.record["n"], time, _encode(note.record)
            execute("INSERT INTO rejections VALUES (?, ?, ?, ?)", row)
        execute(
            """
            DELETE FROM rejections WHERE rowid IN
            (SELECT rowid FROM rejections WHERE stream = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)
            """,
            (stream, KEPT_REJECTIONS),
        )
        update = "UPDATE streams SET rejected = rejected + ?, seen = ? WHERE name = ?"
        execute(update, (len(notes), time, stream))
        self._facts.rejected += len(notes)

    def _time_of(self, stream: str, epoch: int, t: int) -> float | None:
        """A negative `t` counts back into earlier epochs."""
        timing = self._timings.get((stream, epoch))
        if timing is not None and (time := timing.of(t)) is not None:
            return time
        query = """
            SELECT id, layout, epoch, stop FROM sequences WHERE stream = ? AND epoch <= ?
            ORDER BY epoch DESC, id DESC
        """
        for sequence, number, found, stop in self._database.execute(query, (stream, epoch)):
            if found < epoch and t >= 0:
                break
            t += stop if found < epoch else 0
            if t >= 0 and (layout := Layout.read(self._database, number)):
                times = Kept(self._database, sequence, number, layout).rows(t, t)["time"]
                return times.item(0) if len(times) else None
        return None


def _first(*times: float | None) -> float | None:
    return next((time for time in times if time is not None), None)
