"""What every command that reads logs shows: notices, progress and the count of rejections."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from streamhmm import jobs, readers
from streamhmm.base.wording import printable
from streamhmm.cli.interruption import interruptible
from streamhmm.cli.logs import logger
from streamhmm.cli.options import Group, capture_topics

if TYPE_CHECKING:
    from rich.progress import Progress

    from streamhmm.engine.configuration import Configuration
    from streamhmm.learning.baum_welch import EMProgress
    from streamhmm.readers import Reader

_SECONDS_BEFORE_PROGRESS = 0.5


def logs_from(files: tuple[str, ...], reading: Group, topics: Group) -> jobs.Logs:
    return jobs.Logs(files, readers.ReadOptions(**reading), capture_topics(**topics))


def open_reader(files: Iterable[str], reading: Group, chosen: Configuration) -> Reader:
    timed = any(model.timing.every or model.timing.hold for model in chosen.models)
    options = readers.ReadOptions(**reading, timed=timed)
    return readers.Reader(files, options, chosen.observed, notify=TERMINAL.notice)


def warn_of_rejected(count: int) -> None:
    if count:
        logger().warning("some input was rejected", rejected=count)


def finish(rejected: int, interrupted: bool = False) -> None:
    """Ends a command with the status that its job's outcome calls for."""
    warn_of_rejected(rejected)
    if interrupted:
        raise KeyboardInterrupt
    if rejected:
        sys.exit(1)


@contextlib.contextmanager
def show_progress(reader: Reader, wanted: bool = True) -> Iterator[None]:
    """A bar on a terminal, once reading files has taken long enough to be noticed."""
    if not (wanted and sys.stderr.isatty()):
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


def _bar() -> Progress:
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)


def _draw_progress(reader: Reader, done: threading.Event) -> None:
    if done.wait(_SECONDS_BEFORE_PROGRESS) or reader.source is None or reader.source.live:
        return
    total = sum(os.path.getsize(path) for path in reader.paths if os.path.isfile(path))
    with _bar() as progress:
        task = progress.add_task("Reading", total=total or reader.source.size)
        while not done.wait(0.1):
            progress.update(task, completed=reader.bytes_before + reader.source.position)


class Terminal(jobs.Listener):
    """Logs to standard error, and draws bars there if it is a terminal."""

    reading = staticmethod(show_progress)
    interruptible = staticmethod(interruptible)

    def __init__(self) -> None:
        self._subject: dict[str, object] = {}

    def notice(self, message: str) -> None:
        logger().info(printable(message), **self._subject)

    def warning(self, message: str, **details: object) -> None:
        logger().warning(printable(message), **self._subject | details)

    @contextlib.contextmanager
    def concerning(self, stream: str) -> Iterator[None]:
        self._subject = {"stream": stream}
        try:
            yield
        finally:
            self._subject = {}

    @contextlib.contextmanager
    def fitting(self) -> Iterator[Callable[[EMProgress], None] | None]:
        if not sys.stderr.isatty():
            yield None
            return
        with _bar() as bar:
            task = bar.add_task("Training", total=None)

            def show(em: EMProgress) -> None:
                text = f"{em.n_states} states, iteration {em.iteration}: {em.objective:,.2f}"
                bar.update(task, description=text, total=1, completed=em.done)

            yield show


TERMINAL = Terminal()
