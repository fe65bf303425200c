"""Publishes a feed of observations at QoS 1, in order and on schedule."""

import asyncio
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import aiomqtt

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.mqtt.connection import NO_DELAY, Connection

# Mosquitto's default limit on a client's unacknowledged messages.
_WINDOW = 20


class FeedMessage(NamedTuple):
    topic: str
    payload: bytes
    at: float = 0.0
    """Seconds after the start of the feed. A message that is overdue goes at once."""


def feed_client(connection: Connection) -> aiomqtt.Client:
    client = aiomqtt.Client(
        connection.host,
        connection.port,
        username=connection.username,
        password=connection.password,
        protocol=aiomqtt.ProtocolVersion(connection.protocol),
        transport=connection.transport,
        websocket_path=connection.websocket_path,
        tls_context=connection.tls_context,
        keepalive=connection.keepalive,
        socket_options=[NO_DELAY],
    )
    client.pending_calls_threshold = _WINDOW
    return client


async def publish_feed(connection: Connection, messages: Iterable[FeedMessage]) -> int:
    """Returns how many messages were sent, once the broker has acknowledged them all."""
    clock = asyncio.get_running_loop().time
    in_flight: deque[asyncio.Task[None]] = deque()
    sent = 0
    try:
        async with feed_client(connection) as client:
            start = clock()
            for topic, payload, at in messages:
                if (wait := start + at - clock()) > 0:
                    await asyncio.sleep(wait)
                while in_flight and (in_flight[0].done() or len(in_flight) >= _WINDOW):
                    await in_flight.popleft()
                in_flight.append(asyncio.create_task(client.publish(topic, payload, qos=1)))
                sent += 1
            await asyncio.gather(*in_flight)
    except aiomqtt.MqttError as error:
        raise StreamHMMError(f"cannot publish to {connection.broker}: {error}") from error
    finally:
        for task in in_flight:
            task.cancel()
        await asyncio.gather(*in_flight, return_exceptions=True)
    return sent
