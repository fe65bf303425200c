"""How each emission family is written in a model file."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamhmm.model.alphabet import Alphabet
from streamhmm.model.categorical import Categorical
from streamhmm.model.emission import Emission
from streamhmm.model.files.fields import Field
from streamhmm.model.files.text import Document
from streamhmm.model.parameters import Floats, brief, listing

#: A sparse file can ask for far more memory than its own size.
MAX_TABLE_CELLS = 50_000_000


class Family(NamedTuple):
    #: The family's own keys at the top of the file.
    keys: tuple[str, ...]
    #: From the top of the file and each state's section.
    read: Callable[[Field, list[Field]], Emission]
    #: To the values of those keys, and each state's `emit`.
    write: Callable[[Any], tuple[Document, list[Any]]]


def read_alphabet(top: Field) -> Alphabet:
    return Alphabet(top["symbols"].array(), top.value.get("unknown"))


def write_alphabet(alphabet: Alphabet) -> Document:
    unknown = {} if alphabet.unknown is None else {"unknown": alphabet.unknown}
    return {"symbols": list(alphabet.symbols), **unknown}


def symbol_codes(by_symbol: Field, alphabet: Alphabet) -> list[int]:
    """The symbol that each key of a table names."""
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


def _features(top: Field) -> list[str] | None:
    if "features" not in top:
        return None
    field = top["features"]
    return [field.value] if isinstance(field.value, str) else [f.text() for f in field.items()]


def _check_size(top: Field, cells: int) -> None:
    if cells > MAX_TABLE_CELLS:
        top.fail(f"the emissions need {cells:,} numbers; the limit is {MAX_TABLE_CELLS:,}")


def _read_table(top: Field, states: list[Field], alphabet: Alphabet) -> Floats:
    _check_size(top, len(states) * len(alphabet))
    table = np.zeros((len(states), len(alphabet)))
    for row, state in zip(table, states, strict=True):
        emit = state["emit"]
        if isinstance(emit.value, dict):
            row[symbol_codes(emit, alphabet)] = emit.numbers()
        else:
            row[:] = emit.vector(len(alphabet), "symbol")
    return table


def _write_table(table: Floats, alphabet: Alphabet) -> list[Any]:
    """A mostly empty row is shorter and clearer by symbol."""
    return [
        {alphabet.spellings[code]: float(row[code]) for code in np.flatnonzero(row)}
        if 4 * np.count_nonzero(row) < len(row)
        else row.tolist()
        for row in table
    ]


def _read_categorical(top: Field, states: list[Field]) -> Categorical:
    alphabet = read_alphabet(top)
    return Categorical(_read_table(top, states, alphabet), alphabet, features=_features(top))


def _write_categorical(emission: Categorical) -> tuple[Document, list[Any]]:
    return write_alphabet(emission.alphabet), _write_table(emission.table, emission.alphabet)


FAMILIES = {
    Categorical.kind: Family(("symbols", "unknown"), _read_categorical, _write_categorical),
}
