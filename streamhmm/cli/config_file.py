"""`--config`: a TOML file whose keys are a command's flags, and which gives their defaults."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import click

from streamhmm.base.errors import StreamHMMError

#: Where a context's `meta` has the file's routes.
ROUTES = "streamhmm.routes"


class RouteTable(NamedTuple):
    """One `[[route]]`: how an error names it, and the value of each parameter that it sets."""

    place: str
    values: dict[str, Any]


def _use_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise StreamHMMError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise StreamHMMError(f"{path} is not valid TOML: {error}") from None
    tables = document.pop("route", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise StreamHMMError(f"{path}: begin each route with [[route]], in double brackets")
    context.default_map = _read(context, document, path.parent, str(path))
    context.meta[ROUTES] = [
        _route(context, table, path.parent, f"{path}: route {number}")
        for number, table in enumerate(tables, 1)
    ]


def _route(context: click.Context, table: dict[str, Any], folder: Path, place: str) -> RouteTable:
    typed = _read(context, table, folder, place)
    parameters = [each for each in context.command.params if each.name in typed]
    try:
        values = {str(p.name): p.process_value(context, typed[str(p.name)]) for p in parameters}
    except click.BadParameter as error:
        raise StreamHMMError(f"{place}: {error.message}") from None
    if not values.get("topic"):
        raise StreamHMMError(f"{place} needs a topic")
    return RouteTable(place, values)


def _read(
    context: click.Context, table: dict[str, Any], folder: Path, place: str
) -> dict[str, Any]:
    """Each value as it would be typed, by its parameter's name."""
    parameters = {
        spelling.removeprefix("--"): parameter
        for parameter in context.command.params
        for spelling in parameter.opts
        if parameter.expose_value
    }
    typed = {}
    for key, value in table.items():
        parameter = parameters.get(key.replace("_", "-"))
        if parameter is None:
            raise StreamHMMError(f"{place}: {_unknown(key, list(parameters))}")
        if (name := str(parameter.name)) in typed:
            raise StreamHMMError(f"{place}: {key} is given twice, in two spellings")
        try:
            typed[name] = _as_typed(parameter, value, folder)
            parameter.type_cast_value(context, typed[name])
        except click.BadParameter as error:
            raise StreamHMMError(f"{place}: {key}: {error.message}") from None
    return typed


def _as_typed(parameter: click.Parameter, value: Any, folder: Path) -> str | list[str]:
    """As text, so that click checks it as it would a flag, and does not round a lag of 1.5."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        raise click.BadParameter("give a value, not a table")
    words = [str(item) for item in items]
    if isinstance(parameter.type, click.Path):
        words = [str(folder / Path(word).expanduser()) for word in words]
    elif parameter.name == "model":
        words = [_model_in(folder, word) for word in words]
    if parameter.multiple:
        return words
    if isinstance(value, list) and parameter.name != "only":
        raise click.BadParameter("give one value, not a list")
    return ",".join(words)


def _model_in(folder: Path, word: str) -> str:
    """A file or a folder beside the configuration, or else a bundled name."""
    path = folder / Path(word).expanduser()
    return str(path) if path.suffix or "/" in word or path.exists() else word


def _unknown(key: str, known: list[str]) -> str:
    if key == "password":
        return "keep the password out of this file: use password-file, or STREAMHMM_PASSWORD"
    close = difflib.get_close_matches(key.lower(), known, n=1)
    hint = f"did you mean {close[0]}?" if close else "the keys are the flags, with no [sections]"
    return f"there is no setting {key!r}: {hint}"


config_option = click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    envvar="STREAMHMM_CONFIG",
    is_eager=True,
    expose_value=False,
    callback=_use_config,
    help="A TOML file whose keys are these flags, `model` and [[route]].",
)
