"""The cells of a delimited text.

Cell i lies between `bounds[i]` and `bounds[i + 1]`, which are the separators around it. They are
all found first, so that no cell has to wait for the one before.
"""

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.decimals import unsigned_number
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import low_zeros
from streamhmm.kernels.text import SPAN, Text, byte_at, copy, places_of, word_at

_LINE_FEED, _MINUS, _QUOTE, _SPACE = b'\n-" '
_U = np.uint64


@kernel
def find_bounds(text: Text, size: int, delimiter: int, width: int, bounds: Integers) -> bool:
    """Whether each line has `width` cells, with quotation marks only around whole ones.

    `bounds` has a span's room beyond those of as many rows as the text has lines.
    """
    bounds[0], count, wanted = -1, 1, len(bounds) - SPAN
    in_quotes, at_start = 0, 1
    for at in range(0, size, SPAN):
        feeds, quotes = places_of(text, at, _LINE_FEED), places_of(text, at, _QUOTE)
        found = feeds | places_of(text, at, delimiter)
        if quotes | in_quotes:
            quoted = quotes ^ in_quotes  # Becomes each opening mark, and all up to its closing one.
            for doubling in range(5):
                quoted ^= quoted << (1 << doubling)
            found, in_quotes = found & ~quoted, quoted >> SPAN - 1 & 1
            lasts = places_of(text, at + 1, _LINE_FEED) | places_of(text, at + 1, delimiter)
            fitting = quoted & (found << 1 | at_start) | ~quoted & lasts
            if feeds & quoted or quotes & ~fitting:
                return False
        at_start = found >> SPAN - 1
        while found:
            bounds[_U(count)] = at + low_zeros(found)
            count, found = count + 1, found & found - 1
        if count > wanted:
            return False
    regular = count == wanted
    for last in range(width, count, width):
        regular &= byte_at(text, bounds[_U(last)]) == _LINE_FEED
    return regular


@inline
def _content(text: Text, bounds: Integers, cell: int) -> tuple[int, int]:
    start, stop = bounds[_U(cell)] + 1, bounds[_U(cell + 1)]
    if byte_at(text, start) == _QUOTE:
        return start + 1, stop - 1
    return start, stop


@inline
def _is_among(text: Text, start: int, stop: int, words: NDArray[np.uint64]) -> bool:
    if stop - start >= 8 or not byte_at(text, stop - 1):
        return False
    cell = word_at(text, start) & ~(~_U(0) << 8 * (stop - start))
    for word in words:  # noqa: SIM110  # Kernels have no generators.
        if word == cell:
            return True
    return False


@kernel
def read_numbers(
    text: Text,
    bounds: Integers,
    width: int,
    columns: Integers,
    mark: int,
    missing: NDArray[np.uint64],
    numbers: Floats,
) -> int:
    """Returns how many cells are no plain number, and so are infinite.

    One that is empty, or one of the short texts in `missing`, is NaN.
    """
    unread = 0
    for place in range(len(columns)):
        column = columns[place]
        for row in range(len(numbers)):
            start, stop = _content(text, bounds, row * width + column)
            while byte_at(text, start) == _SPACE and start < stop:
                start += 1
            negative = byte_at(text, start) == _MINUS
            value = unsigned_number(text, start + negative, stop, mark) if start < stop else np.nan
            if value == np.inf and _is_among(text, start, stop, missing):
                value = np.nan
            numbers[row, place] = -value if negative else value
            unread += value == np.inf
    return unread


@kernel
def gather_column(text: Text, bounds: Integers, width: int, column: int, out: Text) -> int:
    """Copies a column as lines without quotes, and returns their length."""
    at = 0
    for cell in range(column, len(bounds) - 1, width):
        start, stop = _content(text, bounds, cell)
        at = copy(out, at, text, start, stop) + 1
        out[_U(at - 1)] = _LINE_FEED
    return at


@kernel
def note_initials(
    text: Text, bounds: Integers, width: int, column: int, seen: NDArray[np.bool_]
) -> None:
    """Flags each byte that begins a cell of the column."""
    for cell in range(column, len(bounds) - 1, width):
        seen[text[_U(_content(text, bounds, cell)[0])]] = True
