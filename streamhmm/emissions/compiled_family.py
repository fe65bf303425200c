"""What the families share whose density is in `kernels.feature_densities`."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.base.arrays import Floats
from streamhmm.emissions.clustering import default_floor
from streamhmm.emissions.distorted_rivals import DistortedRivals
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.parameters import by_state, float_array
from streamhmm.emissions.per_feature import PerFeatureEmission, PerFeatureEstimator
from streamhmm.emissions.rivals import Rivals
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import Density, too_large
from streamhmm.kernels.densities import pack_by_state
from streamhmm.kernels.feature_densities import TERMS, independent_features

#: A smaller variance of a logarithm or of an angle would be lost in the rounding of a tally.
_LEAST_UNITLESS_VARIANCE = 1e-12

#: SciPy's would slow the start of decoding.
log_gamma: Callable[[Floats], Floats] = np.vectorize(math.lgamma, otypes=[np.float64])


class CompiledEmission(PerFeatureEmission):
    """Each parameter is an attribute. Any but the first may be one number for all the states."""

    file_format = 2
    #: Which of the kernel's families it is.
    code: ClassVar[int]
    #: Whether rivals change its spread as well as its mean.
    has_spread: ClassVar[bool] = True

    def __init__(self, *values: ArrayLike, features: Iterable[str] | None = None) -> None:
        first, *others = names = list(self.bounds)
        arrays = {first: by_state(values[0], first)}
        for name, value in zip(others, values[1:], strict=True):
            array, shape = float_array(value, name, 0, 1, 2), arrays[first].shape
            array = array[:, None] if array.ndim == 1 else array
            arrays[name] = (
                np.broadcast_to(array, shape) if array.shape in ((), (shape[0], 1)) else array
            )
        super().__init__(features=features, **arrays)
        for name in names:
            setattr(self, name, self._arrays[name])

    @abstractmethod
    def packed_terms(self) -> Sequence[Floats]:
        """What the kernel needs of each state's features."""

    @abstractmethod
    def probability_through(self, x: Floats) -> Floats:
        """P(X <= x), for `x` of shape (T, 1, features)."""

    @abstractmethod
    def mean_and_deviation(self) -> tuple[Floats, Floats]:
        """Of each state's features."""

    @abstractmethod
    def distorted(self, shifts: Floats, scales: Floats, *args: Any, **parameters: Any) -> Any:
        """One cell's parameters, moved by about `shifts` deviations and widened by `scales`."""

    def cumulative(self, rows: Encoded) -> tuple[Floats, Floats]:
        x = rows[:, None]
        with np.errstate(all="ignore"):
            through = self.probability_through(x)
            before = self.probability_through(x - 1) if self.domain.whole else through
        return np.where(x <= self.domain.low, 0.0, before), through

    def predicted_mean(self, weights: Floats, row: Encoded) -> Floats:
        return np.asarray(weights @ self.mean_and_deviation()[0])

    def rivals(self, baseline: int) -> Rivals:
        return DistortedRivals(self, baseline)

    @classmethod
    def untrainable(cls, encoded: Encoded) -> dict[int, str]:
        return too_large(encoded)

    @cached_property
    def packed(self) -> Floats:
        """`packed_terms`, as the kernels take them."""
        packed = np.zeros((self.n_states, self.width, TERMS))
        with np.errstate(divide="ignore"):
            for index, term in enumerate(self.packed_terms()):
                packed[:, :, index] = term
        return pack_by_state(packed.reshape(self.n_states, -1))

    @cached_property
    def _density(self) -> Density:
        return Density(partial(independent_features, self.code), self.packed, self.n_states)


Family = TypeVar("Family", bound=CompiledEmission)


class UnitlessEstimator(PerFeatureEstimator[Family]):
    """For a family whose spread is that of a logarithm or an angle, and has a floor there."""

    def unitless(self, encoded: Floats) -> Floats:
        """The logarithms, with zeros as missing."""
        return np.log(np.where(encoded > 0, encoded, np.nan))

    def scaled(self, rules: Rules, encoded: Encoded, emission: Any = None) -> Rules:
        if rules.unitless_floor is not None:
            return rules
        return replace(rules, unitless_floor=default_floor(self.unitless(encoded)))

    def floor(self, rules: Rules) -> Any:
        given = rules.unitless_floor
        return np.maximum(0.0 if given is None else given, _LEAST_UNITLESS_VARIANCE)

    def passes(self, emission: Family, encoded: Encoded) -> int:
        return 1


def falling_root(
    function: Callable[[Floats], Floats], start: Floats, low: Any, high: Any
) -> Floats:
    """Where each element of a function passes from above 0 to below; or else at a bound.

    By secants in the logarithm, kept within what is known to hold the root.
    """
    low, high = np.log(low), np.log(high)
    x = np.fmin(np.fmax(np.log(start), low), high)
    before, above, below = x - 0.01, low - 1 + 0 * x, high + 1 + 0 * x
    earlier, moving = function(np.exp(before)), np.ones(x.shape, np.bool_)
    for _ in range(60):
        value = function(np.exp(x))
        above, below = np.where(value > 0, x, above), np.where(value > 0, below, x)
        guess = x - value * (x - before) / (value - earlier)
        guess = np.where((above <= guess) & (guess <= below), guess, (above + below) / 2)
        before, earlier, x = x, value, np.where(moving, guess.clip(low, high), x)
        moving &= np.abs(x - before) > 1e-7
        if not moving.any():
            break
    return np.asarray(np.exp(x))
