"""The cells of a delimited text, and plain decimal numbers in them.

A number is given only where it is sure to be the nearest float, as Python's `float` gives it.
Digits up to 2^53 and a power of ten up to 10^22 are both exact, so one division rounds rightly.
With more digits, the quotient is corrected by its exact remainder, and refused if near a tie.
"""

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.jit import inline, kernel

Bytes = NDArray[np.uint8]

_LINE_FEED, _MINUS, _ZERO, _QUOTE = b'\n-0"'
_POWERS = np.array([float(10**power) for power in range(23)])
_ROOM_FOR_A_DIGIT = 9 * 10**17
_SPLITTER = 2.0**27 + 1


@inline
def _halves(value: float) -> tuple[float, float]:
    """Two parts so short that their products are exact."""
    scaled = _SPLITTER * value
    high = scaled - (scaled - value)
    return high, value - high


@inline
def _quotient(digits: int, power: float) -> float:
    rounded = float(digits)
    quotient = rounded / power
    if digits <= 1 << 53:
        return quotient
    product, (a, b), (c, d) = quotient * power, _halves(quotient), _halves(power)
    remainder = (rounded - product) - (((a * c - product) + a * d + b * c) + b * d)
    correction = (remainder + float(digits - np.int64(rounded))) / power
    margin = 1e-25 * quotient
    low, high = quotient + (correction - margin), quotient + (correction + margin)
    return low if low == high else np.nan


@kernel
def scan_cells(
    text: Bytes, delimiter: int, mark: int, places: Integers, ends: Integers, numbers: Floats
) -> int:
    """Finds where each cell ends, and reads column c into numbers[:, places[c]] unless that is -1.

    `text` is as many whole lines as `numbers` has rows. An empty cell is NaN, and one that is no
    plain number is infinite. Returns how many are, or -1 unless each line has a cell for each of
    `places`, with quotation marks only around whole cells.
    """
    at, unread, width = 0, 0, len(places)
    for row in range(len(numbers)):
        for column in range(width):
            quoted = text[np.uint64(at)] == _QUOTE
            at += quoted
            start, byte, value = at, text[np.uint64(at)], np.nan
            if places[column] >= 0:
                at += byte == _MINUS
                first, point, digits = at, -1, 0
                while True:
                    byte = text[np.uint64(at)]
                    if np.uint8(byte - _ZERO) <= 9 and digits < _ROOM_FOR_A_DIGIT:
                        digits = 10 * digits + int(np.int64(byte) - _ZERO)
                    elif byte == mark and point < 0 and (quoted or mark != delimiter):
                        point = at
                    else:
                        break
                    at += 1
                whole, decimals = (at - first, 0) if point < 0 else (point - first, at - point - 1)
                # Leading zeros may make a code, which is no number.
                if decimals < len(_POWERS) and (whole == 1 or (whole and text[first] != _ZERO)):
                    value = _quotient(digits, _POWERS[decimals])
                value = -value if first > start else value
            read, stop = at, _QUOTE if quoted else delimiter
            while byte != stop and byte != _LINE_FEED and byte != _QUOTE:
                at += 1
                byte = text[np.uint64(at)]
            if places[column] >= 0:
                is_unread = at > read or (value != value and at > start)
                numbers[row, places[column]] = np.inf if is_unread else value
                unread += is_unread
            if quoted != (byte == _QUOTE):
                return -1
            at += quoted
            byte = text[np.uint64(at)]
            if byte != (_LINE_FEED if column == width - 1 else delimiter):
                return -1
            ends[row, column] = at
            at += 1
    return unread


@kernel
def gather_column(text: Bytes, ends: Integers, width: int, column: int, out: Bytes) -> int:
    """Copies a column as lines without quotes, and returns their length. `ends` is flat."""
    length = 0
    for cell in range(column, len(ends), width):
        for at in range(ends[cell - 1] + 1 if cell else 0, ends[cell] + 1):
            out[np.uint64(length)] = text[np.uint64(at)]
            length += int(text[np.uint64(at)] != _QUOTE)
        out[length - 1] = _LINE_FEED
    return length
