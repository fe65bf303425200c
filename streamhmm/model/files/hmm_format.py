"""The keys of a hidden Markov model's file."""

from typing import Any, Protocol

import msgspec
import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Document, Field
from streamhmm.emissions.emission import Emission
from streamhmm.emissions.file_keys import check_size
from streamhmm.emissions.parameters import StateError, check_texts
from streamhmm.emissions.registry import family_for, family_named, family_names
from streamhmm.model.alert_rule import AlertRule, Calibration, StayRule
from streamhmm.model.edges import MAX_STATES, Edges
from streamhmm.model.files.text import NEWEST_FORMAT
from streamhmm.model.input_transitions import InputTransitions
from streamhmm.model.timing import Timing

_TIMING_KEYS = Timing._fields
_COMMON_KEYS: tuple[str, ...] = ("format", "emission", "features", "states", "alert", *_TIMING_KEYS)
_COMMON_KEYS += ("start", "range", "transition_inputs", "missing_inputs")


class Written(Protocol):
    """What a file holds of an `HMM`."""

    start: Floats
    edges: Edges
    emission: Emission
    states: tuple[str, ...]
    end: Floats | None
    alert: AlertRule | None
    timing: Timing
    stationary_start: bool
    input_transitions: InputTransitions | None
    range: dict[str, tuple[float, float]] | None


def hmm_document(model: Written) -> Document:
    start, edges, emission, states = model.start, model.edges, model.emission, model.states
    end, alert, driven = model.end, model.alert, model.input_transitions
    newer: Document = {**model.timing.written()}
    if model.stationary_start:
        newer["start"] = "stationary"
    if model.range:
        newer["range"] = {name: list(limits) for name, limits in model.range.items()}
    if driven:
        newer["transition_inputs"] = list(driven.inputs)
        newer |= {"missing_inputs": driven.missing} if any(driven.missing.values()) else {}
    settings, emits = emission.write()
    version = NEWEST_FORMAT if newer else emission.file_format
    document: Document = {"format": version, "emission": emission.kind, **settings}
    if emission.features is not None:
        document.setdefault("features", list(emission.features))
    # A family drops a key, or writes it in its own way, by naming it in its settings.
    document = {key: value for key, value in document.items() if value is not None} | newer
    offsets = edges.offsets(len(states)).tolist()
    targets = np.array(states, dtype=object)[edges.targets].tolist()
    probabilities = edges.probabilities.tolist()
    if driven:
        terms = "logit", *driven.inputs
        probabilities = [dict(zip(terms, row, strict=True)) for row in driven.weights.tolist()]
    document["states"] = {}
    for index, name in enumerate(states):
        row = slice(offsets[index], offsets[index + 1])
        state: Document = {
            "start": float(start[index]),
            "to": dict(zip(targets[row], probabilities[row], strict=True)),
        }
        document["states"][name] = state
        if model.stationary_start:
            del state["start"]
        if driven:
            del state["to"][name]
        if end is not None:
            state["end"] = float(end[index])
        if emits:
            state["emit"] = emits[index]
    if alert is not None:
        document["alert"] = alert.written()
        document["format"] = max(version, alert.file_format)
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
        "start": _start(top, states),
        "transitions": _transitions(top, states, names),
        "range": _range(top["range"]) if "range" in top else None,
        "emission": emission,
        "states": names,
        "end": end if any(end) else None,
        "alert": _alert(top["alert"]) if "alert" in top else None,
        **{key: str(top[key].value) for key in _TIMING_KEYS if key in top},
    }


def _family(top: Field) -> type[Emission]:
    if "emission" not in top:
        _require_known_keys(top)
    value = top["emission"].value
    kind = value if isinstance(value, dict) else top["emission"].text()
    try:
        return family_for(kind)
    except ModelError as error:
        top["emission"].fail(str(error))


def _require_known_keys(top: Field) -> None:
    """Only for a file at fault, since it loads every family."""
    own_keys = (key for kind in family_names() for key in family_named(kind).file_keys)
    top.table(dict.fromkeys([*_COMMON_KEYS, *own_keys]))


def _column(states: list[Field], key: str) -> list[float]:
    return [state[key].number() if key in state else 0.0 for state in states]


def _start(top: Field, states: list[Field]) -> list[float] | str:
    if "start" not in top:
        return _column(states, "start")
    if top["start"].value != "stationary":
        top["start"].fail('write "stationary", or leave it out and give each state its own `start`')
    for state in states:
        if "start" in state:
            state["start"].fail("the start is stationary; remove this")
    return "stationary"


def _range(section: Field) -> dict[str, list[float]]:
    return {name: section[name].vector(2, "end of the range") for name in section.table()}


def _transitions(top: Field, states: list[Field], names: list[str]) -> Edges | InputTransitions:
    if "transition_inputs" not in top:
        if "missing_inputs" in top:
            top["missing_inputs"].fail("it goes with transition_inputs; add that, or remove this")
        return _edges(states, names)
    inputs = [item.text() for item in top["transition_inputs"].items()]
    check_texts(["logit", *inputs], "transition_inputs, with `logit`,")
    indices = {name: index for index, name in enumerate(names)}
    check_size(top, (1 + len(inputs)) * len(names) ** 2)
    terms = np.zeros((1 + len(inputs), len(names), len(names)))
    terms[0][~np.eye(len(names), dtype=np.bool_)] = -np.inf
    for source, state in enumerate(states):
        for target in state["to"].table(indices) if "to" in state else ():
            edge = state["to"][target]
            if indices[target] == source:
                edge.fail("the logits are against staying, which so has none; remove it")
            edge.table(("logit", *inputs))
            slopes = [edge[name].number() if name in edge else 0.0 for name in inputs]
            terms[:, source, indices[target]] = edge["logit"].number(), *slopes
    missing = top["missing_inputs"] if "missing_inputs" in top else Field({})
    stand_ins = {name: missing[name].number() for name in missing.table(inputs)}
    return InputTransitions(terms[0], dict(zip(inputs, terms[1:], strict=True)), stand_ins)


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
    keys = section.table(("baseline", "false_alarm_every", "rule", "groups", "ring", "calibration"))
    given: dict[str, Any] = {"baseline": None}
    if "baseline" in keys or "rule" not in keys:
        field = section["baseline"]
        is_list = isinstance(field.value, list)
        given["baseline"] = [item.text() for item in field.items()] if is_list else field.text()
    if "false_alarm_every" in keys:
        given["false_alarm_every"] = section["false_alarm_every"].number()
    if "ring" in keys:
        given["ring"] = section["ring"].array()
    if "groups" in keys:
        given["groups"] = {
            name: _group(section["groups"][name]) for name in section["groups"].table()
        }
    for key, name, kind in (
        ("rule", "rules", list[StayRule]),
        ("calibration", "calibration", Calibration),
    ):
        try:
            given |= {name: msgspec.convert(keys[key], kind)} if key in keys else {}
        except msgspec.ValidationError as error:
            section[key].fail(str(error))
    try:
        return AlertRule(**given)
    except ModelError as error:
        section.fail(str(error))


def _group(members: Field) -> Any:
    if isinstance(members.value, dict):
        return dict(zip(members.value, members.numbers(), strict=True))
    return members.array()
