"""Keeps a command's output off its own input."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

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
