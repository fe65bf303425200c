"""Families that are one distribution of a number, written in NumPy and applied to each feature."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Document, Field
from streamhmm.base.wording import listing
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import MOST_PASSES, Estimator, Outline
from streamhmm.emissions.file_keys import lone_or_list, read_features, read_parameters
from streamhmm.emissions.moments import ratio
from streamhmm.emissions.parameters import by_state, require
from streamhmm.emissions.rules import Rules
from streamhmm.emissions.vectors import VectorEmission

_LARGEST_LOG_DENSITY = 1e100
_PSEUDO_DRAWS = 1024


class UnivariateEmission(VectorEmission):
    """The base of a family of your own. docs/families.md has a whole example.

    A subclass sets `kind` and `bounds`, and `domain` unless it takes any finite number. It defines
    `log_density` and `draw`, and to be trained `statistics` and `estimate`. It is made from each
    parameter by name, as (states,) or (states, features). Features are independent given the state.
    """

    #: Each parameter's name, and the two values that it lies strictly between.
    bounds: ClassVar[dict[str, tuple[float, float]]] = {}
    #: (x, **parameters) -> the arrays whose weighted means are all that `estimate` needs.
    statistics: ClassVar[Callable[..., Sequence[ArrayLike]]]
    #: (*those means) -> the likeliest parameters, by name.
    estimate: ClassVar[Callable[..., Mapping[str, ArrayLike]]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "estimate" in vars(cls) or cls.estimator:
            cls.estimator = UnivariateEstimator(cls)

    def __init__(self, *, features: Iterable[str] | None = None, **parameters: ArrayLike) -> None:
        if not parameters or parameters.keys() != self.bounds.keys():
            names = listing(list(self.bounds))
            raise ModelError(f"give {type(self).__name__} the parameters in its `bounds`: {names}")
        self._arrays = {name: by_state(parameters[name], name) for name in self.bounds}
        (n_states, width), *others = {array.shape for array in self._arrays.values()}
        if others:
            raise ModelError(f"{listing(list(self.bounds))} must all have one shape")
        super().__init__(n_states, width, features)
        for name, (low, high) in self.bounds.items():
            array, fault = self._arrays[name], f"use a number above {low:g} and below {high:g}"
            require((low < array) & (array < high), array, f"{name} is {{}}; {fault}")

    @abstractmethod
    def log_density(self, x: Floats, *args: Any, **parameters: Any) -> ArrayLike:
        """Of a column `x`, with nothing missing, under a row of each parameter: they broadcast."""

    @abstractmethod
    def draw(self, rng: Generator, *args: Any, **parameters: Any) -> ArrayLike:
        """One random number for each element of the parameters, which have one shape."""

    @classmethod
    def read(cls, top: Field, states: list[Field]) -> Self:
        arrays = read_parameters(top, states, list(cls.bounds))
        return cls(features=read_features(top), **dict(zip(cls.bounds, arrays, strict=True)))

    def write(self) -> tuple[Document, list[Any]]:
        states = (self._at(state).items() for state in range(self.n_states))
        return {}, [{name: lone_or_list(row) for name, row in state} for state in states]

    def parameters(self) -> dict[str, Any]:
        """Each parameter by name, as (states, features)."""
        return dict(self._arrays)

    @property
    def n_parameters(self) -> int:
        return len(self.bounds) * self.n_states * self.width

    def sample(self, path: Integers, rng: Generator) -> NDArray[Any]:
        return self._as_given(np.asarray(self.draw(rng, **self._at(path))))

    def describe(self, state: int) -> str:
        cells = (self._at((state, feature)).items() for feature in range(self.width))
        return self._by_feature([" ".join(f"{k} {v:.5g}" for k, v in cell) for cell in cells])

    def _density(self, xs: Floats) -> Floats:
        logs = np.zeros((len(xs), self.n_states))
        with np.errstate(all="ignore"):
            for present, x, parameters in self._columns(xs):
                found = self.log_density(x, **parameters)
                # The kernels take neither NaN, which is made impossible, nor +inf.
                logs[present] += np.minimum(np.fmax(found, -np.inf), _LARGEST_LOG_DENSITY)
        return logs

    def _at(self, index: Any) -> dict[str, Any]:
        return {name: array[index] for name, array in self._arrays.items()}

    def _columns(self, xs: Floats) -> Iterable[tuple[Any, Floats, dict[str, Any]]]:
        """For each feature: the steps that have it, its values there, and its parameters."""
        for feature, present in enumerate(~np.isnan(xs.T)):
            yield present, xs[present, feature, None], self._at(np.s_[:, feature])


Family = TypeVar("Family", bound=UnivariateEmission)


class UnivariateEstimator(Estimator[Family]):
    """The tally is (1 + statistics, N, D): the weight of each feature's steps, then their sums."""

    def __init__(self, family: type[Family]) -> None:
        self._family = family

    def template(self, outline: Outline) -> Family:
        shape, bounds = (1, outline.width), self._family.bounds
        arrays = {name: np.full(shape, _within(*bounds[name])) for name in bounds}
        return self._family(features=outline.features, **arrays)

    def pooled(self, template: Family, encoded: Encoded, rules: Rules) -> Family:
        return self.settled(template, encoded, np.zeros(len(encoded), np.int64), rules)

    def gather(self, emission: Family, encoded: Encoded, weights: Floats) -> Floats:
        sums = []
        with np.errstate(all="ignore"):
            for present, x, parameters in emission._columns(encoded):
                shares = weights[present, : emission.n_states]
                terms: Any = (1.0, *emission.statistics(x, **parameters))
                sums.append([(shares * term).sum(axis=0, where=shares > 0) for term in terms])
        if not np.isfinite(sums).all():
            raise ModelError(f"the {emission.kind} family's statistics of this data are not finite")
        return np.stack(sums, axis=2)

    def estimate(self, emission: Family, tally: Floats, rules: Rules) -> Family:
        """Where an estimate is out of bounds, that state's feature keeps all its parameters."""
        with np.errstate(all="ignore"):
            found: Any = emission.estimate(*ratio(tally[1:], tally[0]))
        moves = tally[0] > rules.least_count
        for name, (low, high) in emission.bounds.items():
            moves &= (low < found[name]) & (found[name] < high)
        arrays = {name: np.where(moves, found[name], old) for name, old in emission._arrays.items()}
        return emission.replace(**arrays)

    def settled(self, emission: Family, encoded: Encoded, path: Integers, rules: Rules) -> Family:
        """The statistics may depend on the parameters, as the weights of a Student-t do."""
        for _ in range(MOST_PASSES):
            before = self.centres(emission)
            emission = self.estimate(emission, self.count(emission, encoded, path), rules)
            if np.allclose(self.centres(emission), before, rtol=1e-8, atol=0):
                break
        return emission

    def pseudo_counts(self, emission: Family) -> Any:
        """Approximated from a fixed sample."""
        path = np.arange(emission.n_states).repeat(_PSEUDO_DRAWS)
        encoded, _ = emission.encode_leniently(emission.sample(path, np.random.default_rng(0)))
        return self.count(emission, encoded, path) / _PSEUDO_DRAWS

    def log_likelihood(self, emission: Family, tally: Floats) -> float:
        raise ModelError(f"fit takes no prior for the {emission.kind} family; leave it out")

    def centres(self, emission: Family) -> Floats:
        return np.hstack(list(emission._arrays.values()))


def _within(low: float, high: float) -> float:
    """A plain value between two bounds."""
    plain = (1.0, low / 2 + high / 2, low + max(abs(low), 1), high - max(abs(high), 1))
    return next(value for value in plain if low < value < high)
