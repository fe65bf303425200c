"""The daemon's transport over MQTT, and its source: deliveries in, journal entries out."""

import time

import msgspec
import structlog

from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.metrics import Metrics
from streamhmm.daemon.mqtt.inbox import Delivery
from streamhmm.daemon.mqtt.outbox import Outbox
from streamhmm.daemon.mqtt.receipts import Sifted, sift
from streamhmm.daemon.mqtt.results import ReplyAddress, Results
from streamhmm.daemon.mqtt.session import Session
from streamhmm.daemon.mqtt.settings import MqttSettings
from streamhmm.daemon.store import Entry
from streamhmm.daemon.transport import Intake, Question, Transport
from streamhmm.engine.events import Message

_MAX_VERB_LENGTH = 64

log = structlog.get_logger()


def mqtt_transport(
    settings: MqttSettings, journal: JournalledEngine, metrics: Metrics
) -> Transport:
    results = Results(settings.topics, settings.posterior_qos)
    outbox = Outbox(results, metrics, settings.max_packet_bytes)
    session = Session(settings, journal, outbox, metrics)
    return Transport(session, _Source(session, journal, outbox, metrics), outbox)


class _Source:
    def __init__(
        self, session: Session, journal: JournalledEngine, outbox: Outbox, metrics: Metrics
    ) -> None:
        self._session = session
        self._committed = journal.receipts
        self._outbox = outbox
        self._metrics = metrics
        self._said_qos_0 = False
        metrics.gauge("waiting_messages", "Input not yet committed.", lambda: len(session.inbox))

    def ready(self) -> bool:
        session = self._session
        return bool(session.inbox) and (session.connected or not session.listening)

    def take(self) -> Intake:
        link, deliveries = self._session.link, self._session.inbox.take()
        sifted = sift(deliveries, self._committed)

        def acknowledge() -> None:
            self._outbox.acknowledge(link, [d.packet_id for d in deliveries if d.packet_id])
            self._report(deliveries, sifted)

        # The broker marks a message as retained only when it replays an old one.
        live = [delivery for delivery in sifted.fresh if not delivery.retained]
        question, now = None, time.time()
        if live and live[0].route.verb is not None:
            verb = live[0].route.verb[:_MAX_VERB_LENGTH]
            address = ReplyAddress(self._session.topics.response(verb))
            question = Question(verb, live[0].payload, msgspec.msgpack.encode(address))
        entry = Entry(
            [Message(now, d.route.stream, d.payload) for d in live if d.route.pattern],
            sifted.receipts,
        )
        return Intake(entry, question, acknowledge)

    def idle(self) -> None:
        session = self._session
        if session.inbox.overflowed and session.connected and not session.leaving:
            self._outbox.ask_for_proof()
            if self._outbox.settled():
                log.warning("the broker sent more than fits in memory: reconnecting for the rest")
                session.leave()

    def _report(self, deliveries: list[Delivery], sifted: Sifted) -> None:
        metrics, fresh = self._metrics, sifted.fresh
        metrics.last_input.set_to_current_time()
        metrics.messages.inc(len(fresh))
        if redelivered := len(deliveries) - len(fresh):
            metrics.ignored.labels("redelivered").inc(redelivered)
        if retained := sum([delivery.retained for delivery in fresh]):
            metrics.ignored.labels("retained").inc(retained)
        if sifted.missed:
            metrics.lost_messages.labels("broker").inc(sifted.missed)
            log.error(
                "the broker dropped messages for us, to judge by its packet ids: raise its "
                "max_queued_messages",
                lost=sifted.missed,
            )
        if not self._said_qos_0 and len(sifted.receipts) < len(fresh):
            self._said_qos_0 = True
            log.warning(
                "input came at QoS 0, which a broker may drop unnoticed: publish at QoS 1",
                topic=next(delivery.topic for delivery in fresh if not delivery.packet_id),
            )
