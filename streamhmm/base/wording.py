"""Users' values as they appear in messages."""

import difflib
import re
import reprlib
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

_PLAIN = re.compile(r"-?\w[\w.+-]{0,40}")
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 60
_BRIEF.maxlevel = 2


def brief(value: object) -> str:
    """A user's value for a message: short, and with control characters escaped."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    try:
        return _BRIEF.repr(value)
    except ValueError:  # Python refuses to print an integer of thousands of digits.
        return "a huge number"


def shown(value: object) -> str:
    """Like `brief`, but a plain word or number needs no quotes."""
    is_plain = isinstance(value, str) and _PLAIN.fullmatch(value)
    return str(value) if is_plain else brief(value)


def listing(values: Sequence[Any], most: int = 12, show: Callable[[Any], str] = shown) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(show, values[:most])) + more


def suggestion(word: str, known: Collection[str]) -> str:
    """The remedy for a misspelt name."""
    names = list(known)
    close = difflib.get_close_matches(word[:60].lower(), [n for n in names[:2000] if len(n) < 60])
    return f"did you mean {brief(close[0])}?" if close else f"use one of {listing(names)}"
