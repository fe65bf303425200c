"""A source's lines as bytes, for files whose lines wrap a payload, a model or a stream's state."""

from collections.abc import Iterator

from streamhmm.readers.options import InputError
from streamhmm.readers.source import CUT_OFF, Source

#: In characters. Escaped, the longest payload takes a tenth of this.
MAX_WRAPPING_LINE = 64 << 20


class ByteLines:
    """Lines keep their line feed, so one that lacks it was last, and may have been cut off."""

    def __init__(self, source: Source) -> None:
        self._source = source
        #: Whether asking for another line might wait for a pipe.
        self.drained = True
        #: Whether gzip data ended before it should have.
        self.broken = False

    def __iter__(self) -> Iterator[bytes]:
        for block in self.blocks():
            *lines, last = block.splitlines(keepends=True)
            self.drained = False
            yield from lines
            self.drained = True
            yield last

    def blocks(self) -> Iterator[bytes]:
        """All the lines that have arrived."""
        start: list[str] = []
        length = 0
        for number, piece in self._source.pieces():
            self.broken = piece.endswith(CUT_OFF)
            whole, end, rest = piece.removesuffix(CUT_OFF).rpartition("\n")
            if end:
                yield _encode("".join([*start, whole, end]))
                start, length = [], 0
            start.append(rest)
            length += len(rest)
            if length > MAX_WRAPPING_LINE:
                raise InputError(
                    f"{self._source.name}, line {number}: "
                    f"the line is longer than {MAX_WRAPPING_LINE:,} characters"
                )
        if length:
            yield _encode("".join(start))


def _encode(text: str) -> bytes:
    """Bytes that were no text become bytes that are no UTF-8, which every parser here refuses."""
    return text.encode(errors="surrogatepass")
