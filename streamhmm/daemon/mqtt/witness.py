"""A second connection, which tells an eviction from trouble with the network or the broker.

A broker drops a client when another connects with its id, and often gives no reason. But a broken
network or a restarted broker drops every connection, so if this one stays, the id was the cause.
"""

import asyncio
import contextlib
import secrets
from collections.abc import Callable

import paho.mqtt.client as paho

from streamhmm.daemon.mqtt.connection import Connection
from streamhmm.daemon.mqtt.link import Link
from streamhmm.daemon.mqtt.negotiation import Offer

_SECONDS_TO_ANSWER = 5.0


class Witness:
    """Its session is empty, but persistent: a broker may give all of one user's connections one
    id, and a clean session would then wipe the daemon's.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._client_id = f"streamhmm{secrets.token_hex(7)}"
        self._link: Link | None = None

    async def begin(self, offer: Offer) -> None:
        self.close()
        self._link = link = Link(
            self._connection, offer, self._client_id, None, lambda _: None, lambda: None
        )
        try:
            await link.open()
        except (OSError, paho.WebsocketConnectionError):
            self.close()
        else:
            await self._until(link, lambda: link.accepted is not None)

    async def dropped_too(self) -> bool:
        """False also if the broker would not let it in, since then nothing can be told."""
        if (link := self._link) is None or link.accepted is None:
            return True
        if link.accepted.is_failure:
            return False
        packet_id = link.round_trip()
        link.flush()
        await self._until(link, lambda: packet_id in link.answers)
        return packet_id not in link.answers

    def keep_alive(self) -> None:
        if self._link is not None:
            self._link.keep_alive()

    def close(self) -> None:
        if self._link is not None:
            self._link.close()
            self._link = None

    async def _until(self, link: Link, condition: Callable[[], bool]) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_ANSWER):
                await link.until(condition)
