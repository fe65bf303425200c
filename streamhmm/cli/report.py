"""`streamhmm report`."""

import contextlib
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamhmm import readers
from streamhmm.base.errors import StreamHMMError
from streamhmm.cli import options
from streamhmm.cli.destinations import refuse_overwriting
from streamhmm.cli.logs import logger
from streamhmm.cli.options import FILE, Option
from streamhmm.cli.replaying import logs_argument, open_replay

if TYPE_CHECKING:
    from streamhmm.model import Emission
    from streamhmm.recording.replay import Item, Replay

_USUAL_LABEL_COLUMNS = ("state", "label")


@click.command("report")
@click.argument("model")
@logs_argument
@Option(
    "-o --out",
    "FILE",
    "[default: report.html from a terminal, otherwise standard output]",
    type=FILE,
)
@Option("--stream streams", "NAME", "Draw only it. Repeatable.", multiple=True)
@options.topic_options
@options.decoder_options
@options.model_options
@options.labelled_reader_options
def command(
    model: str, logs: tuple[str, ...], out: str | None, streams: tuple[str, ...], **groups: Any
) -> None:
    """Draw the timelines of a log, as one HTML file that needs nothing else.

    It reads whatever `replay` reads. If a column called `state` or `label`, or --label-column,
    holds the true states, it adds those and the accuracy at each lag.

    \b
        streamhmm report casino rolls.csv -o rolls.html
    """
    from streamhmm.cli.driving import drive
    from streamhmm.view.report import Report

    out = out or ("report.html" if sys.stdout.isatty() else "-")
    refuse_overwriting(out, model, *logs or ["-"])
    if not Path(out).parent.is_dir():
        raise StreamHMMError(f"there is no folder {Path(out).parent}")
    fleet, replay, reader = open_replay(model, logs, groups, afresh=True)
    if reader.options.label_column is None:
        _find_labels(reader, fleet.configuration.observed)
    report = Report(reader.options.label_column is not None, streams)
    rejected = drive(fleet, _ended_at_breaks(replay), report, reader)
    if missing := report.missing_streams():
        raise StreamHMMError(f"the log has no observations of the stream {missing[0]!r}")

    names = [click.format_filename(path, shorten=True) for path in (*reader.paths[:1], model)]
    more = f" and {len(logs) - 1} more" if len(logs) > 1 else ""
    subject = f"{'standard input' if names[0] == '-' else names[0]}{more}, decoded with {names[1]}"
    page = report.html(subject, fleet)
    with click.open_file(out, "wb") as file:
        file.write(page)
    if out != "-":
        logger().info("wrote the report", file=out, observations=report.observations)
    if rejected:
        sys.exit(1)


def _find_labels(reader: "readers.Reader", emission: "Emission") -> None:
    """Takes a column for the labels if every log has it, and it is not used otherwise."""

    def has_labels(path: str, labelled: "readers.ReadOptions") -> bool:
        if os.path.isfile(path):
            with contextlib.suppress(readers.InputError, StopIteration):
                rows = next(iter(readers.Reader([path], labelled, emission)))
                labels = enumerate(rows.labels or ())
                return any(each is not None for at, each in labels if at not in rows.rejected)
        return False

    used = {column.lower() for column in (*reader.options.named, *(emission.features or ()))}
    for name in _USUAL_LABEL_COLUMNS:
        labelled = replace(reader.options, label_column=name)
        if name not in used and all(has_labels(path, labelled) for path in reader.paths):
            reader.options = labelled
            return


def _ended_at_breaks(replay: "Replay") -> Iterator["Item"]:
    from streamhmm.engine import Batch
    from streamhmm.engine.events import Flush

    for item in replay:
        if not isinstance(item, Batch) or not item.breaks:
            yield item
            continue
        for start, stop in zip([0, *item.breaks], [*item.breaks, None], strict=True):
            yield item.take(range(len(item))[start:stop])
            if stop is not None:
                yield Flush(0.0, None)
