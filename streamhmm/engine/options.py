"""Everything but the model that decides which records an input gives."""

from typing import Any

import msgspec

from streamhmm.base.errors import ModelError
from streamhmm.decoding.options import DEFAULTS, DecoderOptions
from streamhmm.engine.record_types import RECORD_TYPES, chosen_types

DEFAULT_STREAM = "default"


class Fields(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where a JSON object holds each part of a message, as dotted paths."""

    #: Several paths make a vector. None at all means "obs", or else the model's features.
    obs: tuple[str, ...] = ()
    stream: str = "stream"
    time: str = "time"
    seq: str = "seq"
    run: str = "run"


class Options(DecoderOptions, frozen=True):
    """A decoder's options, and those that concern messages and records."""

    #: Hold every decision until the flush, and take it from the whole sequence's best path.
    offline: bool = False
    only: tuple[str, ...] = RECORD_TYPES
    #: Values that stand for a missing observation, such as a sensor's "-999".
    missing: tuple[str, ...] = ()
    fields: Fields = Fields()
    max_streams: int = 1_000_000

    def __post_init__(self) -> None:
        super().__post_init__()
        msgspec.structs.force_setattr(self, "only", chosen_types(self.only))
        if self.max_streams < 1:
            raise ModelError(f"max_streams must be at least 1, not {self.max_streams}")

    @property
    def for_decoder(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in DEFAULTS}

    def decodes_like(self, other: "Options") -> bool:
        """Whether a sequence begun under these options can continue under the others."""
        return self.for_decoder == other.for_decoder and self.offline == other.offline
