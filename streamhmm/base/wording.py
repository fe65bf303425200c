"""Users' values as they appear in messages."""

import difflib
import re
import reprlib
from collections.abc import Callable, Collection, Sequence
from typing import Any

import msgspec

_PLAIN = re.compile(r"-?\w[\w.+-]{0,40}")
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 60
_BRIEF.maxlevel = 2


def brief(value: object) -> str:
    """A user's value for a message: short, and with control characters escaped."""
    if hasattr(value, "tolist") and type(value).__module__.startswith("numpy"):
        value = value.tolist()  # Known by name, since `--help` imports this module.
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


def printable(value: Any) -> str:
    """Text with escapes in place of anything that could steer a terminal."""
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def place(file: str | None, line: int | None) -> str:
    return ", ".join(filter(None, (file, f"line {line}" if line else None))) or "input"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
