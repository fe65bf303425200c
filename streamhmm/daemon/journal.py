"""An engine whose every input is journalled first, so that a crash can be replayed away.

The rules
---------
1. The engine's state is always the checkpoint with the journal's entries applied in order. Nothing
   else may change it: what depends on the clock, or on the order of arrival, becomes an event.
2. The engine is deterministic, so applying an entry again gives the same records, byte for byte.
3. A checkpoint replaces the journal in one transaction, so a crash leaves the one or the other.

Theory of operation
-------------------
`append` writes an entry and `apply` gives its events to the engine. Only the streams that changed
are written at a checkpoint, and the engine fetches any other from the store when it is next fed.

A start finds the entries that no checkpoint has taken in. Each says how many before it had had
their results confirmed. `replay_confirmed` applies that many in silence, and hands back the rest.

The transport's latest receipts are carried from entry to checkpoint with the events that they came
with, so input is either both counted and remembered, or neither.

`position` counts all events ever applied. A recording numbers its lines by it, which is how one
that is written again after a crash holds each event once.
"""

import time
from collections import deque
from collections.abc import Iterable, Iterator

from streamhmm.daemon.history import JournalledHistory
from streamhmm.daemon.store import Alerting, Checkpoint, Entry, SavedConfiguration, Store
from streamhmm.engine import Record, Records
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.fleet import Fleet
from streamhmm.engine.playback import play
from streamhmm.recording.recorder import Recorder

#: How many of the transport's latest receipts are remembered.
KEPT_RECEIPTS = 32_768

# A checkpoint is due at the first of these. They bound the time that recovery takes and the
# size of the journal.
_DECODING_SECONDS = 1.0
_JOURNAL_BYTES = 4 << 20
_JOURNAL_SECONDS = 60.0


class JournalledEngine:
    """`first` serves a new store only: an old one goes on under its own.

    Entries must be applied in order, so `replay_confirmed` comes first.
    """

    def __init__(
        self,
        store: Store,
        first: Configuration | None = None,
        recorder: Recorder | None = None,
        history: JournalledHistory | None = None,
    ) -> None:
        self.store = store
        self._recorder = recorder
        self.history = history
        saved, configuration = store.fact("checkpoint", Checkpoint), store.configuration
        if saved is None and configuration is None and first is not None:
            saved, configuration = Checkpoint(0, 0, []), SavedConfiguration(*first.saved())
            store.save(saved, (), configuration)
        if saved is None or configuration is None:
            raise store.damaged("a part of its checkpoint is gone")
        self.engine = Fleet(Configuration.read(configuration), archive=store)
        self._saved_configuration = self.engine.configuration
        self.engine.streams.count = saved.stream_count
        self.position = saved.position
        self._found = store.journal()
        self.receipts = deque(saved.receipts, maxlen=KEPT_RECEIPTS)
        self._restarted = any(entry.restarted for entry in self._found)
        self._journal_bytes = 0
        self._decoding_seconds = 0.0
        self._checkpoint_time = time.monotonic()

        #: How many entries the journal has, and how many are known to have their results confirmed.
        self.entries = len(self._found)
        self.confirmed = max((entry.confirmed for entry in self._found), default=0)
        for entry in self._found:
            self.receipts.extend(entry.receipts)
        if history is not None:
            end = self.position + sum(len(entry.events) for entry in self._found)
            history.begin(self.engine, self.position, end, self.open_alerts())

    @property
    def checkpoint_due(self) -> bool:
        return self.entries > 0 and (
            self._restarted
            or self._decoding_seconds > _DECODING_SECONDS
            or self._journal_bytes > _JOURNAL_BYTES
            or time.monotonic() - self._checkpoint_time > _JOURNAL_SECONDS
            or (self._recorder is not None and self._recorder.full)
        )

    def replay_confirmed(self) -> list[tuple[int, Entry]]:
        """Catches up in silence. Returns the entries to apply and publish, with their numbers."""
        found, self._found = list(enumerate(self._found, 1)), []
        for _, entry in found[: self.confirmed]:
            deque(self.apply(entry), maxlen=0)
        return found[self.confirmed :]

    def append(self, entry: Entry) -> int:
        """Returns the entry's number."""
        self._journal_bytes += self.store.append(entry)
        self.receipts.extend(entry.receipts)
        self.entries += 1
        self.confirmed = max(self.confirmed, entry.confirmed)
        return self.entries

    def apply(self, entry: Entry) -> Iterator[Records]:
        outputs = self._play(entry)
        if self.history is None:
            return outputs
        return self.history.follow(self.engine, self.position, entry.events, outputs)

    def _play(self, entry: Entry) -> Iterator[Records]:
        started = time.perf_counter()
        with self.store.reporting():
            for events in entry.batches():
                for records in play(self.engine, events):
                    self._decoding_seconds += time.perf_counter() - started
                    yield records
                    started = time.perf_counter()
        self._decoding_seconds += time.perf_counter() - started
        # Only now, so that an event which kills the daemon does not kill a replay too.
        if self._recorder is not None and entry.events:
            self._recorder.write(self.position + 1, entry.events)
        self.position += len(entry.events)

    def open_alerts(self) -> Iterator[Record]:
        streams = self.engine.streams
        names = sorted({*self.store.alerting(), *streams})
        with self.store.reporting():
            for name in names:
                yield from streams.open_alerts(name)

    def silent_streams(self) -> list[str]:
        streams = self.engine.streams
        stored = [name for name in self.store.alerting(Alerting.SILENT) if name not in streams]
        return stored + [name for name in streams if self._alerting(name) == Alerting.SILENT]

    def _alerting(self, name: str) -> Alerting:
        kinds = [alert["kind"] for alert in self.engine.streams.open_alerts(name)]
        return Alerting.SILENT if "silence" in kinds else Alerting.YES if kinds else Alerting.NO

    def states(self, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        for name in names:
            if (state := self.engine.streams.export(name)) is not None:
                yield name, state

    def checkpoint(self) -> None:
        """Only once every result is confirmed, since they cannot be made again afterwards."""
        engine, dirty = self.engine, self.engine.streams.dirty()
        if self._recorder is not None:
            self._recorder.sync()
        if self.history is not None:
            self.history.sync()
        checkpoint = Checkpoint(self.position, engine.streams.count, list(self.receipts))
        current = engine.configuration
        changed = (
            None if current is self._saved_configuration else SavedConfiguration(*current.saved())
        )
        rows = (
            (name, state, self._alerting(name), engine.streams.deadline(name))
            for name, state in self.states(dirty)
        )
        self.store.save(checkpoint, rows, changed)
        self._saved_configuration = current
        engine.streams.mark_clean(dirty)
        self.entries = self.confirmed = self._journal_bytes = 0
        self._restarted = False
        self._decoding_seconds = 0.0
        self._checkpoint_time = time.monotonic()
        self.continue_recording()

    def continue_recording(self) -> None:
        """Begins a new part if the last is full, or does not end where the engine stands."""
        recorder, engine = self._recorder, self.engine
        if recorder is not None and (recorder.full or recorder.position != self.position):
            states = self.states(engine.streams.names())
            recorder.start_part(self.position, engine.configuration, states)
