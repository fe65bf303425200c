"""Turns the engine's records into MQTT messages."""

import hashlib

import msgspec

from streamhmm.daemon.mqtt.outbox import Outgoing
from streamhmm.daemon.settings import Settings
from streamhmm.engine import Records

_ANNOUNCED_LIMIT = 100_000
# For Home Assistant's templates, since a batch is answered with a list.
_LAST_RECORD = "(value_json if value_json is mapping else value_json[-1])"


class Results:
    def __init__(self, settings: Settings) -> None:
        self._topics = settings.topics
        self._posterior_qos = settings.posterior_qos
        self._discovery = settings.topics.discovery
        self._announced: set[str] = set()

    def of(self, records: Records) -> list[Outgoing]:
        topic, qos = self._topics.output, self._posterior_qos
        messages = records.messages()
        outgoing = [
            (topic(stream, kind), payload, qos if kind == "posterior" else 1, kind == "state")
            for stream, kind, payload in messages
        ]
        if self._discovery is None:
            return outgoing
        if len(self._announced) > _ANNOUNCED_LIMIT:
            self._announced.clear()  # Announcing a stream again is harmless.
        new = {stream for stream, kind, _ in messages if kind != "error"} - self._announced
        self._announced |= new
        return [message for stream in sorted(new) for message in self._entities(stream)] + outgoing

    def forget(self, stream: str) -> list[Outgoing]:
        """Clears what the broker retains about a stream."""
        self._announced.discard(stream)
        topics = [self._topics.output(stream, "state")]
        if self._discovery is not None:
            topics += [message[0] for message in self._entities(stream)]
        return [(topic, b"", 1, True) for topic in topics]

    def _entities(self, stream: str) -> list[Outgoing]:
        """Home Assistant's discovery of one device, with the stream's state and its alert."""
        # An id may hold only letters, digits, _ and -, and a name may hold anything.
        digest = hashlib.sha256(self._topics.output(stream, "").encode()).hexdigest()
        device = f"streamhmm_{digest[:16]}"
        entities = {
            ("sensor", "state"): {"value_template": "{{ value_json.state }}"},
            ("binary_sensor", "alert"): {
                "value_template": f"{{{{ {_LAST_RECORD}.type }}}}",
                "payload_on": "alert",
                "payload_off": "alert_end",
                "device_class": "problem",
            },
        }
        messages = []
        for (component, kind), details in entities.items():
            config = {
                "name": kind.capitalize(),
                "unique_id": f"{device}_{kind}",
                "state_topic": self._topics.output(stream, kind),
                "availability_topic": self._topics.status,
                "device": {"identifiers": [device], "name": stream, "model": "streamhmm"},
                **details,
            }
            topic = f"{self._discovery}/{component}/{device}/{kind}/config"
            messages.append((topic, msgspec.json.encode(config), 1, True))
        return messages
