"""The bytes in which one stream's state is stored, or moved to another engine.

"SHS", the format in one byte, a `SavedStream` as a MessagePack map, and a CRC-32 of all that.
A field that is absent has its default, so one can be added.
"""

import zlib
from typing import Annotated

import msgspec

from streamhmm.base.errors import SnapshotError
from streamhmm.engine import format_1
from streamhmm.engine.block import Record
from streamhmm.engine.clocks import SavedClock
from streamhmm.engine.limits import MAX_STAMP_WORDS
from streamhmm.engine.numbering import Numbering

_MAGIC = b"SHS"
_FORMAT = 2
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_StampText = Annotated[bytes, msgspec.Meta(max_length=8 * MAX_STAMP_WORDS)]


class SavedStretch(msgspec.Struct):
    """The latest run of equal decisions. `began` is in seconds since 1970, or NaN."""

    state: _Count
    first: _Count
    length: _Count
    began: float
    #: The stamps of its first and its last decision.
    stamps: tuple[_StampText, _StampText]


class SavedStream(msgspec.Struct, omit_defaults=True):
    """After a final flush, the state suits any model."""

    epoch: _Count = 0
    # Short keys, because these are kept for ever, for every stream that was ever forgotten.
    errors: _Count = msgspec.field(default=0, name="n")
    forgotten: bool = msgspec.field(default=False, name="gone")
    #: The state of this epoch's latest decision.
    last_state: Annotated[int, msgspec.Meta(ge=-1, le=2**31)] = -1
    numbering: Numbering | None = None
    #: A decoder's snapshot, which has a format of its own.
    decoder: bytes = b""
    #: Those of the latest observations, oldest first, each of `stamp_words` words: see `stamps`.
    stamps: bytes = b""
    stamp_words: Annotated[int, msgspec.Meta(ge=0, le=MAX_STAMP_WORDS)] = 0
    #: The time, as JSON, of each `t` at which a later alert may be said to have begun.
    onsets: dict[int, _StampText] = {}
    #: The record that opened each episode which the stream is in, by the end of its `id`. That
    #: field, `type` and `stream` may be left out.
    alerts: dict[str, Record] = {}
    stretch: SavedStretch | None = None
    clock: SavedClock | None = None
    #: By the clock: when `clock` is next due, and when the latest message arrived.
    due: float | None = None
    seen: float | None = None
    #: Which of several routes it belongs to. One engine ignores it.
    route: str = ""

    def __post_init__(self) -> None:
        if self.stamps and (not self.stamp_words or len(self.stamps) % (8 * self.stamp_words)):
            raise ValueError("a time is cut off")

    @property
    def mid_sequence(self) -> bool:
        """Whether a final flush would do anything."""
        running = self.clock is not None and self.clock.running
        return bool(self.decoder or running or (self.numbering and self.numbering.pending))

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
            if data[3] == 1:
                return msgspec.convert(format_1.migrate(data[4:-4]), SavedStream)
            return _decoder.decode(data[4:-4])
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise SnapshotError(f"the stream's saved state is damaged: {error}") from None


_encoder = msgspec.msgpack.Encoder()
_decoder = msgspec.msgpack.Decoder(SavedStream)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def with_open_alert(data: bytes, record: Record) -> bytes:
    """For format 1, whose store kept that record apart from the stream."""
    return msgspec.structs.replace(
        SavedStream.from_bytes(data), alerts={"departure": record}
    ).to_bytes()
