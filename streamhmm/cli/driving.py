"""The loop that `decode`, `replay` and `report` share: input to an engine, records to a writer."""

import sys
from collections.abc import Callable, Iterable, Iterator

from streamhmm.base.errors import StreamHMMError
from streamhmm.cli.interruption import interruptible
from streamhmm.cli.options import output_style
from streamhmm.cli.reading import TERMINAL, show_progress, warn_of_rejected
from streamhmm.cli.writers import CSV_COLUMNS, CsvWriter, JsonLinesWriter, TableWriter, Writer
from streamhmm.engine import Batch, Engine, Records
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.rejections import Rejections, WrongThroughoutError
from streamhmm.readers import InputError, Reader
from streamhmm.recording.replay import Item, apply
from streamhmm.recording.wrapping import names_the_wrapping, wrapping_of

#: An item of a log, or a function that feeds the engine itself.
Work = Item | Callable[[Engine], Iterable[Records]]


def ordinary_logs(reader: Reader) -> Iterator[Batch]:
    """The reader's batches. A recording or a capture would only be rejected line by line."""
    for source in reader.sources():
        if not names_the_wrapping(reader.options) and (wrapping := wrapping_of(reader, source)):
            raise InputError(
                f"{source.name} is {wrapping.value}: run `streamhmm replay` in place of `decode`, "
                "or give --format if it is an ordinary log"
            )
        yield from reader.rows(source)


def open_writer(engine: Engine, style: str | None) -> Writer:
    only = engine.options.only
    if not CSV_COLUMNS.keys() & only:
        raise StreamHMMError(f"{only[0]} records go only to a broker: try --only decision")
    style, out = output_style(style), sys.stdout.buffer
    if style == "csv":
        return CsvWriter(out, engine.model, only)
    return TableWriter(out) if style == "table" else JsonLinesWriter(out)


def drive(
    engine: Engine, work: Iterable[Work], writer: Writer, reader: Reader, flush: bool = True
) -> int:
    """Writes each item's records before asking for the next, and returns how many were rejected.

    However the input stops, the pending decisions are committed if `flush` is set, but only its
    end ends the sequences.
    """
    visible = isinstance(writer, JsonLinesWriter | CsvWriter | TableWriter)
    shows_errors = visible and "error" in engine.options.only
    rejections = Rejections(reader, Listener() if shows_errors else TERMINAL)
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
    with interruptible(work) as items, show_progress(reader, not sys.stdout.isatty()):
        try:
            for item in items:
                write(item(engine) if callable(item) else apply(engine, item))
        except (KeyboardInterrupt, InputError) as error:
            stop = error
        # A file that is wrong throughout is left in mid-batch, with records unwritten.
        if flush and not isinstance(stop, WrongThroughoutError):
            write(engine.flush(ended=stop is None), checked=False)
        writer.close()
    if not isinstance(stop, InputError):
        warn_of_rejected(rejections.report())
    if stop is not None:
        raise stop
    return rejections.count
