import pytest

from streamhmm.base.times import seconds


@pytest.mark.parametrize(
    "time",
    [
        "2027-01-02T09:00:00.5Z",
        "2027-01-02 09:00:00,500",
        "2027-01-02t10:00:00.5+01:00",
        1798880400.5,
        "1798880400,5",
        1798880400500,
        " 1798880400500 ",
    ],
)
def test_every_spelling_of_a_moment(time):
    assert seconds(time) == 1798880400.5


@pytest.mark.parametrize(
    "time", [None, True, "", "noon", "02/01/2027", "nan", 10**400, [1], "1_0", "\u0661\u0660"]
)
def test_anything_else_is_no_time(time):
    assert seconds(time) is None
