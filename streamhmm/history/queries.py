"""The questions that a history answers, each from one moment of it, as plain JSON data."""

import functools
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

import numpy as np

from streamhmm.history import items
from streamhmm.history.database import connect, read_facts
from streamhmm.history.items import time_text
from streamhmm.history.layout import Layout
from streamhmm.history.paging import (
    LAST_T,
    MOST_ITEMS,
    USUAL_LIMIT,
    Item,
    QueryError,
    Selection,
    Time,
    cursor_of,
    keys_in,
    span,
    within,
)
from streamhmm.history.shelves import Kept
from streamhmm.history.timeline import drawn, stretches_over

__all__ = ["QUESTIONS", "History", "QueryError"]

#: The names of the methods that may be asked for by name.
QUESTIONS: list[str] = []

_MOST_POINTS, _SPARKLINE = 20_000, 64
#: Of one answer about observations, which is cut shorter for a model with many states or features.
_MOST_NUMBERS = 1_000_000
_LAST = "coalesce(stretches.last, decided - 1)"
_LAST_TIME = "iif(stretches.last IS NULL, decided_time, last_time)"

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _question(
    method: Callable[Concatenate["History", _P], _T],
) -> Callable[Concatenate["History", _P], _T]:
    QUESTIONS.append(method.__name__)

    @functools.wraps(method)
    def in_one_transaction(self: "History", /, *args: _P.args, **named: _P.kwargs) -> _T:
        self._database.execute("BEGIN")
        with self._database:
            try:
                return method(self, *args, **named)
            except OverflowError:
                raise QueryError("a number is too large") from None

    return in_one_transaction


class History:
    """`start` and `end` are times, `first` and `last` are `t`, and all four are inclusive."""

    def __init__(self, path: Path) -> None:
        self._database = connect(Path(path), writing=False)
        self._layouts: dict[int, Layout] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    @_question
    def status(self) -> Item:
        facts = read_facts(self._database)
        return {
            "streams": self._from("streams").where("forgotten = ?", False).count(),
            "observations": facts.observations,
            "rejected": facts.rejected,
            "missed": facts.missed,
            "alerts": self._from("alerts").count(),
            "open_alerts": self._from("alerts").where("open", True).count(),
            "time": time_text(facts.time),
            "observations_from": time_text(facts.dropped_until),
            "dropped": facts.dropped,
        }

    @_question
    def streams(
        self,
        search: str = "",
        stream: str | None = None,
        start: Time = None,
        end: Time = None,
        sparklines: bool = False,
        after: str | int | None = None,
        limit: int = USUAL_LIMIT,
    ) -> Item:
        """Those with open alerts come first, so the order shifts, and `after` is only a count."""
        if not (skipped := str(after or 0)).isdecimal() or len(skipped) > 18:
            raise QueryError("after must be a whole number")
        offset, source = int(skipped), "streams"
        if timed := start is not None or end is not None:  # Too dear to do again for a total.
            early, late = (min(max(time, -1e18), 1e18) for time in span(start, end))
            source = f"""(SELECT * FROM streams WHERE seen BETWEEN {early} AND {late} OR +name IN
                (SELECT stream FROM sequences WHERE latest >= {early} AND earliest <= {late}))"""
        found = self._from(source).where("name = ?", stream)
        found.where("forgotten = 0", True if stream is None else None)
        found.where("instr(folded, ?)", search.strip().casefold() or None)
        order = "ORDER BY alerting DESC, sort_key, name LIMIT ? OFFSET ?"
        rows = found.rows("*", order, within("limit", limit, 1, MOST_ITEMS) + 1, offset).fetchall()
        page = {
            "items": [self._stream(row, sparklines) for row in rows[:limit]],
            "next": str(offset + limit) if len(rows) > limit else None,
        }
        return page if timed else page | {"total": found.count()}

    @_question
    def alerts(
        self,
        stream: str | None = None,
        epoch: int | None = None,
        start: Time = None,
        end: Time = None,
        open: bool | None = None,
        after: str | None = None,
        limit: int = USUAL_LIMIT,
    ) -> Item:
        """With `epoch`, also those of earlier epochs that lasted into it."""
        early, late = span(start, end)
        found = self._from("alerts").where("stream = ?", stream)
        ended = "json_extract(CAST(ending AS TEXT), '$.epoch')"
        found.where(f"epoch = ? OR epoch < ? AND (open OR {ended} >= ?)", epoch)
        found.where("open OR coalesce(ended_time, time) >= ?", early)
        found.where("coalesce(since_time, time) <= ?", late)
        found.where("open" if open else "NOT open", open)
        page = found.page("*", ("rank", "rowid"), items.alert, after, limit, descending=True)
        return page | {"total": found.count()}

    @_question
    def stretches(
        self,
        stream: str | None = None,
        epoch: int | None = None,
        start: Time = None,
        end: Time = None,
        first: int | None = None,
        last: int | None = None,
        state: str | None = None,
        shorter_than: int | None = None,
        newest: bool = False,
        after: str | None = None,
        limit: int = USUAL_LIMIT,
    ) -> Item:
        early, late = span(start, end)
        joined = "sequences CROSS JOIN stretches ON sequence = sequences.id"
        found = self._sequences(stream, epoch, start, end, joined)
        found.where(f"{_LAST_TIME} >= ?", early).where("first_time <= ?", late)
        found.where(f"{_LAST} >= ?", first).where("stretches.first <= ?", last)
        found.where(f"{_LAST} - stretches.first + 1 < ?", shorter_than)
        named = """
            SELECT layouts.id, key FROM layouts, json_each(CAST(layouts.layout AS TEXT), '$.states')
            WHERE value = ?
        """
        found.where(f"(layout, stretches.state) IN ({named})", state)

        def item(row: sqlite3.Row) -> Item:
            name, number, layout, index, begin, stop, *times = row[:8]
            head = {"stream": name, "epoch": number, "state": self._layout(layout).states[index]}
            ends = dict(zip(("first_time", "last_time"), map(time_text, times), strict=True))
            return head | {"state_index": index, "first": begin, "last": stop} | ends

        columns = "stream, epoch, layout, stretches.state, stretches.first"
        columns += f", {_LAST}, first_time, {_LAST_TIME}"
        keys = "stream", "epoch", "sequences.id", "stretches.first"
        total = {} if stream is None else {"total": found.count()}
        return found.page(columns, keys, item, after, limit, newest) | total

    @_question
    def rejections(
        self,
        stream: str | None = None,
        start: Time = None,
        end: Time = None,
        after: str | None = None,
        limit: int = USUAL_LIMIT,
    ) -> Item:
        early, late = span(start, end)
        found = self._from("rejections").where("stream = ?", stream)
        found.where("time >= ?", early).where("time <= ?", late)
        page = found.page("*", ("rowid",), items.rejection, after, limit, descending=True)
        return page | {"total": found.count()}

    @_question
    def epochs(
        self,
        stream: str | None = None,
        start: Time = None,
        end: Time = None,
        after: str | None = None,
        limit: int = USUAL_LIMIT,
    ) -> Item:
        found, keys = self._sequences(stream, None, start, end), ("stream", "epoch", "id")
        page = found.page("*", keys, items.epoch, after, limit, descending=True)
        return page | {"total": found.count()}

    @_question
    def model(self, id: int) -> Item:
        return self._layout(id).described(id)

    @_question
    def models(self, stream: str, epoch: int | None = None) -> list[Item]:
        """Those that the stream has had, in order."""
        sequences = self._sequences(stream, epoch, None, None)
        found = sequences.rows("layout", "GROUP BY layout ORDER BY min(id)").fetchall()
        return [self._layout(number).described(number) for (number,) in found]

    @_question
    def observations(
        self,
        stream: str,
        epoch: int | None = None,
        start: Time = None,
        end: Time = None,
        first: int | None = None,
        last: int | None = None,
        after: str | None = None,
        limit: int = USUAL_LIMIT,
    ) -> Item:
        within("limit", limit, 1, MOST_ITEMS)
        past = (-1, -1, -1) if after is None else keys_in(after, tuple[int, int, int])
        sequences = self._sequences(stream, epoch, start, end)
        found: list[Item] = []
        order = "AND (epoch, id) >= (?, ?) ORDER BY epoch, id"
        for sequence in sequences.rows("*", order, *past[:2]).fetchall():
            kept, key = self._kept(sequence), (sequence["epoch"], sequence["id"])
            limit = min(limit, _MOST_NUMBERS // kept.layout.summary_width + 1)
            begin = max(first or 0, past[2] if key == past[:2] else 0)
            for rows in kept.pieces(begin, LAST_T if last is None else last, *span(start, end)):
                room = max(limit - len(found), 0)
                t = rows["t"]
                stretches = stretches_over(self._database, sequence, t.item(0), t.item(-1))
                found += items.observations(sequence, kept.layout, rows[:room], stretches)
                if len(rows) > room:
                    return {"items": found, "next": cursor_of((*key, t.item(room)))}
        return {"items": found, "next": None}

    @_question
    def timeline(
        self,
        stream: str,
        epoch: int | None = None,
        start: Time = None,
        end: Time = None,
        first: int | None = None,
        last: int | None = None,
        points: int = 600,
    ) -> Item | None:
        """Of that epoch, or of the latest that reaches into the times."""
        within("points", points, 1, _MOST_POINTS)
        times = (start, end) if epoch is None else (None, None)
        latest = "ORDER BY epoch DESC, id DESC LIMIT 1"
        if not (sequence := self._sequences(stream, epoch, *times).rows("*", latest).fetchone()):
            return None
        kept = self._kept(sequence)
        first = max(first or 0, sequence["first"])
        last = min(LAST_T if last is None else last, sequence["stop"] - 1)
        if start is not None or end is not None:
            first, last = _ends(kept, first, last, *span(start, end)) or (first, first - 1)
        held = _ends(kept, 0, LAST_T, *span(None, None))
        stretches = stretches_over(self._database, sequence, first, last)
        return {
            "stream": stream,
            "epoch": sequence["epoch"],
            "model": kept.layout.described(sequence["layout"]),
            "kept": held and list(held),
            "decided": sequence["decided"] or 0,
            **drawn(kept, stretches, first, last, points),
        }

    def _from(self, source: str) -> Selection:
        return Selection(self._database, source)

    def _sequences(
        self,
        stream: str | None,
        epoch: int | None,
        start: Time,
        end: Time,
        source: str = "sequences",
    ) -> Selection:
        early, late = span(start, end)
        found = self._from(source).where("stream = ?", stream).where("epoch = ?", epoch)
        return found.where("latest >= ?", early).where("earliest <= ?", late)

    def _layout(self, number: int) -> Layout:
        if number not in self._layouts:
            if (layout := Layout.read(self._database, number)) is None:
                raise QueryError(f"there is no model {number}")
            self._layouts[number] = layout
        return self._layouts[number]

    def _kept(self, sequence: sqlite3.Row) -> Kept:
        number = sequence["layout"]
        return Kept(self._database, sequence["id"], number, self._layout(number))

    def _stream(self, row: sqlite3.Row, sparkline: bool) -> Item:
        sequences = self._from("sequences").where("stream = ?", row["name"])
        totals = "total(stop - first), total(missing), max(seen), max(last_reading)"
        observations, missing, seen, last_reading = sequences.rows(totals).fetchone()
        alerts = self._from("alerts").where("stream = ?", row["name"])
        count, evidence = alerts.rows("count(*), max(evidence)").fetchone()
        newest = "ORDER BY rank DESC, rowid DESC"
        seen = max((each for each in (seen, row["seen"]) if each is not None), default=None)
        latest = sequences.rows("*", "ORDER BY epoch DESC, id DESC LIMIT 1").fetchone()
        return {
            "stream": row["name"],
            **self._present(latest, sparkline),
            "last_seen": time_text(seen),
            "last_reading": time_text(last_reading),
            "observations": row["observations"] + int(observations),
            "missing": row["missing"] + int(missing),
            "rejected": row["rejected"],
            "missed": row["missed"],
            "forgotten": bool(row["forgotten"]),
            "alerts": count,
            "evidence": evidence,
            "last_alert": next(map(items.alert, alerts.rows("*", f"{newest} LIMIT 1")), None),
            "open_alerts": list(map(items.alert, alerts.rows("*", f"AND +open {newest}"))),
        }

    def _present(self, sequence: sqlite3.Row | None, sparkline: bool) -> Item:
        """Where a stream's latest sequence stands."""
        if sequence is None:
            unknown = "epoch", "t", "model", "state", "state_index", "probability", "decided"
            return dict.fromkeys(unknown) | ({"sparkline": []} if sparkline else {})
        layout, stop = self._layout(sequence["layout"]), sequence["stop"]
        names = dict(enumerate(layout.states))
        present = {
            "epoch": sequence["epoch"],
            "t": stop - 1,
            "model": sequence["layout"],
            "state": names.get(sequence["state"]),
            "state_index": sequence["state"],
            "probability": sequence["probability"],
            "decided": names.get(sequence["decided_state"]),
        }
        if sparkline:
            rows = self._kept(sequence).rows(max(stop - _SPARKLINE, 0), stop)
            present["sparkline"] = (
                np.rint(100 * layout.trend(rows["posterior"])).astype(int).tolist()
            )
        return present


def _ends(kept: Kept, first: int, last: int, start: float, end: float) -> tuple[int, int] | None:
    """The first and last `t` that are kept in these ranges."""
    if (earliest := next(kept.pieces(first, last, start, end), None)) is None:
        return None
    latest = next(kept.pieces(first, last, start, end, backwards=True))
    return earliest["t"].item(0), latest["t"].item(-1)
