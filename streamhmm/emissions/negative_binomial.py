"""Counts that vary more than Poisson counts do."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from streamhmm.base.arrays import Floats
from streamhmm.emissions.clustering import standardised
from streamhmm.emissions.compiled_family import CompiledEmission
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.free import Free, between, joined
from streamhmm.emissions.moments import layout_for, ratio
from streamhmm.emissions.parameters import require
from streamhmm.emissions.per_feature import PerFeatureEstimator
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import COUNTS, LARGEST_RATE
from streamhmm.kernels import densities
from streamhmm.kernels.allocation import aligned_zeros
from streamhmm.kernels.densities import pack_terms
from streamhmm.kernels.feature_densities import (
    NEGATIVE_BINOMIAL,
    STIRLING_FROM,
    TERMS,
    stirling_error,
    tabulate_counts,
)
from streamhmm.kernels.statistics import add_symbol_counts

#: Larger sizes differ from a Poisson by less than rounding.
_LARGEST_SIZE = 1e30
#: In training, a variance within this share of the mean is the mean.
_LEAST_EXCESS = 1e-4
_LEAST_MEAN = 1e-12
#: Counts below this are tallied without sorting them.
_SMALL = 4096
#: A tally of more distinct counts than this rounds them, so that online training stays bounded.
_MOST_DISTINCT = 1 << 16
_PSEUDO_POINTS = 256
#: The log-likelihoods of so many small counts are looked up, as far as these cells hold them.
_TABLED_COUNTS, _TABLED_CELLS = 256, 1 << 14


class NegativeBinomial(CompiledEmission):
    """A count with this `mean`, and a `variance` at least as large. If equal, it is Poisson."""

    kind = "negative-binomial"
    code = NEGATIVE_BINOMIAL
    domain = COUNTS
    bounds: ClassVar = {"mean": (1e-50, LARGEST_RATE), "variance": (1e-50, 1e50)}
    closed = ("mean", "variance")
    mean: Floats
    variance: Floats

    def __init__(
        self, mean: ArrayLike, variance: ArrayLike, *, features: Iterable[str] | None = None
    ) -> None:
        super().__init__(mean, variance, features=features)
        fault = "the variance is {}, which is less than the mean; raise it"
        require(self.variance >= self.mean, self.variance, fault)

    @property
    def size(self) -> Floats:
        return _size(self.mean, self.variance)

    def packed_terms(self) -> Sequence[Floats]:
        size, mean = self.size, self.mean
        shifted = size + STIRLING_FROM
        slope = np.log(mean * shifted / (size + mean)) - 1
        constant = -size * np.log1p(mean / size) - stirling_error(1 / shifted)
        return (
            size,
            slope,
            constant,
            1 / np.prod([size + step for step in range(STIRLING_FROM)], axis=0),
        )

    @cached_property
    def packed(self) -> Floats:
        terms = pack_terms(np.array(self.packed_terms()), TERMS)
        cells = len(terms) // TERMS
        counts = min(_TABLED_COUNTS, _TABLED_CELLS // cells)
        packed = aligned_zeros(len(terms) + counts * cells + 2)
        packed[: len(terms)] = terms
        tabulate_counts(densities.layout_for(self.n_states), len(terms), counts, packed)
        return packed

    def _differences(self, rows: Floats, feature: int, reference: int) -> Floats:
        x, size, mean = rows[:, feature, None], self.size[:, feature], self.mean[:, feature]
        slopes = -np.log1p(size / mean)
        rest = _log_ways(x, size) - size * np.log1p(mean / size)
        found = x * (slopes - slopes[reference]) + (rest - rest[:, reference, None])
        return np.where(x >= 0, found, 0.0)

    def draw(self, rng: Generator, mean: Floats, variance: Floats) -> ArrayLike:
        size = _size(mean, variance)
        return rng.poisson(np.minimum(rng.gamma(size, mean / size), 8 * LARGEST_RATE))

    def probability_through(self, x: Floats) -> Floats:
        from scipy.special import betaincc

        return np.asarray(betaincc(x + 1, self.size, self.mean / (self.size + self.mean)))

    def mean_and_deviation(self) -> tuple[Floats, Floats]:
        return self.mean, np.sqrt(self.variance)

    def distorted(self, shifts: Floats, scales: Floats, mean: float, variance: float) -> Any:
        means = np.clip(
            mean * np.exp(shifts * min(math.sqrt(variance) / mean, 1.0)), *self.bounds["mean"]
        )
        wider = np.maximum(scales**2 - 1, 0.0) * means
        return {
            "mean": means,
            "variance": means + wider + (variance - mean) * (scales * means / mean) ** 2,
        }


def _size(mean: Floats, variance: Floats) -> Floats:
    """The number of successes that the count of failures waits for."""
    return np.asarray(mean**2 / np.maximum(variance - mean, mean**2 / _LARGEST_SIZE))


def _log_ways(counts: Floats, size: Floats) -> Floats:
    """The log of the binomial coefficient, which is precise however unlike the two are."""
    from scipy.special import betaln, gammaln

    few, many = np.minimum(size, counts + 1), np.maximum(size, counts + 1)
    # SciPy subtracts two log gammas of `many`, which loses a digit for each that it has.
    far = np.maximum(many, STIRLING_FROM)
    rising = (far - 0.5) * np.log1p(few / far) + few * (np.log(far + few) - 1)
    rising += stirling_error(1 / (far + few)) - stirling_error(1 / far)
    log_beta = np.where(many < STIRLING_FROM, betaln(few, many), gammaln(few) - rising)
    return np.asarray(-log_beta - np.log(counts + size))


@dataclass(frozen=True)
class Histograms:
    """For each feature, its distinct counts (K,) and their weights in each state (K, N)."""

    each: list[tuple[Floats, Floats]]

    def __add__(self, other: "Histograms") -> "Histograms":
        pairs = zip(self.each, other.each, strict=True)
        return Histograms(
            [_merged(np.append(a[0], b[0]), np.vstack([a[1], b[1]])) for a, b in pairs]
        )

    def __mul__(self, factor: float) -> "Histograms":
        return Histograms([(counts, weights * factor) for counts, weights in self.each])


def _merged(counts: Floats, weights: Floats) -> tuple[Floats, Floats]:
    distinct, places = np.unique(counts, return_inverse=True)
    fractions, powers = np.frexp(counts)
    bits = 40
    while len(distinct) > _MOST_DISTINCT:
        bits -= 2
        rounded = np.ldexp(np.round(np.ldexp(fractions, bits)), powers - bits)
        distinct, places = np.unique(rounded, return_inverse=True)
    sums = np.zeros((len(distinct), weights.shape[1]))
    np.add.at(sums, places, weights)
    return distinct, sums


class NegativeBinomialEstimator(PerFeatureEstimator[NegativeBinomial]):
    """With whole histograms, each step finds the likeliest variance outright."""

    def points(self, emission: NegativeBinomial, sample: Encoded) -> Floats:
        return standardised(np.sqrt(sample))

    def passes(self, emission: NegativeBinomial, encoded: Encoded) -> int:
        return 1

    def gather(self, emission: NegativeBinomial, encoded: Encoded, weights: Floats) -> Histograms:
        each = []
        for column in encoded.T:
            if (top := np.fmax.reduce(column, initial=0.0)) < _SMALL:
                counts, codes = np.arange(top + 2), np.fmin(column, top + 1)
                counts[-1] = np.nan
            else:
                counts, codes = np.unique(column, return_inverse=True)
            sums = np.zeros((len(counts), weights.shape[1]))
            add_symbol_counts(layout_for(weights), codes.astype(np.int32), weights, sums)
            kept = (counts >= 0) & sums.any(axis=1)
            each.append((counts[kept], sums[kept, : emission.n_states]))
        return Histograms(each)

    def estimate(
        self, emission: NegativeBinomial, tally: Histograms, rules: Rules
    ) -> NegativeBinomial:
        with np.errstate(all="ignore"):
            weight, mean, excess = np.stack([_likeliest(*each) for each in tally.each], axis=2)
        # Smoothing only keeps a mean off zero, so that it biases none of the others.
        least = min(rules.smoothing.emission, 1) / np.maximum(rules.over_states(weight), 1.0)
        mean = mean.clip(np.minimum(np.maximum(least, _LEAST_MEAN), emission.mean), LARGEST_RATE)
        return self.moved(emission, np.array([mean, mean + excess]), weight, rules.least_count)

    def pseudo_counts(self, emission: NegativeBinomial) -> Histograms:
        """On a grid for each state, which has every count unless they are too many."""
        each = []
        for mean, variance in zip(emission.mean.T, emission.variance.T, strict=True):
            reach = 8 * np.sqrt(variance) + 24 * variance / mean
            low, steps = np.floor(np.maximum(mean - reach, 0.0)), np.arange(_PSEUDO_POINTS)[:, None]
            grid = low + np.maximum(
                steps, np.round((mean + reach - low) * (steps / _PSEUDO_POINTS) ** 2)
            )
            logs = _log_probabilities(grid, mean, _size(mean, variance))
            shares = np.exp(logs - logs.max(axis=0)) * np.gradient(grid, axis=0)
            counts, places = np.unique(grid, return_inverse=True)
            weights = np.zeros((len(counts), len(mean)))
            np.add.at(weights, (places, np.arange(len(mean))), shares / shares.sum(axis=0))
            each.append((counts, weights))
        return Histograms(each)

    def log_likelihood(self, emission: NegativeBinomial, tally: Histograms) -> float:
        features = zip(tally.each, emission.mean.T, emission.size.T, strict=True)
        return float(
            sum(
                (weights * _log_probabilities(counts[:, None], mean, size)).sum()
                for (counts, weights), mean, size in features
            )
        )

    def free(self, emission: NegativeBinomial, rules: Rules) -> Free:
        pieces = {
            "mean": between(emission.mean, 0.0),
            "excess": between(emission.variance - emission.mean, 0.0),
        }
        return joined(
            pieces,
            lambda own: emission.replace(mean=own["mean"], variance=own["mean"] + own["excess"]),
        )


def _log_probabilities(counts: Floats, mean: Floats, size: Floats) -> Floats:
    return np.asarray(
        _log_ways(counts, size) - size * np.log1p(mean / size) - counts * np.log1p(size / mean)
    )


def _likeliest(counts: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """For each state: the weight, the mean, and how far the variance exceeds that."""
    from scipy.special import digamma

    weight, x = weights.sum(axis=0), counts[:, None]
    shares = ratio(weights, weight)
    mean = counts @ shares
    excess = (shares * (x - mean) ** 2).sum(axis=0) - mean
    spread = excess > _LEAST_EXCESS * mean
    own, centre = shares[:, spread], mean[spread]

    def slope(size: Floats) -> Floats:
        """Of the likelihood, scaled so that it falls all the way."""
        gain = (own * (digamma(x + size) - digamma(size))).sum(axis=0) - np.log1p(centre / size)
        return np.asarray(gain * (size + centre) ** 2)

    size = _falling_root(slope, centre**2 / excess[spread], 1e-12, centre / _LEAST_EXCESS + 1e-12)
    excess[spread] = centre**2 / size
    return weight, mean, excess * spread


def _falling_root(
    function: Callable[[Floats], Floats], start: Floats, low: Any, high: Any
) -> Floats:
    """Where each element of a function passes from above 0 to below; or else at a bound.

    By secants in the logarithm, kept within what is known to hold the root.
    """
    low, high = np.log(low), np.log(high)
    x = np.fmin(np.fmax(np.log(start), low), high)
    before, above, below = x - 0.01, low - 1 + 0 * x, high + 1 + 0 * x
    earlier, moving = function(np.exp(before)), np.ones(x.shape, np.bool_)
    for _ in range(60):
        value = function(np.exp(x))
        above, below = np.where(value > 0, x, above), np.where(value > 0, below, x)
        guess = x - value * (x - before) / (value - earlier)
        guess = np.where((above <= guess) & (guess <= below), guess, (above + below) / 2)
        before, earlier, x = x, value, np.where(moving, guess.clip(low, high), x)
        moving &= np.abs(x - before) > 1e-7
        if not moving.any():
            break
    return np.asarray(np.exp(x))


NegativeBinomial.estimator = NegativeBinomialEstimator(NegativeBinomial)
