"""A hash of a model's parameters themselves, however a file may spell them."""

import hashlib
from typing import Any

import msgspec
import numpy as np

#: Snapshots hold fingerprints, so whatever changes one needs a new version and a migration.
_VERSION = 2


def fingerprint_of(parts: dict[str, Any]) -> bytes:
    """Of named arrays and plain values, in any order.

    A part that is None is left out, so a new setting that a model does not use changes nothing.
    """
    named = [(name, _plain(value)) for name, value in sorted(parts.items()) if value is not None]
    return hashlib.sha256(msgspec.msgpack.encode([_VERSION, named])).digest()[:16]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.astype("<f8", copy=False).tobytes()
    return value
