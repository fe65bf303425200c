"""Numbers as spreadsheets write them: with decimal commas, thousands marked, and units.

They are only recognised and rewritten here: base/numbers.py reads the result.
"""

import re
from collections import Counter
from collections.abc import Iterable

from streamhmm.base.numbers import float_in

_PLAIN = re.compile(r"[+\-\u2212]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(
    r"[+\-\u2212]?[1-9]\d{0,2}(?P<group>[.,' \u2019\u00a0\u202f])\d{3}((?P=group)\d{3})*"
    r"((?!(?P=group))[.,]\d+)?",
    re.ASCII,
)
_UNUSUAL = re.compile(r"[,'\u2019\u00a0\u202f\u2212 ]")
_UNIT = re.compile(
    r"[A-Z]{0,2}[$€£¥₹]\s?(?=[-(\d])|(?<=[\d)])\s?(?:[%°/$€£¥₹℃℉]|[^\W\d_]){1,8}[23]?(?=\)?$)"
)
_MAY_HAVE_UNIT = re.compile(r"[^0-9.,+-]")
_OTHER_MARK = {".": ",", ",": "."}


def is_number(cell: str) -> bool:
    return bool(_PLAIN.fullmatch(cell) or _GROUPED.fullmatch(cell))


def as_number(cell: str) -> float | None:
    """Good enough to compare columns by, whichever the decimal mark is."""
    plain = _PLAIN.fullmatch(cell)
    return float_in(cell.replace(",", ".").replace("\u2212", "-")) if plain else None


def without_unit(cell: str) -> tuple[str, str]:
    """The number and its unit or currency sign, or else the cell and "". `(2.0)` is negative."""
    unit = None if _PLAIN.fullmatch(cell) else _UNIT.search(cell)
    number = cell[: unit.start()] + cell[unit.end() :] if unit else cell
    if number.startswith("(") and number.endswith(")"):
        number = f"-{number[1:-1]}"
    return (number, unit[0].strip() if unit else "") if is_number(number) else (cell, "")


def is_quantity(cell: str) -> bool:
    """`2B` and `10m` are more often names."""
    return is_number(cell if cell.isalnum() else without_unit(cell)[0])


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that these cells use, if those that leave no doubt agree. 1,234 leaves doubt."""
    marks = set()
    for cell, _ in map(without_unit, cells):
        plain, grouped = _PLAIN.fullmatch(cell), _GROUPED.fullmatch(cell)
        if grouped and not plain and grouped["group"] in _OTHER_MARK:
            marks.add(_OTHER_MARK[grouped["group"]])
        elif bool(plain) != bool(grouped):
            marks.update(mark for mark in _OTHER_MARK if mark in cell)
    return marks.pop() if len(marks) == 1 else None


class NumberColumn:
    """Rewrites one column. Only `readings` have a unit: the commonest among the first of them."""

    def __init__(self, sample: list[str], mark: str | None, readings: bool) -> None:
        self._mark, self._readings, self._unit = mark, readings, _usual_unit(sample)

    def plain(self, cells: list[str]) -> tuple[list[str], dict[int, str]]:
        """The cells in the plain grammar, and by position why any is in doubt."""
        if not (self._readings and _MAY_HAVE_UNIT.search("".join(cells))):
            return _standardise(cells, self._mark)
        usual = self._unit = _usual_unit(cells) if self._unit is None else self._unit
        # A column of symbols or of rounded readings has few distinct cells.
        parts = {cell: without_unit(cell) for cell in set(cells) if cell.strip("0123456789.,-")}
        changed = {cell: number for cell, (number, _) in parts.items() if number != cell}
        others = {cell: unit for cell, (_, unit) in parts.items() if unit not in ("", usual)}
        expected = f"is in {usual}" if usual else "has no unit"
        doubts = {
            row: f"{cell} is in {others[cell]}, but the column {expected}: use one unit"
            for row, cell in enumerate(cells if others else ())
            if cell in others
        }
        spelt, ambiguous = _standardise(list(map(changed.get, cells, cells)), self._mark)
        return spelt, ambiguous | doubts


def _usual_unit(cells: list[str]) -> str | None:
    units: Counter[str] = Counter()
    for cell, count in Counter(cells).items():
        number, unit = without_unit(cell)
        if is_number(number):
            units[unit] += count
    return max(units, key=units.__getitem__, default=None)


def _standardise(cells: list[str], mark: str | None) -> tuple[list[str], dict[int, str]]:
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
