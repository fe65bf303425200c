"""`streamhmm decode`."""

import sys

import click

from streamhmm.cli import options
from streamhmm.cli.options import Group, Option
from streamhmm.cli.reading import TERMINAL, open_reader


@click.command("decode")
@click.argument("model")
@options.files_argument
@options.decoder_options
@Option("--offline", None, "Decide only at the end, from the best whole path.")
@options.model_options
@options.reader_options
@options.only_option
@options.style_option
def command(
    model: str,
    files: tuple[str, ...],
    decoding: Group,
    offline: bool,
    overrides: Group,
    reading: Group,
    only: tuple[str, ...] | None,
    style: str | None,
) -> None:
    """Decode observations as they arrive, from standard input or from files read as one log.

    Each observation gives a posterior at once, and a decision --lag observations later. The end
    of the input, or Ctrl-C, commits the decisions that are still pending. MODEL may be a folder,
    in which NAME.toml serves the stream NAME, and default.toml the rest.

    \b
        echo 1 6 6 6 | streamhmm decode casino
        streamhmm decode casino rolls.csv --column roll --only decision,alert
    """
    from streamhmm.cli.driving import drive, open_writer, ordinary_logs
    from streamhmm.cli.ticking import with_ticks
    from streamhmm.engine.configuration import Configuration
    from streamhmm.engine.fleet import Fleet
    from streamhmm.jobs.spacing import noticing_uneven_times

    chosen = options.engine_options(decoding, reading, only, offline=offline)
    fleet = Fleet(Configuration.of(options.load_models(model, overrides), chosen))
    reader = open_reader(files, reading, fleet.configuration)
    batches = ordinary_logs(reader)
    if not any(each.timing.every for each in fleet.configuration.models):
        batches = noticing_uneven_times(batches, reader.options, TERMINAL.notice)
    if drive(fleet, with_ticks(batches, fleet, reader), open_writer(fleet, style), reader):
        sys.exit(1)
