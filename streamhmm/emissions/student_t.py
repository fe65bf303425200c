"""Readings with heavy tails.

How training finds df quickly. With y = factor * (x - mean)**2 and factor = 1 / (df * scale**2), the
log-likelihood depends on the data only through the sum of log(1 + y). If the factor grows g times,
each term gains log(1 + b (g - 1)), where b = y / (1 + y). That has a negative fourth derivative in
b, so the two points that share the first three moments of b bound its sum from above. The scale and
df that are best for those two points therefore raise the likelihood, and by nearly all that can be
gained, where the usual EM step for df takes hundreds of passes. The mean takes the usual step.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from streamhmm.base.arrays import Floats, Integers
from streamhmm.emissions.clustering import default_floor, locate, sample_of
from streamhmm.emissions.compiled_family import CompiledEmission, log_gamma
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import MOST_PASSES
from streamhmm.emissions.free import Free, between, joined
from streamhmm.emissions.moments import Moments, layout_for, ratio
from streamhmm.emissions.per_feature import PerFeatureEstimator
from streamhmm.emissions.rules import Rules
from streamhmm.kernels.feature_densities import STUDENT_T
from streamhmm.kernels.tails import add_tail_sums, best_tails

#: Training keeps df between these. At the greater, the tails are as good as a Gaussian's.
_LEAST_DF, _MOST_DF = 0.5, 1000.0
_FIRST_DF = 8.0
#: The most that one step multiplies or divides df by.
_REACH = 16.0


class StudentT(CompiledEmission):
    """A reading is `mean` plus `scale` times a Student-t variable with `df` degrees of freedom."""

    kind = "student-t"
    code = STUDENT_T
    bounds: ClassVar = {"mean": (-1e150, 1e150), "scale": (1e-150, 1e150), "df": (1e-3, 1e6)}
    closed = ("df",)
    mean: Floats
    scale: Floats
    df: Floats

    def __init__(
        self,
        mean: ArrayLike,
        scale: ArrayLike,
        df: ArrayLike,
        *,
        features: Iterable[str] | None = None,
    ) -> None:
        super().__init__(mean, scale, df, features=features)

    def packed_terms(self) -> Sequence[Floats]:
        factor = 1 / (self.scale * np.sqrt(self.df))
        return self.mean, factor, -(self.df + 1) / 2, _log_constant(self.df) + np.log(factor)

    def draw(self, rng: Generator, mean: Floats, scale: Floats, df: Floats) -> Floats:
        return np.asarray(mean + scale * rng.standard_t(df).clip(-1e150, 1e150))

    def probability_through(self, x: Floats) -> Floats:
        from scipy.special import stdtr

        return np.asarray(stdtr(self.df, (x - self.mean) / self.scale))

    def mean_and_deviation(self) -> tuple[Floats, Floats]:
        """Where the variance is infinite, the scale stands in for the deviation."""
        return self.mean, self.scale * np.sqrt(np.maximum(ratio(self.df, self.df - 2), 1.0))

    def predicted_mean(self, weights: Floats, row: Encoded) -> Floats:
        return np.where(weights @ (self.df <= 1) > 0, np.nan, weights @ self.mean)

    def distorted(
        self, shifts: Floats, scales: Floats, mean: float, scale: float, df: float
    ) -> Any:
        return {"mean": mean + shifts * scale, "scale": scale * scales}


def _log_constant(df: Floats) -> Floats:
    return log_gamma((df + 1) / 2) - log_gamma(df / 2) - math.log(math.pi) / 2


@dataclass(frozen=True)
class Tails:
    """Each array is (N, D). They add up as the data behind them would, to third order."""

    factors: Floats
    #: (5, N, D): the weighted sums of 1, log(1 + y), b, b**2 and b**3, with y at `factors`.
    sums: Floats
    #: With the mean at m, the sum of log(1 + y) gains factor * (scatter about m), at most.
    moments: Moments

    def __add__(self, other: "Tails") -> "Tails":
        return Tails(self.factors, self.sums + other.at(self.factors), self.moments + other.moments)

    def __mul__(self, factor: float) -> "Tails":
        return Tails(self.factors, self.sums * factor, self.moments * factor)

    def points(self) -> tuple[Floats, Floats]:
        """The two values of b, and their shares."""
        first, second, third = ratio(self.sums[2:], self.sums[0])
        variance = second - first**2
        variance = np.where(variance > 1e-12 * second, variance, 0.0)
        lean = ratio(third - first * (3 * second - 2 * first**2), 2 * variance)
        reach = np.sqrt(lean**2 + variance)
        upper = ratio(reach - lean, 2 * reach)
        points = np.stack([first + lean - reach, first + lean + reach])
        return points.clip(0.0, 1 - 1e-12), np.stack([1 - upper, upper])

    def at(self, factors: Floats) -> Floats:
        """`sums` with y at other factors."""
        if np.array_equal(factors, self.factors):
            return self.sums
        (points, shares), growth = self.points(), factors / self.factors
        gains = 1 - points + points * growth
        moved = points * growth / gains
        terms = (shares * np.stack([np.log(gains), moved, moved**2, moved**3])).sum(axis=1)
        return np.stack(
            [self.sums[0], self.sums[1] + self.sums[0] * terms[0], *self.sums[0] * terms[1:]]
        )


def _factors(emission: StudentT) -> Floats:
    return 1 / (emission.df * emission.scale**2)


class StudentTEstimator(PerFeatureEstimator[StudentT]):
    options = ("variance_floor",)

    def scaled(self, rules: Rules, encoded: Encoded, emission: Any = None) -> Rules:
        """The floor is that of the square of the scale."""
        given = rules.variance_floor is not None
        return rules if given else rules._replace(variance_floor=default_floor(encoded))

    def pooled(self, template: StudentT, encoded: Encoded, rules: Rules) -> StudentT:
        return self._located(template, [encoded], rules)

    def seeded(
        self, emission: StudentT, encoded: Encoded, path: Integers, rules: Rules, rng: Generator
    ) -> StudentT:
        """From afar, a state would take its own readings for tails."""
        each = [sample_of(encoded[path == state]) for state in range(emission.n_states)]
        return self._located(emission, each, rules)

    def _located(self, emission: StudentT, each: list[Floats], rules: Rules) -> StudentT:
        assert rules.variance_floor is not None
        medians, spreads, _ = np.stack([locate(values) for values in each], axis=1)
        seen = np.array([~np.isnan(values).all(axis=0) for values in each])
        scales = np.maximum(spreads, np.sqrt(rules.variance_floor))
        found = self.stacked(emission, {"mean": medians, "scale": scales, "df": _FIRST_DF})
        return self.moved(emission, found, seen.astype(np.float64), 0.0)

    def constrained(self, emission: StudentT, rules: Rules) -> StudentT:
        assert rules.variance_floor is not None
        scale = np.maximum(emission.scale, np.sqrt(rules.variance_floor))
        return emission if (scale == emission.scale).all() else emission.replace(scale=scale)

    def passes(self, emission: StudentT, encoded: Encoded) -> int:
        return MOST_PASSES

    def gather(self, emission: StudentT, encoded: Encoded, weights: Floats) -> Tails:
        n, factors = emission.n_states, _factors(emission)
        padded = np.zeros((9, emission.width, weights.shape[1]))
        padded[0, :, :n], padded[1, :, :n] = emission.mean.T, factors.T
        add_tail_sums(layout_for(weights), encoded, weights, padded[0], padded[1], padded[2:])
        sums = padded[2:, :, :n].swapaxes(1, 2)
        pull, step = sums[5], ratio(sums[6], sums[5])
        return Tails(
            factors, sums[:5], Moments(pull[:, 0], pull, emission.mean + step, -pull * step**2)
        )

    def estimate(self, emission: StudentT, tally: Tails, rules: Rules) -> StudentT:
        assert rules.variance_floor is not None
        (points, shares), (weight, logs) = tally.points(), tally.sums[:2]
        # What moving the mean gains is left for the next pass to see, which keeps the bound safe.
        excess = np.maximum(tally.moments.scatter, 0.0) * tally.factors
        with np.errstate(over="ignore", divide="ignore"):
            most = 1 / (rules.variance_floor * tally.factors)
        cells = np.stack([*points, shares[1], ratio(logs, weight), ratio(excess, weight), most], 2)
        df, growth = emission.df.flatten(), np.empty(emission.df.size)
        reach = (
            np.minimum(df, np.maximum(df / _REACH, _LEAST_DF)),
            np.maximum(df, np.minimum(df * _REACH, _MOST_DF)),
        )
        best_tails(np.ascontiguousarray(cells).reshape(len(df), -1), *reach, df, growth)
        scale = 1 / np.sqrt((df * growth).reshape(weight.shape) * tally.factors)
        found = np.array([tally.moments.means, scale, df.reshape(weight.shape)])
        return self.moved(emission, found, weight, rules.least_count)

    def pseudo_counts(self, emission: StudentT) -> Tails:
        """b has a beta distribution, of 1/2 and df/2."""
        from scipy.special import digamma

        df = emission.df
        powers = np.cumprod([odd / (df + odd) for odd in (1, 3, 5)], axis=0)
        sums = np.stack([np.ones_like(df), digamma((df + 1) / 2) - digamma(df / 2), *powers])
        pull = 1 - powers[0]
        return Tails(_factors(emission), sums, Moments(pull[:, 0], pull, emission.mean, 0 * df))

    def log_likelihood(self, emission: StudentT, tally: Tails) -> float:
        factors, df = _factors(emission), emission.df
        logs = tally.at(factors)[1] + factors * tally.moments.scatter_about(emission.mean)
        peaks = _log_constant(df) + np.log(factors) / 2
        return float((tally.sums[0] * peaks - (df + 1) / 2 * logs).sum())

    def free(self, emission: StudentT, rules: Rules) -> Free:
        """A df that has reached the most stays there."""
        pieces = {
            "mean": between(emission.mean),
            "scale": between(emission.scale, 0.0),
            "df": between(emission.df, 0.0, _MOST_DF),
        }
        return joined(pieces, lambda own: emission.replace(**own))


StudentT.estimator = StudentTEstimator(StudentT)
