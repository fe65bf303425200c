"""Emissions that are single symbols."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.fields import Field
from streamhmm.emissions.alphabet import Alphabet, Symbol
from streamhmm.emissions.clustering import cluster_windows, window_means, window_size
from streamhmm.emissions.distributions import draw_columns
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import UNLABELLED, Outline
from streamhmm.emissions.file_keys import read_features
from streamhmm.emissions.moments import layout_for
from streamhmm.emissions.observations import columns_of, has_columns, named_cells
from streamhmm.emissions.parameters import distinct_names, read_only, unchecked_copy
from streamhmm.emissions.rivals import Rivals
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.symbol_rivals import SymbolRivals
from streamhmm.emissions.tables import TableEmission, TableEstimator, read_table
from streamhmm.kernels.calls import Calls
from streamhmm.kernels.rows import take_row
from streamhmm.kernels.statistics import add_symbol_counts
from streamhmm.kernels.tape import computed, contiguous, perform, zeros
from streamhmm.kernels.terms import symbol_logs

_COMMONEST_SYMBOLS = 64
_WINDOWS = (16, 1, 64, 4, 1)


class Categorical(TableEmission):
    """An observation is one symbol, such as a die's face or a word.

    `table[state, symbol]` is the probability of that symbol in that state.
    `symbols` default to 0, 1, 2... If `unknown` names one of them, it stands for every value
    outside the alphabet, which would otherwise be rejected. `features` may name the one column.
    """

    kind = "categorical"
    symbolic = True
    file_keys = ("symbols", "unknown")

    def __init__(
        self,
        table: ArrayLike,
        symbols: Iterable[Any] | Alphabet | None = None,
        *,
        unknown: Symbol | None = None,
        features: Iterable[str] | None = None,
    ) -> None:
        self._set_table(table, symbols, unknown)
        self.unknown = self.alphabet.unknown
        self.n_states = len(self.table)
        self.features = None if features is None else distinct_names(features, 1, "features")
        self.width = 0

    @classmethod
    def read(cls, top: Field, states: list[Field]) -> Self:
        return cls(*read_table(top, states), features=read_features(top))

    def parameters(self) -> dict[str, Any]:
        return {"table": self.table, "symbols": self.symbols, "unknown": self.unknown}

    def encode_leniently(self, values: Any) -> tuple[Encoded, dict[int, str]]:
        if not self.features:
            return self.alphabet.encode_leniently(values)
        reasons: dict[int, str] = {}
        first = values[0] if isinstance(values, list) and values else None
        if has_columns(values, self.features) or named_cells(first) is not None:
            (values,), reasons = columns_of(values, 1, self.features)
        codes, faults = self.alphabet.encode_leniently(values)
        return codes, dict(sorted((faults | reasons).items())) if reasons else faults

    @property
    def column_kinds(self) -> tuple[Alphabet]:  # type: ignore[override]
        return (self.alphabet,)

    def present(self, encoded: Encoded) -> list[Any]:
        return self.alphabet.present(encoded)

    def log_likelihoods(self, encoded: Encoded) -> Floats:
        return computed(self.logs_by_code.take, encoded, 0)

    def bind_logs(self, calls: Calls, row: Floats, out: Floats) -> None:
        calls.add(take_row, self.logs_by_code, row[0], out)

    def sample(self, path: Integers, rng: Generator) -> NDArray[Any]:
        return self.alphabet.array[draw_columns(self._cumulative, path, rng)]

    def rivals(self, baseline: int) -> Rivals:
        return SymbolRivals(self.table[baseline], self.alphabet.spellings)

    def missing(self, encoded: Encoded) -> NDArray[np.bool_]:
        return np.asarray(encoded == self.alphabet.missing)

    def cumulative(self, rows: Encoded) -> tuple[Floats, Floats]:
        """In the order of `symbols`."""
        sums = np.pad(self._cumulative.T, ((1, 1), (0, 0)), constant_values=((0, np.nan), (0, 0)))
        through = sums[rows + 1, :, None]
        return np.where(np.isnan(through), np.nan, sums[rows, :, None]), through

    def predicted_mean(self, weights: Floats, row: Encoded) -> Floats:
        numbers = [np.nan if isinstance(symbol, str) else symbol for symbol in self.symbols]
        return np.array([weights @ self.table @ np.array(numbers, np.float64)])

    def facts(self) -> dict[str, Any]:
        never = np.flatnonzero(self.table.max(axis=0) == 0)
        return {"symbols": self.symbols, "never_emitted": [self.symbols[i] for i in never]}

    @cached_property
    def logs_by_code(self) -> Floats:
        logs = np.zeros((len(self.symbols) + 1, self.n_states))
        perform(symbol_logs, self.table, logs)
        return logs

    @cached_property
    def _cumulative(self) -> Floats:
        return np.cumsum(self.table, axis=1)


class CategoricalEstimator(TableEstimator[Categorical]):
    options = ("symbols", "unknown")

    def template(self, outline: Outline) -> Categorical:
        assert outline.alphabet is not None
        size = len(outline.alphabet)
        return Categorical([np.full(size, 1 / size)], outline.alphabet, features=outline.features)

    def pooled(self, template: Categorical, encoded: Encoded, rules: Rules) -> Categorical:
        counts = np.bincount(encoded, minlength=len(template.symbols) + 1)[:-1] + 1.0
        return template.replace(table=counts[None] / counts.sum())

    def gather(self, emission: Categorical, encoded: Encoded, weights: Floats) -> Floats:
        counts = zeros((len(emission.symbols) + 1, weights.shape[1]))
        perform(add_symbol_counts, layout_for(weights), encoded, weights, counts)
        return contiguous(counts[:-1, : emission.n_states].T)

    def numbers_in(self, emission: Categorical) -> Sequence[Floats]:
        return (emission.table,)

    def with_numbers(self, emission: Categorical, arrays: Iterator[Floats]) -> Categorical:
        return unchecked_copy(emission, table=read_only(next(arrays)))

    def count(self, emission: Categorical, encoded: Encoded, path: Integers) -> Floats:
        n, columns = emission.n_states, len(emission.symbols) + 1
        cells = (path * columns + encoded)[path != UNLABELLED]
        return np.bincount(cells, minlength=n * columns).reshape(n, -1)[:, :-1].astype(np.float64)

    def guess_path(
        self, emission: Categorical, sample: Encoded, restart: int, rng: Generator
    ) -> Integers:
        n = emission.n_states
        if (window := window_size(_WINDOWS, restart, len(sample), n)) == 1:
            # Symbols are dealt to the states, and some steps at random in case states are the more.
            path = (rng.permutation(len(emission.symbols) + 1) % n)[sample]
            return np.where(rng.random(len(path)) < 0.2, rng.integers(n, size=len(path)), path)
        shares = window_means(self.points(emission, sample), window)
        return cluster_windows(np.sqrt(shares), window, n, restart, rng)[: len(sample)]

    def points(self, emission: Categorical, sample: Encoded) -> Floats:
        commonest = np.argsort(-np.bincount(sample), kind="stable")[:_COMMONEST_SYMBOLS]
        return np.asarray(sample[:, None] == commonest, np.float64)

    def doubt(self, steps: int, n_states: int) -> float:
        return 0.3 * steps / n_states

    def without_rare(self, emission: Categorical, encoded: Encoded) -> tuple[Categorical, Encoded]:
        kept = np.append(~_rare(emission, encoded), True)
        codes = (np.cumsum(kept) - 1).astype(np.int32)
        codes[~kept] = codes[emission.alphabet.unknown_code]
        alphabet = Alphabet(compress(emission.symbols, kept), emission.unknown)
        return self.template(Outline(0, emission.features, alphabet, None)), codes[encoded]

    def count_for_unseen(
        self, emission: Categorical, tally: Floats, encoded: Encoded, path: Integers
    ) -> None:
        if emission.unknown is not None:
            rare = _rare(emission, encoded[path != UNLABELLED])
            tally[:, emission.alphabet.unknown_code] += tally[:, rare].sum(axis=1)

    def hide_unseen(self, emission: Categorical, tally: Floats, learnt: Floats) -> None:
        if emission.unknown is not None:
            unseen = ~learnt.any(axis=0)
            strangers = tally[:, unseen].sum(axis=1)
            tally[:, unseen] = 0.0
            tally[:, emission.alphabet.unknown_code] += strangers


def _rare(emission: Categorical, encoded: Encoded) -> Any:
    """A mask of the symbols seen just once, which stand in for those never seen."""
    rare = np.bincount(encoded, minlength=len(emission.symbols) + 1)[:-1] == 1
    rare[emission.alphabet.unknown_code] = False
    return rare


Categorical.estimator = CategoricalEstimator()
