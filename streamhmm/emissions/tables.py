"""What the families share whose parameters are a probability for each state and symbol."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.base.arrays import Floats
from streamhmm.base.fields import Document, Field
from streamhmm.emissions.alphabet import Alphabet, Symbol, alphabet_of
from streamhmm.emissions.distributions import checked_rows
from streamhmm.emissions.emission import Emission
from streamhmm.emissions.estimator import Estimator, Family, updated_rows, weighted_logs
from streamhmm.emissions.file_keys import check_size, read_alphabet, symbol_codes, write_alphabet
from streamhmm.emissions.free import Free, joined, shares
from streamhmm.emissions.parameters import float_array, read_only, unchecked_copy
from streamhmm.emissions.rules import Rules

_MOST_DESCRIBED = 6


class TableEmission(Emission):
    """`table[state, symbol]` is the probability of that symbol in that state."""

    def _set_table(self, table: ArrayLike, symbols: Any, unknown: Symbol | None = None) -> None:
        rows = float_array(table, "the emission table", 2)
        self.table = read_only(checked_rows(rows, "emission probabilities"))
        self.alphabet = alphabet_of(symbols, rows.shape[1], unknown)
        self.symbols = self.alphabet.symbols

    def write(self) -> tuple[Document, list[Any]]:
        """A mostly empty row is shorter and clearer by symbol."""
        return write_alphabet(self.alphabet), [
            {self.alphabet.spellings[code]: float(row[code]) for code in np.flatnonzero(row)}
            if 4 * np.count_nonzero(row) < len(row)
            else row.tolist()
            for row in self.table
        ]

    @property
    def n_parameters(self) -> int:
        return int(np.count_nonzero(self.table)) - self.n_states

    def describe(self, state: int) -> str:
        """Every symbol's share; or, of many, those of the commonest."""
        row, many = self.table[state], len(self.symbols) > _MOST_DESCRIBED
        shown = np.argsort(-row, kind="stable")[:_MOST_DESCRIBED] if many else np.arange(len(row))
        parts = [f"{self.alphabet.spellings[code]} {row[code]:.0%}" for code in shown]
        return ", ".join(parts) + ", ..." * many


def read_table(top: Field, states: list[Field]) -> tuple[Floats, Alphabet]:
    alphabet = read_alphabet(top)
    check_size(top, len(states) * len(alphabet))
    table = np.zeros((len(states), len(alphabet)))
    for row, state in zip(table, states, strict=True):
        emit = state["emit"]
        if isinstance(emit.value, dict):
            row[symbol_codes(emit, alphabet)] = emit.numbers()
        elif emit.value == "uniform":
            row[:] = 1 / len(row)
        else:
            row[:] = emit.vector(len(alphabet), "symbol")
    return table, alphabet


class TableEstimator(Estimator[Family]):
    """The tally is (N, M) counts of each symbol."""

    tally_is_table = True
    is_unbounded = False

    def estimate(self, emission: Family, tally: Floats, rules: Rules) -> Family:
        table = updated_rows(emission.table, tally, rules.smoothing.emission, rules)
        return unchecked_copy(emission, table=read_only(table))

    def arrays_in(self, emission: Family, tally: Floats) -> Sequence[Floats]:
        return (tally,)

    def pseudo_counts(self, emission: Family) -> Floats:
        return emission.table

    def log_likelihood(self, emission: Family, tally: Floats) -> float:
        return weighted_logs(tally, emission.table)

    def smoothed(self, emission: Family) -> Floats:
        return emission.table

    def centres(self, emission: Family) -> Floats:
        return (emission.table @ np.arange(len(emission.alphabet)))[:, None]

    def free(self, emission: Family, rules: Rules) -> Free:
        return joined({"table": shares(emission.table)}, lambda own: emission.replace(**own))

    def least_shard(self, emission: Family) -> int:
        return 4 * len(emission.alphabet)
