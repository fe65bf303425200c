"""Which models and options `serve` gives to which topics, at the start and at each reload."""

from typing import TYPE_CHECKING, Any

import click

from streamhmm import jobs
from streamhmm.base.errors import StreamHMMError
from streamhmm.cli import logs, options
from streamhmm.cli.config_file import ROUTES

if TYPE_CHECKING:
    from streamhmm.engine.configuration import Configuration, Route

_Filters = tuple[str, ...]
_GROUPS = ("decoding", "fields", "overrides")
_ENGINE_OPTIONS = ("expire", "reorder")


class Routes:
    """`given` is what the command was called with, which says what each group of options has."""

    def __init__(self, context: click.Context, given: dict[str, Any]) -> None:
        self._command, self._arguments = context.command, context.obj
        self._groups = [list(given[group]) for group in _GROUPS]
        self._topics = [topics for topics, _ in self._settings(context)]
        #: Every input filter, or none for the default.
        self.filters: tuple[str, ...] = sum(self._topics, ()) or given["topic"]

    def load(self) -> "Configuration":
        """Reads the flags, the configuration and the models afresh."""
        from streamhmm.engine.configuration import Configuration

        try:
            settings = self._settings(self._command.make_context("serve", list(self._arguments)))
        except click.ClickException as error:
            raise StreamHMMError(error.format_message()) from None
        if {topics for topics, _ in settings} != set(self._topics):
            raise StreamHMMError("the routes' topics have changed, which takes a restart")
        return Configuration(tuple(self._route(*each) for each in settings))

    def _settings(self, context: click.Context) -> list[tuple[_Filters, dict[str, Any]]]:
        """Each route's filters and parameters. Without tables, one route takes all input."""
        shared, tables = context.params, context.meta.get(ROUTES, [])
        own = {"topic", "model", "only", *_ENGINE_OPTIONS}.union(*self._groups)
        for table in tables:
            for parameter in self._command.params:
                if parameter.name in table.values.keys() - own:
                    raise StreamHMMError(
                        f"{table.place}: {parameter.opts[0].removeprefix('--')} is the same for "
                        "all routes: put it before the first [[route]]"
                    )
            if (shared | table.values)["model"] is None:
                raise StreamHMMError(f"{table.place} needs a model")
        if shared["model"] is None and (shared["topic"] or not tables):
            raise click.UsageError("Missing argument 'MODEL'.", context)
        if not tables:
            return [((), shared)]
        everything = [shared, *(shared | table.values for table in tables)]
        return [(values["topic"], values) for values in everything if values["topic"]]

    def _route(self, topics: _Filters, values: dict[str, Any]) -> "Route":
        from streamhmm.engine.configuration import Route
        from streamhmm.model.folder import load_models

        decoding, fields, overrides = ({key: values[key] for key in keys} for keys in self._groups)
        others = {key: values[key] for key in (*_ENGINE_OPTIONS, "max_streams")}
        chosen = options.engine_options(decoding, fields, values["only"], **others)
        logs.announce_compiling()
        override = jobs.Overrides(**overrides).applied_to
        models = {stream: override(each) for stream, each in load_models(values["model"]).items()}
        return Route(models, chosen, topics[0] if topics else "", topics[1:])
