"""Input that was rejected or never came: how much, and the latest rejections."""

from collections import deque
from collections.abc import Iterable

from streamhmm.engine import Record

_MAX_REJECTIONS = 5
_MAX_TEXT = 200


class Losses:
    def __init__(self) -> None:
        self._rejected = self._missed = 0
        self._latest: deque[dict[str, object]] = deque(maxlen=_MAX_REJECTIONS)

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            if record["type"] == "gap":
                self._missed += record["missed"]
            elif record["type"] == "error":
                self._rejected += 1
                texts = {key: str(record[key])[:_MAX_TEXT] for key in ("input", "reason")}
                self._latest.appendleft(
                    {key: record.get(key) for key in ("stream", "line")} | texts
                )

    def describe(self) -> dict[str, object]:
        return {
            "rejected": self._rejected,
            "missed": self._missed,
            "rejections": list(self._latest),
        }
