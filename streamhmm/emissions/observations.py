"""What one value of input means, and how a column of them is taken in."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.errors import ObservationError
from streamhmm.base.missing import is_no_reading
from streamhmm.base.wording import brief, listing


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


def named_cells(value: Any) -> Mapping[Any, Any] | None:
    """A mapping, a named tuple, a record of an array or a row of a data frame, by its names."""
    if isinstance(value, Mapping):
        return value
    if hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if isinstance(value, np.void) and value.dtype.names:
        return dict(zip(value.dtype.names, value.item(), strict=True))
    if hasattr(value, "columns"):
        return (
            {name: next(iter(value[name])) for name in value.columns} if len(value) == 1 else None
        )
    return dict(value.items()) if hasattr(value, "iloc") else None


def cells_of(value: Any, width: int, features: Sequence[str] | None, noun: str) -> Sequence[Any]:
    """One observation's values in order. Raises a ValueError that says what is wrong with it."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    elif (named := named_cells(value)) is not None:
        if features and (named is value or any(isinstance(name, str) for name in named)):
            if lacking := [name for name in features if name not in named]:
                raise ValueError(
                    f"{brief(named)} lacks {listing(lacking)}; use null for no reading"
                )
            return [named[name] for name in features]
        value = value if named is value else list(named.values())
    if width > 1 and is_no_reading(value):
        return [None] * width
    cells = value if isinstance(value, list | tuple) else [value]
    if len(cells) != width:
        wanted = f"one {noun}" if width == 1 else f"{width} {noun}s"
        names = f" ({listing(features)})" if features else ""
        raise ValueError(f"expected {wanted}{names}, not {brief(value)}")
    return cells


def has_columns(values: Any, features: Sequence[str] | None) -> bool:
    """Whether it is a data frame with these columns. One that has only some of them is refused."""
    if not features or not hasattr(values, "columns"):
        return False
    lacking = [name for name in features if name not in values.columns]
    if 0 < len(lacking) < len(features):
        raise ObservationError(f"the data frame lacks {listing(lacking)}")
    return not lacking


def columns_of(
    values: Any, width: int, features: Sequence[str]
) -> tuple[list[Any], dict[int, str]]:
    """Observations as a column for each feature, and the reason for each that is malformed."""
    if has_columns(values, features):
        return [values[name] for name in features], {}
    if isinstance(values, str):
        raise ObservationError(f"expected a list or array of rows, not the text {brief(values)}")
    rows, reasons = as_column(values), {}
    if isinstance(rows, np.ndarray) and rows.shape[1:] == (width,):
        return list(rows.T), {}
    if not set(map(type, rows)) <= {list, tuple} or not set(map(len, rows)) <= {width}:
        rows = list(rows)
        for position, value in enumerate(rows):
            try:
                rows[position] = cells_of(value, width, features, "value")
            except ValueError as error:
                rows[position], reasons[position] = [None] * width, str(error)
    return [[row[index] for row in rows] for index in range(width)], reasons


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
