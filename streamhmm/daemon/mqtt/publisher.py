"""Where the other commands meet MQTT: the topics of a capture, and publishing a feed or records."""

import functools
import queue
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import paho.mqtt.client as paho

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.mqtt.connection import Connection
from streamhmm.daemon.mqtt.negotiation import (
    VERSION_TOPIC,
    Offer,
    explain_refusal,
    greets_as_mosquitto,
    names_mosquitto,
)
from streamhmm.daemon.mqtt.topics import DEFAULT_NAME, Route, Topics
from streamhmm.engine import Records

# Mosquitto's default limit on a client's unacknowledged messages.
_WINDOW = 20
_LOST = "the connection was lost"


def capture_route(name: str = DEFAULT_NAME, filters: Sequence[str] = ()) -> Callable[[str], Route]:
    """Routes as the daemon does. Without filters, a topic outside `name` is a stream as a whole."""
    topics = Topics(name, filters=filters)

    @functools.lru_cache(maxsize=1 << 14)
    def route(topic: str) -> Route:
        if filters or topic.startswith((f"{name}/", "$")):
            return topics.route(topic, topics.filters)
        return Route("#", topic)

    return route


class FeedMessage(NamedTuple):
    topic: str
    payload: bytes
    #: Seconds after the start of the feed. A message that is overdue goes at once.
    at: float = 0.0


class Publisher:
    """Publishes in order, at QoS 1, and leaves nothing retained.

    The client has a thread of its own, to keep the connection alive while the caller waits.
    """

    def __init__(self, connection: Connection, name: str = DEFAULT_NAME) -> None:
        self._connection = connection
        self._topics = Topics(name)
        self._greeting: Any = None
        self._unanswered = 0
        offer = Offer.best(connection)
        while (trouble := self._connect(offer.version)) is not None:
            self.close()
            refusal = None if trouble == _LOST else trouble
            if (lesser := offer.after(refusal, connection)) is None:
                raise self._failure(explain_refusal(refusal, self._greeting))
            offer = lesser
        self._qos = min(getattr(self._greeting, "MaximumQoS", 1), 1)
        self._window = min(getattr(self._greeting, "ReceiveMaximum", _WINDOW), _WINDOW)

    def feed(self, messages: Iterable[FeedMessage]) -> None:
        """Returns once the broker has acknowledged them all."""
        start = time.monotonic()
        for topic, payload, at in messages:
            if (wait := start + at - time.monotonic()) > 0:
                time.sleep(wait)
            self.client.publish(topic, payload, self._qos)
            self._unanswered += 1
            self._wait(leaving=self._window - 1)
        self._wait()

    def write(self, records: Records) -> None:
        self.feed(FeedMessage(self._topic(*about), text) for *about, text in records.messages())

    def close(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()

    def _connect(self, version: str) -> str | None:
        # For each packet that is answered, None or what went wrong.
        answers: queue.SimpleQueue[str | None] = queue.SimpleQueue()

        def answered(_client: Any, _data: Any, _packet: Any, code: Any, _: Any) -> None:
            answers.put(str(code) if code.is_failure else None)

        def greeted(*arguments: Any) -> None:
            self._greeting = arguments[-1]
            answered(*arguments)

        self._answers, self.client = answers, self._connection.client(version)
        self.client.on_connect, self.client.on_publish = greeted, answered
        self.client.on_unsubscribe = lambda *_: answers.put(None)
        self.client.on_disconnect = lambda *_: answers.put(_LOST)
        try:
            self._connection.connect(self.client)
        except (OSError, paho.WebsocketConnectionError) as error:
            raise self._failure(str(error)) from error
        self.client.loop_start()
        return answers.get()

    def _topic(self, stream: str, kind: str) -> str:
        plain, portable = (self._topics.output(stream, kind, each) for each in (False, True))
        return plain if plain == portable or self._is_mosquitto else portable

    @functools.cached_property
    def _is_mosquitto(self) -> bool:
        if self._connection.broker_kind != "auto":
            return self._connection.broker_kind == "mosquitto"
        if greets_as_mosquitto(self._greeting):
            return True
        versions: list[bytes | bytearray] = []
        self.client.on_message = lambda _client, _data, message: versions.append(message.payload)
        self.client.subscribe(VERSION_TOPIC)
        self.client.unsubscribe(VERSION_TOPIC)
        self._unanswered += 1
        self._wait()
        return any(map(names_mosquitto, versions))

    def _failure(self, trouble: str) -> StreamHMMError:
        return StreamHMMError(f"cannot publish to {self._connection.address}: {trouble}")

    def _wait(self, leaving: int = 0) -> None:
        while self._unanswered > leaving or not self._answers.empty():
            if (trouble := self._answers.get()) is not None:
                self.close()
                raise self._failure(trouble)
            self._unanswered -= 1
