"""Emissions that are counts of symbols, as shares of a total."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Document, Field
from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.clustering import standardised
from streamhmm.emissions.distributions import log_of
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import Outline
from streamhmm.emissions.file_keys import read_features
from streamhmm.emissions.moments import feature_totals, ratio
from streamhmm.emissions.rivals import Rivals, TallyRivals
from streamhmm.emissions.rules import Rules, whole_number
from streamhmm.emissions.tables import TableEmission, TableEstimator, read_table
from streamhmm.emissions.vectors import (
    COUNTS,
    LARGEST_RATE,
    Density,
    Marginals,
    VectorEmission,
    count_density,
)
from streamhmm.kernels.densities import multinomial

DEFAULT_TRIALS = 10


class Multinomial(TableEmission, VectorEmission):
    """An observation counts how often each symbol came up in some draws from `table[state]`.

    The total may differ from one observation to the next, and is not itself evidence. `trials` is
    only the total that `sample` draws. With some counts missing, the others are judged by how they
    share their own total. The columns to read are the `symbols`, unless `features` names others.
    """

    kind = "multinomial"
    domain = COUNTS
    file_keys = ("symbols", "trials")

    def __init__(
        self,
        table: ArrayLike,
        symbols: Iterable[Any] | Alphabet | None = None,
        *,
        trials: int = DEFAULT_TRIALS,
        features: Iterable[str] | None = None,
    ) -> None:
        self._set_table(table, symbols)
        n, width = self.table.shape
        if features is None and self.symbols != tuple(range(width)):
            features = self.alphabet.spellings
        super().__init__(n, width, features)
        self.trials = whole_number(trials, "trials", 1, 10**15)

    @classmethod
    def read(cls, top: Field, states: list[Field]) -> Self:
        trials = top.value.get("trials", DEFAULT_TRIALS)
        return cls(*read_table(top, states), trials=trials, features=read_features(top))

    def write(self) -> tuple[Document, list[Any]]:
        settings, emits = super().write()
        return settings | {"trials": self.trials}, emits

    def parameters(self) -> dict[str, Any]:
        return {"table": self.table, "symbols": self.symbols, "trials": self.trials}

    def sample(self, path: Integers, rng: Generator) -> NDArray[Any]:
        return self._as_given(rng.multinomial(self.trials, self.table[path]))

    def rivals(self, baseline: int) -> Rivals:
        return TallyRivals(self.table[baseline], self.alphabet.spellings)

    def differences(self, rows: Encoded, reference: int) -> Floats:
        logs = log_of(self._present_shares(rows))
        terms = rows[:, None] * (logs - logs[:, reference, None])
        return np.asarray(np.where(rows[:, None] > 0, terms, 0.0).sum(axis=2))

    def cumulative(self, rows: Encoded) -> tuple[Floats, Floats]:
        """Of each count, given the total."""
        from scipy import stats

        counts = stats.binom(np.nansum(rows, axis=1)[:, None, None], self._present_shares(rows))
        return counts.cdf(rows[:, None] - 1), counts.cdf(rows[:, None])

    def predictive(self, weights: Floats, row: Encoded) -> Any:
        raise ModelError("a multinomial does not predict its total, nor therefore its counts")

    def _present_shares(self, rows: Floats) -> Floats:
        shares = ~np.isnan(rows[:, None]) * self.table
        return ratio(shares, shares.sum(axis=2, keepdims=True))

    @cached_property
    def _density(self) -> Marginals:
        return Marginals(self._shares, self.width)

    def _shares(self, present: NDArray[np.bool_]) -> Density:
        shares = ratio(self.table[:, present], self.table[:, present].sum(axis=1, keepdims=True))
        return count_density(multinomial, shares, lambda: np.zeros_like(shares))


class MultinomialEstimator(TableEstimator[Multinomial]):
    options = ("symbols",)
    takes_rows = True

    def template(self, outline: Outline) -> Multinomial:
        width, features, alphabet = outline[:3]
        named = alphabet is None or set(alphabet.spellings) == set(features or ())
        table = np.ones((1, width)) / width
        return Multinomial(table, features if named else alphabet, features=features)

    def pooled(self, template: Multinomial, encoded: Encoded, rules: Rules) -> Multinomial:
        sums = np.nansum(encoded, axis=0) + 1.0
        trials = int(np.clip(np.median(np.nansum(encoded, axis=1)), 1, LARGEST_RATE))
        return template.replace(table=sums[None] / sums.sum(), trials=trials)

    def points(self, emission: Multinomial, sample: Encoded) -> Floats:
        return standardised(np.sqrt(ratio(sample, np.nansum(sample, axis=1, keepdims=True))))

    def pseudo_counts(self, emission: Multinomial) -> Floats:
        return emission.table * emission.trials

    def gather(self, emission: Multinomial, encoded: Encoded, weights: Floats) -> Floats:
        counts: Floats = feature_totals(encoded, weights, emission.n_states)[1]
        missing = np.isnan(encoded)
        if missing.any():
            # A missing count is expected to stand to those present as its probability to theirs.
            rows = missing.any(axis=1)
            shares = np.einsum("tm,nm->tn", ~missing[rows], emission.table)
            seen = weights[rows, : emission.n_states] * np.nansum(encoded[rows], 1, keepdims=True)
            counts += emission.table * np.einsum("tn,tm->nm", ratio(seen, shares), missing[rows])
        return counts


Multinomial.estimator = MultinomialEstimator()
