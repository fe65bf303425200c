"""What the families share whose density is in `kernels.feature_densities`."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.base.arrays import Floats
from streamhmm.emissions.clustering import default_floor
from streamhmm.emissions.distorted_rivals import DistortedRivals
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.moments import layout_for as weights_layout
from streamhmm.emissions.parameters import by_state, float_array, read_only, unchecked_copy
from streamhmm.emissions.per_feature import PerFeatureEmission, PerFeatureEstimator
from streamhmm.emissions.rivals import Rivals
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import spacious_table, too_large
from streamhmm.kernels.calls import Calls
from streamhmm.kernels.densities import layout_for, pack_terms
from streamhmm.kernels.feature_densities import TERMS, independent_features, lone_feature
from streamhmm.kernels.feature_statistics import sum_statistics, take_logs, work_size
from streamhmm.kernels.steps import LONG, STEPS
from streamhmm.kernels.tape import perform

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

    def with_stacked(self, values: Floats) -> Self:
        shown = read_only(values)
        arrays = {name: shown[index] for index, name in enumerate(self.bounds)}
        twin = unchecked_copy(self, _arrays=arrays, **arrays)
        vars(twin)["stacked"] = values
        return twin

    def sums(self, encoded: Encoded, weights: Floats, count: int) -> Floats:
        """(count, N, D): the first weighted sums of `sum_statistics`."""
        sums = np.empty((count, self.n_states, self.width))
        work = np.empty(work_size(self.width, weights.shape[1]))
        perform(sum_statistics, self.code, weights_layout(weights), encoded, weights, work, sums)
        return sums

    @abstractmethod
    def packed_terms(self) -> Sequence[Floats] | Floats:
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
        return pack_terms(np.asarray(self.packed_terms()), TERMS)

    def _density(self, xs: Floats) -> Floats:
        n, layout = self.n_states, layout_for(self.n_states)
        cells, table = spacious_table(len(xs), n)
        if self.width == 1 and n <= layout.width and len(xs) > LONG:
            perform(lone_feature, self.code, layout.width, self.packed, n, xs, cells)
        else:
            perform(independent_features, self.code, layout, self.packed, n, xs, cells)
        return table

    def bind_logs(self, calls: Calls, row: Floats, out: Floats) -> None:
        fixed = self.code, layout_for(self.n_states), self.packed, self.n_states
        calls.add(independent_features, *fixed, row, out)


Family = TypeVar("Family", bound=CompiledEmission)


class ReplayedEstimator(PerFeatureEstimator[Family]):
    """For a family whose passes are all in kernels, and whose tally is an array."""

    def arrays_in(self, emission: Family, tally: Any) -> Sequence[Floats]:
        return (tally,)

    def numbers_in(self, emission: Family) -> Sequence[Floats]:
        return (emission.stacked,)

    def with_numbers(self, emission: Family, arrays: Iterator[Floats]) -> Family:
        return emission.with_stacked(next(arrays))


class UnitlessEstimator(ReplayedEstimator[Family]):
    """For a family whose spread is that of a logarithm or an angle, and has a floor there."""

    def unitless(self, encoded: Floats) -> Floats:
        """The logarithms, with zeros as missing."""
        logs = np.empty(encoded.size + STEPS.width)
        take_logs(encoded.reshape(-1, 1), logs)
        return np.ndarray(encoded.shape, np.float64, logs)

    def scaled(self, rules: Rules, encoded: Encoded, emission: Any = None) -> Rules:
        if rules.unitless_floor is not None:
            return rules
        floor = np.maximum(default_floor(self.unitless(encoded)), _LEAST_UNITLESS_VARIANCE)
        return rules._replace(unitless_floor=floor)

    def floor(self, emission: Family, rules: Rules) -> Floats:
        given = rules.unitless_floor
        return np.full(emission.width, _LEAST_UNITLESS_VARIANCE) if given is None else given

    def passes(self, emission: Family, encoded: Encoded) -> int:
        return 1
