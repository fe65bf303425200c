"""A regression's `ar` and `coefficients`, as arguments and model files give them."""

from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Field
from streamhmm.emissions.parameters import float_array, require

LARGEST_SLOPE = 1e150


def checked_slopes(given: Any, what: str, n: int, width: int, matrices: bool = False) -> Floats:
    each = (width, width) if matrices else (width,)
    if given is None:
        return np.zeros((n, 0, *each))
    slopes = float_array(given, what, 1, 2, 3, 4)
    if width == 1 and slopes.ndim < 3:
        slopes = slopes.reshape(len(slopes), -1, 1)
    if matrices and slopes.shape[2:] == (width,):
        slopes = np.where(np.eye(width, dtype=bool), slopes[..., None], 0.0)
    if len(slopes) != n or slopes.shape[2:] != each:
        shape = ", ".join(map(str, (n, "order" if matrices else "inputs", *each)))
        raise ModelError(f"{what} needs shape ({shape}), not {np.shape(given)}")
    require(
        np.abs(slopes) <= LARGEST_SLOPE,
        slopes,
        f"{what} holds {{}}; use a number within 1e150 of 0",
    )
    return slopes


def _listed(field: Field, count: int, each: str) -> list[Field]:
    items = field.items() if isinstance(field.value, list) else [field]
    if len(items) != count:
        field.fail(f"found {len(items)}; give {count}, one for each {each}")
    return items


def read_lags(field: Field, order: int, width: int) -> list[Any]:
    return [
        [row.vector(width, "feature") for row in _listed(lag, width, "feature")]
        if isinstance(lag.value, list) and isinstance(lag.array()[0], list)
        else np.diag(lag.vector(width, "feature"))
        for lag in _listed(field, order, "earlier reading")
    ]


def by_input(field: Field, inputs: tuple[str, ...]) -> list[Field]:
    if isinstance(field.value, dict):
        field.table(inputs)
        return [field[name] for name in inputs]
    return _listed(field, len(inputs), "input")
