"""Distortions of one feature at a time, for readings and for independent counts."""

from collections.abc import Sequence

import numpy as np

from streamhmm.model.departures import Departures
from streamhmm.model.parameters import Floats, listing

#: Features beyond this many are watched in groups.
_MOST_GROUPS = 10
#: Moves of a mean, in standard deviations.
_SHIFTS = np.array([0.5, -0.5, 2.0, -2.0])
#: Factors on a standard deviation.
_SCALES = np.array([2.0, 0.5])
#: So many standard deviations out, a square could overflow a sum.
_FARTHEST = 1e100


class FeatureDepartures(Departures):
    """Each ratio is that of a feature's own marginal, which has mean 1 whatever the others do."""

    def __init__(
        self, names: Sequence[str], centres: Floats, deviations: Floats, kinds: int
    ) -> None:
        self._names, self._centres, self._deviations, self._kinds = (
            names,
            centres,
            deviations,
            kinds,
        )
        self._groups = np.array_split(np.arange(len(names)), min(len(names), _MOST_GROUPS))
        self.weights = np.full(len(self._groups) * kinds, 1 / (len(self._groups) * kinds))

    def _log_ratios(self, xs: Floats) -> Floats:
        """(T, features, kinds); not finite where a value gives no evidence."""
        raise NotImplementedError

    def measure(self, encoded: Floats) -> tuple[Floats, Floats]:
        """The number to average is the standard score, or for a change of spread its square."""
        with np.errstate(all="ignore"):
            logs = self._log_ratios(encoded)
            scores = (encoded - self._centres) / self._deviations
        logs[~(np.abs(logs) < _FARTHEST**2)] = 0.0
        scores[~(np.abs(scores) < _FARTHEST)] = np.nan
        statistics = np.repeat(scores[:, :, None], self._kinds, axis=2)
        statistics[:, :, len(_SHIFTS) :] *= scores[:, :, None]
        if len(self._groups) < len(self._names):
            logs = np.stack([_log_mean_exp(logs[:, group]) for group in self._groups], axis=1)
            statistics = np.stack([_mean(statistics[:, group]) for group in self._groups], axis=1)
        shape = len(encoded), len(self.weights)
        return logs.reshape(shape), statistics.reshape(shape)

    def describe(self, k: int, mean_statistic: float) -> str:
        group, kind = self._groups[k // self._kinds], k % self._kinds
        names = listing([self._names[index] for index in group], 3, str)
        is_shift = kind < len(_SHIFTS)
        size = mean_statistic if is_shift else np.sqrt(max(mean_statistic, 0.0))
        if len(group) > 1:
            if is_shift:
                return f"{names} averaged {size:+.2g} standard deviations from what was expected"
            return f"{names} varied {size:.2g} times as much as expected"
        centre, deviation = self._centres[group[0]], self._deviations[group[0]]
        if is_shift:
            seen = _rounded(centre + size * deviation, deviation)
            return f"{names} averaged {seen}, expected {_rounded(centre, deviation)}"
        return (
            f"{names} strayed from {_rounded(centre, deviation)} by {size * deviation:.3g} "
            f"(root mean square), expected {deviation:.3g}"
        )


class ReadingDepartures(FeatureDepartures):
    """Moves, widens or narrows every component of a mixture, of which a Gaussian is the least."""

    def __init__(
        self, weights: Floats, means: Floats, variances: Floats, names: Sequence[str]
    ) -> None:
        centres = weights @ means
        with np.errstate(over="ignore"):
            deviations = np.sqrt(weights @ (variances + (means - centres) ** 2))
        super().__init__(names, centres, deviations, len(_SHIFTS) + len(_SCALES))
        self._means, self._widths = means, np.sqrt(variances)
        self._log_peaks = np.log(weights)[:, None] - np.log(self._widths)
        # Within a component, each log ratio is a quadratic in the standard score.
        self._square = np.append(0 * _SHIFTS, (1 - _SCALES**-2) / 2)
        self._linear = np.append(_SHIFTS, 0 * _SCALES)
        self._constant = np.append(-(_SHIFTS**2) / 2, -np.log(_SCALES))

    def _log_ratios(self, xs: Floats) -> Floats:
        z = ((xs[:, None] - self._means) / self._widths)[..., None]
        logs = (self._square * z + self._linear) * z + self._constant
        if len(self._means) == 1:
            return np.ascontiguousarray(logs[:, 0])
        shares = self._log_peaks[..., None] - z * z / 2
        shares -= shares.max(axis=1, keepdims=True)
        return _log_mean_exp(shares + logs) - _log_mean_exp(shares)


class RateDepartures(FeatureDepartures):
    """Raises or lowers a Poisson rate."""

    def __init__(self, rates: Floats, names: Sequence[str]) -> None:
        deviations = np.sqrt(np.where(rates > 0, rates, 1.0))
        super().__init__(names, rates, deviations, len(_SHIFTS))
        self._log_factors = (rates > 0)[:, None] * _SHIFTS / np.maximum(deviations, 1.0)[:, None]
        self._costs = rates[:, None] * np.expm1(self._log_factors)

    def _log_ratios(self, xs: Floats) -> Floats:
        return np.asarray(xs[:, :, None] * self._log_factors - self._costs)


def _log_mean_exp(logs: Floats) -> Floats:
    """Over the second axis. Python's `sum` fixes the order, which NumPy's picks by shape."""
    peak = logs.max(axis=1)
    total = sum(np.exp(part - peak) for part in logs.swapaxes(0, 1))
    return np.asarray(peak + np.log(total / logs.shape[1]))


def _mean(values: Floats) -> Floats:
    """Of those along the second axis that are not NaN."""
    present = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(sum(np.where(present, values, 0.0).swapaxes(0, 1)) / present.sum(axis=1))


def _rounded(value: float, deviation: float) -> str:
    """With the digits that it takes to see a fraction of a standard deviation."""
    digits = np.clip(np.log10(abs(value) / deviation + 1) + 3, 3, 17) if np.isfinite(value) else 3
    return f"{value:.{int(digits)}g}"
