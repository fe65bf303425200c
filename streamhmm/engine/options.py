"""Everything but the model that decides which records an input gives."""

from typing import Any

import msgspec

from streamhmm.base.errors import ModelError
from streamhmm.decoding.options import DEFAULTS, DecoderOptions
from streamhmm.engine.record_types import USUAL_TYPES, chosen_types

DEFAULT_STREAM = "default"
#: What the commands give as `Options.reorder`.
USUAL_REORDER = 1.0
FORMAT_1_OPTIONS = {"keep_evidence": False, "plain_names": False}
_LONGEST = 3660 * 86_400
_RECORD_KEYS = {
    *("type", "stream", "epoch", "t", "seq", "time", "obs", "wild", "posterior", "log_likelihood"),
    *("state", "state_index", "certain", "revises", "confidence", "n", "file", "line", "input"),
    *("reason", "kind", "id", "since", "since_time", "evidence", "until", "until_time", "summary"),
    *("acknowledged", "peak_evidence"),
}


class Fields(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where a JSON object holds each part of a message, as dotted paths."""

    #: Several paths make a vector. None at all means "obs", or else the model's features.
    obs: tuple[str, ...] = ()
    stream: str = "stream"
    time: str = "time"
    seq: str = "seq"
    run: str = "run"
    #: Where a message that holds one reading names its feature.
    feature: str | None = None
    #: The feature that each path of `obs` holds, if they are not in the model's order.
    names: tuple[str, ...] = ()
    #: Whether `stream` was asked for, and so adds to the name that a topic gives.
    stream_given: bool = False
    #: Fields of a message that its records repeat.
    keep: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if taken := sorted(_RECORD_KEYS.intersection(self.keep)):
            raise ModelError(
                f"the field {taken[0]!r} cannot be kept: records have one of their own"
            )


class Options(DecoderOptions, frozen=True):
    """A decoder's options, and those that concern messages and records.

    Durations are in seconds. Stored options that lack a field take it from `FORMAT_1_OPTIONS`, or
    else its default, under which they go on as they did.
    """

    #: Hold every decision until the flush, and take it from the whole sequence's best path.
    offline: bool = False
    only: tuple[str, ...] = USUAL_TYPES
    #: Values that stand for a missing observation, such as a sensor's "-999".
    missing: tuple[str, ...] = ()
    fields: Fields = Fields()
    max_streams: int = 1_000_000
    #: How long messages wait for a missing number. Without a clock, any wait is one by count.
    reorder: float = 0.0
    #: A decision is committed at the latest this long after its observation.
    max_delay: float | None = None
    #: A stream that gets no message for this long is forgotten.
    expire: float | None = None
    time_format: str | None = None
    timezone: str | None = None
    #: Whether a message with none of the model's fields is only counted, and is no error.
    pass_over: bool = False
    #: Whether an alert's evidence outlasts an epoch.
    keep_evidence: bool = True
    #: Whether names that look alike are one stream.
    plain_names: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        msgspec.structs.force_setattr(self, "only", chosen_types(self.only))
        if self.max_streams < 1:
            raise ModelError(f"max_streams must be at least 1, not {self.max_streams}")
        for name in "reorder", "max_delay", "expire":
            if not 0 <= (seconds := getattr(self, name) or 0) <= _LONGEST:
                raise ModelError(f"{name} must be from 0 seconds to ten years, not {seconds}")
        if self.offline and self.max_delay is not None:
            raise ModelError("offline decisions wait for a sequence's end: leave out max_delay")

    @property
    def for_decoder(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in DEFAULTS}

    def decodes_like(self, other: "Options") -> bool:
        """Whether a sequence begun under these options can continue under the others."""
        names = *DEFAULTS, "offline", "max_delay"
        return all(getattr(self, name) == getattr(other, name) for name in names)
