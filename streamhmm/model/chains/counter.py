"""Counts pairs of symbols in memory that follows the distinct pairs, not the input's length."""

import contextlib
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError, ObservationError
from streamhmm.base.missing import is_missing
from streamhmm.emissions.alphabet import Alphabet, Symbol, as_symbol, not_a_symbol
from streamhmm.emissions.observations import as_column

#: A pair is two ids in one integer. Id 0 stands before each sequence.
_ID_BITS = 32
_ID_MASK = (1 << _ID_BITS) - 1
_MOST_WAITING_PAIRS = 1 << 19
#: A shorter piece takes as much memory.
_LEAST_PAIRS_IN_A_PIECE = 16


class PairCounts(NamedTuple):
    """How often the symbol `targets[i]` came just after `sources[i]`."""

    sources: Integers
    targets: Integers
    counts: Floats


class PairCounter:
    """The counting behind `ChainCounter`."""

    def __init__(
        self,
        symbols: Iterable[Any] | Alphabet | None = None,
        unknown: Symbol | None = None,
        verbatim: bool = False,
    ) -> None:
        if isinstance(symbols, Alphabet):
            unknown = symbols.unknown if unknown is None else unknown
            symbols = symbols.symbols
        self._alphabet = None if symbols is None else Alphabet(symbols, unknown)
        self._unknown, self._verbatim = unknown, verbatim
        self._ids: dict[Any, int] = {None: 1}
        self._last: dict[Hashable, int] = {}
        self._pairs: Integers = np.empty(0, np.int64)
        self._counts: Floats = np.empty(0)
        self._waiting: list[Integers] = []
        self._waiting_pairs = 0
        #: How many observations have been added.
        self.count = 0

    def add(self, values: Any, stream: Hashable = "") -> None:
        """Continues `stream`'s sequence. If a value is rejected, none is counted."""
        ids = self._alphabet.encode(values) if self._alphabet else self._learn(as_column(values))
        for offset in range(0, len(ids), _MOST_WAITING_PAIRS):
            part = ids[offset : offset + _MOST_WAITING_PAIRS].astype(np.int64)
            part += self._alphabet is not None
            before, self._last[stream] = self._last.get(stream, 0), int(part[-1])
            part[1:] |= part[:-1] << _ID_BITS
            part[0] |= before << _ID_BITS
            self._waiting.append(part)
            self._waiting_pairs += max(len(part), _LEAST_PAIRS_IN_A_PIECE)
            if self._waiting_pairs >= _MOST_WAITING_PAIRS:
                self._merge()
        self.count += len(ids)

    def end(self, stream: Hashable = "") -> None:
        """Ends `stream`'s sequence, so that its next value starts another."""
        self._last.pop(stream, None)

    def _totals(self) -> tuple[Alphabet, Floats, PairCounts]:
        """The symbols so far, and the counts of first ones and of pairs."""
        self._merge()
        if self._alphabet is None:
            alphabet = Alphabet.from_values(self._ids, self._unknown, verbatim=self._verbatim)
            codes = alphabet.encode(list(self._ids))
        else:
            alphabet, codes = self._alphabet, np.arange(len(self._alphabet) + 1, dtype=np.int32)
        size = len(alphabet)
        codes = np.insert(codes, 0, size + 1)
        sources, targets = codes[self._pairs >> _ID_BITS], codes[self._pairs & _ID_MASK]
        counts = self._counts
        if not (targets < size).any():
            raise ModelError("there is nothing to count: the input is empty, or all missing")
        if self._alphabet is None and alphabet.unknown_code is not None:
            sources, targets, counts = _with_rare_as_unknown(sources, targets, counts, alphabet)
        first = sources == size + 1
        start: Any = np.bincount(targets[first], counts[first], size + 1)[:size]
        return alphabet, start, _summed(sources, targets, counts, size)

    def _learn(self, column: list[Any] | NDArray[Any]) -> NDArray[np.int32]:
        """The id of each value as it is spelt. Spellings are merged once all are known."""
        if isinstance(column, np.ndarray):
            column = column[:, 0] if column.shape[1:] == (1,) else column
            if column.ndim == 1 and column.dtype.kind in "biuf":
                distinct = np.unique(column)
                return self._learn(distinct.tolist())[np.searchsorted(distinct, column)]
            column = column.tolist()
        ids = self._ids
        with contextlib.suppress(KeyError, TypeError):
            return np.fromiter(map(ids.__getitem__, column), np.int32, len(column))
        symbols = [value if type(value) is str else as_symbol(value) for value in column]
        for position, symbol in enumerate(symbols):
            if symbol is None and not is_missing(column[position]):
                raise ObservationError(not_a_symbol(column[position]), position)
        return np.array([ids.setdefault(symbol, len(ids) + 1) for symbol in symbols], np.int32)

    def _merge(self) -> None:
        if not self._waiting:
            return
        pairs, counts = np.unique(np.concatenate(self._waiting), return_counts=True)
        self._waiting, self._waiting_pairs = [], 0
        places = np.searchsorted(self._pairs, pairs)
        known = places < len(self._pairs)
        known[known] = self._pairs[places[known]] == pairs[known]
        self._counts[places[known]] += counts[known]
        self._pairs = np.insert(self._pairs, places[~known], pairs[~known])
        self._counts = np.insert(self._counts, places[~known], counts[~known])


def _with_rare_as_unknown(
    sources: NDArray[np.int32], targets: NDArray[np.int32], counts: Floats, alphabet: Alphabet
) -> tuple[NDArray[np.int32], NDArray[np.int32], Floats]:
    """Counts each pair that holds a symbol seen once again, with unknown in that symbol's place."""
    rare = np.bincount(targets, counts, len(alphabet) + 2) == 1
    rare[[alphabet.missing, alphabet.unknown_code or 0]] = False
    unknown = np.int32(alphabet.unknown_code or 0)
    into, out_of = rare[targets], rare[sources]
    successors = np.where(into[out_of], unknown, targets[out_of])
    return (
        np.concatenate([sources, sources[into], np.full_like(successors, unknown)]),
        np.concatenate([targets, np.full_like(targets[into], unknown), successors]),
        np.concatenate([counts, counts[into], counts[out_of]]),
    )


def _summed(sources: NDArray[Any], targets: NDArray[Any], counts: Floats, size: int) -> PairCounts:
    """The pairs of real symbols in order, with those that were spelt in several ways added up."""
    cells = sources.astype(np.int64)
    cells *= size
    cells += targets
    cells[(sources >= size) | (targets >= size)] = -1
    counts = counts[np.argsort(cells)]
    cells.sort()
    real = np.searchsorted(cells, 0)
    cells, counts = cells[real:], counts[real:]
    if (repeats := cells[1:] == cells[:-1]).any():
        firsts = np.flatnonzero(np.append(True, ~repeats))
        cells, counts = cells[firsts], np.add.reduceat(counts, firsts)
    pairs: Any = np.empty((2, len(cells)), np.int32)  # Half the memory, where it peaks.
    np.divmod(cells, size, out=tuple(pairs), casting="unsafe")
    return PairCounts(pairs[0], pairs[1], counts)
