"""`streamhmm score`."""

import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import click

from streamhmm.base.errors import ModelError
from streamhmm.cli import logs
from streamhmm.cli.options import (
    Group,
    alert_options,
    files_argument,
    reader_options,
    style_option,
    with_alert,
)

_CSV_COLUMNS = "stream observations model log_likelihood probability verdict alerts reason"


@click.command("score")
@click.argument("model")
@files_argument
@click.option("--against", metavar="MODEL", multiple=True, help="A rival model. Repeatable.")
@alert_options
@reader_options
@style_option
def command(
    model: str,
    files: tuple[str, ...],
    against: tuple[str, ...],
    alerting: Group,
    reading: Group,
    output: Group,
) -> None:
    """Give each stream's log-likelihood under an HMM or a Markov chain.

    A model with an [alert] section adds its verdict on the stream. With --against, the models are
    ranked by their posterior probabilities.

    \b
        echo 1534662666366664666656464646662 | streamhmm score casino --chars
        streamhmm score island.toml genes.fasta --against ocean.toml
    """
    from streamhmm.cli.driving import Interruption, output_style
    from streamhmm.cli.reading import Rejections, open_reader, show_progress
    from streamhmm.engine import Sequencer
    from streamhmm.jobs.scoring import Scoreboard
    from streamhmm.model import HMM, load

    logs.announce_compiling()
    first = load(model)
    if isinstance(first, HMM):
        first = with_alert(first, **alerting)
    elif alerting["baseline"] is not None or alerting["false_alarm_every"] is not None:
        raise ModelError(f"{model} is a Markov chain, and only an HMM can raise alerts")
    board = Scoreboard([(model, first), *((name, load(name)) for name in against)])
    reader = open_reader(files, reading, board.encoders[0], rivals=board.encoders[1:])
    rejections, sequencer, ended = Rejections(reader), Sequencer(), True
    with Interruption() as interruption, show_progress(reader):
        try:
            for rows in interruption.between(reader):
                for step in sequencer.feed(rows):
                    if isinstance(step, str):
                        board.restart(step)
                    else:
                        board.feed(step, rejections)
                rejections.check(board.observations)
        except KeyboardInterrupt:
            ended = False
    _write(board.results(ended), model, output_style(output["style"]))
    if not ended:
        rejections.summarise()
        raise KeyboardInterrupt
    if not board.observations:
        logs.logger().warning("the input holds no observations to score")
    rejections.finish()


def _write(results: Iterator[dict[str, Any]], model: str, style: str) -> None:
    import msgspec

    from streamhmm.cli.writers import csv_text

    out = sys.stdout.buffer
    if style == "csv":
        out.write(csv_text([[name] for name in _CSV_COLUMNS.split()]))
    while some := list(islice(results, 10_000)):
        if style == "jsonl":
            out.write(msgspec.json.Encoder().encode_lines(some))
        elif style == "csv":
            rows = [row for result in some for row in _flat_rows(result, model)]
            out.write(csv_text([[row.get(key) for row in rows] for key in _CSV_COLUMNS.split()]))
        else:
            out.write("".join(f"{line}\n" for each in some for line in _describe(each)).encode())


def _flat_rows(result: dict[str, Any], model: str) -> Iterable[dict[str, Any]]:
    """One for each model. The verdict is the first model's."""
    own = {"model": model, **result.get("first_alert", {}), **result}
    stream = {key: result[key] for key in ("stream", "observations")}
    return [(own if row["model"] == model else stream) | row for row in result.get("models", [own])]


def _describe(result: dict[str, Any]) -> Iterator[str]:
    from streamhmm.cli.writers import printable

    def score(outcome: dict[str, Any]) -> str:
        if outcome.get("impossible"):
            return printable(f"impossible ({outcome['reason']})")
        return f"log-likelihood {outcome['log_likelihood']:,.4f}"

    heading = f"{printable(result['stream'])}: {result['observations']:,} observations"
    yield heading if "models" in result else f"{heading}, {score(result)}"
    width = max((len(printable(row["model"])) for row in result.get("models", [])), default=0)
    for row in result.get("models", []):
        chance = "" if row["probability"] is None else f"{row['probability']:7.2%}  "
        yield f"  {printable(row['model']):<{width}}  {chance}{score(row)}"
    if first := result.get("first_alert"):
        count = f"{result['alerts']:,} alert{'s' * (result['alerts'] > 1)}"
        if result["verdict"] == "inconclusive":
            count += ", which honest data this long can raise by chance"
        yield f"  verdict: {result['verdict']} ({count})"
        yield printable(
            f"  first at t = {first['t']}, since t = {first['since']}: {first['reason']}"
        )
    elif "verdict" in result:
        yield "  verdict: clear (no alerts)"
