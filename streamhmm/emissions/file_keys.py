"""Keys and values of a model file that several families share."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.fields import Document, Field
from streamhmm.base.wording import brief, listing
from streamhmm.emissions.alphabet import Alphabet

#: A sparse file can ask for far more memory than its own size.
MAX_TABLE_CELLS = 50_000_000


def read_alphabet(top: Field) -> Alphabet:
    return Alphabet(top["symbols"].array(), top.value.get("unknown"))


def write_alphabet(alphabet: Alphabet) -> Document:
    unknown = {} if alphabet.unknown is None else {"unknown": alphabet.unknown}
    return {"symbols": list(alphabet.symbols), **unknown}


def symbol_codes(by_symbol: Field, alphabet: Alphabet) -> list[int]:
    """The symbol that each key of a table names."""
    with contextlib.suppress(KeyError):
        return list(map(alphabet.exact.__getitem__, by_symbol.table()))
    codes: dict[int, str] = {}
    for key in by_symbol.table():
        code = alphabet.find(key)
        if code is None:
            by_symbol.fail(
                f"{brief(key)} is not in symbols ({listing(alphabet.spellings)}); add it"
            )
        if codes.setdefault(code, key) != key:
            by_symbol.fail(f"{brief(codes[code])} and {brief(key)} are one symbol; remove one")
    return list(codes)


def read_features(top: Field, key: str = "features") -> list[str] | None:
    if key not in top:
        return None
    field = top[key]
    return [field.value] if isinstance(field.value, str) else [f.text() for f in field.items()]


def check_size(top: Field, cells: int) -> None:
    if cells > MAX_TABLE_CELLS:
        top.fail(f"the emissions need {cells:,} numbers; the limit is {MAX_TABLE_CELLS:,}")


def read_width(top: Field, first: Field) -> int:
    return len(read_features(top) or first.vector(None, "feature"))


def read_parameters(
    top: Field, states: list[Field], keys: Sequence[str], optional: Sequence[str] = ()
) -> list[Floats]:
    """A (states, features) array for each of the `keys` of `emit`. Those left out are 0."""
    emits = [state["emit"] for state in states]
    for emit in emits:
        emit.table(keys)
    width = read_width(top, emits[0][keys[0]])

    def row(emit: Field, key: str) -> list[float]:
        if key in optional and key not in emit:
            return [0.0] * width
        return emit[key].vector(width, "feature")

    return [np.array([row(emit, key) for emit in emits]) for key in keys]


def lone_or_list(numbers: Floats) -> Any:
    return float(numbers[0]) if len(numbers) == 1 else numbers.tolist()
