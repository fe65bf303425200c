"""True states, as users give them."""

from collections.abc import Iterable, Sequence, Sized
from itertools import chain
from typing import Any

import numpy as np

from streamhmm.base.arrays import Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief, listing
from streamhmm.emissions.estimator import UNLABELLED as UNLABELLED
from streamhmm.learning.corpus import are_alike_arrays, column_of, first_present, is_listed
from streamhmm.model import Alphabet

# They mean no reading, but as a label they name a state, such as that of having no fault.
_NAMES_DESPITE_LOOKS = ("None", "null", "NULL")


def joined_labels(labels: Any, sequences: Sequence[Any], single: bool) -> Any:
    """The labels of all sequences end to end, once their lengths have been checked."""
    lists = [labels] if single else list(column_of(labels))
    if len(lists) != len(sequences):
        raise ModelError(
            f"there are {len(sequences):,} sequences but {len(lists):,} lists of labels"
        )
    columns = []
    for index, (given, sequence) in enumerate(zip(lists, sequences, strict=True)):
        if not (isinstance(given, str) or is_listed(given)):
            raise ModelError(f"the labels of sequence {index} are {brief(given)}, not a list")
        columns.append(column_of(given))
        if len(columns[-1]) != len(sequence):
            raise ModelError(
                f"sequence {index} has {len(sequence):,} observations "
                f"but {len(columns[-1]):,} labels; use None where the state is not known"
            )
    return joined(columns)


def spell_out(labels: Any, data: Any) -> bool:
    """Whether each of a list's items has as many labels as it is long."""
    if not (isinstance(data, list | tuple) and isinstance(labels, list | tuple)):
        return False
    pairs = zip(data, labels, strict=False)
    return all(isinstance(a, Sized) and isinstance(b, Sized) and len(a) == len(b) for a, b in pairs)


def label_each_item(labels: Any, data: Any) -> bool:
    """Whether `data` is a list whose items have one label each, and so are observations."""
    if not (isinstance(data, list | tuple) and isinstance(labels, Sized)):
        return False
    is_flat = not is_listed(first_present(column_of(labels)))
    return is_flat and len(labels) == len(data) and not spell_out(labels, data)


def joined(columns: Sequence[Any]) -> Any:
    """One array if all are arrays of one type, and otherwise a list."""
    if are_alike_arrays(columns):
        return np.concatenate(columns)
    return list(chain.from_iterable(columns))


def index_labels(labels: Any) -> tuple[tuple[str, ...], Integers]:
    """The distinct labels in sorted order, and each step's index among them."""
    values = labels.tolist() if isinstance(labels, np.ndarray) else labels
    try:
        distinct = dict.fromkeys(values)
    except TypeError:
        raise ModelError("each label must be one word or number, not a list") from None
    names = [name for name in _NAMES_DESPITE_LOOKS if name in distinct]
    try:
        alphabet = Alphabet([*Alphabet.from_values(distinct).symbols, *names])
    except ModelError:
        if not names:
            raise ModelError("no observation has a label") from None
        alphabet = Alphabet(names)
    codes = alphabet.encode(labels).astype(np.int64)
    return alphabet.spellings, np.where(codes == alphabet.missing, UNLABELLED, codes)


def find_states(names: Sequence[str], states: Iterable[Any]) -> list[int | None]:
    """The index of the state that each name spells."""
    return list(map(Alphabet(states).find, names))


def renumbered(path: Integers, indices: Sequence[int | None]) -> Integers:
    return np.array([*indices, UNLABELLED], np.int64)[path]


def path_of(labels: Any, states: Iterable[Any] | None) -> tuple[tuple[str, ...], Integers]:
    """The states, which default to the distinct labels, and the index of each label."""
    names, path = index_labels(labels)
    if states is None:
        return names, path
    declared = tuple(map(str, states))
    indices = find_states(names, declared)
    if None in indices:
        stray = brief(names[indices.index(None)])
        raise ModelError(f"the label {stray} is not one of the states ({listing(declared)})")
    return declared, renumbered(path, indices)
