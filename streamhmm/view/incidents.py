"""Alert episodes and rejected input, the latest of each within a fixed number."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

_MAX_REJECTIONS = 5
_MAX_TEXT = 200


class Episode(msgspec.Struct, gc=False):
    """An `alert` record, and the `t` of its `alert_end` once that has come."""

    stream: str
    epoch: int
    t: int
    since: int
    reason: str
    evidence: float | None = None
    time: str | int | float | None = None
    end: int | None = None


class Incidents:
    def __init__(self, most_open: int, most_closed: int) -> None:
        self._most_open = most_open
        self.open: dict[str, Episode] = {}  # oldest first
        self.closed: deque[Episode] = deque(maxlen=most_closed)
        self.rejections: deque[dict[str, object]] = deque(maxlen=_MAX_REJECTIONS)
        self.alerts = 0
        self.rejected = 0
        self.missed = 0

    def add(self, records: Iterable[dict[str, Any]]) -> None:
        for record in records:
            stream = record["stream"]
            match record["type"]:
                case "alert":
                    self.alerts += 1
                    self.open[stream] = msgspec.convert(record, Episode)
                    if len(self.open) > self._most_open:
                        del self.open[next(iter(self.open))]
                case "alert_end" if stream in self.open:
                    self.closed.append(self.open.pop(stream))
                    self.closed[-1].end = record["t"]
                case "gap":
                    self.missed += record["missed"]
                case "error":
                    self.rejected += 1
                    texts = {key: str(record[key])[:_MAX_TEXT] for key in ("input", "reason")}
                    self.rejections.appendleft(
                        {"stream": stream, "line": record.get("line"), **texts}
                    )

    def episodes(self) -> Iterator[Episode]:
        yield from self.closed
        yield from self.open.values()
