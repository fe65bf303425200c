"""Text as cells and characters."""

import csv
import re

import numpy as np
from numpy.typing import NDArray

WHITESPACE = " "
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_EMPTY_ROW = re.compile(r'(?:""(?!")|[\s,;|])*+')


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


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
