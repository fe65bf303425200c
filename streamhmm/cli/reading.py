"""What every command that reads observations shows: notices, progress and rejections."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.cli.logs import logger
from streamhmm.cli.options import Group
from streamhmm.cli.writers import place, printable
from streamhmm.engine import Batch
from streamhmm.model import Alphabet, Emission
from streamhmm.readers import InputError, Reader, ReadOptions

#: A file is wrong throughout if it has this many rejections, and they are nine in ten of its
#: observations, by its end or at any point after its first thousand.
_LEAST_TO_GIVE_UP = 100
_LEAST_SEEN = 1_000
_MOST_LOGGED = 100
_SECONDS_BEFORE_PROGRESS = 0.5


class WrongThroughoutError(InputError):
    """Nearly all of a file is rejected, most likely for one reason."""


def open_reader(
    files: Iterable[str],
    reading: Group,
    emission: Emission | Alphabet | None = None,
    *,
    numeric: bool = False,
    rivals: Sequence[Emission | Alphabet] = (),
) -> Reader:
    def notify(message: str) -> None:
        logger().info(printable(message))

    options = ReadOptions(**reading)
    return Reader(files, options, emission, numeric=numeric, rivals=rivals, notify=notify)


@contextlib.contextmanager
def show_progress(reader: Reader | None, wanted: bool = True) -> Iterator[None]:
    """A bar on a terminal, once reading files has taken long enough to be noticed."""
    if not (reader and wanted and sys.stderr.isatty()):
        yield
        return
    done = threading.Event()
    drawer = threading.Thread(target=_draw_progress, args=(reader, done), daemon=True)
    drawer.start()
    try:
        yield
    finally:
        done.set()
        drawer.join()


def _draw_progress(reader: Reader, done: threading.Event) -> None:
    if done.wait(_SECONDS_BEFORE_PROGRESS) or reader.source is None or reader.source.live:
        return
    from rich.console import Console
    from rich.progress import Progress

    total = sum(os.path.getsize(path) for path in reader.paths if os.path.isfile(path))
    console = Console(stderr=True)
    with Progress(console=console, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("Reading", total=total or reader.source.size)
        while not done.wait(0.1):
            progress.update(task, completed=reader.bytes_before + reader.source.position)


class Rejections:
    """Counts rejected input, and logs it unless its error records are `visible` anyway."""

    def __init__(self, reader: Reader | None = None, visible: bool = False) -> None:
        self.count = 0
        self._reader = reader
        self._unlogged: list[dict[str, Any]] = []
        self._to_log = 0 if visible else _MOST_LOGGED
        self._source: object = None
        self._first_in_source: dict[str, Any] = {}
        self._rejected_in_source = self._accepted = self._accepted_before_source = 0

    def add(self, file: str | None, line: int | None, input: str, reason: str) -> None:
        self._follow_source()
        rejection = {"file": file, "line": line, "input": input, "reason": reason}
        if not self._rejected_in_source:
            self._first_in_source = rejection
        if self.count < self._to_log:
            self._unlogged.append(rejection)
        self.count += 1
        self._rejected_in_source += 1

    def add_rows(self, rows: Batch, reasons: Mapping[int, str]) -> list[int]:
        """Adds the reader's own rejections and these, and returns the rows of both."""
        merged = {**reasons, **{row: each.reason for row, each in rows.rejected.items()}}
        for row in (positions := sorted(merged)):
            line = None if rows.lines is None else int(rows.lines[row])
            self.add(rows.file, line, rows.content(row), merged[row])
        return positions

    def check(self, accepted: int) -> None:
        """Call after each batch with the total so far. Stops a file that is wrong throughout."""
        self._follow_source()
        self._accepted = accepted
        source = self._reader.source if self._reader else None
        rejected = self._rejected_in_source
        seen = rejected + accepted - self._accepted_before_source
        hopeless = rejected >= max(_LEAST_TO_GIVE_UP, 0.9 * seen)
        stoppable = source is not None and not (source.live or source.verbatim)
        if source and stoppable and hopeless and (seen >= _LEAST_SEEN or source.exhausted):
            first = self._first_in_source
            raise WrongThroughoutError(
                printable(
                    f"{source.name}: stopped, because {rejected:,} of the first {seen:,} "
                    f"observations were rejected. The first, at {place(None, first['line'])}, "
                    f"was {first['input']!r}: {first['reason']}"
                )
            )
        self._log()

    def finish(self) -> None:
        """Ends the command with status 1 if anything was rejected."""
        if self.summarise():
            sys.exit(1)

    def summarise(self) -> int:
        self._log()
        if self.count:
            logger().warning("some input was rejected", rejected=self.count)
        return self.count

    def _follow_source(self) -> None:
        if self._reader and self._reader.source is not self._source:
            self._source = self._reader.source
            self._rejected_in_source, self._accepted_before_source = 0, self._accepted

    def _log(self) -> None:
        for rejection in self._unlogged:
            details = {key: value for key, value in rejection.items() if value is not None}
            logger().warning("rejected", **details)
        self._unlogged.clear()


def encoded(
    reader: Reader, emission: Emission | Alphabet, rejections: Rejections
) -> Iterator[tuple[Batch, NDArray[Any], NDArray[np.bool_]]]:
    """Each batch, its values encoded, and which of them were not rejected."""
    accepted = 0
    for rows in reader:
        codes, reasons = emission.encode_leniently(rows.values)
        kept = np.ones(len(rows), np.bool_)
        kept[rejections.add_rows(rows, reasons)] = False
        accepted += int(kept.sum())
        rejections.check(accepted)
        yield rows, codes, kept
