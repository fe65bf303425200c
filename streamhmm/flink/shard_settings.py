"""What Flink keeps for a shard beside its streams: the configuration that they were fed under.

Format 2 is MessagePack with the fields below, by name. Format 1 was a list of `job` and `current`,
and its `job` was the SHA-256 of a `Change` as MessagePack.
"""

import hashlib

import msgspec
from msgspec.structs import asdict

from streamhmm.base.errors import SnapshotError
from streamhmm.engine import Options
from streamhmm.engine.configuration import Configuration, Route
from streamhmm.engine.events import Change

_FORMAT = 2


class ShardSettings(msgspec.Struct):
    #: The `digest` of what the job was started with. A recording may have changed `current` since.
    job: bytes
    current: Change
    format: int = _FORMAT
    #: As the fleet has it, from a recording.
    patient_until: float = 0.0


def digest(settings: Change) -> bytes:
    """Of what they mean, so that neither a new option nor the model's spelling changes it."""
    meanings = list(map(_meaning, Configuration.read(settings).routes))
    return hashlib.sha256(msgspec.json.encode(meanings, order="sorted")).digest()


def _meaning(route: Route) -> object:
    return route.name, route.fingerprints, _chosen(route.options, Options())


def _chosen(options: msgspec.Struct, usual: msgspec.Struct) -> dict[str, object]:
    pairs = {key: (value, getattr(usual, key)) for key, value in asdict(options).items()}
    return {
        key: _chosen(value, default) if isinstance(value, msgspec.Struct) else value
        for key, (value, default) in pairs.items()
        if value != default
    }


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
