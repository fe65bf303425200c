"""What the families share whose observation is a number or a vector of numbers."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ObservationError
from streamhmm.base.missing import NO_READING_TEXTS, is_no_reading
from streamhmm.base.numbers import float_in, number_in, suits_float
from streamhmm.base.wording import brief
from streamhmm.emissions.distributions import log_of
from streamhmm.emissions.emission import Emission, Encoded
from streamhmm.emissions.moments import incomplete_rows
from streamhmm.emissions.observations import Unexplained, as_column, cells_of, has_columns
from streamhmm.emissions.parameters import distinct_names
from streamhmm.kernels.calls import Calls, UnboundError
from streamhmm.kernels.densities import LANES, LOG_OF_ZERO, count_unfit, layout_for, pack_terms
from streamhmm.kernels.tape import computed, perform

_PLAIN_NUMBERS = frozenset({float, int, type(None), np.float64, np.float32, np.int64, np.int32})
_MOST_DESCRIBED = 4
_FLAGS = {"false": 0.0, "true": 1.0}
#: In training, the square of a larger reading could overflow.
_LARGEST_READING = 1e140
_NAN_FOR_MISSING: dict[Any, Any] = dict.fromkeys(NO_READING_TEXTS, math.nan)


class Domain(NamedTuple):
    """The numbers that a family takes: from `low` to `high` inclusive, and perhaps only `whole`.

    Any other is rejected with the words "... is not `name`". With `flags`, true and false
    stand for 1 and 0.
    """

    low: float
    high: float
    whole: bool
    name: str
    flags: bool = False


READINGS = Domain(-sys.float_info.max, sys.float_info.max, False, "a finite number")
COUNTS = Domain(0.0, 2.0**53, True, "a count: a whole number from 0 to 2^53")
ANGLES = READINGS._replace(name="a finite angle in radians")
#: The largest mean of a count.
LARGEST_RATE = 1e15


def encode_numbers(
    values: Any, width: int, features: Sequence[str] | None = None, domain: Domain = READINGS
) -> tuple[Floats, dict[int, str]]:
    """(T, width) numbers with NaN for missing, and the reason for each row that is rejected."""
    if isinstance(values, str):
        raise ObservationError(f"expected a list or array of numbers, not the text {brief(values)}")
    if features and has_columns(values, features):
        values = values[list(features)]
    column = as_column(values)
    if domain.flags and isinstance(column, np.ndarray) and column.dtype == np.bool_:
        column = column.view(np.uint8)
    numbers = _common_numbers(column, width)
    reasons: dict[int, str] = {}
    if numbers is None:
        numbers = np.full((len(column), width), np.nan)
        for position, value in enumerate(column):
            try:
                cells = cells_of(value, width, features, "number")
                numbers[position] = [_number(cell, domain.flags) for cell in cells]
            except ValueError as error:
                reasons[position] = str(error)
    if count_unfit(numbers, domain.low, domain.high, domain.whole):
        unfit = (numbers < domain.low) | (numbers > domain.high)
        unfit |= domain.whole & (np.floor(numbers) < numbers)
        rows = np.asarray(unfit.any(axis=1))
        for position in np.flatnonzero(rows).tolist():
            wrong = numbers[position][unfit[position]]
            reason = f"{wrong[0]:.15g} is not {domain.name}"
            reasons[position] = Unexplained(reason) if np.isfinite(wrong).all() else reason
        numbers = np.where(rows[:, None], np.nan, numbers)
        reasons = dict(sorted(reasons.items()))
    return np.ascontiguousarray(numbers), reasons


def _common_numbers(column: list[Any] | NDArray[Any], width: int) -> Floats | None:
    """The numbers, if the column is regular enough to read at C speed."""
    if isinstance(column, np.ndarray):
        if column.shape[1:] != (width,) and not (column.ndim == width == 1):
            return None
        if column.dtype.kind in "iuf":
            numbers = np.ascontiguousarray(column, np.float64).reshape(-1, width)
            return numbers if numbers.flags.carray else numbers.copy()
        if column.dtype.kind not in "OUT":
            return None
        column = column.tolist()
    cells, kinds = column, set(map(type, column))
    if kinds <= {list, tuple} and set(map(len, column)) <= {width}:
        cells = list(chain.from_iterable(column))
        kinds = set(map(type, cells))
    elif width > 1:
        return None
    with contextlib.suppress(ValueError, OverflowError):
        if kinds <= _PLAIN_NUMBERS:
            return np.fromiter(cells, np.float64, len(cells)).reshape(-1, width)
        if kinds == {str} and suits_float("".join(cells)):
            texts: Any = map(_NAN_FOR_MISSING.get, cells, cells)
            parsed = map(float, texts)
            return np.fromiter(parsed, np.float64, len(cells)).reshape(-1, width)
    return None


def _number(cell: Any, flags: bool) -> float:
    if is_no_reading(cell):
        return math.nan
    if isinstance(cell, str) and (number := float_in(cell)) is not None:
        return number
    if _is_number(cell):
        with contextlib.suppress(ValueError, OverflowError):
            return float(cell)
    if flags and isinstance(cell, bool | np.bool_ | str) and str(cell).strip().lower() in _FLAGS:
        return _FLAGS[str(cell).strip().lower()]
    has_comma = isinstance(cell, str) and number_in(cell.strip().replace(",", ".")) is not None
    remedy = "; write a decimal with a point, and no other separator" if has_comma else ""
    raise ValueError(f"{brief(cell)} is not a number{remedy}")


def _is_number(cell: object) -> bool:
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool | np.timedelta64)


def too_large(encoded: Floats) -> dict[int, str]:
    """`Emission.untrainable` for a family that squares its readings."""
    if not count_unfit(encoded, -_LARGEST_READING, _LARGEST_READING, False):
        return {}
    positions = np.flatnonzero((np.abs(encoded) > _LARGEST_READING).any(axis=1))
    reason = f"it is too large to train on: the limit is {_LARGEST_READING:g}"
    return dict.fromkeys(positions.tolist(), reason)


class Density:
    """A kernel, with the packed parameters of some states."""

    def __init__(self, kernel: Callable[..., None], packed: Floats, n_states: int) -> None:
        self._kernel, self.packed, self._n_states = kernel, packed, n_states

    def __call__(self, xs: Floats) -> Floats:
        cells, table = spacious_table(len(xs), self._n_states)
        perform(self._kernel, layout_for(self._n_states), self.packed, self._n_states, xs, cells)
        return table

    def bind(self, calls: Calls, row: Floats, out: Floats) -> None:
        calls.add(self._kernel, layout_for(self._n_states), self.packed, self._n_states, row, out)


def count_density(
    kernel: Callable[..., None], factors: Floats, constants: Callable[[], Floats]
) -> Density:
    """For a kernel that adds up count * log(factor) + constant over the features."""
    terms = computed(lambda: np.array([np.maximum(log_of(factors), LOG_OF_ZERO), constants()]))
    return Density(kernel, pack_terms(terms, 2), len(factors))


def spacious_table(count: int, n_states: int) -> tuple[Floats, Floats]:
    """Flat cells with room for the kernels to spill into, and the table that they hold."""
    cells = np.empty(count * n_states + LANES)
    return cells, np.ndarray((count, n_states), np.float64, cells)


class Marginals:
    """Log-likelihoods for a family that needs other parameters when some features are missing."""

    _MOST_KEPT_BYTES = 32 << 20

    def __init__(self, density_of: Callable[[NDArray[np.bool_]], Density], width: int) -> None:
        self._density_of = density_of
        self._complete = density_of(np.ones(width, np.bool_))
        self._kept: dict[bytes, Density] = {}

    def __call__(self, xs: Floats) -> Floats:
        logs = self._complete(xs)
        for alike, present in incomplete_rows(xs):
            part = np.ascontiguousarray(xs[alike][:, present])
            logs[alike] = self._marginal(present)(part) if part.size else 0.0
        return logs

    def bind(self, calls: Calls, row: Floats, out: Floats) -> None:
        self._complete.bind(calls, row, out)

    def _marginal(self, present: NDArray[np.bool_]) -> Density:
        density = self._kept.get(present.tobytes())
        if density is None:
            if len(self._kept) * self._complete.packed.nbytes > self._MOST_KEPT_BYTES:
                self._kept.clear()
            density = self._kept[present.tobytes()] = self._density_of(present)
        return density


class VectorEmission(Emission):
    """A family whose observation is `width` numbers, any of which may be missing."""

    domain: ClassVar[Domain] = READINGS
    #: Gives the log-likelihoods of rows whose shape has been checked.
    _density: Any

    def __init__(self, n_states: int, width: int, features: Iterable[str] | None) -> None:
        self.n_states = n_states
        self.width = width
        self.features = None if features is None else distinct_names(features, width, "features")

    @cached_property
    def column_kinds(self) -> tuple[Domain, ...]:  # type: ignore[override]
        return (self.domain,) * self.width

    def encode_leniently(self, values: Any) -> tuple[Encoded, dict[int, str]]:
        return encode_numbers(values, self.width, self.features, self.domain)

    def present(self, encoded: Encoded) -> list[Any]:
        finite = np.isfinite(encoded)
        if finite.all():
            return list(self._as_given(encoded).tolist())
        cells = self._as_given(np.where(finite, encoded, 0.0)).astype(object)
        cells[~finite.reshape(cells.shape)] = None
        cells[np.isinf(encoded).reshape(cells.shape)] = "-inf"  # JSON has no number for it.
        values = list(cells.tolist())
        for position in np.flatnonzero(np.isnan(encoded).all(axis=1)).tolist():
            values[position] = None
        return values

    def log_likelihoods(self, encoded: Encoded) -> Floats:
        self.require_rows(encoded)
        return np.asarray(self._density(encoded))

    def bind_logs(self, calls: Calls, row: Floats, out: Floats) -> None:
        if not isinstance(density := getattr(self, "_density", None), Density | Marginals):
            raise UnboundError
        density.bind(calls, row, out)

    def missing(self, encoded: Encoded) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(encoded).all(axis=1))

    @classmethod
    def encode_without_model(cls, values: Any, width: int) -> tuple[Encoded, dict[int, str]]:
        return encode_numbers(values, width, None, cls.domain)

    def _by_feature(self, parts: list[str]) -> str:
        """A description, from one for each feature."""
        if self.features:
            parts = [f"{name} {part}" for name, part in zip(self.features, parts, strict=True)]
        return ", ".join(parts[:_MOST_DESCRIBED]) + ", ..." * (len(parts) > _MOST_DESCRIBED)

    def _as_given(self, rows: NDArray[Any]) -> NDArray[Any]:
        """As users write them: counts are integers, and a lone number is not a vector."""
        typed = rows.astype(np.int64) if self.domain.whole else rows
        return typed[:, 0] if self.width == 1 else typed
