"""What training needs from each emission family."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.emissions.emission import Encoded
from streamhmm.learning.labels import UNLABELLED
from streamhmm.learning.moments import zero_weights
from streamhmm.learning.rules import Rules
from streamhmm.model import Emission, probabilities_from_counts

Family = TypeVar("Family", bound=Emission)
#: A family's sufficient statistics. They can be added together, and multiplied by a number.
Tally = Any

_WEIGHTS_AT_ONCE = 1 << 20


class Estimator(ABC, Generic[Family]):
    @abstractmethod
    def gather(self, emission: Family, encoded: Encoded, weights: Floats) -> Tally:
        """The tally of observations that belong to the states as the padded `weights` say."""

    @abstractmethod
    def estimate(self, emission: Family, tally: Tally, rules: Rules) -> Family:
        """The likeliest parameters that the rules allow."""

    @abstractmethod
    def pseudo_counts(self, emission: Family) -> Tally:
        """The tally that one observation from each state is expected to give."""

    @abstractmethod
    def log_likelihood(self, emission: Family, tally: Tally) -> float:
        """Of the observations behind `tally`, less terms that no parameter changes."""

    @abstractmethod
    def centres(self, emission: Family) -> Floats:
        """A row for each state, by which states are sorted."""

    @abstractmethod
    def reordered(self, emission: Family, order: Integers) -> Family:
        """State i of the result is state `order[i]`, which may repeat."""

    def smoothed(self, emission: Family) -> Floats:
        """The probabilities to whose counts smoothing is added."""
        return np.empty(0)

    def constrained(self, emission: Family, rules: Rules) -> Family:
        """The nearest parameters that `estimate` could give."""
        return emission

    def count(self, emission: Family, encoded: Encoded, path: Integers) -> Tally:
        """`gather` for states that are known."""
        tally, size = None, _WEIGHTS_AT_ONCE // emission.n_states
        for offset in range(0, len(path), size):
            part = path[offset : offset + size]
            weights = zero_weights(len(part), emission.n_states)
            weights[np.arange(len(part)), part] = part != UNLABELLED
            more = self.gather(emission, encoded[offset : offset + size], weights)
            tally = more if tally is None else tally + more
        return tally


def updated_rows(
    current: Floats, counts: Floats, smoothing: float, rules: Rules, rows: Integers | None = None
) -> Floats:
    """Add-epsilon estimates in which zeros stay zero, and rows that were not visited stay put."""
    allowed = current > 0
    counts = np.where(allowed, counts, 0.0)
    totals = counts.sum(-1, keepdims=True) if rows is None else np.bincount(rows, counts)[rows]
    estimates = probabilities_from_counts(counts, smoothing, allowed=allowed, rows=rows)
    return np.where(totals > rules.least_count, estimates, current)


def weighted_logs(counts: Floats | float, probabilities: Floats) -> float:
    """The sum of count * log(probability) over the probabilities that are not zero."""
    return float((counts * np.log(np.where(probabilities > 0, probabilities, 1.0))).sum())
