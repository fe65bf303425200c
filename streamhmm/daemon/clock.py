"""Turns the passing of time, and each new connection, into events for the journal.

A `Tick` tells the engine that nothing more arrived before its time. So the time is noted first, and
the tick is given only once the other side has shown, after that, that it holds no backlog. While
the daemon is offline, behind, or on a connection that has died unnoticed, its clock stands still.
"""

import time

from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.transport import Peer, Source
from streamhmm.engine.events import Resumed, Tick

# Deadlines that lie closer together than this share a tick, and so a write to the disk.
_LEAST_SECONDS_APART = 0.05


class Clock:
    def __init__(self, peer: Peer, source: Source, journal: JournalledEngine) -> None:
        self._peer, self._source = peer, source
        self._journal, self._engine = journal, journal.engine
        #: The engine's next deadline, which only an event moves, and its position then.
        self._deadline: float | None = None
        self._position = -1
        self._connections = 0
        self._last_tick = 0.0
        #: The tick that waits for the other side's word, and the monotonic time at which it fell.
        self._noted: tuple[Tick, float] | None = None

    def event(self) -> Resumed | Tick | None:
        """What must be committed before any more input is taken."""
        if self._connections != self._peer.connections:
            self._connections, self._noted = self._peer.connections, None
            if self._peer.patience:
                return Resumed(time.time(), self._peer.patience)
        if self._noted is None and self.seconds_to_wait() == 0:
            self._noted = Tick(time.time()), time.monotonic()
        if self._noted is None or self._source.ready():
            return None
        if not self._source.drained(self._noted[1]):
            return None
        tick, self._noted = self._noted[0], None
        self._last_tick = tick.at
        return tick

    def after_checkpoint(self) -> Resumed | None:
        """The engine's patience is not saved, so each new journal is told what is left of it."""
        since = time.time() if self._noted is None else self._noted[0].at
        left = self._engine.patient_until - since
        return Resumed(since, left) if left > 0 else None

    def seconds_to_wait(self) -> float | None:
        """Until `event` may have something. None if only input or a connection can change that."""
        if not self._peer.online:
            return None
        if self._noted is not None:
            return _LEAST_SECONDS_APART  # Some brokers show it only by falling silent.
        if self._position != self._journal.position:
            self._deadline, self._position = self._engine.next_deadline(), self._journal.position
        if (deadline := self._deadline) is None:
            return None
        now = time.time()
        # An earlier deadline is work that the last tick left over, which goes on at once.
        if self._last_tick <= min(deadline, now):
            deadline = max(deadline, self._last_tick + _LEAST_SECONDS_APART)
        return max(deadline - now, 0.0)
