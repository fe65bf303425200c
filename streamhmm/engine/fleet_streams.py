"""The streams of several engines as one table, and which engine each is in.

A stream's *place* is a route and one of its models, or None if no model serves it. Under one route
the stream's name says which. Under several, it is where the stream is in memory, or else the route
that its saved state names. A stream is in the memory of one engine at most.
"""

import bisect
import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter

import msgspec

from streamhmm.engine.archive import Archive
from streamhmm.engine.block import Record
from streamhmm.engine.configuration import Configuration, Route
from streamhmm.engine.engine import Engine
from streamhmm.engine.options import Options
from streamhmm.engine.saved import SavedStream
from streamhmm.engine.streams import StreamTable
from streamhmm.model import HMM, Categorical
from streamhmm.model.folder import DEFAULT_MODEL

#: The names of a route and of a model.
Place = tuple[str, str] | None


def place_in(route: Route, stream: str) -> Place:
    model = route.model_name(stream)
    return None if model is None else (route.name, model)


def decoding_at(configuration: Configuration, place: Place) -> tuple[HMM, Options]:
    if place is None:  # Its engine is given only rejected rows, so any model will do.
        first = configuration.routes[0].options
        options = Options(
            only=configuration.only, max_streams=first.max_streams, expire=first.expire
        )
        return HMM([1], [[1]], Categorical([[1]])), options
    route = configuration.route(place[0])
    return route.models[place[1]], route.options


class FleetStreams:
    """Has the methods of `StreamTable` that drivers use. Engines are made when first needed."""

    def __init__(self, configuration: Configuration, archive: Archive | None) -> None:
        self.engines: dict[Place, Engine] = {}
        self._archive = archive
        #: Where streams were last found in memory, which spares asking every route.
        self._found: dict[str, Place] = {}
        self._uncounted = 0
        self._clock = 0
        self.patient_until = 0.0
        self.adopt(configuration)

    def adopt(self, configuration: Configuration) -> None:
        """Every engine that is left must have its place in the configuration."""
        self.configuration = configuration
        self.limit = min(route.options.max_streams for route in configuration.routes)
        self._deadlines: defaultdict[Place, dict[str, float]] | None = None
        #: The engine that serves everything, if one does.
        self.sole: Engine | None = None
        if configuration.single:
            self.sole = self.engine_at((configuration.routes[0].name, DEFAULT_MODEL))

    def engine_at(self, place: Place) -> Engine:
        if place not in self.engines:
            decoding = decoding_at(self.configuration, place)
            archive = None if self._archive is None else _ArchiveAt(self, self._archive, place)
            self.engines[place] = Engine(*decoding, archive)
            self.engines[place].resume(self.patient_until, 0)
        return self.engines[place]

    def in_order(self) -> list[Engine]:
        """Every engine that may have a deadline, in an order that does not depend on the past."""
        if self.sole:
            return [self.sole]
        places = {*self.engines, *self.archived_deadlines()}
        return list(map(self.engine_at, sorted(places, key=lambda place: place or ())))

    def archived_deadlines(self) -> defaultdict[Place, dict[str, float]]:
        """From one pass over the archive, rather than one for each engine. `evict` keeps it up."""
        if self._deadlines is None:
            self._deadlines = defaultdict(dict)
            for name, deadline in () if self._archive is None else self._archive.deadlines():
                self._deadlines[self.place_of(name)][name] = deadline
        return self._deadlines

    def engine_of(self, name: str) -> Engine:
        return self.sole or self.engine_at(self.place_of(name))

    def place_of(self, name: str) -> Place:
        routes = self.configuration.routes
        if len(routes) == 1:
            return place_in(routes[0], name)
        for place in chain(
            [self._found.get(name), None], (place_in(each, name) for each in routes)
        ):
            if place in self.engines and name in self.engines[place].streams:
                self._found[name] = place
                return place
        data = None if self._archive is None else self._archive.load(name)
        return self.place_for(name, "" if data is None else SavedStream.from_bytes(data).route)

    def place_for(self, name: str, route: str) -> Place:
        """Under the route that a saved stream names, or else the first that serves the stream."""
        routes = self.configuration.route(route), *self.configuration.routes
        return next(filter(None, (place_in(each, name) for each in routes)), None)

    def move(self, name: str, place: Place) -> None:
        """Of a stream that is between sequences."""
        if (data := self.export(name)) is not None:
            with self.counting(self.count):
                self.release(name)
                self.engine_at(place).streams.restore(name, data)

    def release(self, name: str) -> None:
        """Takes a stream out of its engine, for another."""
        place = self.place_of(name)
        self.engine_at(place).streams.evict(name)
        self._note_deadline(place, name, None)

    @contextlib.contextmanager
    def counting(self, count: int) -> Iterator[None]:
        """For moves, which an engine would take for new streams."""
        yield
        self.count = count

    def wind(self, engines: Iterable[Engine]) -> None:
        """Before engines are fed, so that their streams' ages can be compared."""
        clock = self._clock = self.clock
        for engine in engines:
            engine.streams.clock = clock

    # As in `StreamTable`

    @property
    def count(self) -> int:
        return self._uncounted + sum(table.count for table in self._tables)

    @count.setter
    def count(self, count: int) -> None:
        for table in self._tables:
            table.count = 0
        self._uncounted = count
        if self.sole:  # It keeps to the limit by itself.
            self.sole.streams.count, self._uncounted = count, 0

    @property
    def clock(self) -> int:
        return max([self._clock, *(table.clock for table in self._tables)])

    @property
    def bytes_per_stream(self) -> int:
        if self.sole:
            return self.sole.streams.bytes_per_stream
        weighed = [(table.bytes_per_stream, len(table) or 1) for table in self._tables] or [(1, 1)]
        return sum(size * count for size, count in weighed) // sum(count for _, count in weighed)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self.engine_of(name).streams

    def __len__(self) -> int:
        return sum(map(len, self._tables))

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self._tables)

    def names(self) -> list[str]:
        return sorted({*self, *(() if self._archive is None else self._archive.names())})

    def spelling(self, name: str) -> str:
        return self.engine_of(name).streams.spelling(name)

    def is_live(self, name: str, mid_sequence: bool = False) -> bool:
        return self.engine_of(name).streams.is_live(name, mid_sequence)

    def open_alerts(self, name: str) -> list[Record]:
        return self.engine_of(name).streams.open_alerts(name)

    def export(self, name: str) -> bytes | None:
        place = self.place_of(name)
        data = self.engine_at(place).streams.export(name)
        if data is None or place is None or not place[0]:
            return data
        return msgspec.structs.replace(SavedStream.from_bytes(data), route=place[0]).to_bytes()

    def restore(self, name: str, data: bytes) -> None:
        if self.sole:
            return self.sole.streams.restore(name, data)
        saved = SavedStream.from_bytes(data)
        place = self.place_for(name, saved.route)
        if place == self.place_of(name):
            return self.engine_at(place).streams.restore(name, data)
        with self.counting(self.count + (not saved.forgotten) - self.is_live(name)):
            self.release(name)
            self.engine_at(place).streams.restore(name, data)

    def deadline(self, name: str) -> float | None:
        return self.engine_of(name).streams.deadline(name)

    def rescan(self) -> None:
        self._deadlines = None
        for table in self._tables:
            table.rescan()

    def dirty(self) -> list[str]:
        return [name for table in self._tables for name in table.dirty()]

    def mark_clean(self, names: Iterable[str]) -> None:
        clean = set(names)
        for table in self._tables:
            table.mark_clean(clean.intersection(table.dirty()))

    def idle(self, since: int) -> list[str]:
        return [name for table in self._tables for name in table.idle(since)]

    def oldest(self, keep: int) -> list[str]:
        if self.sole:
            return self.sole.streams.oldest(keep)
        excess = max(len(self) - keep, 0)
        last = bisect.bisect_left(range(self.clock), excess, key=lambda at: len(self.idle(at)))
        return list(dict.fromkeys([*self.idle(last - 1), *self.idle(last)]))[:excess]

    def evict(self, name: str) -> None:
        place = self.place_of(name)
        table = self.engine_at(place).streams
        if self._deadlines is not None and name in table:
            self._note_deadline(place, name, table.deadline(name))
        table.evict(name)
        self._found.pop(name, None)

    def _note_deadline(self, place: Place, name: str, deadline: float | None) -> None:
        if self._deadlines is not None:
            self._deadlines[place].pop(name, None)
            if deadline is not None:
                self._deadlines[place][name] = deadline

    @property
    def _tables(self) -> list[StreamTable]:
        return [engine.streams for engine in self.engines.values()]


@dataclass
class _ArchiveAt:
    """The part of the archive that is one engine's."""

    streams: FleetStreams
    archive: Archive
    place: Place

    def load(self, name: str, /) -> bytes | None:
        return self.archive.load(name) if self._has(name) else None

    def names(self) -> Iterable[str]:
        return filter(self._has, self.archive.names())

    def deadlines(self) -> Iterable[tuple[str, float]]:
        if self.streams.sole:
            return self.archive.deadlines()
        return sorted(self.streams.archived_deadlines()[self.place].items(), key=itemgetter(1, 0))

    def _has(self, name: str) -> bool:
        return self.streams.place_of(name) == self.place
