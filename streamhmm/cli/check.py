"""`streamhmm check`: validate a model and describe it."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from streamhmm.cli import logs
from streamhmm.cli.options import summary_style_option

if TYPE_CHECKING:
    from streamhmm.model import HMM, MarkovChain

# Limits on the simulation behind the suggested lag, so that it takes seconds at the most.
_MOST_EDGE_VISITS = 200_000_000
_MOST_SEQUENCES = 2000
_LEAST_OBSERVATIONS = 2000
#: A lag has settled when this share of its decisions are those of offline Viterbi.
_SETTLED = 0.999
_MOST_STATES_SHOWN = 20


@click.command()
@click.argument("model")
@summary_style_option("`jsonl` is one JSON object, with every state in it.")
def command(model: str, style: str) -> None:
    """Validate MODEL and describe it: stationary distribution, mean stays and a suggested lag."""
    import msgspec

    from streamhmm.cli.writers import printable
    from streamhmm.model import load

    logs.announce_compiling()
    facts = _facts(load(model))
    if style == "jsonl":
        click.echo(msgspec.json.encode(facts))  # Writes an infinite stay or length as null.
        return
    click.echo(printable(f"{model} is valid: {_summary(facts)}"))
    for line in ("", *_table(facts), "", *_remarks(facts)):
        click.echo(printable(line))


def _facts(model: "HMM | MarkovChain") -> dict[str, Any]:
    from streamhmm.model import HMM, Categorical, long_run

    behaviour = long_run(model)
    names = model.states if isinstance(model, HMM) else model.alphabet.spellings
    columns = {
        "start": model.start.tolist(),
        "stationary": behaviour.stationary.tolist(),
        "mean_stay": behaviour.mean_stay.tolist(),
        "reachable": behaviour.reachable.tolist(),
    }
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    facts = {"states": dict(zip(names, rows, strict=True)), "settled": behaviour.settled}
    if not isinstance(model, HMM):
        pairs = len(model.counts.sources)
        return {"model": "chain", "pairs": pairs, "smoothing": model.smoothing, **facts}
    emission = model.emission
    facts |= {"transitions": len(model.edges.sources), "parameters": model.n_parameters}
    if isinstance(emission, Categorical):
        never = (emission.table.max(axis=0) == 0).nonzero()[0]
        facts |= {
            "symbols": emission.symbols,
            "never_emitted": [emission.symbols[i] for i in never],
        }
    else:
        facts |= {"width": emission.width, "features": emission.features}
    if model.end is not None:
        facts["mean_length"] = behaviour.mean_length
    if model.alert is not None:
        facts["alert"] = vars(model.alert)
    return {
        "model": "hmm",
        "emission": emission.kind,
        **facts,
        **_lag_advice(model, behaviour.mean_length),
    }


def _lag_advice(model: "HMM", mean_length: float) -> dict[str, Any]:
    from streamhmm.learning.evaluation import DEFAULT_LENGTH, evaluate

    affordable = _MOST_EDGE_VISITS // (len(model.edges.sources) + 25 * model.n_states)
    if model.emission.kind == "scores" or affordable < _LEAST_OBSERVATIONS:
        return {"suggested_lag": None}
    result = evaluate(
        model, length=int(min(DEFAULT_LENGTH, affordable, _MOST_SEQUENCES * mean_length))
    )
    chosen = next(score for score in result.sweep if score.lag == result.recommended_lag)
    return {
        "suggested_lag": chosen.lag,
        "settled_lag": min((s.lag for s in result.sweep if s.agreement >= _SETTLED), default=None),
        "accuracy": chosen.accuracy,
        "offline_accuracy": result.offline_accuracy,
    }


def _summary(facts: dict[str, Any]) -> str:
    from streamhmm.base.wording import listing
    from streamhmm.cli.text_table import counted

    if facts["model"] == "chain":
        symbols, pairs = counted(len(facts["states"]), "symbol"), counted(facts["pairs"], "pair")
        return (
            f"a Markov chain of {symbols}, with {pairs} seen and smoothing {facts['smoothing']:g}"
        )
    if "symbols" in facts:
        seen = f"{counted(len(facts['symbols']), 'symbol')} ({listing(facts['symbols'])})"
    else:
        seen = counted(facts["width"], "number")
        seen += f" ({listing(facts['features'])})" if facts["features"] else ""
    states, edges = (
        counted(len(facts["states"]), "state"),
        counted(facts["transitions"], "transition"),
    )
    return f"{states}, {edges}, {facts['emission']} emissions of {seen}"


def _table(facts: dict[str, Any]) -> Iterator[str]:
    from streamhmm.cli.text_table import counted

    states = list(facts["states"].items())
    if (hidden := len(states) - _MOST_STATES_SHOWN) > 0:
        states = sorted(states, key=lambda item: -item[1]["stationary"])[:_MOST_STATES_SHOWN]
    width = max(len("state"), *(len(name) for name, _ in states))
    yield f"{'state':<{width}}  {'start':>10}  {'stationary':>10}  {'mean stay':>10}"
    for name, state in states:
        start, share, stay = state["start"], state["stationary"], _steps(state["mean_stay"])
        yield f"{name:<{width}}  {start:>10.4g}  {share:>10.4g}  {stay:>10}"
    if hidden > 0:
        yield f"and {counted(hidden, 'rarer state')}; --output jsonl lists them all"


def _steps(mean: float) -> str:
    if math.isinf(mean):
        return "for ever"
    return f"{mean:,.0f}" if 1000 <= mean < 1e9 else f"{mean:.4g}"


def _remarks(facts: dict[str, Any]) -> Iterator[str]:
    from streamhmm.base.wording import listing

    if not facts["settled"]:
        yield "The stationary shares are approximate: the model mixes too slowly to settle them."
    if unreachable := [name for name, state in facts["states"].items() if not state["reachable"]]:
        yield f"Warning: no path from the start reaches {listing(unreachable)}."
    if facts.get("never_emitted"):
        yield f"Warning: no state emits {listing(facts['never_emitted'])}, so it will be rejected."
    if math.isinf(length := facts.get("mean_length", 0.0)):
        yield "Warning: a sequence can reach a state from which it never ends."
    elif length:
        yield f"A sequence lasts {_steps(length)} observations on average."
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
            yield f"From lag {lag}, at least {_SETTLED:.1%} of decisions are offline Viterbi's."
    elif facts.get("emission") == "scores":
        yield "To choose a lag, run `streamhmm evaluate` on a labelled log of your scores."
    elif facts["model"] == "hmm":
        yield "No lag is suggested: the model is too large to try them quickly."
