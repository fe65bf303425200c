"""Tells the operator what the engine does, through logs and metrics, without flooding either."""

import structlog

from streamhmm.daemon.metrics import Metrics
from streamhmm.engine import Records
from streamhmm.history.observer import Observer

_LOGGED_A_SECOND = 10
#: A record of any other type is logged under the name of its type.
_HEADLINES = {
    "alert_end": "alert ended",
    "gap": "observations are missing",
    "error": "input was rejected",
}

log = structlog.get_logger()


class Monitor(Observer):
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._this_second = 0

    def decoded(self, records: Records) -> None:
        self._metrics.observations.inc(records.observations)
        if repeats := records.repeats:
            self._metrics.ignored.labels("repeated").inc(repeats)
        for record in records.events:
            self._metrics.events.labels(record["type"]).inc()
            self._this_second += 1
            if self._this_second <= _LOGGED_A_SECOND:
                log.warning(_HEADLINES.get(record["type"], record["type"]), **record)

    def committed(self, seconds: float) -> None:
        self._metrics.commit_seconds.observe(seconds)

    def reloaded(self, done: bool) -> None:
        self._metrics.reloads.labels("done" if done else "refused").inc()

    def tick(self) -> None:
        if (unlogged := self._this_second - _LOGGED_A_SECOND) > 0:
            log.warning("more records than are logged", unlogged=unlogged)
        self._this_second = 0
