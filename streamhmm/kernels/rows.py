"""Small moves of numbers between kernels, in rows too short for NumPy to be quick on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.views import floats, row_of


@kernel
def take_cells(source: Floats, places: Integers, out: Floats) -> None:
    for index in range(len(places)):
        out[index] = source[places[index]]


@kernel
def take_row(table: Floats, code: Floats, out: Floats) -> int:
    """Returns 1 if the table has no row `code[0]`."""
    if not 0 <= code[0] < len(table):
        return 1
    for index in range(table.shape[1]):
        out[index] = table[int(code[0]), index]
    return 0


@kernel
def add_rows(table: Floats, out: Floats) -> None:
    """Adds them in order to 0, over as many columns as `out` has."""
    for index in range(len(out)):
        total = 0.0
        for row in range(len(table)):
            total += table[row, index]
        out[index] = total


@kernel
def add_cells(more: Floats, sums: Floats) -> None:
    """Unlike NumPy, it does not warn of a sum that overflows."""
    given, cells = floats(more, 0, more.size), floats(sums, 0, sums.size)
    for cell in range(min(len(given), len(cells))):
        cells[cell] += given[cell]


@kernel
def take_columns(rows: Floats, columns: Integers, out: Floats) -> None:
    for index in range(len(columns)):
        column = np.uint64(columns[index])
        for t in range(len(rows)):
            row_of(out, t)[index] = row_of(rows, t)[column]


@inline
def _code(cell: float, missing: int) -> Any:
    return np.uint64(np.int64(cell if 0 <= cell < missing else missing))


@kernel
def take_codes(rows: Floats, column: int, missing: int, codes: NDArray[np.int32]) -> None:
    """From a column of symbols' codes, with NaN for `missing`."""
    for t in range(len(rows)):
        codes[t] = _code(row_of(rows, t)[np.uint64(column)], missing)


@inline
def _add_coded(table: Floats, rows: Floats, column: int, out: Floats, size: int) -> None:
    for t in range(len(rows)):
        code = _code(row_of(rows, t)[np.uint64(column)], len(table) - 1)
        given, sums = row_of(table, code), row_of(out, t)
        for index in range(size):
            sums[index] += given[index]


@kernel
def add_coded_rows(table: Floats, rows: Floats, column: int, out: Floats) -> None:
    """Adds to each row of `out` the row of `table` that its code names; for NaN, the last."""
    size = out.shape[1]
    if size == 2:  # Constant sizes remove a loop that costs more than its body.
        _add_coded(table, rows, column, out, 2)
    elif size == 3:
        _add_coded(table, rows, column, out, 3)
    else:
        _add_coded(table, rows, column, out, size)


@kernel
def code_column(rows: Floats, column: int, low: int, codes: NDArray[np.int32]) -> bool:
    """Puts `codes[number - low]` in place of each number. False if that is lacking or negative."""
    least, last = float(low), float(len(codes) - 1)
    for t in range(len(rows)):
        row = row_of(rows, t)
        number = row[np.uint64(column)]
        if 0 <= number - least <= last:
            whole = np.int64(number)
            code = codes[np.uint64(whole - low)]
            if (code < 0) | (whole != number):
                return False
            row[np.uint64(column)] = code
        elif number == number:
            return False
    return True
