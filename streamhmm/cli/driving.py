"""The loop that `decode`, `replay` and `report` share: input to an engine, records to a writer."""

import sys
from collections.abc import Iterable, Iterator

from streamhmm.base.errors import StreamHMMError
from streamhmm.cli.interruption import interruptible
from streamhmm.cli.options import output_style
from streamhmm.cli.reading import TERMINAL, show_progress, warn_of_rejected
from streamhmm.cli.writers import CSV_COLUMNS, CsvWriter, JsonLinesWriter, TableWriter, Writer
from streamhmm.engine import Batch, Records
from streamhmm.engine.fleet import Fleet
from streamhmm.jobs.rejections import Rejections, WrongThroughoutError
from streamhmm.readers import InputError, Reader
from streamhmm.recording.replay import Item, apply
from streamhmm.recording.wrapping import names_the_wrapping, wrapping_of


def ordinary_logs(reader: Reader) -> Iterator[Batch]:
    """The reader's batches. A recording or a capture would only be rejected line by line."""
    for source in reader.sources():
        if not names_the_wrapping(reader.options) and (wrapping := wrapping_of(reader, source)):
            raise InputError(
                f"{source.name} is {wrapping.value}: run `streamhmm replay` in place of `decode`, "
                "or give --format if it is an ordinary log"
            )
        yield from reader.rows(source)


def open_writer(fleet: Fleet, style: str | None) -> Writer:
    only = fleet.configuration.only
    if not CSV_COLUMNS.keys() & only:
        raise StreamHMMError(f"{only[0]} records go only to a broker: try --only decision")
    style, out = output_style(style), sys.stdout.buffer
    kept = [name for route in fleet.configuration.routes for name in route.options.fields.keep]
    if style == "csv":
        return CsvWriter(out, fleet.configuration.models, only, kept)
    return TableWriter(out, list(dict.fromkeys(kept))) if style == "table" else JsonLinesWriter(out)


def drive(
    fleet: Fleet, work: Iterable[Item], writer: Writer, reader: Reader, flush: bool = True
) -> int:
    """Writes each item's records before asking for the next, and returns how many were rejected.

    However the input stops, the pending decisions are committed if `flush` is set, but only its
    end ends the sequences.
    """
    visible = isinstance(writer, JsonLinesWriter | CsvWriter | TableWriter)
    shows_errors = visible and "error" in fleet.configuration.only
    rejections = Rejections(reader, TERMINAL, listed=not shows_errors)

    def write(results: Iterable[Records], checked: bool = True) -> None:
        for records in results:
            for event in records.events:
                if event["type"] == "error":
                    place = event.get("file"), event.get("line")
                    rejections.add(*place, event["input"], event["reason"])
            rejections.accepted += records.observations
            rejections.counts.update(records.counts)
            if checked:
                rejections.check()
            writer.write(records)

    stop: BaseException | None = None
    # Records scrolling past on the same terminal show the progress well enough.
    with interruptible(work) as items, show_progress(reader, not sys.stdout.isatty()):
        try:
            for item in items:
                write(apply(fleet, item))
        except (KeyboardInterrupt, InputError) as error:
            stop = error
        # A file that is wrong throughout is left in mid-batch, with records unwritten.
        if flush and not isinstance(stop, WrongThroughoutError):
            write(fleet.flush(ended=stop is None), checked=False)
        writer.close()
    if stop is None:
        rejections.passed_over = fleet.passed_over
        rejections.require_readings()
    if not isinstance(stop, WrongThroughoutError):
        warn_of_rejected(rejections.report())
    if stop is not None:
        raise stop
    return rejections.count
