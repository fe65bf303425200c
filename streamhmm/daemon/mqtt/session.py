"""Keeps the daemon connected and subscribed, and says what the broker refused or lost."""

import asyncio
import contextlib
import random
import ssl
import time

import paho.mqtt.client as paho
import structlog
from paho.mqtt.reasoncodes import ReasonCode

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.metrics import Metrics
from streamhmm.daemon.mqtt.backlog import Backlog
from streamhmm.daemon.mqtt.link import NEVER_EXPIRES, Link
from streamhmm.daemon.mqtt.negotiation import (
    VERSION_TOPIC,
    Offer,
    explain_refusal,
    greets_as_mosquitto,
    names_mosquitto,
)
from streamhmm.daemon.mqtt.outbox import Outbox, PublishRefused
from streamhmm.daemon.mqtt.results import Results, retained
from streamhmm.daemon.mqtt.settings import MqttSettings
from streamhmm.daemon.mqtt.subscriber import Subscriber
from streamhmm.daemon.mqtt.undelivered import Undelivered
from streamhmm.daemon.mqtt.witness import Witness

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 15.0
_STEADY_SECONDS = 20.0
# Connections in a row that the broker ends soon and for no reason, as it does on an eviction.
_WITNESSED_AFTER, _SUSPICIOUS_DROPS, _FATAL_DROPS = 2, 3, 5
# NATS redelivers after 30 s, behind newer messages. Mosquitto does so first.
_REDELIVERY_SECONDS = 45.0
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


class Session:
    """The transport's `Peer`."""

    def __init__(
        self,
        settings: MqttSettings,
        subscriber: Subscriber,
        results: Results,
        outbox: Outbox,
        undelivered: Undelivered,
        metrics: Metrics,
    ) -> None:
        #: From the broker's acceptance until the connection ends.
        self.link: Link | None = None
        self.backlog: Backlog | None = None
        self.connected = self.online = self.leaving = False
        self.listening = True
        self.connections, self.patience = 0, 0.0
        self.changed = asyncio.Event()
        self.name, self.address = settings.topics.name, settings.connection.address
        self._connection, self._status = settings.connection, settings.topics.status
        self._subscriber = subscriber
        self._results = results
        self._outbox = outbox
        self._undelivered = undelivered
        self._metrics = metrics
        self._witness = Witness(settings.connection)
        self._refusal: PublishRefused | None = None
        self._has_been_online = False
        self._may_ask_version = True
        self._failures = self._sudden_drops = 0
        self._link_started = 0.0
        self._limits_told: set[str] = set()
        if subscriber.is_mosquitto is not None:
            results.use_topics(portable=not subscriber.is_mosquitto)

    async def run(self) -> None:
        """Reconnects until the daemon stops. Raises what only a person can put right."""
        with contextlib.closing(self._subscriber), contextlib.closing(self._witness):
            while self.listening:
                reason = await self._connect(Offer.best(self._connection))
                if self.leaving:
                    self.leaving = False
                    continue
                delay = back_off(self._failures)
                self._failures += 1
                log.warning(
                    "not connected", broker=self.address, reason=reason, retry_in=round(delay, 2)
                )
                await asyncio.sleep(delay)

    def problem(self) -> str | None:
        if self._sudden_drops >= _SUSPICIOUS_DROPS:
            return "the broker keeps dropping the connection"
        if not self.online:
            return "not connected to the broker"
        return "the broker refuses some results" if self._undelivered.recently else None

    def sign_off(self) -> None:
        self._outbox.put([retained(self._status, b"offline")])

    def leave(self) -> None:
        """Ends this connection. On the next, the broker sends again what is unacknowledged."""
        if self.link is not None:
            self.leaving = True
            self.link.disconnect()

    def tick(self) -> None:
        if self.online and time.monotonic() - self._link_started > _STEADY_SECONDS:
            self._failures = self._sudden_drops = 0
        if not self._sudden_drops:
            self._witness.close()
        self._witness.keep_alive()
        self._subscriber.tick(self.online)

    async def _connect(self, offer: Offer) -> str:
        """Returns why the connection ended."""
        self._link_started = time.monotonic()
        will = self._status, b"offline"
        link = Link(
            self._connection, offer, self._subscriber.client_id, will, self._received, self._traffic
        )
        try:
            ending = await self._use(link, offer)
        finally:
            link.close()
            self.link = self.backlog = self._refusal = None
            self.connected = self.online = False
            self._outbox.attach(None)
            self._subscriber.inbox.disconnected()
            self.changed.set()
        return await self._connect(ending) if isinstance(ending, Offer) else ending

    async def _use(self, link: Link, offer: Offer) -> str | Offer:
        """Returns why the connection ended, or what to offer instead."""
        self._subscriber.connecting()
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
        await link.until(lambda: link.accepted is not None)
        if link.accepted is None or link.accepted.is_failure:
            self._sudden_drops = 0
            refusal = None if link.accepted is None else str(link.accepted)
            if lesser := offer.after(refusal, self._connection):
                return lesser
            if refusal is None or refusal in _PASSING:
                return refusal or explain_refusal(None)
            return self._refused(explain_refusal(refusal, link.greeting))
        self._subscriber.accepted(link)
        await self._identify(link)
        if link.closed is None:
            self._begin(link)
        await link.until(lambda: link.subscribed is not None)
        if link.subscribed is not None:
            self._go_online(link, link.subscribed)
        await link.until(lambda: self._refusal is not None)
        if self._refusal is not None:
            if self._refusal.reason not in _PASSING:
                raise self._refusal
            log.error(str(self._refusal))
            return self._refusal.reason
        if not self.leaving and self.link is link:
            await self._judge_ending(link, offer)
        return str(link.closed) if link.closed_by_broker else "the connection was lost"

    async def _judge_ending(self, link: Link, offer: Offer) -> None:
        self.connected = self.online = False
        same_id = _SAME_ID.format(self._subscriber.client_id)
        if str(link.closed) == "Session taken over":
            raise StreamHMMError(same_id)
        if str(link.closed) == "Keep alive timeout":
            return
        if self._outbox.link_broke():
            self._failures = self._sudden_drops = 0
        elif link.subscribed is None and not self._has_been_online:
            log.error("the broker closed the connection on subscribing: check its access rules")
        elif not link.closed_by_broker or str(link.closed) == "Normal disconnection":
            # MQTT 3.1.1 has no way to give the reason, and Mosquitto 2.0.11 gives none.
            self._sudden_drops += 1
            if self._sudden_drops == _WITNESSED_AFTER:
                await self._witness.begin(offer)
            elif self._sudden_drops > _WITNESSED_AFTER and await self._witness.dropped_too():
                self._sudden_drops = 0
            elif self._sudden_drops >= _FATAL_DROPS:
                raise StreamHMMError(
                    f"the broker has dropped {_FATAL_DROPS} connections in a row without a reason, "
                    f"as it does when {same_id}"
                )

    async def _identify(self, link: Link) -> None:
        kind, subscriber = self._connection.broker_kind, self._subscriber
        found = kind == "mosquitto"
        if kind == "auto":
            found = bool(subscriber.is_mosquitto) or greets_as_mosquitto(link.greeting)
            if not found and self._may_ask_version:
                found = await self._says_mosquitto(link)
        if found or link.closed is None:
            subscriber.identified(found)
            self._results.use_topics(portable=not found)

    async def _says_mosquitto(self, link: Link) -> bool:
        versions, answered = [], asyncio.Event()

        def received(message: paho.MQTTMessage) -> None:
            if message.topic == VERSION_TOPIC:
                versions.append(message.payload)
            else:
                self._received(message)

        link.on_message = received
        link.fetch_retained(VERSION_TOPIC, answered.set)
        link.flush()
        await link.until(answered.is_set)
        link.on_message = self._received
        self._may_ask_version = answered.is_set()  # Some brokers disconnect whoever asks.
        return any(map(names_mosquitto, versions))

    def _refused(self, message: str) -> str:
        """A mistake at the start ends the daemon. Later the broker's side may yet be mended."""
        if not self._has_been_online:
            raise StreamHMMError(message)
        log.error(message)
        return "refused"

    def _begin(self, link: Link) -> None:
        self._subscriber.subscribe(link)
        self._metrics.connections.inc()
        in_order = bool(self._subscriber.is_mosquitto)
        self.connections += 1
        self.patience = _REDELIVERY_SECONDS if link.session_present and not in_order else 0.0
        self.link, self.backlog, self.connected = link, Backlog(link, in_order), True
        self._outbox.attach(link)
        self._outbox.send()
        self.changed.set()  # A backlog arrives before the answer to the subscription.

    def _go_online(self, link: Link, answers: list[ReasonCode]) -> None:
        self._subscriber.subscribed(answers)
        self.online = self._has_been_online = True
        if self.listening:
            self._outbox.put([retained(self._status, b"online")])
        self._outbox.send()
        self.changed.set()
        self._tell_limits(link)
        log.info(
            "online",
            broker=self.address,
            mqtt_version=link.version,
            broker_kind="mosquitto" if self._subscriber.is_mosquitto else "other",
            filters=self._subscriber.topics.filters,
            client_id=self._subscriber.client_id,
        )

    def _tell_limits(self, link: Link) -> None:
        expiry = getattr(link.greeting, "SessionExpiryInterval", NEVER_EXPIRES)
        limits = []
        if expiry < NEVER_EXPIRES:
            limits.append(f"the broker keeps our input for only {expiry} s while we are away")
        if not link.retains:
            limits.append("the broker retains nothing, so late subscribers see no state")
        if not link.maximum_qos:
            limits.append("the broker takes only QoS 0, so results can be lost")
        if self._connection.broker_kind == "auto" and not self._subscriber.is_mosquitto:
            limits.append(
                "the broker is not known to be Mosquitto, so after a crash input without `seq` can "
                "count twice. If it is, give --broker-kind mosquitto"
            )
        for limit in limits:
            if limit not in self._limits_told:
                self._limits_told.add(limit)
                log.warning(limit)

    def _received(self, message: paho.MQTTMessage) -> None:
        if self.listening:
            self._subscriber.received(message)

    def _traffic(self) -> None:
        link = self.link
        if link is not None and link.answers and self._refusal is None:
            try:
                self._outbox.collect_answers()
                self._outbox.send()
            except PublishRefused as refusal:
                self._refusal = refusal
                link.wake()
        self.changed.set()
