"""Which of a log's values can be learnt from, whether or not there is a model yet."""

import sys
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.missing import is_missing
from streamhmm.emissions.alphabet import as_symbol, not_a_symbol
from streamhmm.emissions.registry import family_named
from streamhmm.jobs.training_options import TrainingOptions
from streamhmm.learning.corpus import is_listed
from streamhmm.model import Alphabet, Emission

#: Values in a form that `fit` and an emission's `encode` take, and why each bad one is.
Checked = tuple[NDArray[Any], dict[int, str]]

#: The commonest width of so many rows is taken, so that a bad first one costs only itself.
_ROWS_FOR_A_WIDTH = 1000


class ValueCheck:
    """Goes by `encoder` once there is one, and until then by the families that `options` name."""

    def __init__(
        self,
        options: TrainingOptions | None,
        columns: tuple[str, ...] | None,
        encoder: Emission | Alphabet | None,
    ) -> None:
        """Without `options` the values are to be decoded, and need not suit training."""
        self.columns, self.encoder = columns, encoder
        self._options, self._width = options, 0

    @property
    def numeric(self) -> bool:
        if isinstance(self.encoder, Emission):
            return not self.encoder.symbolic
        return self._options is not None and self._options.reads_numbers

    @property
    def symbols(self) -> list[int]:
        """The places of those among numbers."""
        if isinstance(self.encoder, Emission):
            return self.encoder.symbol_columns
        if self._options is None or not self._options.by_column:
            return []
        kinds = map(self._options.family_of, self.columns or ())
        return [place for place, kind in enumerate(kinds) if family_named(kind).symbolic]

    @property
    def features(self) -> tuple[str, ...] | None:
        """For a model to remember, so that other commands need not be told its columns."""
        columns = self.columns or ()
        width = self._width or len(columns) * self.numeric or 1
        usable = all(columns) and len(set(columns)) == len(columns) == width
        return columns if usable and columns != ("obs",) else None

    def __call__(self, values: Any) -> Checked:
        encoder, options = self.encoder, self._options
        if not self.numeric:
            reasons = _malformed(values) if encoder is None else encoder.encode_leniently(values)[1]
            return objects(values), reasons
        if isinstance(encoder, Emission):
            numbers, reasons = encoder.encode_leniently(values)
            reasons |= encoder.untrainable(numbers) if options else {}
            if self.symbols:
                return _table(encoder.present(numbers), encoder.width), reasons
            return numbers, reasons
        assert options is not None
        if options.by_column and self.columns:
            return _by_column(values, [options.family_of(name) for name in self.columns])
        return _numbers(family_named(options.family_of(None)), values, self._width_of(values))

    def _width_of(self, values: Any) -> int:
        if not self._width:
            present = (value for value in values[:_ROWS_FOR_A_WIDTH] if not is_missing(value))
            widths = Counter(len(value) if is_listed(value) else 1 for value in present)
            self._width = max(widths, key=widths.__getitem__, default=0)
        return self._width or len(self.columns or ()) or 1


def objects(values: Any) -> NDArray[Any]:
    """As an array, in which equal words share their memory."""
    if isinstance(values, np.ndarray):
        return values
    if set(map(type, values)) == {str}:
        return np.fromiter(map(sys.intern, values), object, len(values))
    return np.fromiter(values, object, len(values))


def _numbers(family: type[Emission], values: Any, width: int) -> Checked:
    numbers, reasons = family.encode_without_model(values, width)
    return numbers, reasons | family.untrainable(numbers)


def _malformed(symbols: Any) -> dict[int, str]:
    typed = isinstance(symbols, np.ndarray) and symbols.dtype.kind in "iU"
    if typed or set(map(type, symbols)) <= {str, type(None)}:
        return {}
    wrong = (row for row, value in enumerate(symbols) if as_symbol(value) is None)
    return {row: not_a_symbol(symbols[row]) for row in wrong if not is_missing(symbols[row])}


def _table(rows: Any, width: int) -> NDArray[Any]:
    """A row that has another width is left missing."""
    table = np.empty((len(rows), width), object)
    if not _are_whole(rows, width):
        rows = [row if width > 1 or is_listed(row) else [row] for row in rows]
        rows = [row if is_listed(row) and len(row) == width else [None] * width for row in rows]
    for column, cells in enumerate(zip(*rows, strict=True)):
        table[:, column] = objects(cells)
    return table


def _are_whole(rows: Any, width: int) -> bool:
    """A quick look for the commonest case."""
    return set(map(type, rows)) == {list} and set(map(len, rows)) == {width}


def _by_column(rows: Any, kinds: list[str]) -> Checked:
    width = len(kinds)
    table = _table(rows, width)
    reasons = {
        index: f"an observation is {width} values"
        for index, row in enumerate(() if _are_whole(rows, width) else rows)
        if not is_missing(row) and (len(row) if is_listed(row) else 1) != width
    }
    families = list(map(family_named, kinds))
    for cells, family in zip(table.T, families, strict=True):
        if family.symbolic:
            reasons = _malformed(cells) | reasons
        else:
            numbers, wrong = _numbers(family, cells.tolist(), 1)
            cells[:], reasons = numbers[:, 0], wrong | reasons
    return table if any(each.symbolic for each in families) else table.astype(np.float64), reasons
