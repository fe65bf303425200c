"""Everything that a daemon is told when it starts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from streamhmm.daemon.mqtt.connection import Connection
from streamhmm.daemon.mqtt.topics import Topics
from streamhmm.engine import Options
from streamhmm.model import HMM


@dataclass(frozen=True)
class Settings:
    #: Gives the model and the engine's options, at the start and again at each reload.
    load: Callable[[], tuple[HMM, Options]]
    connection: Connection
    state: Path
    topics: Topics = field(default_factory=Topics)
    client_id: str | None = None
    posterior_qos: int = 0
    #: The broker's limit, which MQTT 3.1.1 cannot announce.
    max_packet_bytes: int | None = None
    http: tuple[str, int] | None = None
    record: Path | None = None
    record_bytes: int = 256 << 20
    record_keep: int | None = None
    #: For the streams in memory. The rest wait in the store.
    memory_bytes: int = 64 << 20
    idle_seconds: float = 600.0
    silence_seconds: float = 60.0
