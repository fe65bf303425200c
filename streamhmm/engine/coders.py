"""How the intake reads values: as a model does, or with no model at all.

Steps in time are made from *cells*: a row of floats for each reading, with NaN for a feature that
it lacks. A coder turns readings into cells, and the cells of steps into observations.
"""

import functools
import zlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.missing import is_missing
from streamhmm.base.numbers import number_in
from streamhmm.emissions.gaussian import Gaussian
from streamhmm.engine.batch import Column
from streamhmm.engine.checked import Rows
from streamhmm.model import Emission

#: Values as an array, and by row why each bad one is bad.
Read = tuple[NDArray[Any], dict[int, str]]


class Coder(Protocol):
    features: tuple[str, ...] | None

    def read(self, values: Column) -> Read: ...

    def words(self, rows: Rows) -> Integers:
        """What the digest of each row's observation is made from."""

    def cells(self, encoded: NDArray[Any]) -> Floats: ...

    def symbols(self, width: int) -> NDArray[np.bool_]:
        """Which cells hold symbols, of which a step takes the last however it combines numbers."""

    def steps(self, cells: Floats) -> Read: ...

    def present(self, encoded: NDArray[Any]) -> Column: ...


class ModelCoder:
    def __init__(self, emission: Emission, combine: str) -> None:
        self.features, self.present = emission.features, emission.present
        self._emission, self._combine = emission, combine
        self._width = max(emission.width, 1)
        #: Whether a reading is already of the kind that the model emits.
        self._direct = combine == "last" or not (emission.symbolic or combine == "count")
        self._codes = emission.symbolic and self._direct
        self._symbols = np.zeros(self._width, np.bool_)
        if combine not in ("last", "count") and not emission.symbolic:
            self._symbols[emission.symbol_columns] = True

    def read(self, values: Column) -> Read:
        if self._direct:
            return self._emission.encode_leniently(values)
        return (_presence if self._combine == "count" else _numbers)(values, self._width)

    def words(self, rows: Rows) -> Integers:
        if self._codes:
            return _symbol_words(self._emission).take(rows.encoded, axis=0)
        return rows.encoded.view(np.int64)

    def cells(self, encoded: NDArray[Any]) -> Floats:
        if self._codes:
            return np.where(encoded == len(self._emission.alphabet), np.nan, encoded)[:, None]
        return encoded

    def symbols(self, width: int) -> NDArray[np.bool_]:
        return self._symbols

    def steps(self, cells: Floats) -> Read:
        if self._codes:
            missing = len(self._emission.alphabet)
            return np.where(np.isnan(cells[:, 0]), missing, cells[:, 0]).astype(np.int32), {}
        if self._combine == "last" or self._symbols.any():
            return cells, {}
        return self._emission.encode_leniently(cells[:, 0] if self._width == 1 else cells)


@functools.lru_cache(maxsize=256)
def _symbol_words(emission: Emission) -> Integers:
    """Digests of the symbols, not their indices, so that a repeat is known after a model change."""
    symbols = emission.present(np.arange(len(emission.alphabet) + 1, dtype=np.int32))
    return np.array([[zlib.crc32(repr(symbol).encode())] for symbol in symbols], np.int64)


class PlainCoder:
    """Reads nothing until it has to: `check` finds bad values, and `in_cells` asks for cells."""

    def __init__(
        self,
        features: Sequence[str] | None,
        check: Callable[[Any], Read] | None,
        numeric: bool,
        symbols: Sequence[int],
        combine: str,
    ) -> None:
        self.features = None if features is None else tuple(features)
        self.in_cells = False
        self._check = check if combine in ("last", "max") else None
        self._counts, self._numeric = combine == "count", numeric or combine != "last"
        self._symbols = [] if self._counts else list(symbols)
        self._width = len(features or ())
        self._codes: dict[Any, float] = {None: np.nan}
        self._texts: list[Any] = []

    def read(self, values: Column) -> Read:
        reasons = {} if self._check is None else self._check(values)[1]
        if not self.in_cells:
            return np.empty((len(values), 0)), reasons
        self._width = self._width or _width_of(values)
        if self._counts:
            cells, unreadable = _presence(values, self._width)
        elif self._numeric:
            cells, unreadable = _numbers(self._with_codes(values), self._width)
        else:
            cells, unreadable = _cell_by_cell(values, self._width, self._code)
        return cells, unreadable | reasons

    def words(self, rows: Rows) -> Integers:
        values = rows.batch.values
        if self._counts or self._symbols or not self._numeric:
            return _digests(_listed(values))[:, None]
        self._width = self._width or _width_of(values)
        numbers, unreadable = _numbers(values, self._width)
        words = numbers.view(np.int64).copy()
        words[list(unreadable), 0] = _digests([values[row] for row in unreadable])
        return words

    def cells(self, encoded: NDArray[Any]) -> Floats:
        return encoded

    def symbols(self, width: int) -> NDArray[np.bool_]:
        return np.isin(np.arange(width), self._symbols)

    def steps(self, cells: Floats) -> Read:
        return cells, {}

    def present(self, encoded: NDArray[Any]) -> Column:
        if self._numeric and not self._symbols:
            return encoded[:, 0] if self._width == 1 else encoded
        table, places = encoded.astype(object), self._symbols if self._numeric else slice(None)
        codes = np.nan_to_num(encoded[:, places], nan=-1).astype(np.intp)
        table[:, places] = np.array([*self._texts, None], object)[codes]
        return list((table[:, 0] if self._width == 1 else table).tolist())

    def _code(self, cell: Any) -> float:
        key = None if is_missing(cell) else repr(cell)
        if key not in self._codes:
            self._codes[key] = len(self._texts)
            self._texts.append(cell)
        return self._codes[key]

    def _with_codes(self, values: Column) -> Column:
        """Numbers in place of the symbols among them."""

        def coded(row: Any) -> Any:
            cells = enumerate(row if isinstance(row, list | tuple) else [row])
            return [self._code(cell) if at in self._symbols else cell for at, cell in cells]

        if not self._symbols:
            return values
        return [row if is_missing(row) else coded(row) for row in _listed(values)]


def _numbers(values: Column, width: int) -> Read:
    return Gaussian.encode_without_model(values, width)


def _presence(values: Column, width: int) -> Read:
    """Readings that are only counted may hold anything."""
    return _cell_by_cell(values, width, lambda cell: np.nan if is_missing(cell) else 1.0)


def _cell_by_cell(values: Column, width: int, code: Callable[[Any], float]) -> Read:
    cells, reasons = np.full((len(values), width), np.nan), {}
    for row, value in enumerate(_listed(values)):
        parts = value if isinstance(value, list | tuple) else [value]
        if len(parts) == width:
            cells[row] = list(map(code, parts))
        elif not is_missing(value):
            reasons[row] = f"expected {width} values, not {len(parts)}"
    return cells, reasons


def _listed(values: Column) -> Sequence[Any]:
    return list(values.tolist()) if isinstance(values, np.ndarray) else values


def _width_of(values: Column) -> int:
    first = next((value for value in values if not is_missing(value)), None)
    return max(len(first), 1) if isinstance(first, list | tuple | np.ndarray) else 1


def _digests(values: Sequence[Any]) -> Integers:
    def digest(value: Any) -> int:
        return zlib.crc32(ascii(_meaning(value)).encode())

    quick = functools.cache(digest) if set(map(type, values)) <= {str, int} else digest
    return np.fromiter(map(quick, values), np.int64, len(values))


def _meaning(value: Any) -> Any:
    """The same for 6, "6" and " 6.0 "."""
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(_meaning, value))
    if is_missing(value):
        return None
    if isinstance(value, str):
        number = number_in(value.strip())
        value = value.strip() if number is None else number
    return int(value) if isinstance(value, float) and value.is_integer() else value
