"""`streamhmm train`."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import click

from streamhmm import jobs
from streamhmm.cli import logs, options
from streamhmm.cli.options import FILE, POSITIVE, WHOLE, Group, Option
from streamhmm.cli.reading import TERMINAL, finish, logs_from
from streamhmm.cli.training_summary import summary
from streamhmm.emissions.registry import DEFAULT_FAMILY, family_names

_COVARIANCES = ("diagonal", "full", "spherical", "tied")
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


#: The keys are those of `TrainingOptions`.
training_options = options.option_group(
    "training",
    Option("--states", "N", "A number, a range (2-5) or names (idle,busy).", callback=_states),
    Option("--emission", "FAMILY", f"{', '.join(family_names())}. [default: {DEFAULT_FAMILY}]"),
    Option("--initial", "MODEL", "Refine this model. Its zeros stay zero."),
    Option("--chain", None, "Learn a Markov chain of the symbols, with no hidden states."),
    Option("--online", None, "Learn in one pass and in bounded memory."),
    Option("--half-life", "N", "With --online, forget half in N observations.", type=float),
    Option("--save-every", "N", "With --online, also save every N observations.", type=POSITIVE),
    Option(
        "--smoothing",
        "EPSILON",
        "Added to every count. With labels, `auto` chooses it on held-out data. "
        "[default: auto with labels, 1 for a chain, otherwise 0.01]",
        callback=_smoothing,
    ),
    Option("--symbols", "A,B,C", "The alphabet. [default: the symbols seen]", callback=_words),
    Option("--unknown", None, "Add the symbol <unk>, which takes words that were never seen."),
    Option("--end", None, "Learn each state's probability of ending a sequence."),
    Option(
        "--components", "K", "Gaussians in each state of a mixture. [default: 2]", type=POSITIVE
    ),
    Option("--covariance", _COVARIANCES, "The form of a Gaussian's spread. [default: diagonal]"),
    Option("--variance-floor", "V", "[default: scaled to the data]", type=float),
    Option("--freeze", "PARTS", f"Keep these of --initial: {_FREEZABLE}.", callback=_words),
    Option("--prior-weight", "N", "Count --initial as N observations a state.", type=float),
    Option("--iterations", "N", "The most EM passes. [default: 1000]", type=POSITIVE),
    Option("--tolerance", "GAIN", "Stop at this gain an observation. [default: 1e-8]", type=float),
    Option("--restarts", "N", "First guesses to try. [default: 10]", type=POSITIVE),
    Option("--seed", "N", "For the first guesses. [default: 0]", type=WHOLE),
    Option("--criterion", ("bic", "aic"), "Chooses from a range of --states. [default: bic]"),
    Option("--threads", "N", "[default: one a core]", type=POSITIVE),
)


@click.command("train")
@options.files_argument
@Option("--out -o", "MODEL", ".toml or .json. [default: standard output]", type=FILE, default="-")
@training_options
@options.alert_options
@options.labelled_reader_options
@options.topic_options
@options.summary_style_option("The form of the summary.")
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
        training["initial"] = options.load_model(training["initial"])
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
