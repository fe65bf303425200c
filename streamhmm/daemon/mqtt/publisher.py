"""Where a replay meets MQTT: the topics of a capture, and publishing the records."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import aiomqtt

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.mqtt.connection import Connection
from streamhmm.daemon.mqtt.feed import feed_client
from streamhmm.daemon.mqtt.topics import DEFAULT_NAME, Route, Topics
from streamhmm.engine import Records


def capture_route(name: str = DEFAULT_NAME, filters: Sequence[str] = ()) -> Callable[[str], Route]:
    """Routes as the daemon does. Without filters, a topic outside `name` is a stream as a whole."""
    topics = Topics(name, filters=filters)

    @functools.lru_cache(maxsize=1 << 14)
    def route(topic: str) -> Route:
        if filters or topic.startswith((f"{name}/", "$")):
            return topics.route(topic, topics.filters)
        return Route("#", topic)

    return route


class Publisher:
    """Publishes records on the daemon's topics, at QoS 1. It leaves nothing retained.

    The client has a thread of its own, to keep the connection alive while the replay waits.
    """

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._topic = Topics(name).output
        self._open = contextlib.AsyncExitStack()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._call(self._connect())

    def write(self, records: Records) -> None:
        self._call(self._publish(records.messages()))

    def close(self) -> None:
        try:
            self._call(self._open.aclose())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _call(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except aiomqtt.MqttError as error:
            raise StreamHMMError(f"cannot publish to {self._connection.broker}: {error}") from error

    async def _connect(self) -> None:
        self._client = await self._open.enter_async_context(feed_client(self._connection))

    async def _publish(self, messages: list[tuple[str, str, bytes]]) -> None:
        waiting = iter(messages)

        async def send_in_turn() -> None:
            for stream, kind, payload in waiting:
                await self._client.publish(self._topic(stream, kind), payload, qos=1)

        senders = min(self._client.pending_calls_threshold, len(messages))
        await asyncio.gather(*(send_in_turn() for _ in range(senders)))
