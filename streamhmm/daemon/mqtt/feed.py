"""Publishes a feed of observations at QoS 1, in order and on schedule."""

from collections.abc import Iterable

from streamhmm.daemon.mqtt.connection import Connection
from streamhmm.daemon.mqtt.publisher import FeedMessage, Publisher

__all__ = ["FeedMessage", "publish_feed"]


async def publish_feed(connection: Connection, messages: Iterable[FeedMessage]) -> None:
    Publisher(connection).feed(messages)
