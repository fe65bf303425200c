"""Takes a backlog from a broker as the daemon does, asking all the while whether it has drained."""

import asyncio
import contextlib
import time

from streamhmm.daemon.mqtt import Connection
from streamhmm.daemon.mqtt.backlog import Backlog
from streamhmm.daemon.mqtt.link import Link
from streamhmm.daemon.mqtt.negotiation import Offer
from tests.support.broker import PATIENCE
from tests.support.daemon import rolls, send


def arrived_when_drained(broker, count, in_order):
    broker.client("streamhmm/in/#", session="absent").close()
    send(broker.client(), rolls(count))

    async def take():
        waiting, since = [], time.monotonic()
        will = "will", b""
        link = Link(
            Connection(broker.url), Offer("3.1.1"), "absent", will, waiting.append, lambda: None
        )
        await link.open()
        with contextlib.closing(link):
            while link.accepted is None:
                await asyncio.sleep(0.001)
            backlog = Backlog(link, in_order)
            while not backlog.drained(since):
                await asyncio.sleep(0.001)
                for message in waiting:
                    link.acknowledge(message.mid)
                waiting.clear()
                link.flush()
            return link.delivered

    return asyncio.run(asyncio.wait_for(take(), PATIENCE))
