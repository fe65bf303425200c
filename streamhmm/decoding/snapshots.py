"""A stream's state as it is stored: by name and meaning, with nothing of the kernels' layout.

The bytes are "SHMS", the format as a little-endian uint32, a `Snapshot` as a MessagePack map, and a
CRC-32 of all that. An array is its little-endian bytes, row by row, over the model's real states:
float64, unless it says otherwise. A field that is absent has its default, so one can be added.
"""

import functools
import zlib
from typing import Annotated, Any

import msgspec
import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import SnapshotError

FORMAT = 2
DAMAGED = "the snapshot is damaged"
_MAGIC = b"SHMS"
_MOST_NAME_BYTES = 1 << 26
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_Time = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]


class Survivors(msgspec.Struct):
    """The best path into each state."""

    #: Its log-probability, less an offset that all share.
    scores: bytes
    #: For each undecided observation, oldest first, each state's best predecessor (`state_type`).
    back: bytes


class Episode(msgspec.Struct):
    """Times are negative if they lie before this sequence."""

    since: _Time
    evidence: float
    #: The rival whose loss of evidence will end it, and the one that describes it.
    leader: str
    speaker: str = "model"
    #: The code of the symbol at which it opened.
    subject: _Count = 0
    #: The speaker's `seen` and `weight` over the whole episode.
    seen: float = 0.0
    weight: float = 0.0
    #: When the evidence last peaked, and the mean of the speaker's statistic until then.
    until: _Time = 0
    mean: float = 0.0
    #: The greatest evidence since it opened.
    peak: float = 0.0


class Evidence(msgspec.Struct, omit_defaults=True):
    """What has been seen against the alert's baseline. A rival that is not named starts afresh."""

    #: Their names, with spaces between, through zlib.
    rivals: bytes
    #: For each, the Shiryaev-Roberts sum times its share, and `count` less its likeliest change
    #: point's `t`.
    summed: bytes
    ages: list[_Count]
    #: A bit for each, highest first: whether it has gained since that point. One that has not
    #: starts again at the next observation, and is left out of the next three arrays.
    gaining: bytes
    #: The likelihood ratio since then, the weighted sum of its statistic, and the weights' sum.
    best: bytes
    seen: bytes
    weight: bytes
    episode: Episode | None = None
    #: The probabilities of the baseline's states, if they are several but not all.
    normal: bytes = b""
    #: For each calibrated band: its level, readings so far, last reading, and repeats of that.
    levels: bytes = b""
    #: Codes + 1: the last three symbols, a spare, and what last followed each of 32 hashes of
    #: three and of up to 64 symbols. They are only guesses, so any values keep the budget.
    followers: list[Annotated[int, msgspec.Meta(ge=0, le=65_535)]] = []

    @staticmethod
    def of(names: tuple[str, ...], count: int, vectors: Floats) -> "Evidence":
        """From `summed`, `best`, the change point, `seen` and `weight`, each for every rival."""
        summed, best, since, seen, weight = vectors
        gaining, ages = best > 1.0, (count - since.astype(np.int64)).tolist()
        gains = best[gaining].tobytes(), seen[gaining].tobytes(), weight[gaining].tobytes()
        bits = np.packbits(gaining).tobytes()
        return Evidence(_packed(names), summed.tobytes(), ages, bits, *gains)

    def unpacked(self, count: int) -> tuple[tuple[str, ...], Floats]:
        """The names and the vectors that `of` was given. ValueError if the parts do not fit."""
        names = _names(self.rivals)
        vectors = np.zeros((5, len(names)))
        gaining = np.unpackbits(np.frombuffer(self.gaining, np.uint8), count=len(names)).view(bool)
        vectors[0], vectors[2] = np.frombuffer(self.summed), count - np.array(self.ages)
        for row, gains in (1, self.best), (3, self.seen), (4, self.weight):
            vectors[row][gaining] = np.frombuffer(gains)
        return names, vectors


@functools.lru_cache(maxsize=1024)
def _packed(names: tuple[str, ...]) -> bytes:
    return zlib.compress(" ".join(names).encode())


@functools.lru_cache(maxsize=64)
def _names(packed: bytes) -> tuple[str, ...]:
    try:
        return tuple(zlib.decompressobj().decompress(packed, _MOST_NAME_BYTES).decode().split())
    except zlib.error as error:
        raise ValueError from error


def state_type(n_states: int) -> str:
    return "u1" if n_states <= 256 else "<u2"


class Pending(msgspec.Struct):
    """What `confidence` needs of each undecided observation, oldest first."""

    #: The filter then, as in `Snapshot` but for a common factor.
    weights: bytes
    exponents: bytes
    #: Each state's likelihood, and its log, but for a common factor.
    likelihoods: bytes
    log_likelihoods: bytes
    #: If they depend on inputs, the probability of each of the model's edges at that step.
    transitions: bytes = b""


class Snapshot(msgspec.Struct, omit_defaults=True):
    #: The model's fingerprint.
    model: bytes
    #: Without those that are off by default, and off.
    options: dict[str, Any]
    #: How many observations the sequence has, how many are decided, and the last decision.
    count: _Count = 0
    decided: _Count = 0
    last_state: _Count = 0
    #: No legal path survived, so the next decision revises.
    restarted: bool = False
    #: P(a state, the observations) is its weight * 2**(its exponent + scale). No exponents means 0.
    weights: bytes = b""
    exponents: bytes = b""
    scale: float = 0.0
    #: The sum of weight * 2**exponent, rounded as it was.
    total: float = 0.0
    #: Of all paths and, under `legal_path`, of those through every decision so far.
    survivors: list[Survivors] = []
    evidence: Evidence | None = None
    pending: Pending | None = None
    #: The encoded observations that autoregression remembers, newest first.
    past: bytes = b""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Snapshot).decode


def pack(snapshot: Snapshot) -> bytes:
    body = _MAGIC + FORMAT.to_bytes(4, "little") + _encode(snapshot)
    return body + zlib.crc32(body).to_bytes(4, "little")


def unseal(data: bytes) -> tuple[int, bytes]:
    """The format and the contents of a snapshot that is whole."""
    if len(data) < 12 or data[:4] != _MAGIC:
        raise SnapshotError("this is not a decoder's snapshot")
    if (version := int.from_bytes(data[4:8], "little")) > FORMAT:
        raise SnapshotError(f"the snapshot has format {version}: upgrade streamhmm to open it")
    if zlib.crc32(data[:-4]) != int.from_bytes(data[-4:], "little"):
        raise SnapshotError(DAMAGED)
    return version, data[8:-4]


def parse(contents: bytes) -> Snapshot:
    try:
        return _decode(contents)
    except (ValueError, RecursionError):
        raise SnapshotError(DAMAGED) from None
