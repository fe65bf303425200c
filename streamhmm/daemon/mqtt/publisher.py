"""Where the other commands meet MQTT: the topics of a capture, and publishing a feed or records."""

import functools
import queue
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import paho.mqtt.client as paho

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.mqtt.connection import Connection
from streamhmm.daemon.mqtt.topics import DEFAULT_NAME, Route, Topics
from streamhmm.engine import Records

# Mosquitto's default limit on a client's unacknowledged messages.
_WINDOW = 20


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
        self._address = connection.broker
        self._topic = Topics(name).output
        # For each packet that is answered, None or what went wrong.
        self._answers: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._unanswered = 1
        self.client = client = connection.client()
        client.on_connect = client.on_publish = lambda _client, _data, _packet, code, _: (
            self._answers.put(code if code.is_failure else None)
        )
        client.on_disconnect = lambda *_: self._answers.put("the connection was lost")
        try:
            connection.connect(client)
        except (OSError, paho.WebsocketConnectionError) as error:
            self._answers.put(error)
        else:
            client.loop_start()
        self._wait()

    def feed(self, messages: Iterable[FeedMessage]) -> None:
        """Returns once the broker has acknowledged them all."""
        start = time.monotonic()
        for topic, payload, at in messages:
            if (wait := start + at - time.monotonic()) > 0:
                time.sleep(wait)
            self.client.publish(topic, payload, qos=1)
            self._unanswered += 1
            self._wait(leaving=_WINDOW - 1)
        self._wait()

    def write(self, records: Records) -> None:
        self.feed(FeedMessage(self._topic(*about), text) for *about, text in records.messages())

    def close(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()

    def _wait(self, leaving: int = 0) -> None:
        while self._unanswered > leaving or not self._answers.empty():
            if (trouble := self._answers.get()) is not None:
                self.close()
                raise StreamHMMError(f"cannot publish to {self._address}: {trouble}")
            self._unanswered -= 1
