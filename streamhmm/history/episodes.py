"""Alert episodes: the latest, within a fixed number."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec

from streamhmm.engine import Record


class Episode(msgspec.Struct, gc=False):
    """An `alert` record, and the `t` of its `alert_end` once that has come."""

    stream: str
    epoch: int
    t: int
    since: int
    reason: str
    evidence: float | None = None
    time: str | int | float | None = None
    kind: str = "departure"
    end: int | None = None


class Episodes:
    def __init__(self, most_open: int, most_closed: int) -> None:
        self._most_open = most_open
        self.open: dict[str, Episode] = {}  # oldest first
        self._closed: deque[Episode] = deque(maxlen=most_closed)
        self.count = 0

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            if record["type"] == "alert":
                self.count += 1
                self.open[record["stream"]] = msgspec.convert(record, Episode)
                if len(self.open) > self._most_open:
                    del self.open[next(iter(self.open))]
            elif record["type"] == "alert_end" and record["stream"] in self.open:
                self._closed.append(self.open.pop(record["stream"]))
                self._closed[-1].end = record["t"]

    def __iter__(self) -> Iterator[Episode]:
        return chain(self._closed, self.open.values())
