"""Everything but the model that decides which records an input gives."""

import msgspec

from streamhmm.base.errors import ModelError

#: Also the last levels of the output topics. "alert" covers `alert_end`.
RECORD_TYPES = ("posterior", "decision", "state", "alert", "gap", "error")
DEFAULT_STREAM = "default"


class Fields(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where a JSON object holds each part of a message, as dotted paths."""

    #: Several paths make a vector. None means "obs", or else the model's features.
    obs: tuple[str, ...] = ()
    stream: str = "stream"
    time: str = "time"
    seq: str = "seq"
    run: str = "run"


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    lag: int = 32
    early: bool = False
    legal_path: bool = False
    confidence: bool = False
    alerts: bool = True
    #: Hold every decision until the flush, and take it from the whole sequence's best path.
    offline: bool = False
    only: tuple[str, ...] = RECORD_TYPES
    #: Values that stand for a missing observation, such as a sensor's "-999".
    missing: tuple[str, ...] = ()
    fields: Fields = Fields()
    max_streams: int = 1_000_000

    def __post_init__(self) -> None:
        for name in self.only:
            if name not in RECORD_TYPES:
                raise ModelError(
                    f"{name!r} is not a type of record: choose from {', '.join(RECORD_TYPES)}"
                )
        if self.max_streams < 1:
            raise ModelError(f"max_streams must be at least 1, not {self.max_streams}")

    def decodes_like(self, other: "Options") -> bool:
        """Whether a sequence begun under these options can continue under the others."""
        names = ("lag", "early", "legal_path", "confidence", "alerts", "offline")
        return all(getattr(self, name) == getattr(other, name) for name in names)
