"""The distribution of a coming observation, whose state is not known."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief
from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.columns import as_given, codes_in, encode_columns, side_by_side
from streamhmm.emissions.emission import Emission, Encoded
from streamhmm.emissions.observations import Unexplained, strictly
from streamhmm.emissions.vectors import ANGLES, Domain


class Predictive:
    """A mixture of the states' distributions.

    A result has an element for each feature, or is a lone value if there is one feature. It is NaN
    or None where the readings or inputs that the feature depends on are missing.
    """

    def __init__(self, emission: Emission, weights: Floats, row: Encoded) -> None:
        self._emission, self._weights = emission, np.array(weights, np.float64)
        self._kinds = emission.column_kinds[: emission.emitted or 1]
        self._row = np.full((1, 1), np.nan) if emission.symbolic else np.array(row, ndmin=2)

    @property
    def mean(self) -> Any:
        """NaN for symbols that are not numbers, and for tails too heavy to have a mean."""
        means = self._emission.predicted_mean(self._weights, self._with(np.nan))
        return float(means[0]) if len(means) == 1 else means

    def quantile(self, q: ArrayLike) -> Any:
        """The least value that is not exceeded with probability `q`. Symbols go by their order."""
        levels = np.asarray(q)
        if levels.dtype.kind not in "iuf" or not ((levels > 0) & (levels < 1)).all():
            raise ModelError(f"a quantile is above 0 and below 1, not {brief(q)}")
        found = self._bisect(levels.ravel())
        columns = [
            column
            if not isinstance(kind, Alphabet) and not kind.whole
            else np.array(as_given(column, kind), object if isinstance(kind, Alphabet) else None)
            for column, kind in zip(found.T, self._kinds, strict=True)
        ]
        rows = side_by_side(columns)
        return rows if levels.ndim else rows[0] if rows.ndim == 2 else rows.tolist()[0]

    def probability(self, x: Any) -> float:
        """Of one observation, without its inputs. For readings it is a density."""
        names = self._emission.column_names[: len(self._kinds)]
        values, reasons = encode_columns([x], self._kinds, names)
        if isinstance(reasons.get(0), Unexplained):
            return 0.0
        rows = self._with(strictly(values, reasons))
        if self._emission.order or self._emission.inputs:
            unknown = np.isnan(self._emission.cumulative(rows)[1][:, 0]) & ~np.isnan(values)
            if unknown.any():
                return np.nan
        return float(self._weights @ np.exp(self._emission.log_likelihoods(rows)[0]))

    def _with(self, values: Any) -> Encoded:
        """The row, once for each row of `values`, which stand in its emitted columns."""
        rows = self._row.repeat(len(np.atleast_2d(values)), axis=0)
        rows[:, : len(self._kinds)] = values
        if self._emission.symbolic:
            return codes_in(rows[:, 0], self._emission.alphabet)
        return rows

    def _bisect(self, levels: Floats) -> Floats:
        """Over the floats in order, so that 64 halvings find a value of any size exactly."""
        ends = list(map(_ends, self._kinds))
        whole = [isinstance(kind, Alphabet) or kind.whole for kind in self._kinds]
        low, high = (np.tile(_ranks(end), (len(levels), 1)) for end in np.array(ends, float).T)
        low -= 1  # The least value may itself be the answer.
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + ((low | high) & 1)
            values = _floats(middle)
            rows = self._with(np.where(whole, np.floor(values), values))
            reached = self._weights @ self._emission.cumulative(rows)[1]
            enough = reached >= levels[:, None]
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return np.where(np.isnan(reached), np.nan, _floats(high))

    def __repr__(self) -> str:
        return f"<Predictive with mean {self.mean}>"


def _ends(kind: Alphabet | Domain) -> tuple[float, float]:
    if isinstance(kind, Alphabet):
        return 0, len(kind) - 1
    return (-np.pi, np.pi) if kind == ANGLES else (kind.low, kind.high)


def _ranks(values: Floats) -> Integers:
    return np.abs(values).view(np.int64) * np.where(values < 0, -1, 1)


def _floats(ranks: Integers) -> Floats:
    return np.asarray(np.abs(ranks).view(np.float64) * np.sign(ranks))
