"""A sequence for which the caller gives a transition matrix at each step."""

from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.emissions.distributions import SUM_TOLERANCE
from streamhmm.emissions.parameters import float_array
from streamhmm.kernels.transitions import end_rows_with
from streamhmm.model.inference import Inference


class _Weighed:
    """Stands in for an emission, on rows that begin with what its `split_logs` gave."""

    symbolic, order = False, 0

    def __init__(self, n_states: int) -> None:
        self._n_states = n_states

    def encode(self, rows: Floats) -> Floats:
        return rows

    def split_logs(self, rows: Floats) -> tuple[Floats, Floats]:
        return np.ascontiguousarray(rows[:, : self._n_states]), rows[:, self._n_states]


def with_transitions(
    inference: Inference, start: Floats, xs: Any, transitions: Any
) -> tuple[Inference, Floats]:
    """An inference whose transitions are the given ones, and `xs` as it takes them."""
    n, (logs, common) = inference.n_states, inference.emission.split_logs(inference.rows_of(xs))
    given = float_array(transitions, "the transitions", 3)
    if given.shape[1:] != (n, n) or len(logs) - len(given) not in (0, 1):
        raise ModelError(
            f"{len(logs):,} observations need transitions of shape {(len(logs) - 1, n, n)}, or "
            f"with one more in front, not {given.shape}"
        )
    given = given[len(given) + 1 - len(logs) :]
    sums = given.sum(axis=2, keepdims=True)
    if not (valid := ((given >= 0) & (np.abs(sums - 1) <= SUM_TOLERANCE)).all(axis=(1, 2))).all():
        raise ModelError(
            f"the transitions into position {valid.argmin() + 1} are not probabilities whose rows "
            "sum to 1"
        )
    sources, targets = np.nonzero(given.any(axis=0) | np.eye(n, dtype=np.bool_))
    chances = np.vstack([np.ones(len(sources)), (given / sums)[:, sources, targets]])
    weighed: Any = _Weighed(n)

    def varying(rows: Floats, table: Floats | None = None) -> Floats:
        if table is None:
            return rows[:, n + 1 :]
        end_rows_with(np.ascontiguousarray(rows[:, n + 1 :]), table)
        return table

    stepwise = Inference(start, (sources, targets, chances[0]), None, weighed, varying)
    common = np.zeros(len(logs)) if common is None else common
    return stepwise, np.column_stack([logs, common, chances])
