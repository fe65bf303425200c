"""A queue of chunks in a file without a name, which goes when the process does."""

import os
import shutil
import tempfile
from collections import deque
from pathlib import Path

_MAX_BYTES = 4 << 30
# The store shares the disk, and matters more.
_LEAVE_FREE = 256 << 20


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        # Where each chunk starts, and its size.
        self._chunks: deque[tuple[int, int]] = deque()

    def __bool__(self) -> bool:
        return bool(self._chunks)

    def put(self, chunk: bytes) -> bool:
        """False if there is no room for it."""
        start = sum(self._chunks[-1]) if self else 0
        try:
            room = start < _MAX_BYTES and shutil.disk_usage(self._folder).free > _LEAVE_FREE
            if not room or os.pwrite(self._file.fileno(), chunk, start) < len(chunk):
                return False
        except OSError:
            return False
        self._chunks.append((start, len(chunk)))
        return True

    def take(self) -> bytes:
        start, size = self._chunks.popleft()
        chunk = os.pread(self._file.fileno(), size, start)
        if not self:
            self.clear()
        return chunk

    def clear(self) -> None:
        self._chunks.clear()
        self._file.truncate(0)

    def close(self) -> None:
        self._file.close()
