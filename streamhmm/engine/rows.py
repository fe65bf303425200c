"""A batch made ready for decoding: every column checked, and the observations encoded."""

import contextlib
import hashlib
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.engine import stamps
from streamhmm.engine.batch import Batch, Refusal, mask_missing, quote
from streamhmm.engine.limits import MAX_NAME_LENGTH, MAX_REASON, MAX_SEQ, MAX_TIME_LENGTH
from streamhmm.engine.options import DEFAULT_STREAM
from streamhmm.engine.streams import StreamTable
from streamhmm.model import Emission

_encoder = msgspec.json.Encoder()
_NONE = type(None)


class Rows:
    """`reasons` says why each rejected row was; such a row may still use up its `seq`."""

    def __init__(self, batch: Batch, reader: "RowReader", table: StreamTable) -> None:
        self.batch = batch
        self.count = len(batch)
        self.reasons = {row: rejection.reason for row, rejection in batch.rejected.items()}
        self.seqs: list[int | None] | None = None
        self.runs: list[str | None] | None = None
        times = None
        if batch.seqs is not None:
            self.seqs = self._seqs(batch.seqs)
        if batch.runs is not None:
            self.runs = self._checked(batch.runs, _run_name, memo=True)
        if batch.times is not None:
            times = self._times(batch.times)
        self.stamps = stamps.pack(self.count, self.seqs, times)
        self.encoded, unreadable = reader.encode(batch)
        if unreadable:
            self.reasons = unreadable | self.reasons
        streams = batch.streams or DEFAULT_STREAM
        self.streams: list[Any] = streams if type(streams) is list else [streams] * self.count
        slots = table.touch(self.streams)
        if slots is None:
            self._name_streams(table.admit)
            slots = table.touch(self.streams)
            assert slots is not None
        self.slots = slots
        self.repeats: set[int] = set()
        self.skipped: NDArray[np.bool_] | None = None

    def settle(self) -> None:
        """Fixes which rows are not decoded, once their numbers have been reviewed."""
        if self.reasons or self.repeats:
            self.skipped = np.zeros(self.count, np.bool_)
            self.skipped[[*self.reasons, *self.repeats]] = True

    def reason(self, row: int) -> str | None:
        return quote(self.reasons[row], MAX_REASON) if row in self.reasons else None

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
        given = self.streams
        if not set(map(type, given)) <= {str, _NONE}:
            given = [
                str(name) if type(name) is int else name if type(name) in (str, _NONE) else False
                for name in given
            ]
        for name in dict.fromkeys(given):
            try:
                settled[name] = _name(name, "a stream's name") or DEFAULT_STREAM
                admit(str(settled[name]))
            except Refusal as refusal:
                settled[name] = refusal
                admit(DEFAULT_STREAM)
        self.streams = list(map(settled.__getitem__, given))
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
        if kinds == {str} and "".join(seqs).isdecimal():
            with contextlib.suppress(ValueError):
                seqs, kinds = list(map(int, seqs)), {int}
        if kinds == {int} and min(seqs) >= 0 and max(seqs) <= MAX_SEQ:
            return list(seqs)
        return self._checked(seqs, _seq)

    def _times(self, times: list[Any]) -> list[bytes]:
        if set(map(type, times)) <= {str, int, float, _NONE}:
            with contextlib.suppress(UnicodeError):
                texts = _encoder.encode_lines(times).splitlines()
                if max(map(len, texts)) <= MAX_TIME_LENGTH:
                    return texts
        return [text or b"" for text in self._checked(times, _time)]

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


class RowReader:
    """The part of reading rows that depends on the model."""

    def __init__(self, emission: Emission, missing: tuple[str, ...]) -> None:
        self._emission = emission
        self._missing = missing

    def encode(self, batch: Batch) -> tuple[NDArray[Any], dict[int, str]]:
        return self._emission.encode_leniently(mask_missing(batch.values, self._missing))

    def digests(self, rows: Rows) -> list[int]:
        """32 bits for each row's observation and time, the same however they were spelt."""
        words = (
            rows.encoded.view(np.uint32)
            if self._emission.width
            else self._symbol_digests[rows.encoded]
        )
        time = rows.stamps[:, 1:].view(np.uint32)
        sums = (
            words @ self._multipliers[MAX_TIME_LENGTH:] + time @ self._multipliers[: time.shape[1]]
        )
        digests: list[int] = (sums >> np.uint64(32)).tolist()
        for row in rows.reasons:
            digests[row] = zlib.crc32(rows.batch.content(row).encode())
        return digests

    @cached_property
    def _symbol_digests(self) -> NDArray[np.uint32]:
        """Of the symbols, not their indices, so that a repeat is known after a model change."""
        codes = np.arange(self._emission.table.shape[1] + 1, dtype=np.int32)  # type: ignore[attr-defined]
        texts = _encoder.encode_lines(self._emission.present(codes)).splitlines()
        return np.array([[zlib.crc32(text)] for text in texts], np.uint32)

    @cached_property
    def _multipliers(self) -> NDArray[np.uint64]:
        """For multiply-shift hashing. Saved streams depend on these values."""
        count = MAX_TIME_LENGTH + max(1, 2 * self._emission.width)
        return np.frombuffer(hashlib.shake_128(b"streamhmm").digest(8 * count), np.uint64)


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


def _run_name(value: Any) -> str | None:
    return _name(str(value) if type(value) in (int, float) else value, "run")


def _seq(value: Any) -> int | None:
    number = value
    if type(value) is str:
        if not value.strip():
            return None
        with contextlib.suppress(ValueError):
            number = int(value) if value.strip().isdecimal() else float(value)
    if type(number) is float and number.is_integer():
        number = int(number)
    if number is None or (type(number) is int and 0 <= number <= MAX_SEQ):
        return number
    raise Refusal(f"seq must be a whole number from 0 to 2^63 - 2, not {quote(value)}")


def _time(value: Any) -> bytes:
    if type(value) in (str, int, float, _NONE):
        with contextlib.suppress(UnicodeError):
            text = _encoder.encode(value)
            if len(text) <= MAX_TIME_LENGTH:
                return text
    raise Refusal(f"time must be a number or text, of at most {MAX_TIME_LENGTH} bytes as JSON")
