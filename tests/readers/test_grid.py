"""The compiled reading of cells gives what `float` and `split` give, or nothing."""

import csv
from decimal import Decimal

import numpy as np
import pytest

from streamhmm.kernels.cells import read_numbers
from streamhmm.readers.splitting import Grid


def number(cell):
    numbers = Grid(f"x,{cell}\n", ",", 2).numbers([1], ".")
    return None if numbers is None else numbers[0, 0]


def test_numbers_are_the_nearest_floats():
    rng = np.random.default_rng(0)
    values = (
        rng.uniform(0.1, 1, 5000) * 10.0 ** rng.integers(-3, 15, 5000) * rng.choice([-1, 1], 5000)
    )
    cells = [form(value) for value in values.tolist() for form in (repr, "{:.2f}".format)]
    cells += [f"{Decimal(x) / 2 + Decimal(np.nextafter(x, 0)) / 2:.17g}" for x in values.tolist()]
    grid = Grid("".join(f"{cell}\n" for cell in cells), ",", 1)
    assert grid.numbers([0], ".")[:, 0].tolist() == list(map(float, cells))


def test_any_digits_with_any_exponent_are_read_as_float_reads_them_or_not_at_all():
    rng = np.random.default_rng(0)
    cells = ["0", "-0.0", "0e+05", "21.50000000000000000", "9" * 19, "1e+22", "1e-60", "12345678"]
    for length, point, exponent in rng.integers([1, 0, -40], [20, 20, 40], (20_000, 3)).tolist():
        digits = str(rng.integers(10 ** (length - 1), 10**length, dtype=np.uint64))
        plain = f"{digits[:point] or 0}.{digits[point:]}"
        cells += plain, f"-{plain}E{exponent:+03}", f"{float(plain):.18e}", digits
    for value in rng.uniform(0, 1e6, 3000).tolist():  # As near to a tie as 19 digits come.
        cells.append(f"{(Decimal(value) + Decimal(np.nextafter(value, 0))) / 2:.19g}")
    grid = Grid("".join(f"{cell}\n" for cell in cells), ",", 1)
    found = np.empty((len(cells), 1))
    unread = read_numbers(
        grid._text, grid._bounds, 1, np.array([0]), ord("."), np.empty(0, np.uint64), found
    )
    read = np.isfinite(found[:, 0])
    assert unread == (~read).sum() < len(cells) / 50
    assert found[read].tobytes() == np.array(list(map(float, cells)))[read].tobytes()


def test_any_text_is_split_as_the_csv_module_splits_it_or_not_at_all():
    rng, regular = np.random.default_rng(0), 0
    pieces = [
        "a",
        "1.5",
        "",
        '"b,c"',
        '"' + "long, " * 9 + '"',
        "x" * 31,
        '""',
        '"',
        ",",
        "\n",
        'a"',
    ]
    for _ in range(2000):
        rows = rng.choice(pieces, (4, 3), p=[0.13] * 7 + [0.0225] * 4)
        text = "".join(",".join(row) + "\n" for row in rows)
        grid = Grid(text, ",", 3)
        assert grid.is_regular or not set(rows.flat) <= set(pieces[:7])
        if grid.is_regular:
            regular += 1
            expected = [[cell.strip() for cell in row] for row in csv.reader(text.splitlines())]
            assert list(map(list, zip(*map(grid.cells, range(3)), strict=True))) == expected
    assert regular > 500


@pytest.mark.parametrize(
    "cell",
    ["9007199254740993", "00", "-", ".", "1.2.3", "1 W", "1" * 40, "0." + "0" * 40, "1e+", "1e+1x"],
)
def test_ties_and_other_spellings_are_left_to_the_whole_grammar(cell):
    assert number(cell) is None


def test_exponents_padding_and_missing_cells_do_not_slow_the_rest():
    numbers = Grid('1e3\nNA\n"2.5"\n  -4\n \n', ",", 1).numbers([0], ".", {"NA"})
    assert np.array_equal(numbers[:, 0], [1000, np.nan, 2.5, -4, np.nan], equal_nan=True)


@pytest.mark.parametrize("cell", ["N", "NAN", "-NA", "NA\0", "\0", "na", "unavailab"])
def test_only_the_very_words_are_missing(cell):
    missing = {"", "NA", "unavailable"}
    assert Grid(f"{cell}\n", ",", 1).numbers([0], ".", missing) is None
    assert np.isnan(Grid("NA\nunavailable\n", ",", 1).numbers([0], ".", missing)).all()


def test_quotation_marks_hold_a_cell_together():
    grid = Grid('"a, b","1,5",""\n', ",", 3)
    assert (grid.cells(0), grid.numbers([1], ",").tolist(), grid.cells(2)) == (
        ["a, b"],
        [[1.5]],
        [""],
    )


def test_columns_come_in_the_order_asked_for():
    grid = Grid("1,5; é ;-2\n;b;3\n", ";", 3)
    assert np.array_equal(grid.numbers([2, 0], ","), [[-2, 1.5], [3, np.nan]], equal_nan=True)
    assert (grid.cells(0), grid.cells(1)) == (["1,5", ""], ["é", "b"])


@pytest.mark.parametrize(
    "text", ["1\n", "1,2,3\n", "1,2\n\n", "1\n1,2,3\n", '1,"a\n', '1,a"\n', '1,"a""b"\n']
)
def test_a_line_of_another_width_is_noticed(text):
    assert not Grid(text, ",", 2).is_regular
