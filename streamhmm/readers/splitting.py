"""Text as cells and characters."""

import csv
import re

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.missing import is_missing
from streamhmm.base.numbers import number_in
from streamhmm.kernels.cells import gather_column, scan_cells

WHITESPACE = " "
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_EMPTY_ROW = re.compile(r'(?:""(?!")|[\s,;|])*+')


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


class Grid:
    """Whole lines of simple cells, whose columns are cut out only when asked for."""

    def __init__(
        self, text: str, delimiter: str, width: int, numeric: list[int], mark: str
    ) -> None:
        self._text = np.frombuffer(text.encode(), np.uint8)
        count = np.count_nonzero(self._text == ord("\n"))
        self._ends, places = np.empty((count, width), np.int64), np.full(width, -1)
        places[numeric] = range(len(numeric))
        numbers = np.empty((count, len(numeric)))
        unread = scan_cells(self._text, ord(delimiter), ord(mark), places, self._ends, numbers)
        #: Whether each line is one full row. Nothing else here means anything otherwise.
        self.is_regular = unread >= 0
        is_read = numeric and len(set(numeric)) == len(numeric) and 0 <= unread <= numbers.size // 8
        #: The `numeric` columns, unless a cell of them needs the whole grammar.
        self.numbers = numbers if is_read else None
        for row, place in np.argwhere(np.isinf(numbers)).tolist() if is_read and unread else ():
            cell = row * width + numeric[place]
            start = self._ends.flat[cell - 1] + 1 if cell else 0
            given = self._text[start : self._ends.flat[cell]].tobytes().decode()
            number = number_in(given) if mark == "." and "e" in given.lower() else None
            numbers[row, place] = number
            if number is None and not is_missing(given):
                self.numbers = None
                break

    def cells(self, index: int) -> list[str]:
        out = np.empty(len(self._text), np.uint8)
        length = gather_column(self._text, self._ends.ravel(), self._ends.shape[1], index, out)
        cells = out[: length - 1].tobytes().decode().split("\n")
        # Spaces are the lowest bytes, and as signed ones those beyond ASCII are lower still.
        is_tight = np.count_nonzero(out[:length].view(np.int8) <= ord(" ")) == len(cells)
        return cells if is_tight else list(map(str.strip, cells))

    def is_lettered(self) -> bool:
        """Whether any line may begin with a word."""
        starts = np.append(0, self._ends[:-1, -1] + 1)
        return bool(self._text[starts + (self._text[starts] == ord('"'))].max() >= ord("A"))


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
