"""An observation's `seq` and `time`, packed into a row of words that a decision can take over.

The first word is `seq` + 1, or 0. The rest is `time` as JSON, padded with zeros.
"""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

Stamps = NDArray[np.int64]


def pack(count: int, seqs: list[int | None] | None, times: list[bytes] | None) -> Stamps:
    """`times` is JSON text. Without either column, the rows have no words."""
    words = 0 if times is None else -(-max(map(len, times), default=0) // 8)
    stamps = np.zeros((count, words + (seqs is not None or times is not None)), np.int64)
    if seqs is not None:
        stamps[:, 0] = [-1 if seq is None else seq for seq in seqs] if None in seqs else seqs
        stamps[:, 0] += 1
    if words:
        cells = np.array(times, f"S{8 * words}")
        cells[(cells == b"null") | (cells == b'""')] = b""
        stamps[:, 1:] = cells.view(np.int64).reshape(count, words)
    return stamps


def unpack(stamp: Stamps) -> dict[str, Any]:
    """The fields that a record repeats."""
    fields: dict[str, Any] = {}
    if stamp[:1].any():
        fields["seq"] = int(stamp[0]) - 1
    if stamp[1:].any():
        fields["time"] = msgspec.json.decode(stamp[1:].tobytes().rstrip(b"\0"))
    return fields


def widened(stamps: Stamps, words: int) -> Stamps:
    wide = np.zeros((*stamps.shape[:-1], words), np.int64)
    wide[..., : stamps.shape[-1]] = stamps
    return wide
