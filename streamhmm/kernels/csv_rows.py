"""Records in compact JSON Lines as rows of CSV, by copying the text of each value to its column.

It takes only plain lines: those whose text needs no unescaping, quoting or guard against formulas,
and whose only list or object is one that is spread over columns. It lists the others.
"""

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.memory import memcpy

Text = NDArray[np.uint8]

#: What `keys` says of each key: where its spelling is, its column, how many columns a list under
#: it is spread over, whether it holds the object of inner keys, and then which key last
#: followed it, by that one's first letter.
START, STOP, COLUMN, WIDTH, NESTS, NEXT = range(6)
N_FACTS = NEXT + 32

_QUOTE, _COMMA, _BACKSLASH = b'",\\'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT, _NULL = b"[]{}n"
_RETURN, _NEWLINE = b"\r\n"
_NOT_PLAIN = -1
_SHORT = 32


@inline
def _at(text: Text, place: int) -> int:
    return text[np.uint64(place)]  # type: ignore[no-any-return]


@inline
def _copy(out: Text, at: int, text: Text, start: int, size: int) -> None:
    """Most cells are short, and a copy of a fixed size is one instruction."""
    if size <= _SHORT and start + _SHORT <= text.size and at + _SHORT <= out.size:
        memcpy(np.intp(out.ctypes.data) + at, np.intp(text.ctypes.data) + start, _SHORT)
    else:
        for index in range(size):
            out[at + index] = text[start + index]


@inline
def _is_any(byte: int, first: int, second: int, third: int) -> bool:
    return (byte == first) | (byte == second) | (byte == third)


@inline
def _spells(text: Text, at: int, spellings: Text, start: int, stop: int) -> bool:
    if at + stop - start > text.size:
        return False
    for index in range(stop - start):
        if _at(text, at + index) != _at(spellings, start + index):
            return False
    return True


@inline
def _key_at(
    text: Text, at: int, spellings: Text, keys: Integers, guess: int, low: int, high: int
) -> int:
    key = guess if low <= guess < high else low
    for _ in range(high - low):
        if _spells(text, at, spellings, keys[key, START], keys[key, STOP]):
            return key
        key = key + 1 if key + 1 < high else low
    return _NOT_PLAIN


@inline
def _is_safe_start(byte: int) -> bool:
    """Digits, letters and most other scripts. The rest may be a sign, or a space before one."""
    return (
        48 <= byte <= 57
        or 65 <= byte < 0xC2
        or (byte > 0xC2 and not (0xE1 <= byte <= 0xE3 or byte == 0xEF))
    )


@inline
def _cell(text: Text, at: int, cells: Integers, column: int) -> int:
    """Notes where one value's text lies, and returns the place after it."""
    first = _at(text, at)
    end = at + 1
    if first == _QUOTE:
        if not _is_safe_start(_at(text, end)):
            return _NOT_PLAIN
        while not _is_any(_at(text, end), _QUOTE, _COMMA, _BACKSLASH):
            end += 1
        if _at(text, end) != _QUOTE:
            return _NOT_PLAIN
        cells[column, 0], cells[column, 1] = at + 1, end
        return end + 1
    if (first == _OPEN_LIST) | (first == _OPEN_OBJECT):
        return _NOT_PLAIN
    while not _is_any(_at(text, end), _COMMA, _CLOSE_LIST, _CLOSE_OBJECT):
        end += 1
    if first != _NULL:
        cells[column, 0], cells[column, 1] = at, end
    return end


@inline
def _list(text: Text, at: int, cells: Integers, first: int, width: int) -> int:
    for column in range(first, first + width):
        if _at(text, at) == _CLOSE_LIST:
            return _NOT_PLAIN
        at = _cell(text, at + 1, cells, column)
        if at < 0:
            return _NOT_PLAIN
    if _at(text, at) != _CLOSE_LIST:
        return _NOT_PLAIN
    return at + 1


@inline
def _line(
    text: Text, at: int, spellings: Text, keys: Integers, n_outer: int, cells: Integers
) -> int:
    """Notes each cell of the line that begins at `at`, and returns where the next begins."""
    key, low, high = 0, 0, n_outer
    while True:
        # Records come in a few shapes, so the key that followed last time is tried first.
        follower = NEXT + (_at(text, at + 2) & 31)
        found = _key_at(text, at + 1, spellings, keys, keys[key, follower], low, high)
        if found < 0:
            return _NOT_PLAIN
        keys[key, follower], key = found, found
        at += 1 + keys[key, STOP] - keys[key, START]
        if keys[key, NESTS] > 0 and _at(text, at) == _OPEN_OBJECT:
            low, high = n_outer, len(keys)
            continue
        if keys[key, WIDTH] > 1 and _at(text, at) == _OPEN_LIST:
            at = _list(text, at, cells, keys[key, COLUMN], keys[key, WIDTH])
        else:
            at = _cell(text, at, cells, keys[key, COLUMN])
        if at < 0:
            return _NOT_PLAIN
        if low > 0 and _at(text, at) == _CLOSE_OBJECT:
            at, low, high = at + 1, 0, n_outer
        if _at(text, at) == _CLOSE_OBJECT:
            return at + 2


@kernel
def count_lines(text: Text) -> int:
    count = 0
    for place in range(text.size):
        count += _at(text, place) == _NEWLINE
    return count


@kernel
def copy_rows(
    text: Text,
    spellings: Text,
    keys: Integers,
    n_outer: int,
    cells: Integers,
    out: Text,
    left: Integers,
) -> tuple[int, int]:
    """Returns the size of `out`, and the number of lines that were not plain.

    `left` gets the start and end of each of those, and its place in `out`. `cells` is a row of
    zeros for each column, and `out` has room for the text and every line's separators.
    """
    at = size = n_left = 0
    while at < text.size:
        end = _line(text, at, spellings, keys, n_outer, cells)
        if end < 0:
            end = at + 1
            while _at(text, end - 1) != _NEWLINE:
                end += 1
            left[n_left, 0], left[n_left, 1], left[n_left, 2] = at, end, size
            n_left += 1
            for column in range(len(cells)):
                cells[column, 1] = 0
        else:
            for column in range(len(cells)):
                start, stop = cells[column, 0], cells[column, 1]
                if start < stop:
                    _copy(out, size, text, start, stop - start)
                    size += stop - start
                out[np.uint64(size)], cells[column, 1] = _COMMA, 0
                size += 1
            out[size - 1], out[size] = _RETURN, _NEWLINE
            size += 1
        at = end
    return size, n_left
