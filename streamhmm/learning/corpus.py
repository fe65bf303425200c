"""Training data: telling one sequence from many, and holding them encoded end to end."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Integers
from streamhmm.base.errors import ModelError, ObservationError
from streamhmm.base.missing import is_missing
from streamhmm.base.wording import brief
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.observations import as_column
from streamhmm.model import Alphabet, Emission


class Corpus(NamedTuple):
    """Sequence i is `encoded[bounds[i]:bounds[i + 1]]`."""

    encoded: Encoded
    bounds: Integers
    #: For training, the state of each step, or `UNLABELLED`.
    known: Integers | None = None

    @classmethod
    def of(cls, pieces: Sequence[Encoded]) -> "Corpus":
        bounds = np.array([0, *accumulate(map(len, pieces))])
        if not bounds[-1]:
            raise ModelError("there are no observations: the input is empty")
        return cls(pieces[0] if len(pieces) == 1 else np.concatenate(pieces), bounds)

    @property
    def firsts(self) -> Integers:
        """Where each sequence that is not empty begins."""
        return self.bounds[:-1][self.bounds[:-1] < self.bounds[1:]]

    def spans(self) -> Iterator[slice]:
        """Where each sequence that is not empty lies."""
        return (slice(a, b) for a, b in pairwise(self.bounds.tolist()) if a < b)

    def shards(self, size: int) -> list["Corpus"]:
        """Runs of whole sequences, each of about `size` observations."""
        if len(self.bounds) == 2 or len(self.encoded) <= size:
            return [self]
        marks = np.searchsorted(self.bounds, np.arange(size, len(self.encoded), size))
        cuts = dict.fromkeys([0, *marks.tolist(), len(self.bounds) - 1])
        return [self._part(self.bounds[a : b + 1]) for a, b in pairwise(cuts)]

    def _part(self, bounds: Integers) -> "Corpus":
        steps = slice(bounds[0], bounds[-1])
        known = None if self.known is None else self.known[steps]
        return Corpus(self.encoded[steps], bounds - bounds[0], known)

    def only(self, kept: Any) -> "Corpus":
        """The same sequences without the observations that the mask leaves out."""
        return Corpus(self.encoded[kept], np.append(0, np.cumsum(kept))[self.bounds])

    def error(self, position: int, reason: str) -> ObservationError:
        """Blames the observation at `position` of `encoded`."""
        index = int(np.searchsorted(self.bounds, position, side="right")) - 1
        where = f" (in sequence {index})" if len(self.bounds) > 2 else ""
        return ObservationError(reason + where, position - int(self.bounds[index]))

    def refuse(self, reasons: Mapping[int, str]) -> None:
        """Raises for the first of the positions that are given a reason, if any is."""
        if reasons:
            raise self.error(*min(reasons.items()))


def are_alike_arrays(columns: Sequence[Any]) -> bool:
    """Whether they can be joined without changing any value."""
    forms = {(c.dtype.kind, c.shape[1:]) if type(c) is np.ndarray else None for c in columns}
    return len(forms) == 1 and None not in forms


def encode_leniently(sequences: Sequence[Any], emission: Emission) -> tuple[Corpus, dict[int, str]]:
    """With the reason for each position that was rejected, and is missing in the corpus."""
    if are_alike_arrays(sequences):
        # One call for all, since a short sequence costs less than a call does.
        corpus = Corpus.of(sequences)
        encoded, reasons = emission.encode_leniently(corpus.encoded)
        return Corpus(encoded, corpus.bounds), reasons
    outcomes = list(map(emission.encode_leniently, sequences))
    corpus = Corpus.of([encoded for encoded, _ in outcomes])
    found = zip(corpus.bounds.tolist(), outcomes, strict=False)
    return corpus, {first + t: why for first, (_, reasons) in found for t, why in reasons.items()}


def encode_sequences(sequences: Sequence[Any], emission: Emission) -> Corpus:
    corpus, reasons = encode_leniently(sequences, emission)
    corpus.refuse(reasons)
    return corpus


def sequences_for(data: Any, emission: Emission) -> tuple[list[Any], bool]:
    """`as_sequences` for a model that already exists."""
    alphabet = emission.alphabet if emission.symbolic else None
    return as_sequences(data, emission.width > 1, alphabet)


def as_sequences(
    data: Any, vectors: bool | None, alphabet: Alphabet | None = None, settled: bool = False
) -> tuple[list[Any], bool]:
    """A list of sequences, and whether `data` was a single one.

    `vectors` says whether an observation is several numbers. If that is not known, the rows of an
    array are observations, and the items of a list of lists are sequences, unless they look
    like rows and nothing else has `settled` it.
    """
    if isinstance(data, str) or hasattr(data, "columns"):
        return [data], True
    items = as_column(data)
    if isinstance(items, np.ndarray) and items.ndim > 1:
        single = items.ndim == 2 and (vectors is not False or items.shape[1] == 1)
    else:
        first = first_present(items)
        if isinstance(first, str):
            single = vectors is not False or _are_symbols(items, first, alphabet)
        elif vectors and is_listed(first) and not hasattr(first, "columns"):
            nested = (isinstance(value, Mapping) or is_listed(value) for value in first)
            single = bool(len(first)) and not any(nested)
        else:
            single = not is_listed(first) or hasattr(first, "_fields")
            if vectors is None and not (single or settled):
                _refuse_table(items)
    if single:
        return [items], True
    return [_reusable(item, index) for index, item in enumerate(items)], False


def _refuse_table(items: Any) -> None:
    """Many short lists of one length are what `tolist` makes of an array of rows."""
    if all(type(item) in (list, tuple) for item in items):
        length, *others = set(map(len, items))
        cell = first_present(items[0])
        if not others and 0 < length < len(items) and not isinstance(cell, list | tuple | Mapping):
            raise ModelError(
                f"these {len(items):,} lists could be one sequence of rows with {length} features "
                f"each, or {len(items):,} sequences of {length} steps: give numpy.array(data) for "
                "the first, or a list of arrays for the second"
            )


def column_of(values: Any) -> Any:
    """A list or an array. A text is its characters."""
    return list(values) if isinstance(values, str) else as_column(values)


def first_present(values: Iterable[Any]) -> Any:
    return next((value for value in values if not is_missing(value)), None)


def is_listed(value: Any) -> bool:
    if isinstance(value, str | bytes | Mapping | Set):
        return False
    return isinstance(value, Iterable) and bool(getattr(value, "ndim", 1))


def _reusable(sequence: Any, index: int) -> Any:
    if type(sequence) is np.ndarray and sequence.ndim:
        return sequence
    if not (isinstance(sequence, str) or is_listed(sequence)):
        raise ModelError(f"sequence {index} is {brief(sequence)}; give a list or an array")
    return sequence if hasattr(sequence, "__len__") else list(sequence)


def _are_symbols(texts: Any, first: str, alphabet: Alphabet | None) -> bool:
    """Whether each text is one symbol, rather than a sequence of characters."""
    if len(first) == 1:
        return True
    if alphabet is not None:
        return alphabet.find(first) is not None or None in map(alphabet.find, set(first))
    if len(set(map(str, texts))) == len(texts):
        raise ModelError(
            f"{brief(first)} could be a symbol or a sequence of characters: "
            "give each sequence as a list of its symbols"
        )
    return True
