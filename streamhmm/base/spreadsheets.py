"""Columns as CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import msgspec

from streamhmm.base.numbers import number_in

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")


def csv_text(columns: Sequence[list[Any]]) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    return "".join(csv_rows(columns)).encode()


def csv_rows(columns: Sequence[list[Any]]) -> list[str]:
    rows: list[str] = []
    writer = csv.writer(SimpleNamespace(write=rows.append))
    writer.writerows(zip(*map(_csv_cells, columns), strict=True))
    return rows


def _csv_cells(column: list[Any]) -> Iterable[Any]:
    kinds = set(map(type, column)) - {type(None)}
    if kinds <= {int}:
        return column
    if kinds == {float}:  # Several times faster than the csv module's repr().
        return msgspec.json.encode(column)[1:-1].decode().replace("null", "").split(",")
    if kinds <= {str, bool}:
        return map({value: _csv_cell(value) for value in set(column)}.__getitem__, column)
    return map(_csv_cell, column)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, bool | list | dict):
        return msgspec.json.encode(value).decode()
    if isinstance(value, str) and _FORMULA.match(value) and number_in(value) is None:
        return "'" + value
    return value
