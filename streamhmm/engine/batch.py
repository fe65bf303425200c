"""Input as columns: what readers and the payload parser hand to the engine."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.base.numbers import float_in
from streamhmm.engine.limits import MAX_QUOTE, MAX_REASON

Column = Sequence[Any] | NDArray[Any]
_COLUMNS = "values streams times seqs runs lines contents lists labels features arrivals files kept"
_ABSENT = {"lines": 0, "lists": -1, "arrivals": np.nan}
_as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode
_encode = msgspec.json.Encoder().encode


class Rejection(NamedTuple):
    input: str
    reason: str


class NoReading(str):
    """The reason for rejecting a message that has none of the model's fields."""

    __slots__ = ()


class Refusal(Exception):
    """A message's field is unusable. It never leaves the engine, which makes a record of it."""


class NoRoom(Refusal):
    """There are as many streams as the limit allows."""


@dataclass
class Batch:
    """One row for each observation. Every column but `values` is optional."""

    values: Column
    streams: list[Any] | str | None = None
    times: Sequence[Any] | None = None
    seqs: list[Any] | None = None
    runs: list[Any] | None = None
    lines: Column | None = None
    file: str | None = None
    #: Rows already known to be bad. They keep their place in every column.
    rejected: dict[int, Rejection] = field(default_factory=dict)
    #: What an error quotes, if not the value.
    contents: Column | None = None
    #: For rows that came in a JSON list, a number that is that list's own; otherwise -1.
    lists: NDArray[np.int64] | None = None
    #: True states, for training and evaluation. The engine ignores them.
    labels: list[Any] | None = None
    #: Blank lines ended a sequence before each of these rows, which run from 0 to the length.
    breaks: list[int] = field(default_factory=list)
    #: A row that names a feature holds one reading of it. A row with None is a whole observation.
    features: list[str | None] | None = None
    #: When each row arrived, in seconds since 1970. A file has no such times, or NaN.
    arrivals: NDArray[np.float64] | None = None
    #: The fields that each row's records repeat, by name. One that is None is left out.
    kept: list[dict[str, Any] | None] | None = None
    #: In place of `file`, where rows were held over from other batches.
    files: list[str | None] | None = None

    @classmethod
    def refusing(cls, line: int, content: str, reason: str) -> "Batch":
        """One row, already rejected."""
        return cls([None], lines=[line], rejected={0: Rejection(content, reason)})

    def reject(self, row: int, content: str, reason: str) -> None:
        assert isinstance(self.values, list)
        self.values[row] = None
        self.rejected.setdefault(row, Rejection(content, reason))

    def take(self, rows: range | list[int]) -> "Batch":
        """Some rows, as a batch of their own and without `breaks`."""
        span = slice(rows.start, rows.stop) if isinstance(rows, range) else None
        columns: dict[str, Any] = {}
        for name in _COLUMNS.split():
            column = getattr(self, name)
            if isinstance(column, np.ndarray):
                columns[name] = column[span or rows]
            elif column is not None and not isinstance(column, str):
                columns[name] = column[span] if span else [column[row] for row in rows]
        places = enumerate(rows if self.rejected else ())
        rejected = {place: self.rejected[row] for place, row in places if row in self.rejected}
        return replace(self, **columns, rejected=rejected, breaks=[])

    def joined(self, other: "Batch") -> "Batch":
        """The rows of both. Each must name its streams in a list. A line of 0 is not known."""
        columns: dict[str, Any] = {}
        for name in _COLUMNS.split():
            first, second = self._column(name), other._column(name)
            if first is not None or second is not None:
                absent = [_ABSENT.get(name)]
                cells = [*(first or absent * len(self)), *(second or absent * len(other))]
                columns[name] = np.array(cells) if name in ("lists", "arrivals") else cells
        later = {row + len(self): rejection for row, rejection in other.rejected.items()}
        return Batch(**columns, file=self.file, rejected=self.rejected | later)

    def _column(self, name: str) -> Sequence[Any] | None:
        column = getattr(self, name)
        if column is None and name in ("contents", "files"):
            column = self.values if name == "contents" else [self.file] * len(self)
        return column.tolist() if isinstance(column, np.ndarray) else column  # type: ignore[no-any-return]

    def place(self, row: int) -> dict[str, Any]:
        """Where the row was read, as an error record says it."""
        file = self.file if self.files is None else self.files[row]
        line = 0 if self.lines is None else int(self.lines[row])
        return ({"file": quote(file, MAX_REASON)} if file else {}) | (
            {"line": line} if line else {}
        )

    def __len__(self) -> int:
        return len(self.values)

    def content(self, row: int) -> str:
        """The row as an error record quotes it."""
        if row in self.rejected:
            return quote(self.rejected[row].input)
        return quote((self.values if self.contents is None else self.contents)[row])


def quote(value: object, limit: int = MAX_QUOTE) -> str:
    """Any input as short text that UTF-8 can hold."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, bytes):
        text = value[: 4 * limit + 4].decode(errors="backslashreplace")
    elif isinstance(value, str):
        text = value
    else:
        text = quick_json(value) or _as_json(value)
    if len(text) <= limit and text.isascii():
        return str(text)
    text = text[: limit + 1].encode(errors="backslashreplace").decode()
    return text[:limit] + "..." * (len(text) > limit)


def quick_json(value: object) -> str | None:
    """None where msgspec would lose something: it refuses broken Unicode, and makes NaN null."""
    try:
        text = _encode(value).decode()
    except (TypeError, ValueError):
        return None
    return None if "null" in text else text


def mask_missing(values: Column, codes: Sequence[str]) -> Column:
    """The values with a sensor's own codes for "no reading" made missing, in vectors too."""
    if not codes:
        return values
    words = {code.strip() for code in codes}
    numbers = {number for number in map(float_in, words) if number is not None}
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "iuf" and not np.isin(values, list(numbers)).any():
            return values
        values = values.tolist()

    def mask(value: Any) -> Any:
        kind = type(value)
        if kind is str:
            found = value.strip() in words or (bool(numbers) and float_in(value) in numbers)
            return None if found else value
        if kind is int or kind is float:
            return None if value in numbers else value
        return list(map(mask, value)) if kind is list or kind is tuple else value

    return list(map(mask, values))
