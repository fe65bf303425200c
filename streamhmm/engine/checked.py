"""A batch with its streams settled, and every column checked."""

import contextlib
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.missing import is_missing
from streamhmm.base.numbers import number_in
from streamhmm.engine.batch import Batch, NoRoom, Refusal, Rejection, quote
from streamhmm.engine.carrying import digest_rows
from streamhmm.engine.limits import (
    MAX_KEPT_LENGTH,
    MAX_NAME_LENGTH,
    MAX_REASON,
    MAX_SEQ,
    MAX_TIME_LENGTH,
)
from streamhmm.engine.options import DEFAULT_STREAM
from streamhmm.engine.stamps import Stamps, kept_text, pack, with_kept

_encoder = msgspec.json.Encoder()
_NONE = type(None)
_TIME_TYPES = {str, int, float, _NONE}


class Placed(Protocol):
    cause: int
    payload: int


Marked = TypeVar("Marked", bound=Placed)
#: A batch's values as an array, and by row why each bad one is bad.
Reading = Callable[[Batch], tuple[NDArray[Any], dict[int, str]]]


class Slots(Protocol):
    def touch(self, names: list[str]) -> Integers | None: ...

    def admit(self, name: str) -> None: ...

    def spelling(self, name: str) -> str: ...


@dataclass(slots=True)
class Rows:
    """A batch that is checked. Nothing changes it: each stage makes its own."""

    batch: Batch
    streams: list[str]
    slots: Integers
    stamps: Stamps
    #: The observations, as they were read.
    encoded: NDArray[Any]
    #: Why each rejected row was. Such a row may still use up its `seq`.
    reasons: dict[int, str]
    #: For each row, the row of the batch that was fed whose arrival brought it here.
    causes: Integers
    seqs: list[int | None] | None = None
    runs: list[str | None] | None = None
    #: The kept fields, as stamps have them.
    kept: list[bytes] | None = None
    #: Rows whose streams were refused, and how many of those for want of room.
    disowned: Sequence[int] = ()
    no_room: int = 0
    #: Whether `encoded` was put together from readings, and so is not the batch's `values`.
    from_cells: bool = False
    #: Each observation's time in seconds since 1970, or NaN, if the pacer has read or made them.
    seconds: Floats | None = None
    #: As `DecoderPool.advance` takes it. A row that is 0 or more here only commits decisions.
    spared: Integers | None = None

    @staticmethod
    def naming(names: list[str], table: Slots, like: Placed | None = None) -> "Rows":
        """A row without an observation for each of some admitted streams."""
        slots, count = table.touch(names), len(names)
        assert slots is not None
        batch, empty = Batch([None] * count, names), np.zeros((count, 0), np.int64)
        if like is not None and like.payload >= 0:
            batch.lists = np.full(count, like.payload)
        return Rows(
            batch, names, slots, empty, empty, {}, np.full(count, like.cause if like else 0)
        )

    def __len__(self) -> int:
        return len(self.slots)

    def reason(self, row: int) -> str | None:
        return quote(self.reasons[row], MAX_REASON) if row in self.reasons else None

    def digests(self, observations: Integers) -> list[bytes]:
        """32 bits for each row's time and observation, which is given as words."""
        hashed = np.empty(len(self), np.uint32)
        digest_rows(observations, self.stamps, hashed)
        for row in self.reasons:
            hashed[row] = zlib.crc32(self.batch.content(row).encode())
        return list(hashed.view("V4").tolist())

    def as_batch(self) -> Batch:
        """A batch that checks to the same rows, but for their `run`."""
        batch = replace(self.batch, streams=self.streams, seqs=self.seqs, runs=None)
        batch.rejected = {
            row: Rejection(self.batch.content(row), reason) for row, reason in self.reasons.items()
        }
        for name in "times", "kept":
            if self.disowned and (column := getattr(batch, name)) is not None:
                setattr(batch, name, column := list(column))
                for row in self.disowned:
                    column[row] = None
        return batch

    def part(self, start: int, stop: int) -> "Rows":
        return self.take(range(start, stop))

    def take(self, rows: range | list[int]) -> "Rows":
        """Some rows, without their numbers and runs."""
        if isinstance(rows, range):
            chosen: Any = slice(rows.start, rows.stop)
            streams, rejected = self.streams[chosen], self.rejected(rows.start, rows.stop)
            reasons = {row - rows.start: self.reasons[row] for row in rejected}
        else:
            chosen, streams = np.array(rows), list(map(self.streams.__getitem__, rows))
            places = enumerate(rows if self.reasons else ())
            reasons = {place: self.reasons[row] for place, row in places if row in self.reasons}
        return Rows(
            self.batch.take(rows),
            streams,
            self.slots[chosen],
            self.stamps[chosen],
            self.encoded[chosen],
            reasons,
            self.causes[chosen],
            from_cells=self.from_cells,
            seconds=None if self.seconds is None else self.seconds[chosen],
        )

    def rejected(self, start: int, stop: int) -> list[int]:
        """Those among these rows, in order."""
        if not self.reasons:
            return []
        if len(self.reasons) < stop - start:
            return sorted(row for row in self.reasons if start <= row < stop)
        return [row for row in range(start, stop) if row in self.reasons]

    def placed(self, marker: Marked, row: int) -> Marked:
        """A new marker, as one that this row brought about."""
        marker.cause = self.causes.item(row)
        marker.payload = -1 if self.batch.lists is None else self.batch.lists.item(row)
        return marker


def check(batch: Batch, table: Slots, read: Reading, causes: list[int] | None = None) -> Rows:
    """Gives each row's stream a slot in `table`, and reads its columns."""
    count = len(batch.values)
    for column in batch.times, batch.seqs, batch.runs, batch.arrivals, batch.labels, batch.kept:
        if column is not None and len(column) != count:  # Kernels check no bounds.
            raise ValueError("a batch's columns differ in length")
    given = batch.streams or DEFAULT_STREAM
    streams: list[Any] = given if type(given) is list else [given] * count
    refusals: dict[int, Refusal] = {}
    if (slots := table.touch(streams)) is None:
        streams, refusals = _admitted(streams if given is streams else streams[:1], count, table)
        slots = table.touch(streams)
        assert slots is not None

    encoded, reasons = read(batch)
    origins = np.arange(count) if causes is None else np.array(causes, np.int64)
    rows = Rows(batch, streams, slots, np.empty((count, 0), np.int64), encoded, reasons, origins)
    is_bare = batch.times is batch.seqs is batch.runs is batch.kept is None
    if not is_bare or batch.rejected or refusals:
        _check_fields(rows, refusals)
    return rows


def _check_fields(rows: Rows, refusals: dict[int, Refusal]) -> None:
    """Fills in what new rows have beside their streams and observations."""
    batch, checks = rows.batch, _Checks(rows.batch)
    rows.seqs = None if batch.seqs is None else checks.seqs(batch.seqs)
    rows.runs = None if batch.runs is None else checks.checked(batch.runs, _run_name, memo=True)
    rows.stamps = checks.stamps(rows.seqs, batch.times)
    if batch.kept is not None:
        rows.kept = [each or b"" for each in checks.checked(batch.kept, _kept)]
        rows.stamps = with_kept(rows.stamps, rows.kept)
    for row, refusal in refusals.items():
        checks.reasons[row], rows.stamps[row] = str(refusal), 0
        rows.no_room += type(refusal) is NoRoom
        if rows.seqs:
            rows.seqs[row] = None
        if rows.runs:
            rows.runs[row] = None
    rows.reasons, rows.disowned = rows.reasons | checks.reasons, list(refusals)


def _admitted(given: list[Any], count: int, table: Slots) -> tuple[list[Any], dict[int, Refusal]]:
    """The stream of each of `count` rows. One that is refused sends its rows to the default one."""
    settled: dict[Any, str | Refusal] = {}
    if not set(map(type, given)) <= {str, int, _NONE}:
        # Lists are no keys, and True would pass for 1. A float stands in: it is refused too.
        given = [name if type(name) in (str, int, _NONE) else 0.5 for name in given]
    for name in dict.fromkeys(given):
        try:
            settled[name] = spelling = table.spelling(_stream_name(name))
            table.admit(spelling)
        except Refusal as refusal:
            settled[name] = refusal
            table.admit(DEFAULT_STREAM)
    streams = list(map(settled.__getitem__, given)) * (count // len(given))
    if all(type(name) is str for name in settled.values()):
        return streams, {}
    refusals = {row: name for row, name in enumerate(streams) if isinstance(name, Refusal)}
    return [
        DEFAULT_STREAM if row in refusals else name for row, name in enumerate(streams)
    ], refusals


class _Checks:
    """Checks columns, and gathers the reasons for the rows that they reject."""

    def __init__(self, batch: Batch) -> None:
        self._count = len(batch)
        self.reasons = {row: rejection.reason for row, rejection in batch.rejected.items()}

    def seqs(self, seqs: list[Any]) -> list[int | None]:
        kinds = set(map(type, seqs))
        if kinds == {str} and "".join(seqs).encode(errors="replace").isdigit():
            with contextlib.suppress(ValueError):
                seqs, kinds = list(map(int, seqs)), {int}
        if kinds == {int} and min(seqs) >= 0 and max(seqs) <= MAX_SEQ:
            return list(seqs)
        return self.checked(seqs, _seq)

    def stamps(self, seqs: list[int | None] | None, times: Sequence[Any] | None) -> Stamps:
        if times is None:
            return pack(self._count, seqs, None)
        if set(map(type, times)) <= _TIME_TYPES:
            try:
                return pack(self._count, seqs, _encoder.encode_lines(times))
            except ValueError:  # Too long, or not Unicode.
                pass
        return pack(self._count, seqs, _encoder.encode_lines(self.checked(times, _time)))

    def checked(
        self, column: Sequence[Any], check: Callable[[Any], Any], memo: bool = False
    ) -> list[Any]:
        """The column through `check`, with None in the rows that it rejects."""
        if memo and set(map(type, column)) <= {str, int, _NONE}:
            with contextlib.suppress(Refusal):
                return list(map({value: check(value) for value in set(column)}.__getitem__, column))
        checked = []
        for row, value in enumerate(column):
            try:
                checked.append(check(value))
            except Refusal as error:
                checked.append(None)
                self.reasons.setdefault(row, str(error))
        return checked


def is_one_stream(names: list[str]) -> bool:
    """A quick look for the commonest case. It may say no when the answer is yes."""
    return len(names) > 1 and names[0] is names[-1] and names.count(names[0]) == len(names)


def slots_of(slots: dict[str, int], names: list[str]) -> NDArray[np.int64] | None:
    """None unless all of the names, which may be anything, have slots."""
    try:
        if is_one_stream(names):
            return np.full(len(names), slots[names[0]])
        return np.fromiter(map(slots.__getitem__, names), np.int64, len(names))
    except (KeyError, TypeError):
        return None


def _name(value: Any, what: str) -> str | None:
    if value is None:
        return None
    if type(value) is not str:
        raise Refusal(f"{what} must be text or a whole number")
    if len(value) > MAX_NAME_LENGTH:
        raise Refusal(f"{what} may have at most {MAX_NAME_LENGTH} characters")
    if quote(value, MAX_NAME_LENGTH) != value:
        raise Refusal(f"{what} must be valid Unicode")
    return value or None


def _stream_name(value: Any) -> str:
    return _name(str(value) if type(value) is int else value, "a stream's name") or DEFAULT_STREAM


def stream_of(value: Any) -> str:
    """The stream that gets the records of a message that gives `value` as its stream."""
    try:
        return _stream_name(value)
    except Refusal:
        return DEFAULT_STREAM


def _run_name(value: Any) -> str | None:
    return _name(str(value) if type(value) in (int, float) else value, "run")


def _seq(value: Any) -> int | None:
    if is_missing(value):
        return None
    number = number_in(value.strip()) if type(value) is str else value
    if type(number) is float and number.is_integer():
        number = int(number)
    if type(number) is int and 0 <= number <= MAX_SEQ:
        return number
    raise Refusal(f"seq must be a whole number from 0 to 2^63 - 2, not {quote(value)}")


def _time(value: Any) -> Any:
    if type(value) in _TIME_TYPES:
        with contextlib.suppress(ValueError):
            if len(_encoder.encode(value)) <= MAX_TIME_LENGTH:
                return value
    raise Refusal(f"time must be a number or text, of at most {MAX_TIME_LENGTH} bytes as JSON")


def _kept(fields: dict[str, Any] | None) -> bytes:
    try:
        return kept_text(fields)
    except ValueError:
        raise Refusal(f"the kept fields must be at most {MAX_KEPT_LENGTH} bytes of JSON") from None
