"""`streamhmm evaluate`."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click
import msgspec

import streamhmm
from streamhmm import jobs
from streamhmm.base.wording import counted, listing, printable
from streamhmm.cli import options
from streamhmm.cli.options import WHOLE, Group, Option
from streamhmm.cli.reading import TERMINAL, finish, logs_from
from streamhmm.cli.text_table import aligned
from streamhmm.decoding.options import DEFAULTS

if TYPE_CHECKING:
    from streamhmm.learning import Evaluation

_LENGTH = click.IntRange(1, 10**8)
_MOST_CLASSES_IN_A_MATRIX = 10
_COMMONEST_MISTAKES = 10


def _lags(text: str) -> list[int]:
    return [click.INT(word) for word in text.split(",")]


@click.command("evaluate")
@click.argument("model")
@options.files_argument
@Option("--lag", "N", "The lag to judge in detail.", type=WHOLE, default=DEFAULTS["lag"])
@Option("--lags", "0,4,16", "The lags to compare. [default: 0, 1, 2, 4...]", type=_lags)
@Option(
    "--match/--no-match",
    None,
    "Take each state to mean the label that it most often coincides with. "
    "[default: if no label names a state]",
    default=None,
)
@Option("--length -n", "N", "Observations to simulate, if no log.", type=_LENGTH, default=100_000)
@Option("--seed", "N", "For simulation.", type=WHOLE, default=0)
@options.max_delay_option
@options.timing_options
@options.labelled_reader_options
@options.topic_options
@options.summary_style_option("`jsonl` is one JSON object, with the whole confusion matrix.")
def command(
    model: str,
    files: tuple[str, ...],
    lag: int,
    lags: list[int] | None,
    match: bool | None,
    length: int,
    seed: int,
    max_delay: float | None,
    overrides: Group,
    reading: Group,
    topics: Group,
    style: str,
) -> None:
    """Measure how well MODEL recovers the true states, and recommend a lag.

    The true states are a log's --label-column. With no log, the model decodes its own simulation.
    In a folder, each model is measured on the streams that it serves.

    \b
        streamhmm evaluate casino
        streamhmm evaluate pump.toml week-2.csv --label-column state
    """
    models, rejected = options.load_models(model, overrides), 0
    if files or reading["label_column"] is not None:
        logs = logs_from(files, reading, topics)
        results, rejected = jobs.evaluate_models(
            models, logs, TERMINAL, lag=lag, lags=lags, match=match, max_delay=max_delay
        )
    else:
        simulated = functools.partial(streamhmm.evaluate, lags=lags, length=length, seed=seed)
        results = {
            name: simulated(hmm, lag=jobs.lag_within(hmm, lag, max_delay))
            for name, hmm in models.items()
        }
    for index, (name, result) in enumerate(results.items()):
        if options.is_folder(model) and style == "table":
            click.echo("\n" * bool(index) + f"{printable(name)}:")
        _write(result, {"model": name} if options.is_folder(model) else {}, style)
    finish(rejected)


def _write(result: "Evaluation", about: dict[str, str], style: str) -> None:
    if style == "table":
        click.echo("\n".join(_describe(result)))
        return
    record: dict[str, Any] = {"type": "evaluation", **about, **vars(result)}
    record["confusion"] = result.confusion.tolist()
    for key in ("calibration", "sweep"):
        record[key] = [row._asdict() for row in record[key]]
    click.echo(msgspec.json.encode(record))


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _describe(result: "Evaluation") -> Iterator[str]:
    kind = "simulated" if result.simulated else "labelled"
    yield (
        f"At lag {result.lag}, {result.accuracy:.1%} of "
        f"{counted(result.observations, f'{kind} observation')} are decided rightly."
    )
    yield printable(
        f"Always answering {result.commonest} gives {result.baseline:.1%}, "
        f"and offline Viterbi {result.offline_accuracy:.1%}."
    )
    if result.simulated:
        yield "This is what to expect if the model is true: real data usually does worse."
    if result.rejected:
        yield f"{counted(result.rejected, 'rejected observation')} counted as wrong."
    if result.matches:
        pairs = [f"{state} = {label}" for state, label in result.matches.items()]
        yield printable(f"States were matched to labels: {listing(pairs, show=str)}.")
    yield ""
    yield from _confusion(result)
    yield ""
    bins = [
        [f"{b.low:.1f} to {b.high:.1f}", f"{b.observations:,}", *map(_share, b[3:])]
        for b in result.calibration
    ]
    yield from aligned([["top posterior", "observations", "claimed", "right"], *bins])
    yield f"The posteriors are off by {100 * result.calibration_error:.1f} points on average."
    yield ""
    sweep = [
        [str(s.lag), *map(_share, s[1:4]), "-" if s.delay is None else f"{s.delay:g}"]
        for s in result.sweep
    ]
    heading = ["lag", "right", "same as offline", "switches noticed", "median delay"]
    yield from aligned([heading, *sweep], ())
    yield f"Recommended lag: {result.recommended_lag}"


def _confusion(result: "Evaluation") -> list[str]:
    names, counts = result.classes, result.confusion
    if len(names) <= _MOST_CLASSES_IN_A_MATRIX:
        rows = [[name, *(f"{n:,}" for n in row)] for name, row in zip(names, counts, strict=True)]
        return aligned([["true \\ decided", *names], *rows])
    cells = zip(*counts.nonzero(), strict=True)
    mistakes = sorted((-counts[i, j], i, j) for i, j in cells if i != j)[:_COMMONEST_MISTAKES]
    rows = [[names[i], names[j], f"{-count:,}"] for count, i, j in mistakes]
    return aligned([["true", "mistaken for", "times"], *rows], (0, 1))
