"""`--config`: a TOML file whose keys are a command's flags, and which gives their defaults."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

import click

from streamhmm.base.errors import StreamHMMError


def _use_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise StreamHMMError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise StreamHMMError(f"{path} is not valid TOML: {error}") from None
    parameters = {
        spelling.removeprefix("--"): parameter
        for parameter in context.command.params
        for spelling in parameter.opts
        if parameter.expose_value
    }
    context.default_map = {}
    for key, value in document.items():
        parameter = parameters.get(key.replace("_", "-"))
        if parameter is None:
            raise StreamHMMError(f"{path}: {_unknown(key, list(parameters))}")
        if parameter.name in context.default_map:
            raise StreamHMMError(f"{path}: {key} is given twice, in two spellings")
        try:
            default = _as_typed(parameter, value, path.parent)
            parameter.type_cast_value(context, default)
        except click.BadParameter as error:
            raise StreamHMMError(f"{path}: {key}: {error.message}") from None
        context.default_map[str(parameter.name)] = default


def _as_typed(parameter: click.Parameter, value: Any, folder: Path) -> str | list[str]:
    """As text, so that click checks it as it would a flag, and does not round a lag of 1.5."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        raise click.BadParameter("give a value, not a table")
    words = [str(item) for item in items]
    if isinstance(parameter.type, click.Path):
        words = [str(folder / Path(word).expanduser()) for word in words]
    elif parameter.name == "model":  # A bundled name, or else a file.
        words = [str(folder / Path(w).expanduser()) if Path(w).suffix else w for w in words]
    if parameter.multiple:
        return words
    if isinstance(value, list) and parameter.name != "only":
        raise click.BadParameter("give one value, not a list")
    return ",".join(words)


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
    help="A TOML file whose keys are these flags, and `model`.",
)
