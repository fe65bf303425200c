"""Emissions with a family for each feature. The features are independent given the state."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Document, Field
from streamhmm.base.wording import brief, shown
from streamhmm.emissions.columns import (
    INPUTS,
    ColumnEmission,
    Part,
    checked_inputs,
    side_by_side,
    summable,
)
from streamhmm.emissions.emission import Emission, Encoded
from streamhmm.emissions.estimator import Estimator, Outline, estimator_of
from streamhmm.emissions.file_keys import read_features
from streamhmm.emissions.free import Free, joined
from streamhmm.emissions.parameters import StateError, distinct_names, unchecked_copy
from streamhmm.emissions.registry import family_named, require_registered
from streamhmm.emissions.rivals import JoinedRivals, Rivals, Source
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import too_large
from streamhmm.kernels.calls import Calls
from streamhmm.kernels.rows import add_rows

#: In a file these are tables by feature. Any other key of a family holds for all its features.
_BY_FEATURE = ("symbols", "unknown")


class Composite(ColumnEmission):
    """Each feature has an emission of its own: `{"power": StudentT(...), "door": ...}`."""

    kind = "composite"
    file_format = 2
    file_keys = (*_BY_FEATURE, "order", "inputs")

    def __init__(self, parts: Mapping[str, Emission]) -> None:
        if not isinstance(parts, Mapping) or not parts:
            raise ModelError(f"give an emission for each feature, by name, not {brief(parts)}")
        names = distinct_names(parts, len(parts), "features")
        own = [_named(part, name) for name, part in zip(names, parts.values(), strict=True)]
        if len({part.n_states for part in own}) > 1:
            raise ModelError("every feature's emission must have the same number of states")
        regressions = {(p.order, p.inputs) for p in own if "order" in p.file_keys}
        if len(regressions) > 1:
            raise ModelError("every gaussian feature must have the same order and inputs")
        self.order, self.inputs = regressions.pop() if regressions else (0, ())
        self.width = len(names) + len(self.inputs)
        self.features = columns = distinct_names(names + self.inputs, self.width, "features")
        self.n_states = own[0].n_states
        self.column_kinds = (*(p.column_kinds[0] for p in own), *(INPUTS,) * len(self.inputs))
        self._parts = [
            Part(part, np.array([at, *map(columns.index, part.inputs)]), self.width)
            for at, part in enumerate(own)
        ]

    @property
    def parts(self) -> dict[str, Emission]:
        """Each feature's emission."""
        return {self.column_names[p.columns[0]]: p.emission for p in self._parts}

    @classmethod
    def read(cls, top: Field, states: list[Field]) -> Self:
        kinds = top["emission"]
        names = read_features(top) or list(kinds.table())
        if not names or sorted(names) != sorted(kinds.table()):
            kinds.fail("name a family for each feature, and for nothing else")
        for state in states:
            state["emit"].table(names)
        families = {name: _family_in(kinds[name]) for name in names}
        for key in cls.file_keys:
            takers = [name for name, family in families.items() if key in family.file_keys]
            if key in top and not takers:
                top.fail(f"none of these families has `{key}`; remove it")
            if key in top and key in _BY_FEATURE:
                top[key].table(takers)
        parts = {}
        for name, family in families.items():
            own: Document = {"features": [name]}
            for key in set(family.file_keys) & set(top.value):
                if key not in _BY_FEATURE or name in top[key]:
                    own[key] = top.value[key][name] if key in _BY_FEATURE else top.value[key]
            if family.symbolic and "symbols" not in own:
                top.fail(f"{shown(name)} has no symbols; add symbols = {{ {shown(name)} = [...] }}")
            try:
                parts[name] = family.read(Field(own), [_Section(s["emit"][name]) for s in states])
            except StateError as error:
                raise StateError(error.state, f"{shown(name)}: {error.fault}") from None
        return cls(parts)

    def write(self) -> tuple[Document, list[Any]]:
        kinds = {name: part.kind for name, part in self.parts.items()}
        top: Document = {"emission": kinds, "features": list(kinds)}
        emits: list[Document] = [{} for _ in range(self.n_states)]
        for name, part in self.parts.items():
            settings, own = part.write()
            for key, value in settings.items():
                if key in _BY_FEATURE:
                    top.setdefault(key, {})[name] = value
                elif key != "features":
                    top[key] = value
            for emit, value in zip(emits, own, strict=True):
                emit[name] = value
        return top, emits

    def parameters(self) -> dict[str, Any]:
        parts = [part.emission for part in self._parts]
        return {
            "families": [part.kind for part in parts],
            "symbols": [part.parameters().get("symbols") for part in parts],
            **{f"{i}.{k}": v for i, part in enumerate(parts) for k, v in part.parameters().items()},
        }

    def replace(self, **changes: Any) -> Self:
        """The same but for the emissions of some features."""
        return type(self)(self.parts | changes)

    @property
    def n_parameters(self) -> int:
        return sum(part.emission.n_parameters for part in self._parts)

    def split(self, rows: Floats) -> Iterator[tuple[Emission, Encoded]]:
        """Each feature's emission, and the rows as it encodes them."""
        return ((part.emission, part.rows(rows)) for part in self._parts)

    def log_likelihoods(self, encoded: Encoded) -> Floats:
        self.require_rows(encoded)
        first, *others = self._parts
        logs = summable(first.emission.log_likelihoods(first.rows(encoded)))
        for part in others:
            part.add_logs(encoded, logs)
        return logs

    def bind_logs(self, calls: Calls, row: Floats, out: Floats) -> None:
        each = np.zeros((len(self._parts), len(out)))
        for part, own in zip(self._parts, each, strict=True):
            part.emission.bind_logs(calls, part.bind_row(calls, row), own)
        calls.add(add_rows, each, out[: self.n_states])

    def differences(self, rows: Encoded, reference: int) -> Floats:
        return np.asarray(sum(part.differences(own, reference) for part, own in self.split(rows)))

    def sample_given(
        self, path: Integers, rng: Generator, given: Floats | None = None, past: Any = None
    ) -> NDArray[Any]:
        given = checked_inputs(given, len(path), self.inputs)
        return side_by_side([*(part.sample(path, rng, given, past) for part in self._parts), given])

    def rivals(self, baseline: int) -> Rivals:
        return JoinedRivals(
            Source(
                part.emission.rivals(baseline),
                part.rows,
                part.bind_row,
                key=f"{at}:",
                words=f"{self.column_names[at]}: " if part.emission.symbolic else "",
            )
            for at, part in enumerate(self._parts)
        )

    def cumulative(self, rows: Encoded) -> tuple[Floats, Floats]:
        below, through = zip(*(part.cumulative(own) for part, own in self.split(rows)), strict=True)
        return np.concatenate(below, axis=2), np.concatenate(through, axis=2)

    def predicted_mean(self, weights: Floats, row: Encoded) -> Floats:
        return np.concatenate([part.predicted_mean(weights, own) for part, own in self.split(row)])

    def describe(self, state: int) -> str:
        return "; ".join(
            f"{name} {part.describe(state)}" if part.symbolic else part.describe(state)
            for name, part in self.parts.items()
        )

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"families": {name: p.kind for name, p in self.parts.items()}}

    @classmethod
    def untrainable(cls, encoded: Encoded) -> dict[int, str]:
        return too_large(encoded)

    def __repr__(self) -> str:
        return f"Composite({self.parts!r})"


class _Section(Field):
    """A state's section as one feature's family sees it."""

    def __init__(self, emit: Field) -> None:
        super().__init__({"emit": emit.value}, emit.parent, emit.key)
        self._emit = emit

    def __getitem__(self, key: str) -> Field:
        return self._emit


def _family_in(field: Field) -> type[Emission]:
    kind = field.text()
    try:
        return _of_one_feature(family_named(kind))
    except ModelError as error:
        field.fail(str(error))


def _of_one_feature(family: type[Emission]) -> type[Emission]:
    if getattr(family.estimator, "takes_rows", False) or issubclass(family, Composite):
        raise ModelError(f"{family.kind} is a family of whole observations, not of one feature")
    return family


def _named(part: Emission, name: str) -> Emission:
    if not isinstance(part, Emission) or part.emitted > 1:
        raise ModelError(f"{shown(name)} needs an emission of one feature, not {brief(part)}")
    require_registered(_of_one_feature(type(part)))
    return part if part.features and part.features[0] == name else part.replace(features=[name])


@dataclass(slots=True)
class Tallies:
    """One for each feature."""

    each: list[Any]

    def __add__(self, other: "Tallies") -> "Tallies":
        return Tallies([own + more for own, more in zip(self.each, other.each, strict=True)])

    def __mul__(self, factor: float) -> "Tallies":
        return Tallies([own * factor for own in self.each])


def _each(emission: Composite, hook: str, *arguments: Any) -> list[Any]:
    """Calls each feature's estimator, with that feature's share of any rules, rows or tallies."""
    results = []
    for at, part in enumerate(emission._parts):
        shares = [part.emission]
        for argument in arguments:
            if (kind := type(argument)) is Rules:
                argument = argument.of_feature(at)
            elif kind is _Rows:
                argument = part.rows(argument.encoded)
            shares.append(argument.each[at] if kind is Tallies else argument)
        results.append(getattr(estimator_of(part.emission), hook)(*shares))
    return results


def _changed(emission: Composite, hook: str, *arguments: Any) -> Composite:
    """For the hooks that give an emission: the same one, if no feature's has changed."""
    found = _each(emission, hook, *arguments)
    is_same = found == [part.emission for part in emission._parts]
    return emission if is_same else Composite(dict(zip(emission.parts, found, strict=True)))


def _with_parts(emission: Composite, parts: list[Emission]) -> Composite:
    """Unchecked, for parts that differ only in their numbers."""
    return unchecked_copy(emission, _parts=list(map(Part.of, emission._parts, parts)))


class _Rows(NamedTuple):
    encoded: Floats


class CompositeEstimator(Estimator[Composite]):
    options = (
        "symbols",
        "unknown",
        "components",
        "covariance",
        "variance_floor",
        "order",
        "inputs",
    )
    freezable = ("means", "variances", "weights")

    def options_of(self, emission: Composite) -> set[str]:
        return set().union(*_each(emission, "options_of"))

    def template(self, outline: Outline) -> Composite:
        kinds, alphabets = outline.kinds or {}, outline.alphabets or {}
        parts = {}
        for name in outline.features or kinds:
            estimator = estimator_of(_of_one_feature(family_named(kinds[name])))
            own = outline._replace(width=1, features=[name], alphabet=alphabets.get(name))
            parts[name] = estimator.template(own)
        template = Composite(parts)
        if (template.order, template.inputs) != (outline.order, tuple(outline.inputs)):
            raise ModelError("order and inputs are for gaussian features, and there is none")
        return template

    def pooled(self, template: Composite, encoded: Encoded, rules: Rules) -> Composite:
        return _changed(template, "pooled", _Rows(encoded), rules)

    def scaled(self, rules: Rules, encoded: Encoded, emission: Any = None) -> Rules:
        if rules.by_feature is not None:
            return rules
        each = [
            estimator_of(part).scaled(rules.of_feature(at), rows, part)
            for at, (part, rows) in enumerate(emission.split(encoded))
        ]
        return rules._replace(by_feature=tuple(each))

    def gather(self, emission: Composite, encoded: Encoded, weights: Floats) -> Tallies:
        return Tallies(_each(emission, "gather", _Rows(encoded), weights))

    def estimate(self, emission: Composite, tally: Tallies, rules: Rules) -> Composite:
        return _with_parts(emission, _each(emission, "estimate", tally, rules))

    def arrays_in(self, emission: Composite, tally: Tallies) -> Sequence[Floats] | None:
        each = _each(emission, "arrays_in", tally)
        return None if None in each else [array for own in each for array in own]

    def numbers_in(self, emission: Composite) -> Sequence[Floats] | None:
        each = _each(emission, "numbers_in")
        return None if None in each else [array for own in each for array in own]

    def with_numbers(self, emission: Composite, arrays: Iterator[Floats]) -> Composite:
        return _with_parts(emission, _each(emission, "with_numbers", arrays))

    def pseudo_counts(self, emission: Composite) -> Tallies:
        return Tallies(_each(emission, "pseudo_counts"))

    def log_likelihood(self, emission: Composite, tally: Tallies) -> float:
        return float(sum(_each(emission, "log_likelihood", tally)))

    def centres(self, emission: Composite) -> Floats:
        return np.hstack(_each(emission, "centres"))

    def reordered(self, emission: Composite, order: Integers) -> Composite:
        return _changed(emission, "reordered", order)

    def smoothed(self, emission: Composite) -> Floats:
        tables = (each.reshape(emission.n_states, -1) for each in _each(emission, "smoothed"))
        return np.hstack(list(tables))

    def constrained(self, emission: Composite, rules: Rules) -> Composite:
        return _changed(emission, "constrained", rules)

    def free_parameters(self, emission: Composite, rules: Rules) -> int:
        return int(sum(_each(emission, "free_parameters", rules)))

    def free(self, emission: Composite, rules: Rules) -> Free:
        return joined(
            dict(zip(emission.parts, _each(emission, "free", rules), strict=True)), Composite
        )

    def readings(self, emission: Composite) -> NDArray[np.bool_]:
        return np.concatenate(_each(emission, "readings"))

    def continuous(self, emission: Composite) -> NDArray[np.bool_]:
        return np.concatenate(_each(emission, "continuous"))

    def starts_differ(self, n_states: int) -> bool:
        return True

    def points(self, emission: Composite, sample: Encoded) -> Floats:
        return np.hstack(_each(emission, "points", _Rows(sample)))

    def seeded(
        self, emission: Composite, encoded: Encoded, path: Integers, rules: Rules, rng: Generator
    ) -> Composite:
        return _changed(emission, "seeded", _Rows(encoded), path, rules, rng)

    def settled(
        self, emission: Composite, encoded: Encoded, path: Integers, rules: Rules
    ) -> Composite:
        return _changed(emission, "settled", _Rows(encoded), path, rules)

    def count_for_unseen(
        self, emission: Composite, tally: Tallies, encoded: Encoded, path: Integers
    ) -> None:
        _each(emission, "count_for_unseen", tally, _Rows(encoded), path)


Composite.estimator = CompositeEstimator()
