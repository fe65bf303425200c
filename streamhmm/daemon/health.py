"""What /healthz fails on: a daemon that is cut off, or that is throwing its input away."""

import time

import structlog

from streamhmm.daemon.probation import Probation
from streamhmm.daemon.transport import Peer
from streamhmm.engine import Records
from streamhmm.engine.fleet_streams import FleetStreams
from streamhmm.history.observer import Observer

_NO_ROOM = "there is no room for more streams: raise --max-streams, set --expire, or forget some"
_NO_MATCH = (
    "messages are arriving, but none has had any of the model's fields: check --topic, and name "
    "the fields with --field"
)

log = structlog.get_logger()


class Health(Observer):
    """`patience` is how many seconds other devices may speak before ours does, or 0 for ever."""

    def __init__(
        self, peer: Peer, streams: FleetStreams, probation: Probation, patience: float
    ) -> None:
        self._peer = peer
        self._streams = streams
        self._probation = probation
        self._patience = patience
        self._turned_away = False
        self._first_passed_over: float | None = None
        self._unmatched = False

    def problem(self) -> str | None:
        if self._turned_away:
            return _NO_ROOM
        return self._peer.problem() or (_NO_MATCH if self._unmatched else None)

    def decoded(self, records: Records) -> None:
        counts = records.counts
        if counts["no_room"] and not self._turned_away:
            self._turned_away = True
            log.error(_NO_ROOM, limit=self._streams.limit)
        if self._first_passed_over is None and (counts["no_reading"] or counts["other_features"]):
            self._first_passed_over = time.monotonic()

    def tick(self) -> None:
        self._turned_away &= self._streams.count >= self._streams.limit
        since = self._first_passed_over
        waited = since is not None and 0 < self._patience < time.monotonic() - since
        unmatched = waited and self._probation.nothing_read
        if unmatched and not self._unmatched:
            log.error(_NO_MATCH)
        self._unmatched = unmatched
