"""What every emission family offers the recursions, the alerts and the readers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.emissions.observations import strictly
from streamhmm.emissions.parameters import Immutable
from streamhmm.emissions.rivals import Rivals

#: Symbols: int32 (T,), with len(symbols) for missing. Others: float64 (T, width), NaN for missing.
#: Always C-contiguous and writable. It may share memory with the caller's input: do not change it.
Encoded = NDArray[Any]


class Emission(Immutable, ABC):
    """The distribution of an observation in each state."""

    #: The family's name in a model file.
    kind: ClassVar[str]
    n_states: int
    #: The names of the columns that an observation is read from, if the model gives them.
    features: tuple[str, ...] | None
    #: How many numbers make one observation; 0 for a symbol.
    width: int

    def encode(self, values: Any) -> Encoded:
        """Checks a list, array or column of observations, and raises for the first bad one."""
        return strictly(*self.encode_leniently(values))

    @abstractmethod
    def encode_leniently(self, values: Any) -> tuple[Encoded, dict[int, str]]:
        """Like `encode`, but a bad value becomes missing and its position is given a reason."""

    @abstractmethod
    def present(self, encoded: Encoded) -> list[Any]:
        """Each observation as its canonical JSON value."""

    @abstractmethod
    def log_likelihoods(self, encoded: Encoded) -> Floats:
        """(T, N) log P(observation | state), over the features that are present.

        Never NaN or +inf, and a row's bits do not depend on the rows around it.
        """

    @abstractmethod
    def sample(self, path: Integers, rng: np.random.Generator) -> NDArray[Any]:
        """One observation for each state index in `path`, in a form that `encode` takes."""

    @abstractmethod
    def rivals(self, baseline: int) -> Rivals:
        """The distortions of one state's distribution that alerts watch for."""

    @property
    @abstractmethod
    def n_parameters(self) -> int:
        """The number of free parameters, as AIC and BIC count them."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} emission of {self.n_states} states>"
