"""Text as cells and characters."""

import csv
import re
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats
from streamhmm.base.numbers import number_in
from streamhmm.kernels.cells import find_bounds, gather_column, note_initials, read_numbers
from streamhmm.kernels.text import PADDING, SPAN, padded

WHITESPACE = " "
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_EMPTY_ROW = re.compile(r'(?:""(?!")|[\s,;|])*+')


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def count_lines(text: str) -> int:
    """Several times faster than `str.count`."""
    codes = np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)
    return int(np.count_nonzero(codes == ord("\n")))


class Deferred(Sequence[Any]):
    """A column that is cut from the text only if it is used, as by an error that quotes it."""

    def __init__(self, cut: Callable[[], list[Any]], count: int) -> None:
        self._cut, self._count = cut, count

    @cached_property
    def _cells(self) -> list[Any]:
        return self._cut()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        return iter(self._cells)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            return Deferred(lambda: self._cells[rows], len(range(self._count)[rows]))
        return self._cells[rows]


class Grid:
    """Whole lines of simple cells, whose columns are cut out only when asked for."""

    def __init__(self, text: str, delimiter: str, width: int) -> None:
        self._text, self._width = padded(text.encode()), width
        self.count = int(np.count_nonzero(self._text == ord("\n")))
        size, bounds = (
            len(self._text) - len(PADDING),
            np.empty(self.count * width + 1 + SPAN, np.int64),
        )
        #: Whether each line is one full row. Nothing else here means anything otherwise.
        self.is_regular = find_bounds(self._text, size, ord(delimiter), width, bounds)
        self._bounds = bounds[:-SPAN]
        self._cut: dict[int, list[str]] = {}

    def numbers(
        self, columns: list[int], mark: str, missing: Collection[str] = ()
    ) -> Floats | None:
        """None if a cell needs the whole grammar. An empty or `missing` one is NaN."""
        numbers = np.empty((self.count, len(columns)))
        words = np.array([text for text in missing if len(text) < 8], "S8").view(np.uint64)
        unread = read_numbers(
            self._text, self._bounds, self._width, np.array(columns), ord(mark), words, numbers
        )
        for found, index in zip(numbers.T, columns, strict=True) if unread else ():
            rows = np.flatnonzero(np.isinf(found)).tolist()
            given = list(map(self.cells(index).__getitem__, rows)) if rows else []
            values: dict[str, float | None] = {}
            for cell in set(given):
                values[cell] = number_in(cell) if mark == "." and "e" in cell.lower() else None
                if values[cell] is None and cell not in missing:
                    return None
            found[rows] = list(map(values.__getitem__, given))
        return numbers

    def cells(self, index: int) -> list[str]:
        if index not in self._cut:
            out = np.empty(len(self._text), np.uint8)
            length = gather_column(self._text, self._bounds, self._width, index, out)
            cells = str(out.data[: length - 1], "utf-8").split("\n")
            # Spaces are the lowest bytes, and as signed ones those beyond ASCII are lower still.
            is_tight = np.count_nonzero(out[:length].view(np.int8) <= ord(" ")) == len(cells)
            self._cut[index] = cells if is_tight else list(map(str.strip, cells))
        return self._cut[index]

    def has_empty_cell(self) -> bool:
        return bool((np.diff(self._bounds) == 1).any())

    def may_hold(self, index: int, initials: Container[str]) -> bool:
        """False if no cell of the column begins with any of these, even after spaces."""
        seen = np.zeros(256, np.bool_)
        note_initials(self._text, self._bounds, self._width, index, seen)
        found = map(chr, np.flatnonzero(seen).tolist())
        return any(not " " < first <= "~" or first in initials for first in found)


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
