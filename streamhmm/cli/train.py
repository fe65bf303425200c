"""`streamhmm train`."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from streamhmm import jobs
from streamhmm.base.errors import ModelError, StreamHMMError
from streamhmm.cli import logs, options
from streamhmm.cli.destinations import refuse_overwriting, require_model_destination, save_model
from streamhmm.cli.options import POSITIVE, WHOLE, Group, Option
from streamhmm.cli.reading import TERMINAL, finish, logs_from
from streamhmm.cli.training_summary import summary
from streamhmm.emissions.registry import DEFAULT_FAMILY, family_names

_COVARIANCES = ("diagonal", "full", "spherical", "tied")
_FREEZABLE = "start, transitions, emission, means, variances, weights"


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _families(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Any:
    """One family, or one for each feature."""
    if not any("=" in each for each in given):
        return given[-1] if given else None
    return _by_feature(given, str.rpartition, "NAME=FAMILY", "--emission")


def _by_feature(given: tuple[str, ...], split: Any, form: str, flag: str) -> dict[str, str]:
    pairs = {name: value for name, _, value in (split(each, "=") for each in given)}
    if len(pairs) < len(given) or not all([*pairs, *pairs.values()]):
        raise click.BadParameter(f"give {form}, once for each feature", param_hint=flag)
    return pairs


def _symbols(given: tuple[str, ...], by_feature: bool) -> Any:
    if not (by_feature and given):
        return _words(given[-1]) if given else None
    listed = _by_feature(given, str.partition, "NAME=A,B,C", "--symbols")
    return {name: _words(text) for name, text in listed.items()}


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
    Option(
        "--emission",
        "FAMILY",
        f"{', '.join(family_names())}. Repeat it as NAME=FAMILY to give each feature its own. "
        f"[default: {DEFAULT_FAMILY}]",
        multiple=True,
        callback=_families,
    ),
    Option(
        "--feature features",
        "NAME",
        "With --feature-column, learn only it. Repeatable.",
        multiple=True,
    ),
    Option("--order", "N", "A Gaussian also depends on its last N observations.", type=WHOLE),
    Option(
        "--input inputs",
        "NAME",
        "A column that a Gaussian's mean depends on. Repeatable.",
        multiple=True,
    ),
    Option(
        "--transition-input transition_inputs",
        "NAME",
        "A column that transitions depend on. Repeatable.",
        multiple=True,
    ),
    Option("--start", ("stationary",), "Tie the start to the transitions. [default: learnt]"),
    Option("--keep-wild", None, "Learn from wild readings too, and give the model no range."),
    Option("--intervals", None, "Add a 95% interval for each parameter to the summary."),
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
    Option(
        "--symbols",
        "A,B,C",
        "The alphabet, or NAME=A,B,C for each feature's. [default: the symbols seen]",
        multiple=True,
    ),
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
    Option("--restarts", "N", "First guesses to try. [default: 10 or more]", type=POSITIVE),
    Option("--seed", "N", "For the first guesses. [default: 0]", type=WHOLE),
    Option("--criterion", ("bic", "aic"), "Chooses from a range of --states. [default: bic]"),
    Option("--threads", "N", "[default: one a core]", type=POSITIVE),
)


@click.command("train")
@options.files_argument
@Option("--out -o", "MODEL", ".toml or .json. [default: standard output]", default="-")
@Option("--per-stream", None, "Learn a model for each stream, into the folder that --out names.")
@training_options
@options.model_options
@options.labelled_reader_options
@options.topic_options
@options.summary_style_option("The form of the summary.")
def command(
    files: tuple[str, ...],
    out: str,
    per_stream: bool,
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
        streamhmm train plugs.csv --emission gaussian --states 2 --every 10s --per-stream -o plugs
    """
    if training["save_every"] and out == "-":
        raise click.UsageError("--save-every needs a file to save to: give --out")
    require_model_destination(out, per_stream)
    sources = files or ("-",)
    refuse_overwriting(out, *sources)
    logs.announce_compiling()
    training["initial"] = training["initial"] and options.load_model(training["initial"])
    training["symbols"] = _symbols(training["symbols"], isinstance(training["emission"], dict))
    call = (
        logs_from(files, reading, topics),
        jobs.TrainingOptions(**training),
        jobs.Overrides(**overrides),
        TERMINAL,
    )
    if per_stream:
        _fill_folder(jobs.train_per_stream(*call), Path(out), sources, style)
        return
    trained = jobs.train(*call, save=lambda model: save_model(model, out))
    save_model(trained.model, out)
    click.echo(summary(trained, None if out == "-" else out, style), err=out == "-")
    finish(trained.rejected, "interrupted" in trained.facts)


def _fill_folder(
    results: Iterable[tuple[str, "jobs.Training | ModelError"]],
    folder: Path,
    sources: tuple[str, ...],
    style: str,
) -> None:
    """A stream that gives no model costs only its own."""
    from streamhmm.model.folder import file_name

    written: dict[int, str] = {}
    rejected, failures = 0, []
    for stream, trained in results:
        path = folder / file_name(stream)
        try:
            if isinstance(trained, ModelError):
                raise trained
            refuse_overwriting(path, *sources)
            # On some file systems, names that differ only in case are one file.
            if os.path.exists(path) and (other := written.get(path.stat().st_ino)):
                raise ModelError(f"{path} is the file of the stream {other!r}")
            folder.mkdir(exist_ok=True)
            trained.model.save(path)
        except StreamHMMError as error:
            TERMINAL.warning("no model was written", stream=stream, reason=str(error))
            failures.append(error)
            continue
        click.echo(
            "\n" * bool(written and style == "table") + summary(trained, str(path), style, stream)
        )
        written[path.stat().st_ino] = stream
        rejected += trained.rejected
    if not written:
        raise failures[0]
    finish(rejected)
    if failures:
        sys.exit(1)
