"""Emissions that are independent counts."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.fields import Document, Field
from streamhmm.emissions.clustering import standardised
from streamhmm.emissions.distributions import log_of
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import Estimator, Outline, weighted_logs
from streamhmm.emissions.feature_rivals import rate_rivals
from streamhmm.emissions.file_keys import lone_or_list, read_features, read_parameters
from streamhmm.emissions.free import Free, between, joined
from streamhmm.emissions.moments import feature_totals, ratio
from streamhmm.emissions.parameters import by_state, read_only, require, unchecked_copy
from streamhmm.emissions.rivals import Rivals
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import COUNTS, LARGEST_RATE, Density, VectorEmission, count_density
from streamhmm.kernels.densities import poisson
from streamhmm.kernels.tape import computed


class Poisson(VectorEmission):
    """An observation is a count of events, or several independent counts.

    `rates` is (states,) or (states, features): the mean of each. `features` names the columns.
    """

    kind = "poisson"
    domain = COUNTS

    def __init__(self, rates: ArrayLike, *, features: Iterable[str] | None = None) -> None:
        self.rates = by_state(rates, "the rates")
        valid = (self.rates >= 0) & (self.rates <= LARGEST_RATE)
        require(valid, self.rates, "a rate is {}; use a number from 0 to 1e15")
        super().__init__(len(self.rates), self.rates.shape[1], features)

    @classmethod
    def read(cls, top: Field, states: list[Field]) -> Self:
        return cls(*read_parameters(top, states, ["rate"]), features=read_features(top))

    def write(self) -> tuple[Document, list[Any]]:
        return {}, [{"rate": lone_or_list(rates)} for rates in self.rates]

    def parameters(self) -> dict[str, Any]:
        return {"rates": self.rates}

    @property
    def n_parameters(self) -> int:
        return self.rates.size

    def sample(self, path: Integers, rng: Generator) -> NDArray[Any]:
        return self._as_given(rng.poisson(self.rates[path]))

    def rivals(self, baseline: int) -> Rivals:
        return rate_rivals(self.rates[baseline], self.spoken_names)

    def differences(self, rows: Encoded, reference: int) -> Floats:
        logs, counts = log_of(self.rates), rows[:, None]
        terms = np.where(counts > 0, counts * (logs - logs[reference]), 0.0)
        terms -= (counts >= 0) * (self.rates - self.rates[reference])
        return np.asarray(terms.sum(axis=2))

    def cumulative(self, rows: Encoded) -> tuple[Floats, Floats]:
        from scipy.special import pdtr

        counts = rows[:, None]
        return np.where(counts == 0, 0.0, pdtr(counts - 1, self.rates)), pdtr(counts, self.rates)

    def predicted_mean(self, weights: Floats, row: Encoded) -> Floats:
        return weights @ self.rates

    def describe(self, state: int) -> str:
        return self._by_feature([f"{rate:.5g} on average" for rate in self.rates[state]])

    @cached_property
    def _density(self) -> Density:
        return count_density(poisson, self.rates, lambda: -self.rates)


class PoissonEstimator(Estimator[Poisson]):
    """The tally is (2, N, D): how many counts there were, and their sum."""

    def template(self, outline: Outline) -> Poisson:
        return Poisson(np.ones((1, outline.width)), features=outline.features)

    def pooled(self, template: Poisson, encoded: Encoded, rules: Rules) -> Poisson:
        rates = (np.nansum(encoded, axis=0) + 1.0) / (~np.isnan(encoded)).sum(axis=0)
        return template.replace(rates=np.minimum(rates, LARGEST_RATE)[None])

    def points(self, emission: Poisson, sample: Encoded) -> Floats:
        return standardised(np.sqrt(sample))

    def gather(self, emission: Poisson, encoded: Encoded, weights: Floats) -> Floats:
        return feature_totals(encoded, weights, emission.n_states)

    def arrays_in(self, emission: Poisson, tally: Floats) -> Sequence[Floats]:
        return (tally,)

    def numbers_in(self, emission: Poisson) -> Sequence[Floats]:
        return (emission.rates,)

    def with_numbers(self, emission: Poisson, arrays: Iterator[Floats]) -> Poisson:
        return unchecked_copy(emission, rates=read_only(next(arrays)))

    def estimate(self, emission: Poisson, tally: Floats, rules: Rules) -> Poisson:
        return self.with_numbers(emission, iter([computed(self._rates, emission, tally, rules)]))

    def _rates(self, emission: Poisson, tally: Floats, rules: Rules) -> Floats:
        counts, sums = tally
        # Smoothing only keeps a rate off zero, so that it biases none of the others.
        least = ratio(
            np.full(emission.width, min(rules.smoothing.emission, 1)), rules.over_states(counts)
        )
        rates = np.clip(ratio(sums, counts), np.minimum(least, emission.rates), LARGEST_RATE)
        moves = (counts > rules.least_count) & (emission.rates > 0)
        return np.ascontiguousarray(np.where(moves, rates, emission.rates))

    def pseudo_counts(self, emission: Poisson) -> Floats:
        return np.stack([np.ones_like(emission.rates), emission.rates])

    def log_likelihood(self, emission: Poisson, tally: Floats) -> float:
        return weighted_logs(tally[1], emission.rates) - float((tally[0] * emission.rates).sum())

    def free(self, emission: Poisson, rules: Rules) -> Free:
        return joined({"rates": between(emission.rates, 0.0)}, lambda own: emission.replace(**own))

    def centres(self, emission: Poisson) -> Floats:
        return emission.rates


Poisson.estimator = PoissonEstimator()
