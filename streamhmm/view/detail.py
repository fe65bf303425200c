"""An epoch as a report holds it: an overview, and the parts in which every observation is held.

Parts are chosen in chunks, the most wanted first, until a budget of numbers is spent. So the file's
size is bounded, and places that overlap are paid for once.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import msgspec
import numpy as np

from streamhmm.history.paging import Item
from streamhmm.history.queries import History

Key = tuple[str, int]  # a stream and an epoch

_CHUNK, _LEAST_MARGIN = 32, 50
_NUMBERS_A_PART = 100_000
_MOST_POINTS = 16_384


def numbers_an_observation(model: Item) -> int:
    """Its features and posterior, with its time, decision and label."""
    return len(model["features"]) + len(model["states"]) + 3


def numbers_a_point(model: Item) -> int:
    tallies = sum(2 + len((each["symbols"] or ())[:64]) for each in model["features"])
    return tallies + 2 * len(model["states"]) + 4


class Detail:
    """`epochs` have the range that the report shows, as `first` and `last`."""

    def __init__(self, epochs: dict[Key, Item], models: dict[int, Item], budget: int) -> None:
        self._epochs, self._models, self._budget = epochs, models, budget
        self._chunks: defaultdict[Key, set[int]] = defaultdict(set)

    def hold_everything(self, share: float) -> bool:
        """Does so, if it fits in this share of the budget."""
        lengths = {key: epoch["last"] - epoch["first"] + 1 for key, epoch in self._epochs.items()}
        if sum(lengths[key] * self._cost(key) for key in lengths) > share * self._budget:
            return False
        for key in self._epochs:
            self.hold_all_of(key)
        return True

    def hold_all_of(self, key: Key) -> None:
        self._chunks[key].update(self._chunks_in(key, 0, self._epochs[key]["last"]))

    def hold_around(self, key: Key, ranges: Iterable[tuple[int, int]]) -> bool:
        """Holds these ranges with margins as wide as the page gives them, if they fit."""
        if key not in self._epochs:
            return False
        new: set[int] = set()
        for first, last in ranges:
            margin = max((last - first) // 4 + 1, _LEAST_MARGIN)
            new.update(self._chunks_in(key, first - margin, last + margin))
        new -= self._chunks[key]
        if (cost := len(new) * _CHUNK * self._cost(key)) > self._budget:
            return False
        self._budget -= cost
        self._chunks[key] |= new
        return True

    def parts(self, history: History, key: Key) -> Iterator[msgspec.Raw]:
        epoch = self._epochs[key]
        longest = max(min(_NUMBERS_A_PART // self._cost(key), _MOST_POINTS), 1)
        for _, run in groupby(enumerate(sorted(self._chunks[key])), lambda each: each[1] - each[0]):
            chunks = [chunk for _, chunk in run]
            stop = min((chunks[-1] + 1) * _CHUNK, epoch["last"] + 1)
            for first in range(max(chunks[0] * _CHUNK, epoch["first"]), stop, longest):
                last = min(first + longest, stop) - 1
                columns = history.timeline(*key, first=first, last=last, points=longest)
                assert columns is not None
                yield msgspec.Raw(msgspec.json.encode(_part(columns)))

    def _cost(self, key: Key) -> int:
        return numbers_an_observation(self._models[self._epochs[key]["model"]])

    def _chunks_in(self, key: Key, first: int, last: int) -> range:
        first, last = max(first, self._epochs[key]["first"]), min(last, self._epochs[key]["last"])
        return range(first // _CHUNK, last // _CHUNK + 1) if first <= last else range(0)


def overview(columns: Item) -> msgspec.Raw:
    """A timeline without the columns and the digits that nothing shows."""

    def short(rows: list[list[Any]] | None) -> list[list[Any]] | None:
        return rows and [[share and float(f"{share:.4g}") for share in row] for row in rows]

    features = [
        {"low": each["low"], "high": each["high"], "shares": short(each["shares"])}
        for each in columns["features"]
    ]
    kept = {key: columns[key] for key in ("last", "width", "t", "time", "end_time")}
    shares = {key: short(columns[key]) for key in ("posterior", "decisions", "labels")}
    return msgspec.Raw(msgspec.json.encode(kept | shares | {"features": features}))


def _part(columns: Item) -> Item:
    """The posterior is in thousandths, as the page shows it: more digits would be most of a file.

    Its last row holds only how far the total is from 1,000, which is nearly always 0.
    """
    posterior = np.rint(1000 * np.nan_to_num(np.array(columns["posterior"], float))).astype(int)
    posterior[-1] = posterior.sum(axis=0) - 1000
    return {
        "first": columns["first"],
        "last": columns["last"],
        "time": columns["time"] if any(columns["time"]) else None,
        "values": [feature["low"] for feature in columns["features"]],
        "posterior": posterior.tolist(),
        "decisions": _chosen(columns["decisions"]),
        "labels": _chosen(columns["labels"]) if columns["labels"] else None,
    }


def _chosen(rows: list[list[float | None]]) -> list[int | None]:
    """For each point, the row that has all of it."""
    full = np.array(rows, float) == 1
    return [row if row >= 0 else None for row in np.where(full.any(0), full.argmax(0), -1).tolist()]
