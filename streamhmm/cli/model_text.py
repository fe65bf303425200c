"""A model's description (jobs/checking.py) in words, for `check` and `train`."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import streamhmm
from streamhmm.base.durations import rough_duration, seconds_in
from streamhmm.base.wording import counted, listing
from streamhmm.cli.text_table import aligned

if TYPE_CHECKING:
    from streamhmm.model import HMM, MarkovChain

_MOST_STATES_SHOWN = 20


def headline(facts: dict[str, Any]) -> str:
    if facts["model"] == "chain":
        symbols, pairs = counted(len(facts["states"]), "symbol"), counted(facts["pairs"], "pair")
        return (
            f"a Markov chain of {symbols}, with {pairs} seen and smoothing {facts['smoothing']:g}"
        )
    if "symbols" in facts:
        seen = f"{counted(len(facts['symbols']), 'symbol')} ({listing(facts['symbols'])})"
    else:
        emitted = facts["width"] - len(facts.get("inputs", ()))
        seen = counted(emitted, "number")
        seen += f" ({listing(facts['features'][:emitted])})" if facts["features"] else ""
    states = counted(len(facts["states"]), "state")
    edges = counted(facts["transitions"], "transition")
    if names := facts.get("transition_inputs"):
        edges += f" that depend on {listing(names)}"
    if families := facts.get("families"):
        each = [f"{name} ({kind})" for name, kind in families.items()]
        emissions = f"emissions of {listing(each, show=str)}"
    else:
        emissions = f"{facts['emission']} emissions of {seen}"
    given = [f"the last {counted(facts['order'], 'observation')}"] if "order" in facts else []
    given += facts.get("inputs", ())
    return f"{states}, {edges}, {emissions}" + (
        f", given {listing(given, show=str)}" if given else ""
    )


def state_table(model: "HMM | MarkovChain", facts: dict[str, Any]) -> Iterator[str]:
    """Of many states, only the commonest."""
    states = list(enumerate(facts["states"].items()))
    if (hidden := len(states) - _MOST_STATES_SHOWN) > 0:
        states = sorted(states, key=lambda item: -item[1][1]["stationary"])[:_MOST_STATES_SHOWN]
    emission = model.emission if isinstance(model, streamhmm.HMM) else None
    rows = [["state", "start", "stationary", "mean stay", "emits" if emission else ""]]
    for index, (name, state) in states:
        shares = f"{state['start']:.4g}", f"{state['stationary']:.4g}"
        emits = emission.describe(index) if emission else ""
        rows.append([name, *shares, steps(state["mean_stay"]), emits])
    yield from aligned(rows, (0, 4))
    if hidden > 0:
        yield f"and {counted(hidden, 'rarer state')}; `check --output jsonl` lists them all"


def timing_remarks(facts: dict[str, Any]) -> Iterator[str]:
    if "every" in facts:
        combined = f", with the {facts['combine']} of its readings" if "combine" in facts else ""
        held = (
            f"A reading stands for {facts['hold']}."
            if "hold" in facts
            else "A reading never lapses."
        )
        yield f"A step is {facts['every']}{combined}. {held}"
    elif "hold" in facts:
        yield f"A stream is silent after {facts['hold']}."


def alert_remarks(facts: dict[str, Any]) -> Iterator[str]:
    alert = facts.get("alert", {})
    if baseline := alert.get("baseline"):
        names = baseline if isinstance(baseline, str) else listing(baseline, show=str)
        normal = "the model" if names == "all" and names not in facts["states"] else names
        yield (
            f"Alerts: on data from {normal}, a false one at most every "
            f"{alert['false_alarm_every']:,.0f} observations on average."
        )
    if calibration := alert.get("calibration"):
        stretch = counted(calibration["steps"], "observation")
        if every := seconds_in(facts.get("every", "0")):
            stretch += f" (about {rough_duration(calibration['steps'] * every)})"
        yield (
            f"They are calibrated on {stretch} of normal running. That log can vouch for a "
            "stretch so long, and for no behaviour that it lacks."
        )
    if groups := alert.get("groups"):
        yield f"They watch the groups {listing(list(groups))}."
    if ring := alert.get("ring"):
        yield f"They watch for neighbours in a ring of {counted(len(ring), 'symbol')}."
    for rule in alert.get("rule", ()):
        limit = rule["longer_than"]
        stay = limit if isinstance(limit, str) else counted(limit, "step")
        yield f"Rule: an alert when the state is {rule['state']} for longer than {stay}."


def steps(mean: float) -> str:
    if math.isinf(mean):
        return "for ever"
    return f"{mean:,.0f}" if 1000 <= mean < 1e9 else f"{mean:.4g}"
