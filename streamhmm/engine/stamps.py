"""What an observation's records repeat, packed into words that a decision can take over.

The first word is `seq` + 1, or 0. The rest is text, padded with zeros: `time` as JSON, then each
kept field as a record has it, behind its comma.
"""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats
from streamhmm.base.times import TimeGrammar, seconds
from streamhmm.engine.limits import MAX_KEPT_LENGTH, MAX_TIME_LENGTH
from streamhmm.engine.splicing import SEQ_BYTES, stamp_times
from streamhmm.kernels.text import padded

Stamps = NDArray[np.int64]


def pack(count: int, seqs: list[int | None] | None, times: bytes | None) -> Stamps:
    """`times` is a line of JSON for each row. Without either column, the rows have no words.

    Raises `ValueError` if a time is past the limit.
    """
    if times is None:
        stamps = np.zeros((count, int(seqs is not None)), np.int64)
    else:
        text = padded(times)
        room, longest = -1, len(times) // count - 1  # The mean is right for most logs.
        while longest > room:
            if longest > MAX_TIME_LENGTH:
                raise ValueError("a time is too long")
            room = -(-longest // 8) * 8
            stamps = np.zeros((count, 1 + room // 8), np.int64)
            longest = stamp_times(text, stamps)
    if seqs is not None:
        stamps[:, 0] = [0 if seq is None else seq + 1 for seq in seqs]
    return stamps


def of_texts(texts: NDArray[np.bytes_]) -> Stamps:
    """Stamps without `seq`, from times as ASCII that needs no escaping."""
    size = texts.itemsize
    stamped = np.zeros((len(texts), SEQ_BYTES + -(-(size + 2) // 8) * 8), np.uint8)
    stamped[:, SEQ_BYTES + 1 :][:, :size] = texts.view(np.uint8).reshape(-1, size)
    stamped[:, SEQ_BYTES] = ord('"')
    stamped[np.arange(len(texts)), SEQ_BYTES + 1 + np.strings.str_len(texts)] = ord('"')
    return stamped.view(np.int64)


def with_kept(stamps: Stamps, kept: list[bytes]) -> Stamps:
    """`kept` holds each row's fields as a stamp has them."""
    if not any(kept):
        return stamps
    stamps = widened(stamps, max(stamps.shape[1], 2))
    times = np.ascontiguousarray(stamps[:, 1:]).view(f"S{8 * (stamps.shape[1] - 1)}").ravel()
    texts = np.strings.add(times, np.array(kept))
    words = -(-int(np.strings.str_len(texts).max()) // 8)
    return np.hstack(
        [stamps[:, :1], texts.astype(f"S{8 * words}").view(np.int64).reshape(-1, words)]
    )


def kept_text(fields: dict[str, Any] | None) -> bytes:
    """Raises `ValueError` if they are past the limit, or not Unicode."""
    given = {name: value for name, value in (fields or {}).items() if value is not None}
    text = b"," + msgspec.json.encode(given)[1:-1] if given else b""
    if len(text) > MAX_KEPT_LENGTH:
        raise ValueError("the kept fields are too long")
    return text


def has_time(stamp: Stamps) -> bool:
    return len(stamp) > 1 and stamp.item(1) & 0xFF not in (0, ord(","))


class _Timed(msgspec.Struct, gc=False):
    time: Any


def times_of(stamps: Stamps) -> list[Any]:
    """Each row's `time` as it was sent, or None."""
    if stamps.shape[1] < 2 or not len(stamps):
        return [None] * len(stamps)
    texts = np.ascontiguousarray(stamps[:, 1:]).view(f"S{8 * (stamps.shape[1] - 1)}").ravel()
    parts = texts.tolist()
    for row in np.flatnonzero(np.isin(stamps[:, 1] & 0xFF, (0, ord(",")))).tolist():
        parts[row] = b"null"
    listed = b'[{"time":%s}]' % b'},{"time":'.join(parts)
    return [each.time for each in msgspec.json.decode(listed, type=list[_Timed])]


def made_seconds(time: Any) -> float | None:
    """Of a time that the engine made, which is ISO in UTC whatever the input's format."""
    return seconds(time) if str(time).endswith("Z") else None


def seconds_of(stamps: Stamps, grammar: TimeGrammar) -> Floats:
    """Each row's time, or NaN."""
    read, unread = grammar.column(times := times_of(stamps))
    read[list(unread)] = np.array([made_seconds(times[row]) for row in unread], float)
    return read


def unpack(stamp: Stamps) -> dict[str, Any]:
    """The fields that a record repeats."""
    fields: dict[str, Any] = {}
    if stamp[:1].any():
        fields["seq"] = int(stamp[0]) - 1
    if stamp[1:].any():
        text = stamp[1:].tobytes().rstrip(b"\0")
        fields |= msgspec.json.decode(
            b"{%s}" % (b'"time":' + text if has_time(stamp) else text[1:])
        )
    return fields


def widened(stamps: Stamps, words: int) -> Stamps:
    return np.pad(stamps, [(0, 0)] * (stamps.ndim - 1) + [(0, words - stamps.shape[-1])])
