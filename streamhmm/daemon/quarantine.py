"""Finds an event that kills the daemon, and sets it aside so that the rest can go on.

The rules
---------
1. Dying proves nothing. To the next start, `kill -9` looks just like running out of memory.
2. So an event is blamed only on what a living daemon sees: that a child process, playing the
   journal, dies at that very event twice running, having come through all before it.
3. The event is on the disk in `FILE_NAME` before it leaves the journal. A `SetAside` takes its
   place there, so that it gives an error record, in a replay too.

Theory of operation
-------------------
A start that finds a journal adds an entry to say so, and takes a checkpoint as soon as it can. A
start that finds such an entry therefore knows that the journal has seen two deaths, and holds the
trial. After an operator's kills the child simply comes through, and nothing changes.

The child notes in shared memory which event it is about to play. Messages are decoded in batches,
so a first death only marks their entry to be played `singly`, which gives the same records. If the
batch was only too much at once, that is the cure. Otherwise the next deaths name one event.
"""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import MutableSequence
from pathlib import Path
from typing import cast

import structlog

from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.store import Checkpoint, Entry, Store, StoreError, private
from streamhmm.engine.events import SetAside
from streamhmm.recording.format import encode_events

FILE_NAME = "set-aside.jsonl"
_NOWHERE = (-1, -1)

log = structlog.get_logger()


def set_aside_killers(store: Store) -> None:
    """Comes before the journal is replayed, and before there are threads, since it forks."""
    entries = store.journal()
    if any(entry.restarted for entry in entries):
        suspect = _NOWHERE
        while (place := _trial(store)) != _NOWHERE:
            entry = entries[place[0]]
            if place == suspect:
                if isinstance(entry.events[place[1]], SetAside):
                    break  # Nothing can be decoded at all, which is no fault of the input.
                _set_aside(store, entries, *place)
            suspect = place if entry.singly and place != suspect else _NOWHERE
            entry.singly = True
            store.rewrite_journal(entries)
    elif any(entry.events for entry in entries):
        store.append(Entry(restarted=True))


def count_set_aside(folder: Path) -> int:
    with contextlib.suppress(FileNotFoundError), (folder / FILE_NAME).open("rb") as lines:
        return sum(1 for _ in lines)
    return 0


def _set_aside(store: Store, entries: list[Entry], number: int, index: int) -> None:
    event, file = entries[number].events[index], store.folder / FILE_NAME
    saved = store.fact("checkpoint", Checkpoint)
    assert saved is not None
    position = saved.position + sum(len(entry.events) for entry in entries[:number]) + index + 1
    with store.reporting(), open(file, "ab", opener=private) as kept:
        kept.write(encode_events([event], position))
        kept.flush()
        os.fsync(kept.fileno())
    stream = getattr(event, "stream", None)
    reason = (
        f"this input kept killing the daemon, and was set aside as n = {position} in {FILE_NAME}"
    )
    entries[number].events[index] = SetAside(event.at, stream, reason)
    log.error("set aside input that kept killing the daemon", stream=stream, file=str(file))


def _trial(store: Store) -> tuple[int, int]:
    """The entry and the event at which a child dies."""
    forking = multiprocessing.get_context("fork")
    place = cast("MutableSequence[int]", forking.RawArray("q", _NOWHERE))
    child = forking.Process(target=_play, args=(store, place))
    child.start()
    child.join()
    survived = child.exitcode in (0, -signal.SIGTERM, -signal.SIGINT)
    return _NOWHERE if survived else (place[0], place[1])


def _play(store: Store, place: MutableSequence[int]) -> None:
    """In the child, which only reads the store, and leaves without closing it."""
    store.leave_lock_to_parent()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with contextlib.suppress(OSError):  # If memory runs out, Linux is to kill this process first.
        Path("/proc/self/oom_score_adj").write_text("1000")
    with contextlib.suppress(StoreError):  # The parent will meet that too, and explain it.
        journal = JournalledEngine(store)
        for number, entry in enumerate(store.journal()):
            for index, events in enumerate(entry.batches()):
                place[:] = number, index
                for records in journal.apply(Entry(events)):
                    records.messages()
        place[:] = _NOWHERE


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
