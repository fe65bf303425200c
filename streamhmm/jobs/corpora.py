"""Logs read whole, as a corpus for each model of a folder, for `evaluate` and `check`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.errors import ModelError
from streamhmm.engine import Batch, Options
from streamhmm.engine.route import Route
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.observations import Item, Logs, Observations, by_key
from streamhmm.jobs.sequences import SequenceReader
from streamhmm.jobs.value_checks import ValueCheck
from streamhmm.learning.collector import Collector
from streamhmm.learning.corpus import Corpus
from streamhmm.model import HMM


class Share(NamedTuple):
    """The streams that one model serves."""

    name: str
    model: HMM
    corpus: Corpus
    labels: NDArray[Any]
    #: False where an observation is outside the model, and so is missing in the corpus.
    explained: NDArray[np.bool_]


class Corpora:
    """Iterate for the share of each model that has one, then ask for `rejections.report()`."""

    def __init__(
        self, models: Mapping[str, HMM], logs: Logs, listener: Listener, most: int | None = None
    ) -> None:
        """`most` limits the rows that are read."""
        self._route, self._listener = Route(models, Options(**logs.options.for_engine)), listener
        logs = logs.under(model.timing for model in models.values())
        self._read = Observations(logs, listener, [self._route.observed], separate_files=True)
        self._items = self._read if most is None else _first_rows(self._read, most)
        self.rejections = self._read.rejections

    def __iter__(self) -> Iterator[Share]:
        route, read = self._route, self._read
        shares: Mapping[str | None, Iterable[Item]] = {route.model_name(""): self._items}
        if len(route.models) > 1 or None in shares:
            with self._listener.reading(read.reader):
                shares = by_key(self._items, route.model_name)
        if not shares.keys() - {None}:
            raise ModelError("no model of the folder serves any stream of the log")
        for name, items in shares.items():
            if name is not None:
                yield self._share(name, items)
                continue
            for item in items:
                if isinstance(item, Batch):
                    read.reject_unserved(item)

    def _share(self, name: str, items: Iterable[Item]) -> Share:
        model, collector = self._route.models[name], Collector()
        observed = model.observed
        own = (
            self._route.share(item, model) if isinstance(item, Batch) else item for item in items
        )
        check = ValueCheck(None, observed.features, observed)
        read = SequenceReader(self._read, own, model.timing, check, keep_unexplained=True)
        with self._listener.reading(read.reader):
            for sequences, values, labels, explained, _ in read:
                if len(values):
                    collector.add(
                        sequences, observed.encode_leniently(values)[0], labels, explained
                    )
        bounds, (encoded, labels, explained) = collector.joined()
        return Share(name, model, Corpus(encoded, bounds), labels, explained)


def _first_rows(items: Iterable[Item], room: int) -> Iterator[Item]:
    for item in items:
        if isinstance(item, Batch):
            if len(item) >= room:
                breaks = [row for row in item.breaks if row < room]
                yield replace(item.take(range(room)), breaks=breaks)
                return
            room -= len(item)
        yield item
