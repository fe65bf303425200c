"""The user's choices about how counts become parameters."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief, suggestion
from streamhmm.emissions.distributions import checked_smoothing


class Smoothing(NamedTuple):
    """What is added to each count."""

    start: float
    transitions: float
    emission: float

    @classmethod
    def of(cls, given: "float | Mapping[str, float] | Smoothing") -> "Smoothing":
        """One amount for all parts, or an amount for each. A part left out gets none."""
        if not isinstance(given, Smoothing | Mapping):
            return cls(*[_one_amount(given)] * len(cls._fields))
        amounts = given._asdict() if isinstance(given, Smoothing) else given
        for part in amounts:
            one_of(part, cls._fields, "a part to smooth")
        return cls(*(_one_amount(amounts.get(part, 0.0)) for part in cls._fields))


def _one_amount(given: Any) -> float:
    is_plain = type(given) in (int, float) and 0 <= given <= 1
    if not is_plain and checked_smoothing(given).ndim:
        raise ModelError(f"smoothing must be one number, not {brief(given)}")
    return float(given)


class Rules(NamedTuple):
    """What an estimator must obey."""

    smoothing: Smoothing
    frozen: frozenset[str] = frozenset()
    #: A form of covariance, or None to keep the form that the emission has.
    covariance: str | None = None
    #: For each feature of a Gaussian.
    variance_floor: Floats | None = None
    #: A state with no more expected observations than this keeps its parameters.
    least_count: float = 1e-100
    #: For each feature, the least variance of its logarithm, or of its angle.
    unitless_floor: Floats | None = None
    #: The rules with the floors of each feature, where each has a family of its own.
    by_feature: "tuple[Rules, ...] | None" = None
    #: The emission holds the states of so many models, end to end, which share nothing.
    models: int = 1

    def of_feature(self, index: int) -> "Rules":
        """For the family of one feature among several."""
        if self.by_feature is not None:
            own = self.by_feature[index]
            shared = self.smoothing, self.frozen, self.covariance
            return Rules(
                *shared, own.variance_floor, self.least_count, own.unitless_floor, None, self.models
            )
        floor = self.variance_floor
        return self if floor is None else self._replace(variance_floor=floor[index : index + 1])

    def over_states(self, values: Floats) -> Floats:
        """For each state, the sum of `values` over the states of its model."""
        grouped = values.reshape(self.models, -1, *values.shape[1:])
        return np.asarray(grouped.sum(axis=1).repeat(grouped.shape[1], axis=0))


def one_of(word: Any, known: Iterable[str], what: str) -> str:
    choices = list(known)
    if word not in choices:
        raise ModelError(f"{brief(word)} is not {what}; {suggestion(str(word), choices)}")
    return str(word)


def whole_number(value: Any, name: str, least: int, most: int = 10**9) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, (int, Integral))
        or not least <= int(value) <= most
    ):
        raise ModelError(f"{name} is {brief(value)}; use a whole number from {least} to {most:,}")
    return int(value)


def number(value: Any, name: str, least: float) -> float:
    if not isinstance(value, (float, Real)) or not least <= float(value) <= 1e100:
        raise ModelError(f"{name} is {brief(value)}; use a number from {least:g} to 1e100")
    return float(value)
