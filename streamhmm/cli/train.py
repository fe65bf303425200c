"""`streamhmm train`."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import click

from streamhmm import jobs
from streamhmm.cli import logs, options
from streamhmm.cli.destinations import refuse_overwriting
from streamhmm.cli.options import FILE, POSITIVE, WHOLE, Group, Option
from streamhmm.cli.reading import TERMINAL, finish, logs_from
from streamhmm.cli.training_summary import summary
from streamhmm.emissions.registry import DEFAULT_FAMILY, family_names

_COVARIANCES = ("diagonal", "full", "spherical", "tied")
_FREEZABLE = "start, transitions, emission, means, variances, weights"


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _states(text: str) -> range | list[str]:
    if found := re.fullmatch(r"([0-9]{1,9})(?:(?:-|\.\.)([0-9]{1,9}))?", text):
        return range(int(found[1]), int(found[2] or found[1]) + 1)
    if "," not in text:
        raise click.BadParameter("give a number (3), a range (2-5) or names (idle,busy)")
    return _words(text)


#: The keys are those of `TrainingOptions`.
training_options = options.option_group(
    "training",
    Option("--states", "N", "A number, a range (2-5) or names (idle,busy).", type=_states),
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
        type=lambda text: text if text == "auto" else click.FLOAT(text),
    ),
    Option("--symbols", "A,B,C", "The alphabet. [default: the symbols seen]", type=_words),
    Option("--unknown", None, "Add the symbol <unk>, which takes words that were never seen."),
    Option("--end", None, "Learn each state's probability of ending a sequence."),
    Option(
        "--components", "K", "Gaussians in each state of a mixture. [default: 2]", type=POSITIVE
    ),
    Option("--covariance", _COVARIANCES, "The form of a Gaussian's spread. [default: diagonal]"),
    Option("--variance-floor", "V", "[default: scaled to the data]", type=float),
    Option("--freeze", "PARTS", f"Keep these of --initial: {_FREEZABLE}.", type=_words),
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
@options.model_options
@options.labelled_reader_options
@options.topic_options
@options.summary_style_option("The form of the summary.")
def command(
    files: tuple[str, ...],
    out: str,
    training: Group,
    overrides: Group,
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
    if out != "-" and (fault := _fault_of(Path(out))):  # Training may take long.
        raise click.BadParameter(fault, param_hint="--out")
    refuse_overwriting(out, *files or ("-",))
    logs.announce_compiling()
    training["initial"] = training["initial"] and options.load_model(training["initial"])
    trained = jobs.train(
        logs_from(files, reading, topics),
        jobs.TrainingOptions(**training),
        jobs.Overrides(**overrides),
        TERMINAL,
        save=lambda model: _save(model, out),
    )
    _save(trained.model, out)
    click.echo(summary(trained, None if out == "-" else out, style), err=out == "-")
    finish(trained.rejected, "interrupted" in trained.facts)


def _fault_of(out: Path) -> str | None:
    if out.suffix.lower() not in (".toml", ".json"):
        return "a model file's name must end in .toml or .json"
    if not os.access(out.resolve().parent, os.W_OK):
        return f"the folder {out.parent} does not exist or cannot be written to"
    return None


def _save(model: Any, out: str) -> None:
    if out != "-":
        model.save(out)
        return
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.toml"))
        click.echo(path.read_bytes(), nl=False)
