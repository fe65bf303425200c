"""Models that know nothing yet but the form and the overall look of the data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamhmm.base.errors import ModelError
from streamhmm.emissions.alphabet import Symbol
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import Outline, estimator_of
from streamhmm.emissions.registry import family_named, family_names
from streamhmm.emissions.rules import Rules, one_of, whole_number
from streamhmm.learning.corpus import (
    Corpus,
    as_sequences,
    column_of,
    encode_sequences,
    first_present,
    is_listed,
)
from streamhmm.learning.labels import joined
from streamhmm.learning.update import require_option
from streamhmm.model import HMM, Alphabet, Emission

#: Without an initial model every transition is open, and the cost is their number.
MAX_DENSE_STATES = 2048
MAX_COMPONENTS = 256


@dataclass(frozen=True)
class EmissionSpec:
    """What the user has said about the emissions of a model that is trained from nothing."""

    kind: str
    symbols: Iterable[Any] | None = None
    unknown: Symbol | None = None
    features: Sequence[str] | None = None
    components: int | None = None

    def __post_init__(self) -> None:
        one_of(self.kind, family_names(), "an emission family")
        for name in ("symbols", "unknown", "components"):
            if getattr(self, name) is not None:
                require_option(self.family, name)
        if self.components is not None:
            whole_number(self.components, "components", 1, MAX_COMPONENTS)
        if self.symbols is not None and not isinstance(self.symbols, Alphabet):
            declared = Alphabet(self.symbols)
            lacks = self.unknown is not None and declared.find(self.unknown) is None
            symbols = [*declared.symbols, self.unknown] if lacks else declared.symbols
            object.__setattr__(self, "symbols", Alphabet(symbols, self.unknown))

    @property
    def alphabet(self) -> Alphabet | None:
        return self.symbols if isinstance(self.symbols, Alphabet) else None

    @property
    def family(self) -> type[Emission]:
        return family_named(self.kind)

    def sequences(self, data: Any) -> tuple[list[Any], bool]:
        if self.family.symbolic:
            return as_sequences(data, False, self.alphabet)
        wide = estimator_of(self.family).takes_rows or len(self.features or ()) > 1
        return as_sequences(data, True if wide else None)

    def read(self, sequences: Sequence[Any]) -> tuple[Emission, Corpus]:
        """The family's template for these sequences, and them encoded by it."""
        template = estimator_of(self.family).template(self._outline(sequences))
        corpus = encode_sequences(sequences, template)
        corpus.refuse(template.untrainable(corpus.encoded))
        return template, corpus

    def _outline(self, sequences: Sequence[Any]) -> Outline:
        if self.family.symbolic:
            alphabet = self.alphabet or Alphabet.from_values(_all_symbols(sequences), self.unknown)
            return Outline(0, self.features, alphabet, self.components)
        width, names = _columns(sequences)
        features = names if self.features is None else self.features
        width = len(features or self.alphabet or range(width))
        return Outline(width, features, self.alphabet, self.components)


def _all_symbols(sequences: Sequence[Any]) -> Any:
    columns = map(column_of, sequences)
    return joined([c.ravel() if isinstance(c, np.ndarray) else c for c in columns])


def _columns(sequences: Sequence[Any]) -> tuple[int, list[str] | None]:
    """How many numbers the first observation has, and their names if it gives them."""
    for sequence in sequences:
        if hasattr(sequence, "columns"):
            names = list(sequence.columns)
            return len(names), names if all(isinstance(name, str) for name in names) else None
        if (first := first_present(column_of(sequence))) is not None:
            width = len(first) if is_listed(first) or isinstance(first, Mapping) else 1
            return max(width, 1), list(first) if isinstance(first, Mapping) else None
    return 1, None


def require_evidence(emission: Emission, encoded: Encoded) -> None:
    """Looks at the first step alone if it can, since that nearly always settles it."""
    if emission.missing(encoded[:1]).all() and emission.missing(encoded).all():
        raise ModelError("there is nothing to train on: every observation is missing")


def pooled(template: Emission, encoded: Encoded, rules: Rules) -> Emission:
    """`template` with one state, which describes all of the data and rules out nothing."""
    require_evidence(template, encoded)
    if template.width > 1 and (absent := np.isnan(encoded).all(axis=0)).any():
        feature = int(absent.argmax())
        name = template.features[feature] if template.features else f"number {feature + 1}"
        raise ModelError(f"the feature {name} is always missing; leave it out")
    emission: Emission = estimator_of(template).pooled(template, encoded, rules)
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
