"""Keeps the daemon connected and subscribed, and says what the broker refused or lost."""

import asyncio
import contextlib
import random
import ssl
import time
from collections.abc import Callable

import msgspec
import paho.mqtt.client as paho
import structlog
from paho.mqtt.reasoncodes import ReasonCode

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.metrics import Metrics
from streamhmm.daemon.mqtt.inbox import Delivery, Inbox
from streamhmm.daemon.mqtt.link import Link
from streamhmm.daemon.mqtt.outbox import Outbox, PublishRefused
from streamhmm.daemon.mqtt.receipts import NEW_SESSION
from streamhmm.daemon.mqtt.settings import MqttSettings
from streamhmm.daemon.mqtt.topics import Route
from streamhmm.daemon.store import Entry
from streamhmm.engine import MAX_NAME_LENGTH, MAX_PAYLOAD_BYTES

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 15.0
_STEADY_SECONDS = 20.0
_SUSPICIOUS_DROPS = 3
_CACHED_ROUTES = 1 << 14
_STORE_KEY = "mqtt-session"
# Refusals that may pass by themselves. Any other needs a person.
_PASSING = ("Server unavailable", "Server busy", "Quota exceeded", "Connection rate exceeded")
_SAME_ID = (
    "another client is using the client id {}. It is kept in the store, so never run two daemons "
    "from copies of one --state folder, or with one --client-id"
)

log = structlog.get_logger()


def back_off(failures: int) -> float:
    """Jittered, so that many daemons do not all return to a broker at once."""
    return min(_FIRST_DELAY * 2.0 ** min(failures, 16), _LONGEST_DELAY) * random.uniform(0.5, 1)


class _Remembered(msgspec.Struct, frozen=True):
    """What the broker should remember of us. The store keeps the fields by name."""

    has_session: bool = False
    subscriptions: tuple[str, ...] = ()
    #: Every input filter so far, since the broker may still hold messages for a former one.
    filters: tuple[str, ...] = ()


class Session:
    """The transport's `Peer`."""

    def __init__(
        self, settings: MqttSettings, journal: JournalledEngine, outbox: Outbox, metrics: Metrics
    ) -> None:
        #: From the broker's acceptance until the connection ends.
        self.link: Link | None = None
        self.connected = self.online = False
        self.listening = True
        self.changed = asyncio.Event()
        self.inbox = Inbox()
        self.topics = settings.topics
        self.name, self.address = settings.topics.name, settings.connection.broker
        self._settings = settings
        self._journal = journal
        self._outbox = outbox
        self._metrics = metrics
        self._link_changed = asyncio.Event()
        self._refusal: PublishRefused | None = None
        self._has_been_online = self.leaving = False
        self._failures = self._sudden_drops = self._unreported_drops = 0
        self._link_started = self._online_since = 0.0
        self._silent_filters = set(self.topics.filters if settings.silence_seconds else ())

        self._remembered = journal.store.fact(_STORE_KEY, _Remembered) or _Remembered()
        self.client_id = settings.client_id or journal.store.id
        self._wanted = (*self.topics.filters, self.topics.requests)
        self._filters = tuple(dict.fromkeys((*self.topics.filters, *self._remembered.filters)))
        self._routes: dict[str, Route] = {}

    async def run(self) -> None:
        """Reconnects until the daemon stops. Raises what only a person can put right."""
        while self.listening:
            self._link_started = time.monotonic()
            link = Link(
                self._settings.connection,
                self.client_id,
                (self.topics.status, b"offline"),
                self._received,
                self._traffic,
            )
            try:
                reason = await self._use(link)
            finally:
                link.close()
                self.link = self._refusal = None
                self.connected = self.online = False
                self._outbox.attach(None)
                self.inbox.disconnected()
                self.changed.set()
            if self.leaving:
                self.leaving = False
                continue
            delay = back_off(self._failures)
            self._failures += 1
            log.warning(
                "not connected", broker=self.address, reason=reason, retry_in=round(delay, 2)
            )
            if self._sudden_drops >= _SUSPICIOUS_DROPS:
                # MQTT 3.1.1 has no way to give the reason, and Mosquitto 2.0.11 gives none.
                log.error(
                    "the broker keeps dropping the connection. Unless that is for a result over "
                    "its size limit (see --max-packet-size), " + _SAME_ID.format(self.client_id)
                )
            await asyncio.sleep(delay)

    def problem(self) -> str | None:
        if self._sudden_drops >= _SUSPICIOUS_DROPS:
            return "the broker keeps dropping the connection"
        return None if self.online else "not connected to the broker"

    def sign_off(self) -> None:
        self._outbox.put([(self.topics.status, b"offline", 1, True)])

    def leave(self) -> None:
        """Ends this connection. On the next, the broker sends again what is unacknowledged."""
        if self.link is not None:
            self.leaving = True
            self.link.disconnect()

    def tick(self) -> None:
        if self.online and time.monotonic() - self._link_started > _STEADY_SECONDS:
            self._failures = self._sudden_drops = 0
        if self._unreported_drops:
            log.error("input at QoS 0 came too fast to decode", lost=self._unreported_drops)
            self._metrics.lost_messages.labels("flood").inc(self._unreported_drops)
            self._unreported_drops = 0
        if self.online and time.monotonic() - self._online_since > self._settings.silence_seconds:
            for pattern in sorted(self._silent_filters):
                log.error(
                    "no input has come since subscribing. If some was sent, check the broker's "
                    "access rules: Mosquitto accepts a subscription that they deny",
                    filter=pattern,
                )
            self._silent_filters.clear()

    async def _use(self, link: Link) -> str:
        """Returns why the connection ended."""
        try:
            await link.open()
        except (OSError, paho.WebsocketConnectionError) as error:
            self._sudden_drops = 0
            if isinstance(error, ssl.SSLCertVerificationError):
                return self._refused(
                    f"cannot trust the broker's certificate: {error.verify_message}. Check the "
                    "host's name in --broker, and name your own authority with --ca-file"
                )
            return str(error)
        await self._until(link, lambda: link.accepted is not None)
        if link.accepted is None:
            self._sudden_drops = 0
            return (
                "closed before it was accepted: check the address's scheme and port, "
                "--mqtt-version, and whether the broker wants a client certificate"
            )
        if str(link.accepted) in _PASSING:
            return str(link.accepted)
        if link.accepted.is_failure:
            return self._refused(
                f"the broker refused the connection: {link.accepted}. Check --username, the "
                "password and --mqtt-version"
            )
        self._begin(link)
        await self._until(link, lambda: link.subscribed is not None)
        if link.subscribed is not None:
            self._go_online(link.subscribed)
        await self._until(link, lambda: self._refusal is not None)
        if self._refusal is not None:
            if self._refusal.reason not in _PASSING:
                raise self._refusal
            log.error(str(self._refusal))
            return self._refusal.reason
        if str(link.closed) == "Session taken over":
            raise StreamHMMError(_SAME_ID.format(self.client_id))
        self._sudden_drops += not self.leaving
        return str(link.closed) if link.closed_by_broker else "the connection was lost"

    def _refused(self, message: str) -> str:
        """A mistake at the start ends the daemon. Later the broker's side may yet be mended."""
        if not self._has_been_online:
            raise StreamHMMError(message)
        log.error(message)
        return "refused"

    async def _until(self, link: Link, condition: Callable[[], bool]) -> None:
        while link.closed is None and not condition():
            self._link_changed.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await self._link_changed.wait()
            link.keep_alive()

    def _begin(self, link: Link) -> None:
        former = [each for each in self._remembered.subscriptions if each not in self._wanted]
        if not link.session_present:
            if self._remembered.has_session:
                self._metrics.lost_sessions.inc()
                log.error(
                    "the broker has lost the session: input that it held for us, or was sent "
                    "while we were away, is gone. Turn on its persistence"
                )
            self._journal.append(Entry(receipts=[NEW_SESSION]))
        for pattern in former:
            link.unsubscribe(pattern)
        # Until the broker answers, it may have either set.
        self._remember(
            has_session=link.session_present,
            subscriptions=(*former, *self._wanted),
            filters=self._filters,
        )
        link.subscribe(self._wanted)
        self._metrics.connections.inc()
        self.link, self.connected = link, True
        self._outbox.attach(link)
        self._outbox.send()
        self.changed.set()  # A backlog arrives before the answer to the subscription.

    def _go_online(self, answers: list[ReasonCode]) -> None:
        for pattern, answer in zip(self._wanted, answers, strict=False):
            if answer.is_failure:
                raise StreamHMMError(
                    f"the broker refused the subscription to {pattern}: {answer}. Check its "
                    "access rules"
                )
            if answer.value == 0:
                log.error("the broker grants only QoS 0, so input can be lost", filter=pattern)
        self._remember(has_session=True, subscriptions=self._wanted)
        self.online = self._has_been_online = True
        self._online_since = time.monotonic()
        if self.listening:
            self._outbox.put([(self.topics.status, b"online", 1, True)])
            self._outbox.send()
        log.info(
            "online", broker=self.address, filters=self.topics.filters, client_id=self.client_id
        )

    def _remember(self, **changes: object) -> None:
        if (changed := msgspec.structs.replace(self._remembered, **changes)) != self._remembered:
            self._journal.store.set_fact(_STORE_KEY, changed)
            self._remembered = changed

    def _received(self, message: paho.MQTTMessage) -> None:
        if not self.listening:
            return
        topic = message.topic
        if (route := self._routes.get(topic)) is None:
            route = self.topics.route(topic, self._filters)
            self._silent_filters -= {route.pattern}
            if len(self._routes) >= _CACHED_ROUTES:
                self._routes.clear()
            if len(topic) <= MAX_NAME_LENGTH:
                self._routes[topic] = route
        delivery = Delivery(
            topic,
            route,
            # One byte over the limit is enough for the engine to refuse it.
            bytes(message.payload[: MAX_PAYLOAD_BYTES + 1]),
            message.mid,
            message.dup,
            message.retain,
        )
        if not self.inbox.put(delivery):
            self._unreported_drops += 1

    def _traffic(self) -> None:
        link = self.link
        if link is not None and link.answers and self._refusal is None:
            try:
                self._outbox.collect_answers()
                self._outbox.send()
            except PublishRefused as refusal:
                self._refusal = refusal
        if link is None or not self.online or link.closed is not None or self._refusal:
            self._link_changed.set()
        self.changed.set()
