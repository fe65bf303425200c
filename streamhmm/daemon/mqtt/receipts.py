"""Recognises a message that the broker sends again, and notices those that it dropped.

A bare payload has no number of its own, but a redelivery keeps its packet id and is marked DUP.
A receipt is a packet id and a checksum in one integer.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from streamhmm.daemon.mqtt.inbox import Delivery

#: Half of all packet ids, so that no id is in the window twice.
WINDOW = 32_768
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


class Receipts:
    def __init__(self, receipts: Iterable[int] = ()) -> None:
        self._recent = deque([NEW_SESSION] * 2, maxlen=WINDOW)
        self._recent.extend(receipts)

    def add(self, receipts: Iterable[int]) -> None:
        self._recent.extend(receipts)

    def as_list(self) -> list[int]:
        return list(self._recent)

    def sift(self, deliveries: Iterable[Delivery]) -> Sifted:
        """Drops redeliveries. Changes nothing: `add` the receipts once they are committed."""
        fresh, receipts, missed = [], [], 0
        known: set[int] | None = None
        last = self._recent[-1] >> 32
        counts_up = last == (self._recent[-2] >> 32) % _PACKET_IDS + 1
        for delivery in deliveries:
            if packet_id := delivery.packet_id:
                receipt = packet_id << 32 | crc32(delivery.payload, crc32(delivery.topic.encode()))
                # The very next id is new even if the broker, by dropping many, has come round
                # to an id in the window.
                if skipped := (packet_id - last - 1) % _PACKET_IDS:
                    if delivery.duplicate:
                        known = known or set(self._recent)
                        if receipt in known:
                            continue
                    if counts_up and skipped < _PACKET_IDS - _STEP_BACK:
                        missed += skipped
                last, counts_up = packet_id, not skipped
                receipts.append(receipt)
            fresh.append(delivery)
        return Sifted(fresh, receipts, missed)
