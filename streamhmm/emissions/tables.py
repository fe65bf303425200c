"""What the families share whose parameters are a probability for each state and symbol."""

from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.fields import Field
from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.estimator import Estimator, Family, updated_rows, weighted_logs
from streamhmm.emissions.file_keys import check_size, symbol_codes
from streamhmm.emissions.rules import Rules

_MOST_DESCRIBED = 6


def describe_row(row: Floats, alphabet: Alphabet) -> str:
    """Every symbol's share; or, of many, those of the commonest."""
    many = len(row) > _MOST_DESCRIBED
    shown = np.argsort(-row, kind="stable")[:_MOST_DESCRIBED] if many else np.arange(len(row))
    parts = [f"{alphabet.spellings[code]} {row[code]:.0%}" for code in shown]
    return ", ".join(parts) + ", ..." * many


def read_table(top: Field, states: list[Field], alphabet: Alphabet) -> Floats:
    check_size(top, len(states) * len(alphabet))
    table = np.zeros((len(states), len(alphabet)))
    for row, state in zip(table, states, strict=True):
        emit = state["emit"]
        if isinstance(emit.value, dict):
            row[symbol_codes(emit, alphabet)] = emit.numbers()
        else:
            row[:] = emit.vector(len(alphabet), "symbol")
    return table


def write_table(table: Floats, alphabet: Alphabet) -> list[Any]:
    """A mostly empty row is shorter and clearer by symbol."""
    return [
        {alphabet.spellings[code]: float(row[code]) for code in np.flatnonzero(row)}
        if 4 * np.count_nonzero(row) < len(row)
        else row.tolist()
        for row in table
    ]


class TableEstimator(Estimator[Family]):
    """The tally is (N, M) counts of each symbol."""

    tally_is_table = True

    def estimate(self, emission: Family, tally: Floats, rules: Rules) -> Family:
        table = updated_rows(emission.table, tally, rules.smoothing.emission, rules)
        return emission.replace(table=table)

    def pseudo_counts(self, emission: Family) -> Floats:
        return emission.table

    def log_likelihood(self, emission: Family, tally: Floats) -> float:
        return weighted_logs(tally, emission.table)

    def smoothed(self, emission: Family) -> Floats:
        return emission.table

    def centres(self, emission: Family) -> Floats:
        return np.asarray(
            (emission.table * np.arange(len(emission.alphabet))).sum(1, keepdims=True)
        )

    def least_shard(self, emission: Family) -> int:
        return 4 * len(emission.alphabet)
