"""Tells the operator what the engine does, through logs and metrics, without flooding either."""

from collections.abc import Iterable

import structlog

from streamhmm.daemon.metrics import Metrics
from streamhmm.engine import Record, Records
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
        self._silent: set[str] = set()
        metrics.gauge("silent_streams", "Streams whose readings have lapsed.", self._silent.__len__)

    def resumed(self, silent: Iterable[str]) -> None:
        self._silent.update(silent)

    def decoded(self, records: Records) -> None:
        self._metrics.observations.inc(records.observations)
        counts = records.counts
        if repeats := counts["repeats"]:
            self._metrics.ignored.labels("repeated").inc(repeats)
        if passed_over := counts["no_reading"] + counts["other_features"]:
            self._metrics.ignored.labels("passed_over").inc(passed_over)
        for record in records.events:
            if record["type"] == "stretch":  # Ordinary output, like a decision.
                continue
            self._note_silence(record)
            self._metrics.events.labels(record["type"]).inc()
            self._this_second += 1
            if self._this_second <= _LOGGED_A_SECOND:
                log.warning(_HEADLINES.get(record["type"], record["type"]), **record)

    def forgot(self, stream: str) -> None:
        self._silent.discard(stream)

    def committed(self, seconds: float) -> None:
        self._metrics.commit_seconds.observe(seconds)

    def reloaded(self, done: bool) -> None:
        self._metrics.reloads.labels("done" if done else "refused").inc()

    def tick(self) -> None:
        if (unlogged := self._this_second - _LOGGED_A_SECOND) > 0:
            log.warning("more records than are logged", unlogged=unlogged)
        self._this_second = 0

    def _note_silence(self, record: Record) -> None:
        if record.get("kind") == "silence":
            note = self._silent.add if record["type"] == "alert" else self._silent.discard
            note(record["stream"])
