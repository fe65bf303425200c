"""How one model's observations are packed, and how any number of them are summarised.

A summary is a row of floats: sums, and then maxima (a minimum is kept negated). So the summaries
of neighbouring ranges merge into that of both, exactly as if it had been made from the rows.
"""

import sqlite3
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers

Rows = NDArray[Any]

#: The shares of more symbols, or of further labels, are not summarised.
MOST_SYMBOLS, MOST_LABELS = 64, 32


class Feature(msgspec.Struct, frozen=True):
    name: str
    symbols: list[Any] | None

    @property
    def tallied(self) -> int:
        count = len(self.symbols or ())
        return count if count <= MOST_SYMBOLS else 0


class Summaries(NamedTuple):
    """Each part is (summary, column)."""

    rows: Floats
    present: Floats
    totals: Floats
    symbols: Floats
    labels: Floats
    posteriors: Floats
    times: Floats  # the earliest negated, and the latest
    lows: Floats  # negated
    highs: Floats
    peaks: Floats


class Layout(msgspec.Struct, frozen=True, dict=True):
    states: list[str]
    features: list[Feature]
    normal: list[int]
    watched: bool
    lag: int
    #: Whether an observation is one symbol's code, with the number of symbols for a missing one.
    coded: bool
    labelled: bool

    @staticmethod
    def read(database: sqlite3.Connection, number: int) -> "Layout | None":
        found = database.execute("SELECT layout FROM layouts WHERE id = ?", (number,)).fetchone()
        return None if found is None else msgspec.json.decode(found[0], type=Layout)

    @cached_property
    def row(self) -> np.dtype[Any]:
        """`place` is the sequence's on its shelf. `seq` is as in a stamp: one more, or 0."""
        code = "u1" if len(self.features[0].symbols or ()) < 256 else "<u4"
        return np.dtype(
            [
                ("place", "u1"),
                ("t", "<i8"),
                ("time", "<f8"),
                ("seq", "<i8"),
                ("values", code if self.coded else "<f8", (len(self.features),)),
                ("posterior", "<f4", (len(self.states),)),
                *[("label", "<i4")] * self.labelled,
            ]
        )

    def values(self, rows: Rows) -> Floats:
        """A column for each feature, with symbols as codes and NaN for missing."""
        values: Floats = rows["values"].astype(float)
        if self.coded:
            values[values == len(self.features[0].symbols or ())] = np.nan
        return values

    def summarise(self, rows: Rows, starts: Integers) -> Floats:
        """One summary for the rows from each start to the next."""
        values, posteriors = self.values(rows), rows["posterior"].astype(float)
        counts = np.diff(starts, append=len(rows))
        owners = np.repeat(np.arange(len(starts)), counts)

        def tally(codes: NDArray[Any], size: int) -> NDArray[Any]:
            known = (codes >= 0) & (codes < size)
            cells = owners[known] * size + codes[known].astype(np.int64)
            return np.bincount(cells, minlength=len(starts) * size).reshape(len(starts), size)

        present, times = ~np.isnan(values), np.ascontiguousarray(rows["time"])
        with np.errstate(over="ignore", invalid="ignore"):
            totals = np.add.reduceat(np.where(present, values, 0), starts)
        parts = [
            counts,
            np.add.reduceat(present, starts, dtype=float),
            totals,
            *(tally(values[:, at], f.tallied) for at, f in enumerate(self.features) if f.tallied),
            *([tally(rows["label"], MOST_LABELS)] if self.labelled else []),
            np.add.reduceat(posteriors, starts),
            *(np.fmax.reduceat(each, starts) for each in (-times, times, -values, values)),
            np.fmax.reduceat(posteriors, starts),
        ]
        return np.column_stack(parts).astype("<f8")

    def merge(self, summaries: Floats, places: Integers, count: int) -> Floats:
        """The summaries that share each of `count` places, as one. `places` never fall."""
        sums = self._edges[Summaries._fields.index("posteriors")]
        merged = np.zeros((count, self.summary_width))
        merged[:, sums:] = np.nan
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        with np.errstate(over="ignore", invalid="ignore"):
            merged[places[starts], :sums] = np.add.reduceat(summaries[:, :sums], starts)
        merged[places[starts], sums:] = np.fmax.reduceat(summaries[:, sums:], starts)
        return merged

    def parts(self, summaries: Floats) -> Summaries:
        return Summaries(*np.split(summaries, self._edges[:-1], axis=1))

    @property
    def summary_width(self) -> int:
        return self._edges[-1]

    @cached_property
    def _edges(self) -> list[int]:
        width, states = len(self.features), len(self.states)
        symbols, labels = sum(f.tallied for f in self.features), MOST_LABELS * self.labelled
        return list(accumulate([1, width, width, symbols, labels, states, 2, width, width, states]))

    def trend(self, posteriors: Floats) -> Floats:
        """The one number that a sparkline draws, which `described` names."""
        if len(self.normal) == len(self.states):
            return np.asarray(posteriors.max(axis=1))
        return np.asarray(1 - posteriors[:, self.normal].sum(axis=1))

    def described(self, number: int) -> dict[str, Any]:
        others = [name for at, name in enumerate(self.states) if at not in self.normal]
        trend = "not " + " or ".join(self.states[at] for at in self.normal)
        if len(others) < 2:
            trend = others[0] if others else "likeliest"
        return {
            "id": number,
            "states": self.states,
            "features": msgspec.to_builtins(self.features),
            "normal": self.normal,
            "trend": f"P({trend})",
            "watched": self.watched,
            "lag": self.lag,
        }
