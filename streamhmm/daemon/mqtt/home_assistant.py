"""Announces each stream to Home Assistant, as a device with a state and an alert."""

import hashlib

import msgspec

from streamhmm.daemon.mqtt.topics import Topics

_ANNOUNCED_LIMIT = 100_000
# For the templates, since a batch is answered with a list.
_LAST_RECORD = "(value_json if value_json is mapping else value_json[-1])"
_ENTITIES = {
    ("sensor", "state"): {"value_template": "{{ value_json.state }}"},
    ("binary_sensor", "alert"): {
        "value_template": f"{{{{ {_LAST_RECORD}.type }}}}",
        "payload_on": "alert",
        "payload_off": "alert_end",
        "device_class": "problem",
    },
}


class HomeAssistant:
    """Gives discovery messages, as topics and payloads for the broker to retain."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._announced: set[str] = set()

    def announce(self, streams: set[str]) -> list[tuple[str, bytes]]:
        if len(self._announced) > _ANNOUNCED_LIMIT:
            self._announced.clear()  # Announcing a stream again is harmless.
        new = streams - self._announced
        self._announced |= new
        return [message for stream in sorted(new) for message in self._entities(stream)]

    def withdraw(self, stream: str) -> list[tuple[str, bytes]]:
        self._announced.discard(stream)
        return [(topic, b"") for topic, _ in self._entities(stream)]

    def _entities(self, stream: str) -> list[tuple[str, bytes]]:
        # An id may hold only letters, digits, _ and -, and a name may hold anything.
        digest = hashlib.sha256(self._topics.output(stream, "").encode()).hexdigest()
        device = f"streamhmm_{digest[:16]}"
        messages = []
        for (component, kind), details in _ENTITIES.items():
            config = {
                "name": kind.capitalize(),
                "unique_id": f"{device}_{kind}",
                "state_topic": self._topics.output(stream, kind),
                "availability_topic": self._topics.status,
                "device": {"identifiers": [device], "name": stream, "model": "streamhmm"},
                **details,
            }
            topic = f"{self._topics.discovery}/{component}/{device}/{kind}/config"
            messages.append((topic, msgspec.json.encode(config)))
        return messages
