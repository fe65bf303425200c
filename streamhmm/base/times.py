"""The one grammar of times, as devices and spreadsheets write them.

A value is read by itself, never by its neighbours, since the engine cannot look ahead. So the bulk
form only saves work: it gives the same bits as one value at a time.
"""

import contextlib
import re
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.base.missing import is_missing
from streamhmm.base.numbers import float_in, suits_float
from streamhmm.base.wording import brief

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
#: The least numbers in ms, us and ns: each is 1973 in its unit, and 5138 in the one before.
_LEAST_IN_UNIT = (1e11, 1e14, 1e17)
_FORMATS = (*_PER_SECOND, "excel", "dmy", "mdy")
_EXCEL_DAYS_TO_1970 = 25_569
#: A spreadsheet's dates from 1982 to 2063.
_LEAST_DAYS, _MOST_DAYS = 30_000, 60_000
#: The years 1 to 9999.
_EARLIEST, _LATEST = -62_135_596_800, 253_402_300_799
#: 20260301080000 as milliseconds would be in the year 2612.
_LEAST_COMPACT, _MOST_COMPACT = 1.9e13, 2.2e13
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WRITTEN = re.compile(
    r"""(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,?\ )?
    (?P<first>\d{1,4}|[A-Z]{3,9})(?P<mark>[-/.\ ])\ ?(?P<second>\d\d?|[A-Z]{3,9})[-/.,\ ]\ ?
    (?P<third>\d{1,4})
    (?:(?:T|,?\ +)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\ ?(?P<half>[AP]M)?)?
    \ ?(?P<utc>Z|UTC|GMT)?(?P<offset>[+-]\d\d(?::?\d\d)?)?""",
    re.ASCII | re.VERBOSE,
)
_WITHIN_HOUR = re.compile(r":(\d\d):(\d\d)(?:[.,](\d+))?", re.ASCII)
_LONGEST_TEXT = 64
#: A shorter column does not repay the arrays.
_LONG = 32


class TimeError(ValueError):
    """A value is no time. The message says why, and which flag would settle it."""


class TimeGrammar:
    """`time_format` is a unit of epoch numbers, `excel`, `dmy`, `mdy`, or a pattern of `strptime`.

    `timezone`, a name or an offset, is that of times which give none. It is UTC by default.
    """

    def __init__(self, time_format: str | None = None, timezone: str | None = None) -> None:
        self._format, self._zone = time_format or "", _zone(timezone)
        self._is_pattern = "%" in self._format
        if self._is_pattern:
            try:
                example = datetime(2000, 1, 2, tzinfo=UTC).strftime(self._format)
                datetime.strptime(example, self._format)
            except (ValueError, re.error) as error:
                raise ModelError(f"--time-format {brief(time_format)}: {error}") from None
        elif time_format and time_format not in _FORMATS:
            raise ModelError(
                f"--time-format {brief(time_format)} is not known: use one of "
                f"{', '.join(_FORMATS)}, or a pattern such as '%d/%m/%Y %H:%M'"
            )

    def seconds(self, time: object, after: float | None = None) -> float:
        """Seconds since 1970.

        When clocks go back, a local hour comes twice. A time in it is taken for the first, unless
        the second is nearer to `after`, the time before it.
        """
        try:
            moment = self._moment(time)
            if isinstance(moment, datetime):
                moment = self._since_1970(moment, after)
            if _EARLIEST <= moment <= _LATEST:
                return moment
        except TimeError:
            raise
        except (ValueError, OverflowError):
            pass
        if self._is_pattern:
            raise TimeError(f"the time {brief(time)} does not fit --time-format {self._format!r}")
        raise TimeError(
            f"{brief(time)} is not a time: write ISO 8601 or an epoch number, or give --time-format"
        )

    def column(self, times: Sequence[Any]) -> tuple[Floats, dict[int, str]]:
        """Seconds, with NaN where a time is missing or bad, and by row why each bad one is."""
        found = np.full(len(times), np.nan)
        if len(times) >= _LONG and not self._is_pattern:
            with contextlib.suppress(ValueError, OverflowError):
                self._fill_quickly(times, found)
        reasons = {}
        for row in np.flatnonzero(~((found >= _EARLIEST) & (found <= _LATEST))).tolist():
            try:
                found[row] = self.seconds(times[row])
            except TimeError as error:
                found[row] = np.nan
                if not is_missing(times[row]):
                    reasons[row] = str(error)
        return found, reasons

    def may_be_days(self, found: Floats) -> bool:
        """Whether times that were taken for seconds could all be a spreadsheet's dates."""
        known = found[~np.isnan(found)]
        inside = (known >= _LEAST_DAYS) & (known < _MOST_DAYS)
        return bool(not self._format and len(known) and inside.all())

    def _moment(self, time: object) -> datetime | float:
        if isinstance(time, bool) or not isinstance(time, str | int | float):
            raise ValueError
        if self._is_pattern:
            return datetime.strptime(str(time).strip(), self._format)
        if not isinstance(time, str):
            return self._counted(float(time))
        if ":" not in time and (number := float_in(time.replace(",", "."))) is not None:
            return self._counted(number)
        text = time.strip().upper()
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            return datetime.fromisoformat(self._as_iso(" ".join(text.split())))

    def _counted(self, number: float) -> datetime | float:
        if self._format == "excel":  # Days, which keep about a millisecond's precision.
            local = round((number - _EXCEL_DAYS_TO_1970) * 86_400, 3)
            return datetime.fromtimestamp(max(min(local, 1e12), -1e12), UTC).replace(tzinfo=None)
        if self._format in _PER_SECOND:
            return number / _PER_SECOND[self._format]
        if _LEAST_COMPACT <= number < _MOST_COMPACT:
            return datetime.strptime(f"{number:.0f}", "%Y%m%d%H%M%S")
        return number / 1000.0 ** sum(abs(number) >= least for least in _LEAST_IN_UNIT)

    def _as_iso(self, text: str) -> str:
        if not (written := _WRITTEN.fullmatch(text)):
            raise ValueError
        year, month, day = self._date(written)
        hour = int(written["hour"] or 0)
        if written["half"] and hour <= 12:
            hour = hour % 12 + 12 * (written["half"] == "PM")
        zone = written["offset"] or ("Z" if written["utc"] else "")
        return f"{year:04}-{month:02}-{day:02}T{hour:02}{written['rest'] or ':00'}{zone}"

    def _date(self, written: re.Match[str]) -> tuple[int, int, int]:
        parts = written.group("first", "second", "third")
        first, second, third = (int(p) if p.isdigit() else _MONTHS.index(p[:3]) + 1 for p in parts)
        if len(parts[0]) == 4 and parts[0].isdigit():
            return first, second, third
        if len(parts[2]) not in (2, 4):
            raise ValueError
        year = third if len(parts[2]) == 4 else third + (2000 if third < 69 else 1900)
        if parts[0].isalpha() or parts[1].isalpha():
            day_first = parts[1].isalpha()
        elif self._format in ("dmy", "mdy"):
            day_first = self._format == "dmy"
        elif len(parts[2]) == 4 and (written["mark"] == "." or first > 12 or first == second):
            day_first = True  # Those who write the month first write no dots.
        elif len(parts[2]) == 4 and second > 12:
            day_first = False
        else:
            raise TimeError(
                f"the day and the month of {brief(written[0])} cannot be told apart: "
                "give --time-format dmy or --time-format mdy"
            )
        return (year, second, first) if day_first else (year, first, second)

    def _since_1970(self, moment: datetime, after: float | None) -> float:
        whole = moment.replace(microsecond=0, tzinfo=moment.tzinfo or self._zone)
        counted = whole.timestamp()
        if after is not None:
            again = max(counted, whole.replace(fold=1).timestamp())
            counted = again if abs(again - after) < abs(counted - after) else counted
        return counted + moment.microsecond / 1e6

    def _fill_quickly(self, times: Sequence[Any], found: Floats) -> None:
        """Leaves NaN in the rows that need the whole grammar."""
        kinds = set(map(type, times))
        if kinds == {str} and ":" in times[0]:
            lengths = np.fromiter(map(len, times), np.int64, len(times))
            if lengths.min() == lengths.max():
                found[:] = self._by_the_hour(times)
                return
            for length in np.unique(lengths).tolist():
                rows = np.flatnonzero(lengths == length)
                found[rows] = self._by_the_hour([times[row] for row in rows.tolist()])
        elif kinds <= {int, float} or (kinds == {str} and suits_float("".join(times))):
            numbers = np.fromiter(map(float, times), np.float64, len(times))
            if self._format in _PER_SECOND:
                found[:] = numbers / _PER_SECOND[self._format]
            elif self._format != "excel":
                units = np.searchsorted(_LEAST_IN_UNIT, np.abs(numbers), "right")
                found[:] = numbers / np.array(list(_PER_SECOND.values()))[units]
                found[(numbers >= _LEAST_COMPACT) & (numbers < _MOST_COMPACT)] = np.nan

    def _by_the_hour(self, texts: Sequence[str]) -> Floats | float:
        """For texts of one length. Of a run that differs only within the hour, one is parsed."""
        if len(texts[0]) > _LONGEST_TEXT or not (clock := _WITHIN_HOUR.search(texts[0])):
            return np.nan
        text = np.frombuffer("".join(texts).encode("ascii"), np.uint8).reshape(len(texts), -1)
        places = [place for group in (1, 2, 3) for place in range(*clock.span(group))]
        digits = text[:, places] - np.uint8(ord("0"))
        hours = text.copy()
        hours[:, places] = ord("0")
        keys = hours.view(f"S{hours.shape[1]}").ravel()
        firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        if 2 * len(firsts) > len(texts):
            return np.nan
        starts = [self._hour(hours[row].tobytes().decode(), clock.start()) for row in firsts]
        whole = np.repeat(starts, np.diff(firsts, append=len(texts)))
        whole += digits[:, :4] @ [600, 60, 10, 1]
        microseconds = digits[:, 4:10] @ 10 ** np.arange(5, -1, -1)[: len(places) - 4]
        sound = (digits <= np.array([5, 9, 5] + [9] * (len(places) - 3), np.uint8)).all(axis=1)
        return np.where(sound, whole + microseconds / 1e6, np.nan)

    def _hour(self, text: str, colon: int) -> float:
        """When an hour began. NaN if it is no time, or if the clocks changed within it."""
        with contextlib.suppress(TimeError):
            start = self.seconds(text)
            last = self.seconds(f"{text[:colon]}:59:59{text[colon + 6 :]}")
            if last - start == 3599 and text[colon : colon + 6] == ":00:00" and start % 1 == 0:
                return start
        return np.nan


def _zone(name: str | None) -> tzinfo:
    if name is None or name.upper() in ("UTC", "Z"):
        return UTC
    try:
        if name.startswith(("+", "-")):
            return datetime.fromisoformat(f"2000-01-01T00:00{name}").tzinfo or UTC
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ModelError(
            f"--timezone {brief(name)} is not known: "
            "use a name such as Europe/Berlin, or an offset such as +01:00"
        ) from None


_USUAL = TimeGrammar()


def seconds(time: object) -> float | None:
    """Seconds since 1970, or None, for a time whose format and zone nobody has given."""
    try:
        return _USUAL.seconds(time)
    except TimeError:
        return None


def iso_text(time: float) -> str:
    """ISO 8601 in UTC, with no decimals, three or six: as few as the microsecond needs."""
    microseconds = round(time * 1e6)
    unneeded = 0 if microseconds % 1000 else 3 if microseconds % 10**6 else 7
    text = str(np.datetime64(microseconds, "us"))
    return f"{text[: len(text) - unneeded]}Z"


def iso_texts(times: Floats) -> NDArray[np.bytes_]:
    """`iso_text` of each, for the years 1 to 9999, as ASCII padded with zero bytes."""
    whole, fraction = np.divmod(np.rint(times * 1e6).astype(np.int64), 10**6)
    days, within = np.divmod(whole, 86_400)
    firsts = np.flatnonzero(np.diff(days, prepend=days[:1] - 1))
    form = b"0000-00-00T00:00:00Z" + bytes(7 * bool(fraction.any()))
    text = np.tile(np.frombuffer(form, np.uint8), (len(times), 1))
    dates = days[firsts].astype("datetime64[D]").astype("S10").view(np.uint8).reshape(-1, 10)
    text[:, :10] = np.repeat(dates, np.diff(firsts, append=len(times)), axis=0)
    clock = within.astype(np.int32)
    for place, base in (18, 10), (17, 6), (15, 10), (14, 6), (12, 10), (11, 10):
        text[:, place] += (clock % base).astype(np.uint8)
        clock //= base
    for count, rows in (3, fraction > 0), (6, fraction % 1000 > 0):
        if rows.any():
            digits = fraction[rows, None] // 10 ** np.arange(5, 5 - count, -1) % 10
            text[rows, 19], text[rows, 20 + count] = ord("."), ord("Z")
            text[rows, 20 : 20 + count] = digits + ord("0")
    return text.view(f"S{len(form)}").ravel()
