"""What Prometheus sees. No label names a stream, since there may be a million."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_NAMESPACE = "streamhmm"


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        count = self.counter
        self.messages = count("messages", "Messages committed.")
        self.observations = count("observations", "Observations decoded.")
        self.events = count("events", "Alert, alert_end, gap and error records.", "type")
        self.ignored = count("ignored", "Input that is left out, and is no error.", "reason")
        self.lost_messages = count("lost_messages", "Messages known to be lost.", "cause")
        self.lost_sessions = count("lost_sessions", "Times that the broker forgot the session.")
        self.connections = count("connections", "Connections that the broker accepted.")
        self.reloads = count("reloads", "Reloads of the model and options.", "outcome")
        self.last_input = self.gauge("last_input_timestamp_seconds", "When input last came.")
        # A series that starts at 1 shows no increase, so an alerting rule would miss it.
        for counter, labels in {
            self.events: ("alert", "alert_end", "gap", "error"),
            self.ignored: ("redelivered", "repeated", "retained", "passed_over"),
            self.lost_messages: ("broker", "flood", "too_large"),
            self.reloads: ("done", "refused"),
        }.items():
            for label in labels:
                counter.labels(label)
        self.commit_seconds = Histogram(
            "commit_seconds",
            "Time to journal, decode and sync one batch.",
            namespace=_NAMESPACE,
            registry=self.registry,
            buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1),
        )

    def gauge(self, name: str, meaning: str, read: Callable[[], float] | None = None) -> Gauge:
        gauge = Gauge(name, meaning, namespace=_NAMESPACE, registry=self.registry)
        if read is not None:
            gauge.set_function(read)
        return gauge

    def counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, namespace=_NAMESPACE, registry=self.registry)
