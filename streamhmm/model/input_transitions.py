"""Transitions that depend on inputs, by a multinomial logit against staying."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief, listing
from streamhmm.emissions.parameters import Immutable, distinct_names, float_array, read_only
from streamhmm.kernels.steps import STEPS
from streamhmm.kernels.transitions import LARGEST_FACTOR, logit_transitions
from streamhmm.model.edges import Edges


class InputTransitions(Immutable):
    """Give it to an `HMM` as `transitions`. An observation's own inputs drive the step into it.

    The odds of going from i to j rather than staying are exp(logits[i, j] + the sum over the inputs
    of coefficients[name][i, j] * value). A logit of -inf rules a transition out. A row's diagonal
    is subtracted from it. `missing` has the value that stands in for a missing input, 0 by default.

    >>> InputTransitions([[0, -3.1], [-2, 0]], {"hour": [[0, 0.2], [0, 0]]}, missing={"hour": 12})
    """

    def __init__(
        self,
        logits: ArrayLike,
        coefficients: Mapping[str, ArrayLike],
        missing: Mapping[str, float] | None = None,
    ) -> None:
        if not isinstance(coefficients, Mapping) or not coefficients:
            raise ModelError("give the coefficients as {input's name: matrix}, for one at least")
        self.inputs = distinct_names(coefficients, len(coefficients), "transition_inputs")
        if "logit" in self.inputs:
            raise ModelError("a transition input cannot be called `logit`; rename the column")
        if unknown := [name for name in missing or () if name not in self.inputs]:
            raise ModelError(f"{brief(unknown[0])} is not among the inputs, {listing(self.inputs)}")
        self.missing = {name: float((missing or {}).get(name, 0.0)) for name in self.inputs}
        self._stand_ins = np.array(list(self.missing.values()))

        matrices: Any = [logits, *coefficients.values()]
        terms = float_array(matrices, "the logits and coefficients", 3)
        n, exists = terms.shape[1], terms[0] != -np.inf
        if terms.shape[2] != n or not exists.diagonal().all():
            raise ModelError("the logits must be a square matrix, in which every state can stay")
        if not (np.abs([*terms[:, exists].ravel(), *self._stand_ins]) <= LARGEST_FACTOR).all():
            raise ModelError(f"logits and coefficients must be numbers within {LARGEST_FACTOR:g}")
        terms = np.where(exists, terms - terms.diagonal(axis1=1, axis2=2)[:, :, None], 0.0)
        #: For each edge, its logit and then its coefficients.
        self.weights = np.ascontiguousarray(terms[:, exists].T)
        terms[0, ~exists] = -np.inf
        self.logits: Floats = read_only(terms[0])
        self.coefficients: dict[str, Floats] = dict(
            zip(self.inputs, read_only(terms[1:]), strict=True)
        )
        sources, targets = map(np.ascontiguousarray, np.nonzero(exists))
        self._offsets = np.searchsorted(sources, np.arange(n + 1))
        self._stays = np.flatnonzero(sources == targets)
        #: With the probabilities that hold when every input is missing.
        self.edges = Edges(sources, targets, self.probabilities(self._stand_ins[None])[0])

    def probabilities(self, inputs: Any) -> Floats:
        """(T, edges) from (T, inputs), in the order of `edges`."""
        values = np.array(inputs, np.float64, order="C").reshape(-1, len(self.inputs))
        return self.of_rows(values, np.arange(len(self.inputs)), None)

    def of_rows(self, rows: Floats, columns: Integers, table: Floats | None) -> Floats:
        """`probabilities` of some columns: at the end of each row of `table`, if there is one."""
        table = np.empty((len(rows), len(self.weights))) if table is None else table
        work = np.zeros((len(self.inputs) + len(self.logits)) * STEPS.width)
        fixed = self._offsets, self._stays, self.weights, self._stand_ins
        logit_transitions(STEPS, *fixed, rows, columns, work, table)
        return table

    def matrices(self, inputs: Any) -> Floats:
        """(T, N, N) from (T, inputs)."""
        chances = self.probabilities(inputs)
        matrices = np.zeros((len(chances), *self.logits.shape))
        matrices[:, self.edges.sources, self.edges.targets] = chances
        return matrices

    def __repr__(self) -> str:
        return f"<InputTransitions of {len(self.logits)} states, by {listing(self.inputs)}>"
