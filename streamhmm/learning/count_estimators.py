"""Estimators whose tally is a table of counts: symbols, multinomial and Poisson counts, scores."""

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.emissions.emission import Encoded
from streamhmm.kernels.statistics import add_symbol_counts
from streamhmm.learning.estimator import Estimator, updated_rows, weighted_logs
from streamhmm.learning.labels import UNLABELLED
from streamhmm.learning.moments import feature_pairs, feature_sums, layout_for, ratio
from streamhmm.learning.rules import Rules
from streamhmm.model import Categorical, Multinomial, Poisson, Scores


def _totals(values: Floats, weights: Floats, n_states: int) -> Floats:
    """(2, N, D): the weight of the steps that have each feature, and its weighted sum."""
    width = values.shape[1]
    pairs = feature_pairs(width, False)
    return feature_sums(values, weights, np.zeros((n_states, width)), pairs)[:2]


class TableEstimator(Estimator[Categorical | Multinomial]):
    """The tally is (N, M) counts of each symbol."""

    def estimate(
        self, emission: Categorical | Multinomial, tally: Floats, rules: Rules
    ) -> Categorical | Multinomial:
        table = updated_rows(emission.table, tally, rules.smoothing.emission, rules)
        return with_table(emission, table)

    def pseudo_counts(self, emission: Categorical | Multinomial) -> Floats:
        return emission.table * (emission.trials if isinstance(emission, Multinomial) else 1)

    def log_likelihood(self, emission: Categorical | Multinomial, tally: Floats) -> float:
        return weighted_logs(tally, emission.table)

    def smoothed(self, emission: Categorical | Multinomial) -> Floats:
        return emission.table

    def centres(self, emission: Categorical | Multinomial) -> Floats:
        return np.asarray((emission.table * np.arange(len(emission.symbols))).sum(1, keepdims=True))

    def reordered(
        self, emission: Categorical | Multinomial, order: Integers
    ) -> Categorical | Multinomial:
        return with_table(emission, emission.table[order])


def with_table(emission: Categorical | Multinomial, table: Floats) -> Categorical | Multinomial:
    alphabet, features = emission.alphabet, emission.features
    if isinstance(emission, Multinomial):
        return Multinomial(table, alphabet, trials=emission.trials, features=features)
    return Categorical(table, alphabet, features=features)


class CategoricalEstimator(TableEstimator):
    def gather(
        self, emission: Categorical | Multinomial, encoded: Encoded, weights: Floats
    ) -> Floats:
        counts = np.zeros((len(emission.symbols) + 1, weights.shape[1]))
        add_symbol_counts(layout_for(weights), encoded, weights, counts)
        return counts[:-1, : emission.n_states].T

    def count(
        self, emission: Categorical | Multinomial, encoded: Encoded, path: Integers
    ) -> Floats:
        n, columns = emission.n_states, len(emission.symbols) + 1
        cells = (path * columns + encoded)[path != UNLABELLED]
        return np.bincount(cells, minlength=n * columns).reshape(n, -1)[:, :-1].astype(np.float64)


class MultinomialEstimator(TableEstimator):
    def gather(
        self, emission: Categorical | Multinomial, encoded: Encoded, weights: Floats
    ) -> Floats:
        counts: Floats = _totals(encoded, weights, emission.n_states)[1]
        missing = np.isnan(encoded)
        if missing.any():
            # A missing count is expected to stand to those present as its probability to theirs.
            rows = missing.any(axis=1)
            shares = np.einsum("tm,nm->tn", ~missing[rows], emission.table)
            seen = weights[rows, : emission.n_states] * np.nansum(encoded[rows], 1, keepdims=True)
            counts += emission.table * np.einsum("tn,tm->nm", ratio(seen, shares), missing[rows])
        return counts


class PoissonEstimator(Estimator[Poisson]):
    """The tally is (2, N, D): how many counts there were, and their sum."""

    def gather(self, emission: Poisson, encoded: Encoded, weights: Floats) -> Floats:
        return _totals(encoded, weights, emission.n_states)

    def estimate(self, emission: Poisson, tally: Floats, rules: Rules) -> Poisson:
        counts, sums = tally
        # Smoothing only keeps a rate off zero, so that it biases none of the others.
        least = ratio(np.full(emission.width, min(rules.smoothing.emission, 1)), counts.sum(axis=0))
        rates = np.clip(ratio(sums, counts), np.minimum(least, emission.rates), 1e15)
        moves = (counts > rules.least_count) & (emission.rates > 0)
        return Poisson(np.where(moves, rates, emission.rates), features=emission.features)

    def pseudo_counts(self, emission: Poisson) -> Floats:
        return np.stack([np.ones_like(emission.rates), emission.rates])

    def log_likelihood(self, emission: Poisson, tally: Floats) -> float:
        return weighted_logs(tally[1], emission.rates) - float((tally[0] * emission.rates).sum())

    def centres(self, emission: Poisson) -> Floats:
        return emission.rates

    def reordered(self, emission: Poisson, order: Integers) -> Poisson:
        return Poisson(emission.rates[order], features=emission.features)


class ScoresEstimator(Estimator[Scores]):
    """The user's classifier has nothing here to learn, and it fixes the order of the states."""

    def gather(self, emission: Scores, encoded: Encoded, weights: Floats) -> float:
        return 0.0

    def estimate(self, emission: Scores, tally: float, rules: Rules) -> Scores:
        return emission

    def pseudo_counts(self, emission: Scores) -> float:
        return 0.0

    def log_likelihood(self, emission: Scores, tally: float) -> float:
        return 0.0

    def centres(self, emission: Scores) -> Floats:
        return np.arange(emission.n_states, dtype=np.float64)[:, None]

    def reordered(self, emission: Scores, order: Integers) -> Scores:
        return emission
