"""`streamhmm decode`."""

import sys

import click

from streamhmm import engine
from streamhmm.cli import options
from streamhmm.cli.options import Group, Option
from streamhmm.cli.reading import open_reader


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
    of the input, or Ctrl-C, commits the decisions that are still pending.

    \b
        echo 1 6 6 6 | streamhmm decode casino
        streamhmm decode casino rolls.csv --column roll --only decision,alert
    """
    from streamhmm.cli.driving import drive, open_writer, ordinary_logs

    hmm = options.load_model(model, overrides)
    decoder = engine.Engine(hmm, options.engine_options(decoding, reading, only, offline=offline))
    reader = open_reader(files, reading, hmm.observed)
    if drive(decoder, ordinary_logs(reader), open_writer(decoder, style), reader):
        sys.exit(1)
