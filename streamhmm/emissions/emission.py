"""What every emission family offers the recursions, the alerts and the readers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Document, Field
from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.observations import strictly
from streamhmm.emissions.parameters import Immutable
from streamhmm.emissions.rivals import Rivals

#: Symbols: int32 (T,), with len(symbols) for missing. Others: float64 (T, width), NaN for missing.
#: Always C-contiguous and writable. It may share memory with the caller's input: do not change it.
Encoded = NDArray[Any]


class Emission(Immutable, ABC):
    """The distribution of an observation in each state. Each subclass is a family.

    `UnivariateEmission` is the short way to a family of your own: see docs/families.md.
    """

    #: The family's name in a model file.
    kind: ClassVar[str]
    #: Whether an observation is one symbol of `alphabet`, whose probability in each state is in
    #: `table`. Decoders then work out each symbol's evidence once. Otherwise it is numbers.
    symbolic: ClassVar[bool] = False
    #: Whether `sample` draws what the model expects to see, and not a stand-in for it.
    generative: ClassVar[bool] = True
    #: The family's own keys at the top of a model file.
    file_keys: ClassVar[tuple[str, ...]] = ()
    #: Its `Estimator`, if it can be trained.
    estimator: ClassVar[Any] = None
    #: The oldest format of model file that can hold it.
    file_format: int = 1
    #: How many earlier observations its density looks at.
    order: int = 0
    #: The columns that are read but not emitted. They come last in `features`.
    inputs: tuple[str, ...] = ()
    alphabet: Alphabet
    table: Floats
    n_states: int
    #: The names of the columns that an observation is read from, if the model gives them.
    features: tuple[str, ...] | None
    #: How many numbers make one observation; 0 for a symbol.
    width: int

    def __init_subclass__(cls) -> None:
        """Another family's estimator and rivals hold only for that family's density."""
        if any("kind" in vars(parent) for parent in cls.__mro__[1:]):
            for name in {"estimator", "rivals"} - set(vars(cls)):
                setattr(cls, name, vars(Emission)[name])

    @classmethod
    @abstractmethod
    def read(cls, top: Field, states: list[Field]) -> Self:
        """From the top of a model file, and each state's section."""

    @abstractmethod
    def write(self) -> tuple[Document, list[Any]]:
        """The values of `file_keys`, and each state's `emit`."""

    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """All that tells it from another of its family, `features` aside: arrays or plain values.

        Fingerprints hash this, so stored snapshots depend on these names and shapes.
        """

    def replace(self, **changes: Any) -> Self:
        """The same but for some arguments of the constructor, which takes `parameters` by name."""
        arguments = {**self.parameters(), "features": self.features}
        if "symbols" in arguments:  # An alphabet is slow to build, and knows its unknown symbol.
            arguments |= {"symbols": self.alphabet}
            arguments.pop("unknown", None)
        return type(self)(**arguments | changes)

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
    def sample(self, path: Integers, rng: Generator) -> NDArray[Any]:
        """One observation for each state index in `path`, in a form that `encode` takes."""

    def rivals(self, baseline: int) -> Rivals:
        """The distortions of one state's distribution that alerts watch for. None by default."""
        return Rivals()

    @property
    @abstractmethod
    def n_parameters(self) -> int:
        """The number of free parameters, as AIC and BIC count them."""

    @property
    def codes(self) -> dict[Any, int]:
        """Common spellings of symbols, and their codes. Look up no bool, since True equals 1."""
        return self.alphabet.codes if self.symbolic else {}

    @abstractmethod
    def missing(self, encoded: Encoded) -> NDArray[np.bool_]:
        """Which observations hold no evidence at all."""

    @abstractmethod
    def describe(self, state: int) -> str:
        """What a state emits, in a few words."""

    def facts(self) -> dict[str, Any]:
        """What `check` reports about the observations."""
        return {"width": self.width, "features": self.features}

    @classmethod
    def encode_without_model(cls, values: Any, width: int) -> tuple[Encoded, dict[int, str]]:
        """`encode_leniently` for `width` numbers a step, before there are any parameters."""
        raise ModelError(f"{cls.kind} observations are not numbers")

    @classmethod
    def untrainable(cls, encoded: Encoded) -> dict[int, str]:
        """The positions that can be decoded but not learnt from, and why."""
        return {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} emission of {self.n_states} states>"
