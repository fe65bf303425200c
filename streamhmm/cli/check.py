"""`streamhmm check`: validate a model and describe it."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click
import msgspec

import streamhmm
from streamhmm import jobs
from streamhmm.base.wording import listing, printable
from streamhmm.cli import logs
from streamhmm.cli.model_text import headline, state_table, steps
from streamhmm.cli.options import summary_style_option

if TYPE_CHECKING:
    from streamhmm.model import HMM, MarkovChain


@click.command()
@click.argument("model")
@summary_style_option("`jsonl` is one JSON object, with every state in it.")
def command(model: str, style: str) -> None:
    """Validate MODEL and describe it: stationary distribution, mean stays and a suggested lag."""
    logs.announce_compiling()
    loaded = streamhmm.load(model)
    facts = jobs.check(loaded)
    if style == "jsonl":
        click.echo(msgspec.json.encode(facts))  # Writes an infinite stay or length as null.
        return
    lines = f"{model} is valid: {headline(facts)}", "", *state_table(loaded, facts), ""
    click.echo("\n".join(map(printable, (*lines, *_remarks(loaded, facts)))))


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
    if alert := facts.get("alert"):
        yield (
            f"Alerts: on data from {alert['baseline']}, a false one at most every "
            f"{alert['false_alarm_every']:,.0f} observations on average."
        )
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
