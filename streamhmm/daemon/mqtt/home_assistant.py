"""Announces each stream to Home Assistant, as a device with a state and an alert."""

import hashlib
from collections.abc import Callable

import msgspec

from streamhmm.daemon.mqtt.topics import Topics
from streamhmm.engine import Record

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

    def __init__(self, topics: Topics, output: Callable[[str, str], str]) -> None:
        self._topics = topics
        self._output = output
        self._announced: set[str] = set()

    def announce(self, streams: set[str], events: list[Record]) -> list[tuple[str, bytes]]:
        """The entities of new streams, and the availability of those and of any that changed."""
        if len(self._announced) > _ANNOUNCED_LIMIT:
            self._announced.clear()  # Announcing a stream again is harmless.
        new = sorted(streams - self._announced)
        self._announced.update(new)
        available = dict.fromkeys(new, b"online")
        for event in events:
            if event.get("kind") == "silence":
                available[event["stream"]] = b"offline" if event["type"] == "alert" else b"online"
        messages = [(self._output(name, "availability"), word) for name, word in available.items()]
        return messages + [message for stream in new for message in self._entities(stream)]

    def withdraw(self, stream: str) -> list[str]:
        """The topics to clear."""
        self._announced.discard(stream)
        return [*dict(self._entities(stream)), self._output(stream, "availability")]

    def _entities(self, stream: str) -> list[tuple[str, bytes]]:
        # An id may hold only letters, digits, _ and -, and a name may hold anything.
        digest = hashlib.sha256(self._topics.output(stream, "").encode()).hexdigest()
        device = f"streamhmm_{digest[:16]}"
        # The alert stays available, since it is what says that a stream is silent.
        own = {"state": [self._output(stream, "availability")], "alert": []}
        messages = []
        for (component, kind), details in _ENTITIES.items():
            config = {
                "name": kind.capitalize(),
                "unique_id": f"{device}_{kind}",
                "state_topic": self._output(stream, kind),
                "availability": [{"topic": each} for each in (self._topics.status, *own[kind])],
                "availability_mode": "all",
                "device": {"identifiers": [device], "name": stream, "model": "streamhmm"},
                **details,
            }
            topic = f"{self._topics.discovery}/{component}/{device}/{kind}/config"
            messages.append((topic, msgspec.json.encode(config)))
        return messages
