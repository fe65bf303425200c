"""One connection to the broker: paho's client, driven by the asyncio loop."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from streamhmm.daemon.mqtt.connection import Connection
from streamhmm.daemon.mqtt.negotiation import Offer

NEVER_EXPIRES = 0xFFFFFFFF

_RECEIVE_MAXIMUM = 1000
_NEVER_SUBSCRIBED = "streamhmm-no-such-subscription"
_PACKETS_A_TURN = 2000
_SMALLEST_WINDOW = 8
_MAX_PACKET_BYTES = (1 << 28) - 1


class Link:
    """Nothing is sent until `flush`, and no message is acknowledged but by `acknowledge`.

    A link is never reconnected, so paho never sends anything again behind the outbox's back.
    """

    def __init__(
        self,
        connection: Connection,
        offer: Offer,
        client_id: str,
        will: tuple[str, bytes] | None,
        on_message: Callable[[paho.MQTTMessage], None],
        on_traffic: Callable[[], None],
    ) -> None:
        #: The reason codes of the packets that the broker has answered, by packet id.
        self.answers: dict[int, ReasonCode] = {}
        self.accepted: ReasonCode | None = None
        self.subscribed: list[ReasonCode] | None = None
        self.closed: ReasonCode | None = None
        self.closed_by_broker = False
        self.session_present = False
        #: The properties of the broker's acceptance or refusal, and the limits among them.
        self.greeting: Any = None
        self.maximum_qos, self.retains = 1, True
        self.receive_maximum = _RECEIVE_MAXIMUM
        self.max_packet_bytes = _MAX_PACKET_BYTES

        #: Counts of messages at QoS 1.
        self.delivered = self.acknowledged = self.most_unacknowledged = 0
        #: When the broker's window last looked nearly full.
        self.crowded_at = -float("inf")
        self.version = offer.version
        self.on_message = on_message

        self._connection = connection
        self._on_traffic = on_traffic
        self._is_v5 = offer.version == "5"
        self._loop = asyncio.get_running_loop()
        self._socket: Any = None
        self._descriptor: int | None = None
        self._waits_to_write = False
        self._packets = 0
        self._changed = asyncio.Event()
        self._round_trips: dict[int, Callable[[], None]] = {}
        self._subscription: int | None = None

        self._client = client = connection.client(
            offer.version, client_id, clean_session=None if self._is_v5 else False, manual_ack=True
        )
        if will is not None:
            client.will_set(*will, qos=offer.will_qos, retain=offer.will_retained)
        client.on_connect = self._connected
        client.on_disconnect = self._disconnected
        client.on_message = self._received
        client.on_subscribe = self._subscribed
        client.on_unsubscribe = self._unsubscribed
        client.on_socket_close = lambda *_: self._stop_watching()
        # With this set paho queues its packets, instead of writing each at once.
        client.on_socket_register_write = lambda *_: None

    async def open(self) -> None:
        """Raises OSError if the broker cannot be reached. Its answer arrives in `accepted`."""
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = NEVER_EXPIRES
        properties.ReceiveMaximum = _RECEIVE_MAXIMUM
        options = {"clean_start": False, "properties": properties} if self._is_v5 else {}
        await asyncio.to_thread(self._connection.connect, self._client, **options)
        self._socket = self._client.socket()
        self._descriptor = self._socket.fileno()
        self._loop.add_reader(self._descriptor, self._read)
        self.flush()

    def publish(
        self, topic: str, payload: bytes, qos: int, retain: bool, correlation: bytes | None
    ) -> int:
        properties = None
        if correlation and self._is_v5:
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.CorrelationData = correlation
        return self._client.publish(topic, payload, qos, retain and self.retains, properties).mid

    def acknowledge(self, packet_id: int) -> None:
        self.acknowledged += 1
        self._client.ack(packet_id, 1)

    def subscribe(self, filters: list[str]) -> None:
        """The answer arrives in `subscribed`."""
        # Never at QoS 2, at which a session can stall for good after a crash.
        live_only = SubscribeOptions(qos=1, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        options: Any = live_only if self._is_v5 else 1
        self._subscription = self._client.subscribe([(each, options) for each in filters])[1]

    def unsubscribe(self, pattern: str) -> None:
        self.round_trip(lambda: None, pattern)

    def fetch_retained(self, topic: str, then: Callable[[], None]) -> None:
        self._client.subscribe(topic, 0)
        self.round_trip(then, topic)

    def round_trip(
        self, then: Callable[[], None] | None = None, pattern: str = _NEVER_SUBSCRIBED
    ) -> int:
        """Unsubscribes, by default from nothing. The answer calls `then`, or goes in `answers`."""
        packet_id = self._client.unsubscribe(pattern)[1] or 0
        if then is not None:
            self._round_trips[packet_id] = then
        return packet_id

    def flush(self) -> None:
        if self._descriptor is None:
            return
        # Otherwise paho makes up a reason code and properties for each message at QoS 0, which
        # costs as much as sending it.
        self._client.on_publish = None
        self._client.loop_write()
        self._client.on_publish = self._published
        if self._descriptor is not None and self._client.want_write() != self._waits_to_write:
            self._waits_to_write = not self._waits_to_write
            if self._waits_to_write:
                self._loop.add_writer(self._descriptor, self.flush)
            else:
                self._loop.remove_writer(self._descriptor)

    async def until(self, condition: Callable[[], bool]) -> None:
        """Or until the link closes. After the subscription only `wake` makes it look at once."""
        while self.closed is None and not condition():
            self._changed.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await self._changed.wait()
            self.keep_alive()

    def wake(self) -> None:
        self._changed.set()

    def keep_alive(self) -> None:
        if self._descriptor is not None:
            self._client.loop_misc()
            self.flush()

    def disconnect(self) -> None:
        """Leaves politely, so that the broker does not publish the will."""
        self._client.disconnect()
        self.flush()

    def close(self) -> None:
        self._stop_watching()
        if self._socket is not None:
            self._socket.close()

    def _stop_watching(self) -> None:
        if self._descriptor is not None:
            self._loop.remove_reader(self._descriptor)
            self._loop.remove_writer(self._descriptor)
            self._descriptor = None

    def _read(self) -> None:
        if self.subscribed is None:
            self.wake()
        limit, before = self._packets + _PACKETS_A_TURN, -1
        while self._descriptor is not None and before != self._packets < limit:
            before = self._packets
            self._client.loop_read()
        # The loop cannot see what TLS has already decrypted.
        if self._connection.tls_context and self._descriptor and self._socket.pending():
            self._loop.call_soon(self._read)
        self._on_traffic()

    def _connected(
        self, _client: Any, _data: Any, flags: paho.ConnectFlags, code: ReasonCode, limits: Any
    ) -> None:
        self.accepted = code
        self.session_present = flags.session_present
        self.greeting = limits
        self.maximum_qos = min(getattr(limits, "MaximumQoS", 1), 1)
        self.retains = bool(getattr(limits, "RetainAvailable", True))
        self.receive_maximum = getattr(limits, "ReceiveMaximum", _RECEIVE_MAXIMUM)
        self.max_packet_bytes = getattr(limits, "MaximumPacketSize", _MAX_PACKET_BYTES)

    def _disconnected(
        self, _client: Any, _data: Any, flags: paho.DisconnectFlags, code: ReasonCode, _: Any
    ) -> None:
        if self.closed is None:
            self.closed, self.closed_by_broker = code, flags.is_disconnect_packet_from_server
        self.wake()
        self._loop.call_soon(self._on_traffic)

    def _received(self, _client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        self._packets += 1
        if message.qos:
            self.delivered += 1
            waiting = self.delivered - self.acknowledged
            if waiting > self.most_unacknowledged:
                self.most_unacknowledged = waiting
            if waiting >= _SMALLEST_WINDOW and 4 * waiting >= 3 * self.most_unacknowledged:
                self.crowded_at = time.monotonic()
        self.on_message(message)

    def _published(self, _client: Any, _data: Any, packet: int, code: ReasonCode, _: Any) -> None:
        self._packets += 1
        self.answers[packet] = code

    def _subscribed(self, _client: Any, _data: Any, packet: int, codes: Any, _: Any) -> None:
        if packet == self._subscription:
            self.subscribed = codes

    def _unsubscribed(self, _client: Any, _data: Any, packet: int, _codes: Any, _: Any) -> None:
        if then := self._round_trips.pop(packet, None):
            then()
        else:
            self.answers[packet] = ReasonCode(PacketTypes.UNSUBACK)
