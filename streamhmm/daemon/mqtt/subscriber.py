"""The daemon's subscriptions, what the store remembers of them, and the input that they bring."""

import time

import msgspec
import paho.mqtt.client as paho
import structlog
from paho.mqtt.reasoncodes import ReasonCode

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.metrics import Metrics
from streamhmm.daemon.mqtt.inbox import Delivery, Inbox
from streamhmm.daemon.mqtt.link import Link
from streamhmm.daemon.mqtt.receipts import NEW_SESSION
from streamhmm.daemon.mqtt.settings import MqttSettings
from streamhmm.daemon.mqtt.spool import Spool
from streamhmm.daemon.mqtt.topics import Route, subscription
from streamhmm.daemon.store import Entry
from streamhmm.engine import MAX_NAME_LENGTH, MAX_PAYLOAD_BYTES

_CACHED_ROUTES = 1 << 14
_STORE_KEY = "mqtt-session"

log = structlog.get_logger()


class _Remembered(msgspec.Struct, frozen=True):
    """What the broker should remember of us. The store keeps the fields by name."""

    has_session: bool = False
    #: Those that it may have, and those that it is known to have.
    subscriptions: tuple[str, ...] = ()
    granted: tuple[str, ...] = ()
    #: Every input filter so far, since the broker may still hold messages for a former one.
    filters: tuple[str, ...] = ()
    is_mosquitto: bool | None = None


class Subscriber:
    def __init__(self, settings: MqttSettings, journal: JournalledEngine, metrics: Metrics) -> None:
        self.topics = topics = settings.topics
        self.client_id = settings.client_id or journal.store.id
        self._spool = Spool(journal.store.folder)
        self.inbox = Inbox(self._spool)
        self._journal = journal
        self._metrics = metrics
        self._remembered = journal.store.fact(_STORE_KEY, _Remembered) or _Remembered()
        self._wanted = (*topics.subscriptions, topics.requests)
        self._filters = tuple(dict.fromkeys((*topics.filters, *self._remembered.filters)))
        self._routes: dict[str, Route] = {}
        # What this connection has subscribed to, and which of those bring old retained messages.
        self._asked: list[str] = []
        self._replaying: list[str] = []
        self._unreported_drops = 0
        self._silence_seconds, self._online_since = settings.silence_seconds, 0.0
        self._silent_filters = set(topics.filters if settings.silence_seconds else ())

    @property
    def is_mosquitto(self) -> bool | None:
        """None until this session's broker has been identified."""
        return self._remembered.is_mosquitto

    def connecting(self) -> None:
        self._asked, self._replaying = [], []

    def accepted(self, link: Link) -> None:
        if link.session_present:
            return
        if self._remembered.has_session:
            self._metrics.lost_sessions.inc()
            log.error(
                "the broker has lost the session: input that it held for us, or was sent "
                "while we were away, is gone. Turn on its persistence"
            )
        self._journal.append(Entry(receipts=[NEW_SESSION]))
        self._remember(has_session=False, granted=(), is_mosquitto=None)

    def identified(self, is_mosquitto: bool) -> None:
        self._remember(is_mosquitto=is_mosquitto)

    def subscribe(self, link: Link) -> None:
        former = [each for each in self._remembered.subscriptions if each not in self._wanted]
        granted = tuple(each for each in self._remembered.granted if each in self._wanted)
        for pattern in former:
            link.unsubscribe(pattern)
        # Until the broker answers, it may have either set.
        self._remember(
            subscriptions=(*former, *self._wanted), granted=granted, filters=self._filters
        )
        self._asked = list(self._wanted)
        if link.version != "5":
            # Subscribing brings old retained messages, which on some brokers look just like
            # retained input that was queued. So there it is not done twice.
            if not self.is_mosquitto:
                new = [each for each in self.topics.subscriptions if each not in granted]
                self._asked = [*new, self.topics.requests]
            self._replaying = self._asked
        link.subscribe(self._asked)

    def subscribed(self, answers: list[ReasonCode]) -> None:
        for pattern, answer in zip(self._asked, answers, strict=False):
            if answer.is_failure:
                raise StreamHMMError(
                    f"the broker refused the subscription to {pattern}: {answer}. Check its "
                    "access rules"
                )
            if answer.value == 0:
                log.error("the broker grants only QoS 0, so input can be lost", filter=pattern)
        self._remember(has_session=True, subscriptions=self._wanted, granted=self._wanted)
        self._online_since = time.monotonic()

    def received(self, message: paho.MQTTMessage) -> None:
        topic = message.topic
        if (route := self._routes.get(topic)) is None:
            route = self.topics.route(topic, self._filters)
            self._silent_filters -= {route.pattern}
            if len(self._routes) >= _CACHED_ROUTES:
                self._routes.clear()
            if len(topic) <= MAX_NAME_LENGTH:
                self._routes[topic] = route
        # One byte over the limit is enough for the engine to refuse it.
        payload = bytes(message.payload[: MAX_PAYLOAD_BYTES + 1])
        replayed = message.retain and self._is_replay(route)
        delivery = Delivery(topic, route, payload, message.mid, message.dup, replayed)
        if route.verb is not None:
            delivery.respond_on = getattr(message.properties, "ResponseTopic", None)
            delivery.correlation = bytes(getattr(message.properties, "CorrelationData", b""))
        if not self.inbox.put(delivery):
            self._unreported_drops += 1

    def tick(self, online: bool) -> None:
        if self._unreported_drops:
            log.error("input at QoS 0 came too fast to decode", lost=self._unreported_drops)
            self._metrics.lost_messages.labels("flood").inc(self._unreported_drops)
            self._unreported_drops = 0
        if online and time.monotonic() - self._online_since > self._silence_seconds:
            for pattern in sorted(self._silent_filters):
                log.error(
                    "no input has come since subscribing. If some was sent, check the broker's "
                    "access rules: Mosquitto accepts a subscription that they deny",
                    filter=pattern,
                )
            self._silent_filters.clear()

    def close(self) -> None:
        self._spool.close()

    def _is_replay(self, route: Route) -> bool:
        """For a message marked as retained. Aedes leaves that mark on input that it queues."""
        if self.is_mosquitto or route.pattern is None:
            return True
        return subscription(route.pattern) in self._replaying

    def _remember(self, **changes: object) -> None:
        if (changed := msgspec.structs.replace(self._remembered, **changes)) != self._remembered:
            self._journal.store.set_fact(_STORE_KEY, changed)
            self._remembered = changed
