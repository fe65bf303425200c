"""The one grammar of durations: a number and a unit, as in 0.5s, 10m, 2h or 7d."""

import re
from decimal import Decimal

_MILLISECONDS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_SPELLINGS = {"min": "m", "sec": "s", "hr": "h"}
_PART = r"(\d{1,12}(?:\.\d{0,9})?|\.\d{1,9}) ?(ms|min|sec|hr|[dhms]) ?"
#: What to tell someone who wrote something else.
DURATION_ADVICE = "write a number and a unit, as in 0.5s, 10m, 2h or 7d"


def seconds_in(text: str) -> float | None:
    """The duration that `text` spells, if any. Parts add up, as in 1h30m. 0 needs no unit."""
    text = text.strip()
    if not re.fullmatch(f"0|(?:{_PART}){{1,5}}", text, re.ASCII):
        return None
    parts = re.findall(_PART, text)
    total = sum(Decimal(size) * _MILLISECONDS[_SPELLINGS.get(unit, unit)] for size, unit in parts)
    return float(total / 1000)


def duration_text(seconds: float) -> str:
    """In the largest unit that divides it. `seconds_in` reads it back, to the nanosecond."""
    for unit in "dhm":
        if seconds and 1000 * seconds % _MILLISECONDS[unit] == 0:
            return f"{int(1000 * seconds // _MILLISECONDS[unit])}{unit}"
    return f"{seconds:.9f}".rstrip("0").removesuffix(".") + "s"


def rough_duration(seconds: float) -> str:
    """Rounded to the largest unit of which it holds two."""
    size = next((size for size in _MILLISECONDS.values() if 1000 * seconds >= 2 * size), 1)
    return duration_text(round(1000 * seconds / size) * size / 1000)
