"""Distortions of one feature at a time, for readings and for independent counts."""

from collections.abc import Sequence

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.wording import listing
from streamhmm.emissions.rivals import KernelRivals, Rivals, group_key
from streamhmm.kernels.calls import Calls, Run, UnboundError
from streamhmm.kernels.densities import LANES, LAYOUT
from streamhmm.kernels.rival_densities import measure_features

#: Features beyond this many are watched in groups.
_MOST_GROUPS = 10
#: Moves of a mean, in standard deviations.
_SHIFTS = np.array([0.5, -0.5, 2.0, -2.0])
#: Factors on a standard deviation.
_SCALES = np.array([2.0, 0.5])


class FeatureRivals(KernelRivals):
    """Each ratio is that of a feature's own marginal, which has mean 1 whatever the others do.

    `ratios` is (features, 3, kinds): the square, linear and constant terms of each log ratio in
    the standard score. That is the feature's own, unless it has mixture `components`.
    """

    def __init__(
        self,
        names: Sequence[str],
        centres: Floats,
        deviations: Floats,
        ratios: Floats,
        components: Floats | None = None,
    ) -> None:
        width, kinds = len(names), ratios.shape[-1]
        self._names, self._centres, self._deviations = names, centres, deviations
        self._kinds = kinds
        self._groups = feature_groups(width)
        self.weights = np.full(len(self._groups) * kinds, 1 / (len(self._groups) * kinds))
        changes = [f"mean[{{}}]{shift:+g}" for shift in _SHIFTS]
        changes += [f"spread[{{}}]*{scale:g}" for scale in _SCALES]
        subjects = map(group_key, self._groups)
        self.keys = [change.format(each) for each in subjects for change in changes[:kinds]]
        self._terms = np.zeros((width, 6, LANES))
        self._terms[:, :3, :kinds] = ratios
        # The number to average is the standard score, or for a change of spread its square.
        self._terms[:, 4, : len(_SHIFTS)] = self._terms[:, 3, len(_SHIFTS) :] = 1.0
        parts = [centres, 1 / deviations, np.zeros(width)]
        parts += [] if components is None else [components.reshape(width, -1)]
        self._parts = np.ascontiguousarray(np.column_stack(parts))

    def fill(self, run: Run, rows: Floats, logs: Floats, statistics: Floats) -> None:
        """For each feature alone, whatever the groups."""
        run(measure_features, LAYOUT, self._terms, self._parts, self._kinds, rows, logs, statistics)

    def bind(self, calls: Calls, row: Floats, logs: Floats, statistics: Floats) -> None:
        if len(self._groups) < len(self._names):
            raise UnboundError
        super().bind(calls, row, logs, statistics)

    def measure(self, encoded: Floats) -> tuple[Floats, Floats]:
        count, width = len(encoded), len(self._names)
        logs, statistics = self.filled(encoded, width * self._kinds)
        if len(self._groups) == width:
            return logs, statistics
        logs, statistics = (each.reshape(count, width, self._kinds) for each in (logs, statistics))
        return (
            np.hstack([_log_mean_exp(logs[:, group]) for group in self._groups]),
            np.hstack([_mean(statistics[:, group]) for group in self._groups]),
        )

    def describe(self, k: int, mean_statistic: float) -> str:
        group, kind = self._groups[k // self._kinds], k % self._kinds
        names = listing([self._names[index] for index in group], 3, str)
        is_shift = kind < len(_SHIFTS)
        if len(group) > 1:
            if is_shift:
                size = f"{mean_statistic:+.2g} standard deviations"
                return f"{names} averaged {size} from what was expected"
            return f"{names} varied {max(mean_statistic, 0.0) ** 0.5:.2g} times as much as expected"
        centre, deviation = self._centres[group[0]], self._deviations[group[0]]
        moment = mean_statistic * (deviation if is_shift else deviation**2)
        return describe_change(names, centre, deviation, is_shift, moment)


def describe_change(
    name: str, centre: float, deviation: float, is_shift: bool, moment: float
) -> str:
    """`moment` is the mean distance from the centre or, for a change of spread, of its square."""
    expected = rounded(centre, deviation or np.inf)
    if is_shift:
        return (
            f"{name} averaged {rounded(centre + moment, deviation or np.inf)}, expected {expected}"
        )
    return (
        f"{name} strayed from {expected} by {max(moment, 0.0) ** 0.5:.3g} "
        f"(root mean square), expected {deviation:.3g}"
    )


def feature_groups(width: int) -> list[Integers]:
    return np.array_split(np.arange(width), min(width, _MOST_GROUPS))


def reading_rivals(
    weights: Floats, means: Floats, variances: Floats, names: Sequence[str]
) -> Rivals:
    """Moves, widens or narrows every component of a mixture, of which a Gaussian is the least."""
    centres, widths = weights @ means, np.sqrt(variances)
    offsets = np.hypot(widths, means - centres) * np.sqrt(weights)[:, None]
    shifts = [0 * _SHIFTS, _SHIFTS, -(_SHIFTS**2) / 2]
    ratios = np.hstack([shifts, [(1 - _SCALES**-2) / 2, 0 * _SCALES, -np.log(_SCALES)]])
    peaks = np.log(weights) - np.log(widths).T
    components = np.stack([means.T, 1 / widths.T, peaks], axis=2) if len(weights) > 1 else None
    return FeatureRivals(names, centres, np.hypot.reduce(offsets), ratios, components)


def rate_rivals(rates: Floats, names: Sequence[str]) -> Rivals:
    """Raises or lowers each Poisson rate."""
    deviations, means = np.sqrt(np.where(rates > 0, rates, 1.0)), rates[:, None]
    log_factors = (means > 0) * _SHIFTS / np.maximum(deviations, 1.0)[:, None]
    linear = log_factors * deviations[:, None]
    constant = means * (log_factors - np.expm1(log_factors))
    return FeatureRivals(names, rates, deviations, np.stack([0 * linear, linear, constant], 1))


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


def rounded(value: float, deviation: float) -> str:
    """With the digits that it takes to see a fraction of a standard deviation."""
    digits = np.clip(np.log10(abs(value) / deviation + 1) + 3, 3, 17) if np.isfinite(value) else 3
    return f"{value:.{int(digits)}g}"
