"""Keeps a history in step with the journal, so that a crash loses nothing and repeats nothing.

The rules
---------
1. The history commits only between entries, with the `position` of the last event that it holds.
2. It never gets ahead of the journal: the journal is on the disk before the history commits.
3. It never falls behind the checkpoint: the history is on the disk before the journal is emptied.

So a start, as it plays the journal again, skips the entries up to that position and takes in the
rest. The engine is deterministic and every time comes from an event, so they give the same rows.
"""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from streamhmm.daemon.store import Store
from streamhmm.engine import Record, Records
from streamhmm.engine.events import Change, Event, Forget
from streamhmm.engine.fleet import Fleet
from streamhmm.history.database import HistoryError
from streamhmm.history.limits import Limits
from streamhmm.history.writer import HistoryWriter

FILE_NAME = "history.sqlite"
# A commit costs some time for each stream in it, so a busy daemon rests this many times as long.
_REST, _MOST_REST_SECONDS = 30, 5.0


class JournalledHistory:
    """With no `limits` nothing is dropped."""

    def __init__(self, store: Store, limits: Limits | None) -> None:
        self._store = store
        self.path: Path = store.folder / FILE_NAME
        self._writer = HistoryWriter(self.path, limits=limits, atomic=True)
        self._within_entry = self._due = False
        self._changed = True
        self._rested = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._writer.__exit__(*failure)

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.path.parent.glob(f"{FILE_NAME}*"))

    def begin(self, engine: Fleet, position: int, end: int, open_alerts: Iterable[Record]) -> None:
        """The engine is at the checkpoint, `position`, and the journal goes on to `end`."""
        writer, facts, streams = self._writer, self._writer.facts, engine.streams
        if facts.origin not in (None, self._store.id) or facts.position > end:
            raise HistoryError(
                f"the history {self.path} belongs to another store, or to a later state of this "
                f"one. Restore both from the same copy, or move {FILE_NAME}* away to begin anew"
            )
        writer.configured(engine.configuration)
        if facts.origin is None or facts.position < position:
            writer.adopt(filter(streams.is_live, streams.names()), open_alerts)
            facts.origin, facts.position = self._store.id, position
        self._commit()

    def follow(
        self, engine: Fleet, position: int, events: Sequence[Event], outputs: Iterator[Records]
    ) -> Iterator[Records]:
        """Passes on the outputs of an entry whose events come after `position`."""
        writer = self._writer
        if events and position + len(events) > writer.facts.position:
            self._within_entry = self._changed = True
            at = writer.facts.time = events[-1].at
            for records in outputs:
                yield records
                writer.write(records, at)  # Afterwards, so that no posterior waits for it.
            if forgotten := [event.stream for event in events if type(event) is Forget]:
                writer.forget(forgotten)
            writer.facts.position = position + len(events)
            self._within_entry = False
        else:
            yield from outputs
        if events and type(events[-1]) is Change:
            writer.configured(engine.configuration)
        if self._due:
            self._commit()

    def commit(self) -> None:
        """Shows the page what has happened so far, unless the last commit is too recent."""
        if time.monotonic() >= self._rested:
            self._commit()

    def _commit(self) -> None:
        """Now, or else at the end of this entry."""
        self._due = self._within_entry
        if self._changed and not self._within_entry:
            began = time.thread_time()
            self._store.sync()
            self._writer.commit()
            self._changed = False
            rest = min(_REST * (time.thread_time() - began), _MOST_REST_SECONDS)
            self._rested = time.monotonic() + rest

    def sync(self) -> None:
        """Comes before a checkpoint."""
        self._commit()
        with self._writer.reporting():
            for path in self._writer.log, self.path.parent:
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
