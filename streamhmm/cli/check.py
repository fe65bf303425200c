"""`streamhmm check`: validate a model and describe it."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click
import msgspec

import streamhmm
from streamhmm import jobs
from streamhmm.base.wording import listing, printable
from streamhmm.cli import options
from streamhmm.cli.model_text import alert_remarks, headline, state_table, steps, timing_remarks
from streamhmm.cli.options import Group
from streamhmm.cli.reading import TERMINAL, finish, logs_from

if TYPE_CHECKING:
    from streamhmm.learning.diagnosis import Diagnosis
    from streamhmm.model import HMM, MarkovChain


@click.command("check")
@click.argument("model")
@click.argument("files", nargs=-1, metavar="[LOG]...", type=options.FILE)
@options.timing_options
@options.reader_options
@options.topic_options
@options.summary_style_option("`jsonl` is one JSON object, with every state in it.")
def command(
    model: str, files: tuple[str, ...], overrides: Group, reading: Group, topics: Group, style: str
) -> None:
    """Validate MODEL and describe it: stationary distribution, mean stays and a suggested lag.

    With a LOG, or - for standard input, say instead whether the model fits it, and what to try if
    not. In a folder, each model is checked on the streams that it serves.

    \b
        streamhmm check casino
        streamhmm check pump.toml week-2.csv
    """
    if files:
        models = options.load_models(model, overrides)
        results, rejected = jobs.diagnose_models(
            models, logs_from(files, reading, topics), TERMINAL
        )
        for index, (name, diagnosis) in enumerate(results.items()):
            about = {"model": name} if options.is_folder(model) else {}
            click.echo(
                "\n" * bool(index and style == "table") + _diagnosis(diagnosis, about, style)
            )
        finish(rejected)
        return
    loaded = options.load_any(model, jobs.Overrides(**overrides))
    if not isinstance(loaded, dict):
        click.echo(_description(model, loaded, {}, style))
        return
    for index, (stream, each) in enumerate(loaded.items()):
        text = _description(f"The model for {stream}", each, {"stream": stream}, style)
        click.echo("\n" * bool(index and style == "table") + text)


def _diagnosis(diagnosis: "Diagnosis", about: dict[str, str], style: str) -> str:
    if style == "table":
        heading = [f"{name}:" for name in about.values()]
        return "\n".join(map(printable, [*heading, *str(diagnosis).split("\n")]))
    record: dict[str, Any] = {"type": "diagnosis", **about}
    record |= {key: getattr(diagnosis, key) for key in ("fits", "observations", "log_likelihood")}
    record["findings"] = [finding._asdict() for finding in diagnosis.findings]
    return msgspec.json.encode(record).decode()


def _description(name: str, model: "HMM | MarkovChain", about: dict[str, str], style: str) -> str:
    facts = jobs.check(model)
    if style == "jsonl":
        return msgspec.json.encode(about | facts).decode()  # An infinite stay or length is null.
    lines = f"{name} is valid: {headline(facts)}", "", *state_table(model, facts), ""
    return "\n".join(map(printable, (*lines, *_remarks(model, facts))))


def _remarks(model: "HMM | MarkovChain", facts: dict[str, Any]) -> Iterator[str]:
    if not facts["settled"]:
        yield "The stationary shares are approximate: the model mixes too slowly to settle them."
    if unreachable := [name for name, state in facts["states"].items() if not state["reachable"]]:
        yield f"Warning: no path from the start reaches {listing(unreachable)}."
    if facts.get("never_emitted"):
        yield f"Warning: no state emits {listing(facts['never_emitted'])}, so it will be rejected."
    if math.isinf(length := facts.get("mean_length", 0.0)):
        yield "Warning: a sequence can reach a state from which it never ends."
    elif length:
        yield f"A sequence lasts {steps(length)} observations on average."
    yield from timing_remarks(facts)
    if limits := facts.get("range"):
        spans = [f"{name} {low:g} to {high:g}" for name, (low, high) in limits.items()]
        yield f"A reading is wild outside its range: {listing(spans, show=str)}."
    if "inputs" in facts or "transition_inputs" in facts:
        yield "These figures hold the inputs at 0. `streamhmm evaluate` on a log uses real ones."
    yield from alert_remarks(facts)
    if "accuracy" in facts:
        yield (
            f"Suggested lag: {facts['suggested_lag']}. On simulated data it decides "
            f"{facts['accuracy']:.1%} of states rightly, and offline Viterbi "
            f"{facts['offline_accuracy']:.1%}."
        )
        if (lag := facts["settled_lag"]) is not None:
            share = jobs.SETTLED_AGREEMENT
            yield f"From lag {lag}, at least {share:.1%} of decisions are offline Viterbi's."
    elif isinstance(model, streamhmm.HMM) and not model.emission.generative:
        yield "To choose a lag, run `streamhmm evaluate` on a labelled log of your scores."
    elif facts["model"] == "hmm":
        yield "No lag is suggested: the model is too large to try them quickly."
