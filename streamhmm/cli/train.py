"""`streamhmm train`."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import click

from streamhmm import jobs
from streamhmm.cli import logs
from streamhmm.cli.options import (
    Group,
    alert_options,
    files_argument,
    labelled_reader_options,
    load_model,
    option_group,
    summary_style_option,
    topic_options,
)
from streamhmm.cli.reading import TERMINAL, finish, logs_from
from streamhmm.cli.training_summary import summary
from streamhmm.emissions.registry import DEFAULT_FAMILY, family_names

_FREEZABLE = "start, transitions, emission, means, variances, weights"


def _words(ctx: click.Context, param: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [word.strip() for word in text.split(",")]


def _states(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    if text is not None and (
        found := re.fullmatch(r"([0-9]{1,9})(?:(?:-|\.\.)([0-9]{1,9}))?", text)
    ):
        return range(int(found[1]), int(found[2] or found[1]) + 1)
    names = _words(ctx, param, text)
    if names is not None and len(names) < 2:
        raise click.BadParameter("give a number (3), a range (2-5) or names (idle,busy)")
    return names


def _smoothing(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    return text if text in (None, "auto") else click.FLOAT(text, param, ctx)


def _option(name: str, metavar: str | None, help: str, **settings: Any) -> click.Option:
    if metavar is None:
        settings = {"is_flag": True}
    return click.Option([name], metavar=metavar, help=help, **settings)


def _choice(name: str, choices: tuple[str, ...], help: str) -> click.Option:
    return click.Option([name], type=click.Choice(choices), help=help)


_COUNT = click.IntRange(min=1)
#: The keys are those of `TrainingOptions`.
training_options = option_group(
    "training",
    _option(
        "--states",
        "N",
        "A number of states, a range to choose from (2-5), or their names (idle,busy).",
        callback=_states,
    ),
    _option(
        "--emission",
        "FAMILY",
        f"What an observation is: {', '.join(family_names())}. [default: {DEFAULT_FAMILY}]",
    ),
    _option("--initial", "MODEL", "Refine this model. Its zeros stay zero."),
    _option("--chain", None, "Learn a Markov chain of the symbols, with no hidden states."),
    _option("--online", None, "Learn in one pass and in bounded memory."),
    _option("--half-life", "N", "With --online, forget half in N observations.", type=float),
    _option("--save-every", "N", "With --online, also save every N observations.", type=_COUNT),
    _option(
        "--smoothing",
        "EPSILON",
        "Added to every count. With labels, `auto` chooses it on held-out data. "
        "[default: auto with labels, 1 for a chain, otherwise 0.01]",
        callback=_smoothing,
    ),
    _option("--symbols", "A,B,C", "The alphabet. [default: the symbols seen]", callback=_words),
    _option("--unknown", None, "Add the symbol <unk>, which takes words that were never seen."),
    _option("--end", None, "Learn each state's probability of ending a sequence."),
    _option("--components", "K", "Gaussians in each state of a mixture. [default: 2]", type=_COUNT),
    _choice(
        "--covariance",
        ("diagonal", "full", "spherical", "tied"),
        "The form of a Gaussian's spread. [default: diagonal]",
    ),
    _option("--variance-floor", "V", "[default: scaled to the data]", type=float),
    _option("--freeze", "PARTS", f"Keep these of --initial: {_FREEZABLE}.", callback=_words),
    _option("--prior-weight", "N", "Count --initial as N observations a state.", type=float),
    _option("--iterations", "N", "The most EM passes. [default: 1000]", type=_COUNT),
    _option("--tolerance", "GAIN", "Stop at this gain an observation. [default: 1e-8]", type=float),
    _option("--restarts", "N", "First guesses to try. [default: 10]", type=_COUNT),
    _option("--seed", "N", "For the first guesses. [default: 0]", type=click.IntRange(min=0)),
    _choice("--criterion", ("bic", "aic"), "Chooses from a range of --states. [default: bic]"),
    _option("--threads", "N", "[default: one a core]", type=_COUNT),
)


@click.command("train")
@files_argument
@click.option(
    "--out",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="-",
    metavar="MODEL",
    help="The .toml or .json file to write. [default: TOML on standard output]",
)
@training_options
@alert_options
@labelled_reader_options
@topic_options
@summary_style_option("The form of the summary.")
def command(
    files: tuple[str, ...],
    out: str,
    training: Group,
    alerting: Group,
    reading: Group,
    topics: Group,
    style: str,
) -> None:
    """Learn a model from logs. Each file, or each stream in a file, is one sequence.

    \b
        streamhmm train rolls.txt --states 2 -o dice.toml
        streamhmm train pump.csv --emission gaussian --states 2-5 -o pump.toml
        streamhmm train tagged.tsv --label-column 2 --split-on-blank --unknown -o tagger.toml
        streamhmm train words.txt --chain -o words.json
    """
    if training["save_every"] and out == "-":
        raise click.UsageError("--save-every needs a file to save to: give --out")
    _check_destination(out, files)
    logs.announce_compiling()
    if training["initial"] is not None:
        training["initial"] = load_model(training["initial"])
    trained = jobs.train(
        logs_from(files, reading, topics),
        jobs.TrainingOptions(**training),
        jobs.AlertOptions(**alerting),
        TERMINAL,
        save=lambda model: _save(model, out),
    )
    _save(trained.model, out)
    click.echo(summary(trained, None if out == "-" else out, style), err=out == "-")
    finish(trained.rejected, "interrupted" in trained.facts)


def _check_destination(out: str, files: tuple[str, ...]) -> None:
    """Before training, which may take long."""
    if out == "-":
        return
    path = Path(out)
    fault = None
    if path.suffix.lower() not in (".toml", ".json"):
        fault = "a model file's name must end in .toml or .json"
    elif not os.access(path.resolve().parent, os.W_OK):
        fault = f"the folder {path.parent} does not exist or cannot be written to"
    elif path.exists() and any(file != "-" and path.samefile(file) for file in files):
        fault = f"{out} is one of the logs, and would be overwritten"
    if fault:
        raise click.BadParameter(fault, param_hint="--out")


def _save(model: Any, out: str) -> None:
    if out != "-":
        model.save(out)
        return
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.toml"))
        click.echo(path.read_bytes(), nl=False)
