"""`streamhmm report`."""

import functools
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamhmm import readers
from streamhmm.base.errors import StreamHMMError
from streamhmm.cli.logs import logger
from streamhmm.cli.options import (
    Group,
    alert_options,
    decoder_options,
    labelled_reader_options,
    topic_options,
)
from streamhmm.cli.replaying import logs_argument, open_replay

if TYPE_CHECKING:
    from streamhmm.cli.driving import Work
    from streamhmm.model import Emission
    from streamhmm.recording.replay import Replay
    from streamhmm.view.report import Report

_USUAL_LABEL_COLUMNS = ("state", "label")


@click.command("report")
@click.argument("model")
@logs_argument
@click.option(
    "-o",
    "--out",
    type=click.Path(dir_okay=False, allow_dash=True),
    metavar="FILE",
    help="[default: report.html from a terminal, otherwise standard output]",
)
@click.option(
    "--stream", "streams", metavar="NAME", multiple=True, help="Draw only it. Repeatable."
)
@topic_options
@decoder_options
@alert_options
@labelled_reader_options
def command(
    model: str,
    logs: tuple[str, ...],
    out: str | None,
    streams: tuple[str, ...],
    topics: Group,
    decoding: Group,
    alerting: Group,
    reading: Group,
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
    if os.path.exists(out) and any(os.path.exists(log) and Path(log).samefile(out) for log in logs):
        raise StreamHMMError(f"{out} is a log, and the report would overwrite it")
    if not Path(out).parent.is_dir():
        raise StreamHMMError(f"there is no folder {Path(out).parent}")
    engine, replay, reader = open_replay(model, logs, decoding, alerting, reading, topics, True)
    if reader.options.label_column is None:
        _find_labels(reader, engine.model.emission)
    report = Report(engine.model, reader.options.label_column is not None, streams)
    rejected = drive(engine, _work(replay, report), report, reader)
    if missing := report.missing_streams():
        raise StreamHMMError(f"the log has no observations of the stream {missing[0]!r}")

    names = [click.format_filename(path, shorten=True) for path in (*reader.paths[:1], model)]
    more = f" and {len(logs) - 1} more" if len(logs) > 1 else ""
    subject = f"{'standard input' if names[0] == '-' else names[0]}{more}, decoded with {names[1]}"
    page = report.html(subject, engine)
    with click.open_file(out, "wb") as file:
        file.write(page)
    if out != "-":
        logger().info("wrote the report", file=out, observations=report.observations)
    if rejected:
        sys.exit(1)


def _find_labels(reader: "readers.Reader", emission: "Emission") -> None:
    """Takes a column for the labels if every log has it, and it is not used otherwise."""

    def has_labels(path: str, options: "readers.ReadOptions") -> bool:
        try:
            rows = next(iter(readers.Reader([path], options, emission)), None)
        except readers.InputError:
            return False
        if rows is None or rows.labels is None:
            return False
        return any(
            each is not None for at, each in enumerate(rows.labels) if at not in rows.rejected
        )

    used = {column.lower() for column in (*reader.options.named, *(emission.features or ()))}
    for name in _USUAL_LABEL_COLUMNS:
        options = replace(reader.options, label_column=name)
        paths = reader.paths
        if name not in used and all(os.path.isfile(p) and has_labels(p, options) for p in paths):
            reader.options = options
            return


def _work(replay: "Replay", report: "Report") -> Iterator["Work"]:
    from streamhmm.engine import Batch, Engine

    for item in replay:
        if not isinstance(item, Batch):
            yield item
            continue
        for start, stop in zip([0, *item.breaks], [*item.breaks, None], strict=True):
            rows = item.take(range(len(item))[start:stop]) if item.breaks else item
            yield functools.partial(report.feed, batch=rows)
            if stop is not None:
                yield Engine.flush
