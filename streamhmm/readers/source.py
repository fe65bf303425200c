"""A file or pipe as text, in pieces of bounded size."""

import codecs
import contextlib
import functools
import gzip
import io
import os
import re
import select
import stat
import sys
import zlib
from collections.abc import Callable, Container, Iterator
from typing import Any

from streamhmm.engine import MAX_PAYLOAD_BYTES
from streamhmm.readers.binary import as_csv
from streamhmm.readers.options import InputError
from streamhmm.readers.splitting import count_lines

BLOCK_BYTES = 1 << 16
#: In characters. A longer line is rejected; one past the second limit ends the run.
MAX_LINE = MAX_PAYLOAD_BYTES
ENDLESS_LINE = 32 * MAX_LINE

# Real text holds no lone surrogates, so these can mark a fault in the line where it happened.
UNDECODABLE, TOO_LONG, CUT_OFF = "\udcff", "\udcfe", "\udcfd"
FAULT = re.compile("[\ud800-\udfff]")
codecs.register_error("streamhmm.mark", lambda error: (UNDECODABLE, error.end))


class Source:
    """Use it in a `with` block. Every kind of line end reaches the caller as a line feed."""

    def __init__(
        self, path: str | os.PathLike[str], encoding: str = "utf-8", sheet: str | None = None
    ) -> None:
        self.path = os.fspath(path)
        #: As error records give it: None for standard input.
        self.file = None if self.path == "-" else FAULT.sub("?", self.path)
        self.name = self.file or "standard input"
        self.encoding = encoding
        #: Text that has been read but not yet handed out, and the number of its first line.
        self.pending = ""
        self.line = 1
        self.exhausted = False
        #: Set for a recording, which is replayed to its end however much of it was rejected.
        self.verbatim = False
        self._decoder = io.IncrementalNewlineDecoder(_decoder(encoding), translate=True)
        self._open = contextlib.ExitStack()
        #: Whether the file's name, or its binary form, says that it is a table.
        self.is_table = self.path.lower().endswith((".csv", ".csv.gz"))
        #: How many bytes are read at once. Wide rows repay more.
        self.appetite = BLOCK_BYTES
        self._sheet = sheet
        self._pieces: Iterator[bytes] | None = None
        if self.file is None:
            raw: Any = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
            self._bytes = io.BufferedReader(raw, BLOCK_BYTES)
            self._open.callback(self._bytes.detach)
        else:
            self._bytes = self._open.enter_context(open(self.path, "rb"))  # noqa: SIM115
        #: In bytes. None for a pipe or a terminal, whose next line may not exist yet.
        self.size = _size(self._bytes)
        self.position = 0

    def __enter__(self) -> "Source":
        _keep_freed_memory()
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    @property
    def live(self) -> bool:
        return self.size is None

    @property
    def drained(self) -> bool:
        """Whether no line is waiting. Another thread may ask while one waits in `read`."""
        with contextlib.suppress(OSError, ValueError):
            return "\n" not in self.pending and not select.select([self._bytes], [], [], 0)[0]
        return False

    def read(self) -> bool:
        """Adds to `pending` whatever is waiting, or waits for something. False at the end."""
        if self.exhausted:
            return False
        self._pieces = self._pieces or self._unpacked()
        try:
            data, fault = next(self._pieces, b""), ""
        except (EOFError, gzip.BadGzipFile, zlib.error):
            data, fault = b"", CUT_OFF
        self.exhausted = not data
        try:
            self.pending += self._decoder.decode(data, final=self.exhausted) + fault
        except UnicodeError as error:
            raise InputError(f"{self.name} is not {self.encoding} text: {error}") from None
        if self.size is not None:
            self.position = self._bytes.tell()
        return bool(data or self.pending)

    def _unpacked(self) -> Iterator[bytes]:
        if not (start := self._bytes.peek(8)):  # A terminal reports its end only once.
            return iter(())
        if table := as_csv(start, self._bytes, self.name, self._sheet):
            self.is_table = True
            return table
        stream = gzip.GzipFile(fileobj=self._bytes) if start[:2] == b"\x1f\x8b" else self._bytes
        return iter(lambda: stream.read1(self.appetite), b"")

    def take(self, length: int) -> tuple[int, str]:
        """Hands out the start of `pending`, with the number of its first line."""
        first, text = self.line, self.pending[:length]
        self.pending = self.pending[length:]
        self.line += count_lines(text)
        return first, text

    def blank_out(self, lines: Container[int]) -> None:
        """Empties those lines of `pending`, counted from 0."""
        numbered = enumerate(self.pending.split("\n"))
        self.pending = "\n".join("" if index in lines else line for index, line in numbered)

    def pieces(self) -> Iterator[tuple[int, str]]:
        """The rest of the text, cut anywhere."""
        while self.pending or self.read():
            if self.pending:
                yield self.take(len(self.pending))

    def blocks(self, divide: Callable[[str], int] | None = None) -> Iterator[tuple[int, str]]:
        """The rest of the text as whole lines, each block with the number of its first.

        `divide` says where a long line may be cut, or 0. Only then does a block lack a line feed.
        """
        while True:
            end = self.pending.find("\n")
            length = len(self.pending) if end < 0 else end
            if length > BLOCK_BYTES and divide and (cut := divide(self.pending[:BLOCK_BYTES])):
                yield self.take(cut)
            elif length > MAX_LINE:
                yield self.line, self.pending[:200] + TOO_LONG + "\n"
                self.skip_line()
            elif end >= 0:
                yield self.take(self.pending.rfind("\n", 0, end + 2 * self.appetite) + 1)
            elif not self.exhausted:
                self.read()
            elif self.pending:
                self.pending += "\n"
            else:
                return

    def skip_line(self) -> None:
        skipped = 0
        while (end := self.pending.find("\n")) < 0 and not self.exhausted:
            skipped += len(self.pending)
            if skipped > ENDLESS_LINE:
                raise InputError(f"{self.name}, line {self.line}: {self.fault(TOO_LONG)}")
            self.pending = ""
            self.read()
        self.take(end + 1 or len(self.pending))

    def fault(self, text: str) -> str | None:
        """Why a piece of this source's text could not be read, if it could not."""
        if text.isascii() or not FAULT.search(text):
            return None
        if TOO_LONG in text:
            return (
                f"the line is longer than {MAX_LINE:,} characters; "
                "if each character is an observation, give --chars"
            )
        if CUT_OFF in text:
            return "the gzip data is cut off or damaged here"
        return (
            f"the line is not {self.encoding.upper()} text: name its encoding with --encoding, "
            "such as cp1252 or utf-16"
        )


@functools.cache
def _keep_freed_memory() -> None:
    """Once it has freed a block this large, glibc keeps as much for reuse. Otherwise it may give
    each batch's memory back to the system, and touching it again costs as much as reading."""
    bytes(1 << 24)


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)  # Refuses codecs such as rot13 too.
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise InputError(f"--encoding {encoding} is not a known text encoding") from None
    return codecs.getincrementaldecoder("utf-8-sig" if name == "utf-8" else name)("streamhmm.mark")


def _size(stream: io.BufferedReader) -> int | None:
    try:
        status = os.fstat(stream.fileno())
    except OSError:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
