"""Announces each stream to Home Assistant, as a device with a state and an alert."""

import hashlib
from collections.abc import Callable

import msgspec

from streamhmm.daemon.mqtt.topics import Topics

_ANNOUNCED_LIMIT = 100_000


class HomeAssistant:
    """Its entities read only retained topics, since it shows any other as unknown on a start."""

    def __init__(self, topics: Topics, output: Callable[[str, str], str]) -> None:
        self._topics = topics
        self._output = output
        self._announced: set[str] = set()

    def unannounced(self, streams: set[str]) -> list[str]:
        """Gives each stream once."""
        if len(self._announced) > _ANNOUNCED_LIMIT:
            self._announced.clear()  # Announcing a stream again is harmless.
        new = sorted(streams - self._announced)
        self._announced.update(new)
        return new

    def withdraw(self, stream: str) -> list[str]:
        """The topics to clear."""
        self._announced.discard(stream)
        return list(self.discovery(stream))

    def discovery(self, stream: str) -> dict[str, bytes]:
        """Payloads for the broker to retain, by topic."""
        # An id may hold only letters, digits, _ and -, and a name may hold anything.
        digest = hashlib.sha256(self._topics.output(stream, "").encode()).hexdigest()
        device, alerting = f"streamhmm_{digest[:16]}", self._output(stream, "alerting")
        running = {"topic": self._topics.status}
        heard = {
            "topic": alerting,
            "value_template": "{{ 'offline' if value_json.silent else 'online' }}",
        }
        entities: dict[tuple[str, str], dict[str, object]] = {
            ("sensor", "state"): {
                "state_topic": self._output(stream, "state"),
                "value_template": "{{ value_json.state }}",
                "availability": [running, heard],
                "availability_mode": "all",
            },
            # It stays available, since it is what says that a stream is silent.
            ("binary_sensor", "alert"): {
                "state_topic": alerting,
                "value_template": "{{ 'ON' if value_json.alerting else 'OFF' }}",
                "json_attributes_topic": alerting,
                "availability": [running],
                "device_class": "problem",
            },
        }
        return {
            f"{self._topics.discovery}/{component}/{device}/{kind}/config": msgspec.json.encode(
                {
                    "name": kind.capitalize(),
                    "unique_id": f"{device}_{kind}",
                    "device": {"identifiers": [device], "name": stream, "model": "streamhmm"},
                    **details,
                }
            )
            for (component, kind), details in entities.items()
        }
