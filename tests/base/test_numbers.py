import math

import pytest

from streamhmm.base.numbers import float_in, number_in, suits_float
from streamhmm.readers.numbers import as_number, is_number
from streamhmm.readers.splitting import Grid


@pytest.mark.parametrize(
    ("text", "number"), [("10", 10), ("+007", 7), ("-.5", -0.5), ("2.", 2.0), ("1E3", 1000.0)]
)
def test_every_reader_of_numbers_agrees(text, number):
    assert number_in(text) == float_in(f"\u00a0{text} ") == as_number(text) == number
    assert type(number_in(text)) is type(number)
    assert suits_float(text)


@pytest.mark.parametrize(
    "text",
    ["1_0", "1_0.5", "\u0661\u0660", "\uff11", "1\u0660", "\u00b2", "0x10", "1e", ".", "+-1"],
)
def test_what_is_nowhere_a_number(text):
    assert number_in(text) is float_in(text) is as_number(text) is None
    assert Grid(f"{text}\n" + "1\n" * 8, ",", 1).numbers([0], ".") is None
    assert not is_number(text)


def test_only_a_float_may_be_infinite():
    assert float_in("-inf") == -math.inf
    assert number_in("inf") is number_in("nan") is number_in("1e999") is None


def test_a_long_integer_stays_exact():
    assert number_in(str(2**63 - 2)) == 2**63 - 2
