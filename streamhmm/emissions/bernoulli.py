"""Observations that are yes or no."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from streamhmm.base.arrays import Floats
from streamhmm.emissions.compiled_family import CompiledEmission, ReplayedEstimator
from streamhmm.emissions.distributions import with_odds_times
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import updated_rows, weighted_logs
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import Domain
from streamhmm.kernels.feature_densities import BERNOULLI
from streamhmm.kernels.tape import assign, contiguous, perform
from streamhmm.kernels.terms import bernoulli_terms


class Bernoulli(CompiledEmission):
    """An observation is 1 with probability `p`, and otherwise 0; or several, independent."""

    kind = "bernoulli"
    code = BERNOULLI
    domain = Domain(0.0, 1.0, True, "0, 1, false or true", flags=True)
    bounds: ClassVar = {"p": (0.0, 1.0)}
    closed = ("p",)
    has_spread = False
    p: Floats

    def __init__(self, p: ArrayLike, *, features: Iterable[str] | None = None) -> None:
        super().__init__(p, features=features)

    def packed_terms(self) -> Floats:
        perform(bernoulli_terms, self.p, terms := np.empty((2, *self.p.shape)))
        return terms

    def draw(self, rng: Generator, p: Floats) -> ArrayLike:
        return rng.random(p.shape) < p

    def probability_through(self, x: Floats) -> Floats:
        return 1 - (1 - x) * self.p

    def mean_and_deviation(self) -> tuple[Floats, Floats]:
        return self.p, np.sqrt(self.p * (1 - self.p))

    def distorted(self, shifts: Floats, scales: Floats, p: float) -> Any:
        return {"p": with_odds_times(p, np.exp(shifts))}


class BernoulliEstimator(ReplayedEstimator[Bernoulli]):
    """The tally is (N, D, 2): the weight of the noes, and of the yeses."""

    is_unbounded = False

    def pooled(self, template: Bernoulli, encoded: Encoded, rules: Rules) -> Bernoulli:
        seen = (~np.isnan(encoded)).sum(axis=0)
        return template.replace(p=[(np.nansum(encoded, axis=0) + 1) / (seen + 2)])

    def points(self, emission: Bernoulli, sample: Encoded) -> Floats:
        return np.nan_to_num(sample, nan=0.5)

    def doubt(self, steps: int, n_states: int) -> float:
        return 0.3 * steps / n_states

    def passes(self, emission: Bernoulli, encoded: Encoded) -> int:
        return 0

    def gather(self, emission: Bernoulli, encoded: Encoded, weights: Floats) -> Floats:
        return contiguous(emission.sums(encoded, weights, 2).transpose(1, 2, 0))

    def estimate(self, emission: Bernoulli, tally: Floats, rules: Rules) -> Bernoulli:
        shares = updated_rows(self.smoothed(emission), tally, rules.smoothing.emission, rules)
        return emission.with_stacked(contiguous(shares[None, :, :, 1]))

    def smoothed(self, emission: Bernoulli) -> Floats:
        shares = np.empty((emission.n_states, emission.width, 2))
        perform(np.subtract, 1.0, emission.p, shares[:, :, 0])
        assign(shares[:, :, 1], emission.p)
        return shares

    def pseudo_counts(self, emission: Bernoulli) -> Floats:
        return self.smoothed(emission)

    def log_likelihood(self, emission: Bernoulli, tally: Floats) -> float:
        return weighted_logs(tally, self.smoothed(emission))


Bernoulli.estimator = BernoulliEstimator(Bernoulli)
