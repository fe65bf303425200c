"""Messages that have arrived but are not committed yet, in bounded memory."""

from collections import deque

import msgspec

from streamhmm.daemon.mqtt.spool import Spool
from streamhmm.daemon.mqtt.topics import Route

_MAX_BYTES = 48 << 20
_OVERHEAD = 256  # What Python spends on a message, apart from its topic and payload.
_CHUNKS_IN_MEMORY = 48
_BATCH_MESSAGES = 1000
_BATCH_BYTES = 64 << 10


class Delivery(msgspec.Struct, gc=False, array_like=True):
    topic: str
    route: Route
    payload: bytes
    #: 0 at QoS 0.
    packet_id: int
    duplicate: bool = False
    #: An old retained message, which the broker sends because we subscribed.
    replayed: bool = False
    #: A request's Response Topic and Correlation Data.
    respond_on: str | None = None
    correlation: bytes = b""


class Inbox:
    """Reading never pauses, because the broker's acknowledgements arrive among the messages.

    A broker can send its whole queue at once. What does not fit in memory waits in the spool, so
    that it is read only once. What does not fit there either stays unacknowledged, as does
    everything after it, and comes again on the next connection.
    """

    def __init__(self, spool: Spool, max_bytes: int = _MAX_BYTES) -> None:
        self.overflowed = False
        self._max_bytes = max_bytes
        # In the order of arrival: those to take, the spool, and the next chunk for the spool.
        self._head: deque[Delivery] = deque()
        self._spool = spool
        self._tail: list[Delivery] = []
        self._head_bytes = self._tail_bytes = self._spooled = 0

    def __len__(self) -> int:
        return len(self._head) + self._spooled + len(self._tail)

    def put(self, delivery: Delivery) -> bool:
        """False if the message is lost for good, which only happens at QoS 0."""
        full = self._head_bytes >= self._max_bytes
        if delivery.packet_id and (full or self._tail or self._spooled or self.overflowed):
            if not self.overflowed:
                self._put_behind(delivery)
            return True
        if not full:
            self._head.append(delivery)
            self._head_bytes += _size(delivery)
        return not full

    def take(self, most: int = _BATCH_MESSAGES) -> list[Delivery]:
        """The next request alone, or else a batch of the input before it."""
        waiting = self._head
        batch = [waiting.popleft()]
        size = len(batch[0].payload)
        if batch[0].route.verb is None:
            for _ in range(min(len(waiting), most - 1, _BATCH_MESSAGES - 1)):
                if size >= _BATCH_BYTES or waiting[0].route.verb is not None:
                    break
                batch.append(waiting.popleft())
                size += len(batch[-1].payload)
        self._head_bytes -= sum(map(_size, batch))
        if self._head_bytes <= self._max_bytes // 2:
            self._refill()
        return batch

    def disconnected(self) -> None:
        """Forgets what the broker will send again."""
        self._head = deque(d for d in self._head if not d.packet_id)
        self._head_bytes = sum(map(_size, self._head))
        self._spool.clear()
        self._tail, self._tail_bytes, self._spooled = [], 0, 0
        self.overflowed = False

    def _put_behind(self, delivery: Delivery) -> None:
        self._tail.append(delivery)
        self._tail_bytes += _size(delivery)
        if self._tail_bytes >= self._max_bytes // _CHUNKS_IN_MEMORY:
            if self._spool.put(msgspec.msgpack.encode(self._tail)):
                self._spooled += len(self._tail)
            else:
                self.overflowed = True
            self._tail, self._tail_bytes = [], 0

    def _refill(self) -> None:
        if self._spooled:
            chunk = msgspec.msgpack.decode(self._spool.take(), type=list[Delivery])
            self._spooled -= len(chunk)
        else:
            chunk, self._tail, self._tail_bytes = self._tail, [], 0
        self._head.extend(chunk)
        self._head_bytes += sum(map(_size, chunk))


def _size(delivery: Delivery) -> int:
    return len(delivery.topic) + len(delivery.payload) + len(delivery.correlation) + _OVERHEAD
