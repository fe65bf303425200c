"""`streamhmm replay`."""

import contextlib
import functools
import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from streamhmm import readers
from streamhmm.base.wording import printable
from streamhmm.cli import options
from streamhmm.cli.broker_options import broker_options
from streamhmm.cli.options import Option
from streamhmm.cli.replaying import afresh_option, logs_argument, no_flush_option, open_replay

if TYPE_CHECKING:
    from streamhmm.cli.writers import Writer
    from streamhmm.daemon.mqtt.connection import Connection


@click.command("replay")
@click.argument("model")
@logs_argument
@no_flush_option
@Option(
    "--speed",
    "TIMES",
    "Keep to this multiple of the logged pace.  [default: full speed]",
    type=click.FloatRange(min=0, min_open=True),
)
@Option(
    "--expect",
    "FILE",
    "Compare with these saved records instead, and show the first difference.",
    type=click.Path(exists=True, dir_okay=False),
)
@afresh_option
@options.topic_options
@options.decoder_options
@options.model_options
@options.reader_options
@options.only_option
@options.style_option
@broker_options("Publish the records to this broker instead:")
def command(
    model: str,
    logs: tuple[str, ...],
    no_flush: bool,
    speed: float | None,
    expect: str | None,
    afresh: bool,
    style: str | None,
    connection: "Connection | None",
    **groups: Any,
) -> None:
    """Run logs through the daemon's engine again.

    A LOG is a recording from `serve --record`, a capture from `mosquitto_sub -v` or `-F %j`, or
    anything that `decode` reads. MODEL may be a folder, or `recorded` for those in the recording.

    \b
        streamhmm replay recorded night*.jsonl --no-flush
        streamhmm replay casino rolls.csv --expect saved.jsonl
    """
    if sum(choice is not None for choice in (expect, connection, style)) > 1:
        raise click.UsageError("give only one of --expect, --broker and --output")
    if speed is not None and math.isnan(speed):
        raise click.BadParameter("it must be a number", param_hint="--speed")

    from streamhmm.cli.driving import drive, open_writer
    from streamhmm.recording.pace import Pace

    fleet, replay, reader = open_replay(model, logs, groups, afresh)
    logged = click.get_current_context().with_resource(contextlib.closing(iter(replay)))
    items = logged if speed is None else Pace(speed).release(logged, fleet)
    run = functools.partial(drive, fleet, items, reader=reader, flush=not no_flush)
    if expect is not None:
        failed = not _is_as_expected(run, expect, fleet.configuration.only, reader.options.encoding)
    elif connection is not None:
        from streamhmm.daemon.mqtt.publisher import Publisher

        failed = run(Publisher(connection, groups["topics"]["name"])) > 0
    else:
        failed = run(open_writer(fleet, style)) > 0
    if failed:
        sys.exit(1)


def _is_as_expected(
    run: "Callable[[Writer], int]", path: str, types: tuple[str, ...], encoding: str
) -> bool:
    from streamhmm.recording.expect import Comparison, Difference

    with readers.Source(path, encoding) as source:
        comparison = Comparison(source, types)
        try:
            run(comparison)  # Rejected input is no failure: its records are compared too.
            comparison.finish()
        except Difference as difference:
            click.echo("\n".join(map(printable, str(difference).split("\n"))))
            return False
    click.echo(f"All {comparison.compared:,} records are as expected.")
    return True
