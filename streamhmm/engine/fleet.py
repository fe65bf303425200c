"""Several models behind the engine's interface: one engine for each, and one table of streams.

Input is dealt out to the engines by stream, and their records are merged back into its order. So
nothing depends on how it was batched, as long as dealing does not. Two choices rest on what earlier
rows did: whether a new stream has room, and whether a stream is free to change its route. Before
either is in doubt, the rows so far are decoded.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby

import numpy as np

from streamhmm.engine.archive import Archive
from streamhmm.engine.batch import Batch, Column, Rejection
from streamhmm.engine.block import Record
from streamhmm.engine.checked import stream_of
from streamhmm.engine.configuration import Configuration, streams_in
from streamhmm.engine.engine import Engine
from streamhmm.engine.events import Message
from streamhmm.engine.fleet_streams import FleetStreams, Place, decoding_at, place_in
from streamhmm.engine.merging import merge
from streamhmm.engine.options import DEFAULT_STREAM
from streamhmm.engine.records import Records
from streamhmm.engine.streams import no_room
from streamhmm.model import HMM
from streamhmm.model.folder import no_model

#: A row's route, if it names one, and its stream.
_Address = tuple[str | None, str]
#: Some rows of the input, as an engine's model reads them. For None, only as errors quote them.
_Take = Callable[[Engine | None, list[int]], Batch]


class Fleet:
    """An `Engine` for a folder of models, or for routes. With one model it is just that engine."""

    def __init__(self, configuration: Configuration, archive: Archive | None = None) -> None:
        self.streams = FleetStreams(configuration, archive)

    @property
    def configuration(self) -> Configuration:
        return self.streams.configuration

    def model_of(self, stream: str) -> HMM | None:
        place = self.streams.place_of(stream)
        return place and self.configuration.route(place[0]).models[place[1]]

    def feed(self, batch: Batch, route: str | None = None) -> Iterator[Records]:
        """Rows that were read as the route's `observed` says."""
        if sole := self.streams.sole:
            return sole.feed(batch)
        source = self.configuration.route(route)

        def take(engine: Engine | None, rows: list[int]) -> Batch:
            return source.share(batch.take(rows), engine.model) if engine else batch.take(rows)

        return self._deal([(route, name) for name in streams_in(batch)], take)

    def feed_payloads(
        self, payloads: list[bytes], streams: Sequence[str | None] | None = None
    ) -> Iterator[Records]:
        if sole := self.streams.sole:
            return sole.feed_payloads(payloads, streams)
        pairs = zip(streams or [None] * len(payloads), payloads, strict=True)
        return self.feed_messages([Message(np.nan, stream, payload) for stream, payload in pairs])

    def feed_messages(
        self, messages: list[Message], lines: Column | None = None, file: str | None = None
    ) -> Iterator[Records]:
        if sole := self.streams.sole:
            return sole.feed(sole.parser.messages(messages, lines, file))
        return self._deal_messages(messages, lines, file)

    def _deal_messages(
        self, messages: list[Message], lines: Column | None, file: str | None
    ) -> Iterator[Records]:
        def take(start: int, engine: Engine | None, rows: list[int]) -> Batch:
            chosen = [messages[start + row] for row in rows]
            numbers = None if lines is None else [lines[start + row] for row in rows]
            if engine is None:
                return Batch([message.payload for message in chosen], lines=numbers, file=file)
            return engine.parser.messages(chosen, numbers, file)

        addresses: list[_Address] = []
        start = 0
        for row, message in enumerate(messages):
            route = self.configuration.route(message.route)
            if (name := route.stream(message)) is not None:
                addresses.append((message.route, name))
                continue
            yield from self._deal(addresses, partial(take, start))
            addresses, start = [], row + 1
            numbers = None if lines is None else [lines[row]]
            yield from self.feed(route.parser.messages([message], numbers, file), message.route)
        yield from self._deal(addresses, partial(take, start))

    def glance(self, messages: Sequence[Message]) -> list[tuple[str, str | None]]:
        if sole := self.streams.sole:
            return sole.glance(messages)
        verdicts: list[tuple[str, str | None]] = []
        shares: defaultdict[Place, list[int]] = defaultdict(list)
        for row, message in enumerate(messages):
            route = self.configuration.route(message.route)
            name = route.stream(message) or streams_in(route.parser.messages([message]))[0]
            verdicts.append((name, no_model(name)))
            shares[place_in(route, name)].append(row)
        for place in filter(None, shares):
            seen = self.streams.engine_at(place).glance([messages[row] for row in shares[place]])
            for row, verdict in zip(shares[place], seen, strict=True):
                verdicts[row] = verdict
        return verdicts

    @property
    def passed_over(self) -> str | None:
        reasons = (engine.passed_over for engine in self.streams.engines.values())
        return next(filter(None, reasons), None)

    def set_aside(self, stream: str | None, reason: str) -> Iterator[Records]:
        return self._engine_of(stream_of(stream)).set_aside(stream, reason)

    def tick(self, at: float) -> Iterator[Records]:
        engines = self.streams.in_order()
        self.streams.wind(engines)
        for engine in engines:
            yield from engine.tick(at)

    def next_deadline(self) -> float | None:
        if sole := self.streams.sole:
            return sole.next_deadline()
        deadlines = (engine.next_deadline() for engine in self.streams.in_order())
        return min((each for each in deadlines if each is not None), default=None)

    def resume(self, at: float, patience: float) -> None:
        self.streams.patient_until = at + patience
        for engine in self.streams.engines.values():
            engine.resume(at, patience)

    @property
    def patient_until(self) -> float:
        return self.streams.patient_until

    def flush(
        self, stream: str | list[str] | None = None, ended: bool = True, final: bool | None = None
    ) -> Iterator[Records]:
        final = stream is None if final is None else final
        if sole := self.streams.sole:
            yield from sole.flush(stream, ended, final)
            return
        names = [stream] if isinstance(stream, str) else stream
        names = self.streams.names() if names is None else list(map(self.streams.spelling, names))
        for engine, run in groupby(names, self.streams.engine_of):
            yield from engine.flush(list(run), ended, final)

    def forget(self, stream: str) -> Iterator[Records]:
        return self._engine_of(stream).forget(stream)

    def reset(self, stream: str) -> Iterator[Records]:
        return self._engine_of(stream).reset(stream)

    def acknowledge(self, stream: str, id: str, note: str, at: float) -> Iterator[Records]:
        return self._engine_of(stream).acknowledge(stream, id, note, at)

    def status(self, stream: str) -> Record | None:
        return self._engine_of(stream).status(stream)

    def _engine_of(self, stream: str) -> Engine:
        return self.streams.engine_of(self.streams.spelling(stream))

    def interrupted_by(self, configuration: Configuration) -> list[str]:
        """The streams that would begin new epochs under that configuration."""
        lasts = cache(lambda place: self._lasts(place, configuration))
        if self.streams.sole and configuration.single and all(map(lasts, self.streams.engines)):
            return []

        def goes_on(name: str) -> bool:
            if (place := self.streams.place_of(name)) is None:
                return True
            return lasts(place) and place_in(configuration.route(place[0]), name) == place

        return [name for name in self.streams.names() if not goes_on(name)]

    def reconfigure(
        self, configuration: Configuration, at: float | None = None
    ) -> Iterator[Records]:
        """First interrupts the streams whose decoding would change, and no others."""
        streams = self.streams
        same_route = configuration.routes[0].name == self.configuration.routes[0].name
        if streams.sole and configuration.single and same_route:
            yield from streams.sole.reconfigure(*configuration.single, at)
            streams.adopt(configuration)
            return
        for _ in configuration.engines():  # Bad options are refused before anything changes.
            pass
        interrupted = self.interrupted_by(configuration)
        yield from self.flush(interrupted, ended=False, final=True)
        self._retime(configuration, at)
        unserved = streams.engines[None].streams if None in streams.engines else ()
        models = (each for route in configuration.routes for each in route.models.values())
        holds = any(model.timing.hold for model in models)
        if not holds and all(route.options.expire is None for route in configuration.routes):
            # Those in the archive have no deadline that could change, so they can stay there.
            interrupted = list(filter(streams.__contains__, interrupted))
        names = [*interrupted, *unserved]
        with streams.counting(streams.count):
            moving = [(name, streams.export(name)) for name in names]
            for name in names:
                streams.release(name)
            for place, engine in list(streams.engines.items()):
                if self._lasts(place, configuration):
                    yield from engine.reconfigure(*decoding_at(configuration, place), at)
                else:
                    del streams.engines[place]
            streams.adopt(configuration)
            for name, data in moving:
                assert data is not None
                streams.restore(name, data)

    def _retime(self, configuration: Configuration, at: float | None) -> None:
        """New options may move deadlines, in engines that have not been needed yet too."""
        for route in self.configuration.routes:
            if (options := configuration.route(route.name).options) != route.options:
                for model in route.models:
                    self.streams.engine_at((route.name, model)).streams.adopt(options, at)

    def _lasts(self, place: Place, configuration: Configuration) -> bool:
        """Whether sequences begun at this place can go on under that configuration."""
        if place is None:
            return False
        route = configuration.route(place[0])
        if route.name != place[0] or place[1] not in route.models:
            return False
        before = self.configuration.route(place[0])
        same_model = route.fingerprints[place[1]] == before.fingerprints[place[1]]
        return same_model and route.options.decodes_like(before.options)

    def _deal(self, addresses: list[_Address], take: _Take) -> Iterator[Records]:
        streams = self.streams
        places: dict[_Address, Place] = {}
        names: set[str] = set()
        shares: defaultdict[Place, list[int]] = defaultdict(list)
        room = streams.limit - streams.count
        for row, address in enumerate(addresses):
            if address not in places:
                route, name = self.configuration.route(address[0]), streams.spelling(address[1])
                place, present = place_in(route, name), streams.place_of(name)
                table = streams.engine_at(present).streams
                new = not table.is_live(name)
                moves = place != present and table.export(name) is not None
                stray = not self.configuration.serves(address[0])
                if name in names or moves or stray or (new and room <= 0):
                    yield from self._decode(shares, addresses, take)
                    places, names, shares = {}, set(), defaultdict(list)
                    room = streams.limit - streams.count
                    if refusal := self._claim(address[0], name):
                        yield from self._refuse(take(None, [row]), name, refusal)
                        continue
                room -= new
                places[address] = place
                names.add(name)
            shares[places[address]].append(row)
        yield from self._decode(shares, addresses, take)

    def _claim(self, route_name: str | None, name: str) -> tuple[str, str] | None:
        """Brings a stream to this route, or says which stream gets the error, and why."""
        streams = self.streams
        if name != DEFAULT_STREAM and streams.count >= streams.limit and not streams.is_live(name):
            return DEFAULT_STREAM, no_room(name, streams.limit)
        if not self.configuration.serves(route_name):
            return name, f"the message came by the route {route_name!r}, which is gone"
        route = self.configuration.route(route_name)
        place, present = place_in(route, name), streams.place_of(name)
        if present is not None and place != present and streams.is_live(name, mid_sequence=True):
            return name, (
                f"the stream is being fed by the route {present[0]!r}, so it takes nothing from "
                f"{route.name!r}: give the two different names, or flush and reset it"
            )
        if place != present:
            streams.move(name, place)
        return None

    def _refuse(self, row: Batch, name: str, refusal: tuple[str, str]) -> Iterator[Records]:
        output = list(self.streams.engine_of(refusal[0]).feed(_refused(row, [refusal])))
        if refusal[0] != name:
            output[0].blocks[0].counts["no_room"] += 1
        return iter(output)

    def _decode(
        self, shares: dict[Place, list[int]], addresses: list[_Address], take: _Take
    ) -> Iterator[Records]:
        def share(place: Place, rows: list[int]) -> Batch:
            if place is None:
                names = [addresses[row][1] for row in rows]
                return _refused(take(None, rows), [(name, no_model(name)) for name in names])
            return take(engines[place], rows)

        engines = {place: self.streams.engine_at(place) for place in shares}
        self.streams.wind(engines.values())
        batches = {place: share(place, rows) for place, rows in shares.items()}
        if len(shares) == 1:
            yield from engines.popitem()[1].feed(batches.popitem()[1])
        elif all(
            batches[at].lists is None and len(batches[at]) == len(shares[at]) for at in shares
        ):
            yield from merge(
                [(engines[at].feed(batches[at]), np.array(rows)) for at, rows in shares.items()]
            )
        else:  # A list is answered as a whole, so the engines take turns.
            owners = {row: place for place, rows in shares.items() for row in rows}
            for place, run in groupby(sorted(owners), owners.__getitem__):
                yield from engines[place].feed(share(place, list(run)))


def _refused(batch: Batch, refusals: list[tuple[str, str]]) -> Batch:
    """Rows that only give errors, each on a stream and for a reason. They use up no numbers."""
    rejected = {row: Rejection(batch.content(row), why) for row, (_, why) in enumerate(refusals)}
    names, values = [name for name, _ in refusals], [None] * len(batch)
    return Batch(values, names, lines=batch.lines, file=batch.file, rejected=rejected)
