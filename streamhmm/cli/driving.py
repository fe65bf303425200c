"""The loop that `decode` and `replay` share: input to the engine, and its records to a writer."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import TypeVar

from streamhmm.cli.options import Group
from streamhmm.cli.reading import Rejections, WrongThroughoutError, show_progress
from streamhmm.cli.writers import CsvWriter, JsonLinesWriter, TableWriter, Writer
from streamhmm.engine import RECORD_TYPES, Batch, Engine, Options, Records
from streamhmm.model import HMM
from streamhmm.readers import InputError, Reader, ReadOptions

Step = Batch | Callable[[Engine], Iterable[Records]]
Item = TypeVar("Item")


def engine_options(
    decoding: Group, output: Group, reading: Group | None = None, offline: bool = False
) -> Options:
    """`reading` is for payloads that reach the engine without passing through the reader."""
    read = ReadOptions(**reading or {})
    only = tuple(kind for kind in RECORD_TYPES if kind in output["only"])
    return Options(**decoding, offline=offline, only=only, missing=read.missing, fields=read.fields)


def output_style(style: str | None) -> str:
    return style or ("table" if sys.stdout.isatty() else "jsonl")


def open_writer(model: HMM, only: frozenset[str], style: str | None) -> Writer:
    match output_style(style):
        case "csv":
            return CsvWriter(sys.stdout.buffer, model, only)
        case "table":
            return TableWriter(sys.stdout.buffer)
    return JsonLinesWriter(sys.stdout.buffer)


def drive(
    engine: Engine,
    steps: Iterable[Step],
    writer: Writer,
    reader: Reader | None = None,
    flush: bool = True,
) -> None:
    """Writes each step's records before asking for the next, and ends with the exit status.

    However the input stops, the pending decisions are committed if `flush` is set, but only its
    end ends the sequences.
    """
    visible = isinstance(writer, JsonLinesWriter | CsvWriter | TableWriter)
    rejections = Rejections(reader, visible and "error" in engine.options.only)
    accepted = 0

    def write(results: Iterable[Records], checked: bool = True) -> None:
        nonlocal accepted
        for records in results:
            for event in records.events:
                if event["type"] == "error":
                    place = event.get("file"), event.get("line")
                    rejections.add(*place, event["input"], event["reason"])
            accepted += records.observations
            if checked:
                rejections.check(accepted)
            writer.write(records)

    stop: BaseException | None = None
    # Records scrolling past on the same terminal show the progress well enough.
    with Interruption() as interruption, show_progress(reader, not sys.stdout.isatty()):
        try:
            for step in interruption.between(steps):
                write(engine.feed(step) if isinstance(step, Batch) else step(engine))
        except (KeyboardInterrupt, InputError) as error:
            stop = error
        # A file that is wrong throughout is left in mid-batch, with records unwritten.
        if flush and not isinstance(stop, WrongThroughoutError):
            write(engine.flush(ended=stop is None), checked=False)
        writer.close()
    if isinstance(stop, KeyboardInterrupt):
        rejections.summarise()
    if stop is not None:
        raise stop
    rejections.finish()


class Interruption:
    """Lets Ctrl-C and SIGTERM in only between steps, so that none is left half done.

    A second one gets in at once, in case the first found the output blocked.
    """

    def __init__(self) -> None:
        self._waiting = self._requested = False
        self._restore = contextlib.ExitStack()

    def __enter__(self) -> "Interruption":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._restore.callback(signal.signal, number, signal.signal(number, self._handle))
        return self

    def __exit__(self, *_: object) -> None:
        self._restore.close()

    def between(self, items: Iterable[Item]) -> Iterator[Item]:
        """The items, and then `KeyboardInterrupt` if a signal came."""
        iterator = iter(items)
        while True:
            try:
                self._waiting = True
                if self._requested:
                    raise KeyboardInterrupt
                item = next(iterator)
            except StopIteration:
                return
            finally:
                self._waiting = False
            yield item

    def _handle(self, number: int, frame: FrameType | None) -> None:
        again, self._requested = self._requested, True
        if self._waiting:
            raise KeyboardInterrupt
        if again:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
