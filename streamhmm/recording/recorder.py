"""Writes a recording that continues exactly across restarts and crashes.

Events are numbered, and written only once the daemon has committed them. After a crash the file
says how far it got, and the daemon's journal supplies the rest.
"""

import glob
import mmap
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Event, State
from streamhmm.recording.format import (
    FORMAT,
    Opening,
    RecordingError,
    encode_events,
    event_number,
    is_recording,
    read_recording,
)

DEFAULT_PART_BYTES = 256 << 20
_PART_DIGITS = 6


class Recorder:
    """Appends to `path`, and renames each full part to NAME.000001.jsonl and so on.

    `origin` names the store whose events these are. `position` is the number of the last event
    in the file, or None while there is no part of that store to continue.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        origin: str,
        max_bytes: int = DEFAULT_PART_BYTES,
        keep: int | None = None,
    ) -> None:
        self.path = Path(path)
        self.position: int | None = None
        self._origin = origin
        self._max_bytes = max_bytes
        self._keep = keep
        self._event_bytes = 0
        self._outdated = False
        if self.path.suffix == ".gz":
            raise RecordingError(f"{path}: recordings are written uncompressed; gzip old parts")
        with self._reporting():
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._file = _open_locked(self.path)
            try:
                self._find_end()
            except BaseException:
                self._file.close()
                raise

    @property
    def full(self) -> bool:
        """The opening does not count, or many streams would fill a part before its first event."""
        return self._outdated or self._event_bytes >= self._max_bytes

    def write(self, first_number: int, events: Sequence[Event]) -> None:
        """Appends those of the events that the file lacks, if they continue it."""
        if self.position is None or first_number > self.position + 1:
            return
        events = events[self.position + 1 - first_number :]
        lines = encode_events(events, self.position + 1)
        with self._reporting():
            self._file.write(lines)
            self._file.flush()
        self.position += len(events)
        self._event_bytes += len(lines)

    def start_part(
        self, position: int, configuration: Configuration, states: Iterable[tuple[str, bytes]]
    ) -> None:
        """Begins a part with the engine as it stood after event `position`."""
        now = time.time()
        opening = Opening(FORMAT, self._origin, position, now, *configuration.saved())
        draft_path = self.path.with_name(f".{self.path.name}.new")
        with self._reporting():
            draft_path.unlink(missing_ok=True)
            draft = _open_locked(draft_path)
            draft.write(encode_events([opening]))
            for stream, state in states:
                draft.write(encode_events([State(now, stream, state)]))
            _sync(draft)
            self._retire()
            draft_path.replace(self.path)
            self._file.close()
            self._file, self.position, self._event_bytes = draft, position, 0
            self._outdated = False
            _sync_folder(self.path.parent)

    def sync(self) -> None:
        with self._reporting():
            _sync(self._file)

    def close(self) -> None:
        with self._reporting():
            self._file.close()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:
            raise RecordingError(f"another daemon is recording to {self.path}") from None
        except OSError as error:
            raise RecordingError(f"cannot record to {self.path}: {error.strerror}") from error

    def _find_end(self) -> None:
        if os.fstat(self._file.fileno()).st_size == 0:
            return
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            first_line = content[: content.find(b"\n") + 1]
            if not is_recording(first_line):
                raise RecordingError(f"{self.path} exists and is no recording: name another file")
            opening = next(read_recording([first_line], str(self.path)))
            if not isinstance(opening, Opening) or opening.origin != self._origin:
                return
            end = content.rfind(b"\n") + 1
            try:
                last = event_number(content[content.rfind(b"\n", 0, end - 1) + 1 : end])
            except ValueError:
                return  # a damaged part is set aside as it is
            last_state = content.rfind(b'\n{"event":"state"', 0, end)
            self._event_bytes = end - max(content.find(b"\n", last_state + 1) + 1, len(first_line))
        self._file.truncate(end)
        # A part of an older format takes what the journal still owes it, and nothing newer.
        self._outdated = opening.format < FORMAT
        self.position = opening.position if last is None else last

    def _retire(self) -> None:
        """Gives the current part its number, and drops the parts beyond `keep`."""
        if os.fstat(self._file.fileno()).st_size == 0:
            return
        _sync(self._file)
        stem, suffix = self.path.stem, self.path.suffix
        pattern = f"{glob.escape(stem)}.{'[0-9]' * _PART_DIGITS}{glob.escape(suffix)}"
        parts = sorted([*self.path.parent.glob(pattern), *self.path.parent.glob(pattern + ".gz")])
        last = int(parts[-1].name[len(stem) + 1 :][:_PART_DIGITS]) if parts else 0
        parts.append(self.path.rename(self.path.with_stem(f"{stem}.{last + 1:0{_PART_DIGITS}}")))
        if self._keep is not None:
            for part in parts[: max(len(parts) - self._keep, 0)]:
                part.unlink()


def _open_locked(path: Path) -> BinaryIO:
    """A new file is for its owner alone, since it will hold every message."""
    import fcntl  # Windows has none, and must still get as far as being told so.

    file = os.fdopen(os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "a+b")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        file.close()
        raise
    return file


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
