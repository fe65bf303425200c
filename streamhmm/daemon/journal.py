"""An engine whose every input is journalled first, so that a crash can be replayed away."""

import time
from collections import deque
from collections.abc import Iterable, Iterator

import msgspec

from streamhmm.base.errors import SnapshotError
from streamhmm.daemon.mqtt.receipts import Receipts
from streamhmm.daemon.store import Checkpoint, Decoding, Entry, Store
from streamhmm.engine import Engine, Options, Records
from streamhmm.engine.playback import decoding_of, play
from streamhmm.model import HMM
from streamhmm.recording.recorder import Recorder

# A checkpoint is due at the first of these. They bound the time that recovery takes and the
# size of the journal.
_DECODING_SECONDS = 1.0
_JOURNAL_BYTES = 4 << 20
_JOURNAL_SECONDS = 60.0


class JournalledEngine:
    """`model` and `options` serve a new store only: an old one goes on under its own.

    Entries must be applied in order, so `replay_confirmed` comes first.
    """

    def __init__(
        self, store: Store, model: HMM, options: Options, recorder: Recorder | None = None
    ) -> None:
        self.store = store
        self._recorder = recorder
        if store.checkpoint is None and store.decoding is None:
            store.save(Checkpoint(0, 0, []), (), {}, _decoding(model, options))
        saved, decoding = store.checkpoint, store.decoding
        if saved is None or decoding is None:
            raise store.damaged("a part of its checkpoint is gone")
        self.engine = Engine(*decoding_of(decoding), archive=store)
        self._saved_decoding = (self.engine.model, self.engine.options)
        self.engine.streams.count = saved.stream_count
        self.position = saved.position
        self._found = store.journal()
        self.receipts = Receipts(saved.receipts)
        self._alert_changes: dict[str, bytes | None] = {}
        self._journal_bytes = 0
        self._decoding_seconds = 0.0
        self._checkpoint_time = time.monotonic()

        #: How many entries the journal has, and of how many the broker is known to have results.
        self.entries = len(self._found)
        self.confirmed = max((entry.confirmed for entry in self._found), default=0)
        for entry in self._found:
            self.receipts.add(entry.receipts)

    @property
    def checkpoint_due(self) -> bool:
        return self.entries > 0 and (
            self._decoding_seconds > _DECODING_SECONDS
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

    def append(self, entry: Entry) -> None:
        self._journal_bytes += self.store.append(entry)
        self.receipts.add(entry.receipts)
        self.entries += 1
        self.confirmed = max(self.confirmed, entry.confirmed)

    def apply(self, entry: Entry) -> Iterator[Records]:
        if self._recorder is not None and entry.events:
            self._recorder.write(self.position + 1, entry.events)
        self.position += len(entry.events)
        started = time.perf_counter()
        try:
            for records in play(self.engine, entry.events):
                for event in records.events:
                    if event["type"] in ("alert", "alert_end"):
                        opened = msgspec.json.encode(event) if event["type"] == "alert" else None
                        self.set_open_alert(event["stream"], opened)
                self._decoding_seconds += time.perf_counter() - started
                yield records
                started = time.perf_counter()
        except SnapshotError as error:
            raise self.store.damaged(error) from error
        self._decoding_seconds += time.perf_counter() - started

    def set_open_alert(self, stream: str, record: bytes | None) -> None:
        self._alert_changes[stream] = record

    def open_alerts(self) -> dict[str, bytes]:
        alerts = {**self.store.open_alerts(), **self._alert_changes}
        return {stream: record for stream, record in alerts.items() if record is not None}

    def states(self, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        for name in names:
            if (state := self.engine.streams.export(name)) is not None:
                yield name, state

    def checkpoint(self) -> None:
        """Only once the broker has every result, since they cannot be made again afterwards."""
        engine, dirty = self.engine, self.engine.streams.dirty()
        if self._recorder is not None:
            self._recorder.sync()
        checkpoint = Checkpoint(self.position, engine.streams.count, self.receipts.as_list())
        current = (engine.model, engine.options)
        changed = None if current == self._saved_decoding else _decoding(*current)
        self.store.save(checkpoint, self.states(dirty), self._alert_changes, changed)
        self._saved_decoding = current
        engine.streams.mark_clean(dirty)
        self._alert_changes.clear()
        self.entries = self.confirmed = self._journal_bytes = 0
        self._decoding_seconds = 0.0
        self._checkpoint_time = time.monotonic()
        self.continue_recording()

    def continue_recording(self) -> None:
        """Begins a new part if the last is full, or does not end where the engine stands."""
        recorder, engine = self._recorder, self.engine
        if recorder is not None and (recorder.full or recorder.position != self.position):
            states = self.states(engine.streams.names())
            recorder.start_part(self.position, engine.model, engine.options, states)


def _decoding(model: HMM, options: Options) -> Decoding:
    return Decoding(model.to_bytes(), msgspec.to_builtins(options))
