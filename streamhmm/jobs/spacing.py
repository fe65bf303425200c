"""How far apart a log's readings are: whether it needs `every`, and what `hold` suits it."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import count, repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.durations import duration_text, rough_duration
from streamhmm.base.missing import is_missing
from streamhmm.base.times import TimeGrammar
from streamhmm.engine import Batch
from streamhmm.engine.route import streams_in
from streamhmm.readers import ReadOptions

T = TypeVar("T")

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_ROUND_DURATIONS = (
    *(0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30),
    *(_MINUTE * n for n in (1, 2, 5, 10, 20, 30)),
    *(_HOUR * n for n in (1, 2, 3, 6, 12)),
)
#: A silence that comes this often is the device's habit. One far longer than those is an outage.
_HABIT, _OUTAGE = 3, 4
_LEAST_STEPS_HELD = 3
#: Times are very uneven if the gaps that fill half of the time are so many times the short ones.
#: It is about 6 for events that come at random.
_VERY_UNEVEN = 20
_LEAST_GAPS = 20
#: After so many rows it is judged whether they are uneven: soon for a live feed, then finally.
_LOOKS = (200, 5000)


class Hold(NamedTuple):
    seconds: float
    #: The silences in the log that are longer.
    outages: int


class Spacing:
    """The gaps between the readings of each feature of each stream."""

    def __init__(self, options: ReadOptions) -> None:
        self._grammar = TimeGrammar(options.time_format, options.timezone)
        self._series = defaultdict[tuple[str, Any], int](count().__next__)
        self._parts: list[tuple[Integers, Floats]] = []

    def add(self, batch: Batch) -> None:
        if batch.times is None:
            return
        seconds, streams = self._grammar.column(batch.times)[0], np.array(streams_in(batch), object)
        timed = np.isfinite(seconds)
        timed[list(batch.rejected)] = False
        for features, present in _readings(batch):
            rows = timed & present
            keys = zip(
                streams[rows],
                repeat(features) if type(features) is int else features[rows],
                strict=False,
            )
            self._parts.append(
                (np.fromiter(map(self._series.__getitem__, keys), np.int64), seconds[rows])
            )

    def gaps(self, features: Collection[str] | None = None) -> Iterator[Floats]:
        """Those of each feature in turn, in rising order. `features` picks among named ones."""
        if not self._parts:
            return
        series, seconds = map(np.concatenate, zip(*self._parts, strict=True))
        order = np.lexsort((seconds, series))
        series, gaps = series[order], np.diff(seconds[order])
        real = (series[1:] == series[:-1]) & (gaps > 0)
        series, gaps = series[1:][real], gaps[real]
        numbers = defaultdict(list)
        for (_, feature), number in self._series.items():
            if features is None or type(feature) is int or feature in features:
                numbers[feature].append(number)
        for own in numbers.values():
            if len(found := gaps[np.isin(series, own)]):
                yield np.sort(found)

    def hold(self, every: float, features: Collection[str] | None = None) -> Hold | None:
        """Twice the longest usual silence of the quietest feature. None if the log has no gaps."""
        if not (each := list(self.gaps(features))):
            return None
        habits = [gaps[max(len(gaps) - _HABIT, 0)] for gaps in each]
        longest = max(g[g <= _OUTAGE * habit][-1] for g, habit in zip(each, habits, strict=True))
        # A heartbeat comes a little late, and that should not cost a whole further unit.
        seconds = _rounded_up(max(1.9 * longest, _LEAST_STEPS_HELD * every))
        return Hold(seconds, max(int((gaps > seconds).sum()) for gaps in each))


def noticing_uneven_times(
    items: Iterable[T], options: ReadOptions, notify: Callable[[str], None]
) -> Iterator[T]:
    """Passes on a log that is taken a message a step, and says once if its start belies that."""
    spacing, looks, rows = Spacing(options), list(_LOOKS), 0
    for item in items:
        if looks and isinstance(item, Batch) and item.times is not None:
            spacing.add(item.take(range(min(len(item), _LOOKS[-1]))))
            if (rows := rows + len(item)) >= looks[0]:
                looks = [] if _tell_if_uneven(spacing, notify) else [n for n in looks if n > rows]
        yield item
    if looks:
        _tell_if_uneven(spacing, notify)


def _tell_if_uneven(spacing: Spacing, notify: Callable[[str], None]) -> bool:
    for gaps in spacing.gaps():
        if len(gaps) < _LEAST_GAPS:
            continue
        spent = np.cumsum(gaps[: 1 - _HABIT])
        short, long = gaps[len(gaps) // 4], gaps[spent.searchsorted(spent[-1] / 2)]
        if long >= _VERY_UNEVEN * short:
            step = duration_text(_rounded_up(max(short, long / 2000)))
            often, quiet = rough_duration(short), rough_duration(long)
            notify(
                f"the times are very uneven: readings are often {often} apart, yet half of the "
                f"time goes in gaps of {quiet} or more. Each reading is one step, so a quiet state "
                "weighs too little, and its decisions come late. If the device publishes when "
                f"something changes, train and decode with --every {step}"
            )
            return True
    return False


def _readings(batch: Batch) -> Iterator[tuple[Any, Any]]:
    """Which rows hold a reading, with the number of its column or else each row's feature."""
    values = batch.values
    if batch.features is not None:
        yield np.fromiter(map(str, batch.features), object, len(batch)), True
    elif isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind == "f":
        yield from enumerate(~np.isnan(values.T))
    elif len(vectors := [row for row in values if isinstance(row, list | tuple)]):
        width = int(np.median(list(map(len, vectors))))
        whole = [
            row if isinstance(row, list | tuple) and len(row) == width else [None] * width
            for row in values
        ]
        for column, cells in enumerate(zip(*whole, strict=True)):
            yield column, ~np.fromiter(map(is_missing, cells), np.bool_, len(cells))
    else:
        yield 0, True


def _rounded_up(seconds: float) -> float:
    days = _DAY * min(math.ceil(seconds / _DAY), 3650)
    return float(next((each for each in _ROUND_DURATIONS if each >= 0.999 * seconds), days))
