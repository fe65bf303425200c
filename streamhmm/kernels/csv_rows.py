"""Records in compact JSON Lines as rows of CSV, by copying the text of each value to its column.

It takes only plain lines: those whose text needs no unescaping, quoting or guard against formulas,
and whose only list or object is one that is spread over columns. It lists the others. In a plain
line every comma ends a value, so all the values are found before any key is read.
"""

import numpy as np

from streamhmm.base.arrays import Integers
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import low_zeros
from streamhmm.kernels.text import (
    PADDING,
    SPAN,
    Text,
    byte_at,
    copy,
    line_end,
    places_of,
    places_unlike,
    put_word,
)

#: What `keys` says of each key: where its spelling is, its column, how many columns a list under
#: it is spread over, whether it holds the object of inner keys, and then which key last
#: followed it, by that one's first letter.
START, STOP, COLUMN, WIDTH, NESTS, NEXT = range(6)
N_FACTS = NEXT + 32

_QUOTE, _COMMA, _BACKSLASH = b'",\\'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT, _NULL = b"[]{}n"
_NEWLINE, _NOT_PLAIN, _PADDING = ord("\n"), -1, len(PADDING)
_U = np.uint64
_COMMAS, _ROW_END = (_U(int.from_bytes(text, "little")) for text in (b"," * 8, b"\r\n"))


@inline
def _find_stops(text: Text, start: int, stops: Integers) -> int:
    """Lists the line's commas and its closing brace, and returns how many those are."""
    at, count, feeds = start, 0, 0
    while not feeds:
        feeds = places_of(text, at, _NEWLINE)
        within = feeds - 1 & ~feeds
        if places_of(text, at, _BACKSLASH) & within or count + SPAN >= len(stops):
            return _NOT_PLAIN
        found = places_of(text, at, _COMMA) & within
        while found:
            stops[_U(count)] = at + low_zeros(found)
            count, found = count + 1, found & found - 1
        at += SPAN
    stops[_U(count)] = at - SPAN + low_zeros(feeds) - 1
    return count + 1


@inline
def _spells(text: Text, at: int, spellings: Text, start: int, stop: int) -> bool:
    done, unlike = 0, places_unlike(text, at, spellings, start)
    while not unlike and start + done + SPAN < stop:
        done += SPAN
        unlike = places_unlike(text, at + done, spellings, start + done)
    return bool(start + done + low_zeros(unlike) >= stop)


@inline
def _key_at(
    text: Text, at: int, spellings: Text, keys: Integers, before: int, low: int, high: int
) -> int:
    """Records come in a few shapes, so the key that followed `before` last time is tried first."""
    follower = _U(NEXT + (byte_at(text, at + 1) & 31))
    guess = keys[_U(before), follower]
    if low <= guess < high and _spells(
        text, at, spellings, keys[_U(guess), START], keys[_U(guess), STOP]
    ):
        return int(guess)
    for step in range(high - low):
        key = low + (before + step) % (high - low)
        if _spells(text, at, spellings, keys[key, START], keys[key, STOP]):
            keys[before, follower] = key
            return key
    return _NOT_PLAIN


@inline
def _is_safe_start(byte: int) -> bool:
    """Digits, letters and most other scripts. The rest may be a sign, or a space before one."""
    return (
        65 <= byte < 0xC2
        or 48 <= byte <= 57
        or (byte > 0xC2 and not (0xE1 <= byte <= 0xE3 or byte == 0xEF))
    )


@inline
def _add_cell(text: Text, start: int, stop: int, column: int, cells: Integers, count: int) -> int:
    """Keeps `cells` in the order of their columns, and returns how many there are now."""
    first = byte_at(text, start)
    quoted = int(first == _QUOTE)
    if quoted:
        if byte_at(text, stop - 1) != _QUOTE or not _is_safe_start(byte_at(text, start + 1)):
            return _NOT_PLAIN
    elif first == _NULL:
        return count
    elif first in (_OPEN_LIST, _OPEN_OBJECT):
        return _NOT_PLAIN
    place = count
    while place and cells[_U(place - 1), 0] > column:
        for fact in range(3):
            cells[place, fact] = cells[place - 1, fact]
        place -= 1
    cells[_U(place), 0], cells[_U(place), 1] = column, start + quoted
    cells[_U(place), 2] = stop - quoted
    return count + 1


@inline
def _read_cells(
    text: Text,
    start: int,
    stops: Integers,
    n_stops: int,
    spellings: Text,
    keys: Integers,
    n_outer: int,
    cells: Integers,
) -> int:
    """Notes each value's column and where its text lies. Returns how many there are."""
    at, count, key, column, items_left, low, high = start + 1, 0, 0, 0, 0, 0, n_outer
    for index in range(n_stops):
        stop = stops[index]
        if items_left:
            column, items_left = column + 1, items_left - 1
            if not items_left and byte_at(text, stop - 1) != _CLOSE_LIST:
                return _NOT_PLAIN
            stop -= not items_left
        else:
            while True:
                key = _key_at(text, at, spellings, keys, key, low, high)
                if key < 0:
                    return _NOT_PLAIN
                at += keys[_U(key), STOP] - keys[_U(key), START]
                if not (keys[_U(key), NESTS] and byte_at(text, at) == _OPEN_OBJECT):
                    break
                at, low, high = at + 1, n_outer, len(keys)
            column = keys[_U(key), COLUMN]
            if keys[_U(key), WIDTH] > 1 and byte_at(text, at) == _OPEN_LIST:
                at, items_left = at + 1, keys[_U(key), WIDTH] - 1
            if low and byte_at(text, stop - 1) == _CLOSE_OBJECT:
                stop, low, high = stop - 1, 0, n_outer
        count = _add_cell(text, at, stop, column, cells, count) if at < stop else _NOT_PLAIN
        if count < 0:
            return _NOT_PLAIN
        at = stops[index] + 1
    return count


@inline
def _put_commas(out: Text, at: int, count: int) -> int:
    done = 0
    while True:
        put_word(out, at + done, _COMMAS)
        done += 8
        if done >= count:
            return at + count


@kernel
def copy_rows(
    text: Text,
    start: int,
    spellings: Text,
    keys: Integers,
    n_outer: int,
    n_columns: int,
    stops: Integers,
    cells: Integers,
    out: Text,
    left: Integers,
) -> tuple[int, int, int]:
    """Goes on while there is room. Returns where it got to in `text` and in `out`, and the number
    of lines that were not plain.

    `left` gets the start and end of each of those, and its place in `out`. `stops` and `cells`
    have a row for each column, and more than a span of spare ones.
    """
    at, size, n_left = start, 0, 0
    while at < text.size - _PADDING and n_left < len(left):
        n_stops = count = _find_stops(text, at, stops)
        if n_stops > 0:
            count = _read_cells(text, at, stops, n_stops, spellings, keys, n_outer, cells)
        end = stops[_U(n_stops - 1)] + 2 if count >= 0 else line_end(text, at) + 1
        if count < 0:
            left[n_left, 0], left[n_left, 1], left[n_left, 2] = at, end, size
            n_left += 1
        elif size + end - at + n_columns + _PADDING > out.size:
            break
        else:
            column = 0
            for cell in range(count):
                size, column = _put_commas(out, size, cells[cell, 0] - column), cells[cell, 0]
                size = copy(out, size, text, cells[cell, 1], cells[cell, 2])
            size = _put_commas(out, size, n_columns - 1 - column) + 2
            put_word(out, size - 2, _ROW_END)
        at = end
    return at, size, n_left
