"""Timelines of any length and number in bounded memory: neighbouring bins merge as they grow."""

import numpy as np

from streamhmm.history.lanes import FULL_SHARE, NO_SHARE, Array, Lane, Lanes, Role

MAX_BINS = 1 << 14
MAX_TIMELINES = 1 << 14
_ALL_BINS = 1 << 18  # of all timelines together
_SPARKLINE_POINTS = 64


class _Bins:
    """One lane of every timeline, as (timeline, bin, column).

    Shares are summed. A range keeps its greatest value and its negated least, so that one
    operation merges both.
    """

    def __init__(self, lane: Lane, bins: int) -> None:
        self.lane = lane
        ranged = lane.kind == "range"
        self._merge: np.ufunc = np.fmax if ranged else np.add
        self._empty = np.nan if ranged else 0.0
        self.cells: Array = np.full((1, bins, 2 if ranged else len(lane.labels)), self._empty)

    def add(self, bins: Array, values: Array) -> None:
        """`bins` count through all the timelines."""
        flat, starts = self.cells.reshape(-1), bins * self.cells.shape[2]
        if self.lane.kind == "rows":
            known = ~np.isnan(values)
            np.add.at(flat, starts[known] + values[known].astype(np.intp), 1.0)
            return
        if self.lane.kind == "range":
            values = values.reshape(-1).astype(float)
        for offset, column in enumerate(values.T if values.ndim == 2 else (values, -values)):
            self._merge.at(flat, starts + offset, column)

    def halve(self, timelines: Array) -> None:
        merged = self._merge(self.cells[timelines, 0::2], self.cells[timelines, 1::2])
        self.cells[timelines] = self._empty
        self.cells[timelines, : merged.shape[1]] = merged

    def resize(self, timelines: int, bins: int) -> None:
        cells = np.full((timelines, bins, self.cells.shape[2]), self._empty)
        cells[: len(self.cells)] = self.cells[:, :bins]
        self.cells = cells

    def render(self, timeline: int, bins: int, truth_rows: list[int] | None) -> dict[str, object]:
        cells = self.cells[timeline, :bins]
        if self.lane.kind != "range":
            totals = cells.sum(axis=1, keepdims=True)
            shares = np.rint(cells * FULL_SHARE / np.where(totals > 0, totals, 1))
            by_label = np.where(totals > 0, shares, NO_SHARE).astype(np.uint8).T
            if self.lane.role == "truth":
                by_label = by_label[truth_rows]
            return {"shares": [row.tobytes() for row in by_label]}
        high, low = cells[:, 0], -cells[:, 1]
        exact = np.unique(high[high == low]).astype(int).tolist() if self.lane.labels else []
        return {
            "low": _short(low),
            "high": _short(high),
            "names": {number: self.lane.labels[number] for number in exact},
        }


def _short(values: Array) -> list[float]:
    return [float(f"{value:.7g}") for value in values.tolist()]


class Timelines:
    """Timelines are numbered from 0, below `MAX_TIMELINES`, and positions in each from 0."""

    def __init__(self, lanes: Lanes, labelled: bool = False, bins: int = MAX_BINS) -> None:
        self._lanes = lanes
        self._bins = bins
        self._binned = [_Bins(lane, bins) for lane in lanes.drawn(labelled)]
        self._by_role = {lane.lane.role: lane for lane in self._binned}
        self._shifts = np.zeros(1, np.int64)  # a bin holds 2 ** shift observations
        self.lengths = np.zeros(1, np.int64)

    def observe(self, timelines: Array, positions: Array, values: Array, beliefs: Array) -> None:
        bins = self._place(timelines, positions)
        for lane, column in zip(self._binned, values.T, strict=False):
            lane.add(bins, column)
        self._by_role["posterior"].add(bins, beliefs)

    def mark(self, role: Role, timelines: Array, positions: Array, states: Array) -> None:
        """Draws decisions, or true states."""
        self._by_role[role].add(self._place(timelines, positions), states)

    def render(
        self, timeline: int, first: int = 0, truth_rows: list[int] | None = None
    ) -> dict[str, object]:
        """What the browser draws. `first` is the `t` of position 0."""
        return {
            "first": first,
            "end": first + int(self.lengths[timeline]),
            "width": 1 << int(self._shifts[timeline]),
            "lanes": [
                lane.render(timeline, self._used(timeline), truth_rows) for lane in self._binned
            ],
        }

    def sparkline(self, timeline: int) -> list[int]:
        posterior = self._by_role["posterior"]
        cells = posterior.cells[timeline, : self._used(timeline)]
        starts = np.arange(0, len(cells), -(-len(cells) // _SPARKLINE_POINTS))
        if posterior.lane.kind == "range":
            beliefs = np.fmax.reduceat(cells[:, :1], starts)
        else:
            sums = np.add.reduceat(cells, starts)
            beliefs = sums / sums.sum(axis=1, keepdims=True).clip(min=1e-9)
        return self._lanes.sparkline(np.nan_to_num(beliefs))

    def _used(self, timeline: int) -> int:
        return int((self.lengths[timeline] - 1) >> self._shifts[timeline]) + 1

    def _place(self, timelines: Array, positions: Array) -> Array:
        """Makes room for these positions, and returns their bins."""
        while timelines.max(initial=0) >= len(self.lengths):
            self._double()
        np.maximum.at(self.lengths, timelines, positions + 1)
        self._fit()
        bins: Array = timelines * self._bins + (positions >> self._shifts[timelines])
        return bins

    def _fit(self) -> None:
        while len(crowded := np.flatnonzero(self.lengths > self._bins << self._shifts)):
            for lane in self._binned:
                lane.halve(crowded)
            self._shifts[crowded] += 1

    def _double(self) -> None:
        count = 2 * len(self.lengths)
        self._bins = min(self._bins, _ALL_BINS // count)
        self._fit()
        for lane in self._binned:
            lane.resize(count, self._bins)
        self.lengths = np.pad(self.lengths, (0, count // 2))
        self._shifts = np.pad(self._shifts, (0, count // 2))
