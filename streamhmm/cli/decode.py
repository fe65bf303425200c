"""`streamhmm decode`."""

import click

from streamhmm.cli.options import (
    Group,
    alert_options,
    decoder_options,
    files_argument,
    load_model,
    output_options,
    reader_options,
)


@click.command("decode")
@click.argument("model")
@files_argument
@decoder_options
@click.option("--offline", is_flag=True, help="Decide only at the end, from the best whole path.")
@alert_options
@reader_options
@output_options
def command(
    model: str,
    files: tuple[str, ...],
    decoding: Group,
    offline: bool,
    alerting: Group,
    reading: Group,
    output: Group,
) -> None:
    """Decode observations as they arrive, from standard input or from files read as one log.

    Each observation gives a posterior at once, and a decision --lag observations later. The end
    of the input, or Ctrl-C, commits the decisions that are still pending.

    \b
        echo 1 6 6 6 | streamhmm decode casino
        streamhmm decode casino rolls.csv --column roll --only decision,alert
    """
    from streamhmm.cli.driving import drive, engine_options, open_writer
    from streamhmm.cli.reading import open_reader
    from streamhmm.engine import Engine

    hmm = load_model(model, alerting)
    engine = Engine(hmm, engine_options(decoding, output, offline=offline))
    reader = open_reader(files, reading, hmm.emission)
    drive(engine, reader, open_writer(hmm, **output), reader)
