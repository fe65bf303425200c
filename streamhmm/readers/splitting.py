"""Text as cells and characters."""

import csv
import re
from collections.abc import Container

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats
from streamhmm.base.missing import is_missing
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


class Grid:
    """Whole lines of simple cells, whose columns are cut out only when asked for."""

    def __init__(
        self, text: str, delimiter: str, width: int, numeric: list[int], mark: str
    ) -> None:
        self._text, self._width = padded(text.encode()), width
        self.count = int(np.count_nonzero(self._text == ord("\n")))
        bounds, size = (
            np.empty(self.count * width + 1 + SPAN, np.int64),
            len(self._text) - len(PADDING),
        )
        #: Whether each line is one full row. Nothing else here means anything otherwise.
        self.is_regular = find_bounds(self._text, size, ord(delimiter), width, bounds)
        self._bounds = bounds[:-SPAN]
        #: The `numeric` columns, unless a cell of them needs the whole grammar.
        self.numbers = self._numbers(numeric, mark) if numeric and self.is_regular else None

    def _numbers(self, columns: list[int], mark: str) -> Floats | None:
        numbers = np.empty((self.count, len(columns)))
        unread = read_numbers(
            self._text, self._bounds, self._width, np.array(columns), ord(mark), numbers
        )
        if unread > numbers.size // 8:
            return None
        for row, place in np.argwhere(np.isinf(numbers)).tolist() if unread else ():
            cell = row * self._width + columns[place]
            given = self._text[self._bounds[cell] + 1 : self._bounds[cell + 1]].tobytes().decode()
            number = number_in(given) if mark == "." and "e" in given.lower() else None
            if number is None and not is_missing(given):
                return None
            numbers[row, place] = number
        return numbers

    def cells(self, index: int) -> list[str]:
        out = np.empty(len(self._text), np.uint8)
        length = gather_column(self._text, self._bounds, self._width, index, out)
        cells = str(out.data[: length - 1], "utf-8").split("\n")
        # Spaces are the lowest bytes, and as signed ones those beyond ASCII are lower still.
        is_tight = np.count_nonzero(out[:length].view(np.int8) <= ord(" ")) == len(cells)
        return cells if is_tight else list(map(str.strip, cells))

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
