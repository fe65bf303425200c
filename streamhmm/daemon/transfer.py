"""Moves streams between the stores of stopped daemons. An export is a recording with no events."""

import contextlib
import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO

from streamhmm.base.errors import SnapshotError, StreamHMMError
from streamhmm.daemon.history import FILE_NAME as HISTORY_FILE
from streamhmm.daemon.history import JournalledHistory
from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.store import Store, private
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import State
from streamhmm.recording.format import FORMAT, Opening, encode_events, read_recording


def list_streams(folder: Path) -> list[str]:
    with Store(folder, create=False) as store, _caught_up(store, to_change=False) as journal:
        streams = journal.engine.streams
        return [name for name in streams.names() if streams.is_live(name)]


def export_streams(folder: Path, patterns: Sequence[str], file: Path, move: bool) -> int:
    """Exports the streams that match a name or a shell pattern, or all. Returns how many."""
    with Store(folder, create=False) as store, _caught_up(store, to_change=move) as journal:
        engine = journal.engine
        names = _chosen([n for n in engine.streams.names() if engine.streams.is_live(n)], patterns)
        now = time.time()
        origin = f"export of {store.id}"
        with _new_file(file) as output:
            opening = Opening(
                FORMAT, origin, 0, now, *engine.configuration.saved(), streams=len(names)
            )
            output.write(encode_events([opening]))
            for name, state in journal.states(names):
                output.write(encode_events([State(now, name, state)]))
        if move:
            for name in names:
                # The pending decisions are dropped, since the next daemon will make them.
                deque(engine.forget(name), maxlen=0)
            _save(journal)
        return len(names)


def import_streams(folder: Path, file: Path, replace: bool) -> int:
    """Imports all of a file's streams or none. A new store takes the file's model and options."""
    with file.open("rb") as lines:
        events = read_recording(_whole(lines, file), str(file))
        opening = next(events, None)
        if not isinstance(opening, Opening):
            raise StreamHMMError(f"{file} is empty")
        with Store(folder) as store, _caught_up(store, to_change=True, opening=opening) as journal:
            streams, count = journal.engine.streams, 0
            for event in events:
                if not isinstance(event, State):
                    raise StreamHMMError(f"{file} is a recording, not an export")
                if not replace and streams.is_live(event.stream):
                    raise StreamHMMError(
                        f"{folder} already has the stream {event.stream!r}: nothing was imported. "
                        "--replace overwrites it"
                    )
                try:
                    streams.restore(event.stream, event.state)
                except SnapshotError as error:
                    raise StreamHMMError(
                        f"cannot import {event.stream!r}: {error}. Nothing was imported. Both "
                        "daemons must run the same model with the same options"
                    ) from error
                count += 1
            if opening.streams not in (None, count):
                raise StreamHMMError(
                    f"{file} is cut off or was edited: it has {count:,} streams, and was written "
                    f"with {opening.streams:,}. Nothing was imported"
                )
            _save(journal)
    return count


@contextlib.contextmanager
def _new_file(file: Path) -> Iterator[BinaryIO]:
    """Never over another file, which may be the only copy of streams moved earlier."""
    with open(file, "xb", opener=private) as output:
        try:
            yield output
            output.flush()
            os.fsync(output.fileno())
        except BaseException:
            file.unlink()
            raise


def _whole(lines: Iterator[bytes], file: Path) -> Iterator[bytes]:
    """A recording may end in half a line, but an export that does so has lost streams."""
    for line in lines:
        if not line.rstrip().endswith(b"}") and not line.endswith(b"\n"):
            raise StreamHMMError(f"{file} is cut off, or is not an export: nothing was imported")
        yield line


def _chosen(names: list[str], patterns: Sequence[str]) -> list[str]:
    chosen = set() if patterns else set(names)
    for pattern in patterns:
        found = [pattern] if pattern in names else [n for n in names if fnmatchcase(n, pattern)]
        if not found:
            raise StreamHMMError(f"no stream matches {pattern!r}: `state list` shows them")
        chosen.update(found)
    return sorted(chosen)


@contextlib.contextmanager
def _caught_up(
    store: Store, to_change: bool, opening: Opening | None = None
) -> Iterator[JournalledEngine]:
    """A change empties the journal, so a history must take that in first."""
    if (saved := store.configuration or opening) is None:
        raise StreamHMMError(f"{store.folder} holds no streams yet")
    kept = to_change and (store.folder / HISTORY_FILE).exists()
    with JournalledHistory(store, None) if kept else contextlib.nullcontext() as history:
        journal = JournalledEngine(store, Configuration.read(saved), history=history)
        for _, entry in journal.replay_confirmed():
            if to_change and (entry.events or entry.reply):
                raise StreamHMMError(
                    f"the daemon of {store.folder} did not stop cleanly, and may have results to "
                    "publish: start it, wait until it is online, and stop it with SIGTERM"
                )
            deque(journal.apply(entry), maxlen=0)
        yield journal


def _save(journal: JournalledEngine) -> None:
    journal.position += 1  # The jump makes a recording begin a new part, with the new states.
    journal.checkpoint()
