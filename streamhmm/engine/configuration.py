"""Which model and options decode each stream, and how that is stored.

Journals, recordings and Flink store a configuration as `model` and `options`. For one model those
are a JSON model file and the options by name, as in format 1. Otherwise `options` is empty, and
`model` is `{"routes": [{"name": ..., "models": {STREAM: MODEL}, "options": {...}}]}`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import msgspec

from streamhmm.base.errors import ModelError, SnapshotError
from streamhmm.engine.engine import Engine
from streamhmm.engine.events import Change
from streamhmm.engine.options import FORMAT_1_OPTIONS, Options
from streamhmm.engine.record_types import chosen_types
from streamhmm.engine.route import Route, streams_in
from streamhmm.model import HMM, Emission
from streamhmm.model.folder import DEFAULT_MODEL

__all__ = ["Configuration", "Route", "Saved", "streams_in"]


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


def _read_route(saved: _SavedRoute) -> Route:
    models = {name: HMM.from_bytes(bytes(model)) for name, model in saved.models.items()}
    options = msgspec.convert(FORMAT_1_OPTIONS | saved.options, Options)
    return Route(models, options, saved.name, saved.aliases)


def _saved_route(route: Route) -> _SavedRoute:
    models = {name: msgspec.Raw(model.to_bytes()) for name, model in route.models.items()}
    return _SavedRoute(route.name, models, msgspec.to_builtins(route.options), route.aliases)
