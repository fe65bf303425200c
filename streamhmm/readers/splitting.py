"""Text as cells and characters."""

import csv
import re

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats
from streamhmm.readers.numbers import listed_floats

WHITESPACE = " "
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_EMPTY_ROW = re.compile(r'(?:""(?!")|[\s,;|])*+')


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


class Grid:
    """Lines without quotation marks, whose columns are cut out with no work for the others."""

    def __init__(self, text: str, delimiter: str, width: int) -> None:
        self._delimiter, self._width = delimiter, width
        self._bytes = np.frombuffer(text.encode(), np.uint8)
        breaks = self._bytes == ord("\n")
        ends = np.flatnonzero(breaks | (self._bytes == ord(delimiter)))
        self._lengths = np.diff(ends, prepend=-1)
        self._count = int(np.count_nonzero(breaks))
        #: Whether each line is one full row. Nothing else here means anything otherwise.
        self.is_regular = (
            len(ends) == self._count * width and breaks[ends[width - 1 :: width]].all()
        )
        if delimiter == WHITESPACE and self._lengths.min() == 1:
            self.is_regular = False
        #: Whether any line may begin with a letter.
        self.is_lettered = self._bytes[(ends - self._lengths + 1)[::width]].max() >= ord("A")

    def cells(self, index: int) -> list[str]:
        text = self._cut([index]).decode()
        return list(map(str.strip, text.split(text[-1])[:-1]))

    def floats(self, indices: list[int]) -> Floats | None:
        """Those columns, if they hold nothing but numbers as in JSON."""
        chosen = sorted(set(indices))
        text = self._cut(chosen)[:-1].replace(b"\n", b",").replace(self._delimiter.encode(), b",")
        numbers = listed_floats(text, self._count * len(chosen))
        order = list(map(chosen.index, indices))
        return None if numbers is None else numbers.reshape(self._count, -1).take(order, axis=1)

    def _cut(self, indices: list[int]) -> bytes:
        """The cells of those columns, each with the delimiter or line feed that ends it."""
        wanted = np.zeros((self._count, self._width), np.bool_)
        wanted[:, indices] = True
        return self._bytes[np.repeat(wanted.ravel(), self._lengths)].tobytes()


def unquote(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"').strip() if quoted else cell


def is_empty_row(line: str) -> bool:
    """Separators and nothing else. A lone "" is not one: it is a missing observation."""
    return line.strip() != '""' and bool(_EMPTY_ROW.fullmatch(line))


def split_plainly(line: str, delimiter: str) -> list[str]:
    """At every delimiter, so that a stray quotation mark stays what it is."""
    cells = line.split() if delimiter == WHITESPACE else line.split(delimiter)
    return [unquote(cell.strip()) for cell in cells] if '"' in line else list(map(str.strip, cells))


def split_quoted(text: str, delimiter: str) -> list[str] | None:
    """By the rules of CSV. None if a quoted cell is still open at the end."""
    lines = [text.strip() if delimiter == WHITESPACE else text, ""]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    return list(map(str.strip, cells)) if reader.line_num == 1 else None


def split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return [unquote(line.strip())]
    if '"' in line and delimiter != "\t" and (cells := split_quoted(line, delimiter)):
        return cells
    return split_plainly(line, delimiter)
