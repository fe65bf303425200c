"""Tells the operator what the input does, through logs and metrics, without flooding either."""

import time
from collections.abc import Sequence

import structlog

from streamhmm.daemon.metrics import Metrics
from streamhmm.daemon.mqtt.inbox import Delivery
from streamhmm.daemon.mqtt.receipts import Sifted
from streamhmm.daemon.settings import Settings
from streamhmm.engine import Records

_LOGGED_A_SECOND = 10
_HEADLINES = {
    "alert": "alert",
    "alert_end": "alert ended",
    "gap": "observations are missing",
    "error": "input was rejected",
}

log = structlog.get_logger()


class Monitor:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._metrics = metrics
        self._silence_seconds = settings.silence_seconds
        self._silent_filters = set(settings.topics.filters)
        self._online_since: float | None = None
        self._said_qos_0 = False
        self._events = 0
        self._last_input = 0.0
        metrics.gauge(
            "last_input_timestamp_seconds", "When input last came.", lambda: self._last_input
        )

    def arrived(self, deliveries: Sequence[Delivery], sifted: Sifted) -> None:
        metrics, fresh = self._metrics, sifted.fresh
        self._last_input = time.time()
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
        if self._silent_filters:
            self._silent_filters -= {delivery.route.pattern for delivery in deliveries}

    def decoded(self, records: Records) -> None:
        self._metrics.observations.inc(records.observations)
        if repeats := records.repeats:
            self._metrics.ignored.labels("repeated").inc(repeats)
        for event in records.events:
            self._metrics.events.labels(event["type"]).inc()
            self._events += 1
            if self._events <= _LOGGED_A_SECOND:
                log.warning(_HEADLINES[event["type"]], **event)

    def tick(self, online: bool) -> None:
        if self._events > _LOGGED_A_SECOND:
            log.warning("more records than are logged", unlogged=self._events - _LOGGED_A_SECOND)
        self._events = 0
        if not online or self._online_since is None:
            self._online_since = time.monotonic() if online else None
        elif time.monotonic() - self._online_since > self._silence_seconds > 0:
            for pattern in sorted(self._silent_filters):
                log.error(
                    "no input has come since subscribing. If some was sent, check the broker's "
                    "access rules: Mosquitto accepts a subscription that they deny",
                    filter=pattern,
                )
            self._silent_filters.clear()
