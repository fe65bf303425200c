"""How a model's steps lie in time."""

from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple

from streamhmm.base.durations import DURATION_ADVICE, duration_text, seconds_in
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief, suggestion

COMBINATIONS = ("last", "mean", "max", "sum", "count")
_SHORTEST, _LONGEST = 0.001, 3660 * 86_400.0


class Timing(NamedTuple):
    """Durations are in seconds, and whole milliseconds. Only the engine reads these."""

    #: One step's length. Without it, a message is a step.
    every: float | None = None
    #: How long a feature's latest reading stands.
    hold: float | None = None
    #: How several readings in a step become one.
    combine: str = "last"

    @staticmethod
    def checked(every: Any, hold: Any, combine: Any) -> "Timing":
        combine = "last" if combine is None else combine
        if combine not in COMBINATIONS:
            remedy = suggestion(str(combine), COMBINATIONS)
            raise ModelError(f"combine is {brief(combine)}; {remedy}")
        if every is None and combine != "last":
            raise ModelError(f"combine = {combine!r} joins the readings of a step: give `every`")
        return Timing(_seconds(every, "every"), _seconds(hold, "hold"), combine)

    def written(self) -> dict[str, str]:
        """The keys of a model file, for what is not the default."""
        given = {key: value for key, value in self._asdict().items() if value not in (None, "last")}
        return {key: v if key == "combine" else duration_text(v) for key, v in given.items()}


def _seconds(value: Any, key: str) -> float | None:
    if value is None:
        return None
    seconds = seconds_in(value) if isinstance(value, str) else value
    if isinstance(seconds, timedelta):
        seconds = seconds.total_seconds()
    if not isinstance(seconds, Real) or isinstance(seconds, bool):
        raise ModelError(f"{key} is {brief(value)}; {DURATION_ADVICE}")
    seconds = float(seconds)
    if not (_SHORTEST <= seconds <= _LONGEST and abs(round(seconds, 3) - seconds) < 1e-9):
        raise ModelError(f"{key} is {brief(value)}; use whole milliseconds, from 1ms to 3660d")
    return round(seconds, 3)
