"""The compiled reading of cells gives what `float` and `split` give, or nothing."""

from decimal import Decimal

import numpy as np
import pytest

from streamhmm.readers.splitting import Grid


def number(cell):
    numbers = Grid(f"x,{cell}\n", ",", 2, [1], ".").numbers
    return None if numbers is None else numbers[0, 0]


def test_numbers_are_the_nearest_floats():
    rng = np.random.default_rng(0)
    values = (
        rng.uniform(0.1, 1, 5000) * 10.0 ** rng.integers(-3, 15, 5000) * rng.choice([-1, 1], 5000)
    )
    cells = [form(value) for value in values.tolist() for form in (repr, "{:.2f}".format)]
    cells += [f"{Decimal(x) / 2 + Decimal(np.nextafter(x, 0)) / 2:.17g}" for x in values.tolist()]
    grid = Grid("".join(f"{cell}\n" for cell in cells), ",", 1, [0], ".")
    assert grid.numbers[:, 0].tolist() == list(map(float, cells))


@pytest.mark.parametrize(
    "cell", ["9007199254740993", "00", "-", ".", "1.2.3", "1 W", "1" * 30, "0." + "0" * 30]
)
def test_ties_and_other_spellings_are_left_to_the_whole_grammar(cell):
    assert number(cell) is None


def test_a_few_exponents_and_missing_cells_do_not_slow_the_rest():
    numbers = Grid("1e-3\nNA\n" + '"2.5"\n' * 30, ",", 1, [0], ".").numbers
    assert np.array_equal(numbers[:3, 0], [0.001, np.nan, 2.5], equal_nan=True)


def test_quotation_marks_hold_a_cell_together():
    grid = Grid('"a, b","1,5",""\n', ",", 3, [1], ",")
    assert (grid.cells(0), grid.numbers.tolist(), grid.cells(2)) == (["a, b"], [[1.5]], [""])


def test_columns_come_in_the_order_asked_for():
    grid = Grid("1,5; é ;-2\n;b;3\n", ";", 3, [2, 0], ",")
    assert np.array_equal(grid.numbers, [[-2, 1.5], [3, np.nan]], equal_nan=True)
    assert (grid.cells(0), grid.cells(1)) == (["1,5", ""], ["é", "b"])


@pytest.mark.parametrize(
    "text", ["1\n", "1,2,3\n", "1,2\n\n", "1\n1,2,3\n", '1,"a\n', '1,a"\n', '1,"a""b"\n']
)
def test_a_line_of_another_width_is_noticed(text):
    assert not Grid(text, ",", 2, [0], ".").is_regular
