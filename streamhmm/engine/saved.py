"""The bytes in which one stream's state is stored, or moved to another engine."""

import zlib
from array import array
from typing import Annotated

import msgspec

from streamhmm.base.errors import SnapshotError
from streamhmm.engine.limits import MAX_SEQ, MAX_TIME_LENGTH, SEQ_WINDOW
from streamhmm.engine.numbering import Held, Numbering

_MAGIC = b"SHS"
_FORMAT = 1
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_Seq = Annotated[int, msgspec.Meta(ge=0, le=MAX_SEQ + 1)]


class SavedNumbering(msgspec.Struct, array_like=True):
    next: _Seq | None
    run: str | None
    digests: bytes
    gaps: tuple[tuple[_Seq, _Seq], ...]
    held: list[Held] | None

    @classmethod
    def of(cls, numbering: Numbering | None) -> "SavedNumbering | None":
        if numbering is None or (numbering.next is None and numbering.run is None):
            return None
        digests = numbering.digests[-SEQ_WINDOW:].tobytes()
        return cls(numbering.next, numbering.run, digests, numbering.gaps, numbering.held)

    def revive(self) -> Numbering:
        numbering = Numbering()
        numbering.next, numbering.run = self.next, self.run
        numbering.digests = array("I", self.digests)
        numbering.gaps, numbering.held = self.gaps, self.held
        return numbering

    def __post_init__(self) -> None:
        if len(self.digests) % 4:
            raise ValueError("a digest is cut off")


class SavedStream(msgspec.Struct, array_like=True):
    """Between sequences, `decoder` is empty and the state suits any model."""

    epoch: _Count = 0
    errors: _Count = 0
    forgotten: bool = False
    last_state: Annotated[int, msgspec.Meta(ge=-1, le=2**31)] = -1
    numbering: SavedNumbering | None = None
    decoder: bytes = b""
    #: Those of the latest observations, oldest first, each of `stamp_words` words.
    stamps: bytes = b""
    stamp_words: Annotated[int, msgspec.Meta(ge=0, le=1 + MAX_TIME_LENGTH // 8)] = 0

    def __post_init__(self) -> None:
        if self.stamps and (not self.stamp_words or len(self.stamps) % (8 * self.stamp_words)):
            raise ValueError("a time is cut off")

    def to_bytes(self) -> bytes:
        data = _MAGIC + bytes([_FORMAT]) + _encoder.encode(self)
        return data + _checksum(data)

    @staticmethod
    def from_bytes(data: bytes) -> "SavedStream":
        if len(data) < 8 or data[:3] != _MAGIC:
            raise SnapshotError("this is not the saved state of a stream")
        if data[3] > _FORMAT:
            raise SnapshotError(
                f"the stream was saved in format {data[3]}, and this version reads up to "
                f"{_FORMAT}: upgrade streamhmm"
            )
        if data[-4:] != _checksum(data[:-4]):
            raise SnapshotError("the stream's saved state is damaged: its checksum is wrong")
        try:
            return _decoder.decode(data[4:-4])
        except (ValueError, RecursionError) as error:
            raise SnapshotError(f"the stream's saved state is damaged: {error}") from None


_encoder = msgspec.msgpack.Encoder()
_decoder = msgspec.msgpack.Decoder(SavedStream)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def is_forgotten(data: bytes) -> bool:
    """Whether an exported stream is only what `forget` leaves: its counters."""
    return SavedStream.from_bytes(data).forgotten
