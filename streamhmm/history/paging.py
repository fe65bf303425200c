"""What the history's lists have in common: their filters, and their pages."""

import math
import sqlite3
from collections.abc import Callable, Sequence
from typing import Any, Self

import msgspec

from streamhmm.base.errors import StreamHMMError
from streamhmm.base.times import TimeError, TimeGrammar

Item = dict[str, Any]
Time = str | float | None

USUAL_LIMIT, MOST_ITEMS = 100, 10_000
LAST_T = 2**62


class QueryError(StreamHMMError):
    """A question has a bad argument."""


def within(name: str, value: int, least: int, most: int) -> int:
    if not least <= value <= most:
        raise QueryError(f"{name} must be from {least:,} to {most:,}")
    return value


def span(start: Time, end: Time) -> tuple[float, float]:
    """In seconds. Each end is widened by the half microsecond that writing a time may cost."""
    try:
        return (
            -math.inf if start is None else TimeGrammar().seconds(start) - 5e-7,
            math.inf if end is None else TimeGrammar().seconds(end) + 5e-7,
        )
    except TimeError:
        raise QueryError("from and to must be times, such as 2027-01-02T09:00:00Z") from None


def cursor_of(keys: Sequence[Any]) -> str:
    return msgspec.json.encode(keys).hex()


def keys_in(cursor: str, kind: Any) -> Any:
    try:
        return msgspec.json.decode(bytes.fromhex(cursor), type=kind)
    except ValueError:
        raise QueryError("after must be the `next` of an earlier page") from None


class Selection:
    """Some rows of a table or a join. A page ends at a row's keys, so no new row can shift it."""

    def __init__(self, database: sqlite3.Connection, source: str) -> None:
        self._database, self._source = database, source
        self._conditions, self._arguments = ["1"], list[Any]()

    def where(self, condition: str, value: Any) -> Self:
        """Nothing is asked of a value that is None, or infinite."""
        if value not in (None, math.inf, -math.inf):
            self._conditions.append(f"({condition})")
            self._arguments += [value] * condition.count("?")
        return self

    def rows(self, columns: str, rest: str = "", *more: Any) -> sqlite3.Cursor:
        query = f"SELECT {columns} FROM {self._source} WHERE {' AND '.join(self._conditions)}"
        cursor = self._database.cursor()
        cursor.row_factory = sqlite3.Row
        return cursor.execute(f"{query} {rest}", [*self._arguments, *more])

    def count(self) -> int:
        return int(self.rows("count(*)").fetchone()[0])

    def page(
        self,
        columns: str,
        keys: Sequence[str],
        item: Callable[[sqlite3.Row], Item],
        after: str | None,
        limit: int,
        descending: bool = False,
    ) -> Item:
        within("limit", limit, 1, MOST_ITEMS)
        listed, rest, past = ", ".join(keys), "", []
        if after is not None:
            past = list(keys_in(after, tuple[(str | int | float,) * len(keys)]))  # type: ignore[misc]
            rest = f"AND ({listed}) {'<' if descending else '>'} ({', '.join('?' * len(keys))})"
        order = ", ".join(f"{key} {'DESC' * descending}" for key in keys)
        found = self.rows(
            f"{columns}, {listed}", f"{rest} ORDER BY {order} LIMIT ?", *past, limit + 1
        )
        rows = found.fetchall()
        return {
            "items": list(map(item, rows[:limit])),
            "next": cursor_of(rows[limit - 1][-len(keys) :]) if len(rows) > limit else None,
        }
