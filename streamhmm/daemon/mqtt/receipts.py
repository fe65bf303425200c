"""Recognises a message that the broker sends again, and notices those that it dropped.

The rules
---------
1. Packet ids prove something only on a broker that is known to count them upwards.
2. There, a message is a redelivery only if it is marked DUP, its receipt is among those committed,
   and its packet id is not simply the next. Equal payloads are common, so nothing less will do.
3. There, skipped packet ids mean loss.
4. Elsewhere every message is kept, and those that look like redeliveries are counted.

Theory of operation
-------------------
A bare payload has no number of its own, but a redelivery keeps its packet id. A receipt is that id
above a 32-bit checksum of the topic and payload, in one integer. At QoS 0 there is neither.

The journal keeps the last 32,768 receipts, which is half of all ids, so a broker that counts
upwards has no id among them twice. The outbox stops input while half that many acknowledgements are
unread, so nothing can come again from further ago. Mosquitto spends an id on each message that it
drops from a full queue, which makes a jump in the ids a count of what was lost.

Other brokers begin again at 1 on each connection, or take any free id. Some redeliver under a new
id, and some under the old one without DUP, first on the next connection.
"""

from collections.abc import Iterable, Reversible
from itertools import islice
from typing import NamedTuple
from zlib import crc32

from streamhmm.daemon.mqtt.inbox import Delivery

#: A new session's ids start at 1, so this is the receipt that comes before them.
NEW_SESSION = 0

_PACKET_IDS = 65_535
_CHECKSUM = (1 << 32) - 1
# A broker that was killed goes on from its last save, and so steps back.
_STEP_BACK = 1024


class Sifted(NamedTuple):
    fresh: list[Delivery]
    receipts: list[int]
    #: How many packet ids the broker used on messages that never arrived.
    missed: int = 0
    #: How many of the fresh may have been committed before.
    doubtful: int = 0


def _receipt(delivery: Delivery) -> int:
    return delivery.packet_id << 32 | crc32(delivery.payload, crc32(delivery.topic.encode()))


def sift(deliveries: Iterable[Delivery], committed: Reversible[int]) -> Sifted:
    """Drops redeliveries, given the latest receipts in the order in which they were committed."""
    fresh, receipts, missed = [], [], 0
    known: set[int] | None = None
    latest = (*islice(reversed(committed), 2), NEW_SESSION, NEW_SESSION)
    last = latest[0] >> 32
    counts_up = last == (latest[1] >> 32) % _PACKET_IDS + 1
    for delivery in deliveries:
        if packet_id := delivery.packet_id:
            receipt = _receipt(delivery)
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


class Doubts:
    """Stands in for `sift` where packet ids prove nothing, for one connection."""

    def __init__(self, committed: Iterable[int]) -> None:
        self._receipts = set(committed)
        self._checksums = {receipt & _CHECKSUM for receipt in self._receipts}

    def sift(self, deliveries: list[Delivery]) -> Sifted:
        receipts, doubtful = [], 0
        for delivery in deliveries:
            if delivery.packet_id:
                receipts.append(receipt := _receipt(delivery))
                if receipt not in self._receipts:
                    self._receipts.clear()  # Redeliveries without DUP come first, or not at all.
                marked = delivery.duplicate and receipt & _CHECKSUM in self._checksums
                doubtful += marked or bool(self._receipts)
        return Sifted(deliveries, receipts, doubtful=doubtful)
