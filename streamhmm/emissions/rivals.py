"""Fixed distortions of a baseline distribution, which alerts weigh the evidence for."""

import operator
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats
from streamhmm.base.wording import listing
from streamhmm.kernels.calls import Calls, Run, UnboundError
from streamhmm.kernels.densities import LANES
from streamhmm.kernels.rival_densities import measure_tallies

#: Factors on the odds of a group of symbols, and the share of the weight that each gets.
_ODDS_FACTORS = np.array([5 / 3, 1.2, 0.5])
_ODDS_SHARES = np.array([0.7, 0.15, 0.15])
#: Symbols beyond this many are watched in groups.
_MOST_GROUPS = 16


class Rivals:
    """K distortions with prior `weights` that sum to 1. This base has none."""

    weights: Floats = np.zeros(0)
    #: Stored evidence is found by these. Each has no spaces, and changes if its meaning does.
    keys: Sequence[str] = ()

    def measure(self, encoded: NDArray[Any]) -> tuple[Floats, Floats]:
        """Two (T, K) arrays: log(distorted / baseline likelihood), and a number to average.

        The ratio has mean 1 under the baseline. Its log is 0 where the observation is missing or
        the baseline cannot emit it. The number is NaN where the observation is missing.
        """
        return np.zeros((len(encoded), 0)), np.zeros((len(encoded), 0))

    def bind(self, calls: Calls, row: Floats, logs: Floats, statistics: Floats) -> None:
        """Adds the calls that `measure` one row, as `Emission.bind_logs` does for its density."""
        if self.keys:
            raise UnboundError

    def describe(self, k: int, mean_statistic: float) -> str:
        """In plain words, what was seen when distortion `k`'s number averaged `mean_statistic`."""
        raise IndexError(k)


class KernelRivals(Rivals):
    """Rivals that one kernel measures."""

    def fill(self, run: Run, rows: Floats, logs: Floats, statistics: Floats) -> None:
        """Writes flat cells, row after row, and may spill into `LANES` more."""
        raise NotImplementedError

    def measure(self, encoded: NDArray[Any]) -> tuple[Floats, Floats]:
        return self.filled(encoded, len(self.keys))

    def filled(self, rows: Floats, columns: int) -> tuple[Floats, Floats]:
        cells = np.empty((2, len(rows) * columns + LANES))
        self.fill(operator.call, rows, *cells)
        logs, statistics = (each[:-LANES].reshape(len(rows), columns) for each in cells)
        return logs, statistics

    def bind(self, calls: Calls, row: Floats, logs: Floats, statistics: Floats) -> None:
        self.fill(calls.add, row, logs, statistics)


class Source(NamedTuple):
    """Some rivals, with the way to their rows, their weight, and what goes before their texts."""

    rivals: Rivals
    rows: Callable[[Any], Any]
    bind_row: Callable[[Calls, Floats], Floats]
    weight: float = 1.0
    key: str = ""
    words: str = ""


class JoinedRivals(Rivals):
    """The rivals of several sources, side by side."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._sources = [source for source in sources if source.rivals.keys]
        self._each = [(s, k) for s in self._sources for k in range(len(s.rivals.keys))]
        total = sum(source.weight for source in self._sources)
        self.weights = np.array([s.rivals.weights[k] * (s.weight / total) for s, k in self._each])
        self.keys = [source.key + source.rivals.keys[k] for source, k in self._each]

    def measure(self, encoded: NDArray[Any]) -> tuple[Floats, Floats]:
        each = [source.rivals.measure(source.rows(encoded)) for source in self._sources]
        logs, statistics = zip(super().measure(encoded), *each, strict=True)
        return np.hstack(logs), np.hstack(statistics)

    def bind(self, calls: Calls, row: Floats, logs: Floats, statistics: Floats) -> None:
        at = 0
        for source in self._sources:  # In order, so that each overwrites what the last one spilt.
            source.rivals.bind(calls, source.bind_row(calls, row), logs[at:], statistics[at:])
            at += len(source.rivals.keys)

    def describe(self, k: int, mean_statistic: float) -> str:
        source, own = self._each[k]
        return source.words + source.rivals.describe(own, mean_statistic)


class TallyRivals(KernelRivals):
    """For counts of symbols: each group becomes more or less likely against all the others."""

    def __init__(self, probabilities: Floats, names: Sequence[str]) -> None:
        self._names = names
        self._probabilities = probabilities.copy()
        self.groups = symbol_groups(probabilities, _MOST_GROUPS)
        masses = [probabilities[group].sum() for group in self.groups]
        self._expected = np.repeat(masses, len(_ODDS_FACTORS))
        factors = np.tile(_ODDS_FACTORS, len(self.groups))
        self.weights = np.tile(_ODDS_SHARES, len(self.groups)) / len(self.groups)
        subjects = map(group_key, self.groups)
        self.keys = [f"odds[{each}]*{factor:.4g}" for each in subjects for factor in _ODDS_FACTORS]
        self._owners = np.full(len(probabilities), -1)
        for index, group in enumerate(self.groups):
            self._owners[group] = index
        owners = np.arange(len(factors)) // len(_ODDS_FACTORS)
        growths = np.log1p((factors - 1) * self._expected)
        self._terms = np.column_stack([owners, np.log(factors), self._expected, growths])

    def describe(self, k: int, mean_statistic: float) -> str:
        subject = name_group(self.groups[k // len(_ODDS_FACTORS)], self._names)
        seen, expected = percent(mean_statistic), percent(self._expected[k])
        return f"{subject} came up {seen} of the time, expected {expected}"

    def fill(self, run: Run, rows: Floats, logs: Floats, statistics: Floats) -> None:
        run(measure_tallies, self._owners, self._probabilities, self._terms, rows, logs, statistics)


def group_key(group: NDArray[np.intp]) -> str:
    """Stands for some symbols or features in a rival's key, however many they are."""
    if len(group) == 1:
        return str(group[0])
    return f"#{zlib.crc32(np.sort(group).astype('<i8').data):x}"


def name_group(group: NDArray[np.intp], names: Sequence[str]) -> str:
    return "one of " * (len(group) > 1) + listing([names[index] for index in group], 3)


def symbol_groups(probabilities: Floats, most_alone: int) -> list[NDArray[np.intp]]:
    """Each possible symbol alone; or, of many, runs of about equal mass from the commonest down."""
    possible = np.flatnonzero(probabilities)
    if len(possible) <= most_alone:
        return list(possible[:, None])
    rest = possible[np.argsort(-probabilities[possible], kind="stable")]
    groups = []
    for remaining in range(_MOST_GROUPS, 1, -1):
        mass = np.cumsum(probabilities[rest])
        size = min(int(np.searchsorted(mass, mass[-1] / remaining)) + 1, len(rest) - remaining + 1)
        groups.append(rest[:size])
        rest = rest[size:]
    return [*groups, rest]


def percent(share: float) -> str:
    return f"{share:.0%}" if 0.095 <= share < 0.99 or share in (0, 1) else f"{100 * share:.3g}%"
