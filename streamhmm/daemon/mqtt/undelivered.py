"""Keeps and reports the results that a broker will not take, so that the others can go on."""

import os
import time
from pathlib import Path

import msgspec
import structlog

from streamhmm.daemon.metrics import Metrics

FILE_NAME = "undelivered.jsonl"

_MAX_BYTES = 64 << 20
_RECENT_SECONDS = 60.0

log = structlog.get_logger()


class Undelivered:
    def __init__(self, folder: Path, metrics: Metrics) -> None:
        self._path = folder / FILE_NAME
        self._lost = metrics.lost_messages
        self._lost.labels("refused")  # A series that starts at 1 shows no increase.
        self._logged_at = -float("inf")

    def add(self, topic: str, payload: bytes, cause: str) -> None:
        self._lost.labels(cause).inc()
        line = msgspec.json.encode({"topic": topic, "payload": payload.decode(), "cause": cause})
        kept = self._append(line + b"\n")
        if (now := time.monotonic()) - self._logged_at > 1:
            self._logged_at = now
            fate = "is set aside" if kept else "is dropped, since the file has no room"
            log.error(
                f"a result that the broker will not take {fate}: check its access rules and limits",
                topic=topic,
                cause=cause,
                file=str(self._path),
            )

    @property
    def recently(self) -> bool:
        return time.monotonic() - self._logged_at < _RECENT_SECONDS

    def _append(self, line: bytes) -> bool:
        try:
            with open(self._path, "ab", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
                return file.tell() < _MAX_BYTES and file.write(line) > 0
        except OSError:
            return False
