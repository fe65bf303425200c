"""What a report holds of a history, within limits on its size. It says what it leaves out."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from streamhmm.base.errors import StreamHMMError
from streamhmm.base.wording import counted
from streamhmm.history.paging import Item
from streamhmm.history.queries import History
from streamhmm.view.detail import Detail, Key, numbers_a_point, overview
from streamhmm.view.window import Window

MOST_STREAMS = MOST_EPOCHS = 16_384
MOST_ALERTS, MOST_STRETCHES, MOST_REJECTIONS = 20_000, 50_000, 2_000
#: Of the parts held in full. Without a choice of streams or window, only a small log is held whole.
DETAIL_NUMBERS, _SMALL_LOG_SHARE = 8_000_000, 0.25
_OVERVIEW_NUMBERS, _FEWEST_POINTS, _MOST_POINTS, _SPARKLINE_POINTS = 2_000_000, 16, 4096, 64
#: Of a longer stretch only the ends are held in full, and of a longer alert also where it fired.
_SHORT_STRETCH, _SHORT_ALERT, _AFTER_FIRING = 1000, 10_000, 400
_VERDICT_ORDER = {"alert": 0, "inconclusive": 1}
_ELSEWHERE = "--stream, --from and --to choose others"


class Excerpt:
    """Of the `wanted` streams, or of all if none is named."""

    def __init__(
        self, history: History, wanted: Collection[str], window: Window, verdicts: Mapping[str, str]
    ) -> None:
        self._history, self._window, self._verdicts = history, window, verdicts
        self._wanted = list(dict.fromkeys(wanted))
        self.notes: list[str] = []
        self.models: dict[int, Item] = {}
        self._alert_counts: Counter[str] = Counter()
        self._weights: dict[str, float] = {}
        self._alerts = self._at_most(MOST_ALERTS, self._weighed_alerts(), "latest", "alerts")
        self._streams = self._ranked_streams()
        self._epochs = self._shown_epochs()

    def content(self) -> Item:
        stretches = self._stretches()
        detail = self._detail(stretches)
        self._add_overviews(detail)
        for key, epoch in self._epochs.items():
            epoch["parts"] = list(detail.parts(self._history, key))
        rejections = self._of_wanted(self._history.rejections, **self._window.times)
        streams = self._described_streams()
        times = sorted(
            filter(
                None, (e[f"{end}_time"] for e in self._epochs.values() for end in ("first", "last"))
            )
        )
        return {
            "status": self._status(streams),
            "period": (times and [times[0], times[-1]]) or None,
            "streams": streams,
            "epochs": list(self._epochs.values()),
            "alerts": self._alerts,
            "stretches": sorted(stretches, key=lambda each: (each["epoch"], each["first"])),
            "rejections": self._at_most(MOST_REJECTIONS, rejections, "latest", "rejections"),
            "models": self.models,
        }

    def _of_wanted(self, query: Callable[..., Item], **filters: Any) -> Iterator[Item]:
        names: list[Any] = self._wanted or [None]
        return chain.from_iterable(_every(query, stream=name, **filters) for name in names)

    def _at_most(self, most: int, items: Iterator[Item], which: str, noun: str) -> list[Item]:
        kept = list(islice(items, most))
        if rest := sum(1 for _ in items):
            self.notes.append(
                f"The {which} {most:,} of {most + rest:,} {noun} are shown: {_ELSEWHERE}."
            )
        return kept

    def _weighed_alerts(self) -> Iterator[Item]:
        """A stream's weight is the logarithm of the product of its alerts' evidence."""
        for alert in self._of_wanted(self._history.alerts, **self._window.times):
            if self._window.reaches(alert["since"], _end_of(alert)):
                stream = alert["stream"]
                self._alert_counts[stream] += 1
                self._weights[stream] = self._weights.get(stream, 0) + math.log(_evidence(alert))
                yield alert

    def _ranked_streams(self) -> list[Item]:
        def rank(item: Item) -> tuple[bool, int, float]:
            name = item["stream"]
            verdict = _VERDICT_ORDER.get(self._verdicts.get(name, ""), len(_VERDICT_ORDER))
            return name not in self._weights, verdict, -self._weights.get(name, 0)

        for name in self._wanted:
            if not self._history.streams(stream=name)["items"]:
                raise StreamHMMError(f"the log has no observations of the stream {name!r}")
        found = self._of_wanted(self._history.streams, **self._window.times)
        # The history leaves a forgotten stream out of its list, but it is part of the log.
        found = chain(found, () if self._wanted else self._forgotten_streams())
        ranked = heapq.nsmallest(MOST_STREAMS + 1, found, key=rank)
        if len(ranked) > MOST_STREAMS:
            self.notes.append(f"The first {MOST_STREAMS:,} streams are shown: {_ELSEWHERE}.")
        return ranked[:MOST_STREAMS]

    def _forgotten_streams(self) -> Iterator[Item]:
        names = dict.fromkeys(
            e["stream"] for e in _every(self._history.epochs, **self._window.times)
        )
        for item in _every(self._history.streams):
            names.pop(item["stream"], None)
        for name in names:
            yield from self._history.streams(stream=name)["items"]

    def _shown_epochs(self) -> dict[Key, Item]:
        """Those with alerts come first. Each is cut to the window, and counts for its stream."""
        alerting = {(alert["stream"], alert["epoch"]) for alert in self._alerts}
        inside = chain.from_iterable(map(self._epochs_inside, self._streams))
        shown = heapq.nsmallest(MOST_EPOCHS + 1, inside, key=lambda e: _key(e) not in alerting)
        if len(shown) > MOST_EPOCHS:
            self.notes.append(f"The first {MOST_EPOCHS:,} sequences are drawn: {_ELSEWHERE}.")
        if not shown and not self._window.is_whole:
            raise StreamHMMError(f"the log has no observations {self._window}")
        for number in {epoch["model"] for epoch in shown}:
            self.models[number] = self._history.model(number)
        shown = sorted(shown[:MOST_EPOCHS], key=lambda epoch: -epoch["epoch"])
        return {_key(epoch): epoch for epoch in shown}

    def _epochs_inside(self, item: Item) -> Iterator[Item]:
        epochs = _every(self._history.epochs, stream=item["stream"], **self._window.times)
        if self._window.is_whole:
            yield from epochs
            return
        item["observations"] = item["missing"] = 0
        for epoch in epochs:
            cut = self._history.timeline(*_key(epoch), **self._window._asdict(), points=1)
            if cut and cut["t"]:
                item["observations"] += cut["count"][0]
                times = {"first_time": cut["time"][0], "last_time": cut["end_time"][0]}
                yield epoch | {"first": cut["first"], "last": cut["last"]} | times

    def _stretches(self) -> list[Item]:
        """Those of states that are not normal come first, and of them the longest."""

        def rank(stretch: Item) -> tuple[bool, int]:
            normal = self.models[self._epochs[_key(stretch)]["model"]]["normal"]
            return stretch["state_index"] in normal, stretch["first"] - stretch["last"]

        every = chain.from_iterable(
            _every(self._history.stretches, *key, first=epoch["first"], last=epoch["last"])
            for key, epoch in self._epochs.items()
        )
        ranked = heapq.nsmallest(MOST_STRETCHES + 1, every, key=rank)
        if len(ranked) > MOST_STRETCHES:
            self.notes.append(
                f"Only {MOST_STRETCHES:,} stretches are listed, the longest unusual ones first: "
                f"{_ELSEWHERE}."
            )
        return ranked[:MOST_STRETCHES]

    def _detail(self, stretches: list[Item]) -> Detail:
        chosen = self._wanted or not self._window.is_whole
        detail = Detail(self._epochs, self.models, DETAIL_NUMBERS)
        if detail.hold_everything(1 if chosen else _SMALL_LOG_SHARE):
            return detail
        strongest = sorted(self._alerts, key=_evidence, reverse=True)
        alerts = sum(not detail.hold_around(_key(each), _places_of(each)) for each in strongest)
        short = [(_key(each), each["first"], each["last"]) for each in stretches]
        long = [each for each in short if each[2] - each[1] >= _SHORT_STRETCH]
        short = [each for each in short if each[2] - each[1] < _SHORT_STRETCH]
        lost = sum(not detail.hold_around(key, [(first, last)]) for key, first, last in short)
        for key, first, last in long:
            detail.hold_around(key, [(first, first), (last, last)])
        if alerts or lost:
            places = [counted(alerts, "alert")] * bool(alerts) + [
                f"{lost:,} of the short stretches"
            ] * bool(lost)
            self.notes.append(
                f"Not every observation is held around {' and '.join(places)}: {_ELSEWHERE}."
            )
        return detail

    def _add_overviews(self, detail: Detail) -> None:
        share = _OVERVIEW_NUMBERS // max(len(self._epochs), 1)
        for key, epoch in self._epochs.items():
            points = share // numbers_a_point(self.models[epoch["model"]])
            points = min(max(points, _FEWEST_POINTS), _MOST_POINTS)
            if epoch["last"] - epoch["first"] < points:
                detail.hold_all_of(key)
            else:
                epoch["overview"] = overview(self._timeline(epoch, points))

    def _described_streams(self) -> list[Item]:
        """Each opens at the epoch of its strongest alert, or else at its last."""
        opening = {each["stream"]: each for each in reversed(self._epochs.values())}
        latest = dict(opening)
        for alert in sorted(self._alerts, key=_evidence):
            if _key(alert) in self._epochs:
                opening[alert["stream"]] = self._epochs[_key(alert)]
        last_alerts = {alert["stream"]: alert for alert in reversed(self._alerts)}
        for item in self._streams:
            name = item["stream"]
            item["verdict"] = self._verdicts.get(name)
            item["alerts"], item["last_alert"] = self._alert_counts[name], last_alerts.get(name)
            if epoch := opening.get(name):
                item |= {"epoch": epoch["epoch"], "model": epoch["model"]}
                item["sparkline"] = self._sparkline(epoch)
            else:
                item["model"] = None
            if name in latest and not self._window.is_whole:
                item |= self._state_at_end(latest[name])
        return [each for each in self._streams if each["observations"] or each["rejected"]]

    def _sparkline(self, epoch: Item) -> list[int]:
        posteriors = np.array(self._timeline(epoch, _SPARKLINE_POINTS)["posterior"], float)
        normal = self.models[epoch["model"]]["normal"]
        all_normal = len(normal) == len(posteriors)
        trend = posteriors.max(axis=0) if all_normal else 1 - posteriors[normal].sum(axis=0)
        return [round(100 * each) for each in np.nan_to_num(trend).tolist()]

    def _state_at_end(self, epoch: Item) -> Item:
        posterior = [p for (p,) in self._timeline(epoch | {"first": epoch["last"]}, 1)["posterior"]]
        index = int(np.argmax(posterior))
        state = self.models[epoch["model"]]["states"][index]
        present = {"state": state, "state_index": index, "probability": posterior[index]}
        return present | {"last_seen": epoch["last_time"], "last_reading": None, "open_alerts": []}

    def _timeline(self, epoch: Item, points: int) -> Item:
        ends = {"first": epoch["first"], "last": epoch["last"]}
        columns = self._history.timeline(*_key(epoch), **ends, points=points)
        assert columns is not None
        return columns

    def _status(self, streams: list[Item]) -> Item:
        status = self._history.status() | {"alerts": self._alert_counts.total()}
        if self._wanted or not self._window.is_whole:
            counts = "observations", "rejected", "missed"
            status |= {key: sum(each[key] for each in streams) for key in counts}
            return status | {"streams": len(streams)}
        return status | {"streams": max(status["streams"], len(streams))}


def _every(query: Callable[..., Item], *arguments: Any, **filters: Any) -> Iterator[Item]:
    page: Item = {"next": None}
    while page := query(*arguments, **filters, after=page["next"], limit=5000):
        yield from page["items"]
        if page["next"] is None:
            return


def _key(item: Item) -> Key:
    return item["stream"], item["epoch"]


def _evidence(alert: Item) -> float:
    return float(max(alert["evidence"] or 1, alert["peak_evidence"] or 1, 1))


def _end_of(alert: Item) -> float:
    """Its last `t` in the epoch in which it fired."""
    ended_there = alert["ended_epoch"] == alert["epoch"] and alert["ended_t"] is not None
    return float(alert["ended_t"]) if ended_there else math.inf


def _places_of(alert: Item) -> list[tuple[int, int]]:
    since, fired, end = max(alert["since"], 0), alert["t"], _end_of(alert)
    if end - since <= _SHORT_ALERT:
        return [(since, int(end))]
    ending = [] if math.isinf(end) else [(int(end), int(end))]
    return [(since, since), (max(since, fired - _SHORT_ALERT), fired + _AFTER_FIRING), *ending]
