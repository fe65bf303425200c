"""Models that know nothing yet but the form and the overall look of the data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamhmm.base.errors import ModelError
from streamhmm.emissions.alphabet import Symbol
from streamhmm.emissions.emission import Encoded
from streamhmm.kernels.densities import count_unfit
from streamhmm.learning.corpus import (
    Corpus,
    as_sequences,
    column_of,
    encode_sequences,
    first_present,
    is_listed,
    missing_steps,
)
from streamhmm.learning.count_estimators import with_table
from streamhmm.learning.gaussian_estimators import GAUSSIAN, gaussian_of, locate, mixture_of
from streamhmm.learning.labels import joined
from streamhmm.learning.rules import Rules, one_of, whole_number
from streamhmm.learning.statistics import ESTIMATORS
from streamhmm.learning.update import is_gaussian
from streamhmm.model import HMM, Alphabet, Categorical, Emission, Multinomial, Poisson, Scores

#: Without an initial model every transition is open, and the cost is their number.
MAX_DENSE_STATES = 2048
MAX_COMPONENTS = 256
#: The square of a larger reading could overflow.
LARGEST_READING = 1e140
TOO_LARGE = f"it is too large to train on: the limit is {LARGEST_READING:g}"
_FREQUENT_COUNTS = 1e15


@dataclass(frozen=True)
class EmissionSpec:
    """What the user has said about the emissions of a model that is trained from nothing."""

    kind: str
    symbols: Iterable[Any] | None = None
    unknown: Symbol | None = None
    features: Sequence[str] | None = None
    components: int | None = None

    def __post_init__(self) -> None:
        one_of(self.kind, ESTIMATORS, "an emission family")
        for name, kinds in [
            ("symbols", ("categorical", "multinomial")),
            ("unknown", ("categorical",)),
            ("components", ("gaussian-mixture",)),
        ]:
            if getattr(self, name) is not None and self.kind not in kinds:
                raise ModelError(f"{name} is for {' or '.join(kinds)} emissions, not {self.kind}")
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

    def sequences(self, data: Any) -> tuple[list[Any], bool]:
        if self.kind == "categorical":
            return as_sequences(data, False, self.alphabet)
        wide = self.kind in ("multinomial", "scores") or len(self.features or ()) > 1
        return as_sequences(data, True if wide else None)

    def reader(self, sequences: Sequence[Any]) -> Emission:
        """An emission that can encode the sequences, whatever its parameters."""
        features = self.features
        if self.kind == "categorical":
            alphabet = self.alphabet or Alphabet.from_values(_all_symbols(sequences), self.unknown)
            return Categorical(
                [np.full(len(alphabet), 1 / len(alphabet))], alphabet, features=features
            )
        width, names = _columns(sequences)
        features = names if features is None else features
        width = len(features) if features else len(self.alphabet or range(width))
        ones = np.ones((1, width))
        if self.kind == "scores":
            return Scores(width, features=features)
        if self.kind == "poisson":
            return Poisson(ones, features=features)
        if self.kind == "multinomial":
            named = self.alphabet is None or set(self.alphabet.spellings) == set(features or ())
            return Multinomial(
                ones / width, features if named else self.alphabet, features=features
            )
        if self.kind == "gaussian":
            return gaussian_of(ones, ones, features)
        count = self.components or 2
        components = GAUSSIAN.reordered(gaussian_of(ones, ones, None), np.zeros(count, np.int64))
        return mixture_of(np.full((1, count), 1 / count), components, features)

    def read(self, sequences: Sequence[Any]) -> tuple[Emission, Corpus]:
        emission = self.reader(sequences)
        corpus = encode_sequences(sequences, emission)
        if is_gaussian(emission) and (wild := too_large(corpus.encoded)):
            raise corpus.error(wild[0], TOO_LARGE)
        return emission, corpus


def too_large(readings: Encoded) -> list[int]:
    """The positions of those past the limit."""
    if not count_unfit(readings, -LARGEST_READING, LARGEST_READING, False):
        return []
    return list(np.flatnonzero((np.abs(readings) > LARGEST_READING).any(axis=1)).tolist())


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
    if missing_steps(encoded[:1], emission).all() and missing_steps(encoded, emission).all():
        raise ModelError("there is nothing to train on: every observation is missing")


def overall(reader: Emission, encoded: Encoded, rules: Rules) -> Emission:
    """`reader` with one state, which describes all of the data and rules out nothing."""
    require_evidence(reader, encoded)
    if isinstance(reader, Scores):
        return reader
    if isinstance(reader, Categorical):
        counts = np.bincount(encoded, minlength=len(reader.symbols) + 1)[:-1] + 1.0
        return with_table(reader, counts[None] / counts.sum())
    present = (~np.isnan(encoded)).sum(axis=0)
    if not present.all():
        feature = int(present.argmin())
        name = reader.features[feature] if reader.features else f"number {feature + 1}"
        raise ModelError(f"the feature {name} is always missing; leave it out")
    sums = np.nansum(encoded, axis=0) + 1.0
    if isinstance(reader, Poisson):
        return Poisson(np.minimum(sums / present, _FREQUENT_COUNTS)[None], features=reader.features)
    if isinstance(reader, Multinomial):
        trials = int(np.clip(np.median(np.nansum(encoded, axis=1)), 1, _FREQUENT_COUNTS))
        table = sums[None] / sums.sum()
        return Multinomial(table, reader.alphabet, trials=trials, features=reader.features)
    medians, spreads, _ = locate(encoded)
    assert rules.variance_floor is not None
    variances = np.maximum(spreads**2, rules.variance_floor)
    one = GAUSSIAN.constrained(gaussian_of(medians[None], variances[None], reader.features), rules)
    if (weights := getattr(reader, "weights", None)) is None:
        return one
    return mixture_of(weights, GAUSSIAN.reordered(one, np.zeros(weights.size, int)), one.features)


def uniform_model(emission: Emission, states: Sequence[str] | int, end: bool) -> HMM:
    """Every state has the one state's `emission`, and every move is as likely as any other."""
    n = states if isinstance(states, int) else len(states)
    if n > MAX_DENSE_STATES:
        raise ModelError(
            f"{n:,} states are too many to train with every transition open: "
            f"the limit is {MAX_DENSE_STATES:,}"
        )
    if isinstance(emission, Scores) and emission.width != n:
        raise ModelError(f"there are {n} states, but {emission.width} scores in each observation")
    ways = n + bool(end)
    return HMM(
        np.full(n, 1 / n),
        np.full((n, n), 1 / ways),
        ESTIMATORS[emission.kind].reordered(emission, np.zeros(n, np.int64)),
        None if isinstance(states, int) else states,
        np.full(n, 1 / ways) if end else None,
    )


def rare_symbols(emission: Categorical, encoded: Encoded) -> Any:
    """A mask of the symbols seen just once, which stand in for those never seen."""
    rare = np.bincount(encoded, minlength=len(emission.symbols) + 1)[:-1] == 1
    rare[emission.alphabet.unknown_code] = False
    return rare


def without_rare_symbols(emission: Categorical, corpus: Corpus) -> tuple[Emission, Corpus]:
    """The same data with the unknown symbol in place of each symbol that was seen once."""
    kept = np.append(~rare_symbols(emission, corpus.encoded), True)
    codes = (np.cumsum(kept) - 1).astype(np.int32)
    codes[~kept] = codes[emission.alphabet.unknown_code]
    symbols = [symbol for symbol, keep in zip(emission.symbols, kept, strict=False) if keep]
    form = EmissionSpec("categorical", symbols, emission.unknown, emission.features)
    return form.reader([]), corpus._replace(encoded=codes[corpus.encoded])
