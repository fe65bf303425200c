from datetime import UTC, datetime

import numpy as np
import pytest

from streamhmm.base.errors import ModelError
from streamhmm.base.times import TimeError, TimeGrammar, iso_text, iso_texts, seconds


def utc(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "time",
    [
        "2027-01-02T09:00:00.5Z",
        "2027-01-02 09:00:00,500",
        "2027-01-02t10:00:00.5+01:00",
        "2027-01-02 10:00:00.500000000 +0100",
        "2027-01-02 09:00:00.5 UTC",
        "2027/1/2 9:00:00.5",
        "02.01.2027 09:00:00,5",
        "Sat, 02 Jan 2027 09:00:00.5 GMT",
        "January 2, 2027 9:00:00.5\u202fAM",
        "2-Jan-27 9:00:00.5",
        1798880400.5,
        "1798880400,5",
        1798880400500,
        " 1798880400500 ",
        1798880400500_000,
        "1798880400500000000",
    ],
)
def test_every_spelling_of_a_moment(time):
    assert seconds(time) == 1798880400.5


@pytest.mark.parametrize(
    "time",
    [
        None,
        True,
        "",
        "noon",
        "02/01/2027",
        "nan",
        10**400,
        [1],
        "1_0",
        "\u0661\u0660",
        "31/02/2027",
    ],
)
def test_anything_else_is_no_time(time):
    assert seconds(time) is None


@pytest.mark.parametrize(
    ("time", "time_format", "timezone", "expected"),
    [
        ("13/01/2027 12:05 AM", None, None, utc(2027, 1, 13, 0, 5)),
        ("1/13/2027 12:05 PM", None, None, utc(2027, 1, 13, 12, 5)),
        ("02/01/2027", "dmy", None, utc(2027, 1, 2)),
        ("2/1/27 8:00", "mdy", None, utc(2027, 2, 1, 8)),
        (20270102090000, None, None, utc(2027, 1, 2, 9)),
        (20270102, "%Y%m%d", None, utc(2027, 1, 2)),
        (1500, "ms", "Asia/Tokyo", 1.5),
        ("46389.375", "excel", "+01:00", utc(2027, 1, 2, 8)),
        ("2027-07-01 12:00", None, "Europe/Berlin", utc(2027, 7, 1, 10)),
        ("2027-07-01 12:00Z", None, "Europe/Berlin", utc(2027, 7, 1, 12)),
    ],
)
def test_the_format_and_the_zone_settle_the_rest(time, time_format, timezone, expected):
    assert TimeGrammar(time_format, timezone).seconds(time) == expected


@pytest.mark.parametrize("time", ["02/01/2027 09:00", "2-1-2027", "13/01/27"])
def test_an_ambiguous_date_says_so(time):
    with pytest.raises(TimeError, match=r"cannot be told apart.*--time-format dmy"):
        TimeGrammar().seconds(time)


@pytest.mark.parametrize("given", [("iso?", None), ("%Q", None), (None, "Mars"), (None, "../x")])
def test_a_wrong_format_or_zone_is_refused(given):
    with pytest.raises(ModelError, match="--time"):
        TimeGrammar(*given)


def test_an_hour_that_comes_twice_follows_the_time_before_it():
    berlin = TimeGrammar(timezone="Europe/Berlin")
    assert berlin.seconds("2026-10-25 02:00:10") == utc(2026, 10, 25, 0, 0, 10)
    after = utc(2026, 10, 25, 0, 59, 50)
    assert berlin.seconds("2026-10-25 02:00:10", after) == utc(2026, 10, 25, 1, 0, 10)
    assert berlin.seconds("2026-10-25 02:59:40", after) == after - 10


@pytest.mark.parametrize("timezone", [None, "Europe/Berlin", "Pacific/Chatham"])
@pytest.mark.parametrize(
    "write",
    [
        iso_text,
        lambda time: iso_text(time)[:-1],
        lambda time: f"{datetime.fromtimestamp(time, UTC):%d/%m/%Y %I:%M:%S %p}",
        lambda time: f"{datetime.fromtimestamp(time, UTC):%F %T.%f}123+05:30",
        lambda time: int(time * 1e9),
        lambda time: str(time * 1000),
    ],
)
def test_a_column_is_read_as_its_values_are(write, timezone):
    rng, grammar = np.random.default_rng(0), TimeGrammar(timezone=timezone)
    for start in utc(2026, 10, 25), utc(2026, 9, 27, 1):
        times = [write(time) for time in start + np.cumsum(rng.integers(1, 400, 400)) / 8]
        for row in rng.integers(1, 400, 40) if isinstance(times[0], str) else ():
            place = rng.integers(len(times[row]))
            times[row] = times[row][:place] + rng.choice(list("069:x ")) + times[row][place + 1 :]
        found, reasons = grammar.column(times)
        for row, time in enumerate(times):
            alone, reason = grammar.column([time])
            assert np.array_equal(found[row : row + 1], alone, equal_nan=True), time
            assert reasons.get(row) == reason.get(0)


def test_a_missing_time_has_no_reason():
    found, reasons = TimeGrammar().column([None, "", "noon", 5])
    assert np.isnan(found).tolist() == [True, True, True, False]
    assert list(reasons) == [2]


def test_times_are_written_in_utc_with_the_decimals_they_need():
    times = np.array([1798880400, 1798880400.5, 1798880400.000001, -1, 86399])
    expected = ["2027-01-02T09:00:00" + end for end in ("Z", ".500Z", ".000001Z")]
    expected += ["1969-12-31T23:59:59Z", "1970-01-01T23:59:59Z"]
    assert list(map(iso_text, times)) == iso_texts(times).astype(str).tolist() == expected
    assert iso_texts(times[:0]).tolist() == []
