"""Models that know nothing yet but the form and the overall look of the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamhmm.base.errors import ModelError
from streamhmm.base.numbers import number_in
from streamhmm.base.wording import brief, listing
from streamhmm.emissions.alphabet import Symbol
from streamhmm.emissions.columns import input_names
from streamhmm.emissions.estimator import Outline, estimator_of
from streamhmm.emissions.observed import observe
from streamhmm.emissions.registry import DEFAULT_FAMILY, family_for, family_named, family_names
from streamhmm.emissions.rules import Rules, one_of, whole_number
from streamhmm.learning.corpus import as_sequences, column_of, encode_sequences
from streamhmm.learning.frames import columns_of, first_columns, require_columns
from streamhmm.learning.labels import joined, label_each_item
from streamhmm.learning.logits import undriven
from streamhmm.learning.training_set import TrainingSet
from streamhmm.learning.update import require_option
from streamhmm.model import HMM, Alphabet, Emission

#: Without an initial model every transition is open, and the cost is their number.
MAX_DENSE_STATES = 2048
MAX_COMPONENTS = 256
_VALUES_LOOKED_AT = 10_000


@dataclass(frozen=True)
class ChainForm:
    """What the user has said about the start and the transitions."""

    end: bool = False
    start: str | None = None
    inputs: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.start is not None and not (isinstance(self.start, str) and self.stationary):
            raise ModelError(f'start is {brief(self.start)}; use "stationary", or leave it out')
        asked = {
            "end": self.end,
            "a stationary start": self.start,
            "transition_inputs": self.inputs,
        }
        if len(both := [name for name, value in asked.items() if value]) > 1:
            raise ModelError(f"{both[0]} and {both[1]} do not go together; leave out one")

    @property
    def stationary(self) -> bool:
        return self.start == "stationary"

    def applied(self, model: HMM, data: TrainingSet) -> HMM:
        """A model that has no zeros, with any stationary start or inputs that were asked for."""
        if self.inputs:
            driven = undriven(model.transitions, self.inputs, data.columns(self.inputs))
            return model.replace(transitions=driven)
        return model.replace(start=self.start) if self.stationary else model


@dataclass(frozen=True)
class EmissionSpec:
    """What the user has said about the emissions of a model that is trained from nothing."""

    #: A family, or one for each feature by name. None is symbols, unless they look like readings.
    kind: str | Mapping[str, str] | None
    symbols: Any = None
    unknown: Symbol | None = None
    features: Sequence[str] | None = None
    components: int | None = None
    order: int = 0
    inputs: Sequence[str] = ()

    def __post_init__(self) -> None:
        kinds: list[Any] = list((self._kinds or {}).values()) or [
            DEFAULT_FAMILY if self.kind is None else self.kind
        ]
        families = [family_named(one_of(k, family_names(), "an emission family")) for k in kinds]
        whole_number(self.order, "order", 0)
        asked = {"symbols": self.symbols, "unknown": self.unknown, "components": self.components}
        for name, value in (
            asked | {"order": self.order or None, "inputs": self.inputs or None}
        ).items():
            if value is not None:
                takers = (family for family in families if name in estimator_of(family).options)
                require_option(next(takers, families[0]), name)
        if self.components is not None:
            whole_number(self.components, "components", 1, MAX_COMPONENTS)
        if self._kinds and self.symbols is not None:
            if not isinstance(self.symbols, Mapping):
                raise ModelError("with a family for each feature, give symbols by feature too")
            require_columns(list(self.symbols), list(self._kinds))
        elif self.symbols is not None:
            object.__setattr__(self, "symbols", self._declared(self.symbols))

    @property
    def alphabet(self) -> Alphabet | None:
        return self.symbols if isinstance(self.symbols, Alphabet) else None

    @property
    def family(self) -> type[Emission]:
        return family_for(self._kinds or self.kind or DEFAULT_FAMILY)

    def sequences(self, data: Any, form: ChainForm, labels: Any = None) -> tuple[list[Any], bool]:
        """As `as_sequences`. Any `labels` show whether lists of numbers are rows or sequences."""
        columns = len(self.features or self._kinds or "x") + len(self.inputs) + len(form.inputs)
        if columns == 1 and self.family.symbolic:
            return as_sequences(data, False, self.alphabet)
        takes_rows = estimator_of(self.family).takes_rows and not self._kinds
        if columns > 1 or takes_rows or label_each_item(labels, data):
            return as_sequences(data, True)
        return as_sequences(data, None, settled=labels is not None or bool(self.features))

    def read(self, sequences: Sequence[Any], form: ChainForm) -> TrainingSet:
        """The family's template for these sequences, and them encoded by it."""
        width, names = first_columns(sequences)
        given = None if self.features is None else input_names(self.features)
        if self._kinds or self.inputs or form.inputs:
            return self._read_by_name(sequences, form, names or given, given)
        features = given if self.family.symbolic else given or names
        width = len(features or self.alphabet or range(width))
        template = self._template(sequences, width, features)
        return TrainingSet(template, template, encode_sequences(sequences, template))

    def _read_by_name(
        self, sequences: Sequence[Any], form: ChainForm, names: Any, chosen: Any
    ) -> TrainingSet:
        """`names` are those of the data's columns, if known, and `chosen` the user's features."""
        inputs = list(dict.fromkeys([*self.inputs, *form.inputs]))
        if not (names or self._kinds):
            raise ModelError("inputs are columns by name: give a frame, or name all in features")
        emitted = list(self._kinds or (name for name in chosen or names if name not in inputs))
        names = names or [*emitted, *inputs]
        require_columns([*emitted, *inputs], names)
        if both := [name for name in emitted if name in inputs]:
            raise ModelError(f"{brief(both[0])} cannot be both a feature and an input")
        if not emitted:
            raise ModelError(f"every column is an input ({listing(inputs)}), so none is emitted")
        parts = [columns_of(sequence, names, emitted) for sequence in sequences]
        template = self._template(parts, len(emitted), emitted)
        observed = observe(template, form.inputs, None)
        parts = [columns_of(sequence, names, observed.column_names) for sequence in sequences]
        return TrainingSet(template, observed, encode_sequences(parts, observed))

    @property
    def _kinds(self) -> dict[str, str] | None:
        return dict(self.kind) if isinstance(self.kind, Mapping) else None

    def _declared(self, symbols: Any) -> Alphabet:
        if isinstance(symbols, Alphabet):
            return symbols
        declared = Alphabet(symbols)
        lacks = self.unknown is not None and declared.find(self.unknown) is None
        return Alphabet([*declared.symbols, *[self.unknown] * lacks], self.unknown)

    def _template(self, sequences: Sequence[Any], width: int, features: Any) -> Emission:
        alphabet, alphabets = self.alphabet, {}
        if self.family.symbolic:
            width, alphabet = 0, alphabet or self._seen(sequences)
        for name, kind in (self._kinds or {}).items():
            if name in (self.symbols or ()):
                alphabets[name] = self._declared(self.symbols[name])
            elif family_named(kind).symbolic:
                alphabets[name] = self._seen([columns_of(xs, features, [name]) for xs in sequences])
        more = self.order, tuple(self.inputs), self._kinds, alphabets
        outline = Outline(width, features, alphabet, self.components, *more)
        template: Emission = estimator_of(self.family).template(outline)
        return template

    def _seen(self, sequences: Sequence[Any]) -> Alphabet:
        values = joined(list(map(_cells, sequences)))
        if self.kind is None and look_like_readings(values):
            raise ModelError(
                'the observations look like readings: give emission="gaussian", '
                'or emission="categorical" if each distinct number is a symbol'
            )
        return Alphabet.from_values(values, self.unknown)


def _cells(sequence: Any) -> Any:
    """Of a sequence that has one column."""
    column = column_of(sequence)
    if isinstance(column, np.ndarray):
        return column.ravel()
    return [cell[0] if type(cell) is list and len(cell) == 1 else cell for cell in column]


def look_like_readings(values: Any) -> bool:
    """Numbers with fractions would pass for symbols, and give a useless model without a word."""
    texts = {str(value).strip() for value in values[:_VALUES_LOOKED_AT]}
    numbers = {number for number in map(number_in, texts) if number is not None}
    return 2 * len(numbers) > len(texts) and not all(float(x).is_integer() for x in numbers)


def pooled(data: TrainingSet, rules: Rules) -> Emission:
    """The template with one state, which describes all of the data and rules out nothing."""
    observed, encoded = data.observed, data.corpus.encoded
    if observed.width > 1 and (absent := np.isnan(encoded[:, : observed.width]).all(axis=0)).any():
        name = "number " * (not observed.features) + observed.column_names[absent.argmax()]
        raise ModelError(f"the feature {name} is always missing; leave it out")
    emission: Emission = estimator_of(data.emission).pooled(data.emission, data.own.encoded, rules)
    return emission


def uniform_model(emission: Emission, states: Sequence[str] | int, end: bool) -> HMM:
    """Every state has the one state's `emission`, and every move is as likely as any other."""
    n = states if isinstance(states, int) else len(states)
    if n > MAX_DENSE_STATES:
        raise ModelError(
            f"{n:,} states are too many to train with every transition open: "
            f"the limit is {MAX_DENSE_STATES:,}"
        )
    ways = n + bool(end)
    return HMM(
        np.full(n, 1 / n),
        np.full((n, n), 1 / ways),
        estimator_of(emission).reordered(emission, np.zeros(n, np.int64)),
        None if isinstance(states, int) else states,
        np.full(n, 1 / ways) if end else None,
    )
