"""What Flink keeps for a shard beside its streams: the model and options that they were fed under.

Format 2 is MessagePack with the fields below, by name. Format 1 was a list of `job` and `current`,
and its `job` was the SHA-256 of a `Change` as MessagePack.
"""

import hashlib

import msgspec

from streamhmm.base.errors import SnapshotError
from streamhmm.engine import Options
from streamhmm.engine.events import Change
from streamhmm.engine.playback import decoding_of

_FORMAT = 2


class ShardSettings(msgspec.Struct):
    #: The `digest` of what the job was started with. A recording may have changed `current` since.
    job: bytes
    current: Change
    format: int = _FORMAT


def digest(settings: Change) -> bytes:
    """Of what they mean, so that neither a new option nor the model's spelling changes it."""
    model, options = decoding_of(settings)
    usual = msgspec.to_builtins(Options())
    chosen = {key: each for key, each in msgspec.to_builtins(options).items() if each != usual[key]}
    return hashlib.sha256(msgspec.json.encode([model.fingerprint, chosen], order="sorted")).digest()


def read_settings(data: bytes, this_job: bytes) -> ShardSettings:
    found = msgspec.msgpack.decode(data)
    if isinstance(found, list):
        job, current = msgspec.convert(found, tuple[bytes, Change])
        # Only a recording parts the two, and its job is continued only by `--resume`.
        unchanged = job == hashlib.sha256(msgspec.msgpack.encode(found[1])).digest()
        return ShardSettings(digest(current) if unchanged else this_job, current, format=1)
    if found["format"] > _FORMAT:
        raise SnapshotError(f"the job was saved in format {found['format']}: upgrade streamhmm")
    return msgspec.convert(found, ShardSettings)
