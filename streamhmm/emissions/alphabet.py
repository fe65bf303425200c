"""A model's symbols, and every way that users spell them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence, Set
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.errors import ModelError
from streamhmm.base.missing import MISSING_TEXTS, is_missing, is_no_reading
from streamhmm.base.numbers import number_in
from streamhmm.base.wording import brief, listing, shown
from streamhmm.emissions.observations import RunOfSymbols, Unexplained, as_column, strictly
from streamhmm.emissions.parameters import Immutable, check_texts
from streamhmm.emissions.quick_codes import UNRESOLVED, Codes, QuickCodes

Symbol = str | int | float | bool

#: A CSV file keeps a spreadsheet from running such text by putting an apostrophe before it.
_GUARDED_FORMULAS = ("'=", "'+", "'-", "'@")
_LEADING_ZERO = re.compile(r"0[0-9]+")
_THROW = re.compile(r"[0-9]+(-[0-9]+)+")
_LARGEST_INTEGER = 2**63 - 1
_MOST_SYMBOLS_WITH_EXTRA_SPELLINGS = 1000


def as_symbol(value: object) -> Symbol | None:
    """The plain Python form of a value that could be a symbol."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() and abs(value) <= _LARGEST_INTEGER else value
    if isinstance(value, int) and value.bit_length() < 10_000:
        return int(value) if abs(value) <= _LARGEST_INTEGER else str(value)  # TOML's limit.
    return None


def spelling(symbol: Symbol) -> str:
    """A symbol as text, as in a key of a model file or a cell of a table."""
    return str(symbol).lower() if isinstance(symbol, bool) else str(symbol)


def not_a_symbol(value: object) -> str:
    return f"{brief(value)} is not a symbol: expected one word or number"


def is_throw(values: Sequence[Any], dice: int) -> bool:
    """Whether these are the faces of so many dice, rather than observations of their own."""
    faces = (str(as_symbol(value)).strip() for value in values)
    return 0 < dice == len(values) and all(map(str.isdecimal, faces))


def _loose_key(text: str) -> str | float:
    """Equal for texts that differ in case, in Unicode form, or in how they write a number."""
    number = number_in(text)
    return unicodedata.normalize("NFC", text.casefold()) if number is None else number


class Alphabet(Immutable):
    """Symbols in order. A value is matched to the first of these that fits:

    the symbol spelt exactly so; the one symbol that differs only in padding, case or the way a
    number is written; missing; the `unknown` symbol, if there is one.
    """

    def __init__(self, symbols: Iterable[Any], unknown: Symbol | None = None) -> None:
        if not isinstance(symbols, Iterable):
            raise ModelError(f"symbols must be a list, not {brief(symbols)}")
        if isinstance(symbols, Set):
            symbols = sorted(symbols, key=str)  # A set's own order differs from run to run.
        self.symbols: tuple[Symbol, ...] = tuple(map(_declared, symbols))
        if not self.symbols:
            raise ModelError("symbols is empty; list at least one")
        self.spellings = tuple(map(spelling, self.symbols))
        check_texts(self.spellings, "symbols")
        #: The code of a missing observation.
        self.missing = len(self.symbols)
        #: The code of each of `spellings`.
        self.exact = dict(zip(self.spellings, range(self.missing), strict=True))
        self.unknown_code = None if unknown is None else self.find(unknown)
        if unknown is not None and self.unknown_code is None:
            raise ModelError(f"the unknown symbol {brief(unknown)} is not in symbols; add it there")
        self.unknown = None if self.unknown_code is None else self.symbols[self.unknown_code]

    @classmethod
    def from_values(
        cls, values: Iterable[Any], unknown: Symbol | None = None, *, verbatim: bool = False
    ) -> "Alphabet":
        """The sorted symbols that occur in `values`, followed by `unknown`.

        If all spell numbers they become numbers, but for a code such as `00` beside `0`. Otherwise
        each distinct text is a symbol. With `verbatim` texts stay texts, and `NA` is a word.
        """
        found: dict[str, Symbol] = {}
        for value in _distinct(values):
            symbol = as_symbol(value)
            is_word = verbatim and isinstance(symbol, str)
            if symbol is None or symbol == "" or (is_missing(symbol) and not is_word):
                continue
            if isinstance(symbol, str) and not verbatim:
                symbol = symbol.strip()
            if not isinstance(symbol, str) or symbol not in found:
                found[spelling(symbol)] = symbol
        if unknown is not None:
            found.pop(spelling(unknown), None)
        if not found:
            raise ModelError("the input holds no symbols: it is empty, or all of it is missing")
        symbols = (not verbatim and _as_numbers(found)) or [found[text] for text in sorted(found)]
        return cls(symbols if unknown is None else [*symbols, unknown], unknown)

    def __len__(self) -> int:
        return self.missing

    def find(self, value: object) -> int | None:
        """The index of the symbol that `value` spells, if it spells one."""
        symbol = as_symbol(value)
        if symbol is None:
            return None
        text = spelling(symbol)
        for candidate in (text, text.strip()):
            if candidate in self.exact:
                return self.exact[candidate]
        if isinstance(symbol, bool) and self.exact.keys() == {"0", "1"}:
            return self.exact[str(int(symbol))]
        if text.startswith(_GUARDED_FORMULAS) and text[1:] in self.exact:
            return self.exact[text[1:]]
        return self._loose.get(_loose_key(text.strip()))

    def code_or_reason(self, value: object) -> int | str:
        """The code of one observation, or why it is rejected."""
        if isinstance(value, list | tuple) and len(value) == 1:
            value = value[0]
        elif isinstance(value, list | tuple) and is_throw(value, self.throw):
            value = "-".join(str(as_symbol(die)).strip() for die in value)
        code = self.find(value)
        if code is not None:
            return code
        if is_missing(value) or (is_no_reading(value) and self._is_numbered):
            return self.missing
        symbol = as_symbol(value)
        if symbol is None:
            return not_a_symbol(value)
        if self.unknown_code is not None:
            return self.unknown_code
        text = spelling(symbol).strip()
        reason = f"{shown(text)} is not one of the model's symbols ({self._listing})"
        if len(text) > 1 and all(self.find(character) is not None for character in set(text)):
            return RunOfSymbols(reason + "; if each character is an observation, use --chars")
        return Unexplained(reason)

    def encode(self, values: Any) -> Codes:
        """The codes of `values`. Raises for the first that is rejected."""
        return strictly(*self.encode_leniently(values))

    def encode_leniently(self, values: Any) -> tuple[Codes, dict[int, str]]:
        """The codes of `values`, with missing in place of each rejected one, and the reasons."""
        is_plain = type(values) is np.ndarray and values.ndim == 1
        column = values if is_plain else _column(values, self.throw)
        if isinstance(column, np.ndarray):
            codes, complete = self.quick.of_array(column)
        elif isinstance(column, list):
            codes, complete = self.quick.of_list(column)
        else:
            codes, complete = self.quick.of_text(column)
        return codes, {} if complete else self._resolve_others(column, codes)

    def present(self, codes: Codes) -> list[Any]:
        """Symbols, and None for missing."""
        return list(self._objects[codes].tolist())

    @cached_property
    def throw(self) -> int:
        """How many dice make each symbol, if all are written as "3-4" is. Otherwise 0."""
        dice = {text.count("-") + 1 if _THROW.fullmatch(text) else 0 for text in self.spellings}
        return dice.pop() if len(dice) == 1 else 0

    @cached_property
    def array(self) -> NDArray[Any]:
        """The symbols in the narrowest type that holds them all unchanged."""
        kinds = set(map(type, self.symbols))
        compact = kinds != {str} or all(len(s) <= 16 and s[-1] != "\0" for s in self.spellings)
        return np.array(self.symbols) if len(kinds) == 1 and compact else self._objects[:-1]

    @cached_property
    def codes(self) -> dict[Any, int]:
        """Common spellings and their codes. Look up no bool here, since True equals 1."""
        others = set(MISSING_TEXTS)
        if len(self) <= _MOST_SYMBOLS_WITH_EXTRA_SPELLINGS:
            for text in self.spellings:
                others |= {text.lower(), text.upper(), f"{text}.0"}
        found = {text: self.code_or_reason(text) for text in others}
        codes: dict[Any, int] = {key: code for key, code in found.items() if isinstance(code, int)}
        for text, code in self.exact.items():
            codes[text] = code
            if (number := number_in(text)) is not None and self.find(number) == code:
                codes[number] = code
        codes[None] = self.missing
        return codes

    @cached_property
    def _loose(self) -> dict[str | float, int | None]:
        """None marks a key that several symbols share."""
        loose: dict[str | float, int | None] = {}
        for code, text in enumerate(self.spellings):
            key = _loose_key(text)
            if not (_LEADING_ZERO.fullmatch(text) and str(key) in self.exact):  # 0.0 is not 00.
                loose[key] = None if key in loose else code
        return loose

    @cached_property
    def _is_numbered(self) -> bool:
        return self.unknown is None and None not in map(number_in, self.spellings)

    @cached_property
    def _listing(self) -> str:
        return listing(self.spellings)

    @cached_property
    def _objects(self) -> NDArray[Any]:
        return np.array([*self.symbols, None], dtype=object)

    @cached_property
    def quick(self) -> QuickCodes:
        return QuickCodes(self.codes, self.missing)

    def _resolve_others(self, column: Sequence[Any] | NDArray[Any], codes: Codes) -> dict[int, str]:
        places = np.flatnonzero(codes == UNRESOLVED)
        positions = places.tolist()
        is_array = isinstance(column, np.ndarray)
        values = np.asarray(column)[places].tolist() if is_array else [column[p] for p in positions]
        recall = lru_cache(None, typed=True)(self.code_or_reason)
        reasons, found = {}, []
        for position, value in zip(positions, values, strict=True):
            is_plain = isinstance(value, str | int | float)
            outcome = recall(value) if is_plain else self.code_or_reason(value)
            if isinstance(outcome, str):
                reasons[position], outcome = outcome, self.missing
            found.append(outcome)
        codes[places] = found
        return reasons


def _as_numbers(texts: Iterable[str]) -> list[Symbol] | None:
    """The sorted numbers, if all spell one. Codes that differ only in leading zeros stay text."""
    spellings: dict[Any, list[str]] = {}
    for text in texts:
        if not is_no_reading(text):
            spellings.setdefault(as_symbol(number_in(text)), []).append(text)
    if not all(isinstance(number, int | float) for number in spellings):
        return None
    symbols: list[Symbol] = []
    for number, alike in sorted(spellings.items()):
        codes = sorted(filter(_LEADING_ZERO.fullmatch, alike), key=len) if len(alike) > 1 else []
        symbols += [number, *codes] if len(codes) < len(alike) else codes
    return symbols


def _column(values: Any, dice: int) -> str | list[Any] | NDArray[Any]:
    column = values if isinstance(values, str) else as_column(values)
    if not isinstance(column, np.ndarray):
        return column
    if column.shape[1:] == (dice,):
        return list(column.tolist())
    return column[:, 0] if column.shape[1:] == (1,) else column


def _declared(value: object) -> Symbol:
    symbol = as_symbol(value)
    if symbol is None:
        raise ModelError(f"symbols holds {brief(value)}; use text or a finite number")
    return symbol


def _distinct(values: Any) -> Iterable[Any]:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return list(np.unique(values).tolist())
    try:
        return dict.fromkeys(values)
    except TypeError:
        raise ModelError("each symbol must be one word or number, not a list") from None


def alphabet_of(symbols: Any, count: int, unknown: Symbol | None = None) -> Alphabet:
    """The alphabet for a table of `count` columns: 0, 1, 2... unless `symbols` are given."""
    if isinstance(symbols, Set):
        raise ModelError("symbols must be in the order of the table's columns; a set has none")
    if isinstance(symbols, Alphabet):
        alphabet = symbols if unknown is None else Alphabet(symbols.symbols, unknown)
    else:
        alphabet = Alphabet(range(count) if symbols is None else symbols, unknown)
    if len(alphabet) != count:
        raise ModelError(f"there are {len(alphabet)} symbols but {count} probabilities in each row")
    return alphabet
