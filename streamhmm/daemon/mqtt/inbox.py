"""Messages that have arrived but are not committed yet, in bounded memory."""

from collections import deque

import msgspec

from streamhmm.daemon.mqtt.topics import Route

_MAX_BYTES = 48 << 20
_OVERHEAD = 256  # What Python spends on a message, apart from its topic and payload.
_BATCH_MESSAGES = 1000
_BATCH_BYTES = 64 << 10


class Delivery(msgspec.Struct, gc=False):
    topic: str
    route: Route
    payload: bytes
    #: 0 at QoS 0.
    packet_id: int
    duplicate: bool = False
    retained: bool = False


class Inbox:
    """Reading never pauses, because the broker's acknowledgements arrive among the messages.

    A broker can send more than it was asked to. What does not fit stays unacknowledged, as does
    everything after it, and comes again on the next connection.
    """

    def __init__(self, max_bytes: int = _MAX_BYTES) -> None:
        self.overflowed = False
        self._deliveries: deque[Delivery] = deque()
        self._max_bytes = max_bytes
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._deliveries)

    def put(self, delivery: Delivery) -> bool:
        """False if the message is lost for good, which only happens at QoS 0."""
        full = self._bytes >= self._max_bytes
        if delivery.packet_id and (full or self.overflowed):
            self.overflowed = True
            return True
        if not full:
            self._deliveries.append(delivery)
            self._bytes += _size(delivery)
        return not full

    def take(self) -> list[Delivery]:
        """The next request alone, or else a batch of the input before it."""
        waiting = self._deliveries
        batch = [waiting.popleft()]
        size = len(batch[0].payload)
        if batch[0].route.verb is None:
            for _ in range(min(len(waiting), _BATCH_MESSAGES - 1)):
                if size >= _BATCH_BYTES or waiting[0].route.verb is not None:
                    break
                batch.append(waiting.popleft())
                size += len(batch[-1].payload)
        self._bytes -= sum(map(_size, batch))
        return batch

    def disconnected(self) -> None:
        """Forgets what the broker will send again."""
        self._deliveries = deque(d for d in self._deliveries if not d.packet_id)
        self._bytes = sum(map(_size, self._deliveries))
        self.overflowed = False


def _size(delivery: Delivery) -> int:
    return len(delivery.topic) + len(delivery.payload) + _OVERHEAD
