"""Recognises a message that the broker sends again, and notices those that it dropped.

The rules
---------
1. A message is a redelivery only if it is marked DUP, its receipt is among those committed, and its
   packet id is not simply the next. Equal payloads are common, so nothing less will do.
2. Skipped packet ids mean loss only while the broker has been counting them upwards.

Theory of operation
-------------------
A bare payload has no number of its own, but a redelivery keeps its packet id. A receipt is that id
above a 32-bit checksum of the topic and payload, in one integer. At QoS 0 there is neither.

The journal keeps the last 32,768 receipts, which is half of all ids, so a broker that counts
upwards has no id among them twice. The outbox stops input while half that many acknowledgements are
unread, so nothing can come again from further ago. Mosquitto spends an id on each message that it
drops from a full queue, which makes a jump in the ids a count of what was lost.
"""

from collections.abc import Iterable, Reversible
from itertools import islice
from typing import NamedTuple
from zlib import crc32

from streamhmm.daemon.mqtt.inbox import Delivery

#: A new session's ids start at 1, so this is the receipt that comes before them.
NEW_SESSION = 0

_PACKET_IDS = 65_535
# A broker that reuses its lowest free id steps back by no more than it has in flight.
_STEP_BACK = 1024


class Sifted(NamedTuple):
    fresh: list[Delivery]
    receipts: list[int]
    #: How many packet ids the broker used on messages that never arrived.
    missed: int


def sift(deliveries: Iterable[Delivery], committed: Reversible[int]) -> Sifted:
    """Drops redeliveries, given the latest receipts in the order in which they were committed."""
    fresh, receipts, missed = [], [], 0
    known: set[int] | None = None
    latest = (*islice(reversed(committed), 2), NEW_SESSION, NEW_SESSION)
    last = latest[0] >> 32
    counts_up = last == (latest[1] >> 32) % _PACKET_IDS + 1
    for delivery in deliveries:
        if packet_id := delivery.packet_id:
            receipt = packet_id << 32 | crc32(delivery.payload, crc32(delivery.topic.encode()))
            # The very next id is new even if the broker, by dropping many, has come round
            # to an id in the window.
            if skipped := (packet_id - last - 1) % _PACKET_IDS:
                if delivery.duplicate:
                    known = known or set(committed)
                    if receipt in known:
                        continue
                if counts_up and skipped < _PACKET_IDS - _STEP_BACK:
                    missed += skipped
            last, counts_up = packet_id, not skipped
            receipts.append(receipt)
        fresh.append(delivery)
    return Sifted(fresh, receipts, missed)
