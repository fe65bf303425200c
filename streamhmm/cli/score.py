"""`streamhmm score`."""

import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import click
import msgspec

import streamhmm
from streamhmm import jobs
from streamhmm.base.errors import ModelError
from streamhmm.base.spreadsheets import csv_text
from streamhmm.base.wording import counted, printable
from streamhmm.cli import options
from streamhmm.cli.options import Group, Option
from streamhmm.cli.reading import TERMINAL, finish, logs_from
from streamhmm.cli.text_table import aligned

_CSV_COLUMNS = (
    "stream observations model log_likelihood probability verdict alerts reason "
    "rejected log_likelihood_of_rest"
)


@click.command("score")
@click.argument("model")
@options.files_argument
@Option("--against", "MODEL", "A rival model. Repeatable.", multiple=True)
@options.model_options
@options.reader_options
@options.topic_options
@options.style_option
def command(
    model: str,
    files: tuple[str, ...],
    against: tuple[str, ...],
    overrides: Group,
    reading: Group,
    topics: Group,
    style: str | None,
) -> None:
    """Give each stream's log-likelihood under an HMM or a Markov chain.

    A model with an [alert] section adds its verdict on the stream. With --against, the models are
    ranked by their posterior probabilities.

    \b
        echo 1534662666366664666656464646662 | streamhmm score casino --chars
        streamhmm score island.toml genes.fasta --against ocean.toml
    """
    overriding = jobs.Overrides(**overrides)
    models = [(model, options.load_any(model, overriding))]
    timing = jobs.Overrides(**overriding.timing)
    models += [(name, options.load_any(name, timing)) for name in against]
    if isinstance(models[0][1], streamhmm.MarkovChain) and (
        overriding.set_a_rule or overriding.timing
    ):
        raise ModelError(f"{model} is a Markov chain, and only an HMM has alerts and steps in time")
    scoring = jobs.score(models, logs_from(files, reading, topics), TERMINAL)
    _write(scoring.records, model, options.output_style(style))
    finish(scoring.rejected, scoring.interrupted)


def _write(results: Iterator[dict[str, Any]], model: str, style: str) -> None:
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
    def score(outcome: dict[str, Any]) -> str:
        if outcome.get("impossible"):
            rest = outcome.get("log_likelihood_of_rest")
            more = "" if rest is None else f"; the rest has log-likelihood {rest:,.4f}"
            return printable(f"impossible ({outcome['reason']}){more}")
        return f"log-likelihood {outcome['log_likelihood']:,.4f}"

    heading = f"{printable(result['stream'])}: {result['observations']:,} observations"
    heading += f" and {result['rejected']:,} rejected" if "rejected" in result else ""
    yield heading if "models" in result else f"{heading}, {score(result)}"
    rows = result.get("models", [])
    shares = ["" if row["probability"] is None else f"{row['probability']:.2%}" for row in rows]
    ranking = [[row["model"], share, score(row)] for row, share in zip(rows, shares, strict=True)]
    yield from (f"  {line}" for line in aligned(ranking, (0, 2)))
    if first := result.get("first_alert"):
        count = counted(result["alerts"], "alert")
        if result["verdict"] == "inconclusive":
            count += ", which honest data this long can raise by chance"
        yield f"  verdict: {result['verdict']} ({count})"
        yield printable(
            f"  first at t = {first['t']}, since t = {first['since']}: {first['reason']}"
        )
    elif "verdict" in result:
        doubt = ", but not all of the input could be judged" * (result["verdict"] != "clear")
        yield f"  verdict: {result['verdict']} (no alerts{doubt})"
