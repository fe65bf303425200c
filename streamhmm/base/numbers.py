"""The one grammar of numbers written as text.

A number is ASCII digits with an optional sign, point and exponent. Python's `int` and `float` also
take `1_0` and the digits of other scripts, which no log means as numbers, so input reaches them
only through this module. readers/numbers.py rewrites a spreadsheet's forms into this grammar.
"""

import math
import re

#: Enough for any identifier, and far fewer than make `int` slow.
_INTEGER = re.compile(r"[+-]?[0-9]{1,40}")
_MAY_BE_FINITE = re.compile(r"[0-9.eE+-]+")


def suits_float(text: str) -> bool:
    """Whether `float` keeps to the grammar on this text. Ask once of many cells, joined."""
    return text.isascii() and "_" not in text


def float_in(text: str) -> float | None:
    """The number that `text` spells between any spaces. It may be `inf` or `nan`."""
    text = text.strip()
    try:
        return float(text) if suits_float(text) else None
    except ValueError:
        return None


def number_in(text: str) -> int | float | None:
    """The finite number that `text` spells with no space around it. An integer stays exact."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if not _MAY_BE_FINITE.fullmatch(text):  # Words are common, and an exception is slow.
        return None
    number = float_in(text)
    return number if number is not None and math.isfinite(number) else None
