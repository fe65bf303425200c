"""Where a command writes: checked before the work begins, and never over its own input."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from streamhmm.base.errors import StreamHMMError

Name = str | os.PathLike[str]


def refuse_overwriting(out: Name | None, *inputs: Name | None) -> None:
    """Raises if the file `out` is one of these logs or models, under any name.

    A folder stands for the files in it, and `-` for a file that standard input was redirected from.
    """
    if out is None or out == "-" or not os.path.isfile(out):
        return
    target = os.stat(out)
    for name in filter(None, inputs):
        if any(os.path.samestat(target, each) for each in _files_behind(name)):
            read = "standard input" if name == "-" else os.fspath(name)
            raise StreamHMMError(
                f"{os.fspath(out)} would be overwritten, and this command reads it as {read}: "
                "write to another file"
            )


def _files_behind(name: Name) -> Iterator[os.stat_result]:
    from streamhmm.model.loading import model_path

    if name == "-":
        with contextlib.suppress(OSError, ValueError):  # Standard input may have no descriptor.
            yield os.fstat(sys.stdin.fileno())
        return
    path = Path(name)
    files = path.iterdir() if path.is_dir() else (path, model_path(name))
    yield from (file.stat() for file in files if file.is_file())


def require_model_destination(out: str, folder: bool) -> None:
    """Raises unless `out` can take one model, or a `folder` of them."""
    path, fault = Path(out), None
    is_model_file = path.suffix.lower() in (".toml", ".json") and not path.is_dir()
    home = path if path.is_dir() else path.resolve().parent
    if folder and (out == "-" or is_model_file or path.is_file()):
        fault = "there is a file for each stream, so name a folder"
    elif out != "-" and not (folder or is_model_file):
        fault = "a model file's name must end in .toml or .json"
    elif out != "-" and not os.access(home, os.W_OK):
        fault = f"the folder {home} does not exist or cannot be written to"
    if fault:
        raise click.BadParameter(fault, param_hint="--out")


def save_model(model: Any, out: str) -> None:
    if out != "-":
        model.save(out)
        return
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.toml"))
        click.echo(path.read_bytes(), nl=False)
