"""The keys of a hidden Markov model's file."""

from typing import Any, Protocol

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Document, Field
from streamhmm.emissions.emission import Emission
from streamhmm.emissions.parameters import StateError
from streamhmm.emissions.registry import family_named, family_names
from streamhmm.model.alert_rule import AlertRule
from streamhmm.model.edges import MAX_STATES, Edges
from streamhmm.model.files.text import NEWEST_FORMAT
from streamhmm.model.timing import Timing

_TIMING_KEYS = Timing._fields
_COMMON_KEYS = ("format", "emission", "features", "states", "alert", *_TIMING_KEYS)


class Written(Protocol):
    """What a file holds of an `HMM`."""

    start: Floats
    edges: Edges
    emission: Emission
    states: tuple[str, ...]
    end: Floats | None
    alert: AlertRule | None
    timing: Timing


def hmm_document(model: Written) -> Document:
    start, edges, emission, states = model.start, model.edges, model.emission, model.states
    end, alert, newer = model.end, model.alert, model.timing.written()
    settings, emits = emission.write()
    version = NEWEST_FORMAT if newer else emission.file_format
    document: Document = {"format": version, "emission": emission.kind, **settings, **newer}
    if emission.features is not None:
        document["features"] = list(emission.features)
    offsets = edges.offsets(len(states)).tolist()
    targets = np.array(states, dtype=object)[edges.targets].tolist()
    probabilities = edges.probabilities.tolist()
    document["states"] = {}
    for index, name in enumerate(states):
        row = slice(offsets[index], offsets[index + 1])
        state = document["states"][name] = {
            "start": float(start[index]),
            "to": dict(zip(targets[row], probabilities[row], strict=True)),
        }
        if end is not None:
            state["end"] = float(end[index])
        if emits:
            state["emit"] = emits[index]
    if alert is not None:
        every = alert.false_alarm_every
        document["alert"] = {
            "baseline": alert.baseline,
            "false_alarm_every": int(every) if every.is_integer() else every,
        }
    return document


def hmm_arguments(document: Document) -> dict[str, Any]:
    """The arguments of `HMM`."""
    top = Field(document)
    family = _family(top)
    for key in document:
        if key not in (*_COMMON_KEYS, *family.file_keys):
            _require_known_keys(top)
            top.fail(f"a {family.kind} model has no `{key}`; remove it")
    listed = top["states"]
    names = list(listed.table())
    if not 0 < len(names) <= MAX_STATES:
        listed.fail(f"found {len(names):,}; give from 1 to {MAX_STATES:,}, each as [states.NAME]")
    states = [listed[name] for name in names]
    for state in states:
        state.table(("start", "to", "end", "emit"))
    try:
        emission = family.read(top, states)
    except StateError as error:
        raise error.named(names) from None
    end = _column(states, "end")
    return {
        "start": _column(states, "start"),
        "transitions": _edges(states, names),
        "emission": emission,
        "states": names,
        "end": end if any(end) else None,
        "alert": _alert(top["alert"]) if "alert" in top else None,
        **{key: str(top[key].value) for key in _TIMING_KEYS if key in top},
    }


def _family(top: Field) -> type[Emission]:
    if "emission" not in top:
        _require_known_keys(top)
    kind = top["emission"].text()
    try:
        return family_named(kind)
    except ModelError as error:
        top["emission"].fail(str(error))


def _require_known_keys(top: Field) -> None:
    """Only for a file at fault, since it loads every family."""
    own_keys = (key for kind in family_names() for key in family_named(kind).file_keys)
    top.table(dict.fromkeys([*_COMMON_KEYS, *own_keys]))


def _column(states: list[Field], key: str) -> list[float]:
    return [state[key].number() if key in state else 0.0 for state in states]


def _edges(states: list[Field], names: list[str]) -> Edges:
    indices = {name: index for index, name in enumerate(names)}
    sizes = []
    targets: list[int] = []
    probabilities: list[float] = []
    for state in states:
        row = state["to"] if "to" in state or "end" not in state else Field({})
        sizes.append(len(row.table(indices)))
        targets += map(indices.__getitem__, row.value)
        probabilities += row.numbers()
    sources = np.repeat(np.arange(len(states)), sizes)
    return Edges(sources, np.array(targets, np.int64), np.array(probabilities))


def _alert(section: Field) -> AlertRule:
    section.table(("baseline", "false_alarm_every"))
    baseline = section["baseline"].text()
    if "false_alarm_every" not in section:
        return AlertRule(baseline)
    every = section["false_alarm_every"].number()
    try:
        return AlertRule(baseline, every)
    except ModelError as error:
        section.fail(str(error))
