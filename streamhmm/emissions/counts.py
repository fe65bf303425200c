"""Emissions that are counts: independent ones, or shares of a total."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief
from streamhmm.emissions.alphabet import Alphabet, alphabet_of
from streamhmm.emissions.distributions import checked_rows, log_of
from streamhmm.emissions.feature_rivals import rate_rivals
from streamhmm.emissions.parameters import float_array, read_only, require
from streamhmm.emissions.rivals import Rivals, TallyRivals
from streamhmm.emissions.tables import describe_row
from streamhmm.emissions.vectors import COUNTS, Density, Marginals, VectorEmission
from streamhmm.kernels.densities import LOG_OF_ZERO, multinomial, pack_by_state, poisson

DEFAULT_TRIALS = 10


def _density(kernel: Callable[..., None], factors: Floats, constants: Floats) -> Density:
    columns = np.stack([np.maximum(log_of(factors), LOG_OF_ZERO), constants], axis=2)
    return Density(kernel, pack_by_state(columns.reshape(len(factors), -1)), len(factors))


class Poisson(VectorEmission):
    """`rates` is (states,) or (states, features): the mean of each independent count."""

    kind = "poisson"
    domain = COUNTS

    def __init__(self, rates: ArrayLike, *, features: Iterable[str] | None = None) -> None:
        means = float_array(rates, "the rates", 1, 2)
        means = means.reshape(len(means), -1)
        require((means >= 0) & (means <= 1e15), means, "a rate is {}; use a number from 0 to 1e15")
        super().__init__(len(means), means.shape[1], features)
        self.rates: Floats = read_only(means)

    @property
    def n_parameters(self) -> int:
        return self.rates.size

    def _log_likelihoods(self, xs: Floats) -> Floats:
        return self._density(xs)

    def sample(self, path: Integers, rng: np.random.Generator) -> NDArray[Any]:
        return self._as_given(rng.poisson(self.rates[path]))

    def rivals(self, baseline: int) -> Rivals:
        return rate_rivals(self.rates[baseline], self._feature_names())

    def describe(self, state: int) -> str:
        return self._by_feature([f"{rate:.5g} on average" for rate in self.rates[state]])

    @cached_property
    def _density(self) -> Density:
        return _density(poisson, self.rates, -self.rates)


class Multinomial(VectorEmission):
    """An observation counts how often each symbol came up in some draws from `table[state]`.

    The total may differ from one observation to the next, and is not itself evidence. `trials` is
    only the total that `sample` draws. With some counts missing, the others are judged by how they
    share their own total. The columns to read are the `symbols`, unless `features` names others.
    """

    kind = "multinomial"
    domain = COUNTS

    def __init__(
        self,
        table: ArrayLike,
        symbols: Iterable[Any] | Alphabet | None = None,
        *,
        trials: int = DEFAULT_TRIALS,
        features: Iterable[str] | None = None,
    ) -> None:
        rows = float_array(table, "the emission table", 2)
        n, width = rows.shape
        self.table: Floats = read_only(checked_rows(rows, "emission probabilities"))
        self.alphabet = alphabet_of(symbols, width)
        self.symbols = self.alphabet.symbols
        if features is None and self.symbols != tuple(range(width)):
            features = self.alphabet.spellings
        super().__init__(n, width, features)
        if not isinstance(trials, int | np.integer) or not 1 <= trials <= 10**15:
            raise ModelError(f"trials is {brief(trials)}; use a whole number from 1 to 1e15")
        self.trials = int(trials)

    @property
    def n_parameters(self) -> int:
        return int(np.count_nonzero(self.table)) - self.n_states

    def _log_likelihoods(self, xs: Floats) -> Floats:
        return self._marginals(xs)

    def sample(self, path: Integers, rng: np.random.Generator) -> NDArray[Any]:
        return self._as_given(rng.multinomial(self.trials, self.table[path]))

    def rivals(self, baseline: int) -> Rivals:
        return TallyRivals(self.table[baseline], self.alphabet.spellings)

    def describe(self, state: int) -> str:
        return describe_row(self.table[state], self.alphabet)

    @cached_property
    def _marginals(self) -> Marginals:
        return Marginals(self._shares, self.width)

    def _shares(self, present: NDArray[np.bool_]) -> Density:
        shares = self.table[:, present]
        totals = shares.sum(axis=1, keepdims=True)
        return _density(multinomial, shares / np.where(totals, totals, 1.0), np.zeros_like(shares))
