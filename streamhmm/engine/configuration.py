"""Which model and options decode each stream, and how that is stored.

Journals, recordings and Flink store a configuration as `model` and `options`. For one model those
are a JSON model file and the options by name, as in format 1. Otherwise `options` is empty, and
`model` is `{"routes": [{"name": ..., "models": {STREAM: MODEL}, "options": {...}}]}`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Protocol

import msgspec
import numpy as np

from streamhmm.base.errors import ModelError, SnapshotError
from streamhmm.engine.batch import Batch
from streamhmm.engine.checked import stream_of
from streamhmm.engine.engine import Engine
from streamhmm.engine.events import Change, Message
from streamhmm.engine.options import DEFAULT_STREAM, Options
from streamhmm.engine.parser import Parser
from streamhmm.engine.record_types import chosen_types
from streamhmm.model import HMM, Emission, Gaussian
from streamhmm.model.folder import DEFAULT_MODEL


class Saved(Protocol):
    @property
    def model(self) -> bytes: ...

    @property
    def options(self) -> dict[str, Any]: ...


class _SavedRoute(msgspec.Struct):
    name: str
    models: dict[str, msgspec.Raw]
    options: dict[str, Any]
    aliases: tuple[str, ...] = ()


class _SavedRoutes(msgspec.Struct):
    routes: list[_SavedRoute] | None = None


@dataclass(frozen=True, eq=False)
class Route:
    """Some input and what decodes it. Messages give the `name`, and saved streams remember it."""

    #: By the stream that each serves. The one called "default" serves the rest.
    models: Mapping[str, HMM]
    options: Options = field(default_factory=Options)
    name: str = ""
    #: What else its messages may call it, such as its further topic filters.
    aliases: tuple[str, ...] = ()

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Route)
            and (self.name, self.aliases, self.options)
            == (other.name, other.aliases, other.options)
            and self.fingerprints == other.fingerprints
        )

    @cached_property
    def fingerprints(self) -> dict[str, bytes]:
        return {name: model.fingerprint for name, model in self.models.items()}

    def model_name(self, stream: str) -> str | None:
        if stream in self.models:
            return stream
        return DEFAULT_MODEL if DEFAULT_MODEL in self.models else None

    def stream(self, message: Message) -> str | None:
        """The stream of a message. None for a list whose messages belong to several."""
        if (name := self.parser.stream(message)) is not None:
            return name
        first, *others = {*streams_in(self.parser.messages([message]))} or {DEFAULT_STREAM}
        return None if others else first

    @cached_property
    def observed(self) -> Emission:
        """How to read input before its stream is known."""
        emissions = [model.observed for model in self.models.values()]
        if columns := self.options.fields.obs:
            fitting = [each for each in emissions if max(each.width, 1) == len(columns)]
            emissions = fitting or emissions
        elif features := self.shared_columns:
            shape = 1, len(features)
            return Gaussian(np.zeros(shape), np.ones(shape), features=features)
        # A reader keeps the text of symbols, and any model can still take a number from that.
        return min(emissions, key=lambda each: (not each.symbolic, not each.features))

    @cached_property
    def shared_columns(self) -> tuple[str, ...]:
        """Every feature's name, if the models differ in theirs. Each then takes its own."""
        features = [model.observed.features or () for model in self.models.values()]
        if self.options.fields.obs or len(set(features)) == 1 or not all(features):
            return ()
        return tuple(dict.fromkeys(name for names in features for name in names))

    @cached_property
    def parser(self) -> Parser:
        """For messages whose streams are not known yet."""
        observed = self.observed
        return Parser(self.options.fields, observed.width, observed.features)


@dataclass(frozen=True)
class Configuration:
    """Input that names no route takes the first. Equal configurations give the same records."""

    routes: tuple[Route, ...]

    def __post_init__(self) -> None:
        if not self.routes or not all(route.models for route in self.routes):
            raise ModelError("a configuration needs a route, and each route a model")
        ((name, count),) = Counter(route.name for route in self.routes).most_common(1)
        if count > 1:
            raise ModelError(f"{count} routes are called {name!r}")

    @staticmethod
    def of(models: HMM | Mapping[str, HMM], options: Options | None = None) -> "Configuration":
        """One route, with one model or those of a folder."""
        named = {DEFAULT_MODEL: models} if isinstance(models, HMM) else models
        return Configuration((Route(named, options or Options()),))

    @staticmethod
    def read(saved: Saved) -> "Configuration":
        try:
            routes = msgspec.json.decode(saved.model, type=_SavedRoutes).routes
            if routes is None:
                model = {DEFAULT_MODEL: msgspec.Raw(saved.model)}
                routes = [_SavedRoute("", model, saved.options)]
            return Configuration(tuple(map(_read_route, routes)))
        except msgspec.DecodeError as error:
            raise SnapshotError(f"the saved options cannot be read: {error}") from None

    def saved(self) -> tuple[bytes, dict[str, Any]]:
        """The `model` and `options` that `read` takes."""
        routes = list(map(_saved_route, self.routes))
        if self.single and not routes[0].name:
            return bytes(routes[0].models[DEFAULT_MODEL]), routes[0].options
        return msgspec.json.encode(_SavedRoutes(routes)), {}

    def change(self, at: float) -> Change:
        """The event that brings a fleet to this configuration."""
        return Change(at, *self.saved())

    def with_options(self, **changes: Any) -> "Configuration":
        changed = (msgspec.structs.replace(route.options, **changes) for route in self.routes)
        pairs = zip(self.routes, changed, strict=True)
        return Configuration(tuple(replace(route, options=options) for route, options in pairs))

    def with_models(self, change: Callable[[HMM], HMM]) -> "Configuration":
        return Configuration(
            tuple(
                replace(route, models={name: change(each) for name, each in route.models.items()})
                for route in self.routes
            )
        )

    @cached_property
    def single(self) -> tuple[HMM, Options] | None:
        """The model and options, if they serve all input."""
        route, *others = self.routes
        if others or route.models.keys() != {DEFAULT_MODEL}:
            return None
        return route.models[DEFAULT_MODEL], route.options

    @property
    def models(self) -> list[HMM]:
        return [model for route in self.routes for model in route.models.values()]

    @property
    def only(self) -> tuple[str, ...]:
        """The types of record that any route gives."""
        return chosen_types(kind for route in self.routes for kind in route.options.only)

    def route(self, name: str | None) -> Route:
        return self._by_name.get(name, self.routes[0])

    def serves(self, name: str | None) -> bool:
        """Whether there is a route for input that gives this name. A lone route takes it all."""
        return name is None or name in self._by_name or len(self.routes) == 1

    def engines(self) -> Iterator[Engine]:
        """A new engine for each model, to try it out or to get its kernels ready."""
        for route in self.routes:
            for model in {model.fingerprint: model for model in route.models.values()}.values():
                yield Engine(model, route.options)

    @cached_property
    def observed(self) -> Emission:
        """What a reader should look for in a log, which takes the first route."""
        return self.routes[0].observed

    @cached_property
    def _by_name(self) -> dict[str | None, Route]:
        return {name: route for route in self.routes for name in (route.name, *route.aliases)}


def streams_in(batch: Batch) -> list[str]:
    """The stream that gets each row's records."""
    if not isinstance(batch.streams, list):
        return [stream_of(batch.streams)] * len(batch)
    settled = cache(stream_of)
    return [settled(each) if type(each) is str else stream_of(each) for each in batch.streams]


def _read_route(saved: _SavedRoute) -> Route:
    models = {name: HMM.from_bytes(bytes(model)) for name, model in saved.models.items()}
    return Route(models, msgspec.convert(saved.options, Options), saved.name, saved.aliases)


def _saved_route(route: Route) -> _SavedRoute:
    models = {name: msgspec.Raw(model.to_bytes()) for name, model in route.models.items()}
    return _SavedRoute(route.name, models, msgspec.to_builtins(route.options), route.aliases)
