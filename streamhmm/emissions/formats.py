"""How each emission family is written in a model file."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.fields import Document, Field
from streamhmm.base.wording import brief, listing
from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.categorical import Categorical
from streamhmm.emissions.counts import DEFAULT_TRIALS, Multinomial, Poisson
from streamhmm.emissions.emission import Emission
from streamhmm.emissions.gaussian import Gaussian
from streamhmm.emissions.mixture import GaussianMixture
from streamhmm.emissions.scores import Scores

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


def _read_multinomial(top: Field, states: list[Field]) -> Multinomial:
    alphabet = read_alphabet(top)
    trials = top.value.get("trials", DEFAULT_TRIALS)
    table = _read_table(top, states, alphabet)
    return Multinomial(table, alphabet, trials=trials, features=_features(top))


def _write_multinomial(emission: Multinomial) -> tuple[Document, list[Any]]:
    settings = write_alphabet(emission.alphabet) | {"trials": emission.trials}
    return settings, _write_table(emission.table, emission.alphabet)


def _width(top: Field, first: Field) -> int:
    return len(_features(top) or first.vector(None, "feature"))


def _lone_or_list(numbers: Floats) -> Any:
    return float(numbers[0]) if len(numbers) == 1 else numbers.tolist()


def _read_poisson(top: Field, states: list[Field]) -> Poisson:
    emits = [state["emit"] for state in states]
    for emit in emits:
        emit.table(("rate",))
    width = _width(top, emits[0]["rate"])
    return Poisson(
        [emit["rate"].vector(width, "feature") for emit in emits], features=_features(top)
    )


def _write_poisson(emission: Poisson) -> tuple[Document, list[Any]]:
    return {}, [{"rate": _lone_or_list(rates)} for rates in emission.rates]


def _read_gaussians(top: Field, parts: list[Field], *other_keys: str) -> dict[str, Any]:
    """The arguments of `Gaussian`. If any has a covariance, the others' variances become one."""
    for part in parts:
        part.table(("mean", "variance", "covariance", *other_keys))
        if ("variance" in part) == ("covariance" in part):
            part.fail("give either `variance` or `covariance`")
    width = _width(top, parts[0]["mean"])
    full = any("covariance" in part for part in parts)
    _check_size(top, len(parts) * width * (width if full else 1))
    means = [part["mean"].vector(width, "feature") for part in parts]
    spreads = [_read_spread(part, width, full) for part in parts]
    return {"means": np.array(means), "covariances" if full else "variances": np.array(spreads)}


def _read_spread(part: Field, width: int, full: bool) -> Any:
    if "covariance" in part:
        rows = part["covariance"].items()
        if len(rows) != width:
            part["covariance"].fail(f"found {len(rows)} rows; give {width}, one for each feature")
        return [row.vector(width, "feature") for row in rows]
    field = part["variance"]
    is_list = isinstance(field.value, list)
    variances = field.vector(width, "feature") if is_list else [field.number()] * width
    return np.diag(variances) if full else variances


def _read_gaussian(top: Field, states: list[Field]) -> Gaussian:
    arguments = _read_gaussians(top, [state["emit"] for state in states])
    return Gaussian(**arguments, features=_features(top))


def _write_gaussian(emission: Gaussian) -> tuple[Document, list[Any]]:
    if emission.covariances is None:
        spreads = [{"variance": _lone_or_list(variances)} for variances in emission.variances]
    else:
        spreads = [{"covariance": matrix} for matrix in emission.covariances.tolist()]
    pairs = zip(emission.means, spreads, strict=True)
    return {}, [{"mean": _lone_or_list(means), **spread} for means, spread in pairs]


def _read_mixture(top: Field, states: list[Field]) -> GaussianMixture:
    lists = [state["emit"].items() for state in states]
    count = max(map(len, lists))
    _check_size(top, 10 * len(lists) * count)
    # A state with fewer components repeats its first, with no weight.
    padded = [part for parts in lists for part in parts + parts[:1] * (count - len(parts))]
    arguments = {
        key: array.reshape(len(lists), count, *array.shape[1:])
        for key, array in _read_gaussians(top, padded, "weight").items()
    }
    weights = np.zeros((len(lists), count))
    for row, parts in zip(weights, lists, strict=True):
        row[: len(parts)] = [part["weight"].number() for part in parts]
    return GaussianMixture(weights, **arguments, features=_features(top))


def _write_mixture(emission: GaussianMixture) -> tuple[Document, list[Any]]:
    parts = iter(_write_gaussian(emission.components)[1])
    return {}, [[{"weight": w, **next(parts)} for w in row] for row in emission.weights.tolist()]


def _read_scores(top: Field, states: list[Field]) -> Scores:
    for state in states:
        if "emit" in state:
            state["emit"].fail("with scores, each observation brings its likelihoods; remove it")
    return Scores(len(states), features=_features(top))


FAMILIES = {
    Categorical.kind: Family(("symbols", "unknown"), _read_categorical, _write_categorical),
    Gaussian.kind: Family((), _read_gaussian, _write_gaussian),
    GaussianMixture.kind: Family((), _read_mixture, _write_mixture),
    Poisson.kind: Family((), _read_poisson, _write_poisson),
    Multinomial.kind: Family(("symbols", "trials"), _read_multinomial, _write_multinomial),
    Scores.kind: Family((), _read_scores, lambda _: ({}, [])),
}
