"""The one grammar of times, as logs give them."""

import sys
from datetime import UTC, datetime

from streamhmm.base.numbers import float_in

# As seconds this is the year 5138, and as milliseconds 1973.
_LEAST_MILLISECONDS = 1e11


def seconds(time: object) -> float | None:
    """Seconds since 1970, from ISO 8601 (UTC if it has no offset) or epoch seconds or ms."""
    if isinstance(time, bool) or not isinstance(time, str | int | float):
        return None
    number = float_in(time.replace(",", ".")) if isinstance(time, str) else time
    if number is None:
        try:
            moment = datetime.fromisoformat(str(time).strip().upper())
        except ValueError:
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not abs(number) <= sys.float_info.max:
        return None
    return number / 1000 if abs(number) >= _LEAST_MILLISECONDS else float(number)
