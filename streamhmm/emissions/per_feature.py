"""What the families share that are one distribution of a number, applied to each feature."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Document, Field
from streamhmm.base.wording import listing
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import Estimator, Outline
from streamhmm.emissions.file_keys import lone_or_list, read_features, read_parameters
from streamhmm.emissions.free import Free, between, joined
from streamhmm.emissions.parameters import by_state, require
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import VectorEmission
from streamhmm.kernels.estimates import keep_unfit
from streamhmm.kernels.tape import contiguous, perform


class PerFeatureEmission(VectorEmission):
    """Each parameter is (states,) or (states, features). The features are independent."""

    #: Each parameter's name, and the two values that it lies strictly between.
    bounds: ClassVar[dict[str, tuple[float, float]]] = {}
    #: The parameters that may also equal their bounds.
    closed: ClassVar[tuple[str, ...]] = ()
    #: The parameters that a file may leave out, which are then 0.
    optional: ClassVar[tuple[str, ...]] = ()

    def __init__(self, *, features: Iterable[str] | None = None, **parameters: ArrayLike) -> None:
        if not parameters or parameters.keys() != self.bounds.keys():
            names = listing(list(self.bounds))
            raise ModelError(f"give {type(self).__name__} the parameters in its `bounds`: {names}")
        self._arrays = {name: by_state(parameters[name], name) for name in self.bounds}
        (n_states, width), *others = {array.shape for array in self._arrays.values()}
        if others:
            raise ModelError(f"{listing(list(self.bounds))} must all have one shape")
        super().__init__(n_states, width, features)
        for name, array in self._arrays.items():
            words = "from {:g} to {:g}" if name in self.closed else "above {:g} and below {:g}"
            fault = f"{name} is {{}}; use a number {words.format(*self.bounds[name])}"
            require(self.within_bounds(name, array), array, fault)

    @classmethod
    def within_bounds(cls, name: str, values: Any) -> NDArray[np.bool_]:
        low, high = cls.bounds[name]
        below = np.less_equal if name in cls.closed else np.less
        return np.asarray(below(low, values) & below(values, high))

    @abstractmethod
    def draw(self, rng: Generator, *args: Any, **parameters: Any) -> ArrayLike:
        """One random number for each element of the parameters, which have one shape."""

    @classmethod
    def read(cls, top: Field, states: list[Field]) -> Self:
        arrays = read_parameters(top, states, list(cls.bounds), cls.optional)
        return cls(features=read_features(top), **dict(zip(cls.bounds, arrays, strict=True)))

    def write(self) -> tuple[Document, list[Any]]:
        states = (self._stated(state).items() for state in range(self.n_states))
        return {}, [{name: lone_or_list(row) for name, row in state} for state in states]

    def parameters(self) -> dict[str, Any]:
        """Each parameter by name, as (states, features)."""
        return dict(self._arrays)

    @cached_property
    def stacked(self) -> Floats:
        """(parameters, states, features), for the kernels."""
        return np.array(list(self._arrays.values()))

    def with_stacked(self, values: Floats) -> Self:
        """The same but for its `stacked` parameters, which are within their bounds."""
        return self.replace(**dict(zip(self.bounds, values, strict=True)))

    @property
    def n_parameters(self) -> int:
        return sum(
            int(np.count_nonzero(array)) if name in self.optional else array.size
            for name, array in self._arrays.items()
        )

    def sample(self, path: Integers, rng: Generator) -> NDArray[Any]:
        return self._as_given(np.asarray(self.draw(rng, **self.at(path))))

    def describe(self, state: int) -> str:
        cells = (self._stated((state, feature)).items() for feature in range(self.width))
        return self._by_feature([" ".join(f"{k} {v:.5g}" for k, v in cell) for cell in cells])

    def differences(self, rows: Encoded, reference: int) -> Floats:
        return np.asarray(sum(self._differences(rows, at, reference) for at in range(self.width)))

    def _differences(self, rows: Floats, feature: int, reference: int) -> Floats:
        """Those that are due to one feature."""
        alone = np.where(np.arange(self.width) == feature, rows, np.nan)
        return super().differences(alone, reference)

    def at(self, index: Any) -> dict[str, Any]:
        """Some cells of each parameter."""
        return {name: array[index] for name, array in self._arrays.items()}

    def _stated(self, index: Any) -> dict[str, Any]:
        return {k: v for k, v in self.at(index).items() if k not in self.optional or v.any()}


Family = TypeVar("Family", bound=PerFeatureEmission)


class PerFeatureEstimator(Estimator[Family]):
    def __init__(self, family: type[Family]) -> None:
        self._family = family

    def template(self, outline: Outline) -> Family:
        shape, bounds = (1, outline.width), self._family.bounds
        arrays = {name: np.full(shape, _within(*bounds[name])) for name in bounds}
        return self._family(features=outline.features, **arrays)

    def pooled(self, template: Family, encoded: Encoded, rules: Rules) -> Family:
        return self.settled(template, encoded, np.zeros(len(encoded), np.int64), rules)

    def moved(self, emission: Family, found: Floats, weights: Floats, least: float) -> Family:
        """`found` is like `stacked`, and is used up. A state's feature keeps all its parameters
        if it has no more than the `least` weight, or if any estimate is out of bounds."""
        perform(keep_unfit, found, emission.stacked, self._limits, contiguous(weights), least)
        return emission.with_stacked(found)

    def stacked(self, emission: Family, found: Mapping[str, Any]) -> Floats:
        """Estimates by name, each of which broadcasts, as `moved` takes them."""
        stacked = np.empty(emission.stacked.shape)
        for index, name in enumerate(emission.bounds):
            stacked[index] = found[name]
        return stacked

    @cached_property
    def _limits(self) -> Floats:
        """The least and the greatest value of each parameter."""
        bounds = np.array(list(self._family.bounds.values()), np.float64)
        closed = [[name in self._family.closed] for name in self._family.bounds]
        return np.where(closed, bounds, np.nextafter(bounds, bounds[:, ::-1]))

    def free(self, emission: Family, rules: Rules) -> Free:
        pieces = {}
        for name, array in emission.parameters().items():
            # A bound that only keeps arithmetic finite is no scale to measure from.
            low, high = (end * np.inf if abs(end) >= 1e6 else end for end in emission.bounds[name])
            pieces[name] = between(array, low, high)
        return joined(pieces, lambda own: emission.replace(**own))

    def centres(self, emission: Family) -> Floats:
        return np.hstack(list(emission.parameters().values()))


def _within(low: float, high: float) -> float:
    """A plain value between two bounds."""
    plain = (1.0, low / 2 + high / 2, low + max(abs(low), 1), high - max(abs(high), 1))
    return next(value for value in plain if low < value < high)
