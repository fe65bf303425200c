"""An emission as a whole model reads it: with the transitions' inputs, and within its `range`.

A reading outside its range is wild, and counts as missing, but for one thing. The state that best
explains the whole observation, wild reading and all, is put ahead of each other state by up to
`_MOST_EVIDENCE`, or by more only if the tame features alone put it there. So one wild reading
cannot outweigh the transitions, whereas a run of them adds up.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Document, Field
from streamhmm.base.wording import brief, listing, shown, suggestion
from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.columns import (
    INPUTS,
    ColumnEmission,
    Part,
    checked_inputs,
    input_names,
    side_by_side,
)
from streamhmm.emissions.emission import Emission, Encoded
from streamhmm.emissions.feature_rivals import feature_groups
from streamhmm.emissions.parameters import unchecked_copy
from streamhmm.emissions.rivals import JoinedRivals, Rivals, Source, group_key, percent
from streamhmm.kernels.calls import Calls
from streamhmm.kernels.densities import count_outside
from streamhmm.kernels.rows import take_cells

#: The largest log-likelihood ratio that an observation owes to its wild readings.
_MOST_EVIDENCE = 1.0
#: A wild reading scores as if this probability were spread over a stretch as wide as the range.
_WILD_PROBABILITY = 1e-4
#: Farther readings would overflow, and no longer differ in which state they favour.
_FARTHEST = 1e100
#: The share of wild readings that alerts put up with, and the share that their rival expects.
_TOLERATED, _SUSPECTED = 0.02, 0.5
_WILD_RIVALS_WEIGHT = 0.1

Range = Mapping[str, tuple[float, float]]


def observe(emission: Emission, inputs: Iterable[str] | None, range: Range | None) -> Emission:
    """`emission` itself, unless there are `inputs` for the transitions or a `range`."""
    names = input_names(inputs)
    return Observed(emission, names, range or {}) if names or range else emission


class Observed(ColumnEmission):
    def __init__(self, emission: Emission, inputs: tuple[str, ...], limits: Range) -> None:
        own = emission.column_names
        added = tuple(name for name in inputs if name not in own)
        self.emission = emission
        self.n_states = emission.n_states
        self.width = len(own) + len(added)
        self.features = own + added if added else emission.features
        self.column_kinds = (*emission.column_kinds, *(INPUTS,) * len(added))
        self.inputs = emission.inputs + added
        self.order = emission.order
        self.generative = emission.generative
        self._part = Part(emission, np.arange(len(own)), self.width)
        self._adds_nothing = not added and not emission.symbolic
        bounds = np.tile([[-np.inf], [np.inf]], self.width)
        for name, ends in limits.items():
            bounds[:, self._ranged_column(str(name))] = _checked_range(name, ends)
        self._ranged = np.flatnonzero(np.isfinite(bounds[0]))
        self._lows, self._highs = np.tile(bounds, self.order + 1)
        spans = (bounds[1] - bounds[0])[: self.emitted]
        self._wild_logs = math.log(_WILD_PROBABILITY) - np.log(np.where(spans > 0, spans, 1.0))

    def of(self, emission: Emission) -> "Observed":
        """The same for an emission that differs only in its numbers."""
        return unchecked_copy(self, emission=emission, _part=self._part.of(emission))

    def _ranged_column(self, name: str) -> int:
        if name not in self.column_names:
            hint = suggestion(name, self.column_names)
            raise ModelError(f"range: {brief(name)} is not a feature; {hint}")
        column = self.column_names.index(name)
        if isinstance(self.column_kinds[column], Alphabet) or (
            column < self.emitted and not self.generative
        ):
            raise ModelError(f"range: {brief(name)} is not a reading; remove it")
        return column

    def inner(self, rows: Encoded) -> Encoded:
        return rows if self._adds_nothing else self._part.rows(rows)

    def wild(self, encoded: Encoded) -> NDArray[np.bool_] | None:
        return self._outside(encoded[:, : self.width]) if len(self._ranged) else None

    def tamed(self, rows: Encoded) -> Encoded:
        if rows.ndim != 2 or rows.shape[1] not in (self.width, len(self._lows)):
            self.require_rows(rows)
        if len(self._ranged) and count_outside(rows, self._lows, self._highs):
            return np.where(self._outside(rows), np.nan, rows)
        return rows

    def _outside(self, rows: Floats) -> NDArray[np.bool_]:
        size = rows.shape[1]
        return np.asarray((rows < self._lows[:size]) | (rows > self._highs[:size]))

    def log_likelihoods(self, encoded: Encoded) -> Floats:
        logs, common = self.split_logs(encoded)
        return logs if common is None else logs + common[:, None]

    def split_logs(self, rows: Encoded) -> tuple[Floats, Floats | None]:
        tame = self.tamed(rows)
        logs, common = self.emission.split_logs(self.inner(tame))
        if tame is not rows:
            wild = self._outside(rows[:, : self.emitted])
            steps = np.flatnonzero(wild.any(axis=1) & (logs.max(axis=1) > -np.inf))
            whole, _ = self.emission.split_logs(self.inner(rows[steps].clip(-_FARTHEST, _FARTHEST)))
            charges = np.where(wild[steps], self._wild_logs, 0.0).sum(axis=1, keepdims=True)
            logs[steps] = _tempered(logs[steps], whole) + charges
        return logs, common

    def bind_logs(self, calls: Calls, row: Floats, out: Floats) -> None:
        """The calls stop at a wild reading, so those of the rivals never meet one."""
        calls.add(count_outside, row, self._lows, self._highs)
        self.emission.bind_logs(calls, self._part.bind_row(calls, row), out)

    def rivals(self, baseline: int) -> Rivals:
        own = self.emission.rivals(baseline)
        bind_row, weight = self._part.bind_row, 1 - _WILD_RIVALS_WEIGHT
        sources = [Source(own, lambda rows: self.inner(self.tamed(rows)), bind_row, weight)]
        if len(watched := self._ranged[self._ranged < self.emitted]):
            wild = _WildRivals(self, watched, self._lows, self._highs)
            sources.append(Source(wild, lambda rows: rows, lambda _, row: row, _WILD_RIVALS_WEIGHT))
        return JoinedRivals(sources)

    def encode_leniently(self, values: Any) -> tuple[Encoded, dict[int, str]]:
        if self._adds_nothing:
            return self.emission.encode_leniently(values)
        encoded, reasons = super().encode_leniently(values)
        if not self.generative:  # Scores are all there or all missing, which only they know.
            reasons |= self.emission.encode_leniently(self.inner(encoded))[1]
            encoded[list(reasons)] = np.nan
        return encoded, reasons

    def present(self, encoded: Encoded) -> list[Any]:
        return self.emission.present(encoded) if self._adds_nothing else super().present(encoded)

    def sample_given(
        self, path: Integers, rng: Generator, given: Floats | None = None, past: Any = None
    ) -> NDArray[Any]:
        given = checked_inputs(given, len(path), self.inputs)
        return side_by_side([self._part.sample(path, rng, given, past), given])

    def cumulative(self, rows: Encoded) -> tuple[Floats, Floats]:
        """A wild reading keeps its own place in the tails, but predicts nothing."""
        tame = self.tamed(rows).copy()
        tame[:, : self.emitted] = rows[:, : self.emitted]
        return self.emission.cumulative(self.inner(tame))

    def predictive(self, weights: Floats, row: Encoded) -> Any:
        return self.emission.predictive(weights, self.inner(self.tamed(np.atleast_2d(row))))

    @classmethod
    def read(cls, top: Field, states: list[Field]) -> Self:
        raise TypeError("a model's file holds the emission that is observed")

    def write(self) -> tuple[Document, list[Any]]:
        return self.emission.write()

    def parameters(self) -> dict[str, Any]:
        return self.emission.parameters()

    @property
    def n_parameters(self) -> int:
        return self.emission.n_parameters

    def describe(self, state: int) -> str:
        return self.emission.describe(state)

    def facts(self) -> dict[str, Any]:
        return self.emission.facts() | super().facts()


def _checked_range(name: str, ends: Any) -> tuple[float, float]:
    low, high = map(float, ends)
    if not -_FARTHEST <= low <= high <= _FARTHEST:
        raise ModelError(
            f"range: {shown(name)} is {brief(list(ends))}; "
            "give the least reading and then the greatest, each within 1e100 of 0"
        )
    return low, high


def _tempered(tame: Floats, whole: Floats) -> Floats:
    """From the log-likelihoods of observations without their wild readings, and with them."""
    whole = np.where(tame > -np.inf, whole, -np.inf)
    whole = np.where(whole.max(axis=1, keepdims=True) > -np.inf, whole, tame)
    best = np.arange(len(whole))[:, None], whole.argmax(axis=1)[:, None]
    behind = np.minimum(tame - tame[best], np.maximum(whole - whole[best], -_MOST_EVIDENCE))
    return np.asarray(behind + tame.max(axis=1, keepdims=True))


class _WildRivals(Rivals):
    """A feature is often wild. A ratio's mean is at most 1 while that is rarer than tolerated."""

    def __init__(self, observed: Observed, columns: Integers, lows: Floats, highs: Floats) -> None:
        self._observed, self._lows, self._highs = observed, lows, highs
        self._groups = [columns[group] for group in feature_groups(len(columns))]
        self.weights = np.full(len(self._groups), 1 / len(self._groups))
        self.keys = [f"wild[{group_key(group)}]" for group in self._groups]
        self._columns = columns
        self._firsts = np.searchsorted(columns, [group[0] for group in self._groups])

    def measure(self, encoded: Floats) -> tuple[Floats, Floats]:
        values = encoded[:, self._columns]
        wild = (values < self._lows[self._columns]) | (values > self._highs[self._columns])
        seen = ~np.isnan(values)
        if len(self._groups) < len(self._columns):
            wild, seen = (np.logical_or.reduceat(each, self._firsts, 1) for each in (wild, seen))
        tame = math.log((1 - _SUSPECTED) / (1 - _TOLERATED))
        logs = np.where(wild, math.log(_SUSPECTED / _TOLERATED), seen * tame)
        return logs, np.where(seen, wild, np.nan)

    def bind(self, calls: Calls, row: Floats, logs: Floats, statistics: Floats) -> None:
        tame = self.measure(np.clip(0.0, self._lows, self._highs)[None])
        for values, out in zip(tame, (logs, statistics), strict=True):
            calls.add(take_cells, values[0].copy(), np.arange(len(self.keys)), out)

    def describe(self, k: int, mean_statistic: float) -> str:
        group, share = self._groups[k], percent(mean_statistic)
        names = listing([self._observed.spoken_names[column] for column in group], 3, str)
        if len(group) > 1:
            return f"one of {names} was outside its expected range {share} of the time"
        ends = f"{self._lows[group[0]]:.6g} to {self._highs[group[0]]:.6g}"
        return f"{names} was outside its expected range, {ends}, {share} of the time"
