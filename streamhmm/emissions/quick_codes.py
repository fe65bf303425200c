"""Finds the common spellings of symbols in a column at C speed, and leaves the rest unresolved."""

import contextlib
from collections.abc import Iterable
from functools import cached_property
from itertools import repeat
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats
from streamhmm.kernels.rows import code_column
from streamhmm.kernels.symbols import index_texts, look_up, look_up_texts

Codes = NDArray[np.int32]
#: The codes, and whether none of them is unresolved.
Found = tuple[Codes, bool]

UNRESOLVED = -1
_WIDEST_TABLE = 1 << 20
_WIDEST_TEXT = 32
#: A shorter column repays neither a kernel's compilation nor its call.
_LONG = 256
_INTEGER_TYPES = frozenset(map(np.dtype, "bBhHiIlq"))


class QuickCodes:
    """`codes` has text, numbers and None as keys, and `missing` is the code of None."""

    def __init__(self, codes: dict[Any, int], missing: int) -> None:
        self._codes, self._missing = codes, missing
        self._text_codes = {key: code for key, code in codes.items() if isinstance(key, str)}
        self._text_tables: dict[np.dtype[Any], tuple[NDArray[np.uint32], Codes, Codes]] = {}

    def of_array(self, column: NDArray[Any]) -> Found:
        kind = column.dtype.kind if column.ndim == 1 else "O"
        if kind in "iuf" and (table := self._integer_table):
            if column.dtype in _INTEGER_TYPES:
                return _looked_up(np.ascontiguousarray(column), *table)
            with np.errstate(invalid="ignore"):
                whole = column.astype(np.int64)
            codes, complete = _looked_up(whole, *table)
            if kind == "f" and complete and (whole == column).all():
                return codes, True
            codes[(whole != column) | ((whole < 0) != (column < 0))] = UNRESOLVED
            codes[np.isnan(column)] = self._missing
            return _checked(codes)
        if kind == "U" and len(column) > _LONG and 0 < column.itemsize <= 4 * _WIDEST_TEXT:
            known, slots, known_codes = self._text_table(column.dtype)
            rows = np.empty(len(column), np.int32)
            look_up_texts(_code_points(column), known, slots, rows)
            return _looked_up(rows, 0, known_codes)
        return self.of_list(column.tolist())

    def recode(self, rows: Floats, column: int) -> bool:
        """Turns a column of numbers into their codes, with NaN for missing. False if it gave up."""
        table = self._integer_table
        return table is not None and code_column(rows, column, *table)

    def of_text(self, text: str) -> Found:
        """Each character is a value."""
        if text.isascii():
            return _looked_up(np.frombuffer(text.encode(), np.uint8), 0, self._character_table)
        return self.of_list(list(text))

    def of_list(self, values: list[Any]) -> Found:
        known: dict[Any, int] = self._text_codes
        if values and not isinstance(values[0], str):
            if len(values) > _LONG and (packed := _packed_small_numbers(values)) is not None:
                return _looked_up(packed, 0, self._packed_table)
            kinds = set(map(type, values))
            if kinds == {np.int64}:
                return self.of_array(np.array(values))
            if bool not in kinds and np.bool_ not in kinds:  # A dict takes True for 1.
                known = self._codes
        try:
            if len(values) > 1:
                with contextlib.suppress(KeyError):
                    return self._as_codes(itemgetter(*values)(known)), True
            found = map(known.get, values, repeat(UNRESOLVED))
            return _checked(np.fromiter(found, np.int32, len(values)))
        except TypeError:  # A list among the values.
            return np.full(len(values), UNRESOLVED, np.int32), False

    def _as_codes(self, codes: tuple[int, ...]) -> Codes:
        if self._missing < 256:
            return np.frombuffer(bytearray(codes), np.uint8).astype(np.int32)
        return np.fromiter(codes, np.int32, len(codes))

    @cached_property
    def _integer_table(self) -> tuple[int, Codes] | None:
        integers = {key: code for key, code in self._codes.items() if isinstance(key, int)}
        if not integers:
            return None
        low, high = min(integers), max(integers)
        if high - low > _WIDEST_TABLE or max(-low, high) >= 2**53:
            return None
        table = np.full(high - low + 2, UNRESOLVED, np.int32)
        table[np.array(list(integers)) - low] = list(integers.values())
        return low, table

    @cached_property
    def _character_table(self) -> Codes:
        return self._table_of(map(chr, range(128)))

    @cached_property
    def _packed_table(self) -> Codes:
        """By the one byte that MessagePack gives a small number or None."""
        table = self._table_of(range(256))
        table[128:] = UNRESOLVED
        table[msgspec.msgpack.encode(None)[0]] = self._missing
        return table

    def _text_table(self, kind: np.dtype[Any]) -> tuple[NDArray[np.uint32], Codes, Codes]:
        """The texts that an array of this type can hold, their hash table, and their codes."""
        if kind not in self._text_tables:
            longest = kind.itemsize // 4
            texts = [t for t in self._text_codes if len(t) <= longest and not t.endswith("\0")]
            known = _code_points(np.array(texts, kind))
            slots = np.full(4 << len(texts).bit_length(), -1, np.int32)
            index_texts(known, slots)
            self._text_tables[kind] = known, slots, self._table_of(texts)
        return self._text_tables[kind]

    def _table_of(self, values: Iterable[Any]) -> Codes:
        return np.array([*map(self._codes.get, values, repeat(UNRESOLVED)), UNRESOLVED], np.int32)


def _code_points(texts: NDArray[Any]) -> NDArray[np.uint32]:
    return np.ascontiguousarray(texts).view(np.uint32).reshape(len(texts), texts.itemsize // 4)


def _packed_small_numbers(values: list[Any]) -> NDArray[np.uint8] | None:
    """One byte a value, if all are small. Unlike `bytes(values)`, this tells True from 1."""
    if type(values[0]) is int and 0 <= values[0] < 128:
        with contextlib.suppress(TypeError, OverflowError, ValueError, RecursionError):
            packed = msgspec.msgpack.encode(values)
            header = 3 if len(values) < 1 << 16 else 5
            if len(packed) == header + len(values):
                return np.frombuffer(packed, np.uint8, offset=header)
    return None


def _looked_up(values: NDArray[Any], low: int, table: Codes) -> Found:
    codes = np.empty(len(values), np.int32)
    return codes, look_up(values, low, table, codes) >= 0


def _checked(codes: Codes) -> Found:
    return codes, bool(UNRESOLVED not in codes.tolist() if len(codes) < 64 else codes.min() >= 0)
