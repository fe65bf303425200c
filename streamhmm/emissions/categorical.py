"""Emissions that are single symbols."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.emissions.alphabet import Alphabet, Symbol, alphabet_of
from streamhmm.emissions.distributions import checked_rows, draw_columns, log_of
from streamhmm.emissions.emission import Emission, Encoded
from streamhmm.emissions.parameters import distinct_names, float_array, read_only
from streamhmm.emissions.rivals import Rivals, SymbolRivals
from streamhmm.emissions.tables import describe_row


class Categorical(Emission):
    """`table[state, symbol]` is the probability of that symbol in that state.

    `symbols` default to 0, 1, 2... If `unknown` names one of them, it stands for every value
    outside the alphabet, which would otherwise be rejected. `features` may name the one column.
    """

    kind = "categorical"
    symbolic = True

    def __init__(
        self,
        table: ArrayLike,
        symbols: Iterable[Any] | Alphabet | None = None,
        *,
        unknown: Symbol | None = None,
        features: Iterable[str] | None = None,
    ) -> None:
        rows = float_array(table, "the emission table", 2)
        self.table: Floats = read_only(checked_rows(rows, "emission probabilities"))
        self.alphabet = alphabet_of(symbols, rows.shape[1], unknown)
        self.symbols = self.alphabet.symbols
        self.unknown = self.alphabet.unknown
        self.n_states = len(rows)
        self.features = None if features is None else distinct_names(features, 1, "features")
        self.width = 0

    @property
    def n_parameters(self) -> int:
        return int(np.count_nonzero(self.table)) - self.n_states

    def encode_leniently(self, values: Any) -> tuple[Encoded, dict[int, str]]:
        return self.alphabet.encode_leniently(values)

    def present(self, encoded: Encoded) -> list[Any]:
        return self.alphabet.present(encoded)

    def log_likelihoods(self, encoded: Encoded) -> Floats:
        return self._logs_by_code.take(encoded, axis=0)

    def sample(self, path: Integers, rng: np.random.Generator) -> NDArray[Any]:
        return self.alphabet.array[draw_columns(self._cumulative, path, rng)]

    def rivals(self, baseline: int) -> Rivals:
        return SymbolRivals(self.table[baseline], self.alphabet.spellings)

    def missing(self, encoded: Encoded) -> NDArray[np.bool_]:
        return np.asarray(encoded == self.alphabet.missing)

    def describe(self, state: int) -> str:
        return describe_row(self.table[state], self.alphabet)

    def facts(self) -> dict[str, Any]:
        never = np.flatnonzero(self.table.max(axis=0) == 0)
        return {"symbols": self.symbols, "never_emitted": [self.symbols[i] for i in never]}

    @cached_property
    def _logs_by_code(self) -> Floats:
        logs = np.zeros((len(self.symbols) + 1, self.n_states))
        logs[:-1] = log_of(self.table).T
        return logs

    @cached_property
    def _cumulative(self) -> Floats:
        return np.cumsum(self.table, axis=1)
