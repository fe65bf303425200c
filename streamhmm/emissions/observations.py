"""What one value of input means, and how a column of them is taken in."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.errors import ObservationError
from streamhmm.base.wording import brief


class Unexplained(str):
    """The reason for rejecting a value that is well formed but outside the model.

    Scoring counts such a value against the model, whereas it skips a malformed one.
    """

    is_run = False


class RunOfSymbols(Unexplained):
    """The reason for rejecting a text in which each character is a symbol."""

    is_run = True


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
