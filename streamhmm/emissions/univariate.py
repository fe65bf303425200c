"""Families that are one distribution of a number, written in NumPy and applied to each feature."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.emissions.emission import Encoded
from streamhmm.emissions.estimator import MOST_PASSES
from streamhmm.emissions.moments import ratio
from streamhmm.emissions.per_feature import PerFeatureEmission, PerFeatureEstimator
from streamhmm.emissions.rules import Rules

_LARGEST_LOG_DENSITY = 1e100
_PSEUDO_DRAWS = 1024


class UnivariateEmission(PerFeatureEmission):
    """The base of a family of your own. docs/families.md has a whole example.

    A subclass sets `kind` and `bounds`, and `domain` unless it takes any finite number. It defines
    `log_density` and `draw`, and to be trained `statistics` and `estimate`. It is made from each
    parameter by name, as (states,) or (states, features). Features are independent given the state.
    """

    #: (x, **parameters) -> the arrays whose weighted means are all that `estimate` needs.
    statistics: ClassVar[Callable[..., Sequence[ArrayLike]]]
    #: (*those means) -> the likeliest parameters, by name.
    estimate: ClassVar[Callable[..., Mapping[str, ArrayLike]]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "estimate" in vars(cls) or cls.estimator:
            cls.estimator = UnivariateEstimator(cls)

    @abstractmethod
    def log_density(self, x: Floats, *args: Any, **parameters: Any) -> ArrayLike:
        """Of a column `x`, with nothing missing, under a row of each parameter: they broadcast."""

    def _density(self, xs: Floats) -> Floats:
        logs = np.zeros((len(xs), self.n_states))
        with np.errstate(all="ignore"):
            for present, x, parameters in self._columns(xs):
                found = self.log_density(x, **parameters)
                # The kernels take neither NaN, which is made impossible, nor +inf.
                logs[present] += np.minimum(np.fmax(found, -np.inf), _LARGEST_LOG_DENSITY)
        return logs

    def _columns(self, xs: Floats) -> Iterable[tuple[Any, Floats, dict[str, Any]]]:
        """For each feature: the steps that have it, its values there, and its parameters."""
        for feature, present in enumerate(~np.isnan(xs.T)):
            yield present, xs[present, feature, None], self.at(np.s_[:, feature])


Family = TypeVar("Family", bound=UnivariateEmission)


class UnivariateEstimator(PerFeatureEstimator[Family]):
    """The tally is (1 + statistics, N, D): the weight of each feature's steps, then their sums."""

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
        with np.errstate(all="ignore"):
            found: Any = emission.estimate(*ratio(tally[1:], tally[0]))
        return self.moved(emission, self.stacked(emission, found), tally[0], rules.least_count)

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
