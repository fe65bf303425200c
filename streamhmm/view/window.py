"""The part of a log that a report shows: `--from` and `--to`."""

import contextlib
import math
import re
from typing import Any, NamedTuple, Self

from streamhmm.base.errors import StreamHMMError
from streamhmm.base.times import TimeError, TimeGrammar, iso_text, seconds

_POSITION = re.compile(r"\s*(t\s*=\s*)?([0-9]{1,18})\s*")


class Window(NamedTuple):
    """As the history's queries take it: times, and positions in each epoch. All are inclusive."""

    start: str | None = None
    end: str | None = None
    first: int | None = None
    last: int | None = None

    @classmethod
    def read(cls, since: str | None, until: str | None, grammar: TimeGrammar, timed: bool) -> Self:
        """A whole number is a position if it follows `t=`, or if the log is not `timed`."""
        (start, first), (end, last) = (_bound(each, grammar, timed) for each in (since, until))
        for low, high in (start, end), (first, last):
            if low is not None and high is not None and low > high:
                raise StreamHMMError(f"--from {since} is after --to {until}")
        start_text, end_text = (None if at is None else iso_text(at) for at in (start, end))
        return cls(start_text, end_text, first, last)

    @property
    def times(self) -> dict[str, Any]:
        return {"start": self.start, "end": self.end}

    @property
    def is_whole(self) -> bool:
        return self == Window()

    def reaches(self, first: float, last: float) -> bool:
        """Whether any of these positions is inside."""
        return (self.first or 0) <= last and first <= (math.inf if self.last is None else self.last)

    def __str__(self) -> str:
        since, until = (
            time or (t is not None and f"t = {t:,}")
            for time, t in ((self.start, self.first), (self.end, self.last))
        )
        return " ".join([f"from {since}"] * bool(since) + [f"to {until}"] * bool(until))


def _bound(text: str | None, grammar: TimeGrammar, timed: bool) -> tuple[float | None, int | None]:
    if text is None:
        return None, None
    if (position := _POSITION.fullmatch(text)) and (position[1] or not timed):
        return None, int(position[2])
    if not timed:
        raise StreamHMMError(
            f"the log has no times, so {text!r} is not in it: give --from and --to as positions, "
            "such as t=5000, or name the times with --time-column"
        )
    time = seconds(text)
    with contextlib.suppress(TimeError):
        time = grammar.seconds(text)
    if time is None and position:  # Too great for a time.
        return None, int(position[2])
    if time is None:
        raise StreamHMMError(f"{text!r} is no time or position: write 2027-01-02T09:00 or t=5000")
    return time, None
