"""The migration of format 1 streams, whose fields went by position, in these orders."""

from typing import Any

import msgspec

_STREAM = "epoch n gone last_state numbering decoder stamps stamp_words"
_NUMBERING = "next run digests gaps held"
_HELD = "seq digest message content reason"


def migrate(contents: bytes) -> dict[str, Any]:
    """The fields of a `SavedStream`."""
    stream = _named(_STREAM, msgspec.msgpack.decode(contents))
    if stream["numbering"] is not None:
        numbering = stream["numbering"] = _named(_NUMBERING, stream["numbering"])
        numbering["last"] = (numbering["next"] or 0) - 1
        held = [_named(_HELD, each) for each in numbering.pop("held") or ()]
        for each in held:
            each.update(digest=each["digest"].to_bytes(4, "little"), place=each["seq"], repeat=True)
        numbering["suspects"] = {each["seq"]: each for each in held}
    return stream


def _named(names: str, values: Any) -> dict[str, Any]:
    return dict(zip(names.split(), values, strict=True))
