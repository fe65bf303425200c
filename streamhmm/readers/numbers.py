"""Numbers as spreadsheets write them: with decimal commas, and with thousands marked.

They are only recognised and rewritten here: base/numbers.py reads the result.
"""

import re
from collections.abc import Iterable

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.base.numbers import float_in

_PLAIN = re.compile(r"[+\-\u2212]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(
    r"[+\-\u2212]?[1-9]\d{0,2}(?P<group>[.,' \u2019\u00a0\u202f])\d{3}((?P=group)\d{3})*"
    r"((?!(?P=group))[.,]\d+)?",
    re.ASCII,
)
_UNUSUAL = re.compile(r"[,'\u2019\u00a0\u202f\u2212 ]")
_OTHER_MARK = {".": ",", ",": "."}
_decode_floats = msgspec.json.Decoder(list[float | None]).decode


def is_number(cell: str) -> bool:
    return bool(_PLAIN.fullmatch(cell) or _GROUPED.fullmatch(cell))


def as_number(cell: str) -> float | None:
    """Good enough to compare columns by, whichever the decimal mark is."""
    plain = _PLAIN.fullmatch(cell)
    return float_in(cell.replace(",", ".").replace("\u2212", "-")) if plain else None


def as_floats(cells: list[str]) -> NDArray[np.float64] | None:
    """At several times the speed of `float`, if every cell is empty or a number as in JSON."""
    try:
        text = ",".join([cell or "null" for cell in cells] if "" in cells else cells)
        numbers = _decode_floats(f"[{text}]")
    except ValueError:
        return None
    return np.array(numbers, np.float64) if len(numbers) == len(cells) else None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that these cells use, if those that leave no doubt agree. 1,234 leaves doubt."""
    marks = set()
    for cell in cells:
        plain, grouped = _PLAIN.fullmatch(cell), _GROUPED.fullmatch(cell)
        if grouped and not plain and grouped["group"] in _OTHER_MARK:
            marks.add(_OTHER_MARK[grouped["group"]])
        elif bool(plain) != bool(grouped):
            marks.update(mark for mark in _OTHER_MARK if mark in cell)
    return marks.pop() if len(marks) == 1 else None


def standardise(cells: list[str], mark: str | None) -> tuple[list[str], dict[int, str]]:
    """The cells in the plain grammar, and by position why any is ambiguous."""
    together = "".join(cells)
    if not _UNUSUAL.search(together) and (mark != "," or "." not in together):
        return cells, {}
    if mark == "," and "." not in together and not _UNUSUAL.search(together.replace(",", "")):
        return [cell.replace(",", ".") for cell in cells], {}
    spelt, doubts = [], {}
    for position, cell in enumerate(cells):
        plain, grouped = _PLAIN.fullmatch(cell), _GROUPED.fullmatch(cell)
        if plain and grouped and mark is None and "," in cell:
            doubts[position] = (
                f"the comma in {cell} may mark decimals or thousands: "
                "give --decimal , or --decimal ."
            )
        elif grouped and (not plain or mark == _OTHER_MARK[grouped["group"]]):
            cell = cell.replace(grouped["group"], "").replace(",", ".")
        elif plain and mark != ".":
            cell = cell.replace(",", ".")
        spelt.append(cell.replace("\u2212", "-"))
    return spelt, doubts
