"""Small moves of numbers between the kernels of bound calls, where a batch has NumPy."""

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.jit import kernel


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
