"""The keys of a hidden Markov model's file."""

import numpy as np

from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Document, Field
from streamhmm.base.wording import brief, suggestion
from streamhmm.emissions.formats import FAMILIES
from streamhmm.emissions.parameters import StateError
from streamhmm.model.edges import Edges
from streamhmm.model.files.text import FORMAT
from streamhmm.model.hmm import HMM, MAX_STATES, AlertRule

_COMMON_KEYS = ("format", "emission", "features", "states", "alert")


def hmm_document(model: HMM) -> Document:
    emission = model.emission
    settings, emits = FAMILIES[emission.kind].write(emission)
    document: Document = {"format": FORMAT, "emission": emission.kind, **settings}
    if emission.features is not None:
        document["features"] = list(emission.features)
    offsets = model.edges.offsets(model.n_states).tolist()
    targets = np.array(model.states, dtype=object)[model.edges.targets].tolist()
    probabilities = model.edges.probabilities.tolist()
    document["states"] = {}
    for index, name in enumerate(model.states):
        row = slice(offsets[index], offsets[index + 1])
        state = document["states"][name] = {
            "start": float(model.start[index]),
            "to": dict(zip(targets[row], probabilities[row], strict=True)),
        }
        if model.end is not None:
            state["end"] = float(model.end[index])
        if emits:
            state["emit"] = emits[index]
    if model.alert is not None:
        every = model.alert.false_alarm_every
        document["alert"] = {
            "baseline": model.alert.baseline,
            "false_alarm_every": int(every) if every.is_integer() else every,
        }
    return document


def hmm_from_document(document: Document) -> HMM:
    top = Field(document)
    own_keys = (key for family in FAMILIES.values() for key in family.keys)
    top.table(dict.fromkeys([*_COMMON_KEYS, *own_keys]))
    kind = top["emission"].text()
    if kind not in FAMILIES:
        top["emission"].fail(f"{brief(kind)} is not a family; {suggestion(kind, FAMILIES)}")
    family = FAMILIES[kind]
    for key in document:
        if key not in (*_COMMON_KEYS, *family.keys):
            top.fail(f"a {kind} model has no `{key}`; remove it")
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
    return HMM(
        _column(states, "start"),
        _edges(states, names),
        emission,
        names,
        end if any(end) else None,
        _alert(top["alert"]) if "alert" in top else None,
    )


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
