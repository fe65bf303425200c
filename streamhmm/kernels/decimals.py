"""Decimal numbers in text, given only where they are sure to be what Python's `float` gives.

A short number's digits and its power of ten are both exact floats, so one division rounds rightly.
Any other is multiplied by the leading 128 bits of its power of ten (Eisel and Lemire's way). That
brackets it so narrowly that both ends round alike, unless it lies midway between two floats.
"""

from math import floor, log2
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from streamhmm.kernels.jit import inline
from streamhmm.kernels.lanes import high_zeros, low_zeros
from streamhmm.kernels.text import Text, byte_at, places_of, places_within, word_at

_PLUS, _MINUS, _ZERO, _NINE, _E = b"+-09e"
_U = np.uint64
#: So many digits fit in a word.
_MOST_DIGITS = 19
_MOST_EXPONENT = 60
_TENS = np.array([10**power for power in range(9)], _U)
_EXACT_TENS = _TENS.astype(np.float64)
_HALVINGS = 0.5 ** np.arange(64)


def _power_of_ten(exponent: int) -> tuple[list[int], float]:
    """Its leading two words, and what turns `_rounded` of a product with them into a number."""
    first_bit = floor(exponent * log2(10))
    above, below = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
    leading = (above << 512 - first_bit) // (below << 512 - 127)
    return list(divmod(leading, 1 << 64)), 2.0 ** (first_bit + 2)


_TABLE = [_power_of_ten(exponent) for exponent in range(-_MOST_EXPONENT, _MOST_EXPONENT + 1)]
_POWERS = np.array([words for words, _ in _TABLE], _U)
_SCALES = np.array([scale for _, scale in _TABLE])


@intrinsic  # type: ignore[untyped-decorator]
def _upper_product(typing: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.mul(*(builder.zext(value, ir.IntType(128)) for value in values))
        return builder.trunc(builder.lshr(product, product.type(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate


@inline
def _rounded(bits: Any) -> float:
    """Half of a number a little above `bits`. The lowest bit stands for that little."""
    return float(np.int64(bits >> 1 | _U(1)))


@inline
def _scaled(digits: Any, exponent: int) -> float:
    if not digits:
        return 0.0
    power, shift = _U(exponent + _MOST_EXPONENT), high_zeros(digits)
    digits <<= shift
    # The true product exceeds these two words by less than 2 in the lower one.
    carried = _upper_product(digits, _POWERS[power, 1])
    lower = digits * _POWERS[power, 0] + carried
    upper = _upper_product(digits, _POWERS[power, 0]) + _U(lower < carried)
    if lower + _U(2) <= _U(2) and _rounded(upper - _U(1)) != _rounded(upper + _U(1)):
        return np.inf
    return float(_rounded(upper) * (_SCALES[power] * _HALVINGS[_U(shift)]))


@inline
def _eight_digits(word: Any) -> Any:
    """Neighbouring digits make pairs, the pairs fours, and the fours one number."""
    word = (word & _U(0x0F0F0F0F0F0F0F0F)) * _U(10 << 8 | 1) >> 8
    word = (word & _U(0x00FF00FF00FF00FF)) * _U(100 << 16 | 1) >> 16
    return (word & _U(0x0000FFFF0000FFFF)) * _U(10_000 << 32 | 1) >> 32


@inline
def _with_digits(digits: Any, text: Text, at: int, count: int) -> Any:
    while count >= 8:
        digits = digits * _TENS[8] + _eight_digits(word_at(text, at))
        at, count = at + 8, count - 8
    return digits * _TENS[_U(count)] + _eight_digits(word_at(text, at) << 63 - 8 * count << 1)


@inline
def _exponent(text: Text, start: int, stop: int) -> int:
    """Of text such as e-05. Beyond the most if it is anything else."""
    sign, count = byte_at(text, start + 1), stop - start - 2
    is_signed = byte_at(text, start) | 32 == _E and sign in (_PLUS, _MINUS)
    if (
        is_signed
        and 0 < count <= 3
        and low_zeros(~places_within(text, start + 2, _ZERO, _NINE)) == count
    ):
        size = int(np.int64(_with_digits(_U(0), text, start + 2, count)))
        return size if sign == _PLUS else -size
    return 10 * _MOST_EXPONENT


@inline
def unsigned_number(text: Text, start: int, stop: int, mark: int) -> float:
    """Infinite unless it is sure. No digit may follow at `stop`."""
    others = ~places_within(text, start, _ZERO, _NINE)
    whole = length = count = low_zeros(others)
    if start + whole < stop and byte_at(text, start + whole) == mark:
        length = low_zeros(others & others - 1)
        count = length - 1
    begins_with_zero = byte_at(text, start) == _ZERO
    if not whole or begins_with_zero & (whole > 1):  # Leading zeros may make a code.
        return np.inf
    exponent = whole - count
    if start + length < stop:
        exponent += _exponent(text, start + length, stop)
    elif count < 8:
        word, after = word_at(text, start), ~_U(0) << 8 * whole
        digits = _eight_digits((word & ~after | word >> 8 & after) << 64 - 8 * count)
        return float(np.int64(digits) / _EXACT_TENS[_U(-exponent)])
    zeros = low_zeros(~places_of(text, start + 2, _ZERO)) + 1 if begins_with_zero else 0
    if count - zeros > _MOST_DIGITS or abs(exponent) > _MOST_EXPONENT:
        return np.inf
    digits = _with_digits(_U(0), text, start, whole)
    return _scaled(_with_digits(digits, text, start + whole + 1, count - whole), exponent)
