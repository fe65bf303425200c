"""The daemon's transport over MQTT, and its source: deliveries in, journal entries out."""

import sys
import time

import msgspec
import structlog

from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.metrics import Metrics
from streamhmm.daemon.mqtt.inbox import Delivery
from streamhmm.daemon.mqtt.outbox import Outbox
from streamhmm.daemon.mqtt.receipts import Doubts, Sifted, sift
from streamhmm.daemon.mqtt.results import ReplyAddress, Results
from streamhmm.daemon.mqtt.session import Session
from streamhmm.daemon.mqtt.settings import MqttSettings
from streamhmm.daemon.mqtt.subscriber import Subscriber
from streamhmm.daemon.mqtt.undelivered import Undelivered
from streamhmm.daemon.store import Entry
from streamhmm.daemon.transport import Intake, Question, Transport
from streamhmm.engine.events import Event

_MAX_VERB_LENGTH = 64

log = structlog.get_logger()


def mqtt_transport(
    settings: MqttSettings, journal: JournalledEngine, metrics: Metrics
) -> Transport:
    results = Results(
        settings.topics,
        settings.posterior_qos,
        lambda name: journal.engine.streams.open_alerts(name),
    )
    undelivered = Undelivered(journal.store.folder, metrics)
    outbox = Outbox(results, undelivered, settings.max_packet_bytes)
    subscriber = Subscriber(settings, journal, metrics)
    session = Session(settings, subscriber, results, outbox, undelivered, metrics)
    return Transport(session, _Source(session, subscriber, journal, outbox, metrics), outbox)


class _Source:
    def __init__(
        self,
        session: Session,
        subscriber: Subscriber,
        journal: JournalledEngine,
        outbox: Outbox,
        metrics: Metrics,
    ) -> None:
        self._session = session
        self._subscriber = subscriber
        self._inbox = subscriber.inbox
        self._committed = journal.receipts
        self._outbox = outbox
        self._metrics = metrics
        self._said_qos_0 = False
        self._doubts, self._doubts_connection = Doubts(()), 0
        self._doubt_logged_at = -float("inf")
        self._possible_repeats = metrics.counter(
            "possible_repeats", "Messages kept although they may have been committed before."
        )
        metrics.gauge("waiting_messages", "Input not yet committed.", lambda: len(self._inbox))

    def ready(self) -> bool:
        return bool(self._inbox) and (self._session.connected or not self._session.listening)

    def take(self, most: int = sys.maxsize) -> Intake:
        link, deliveries = self._session.link, self._inbox.take(most)
        sifted = self._sift(deliveries)

        def acknowledge() -> None:
            self._outbox.acknowledge(link, [d.packet_id for d in deliveries if d.packet_id])
            self._report(deliveries, sifted)

        live, now = [delivery for delivery in sifted.fresh if not delivery.replayed], time.time()
        messages: list[Event] = [d.route.message(now, d.payload) for d in live if d.route.pattern]
        question = self._question(live[0]) if live else None
        return Intake(Entry(messages, sifted.receipts), question, acknowledge)

    def drained(self, since: float) -> bool:
        session, inbox = self._session, self._inbox
        if not session.online or session.backlog is None or inbox.overflowed:
            return False
        return session.backlog.drained(since) and not inbox

    def idle(self) -> None:
        session = self._session
        if self._inbox.overflowed and session.connected and not session.leaving:
            self._outbox.ask_for_proof()
            if self._outbox.settled():
                log.warning("the broker sent more than fits on the disk: reconnecting for the rest")
                session.leave()

    def _sift(self, deliveries: list[Delivery]) -> Sifted:
        if self._subscriber.is_mosquitto:
            return sift(deliveries, self._committed)
        if self._doubts_connection != self._session.connections:
            self._doubts_connection = self._session.connections
            self._doubts = Doubts(self._committed)
        return self._doubts.sift(deliveries)

    def _question(self, delivery: Delivery) -> Question | None:
        if delivery.route.verb is None:
            return None
        topics, respond_on = self._subscriber.topics, delivery.respond_on
        verb = delivery.route.verb[:_MAX_VERB_LENGTH]
        if respond_on is not None and not topics.may_respond_on(respond_on):
            log.warning("a request's Response Topic cannot be used", topic=respond_on[:256])
            respond_on = None
        address = ReplyAddress(topics.response(verb), respond_on, delivery.correlation)
        return Question(verb, delivery.payload, msgspec.msgpack.encode(address))

    def _report(self, deliveries: list[Delivery], sifted: Sifted) -> None:
        metrics, fresh = self._metrics, sifted.fresh
        metrics.last_input.set_to_current_time()
        metrics.messages.inc(len(fresh))
        if redelivered := len(deliveries) - len(fresh):
            metrics.ignored.labels("redelivered").inc(redelivered)
        if retained := sum([delivery.replayed for delivery in fresh]):
            metrics.ignored.labels("retained").inc(retained)
        if sifted.missed:
            metrics.lost_messages.labels("broker").inc(sifted.missed)
            log.error(
                "the broker dropped messages for us, to judge by its packet ids: raise its "
                "max_queued_messages",
                lost=sifted.missed,
            )
        if sifted.doubtful:
            self._possible_repeats.inc(sifted.doubtful)
            if (now := time.monotonic()) - self._doubt_logged_at > 1:
                self._doubt_logged_at = now
                log.warning(
                    "some messages may be repeats, and are kept: any without `seq` may count twice",
                    at_least=sifted.doubtful,
                )
        if not self._said_qos_0 and len(sifted.receipts) < len(fresh):
            self._said_qos_0 = True
            log.warning(
                "input came at QoS 0, which a broker may drop unnoticed: publish at QoS 1",
                topic=next(delivery.topic for delivery in fresh if not delivery.packet_id),
            )
