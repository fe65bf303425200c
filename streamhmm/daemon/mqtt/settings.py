"""What a daemon is told about its broker."""

from dataclasses import dataclass, field

from streamhmm.daemon.mqtt.connection import Connection
from streamhmm.daemon.mqtt.topics import Topics


@dataclass(frozen=True)
class MqttSettings:
    connection: Connection
    topics: Topics = field(default_factory=Topics)
    client_id: str | None = None
    posterior_qos: int = 0
    #: The broker's limit, which MQTT 3.1.1 cannot announce.
    max_packet_bytes: int | None = None
    #: How long a filter may bring nothing after subscribing before that is reported.
    silence_seconds: float = 60.0
