"""Times as logs give them."""

import math
from datetime import UTC, datetime

# As seconds this is the year 5138, and as milliseconds 1973.
_LEAST_MILLISECONDS = 1e11


def seconds(time: object) -> float | None:
    """Seconds since 1970, from ISO 8601 (UTC if it has no offset) or epoch seconds or ms."""
    if isinstance(time, bool) or not isinstance(time, str | int | float):
        return None
    try:
        number = float(time.replace(",", ".") if isinstance(time, str) else time)
    except (ValueError, OverflowError):
        try:
            moment = datetime.fromisoformat(str(time).strip().upper())
        except ValueError:
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not math.isfinite(number):
        return None
    return number / 1000 if abs(number) >= _LEAST_MILLISECONDS else number
