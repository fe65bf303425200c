"""Probability distributions: checking those given, and estimating them from counts."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief
from streamhmm.emissions.parameters import StateError, require
from streamhmm.kernels.sampling import pick_columns

#: A distribution whose sum is this close to 1 is rescaled; any other is refused.
SUM_TOLERANCE = 0.001
NOT_A_PROBABILITY = "{} is not a probability; use a number from 0 to 1"


def is_probability(values: Floats) -> NDArray[np.bool_]:
    return (values >= 0) & (values <= 1 + SUM_TOLERANCE)


def rescaling_divisors(sums: Floats, terms: int | Integers, what: str) -> Floats:
    """What to divide each state's row by, given that its `terms` entries add up to `sums`.

    A sum that is 1 but for rounding is left alone, so a saved model loads with the same bits.
    """
    error = np.abs(sums - 1)
    if (wrong := np.flatnonzero(error > SUM_TOLERANCE + 1e-12)).size:
        fault = f"{what} sum to {sums[wrong[0]]:.6g}; make them sum to 1"
        raise StateError(int(wrong[0]), fault)
    return np.where(error <= (terms + 2) * np.finfo(np.float64).eps, 1.0, sums)


def checked_rows(table: Floats, what: str) -> Floats:
    """`table` with one valid distribution in each state's row."""
    require(is_probability(table), table, f"in the {what}, {NOT_A_PROBABILITY}")
    divisors = rescaling_divisors(table.sum(axis=1), table.shape[1], f"the {what}")
    return table / divisors[:, None]


def checked_smoothing(smoothing: ArrayLike) -> Floats:
    amounts = np.asarray(smoothing)
    if amounts.dtype.kind not in "iuf" or not ((amounts >= 0) & (amounts <= 1e100)).all():
        raise ModelError(f"smoothing must be a number from 0 to 1e100, not {brief(smoothing)}")
    return amounts.astype(np.float64)


def probabilities_from_counts(
    counts: ArrayLike,
    smoothing: ArrayLike = 0.0,
    *,
    allowed: ArrayLike = True,
    fallback: ArrayLike | None = None,
    rows: Integers | None = None,
) -> Floats:
    """Add-epsilon estimates, (count + smoothing) / the row's total, in the shape of `counts`.

    Rows run along the last axis; for sparse counts, `rows` gives the row of each instead.
    `smoothing` may differ by cell. Cells that are not `allowed` stay zero. A row left with nothing
    takes its probabilities from `fallback`, or else is uniform over its allowed cells.
    """

    def totals(cells: Floats) -> Floats:
        if rows is None:
            return np.asarray(cells.sum(axis=-1, keepdims=True))
        return np.asarray(np.bincount(rows, cells)[rows], dtype=np.float64)

    mass = np.where(allowed, np.asarray(counts, np.float64) + checked_smoothing(smoothing), 0.0)
    total = totals(mass)
    if (empty := total == 0).any():
        mass = np.where(empty, np.where(allowed, 1.0 if fallback is None else fallback, 0.0), mass)
        total = totals(mass)
    return np.divide(mass, total, out=mass, where=total > 0)


def log_of(probabilities: Floats) -> Floats:
    """The natural logarithm, for which zero is data and deserves no warning."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def with_odds_times(probability: float, factors: Floats) -> Floats:
    return probability * factors / (1 - probability + probability * factors)


def draw_columns(cumulative: Floats, rows: Integers, rng: np.random.Generator) -> Integers:
    """A column for each of `rows`, from a table of running sums along each row."""
    rows = np.arange(len(cumulative)).take(rows)  # Checks bounds, which the kernel does not.
    columns = np.empty(len(rows), np.int64)
    pick_columns(cumulative.ravel(), cumulative.shape[1], rows, rng.random(len(rows)), columns)
    return columns
