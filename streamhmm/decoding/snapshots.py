"""A stream's working state as versioned bytes.

Little-endian: a header, the stream's words as the kernels hold them, and a CRC-32 of both.
"""

import struct
import zlib

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import SnapshotError
from streamhmm.decoding.compiled import CompiledDecoder
from streamhmm.kernels import belief, stream, watch
from streamhmm.kernels.trellis import trellis_size
from streamhmm.model import HMM

FORMAT = 1
_MAGIC = b"SHMS"
# Magic, format, the model's fingerprint, lag, early, legal_path, confidence, alerts.
_HEADER = struct.Struct("<4sI16sI4?")
_CHECKSUM_BYTES = 4
_DAMAGED = "the snapshot is damaged"


def pack(plan: CompiledDecoder, words: Floats) -> bytes:
    body = _HEADER.pack(_MAGIC, FORMAT, plan.model.fingerprint, *plan.options) + words.tobytes()
    return body + zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "little")


def read_options(model: HMM, data: bytes) -> tuple[int, bool, bool, bool, bool]:
    if len(data) < _HEADER.size + _CHECKSUM_BYTES or data[: len(_MAGIC)] != _MAGIC:
        raise SnapshotError("this is not a decoder's snapshot")
    _, version, fingerprint, lag, early, legal_path, confidence, alerts = _HEADER.unpack_from(data)
    if version > FORMAT:
        raise SnapshotError(f"the snapshot has format {version}: upgrade streamhmm to open it")
    if zlib.crc32(data[:-_CHECKSUM_BYTES]) != int.from_bytes(data[-_CHECKSUM_BYTES:], "little"):
        raise SnapshotError(_DAMAGED)
    if fingerprint != model.fingerprint:
        raise SnapshotError("the snapshot was taken with another model")
    return lag, early, legal_path, confidence, alerts


def unpack(plan: CompiledDecoder, data: bytes) -> Floats:
    if read_options(plan.model, data) != plan.options:
        raise SnapshotError("the snapshot was taken with another lag or other options")
    if len(data) != _HEADER.size + 8 * plan.words + _CHECKSUM_BYTES:
        raise SnapshotError(_DAMAGED)
    words = np.frombuffer(data, np.float64, plan.words, _HEADER.size)
    if not _is_sound(plan, words):
        raise SnapshotError(_DAMAGED)
    return words


def _is_sound(plan: CompiledDecoder, words: Floats) -> bool:
    """Kernels check no bounds, so everything that they index with is checked here."""
    count, decided, next_slot = words[: stream.LAST_STATE].view(np.int64).tolist()
    if count == 0:
        return not words.view(np.int64).any()
    n_states, padded, ring = plan.model.n_states, plan.inference.padded, plan.lag + 1
    pending = count - decided
    sound = (
        0 <= decided <= count < 1 << 62
        and (pending <= plan.lag if plan.early else pending == min(count, plan.lag))
        and next_slot == count % ring
        and words[plan.belief][belief.FORM] in (belief.NARROW, belief.WIDE)
    )
    if plan.watch:
        header = words[plan.watched][: watch.HEADER].tolist()
        since = words[plan.watched][watch.HEADER :].reshape(5, -1)[watch.SINCE]
        sound = sound and 0 <= header[watch.LEADER] < plan.watch.lanes
        sound = sound and all(
            0 <= t <= count for t in (header[watch.EPISODE_SINCE], *since.tolist())
        )
    for start in plan.trellises:
        scores = words[start + 1 : start + 1 + padded]
        maps = words[start + 1 + padded : start + trellis_size(padded, ring)].view(np.uint16)
        sound = sound and -np.inf < scores.max() < np.inf and maps.max() < n_states
        sound = sound and (padded == n_states or scores[n_states:].max() == -np.inf)
    return bool(sound)
