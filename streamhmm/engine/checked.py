"""A batch with its streams settled, and every column but the observations checked."""

import contextlib
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.base.missing import is_missing
from streamhmm.base.numbers import number_in
from streamhmm.engine import stamps
from streamhmm.engine.batch import Batch, Refusal, quote
from streamhmm.engine.carrying import digest_rows
from streamhmm.engine.limits import MAX_NAME_LENGTH, MAX_REASON, MAX_SEQ, MAX_TIME_LENGTH
from streamhmm.engine.options import DEFAULT_STREAM

_encoder = msgspec.json.Encoder()
_NONE = type(None)
_TIME_TYPES = {str, int, float, _NONE}


class Slots(Protocol):
    def touch(self, names: list[str]) -> NDArray[np.int64] | None: ...

    def admit(self, name: str) -> None: ...


class CheckedBatch:
    """`reasons` says why each rejected row was; such a row may still use up its `seq`."""

    #: The observations, once a model has read them.
    encoded: NDArray[Any]

    def __init__(self, batch: Batch, table: Slots) -> None:
        self.batch = batch
        self.count = len(batch)
        for column in batch.times, batch.seqs, batch.runs:
            if column is not None and len(column) != self.count:  # Kernels check no bounds.
                raise ValueError("a batch's columns differ in length")
        self.reasons = {row: rejection.reason for row, rejection in batch.rejected.items()}
        self.seqs = None if batch.seqs is None else self._seqs(batch.seqs)
        self.runs = None if batch.runs is None else self._checked(batch.runs, _run_name, memo=True)
        self.stamps = self._stamps(batch.times)
        streams = batch.streams or DEFAULT_STREAM
        self.streams: list[Any] = streams if type(streams) is list else [streams] * self.count
        slots = table.touch(self.streams)
        if slots is None:
            self._name_streams(table.admit)
            slots = table.touch(self.streams)
            assert slots is not None
        self.slots = slots
        self.repeats: set[int] = set()
        self.skipped = np.zeros(self.count, np.bool_)

    def settle(self) -> None:
        """Fixes which rows are not decoded, once their numbers have been reviewed."""
        self.skipped[[*self.reasons, *self.repeats]] = True

    def reason(self, row: int) -> str | None:
        return quote(self.reasons[row], MAX_REASON) if row in self.reasons else None

    def digests(self, observations: NDArray[np.int64]) -> list[bytes]:
        """32 bits for each row's time and observation, which is given as words."""
        hashed = np.empty(self.count, np.uint32)
        digest_rows(observations, self.stamps, hashed)
        for row in self.reasons:
            hashed[row] = zlib.crc32(self.batch.content(row).encode())
        return list(hashed.view("V4").tolist())

    def end_of_payload(self, row: int) -> int:
        """The row after the last that came in the same payload."""
        lists = self.batch.lists
        if lists is None or lists[row] < 0:
            return row + 1
        return int(self._payload_ends[self._payload_ends.searchsorted(row, "right")])

    @cached_property
    def _payload_ends(self) -> NDArray[np.intp]:
        assert self.batch.lists is not None
        return np.flatnonzero(np.diff(self.batch.lists, append=-1)) + 1

    def _name_streams(self, admit: Callable[[str], None]) -> None:
        """Settles each row's stream. One that is refused sends its rows to the default one."""
        settled: dict[Any, str | Refusal] = {}
        given = self.streams if type(self.batch.streams) is list else self.streams[:1]
        if not set(map(type, given)) <= {str, int, _NONE}:
            # Lists are no keys, and True would pass for 1. A float stands in: it is refused too.
            given = [name if type(name) in (str, int, _NONE) else 0.5 for name in given]
        for name in dict.fromkeys(given):
            try:
                settled[name] = _stream_name(name)
                admit(str(settled[name]))
            except Refusal as refusal:
                settled[name] = refusal
                admit(DEFAULT_STREAM)
        self.streams = list(map(settled.__getitem__, given)) * (self.count // len(given))
        if Refusal in map(type, settled.values()):
            for row, name in enumerate(self.streams):
                if type(name) is Refusal:
                    self._disown(row, str(name))

    def _disown(self, row: int, reason: str) -> None:
        self.streams[row] = DEFAULT_STREAM
        self.reasons[row] = reason
        self.stamps[row] = 0
        for column in self.seqs, self.runs:
            if column is not None:
                column[row] = None

    def _seqs(self, seqs: list[Any]) -> list[int | None]:
        kinds = set(map(type, seqs))
        if kinds == {str} and "".join(seqs).encode(errors="replace").isdigit():
            with contextlib.suppress(ValueError):
                seqs, kinds = list(map(int, seqs)), {int}
        if kinds == {int} and min(seqs) >= 0 and max(seqs) <= MAX_SEQ:
            return list(seqs)
        return self._checked(seqs, _seq)

    def _stamps(self, times: list[Any] | None) -> stamps.Stamps:
        if times is None:
            return stamps.pack(self.count, self.seqs, None)
        if set(map(type, times)) <= _TIME_TYPES:
            try:
                return stamps.pack(self.count, self.seqs, _encoder.encode_lines(times))
            except ValueError:  # Too long, or not Unicode.
                pass
        return stamps.pack(
            self.count, self.seqs, _encoder.encode_lines(self._checked(times, _time))
        )

    def _checked(
        self, column: list[Any], check: Callable[[Any], Any], memo: bool = False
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
