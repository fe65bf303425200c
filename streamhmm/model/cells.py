"""What one value of input means, and how a column of them is taken in."""

import math
import re
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.errors import ObservationError
from streamhmm.model.parameters import brief

#: Text that stands for a missing value, unless the model declares it as a symbol. `na` and `none`
#: are left out, because they are ordinary words and categories.
MISSING_TEXTS = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "Null", "NULL", "None"}
)

_NUMBER = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?", re.ASCII)
_INTEGER = re.compile(r"[+-]?\d{1,40}", re.ASCII)


class Unexplained(str):
    """The reason for rejecting a value that is well formed but outside the model.

    Scoring counts such a value against the model, whereas it skips a malformed one.
    """


def is_missing(value: object) -> bool:
    if isinstance(value, str):
        return value.strip() in MISSING_TEXTS
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # The last are pandas'.


def number_in(text: str) -> int | float | None:
    """The finite decimal number that `text` spells, if any."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    return None


def strictly(encoded: NDArray[Any], reasons: dict[int, str]) -> NDArray[Any]:
    """Turns the first rejection of a lenient encoding into an error."""
    if reasons:
        position = min(reasons)
        raise ObservationError(reasons[position], position)
    return encoded


def as_column(values: Any) -> list[Any] | NDArray[Any]:
    """Observations as a list, or as an array of at least one dimension."""
    if isinstance(values, list):
        return values
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    if hasattr(values, "__array__"):
        if (array := np.asarray(values)).ndim:
            return array
    elif isinstance(values, Iterable) and not isinstance(values, Mapping | Set | bytes):
        return list(values)
    raise ObservationError(f"expected a list or array of observations, not {brief(values)}")
