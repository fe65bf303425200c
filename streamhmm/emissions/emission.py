"""What every emission family offers the recursions, the alerts and the readers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Self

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
from streamhmm.kernels.calls import Calls, UnboundError
from streamhmm.kernels.densities import find_blurred
from streamhmm.kernels.tape import cannot_replay, checked, contiguous

if TYPE_CHECKING:
    from streamhmm.emissions.predictive import Predictive
    from streamhmm.emissions.vectors import Domain

#: Symbols: int32 (T,), with len(symbols) for missing. Others: float64 (T, width), NaN for missing.
#: Always C-contiguous and writable. It may share memory with the caller's input: do not change it.
Encoded = NDArray[Any]

#: What a family works out from its own density, and so cannot pass on to another.
_OF_THE_DENSITY = {
    "estimator",
    "rivals",
    "differences",
    "cumulative",
    "predicted_mean",
    "bind_logs",
}
_BLURRED_CELLS_AT_ONCE = 1 << 18
_NO_ROWS = np.empty(0, np.int64)


class Emission(Immutable, ABC):
    """The distribution of an observation in each state. Each subclass is a family.

    `UnivariateEmission` is the short way to a family of your own: see docs/families.md.

    Where `order` is not 0, whatever weighs observations takes *rows with their past*: each encoded
    row, then the one before it, and so on, with NaN before the start.
    """

    _defaults = ("generative", "order", "inputs")

    #: The family's name in a model file.
    kind: ClassVar[str]
    #: Whether an observation is one symbol of `alphabet`, whose probability in each state is in
    #: `table`. Decoders then work out each symbol's evidence once. Otherwise it is numbers.
    symbolic: ClassVar[bool] = False
    #: Whether `sample` draws what the model expects to see, and not a stand-in for it.
    generative = True
    #: The family's own keys at the top of a model file.
    file_keys: ClassVar[tuple[str, ...]] = ()
    #: Its `Estimator`, if it can be trained.
    estimator: ClassVar[Any] = None
    #: The oldest format of model file that can hold it.
    file_format: int = 1
    alphabet: Alphabet
    table: Floats
    n_states: int
    #: The names of the columns that an observation is read from, if the model gives them.
    features: tuple[str, ...] | None
    #: How many numbers make one observation; 0 for a symbol.
    width: int
    #: The columns that are read but not emitted. They are the last of `features`.
    inputs: tuple[str, ...] = ()
    #: How many earlier observations the density looks at.
    order = 0
    #: What each column holds.
    column_kinds: "tuple[Alphabet | Domain, ...]"

    def __init_subclass__(cls) -> None:
        if any("kind" in vars(parent) for parent in cls.__mro__[1:]):
            for name in _OF_THE_DENSITY - set(vars(cls)):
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
        features = self.features and self.features[: self.emitted or 1]
        arguments = {**self.parameters(), "features": features}
        if "symbols" in arguments:  # An alphabet is slow to build, and knows its unknown symbol.
            arguments |= {"symbols": self.alphabet}
            arguments.pop("unknown", None)
        return type(self)(**arguments | changes)

    @property
    def symbol_columns(self) -> list[int]:
        """The places of the symbols in an observation that is a row of features."""
        kinds = () if self.symbolic else self.column_kinds
        return [place for place, kind in enumerate(kinds) if isinstance(kind, Alphabet)]

    @property
    def emitted(self) -> int:
        """`width`, less the inputs."""
        return self.width - len(self.inputs)

    @property
    def column_names(self) -> tuple[str, ...]:
        """`features`; or, where the model names none, their numbers from 1."""
        return self.features or tuple(str(index + 1) for index in range(self.width or 1))

    @property
    def spoken_names(self) -> tuple[str, ...]:
        """What an alert calls each column."""
        noun = "count" if getattr(self.column_kinds[0], "whole", False) else "reading"
        numbered = tuple(f"{noun} {name}" for name in self.column_names)
        return self.features or (numbered if self.width > 1 else (f"the {noun}",))

    def positions(self, names: Iterable[str]) -> Integers:
        """The column of each name."""
        return np.array([*map(self.column_names.index, names)], np.int64)

    def inner(self, rows: Encoded) -> Encoded:
        """The rows as the model's own family encodes them. See `observed`."""
        return rows

    def wild(self, encoded: Encoded) -> NDArray[np.bool_] | None:
        """(T, width): which readings are outside their range. None if there is no range."""
        return None

    def tamed(self, rows: Encoded) -> Encoded:
        """The rows with their wild readings missing."""
        return rows

    def require_rows(self, rows: Encoded) -> None:
        """The kernels check no bounds."""
        if rows.shape[1:] != (size := (self.order + 1) * self.width,):
            raise ModelError(f"expected encoded rows of {size} numbers; use `encode` first")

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

    def bind_logs(self, calls: Calls, row: Floats, out: Floats) -> None:
        """Adds the calls that write `log_likelihoods` of one row to `out`, which has spare cells.

        Nothing in the row is missing, and a symbol's code is a float. Only speed depends on this.
        """
        raise UnboundError

    def split_logs(self, rows: Encoded) -> tuple[Floats, Floats | None]:
        """`log_likelihoods` as (T, N), plus a term for each row that its states have in common.

        That is None, or 0, but for observations so far from every state that the differences
        between the states would be lost in rounding the sum.
        """
        logs = self.log_likelihoods(rows)
        if not (count := checked(find_blurred, contiguous(logs), _NO_ROWS)):
            return logs, None
        cannot_replay()
        find_blurred(contiguous(logs), found := np.empty(count, np.int64))
        common, logs = np.zeros(len(rows)), logs.copy()
        size = _BLURRED_CELLS_AT_ONCE // (self.n_states * (self.width + 1)) + 1
        for steps in np.split(found, range(size, count, size)):
            common[steps] = logs[steps].max(axis=1)
            logs[steps] = self._against_best(rows[steps], logs[steps])
        return logs, common

    def _against_best(self, rows: Encoded, logs: Floats) -> Floats:
        """Differences are exact only near their reference, so that moves until it is the best."""
        possible, references = logs > -np.inf, np.full(len(rows), -1)
        for _ in range(self.n_states):
            best = logs.argmax(axis=1)
            moved, references = best != references, best
            if not moved.any():
                break
            for reference in np.unique(best[moved]).tolist():
                steps = moved & (best == reference)
                with np.errstate(all="ignore"):
                    found = self.differences(rows[steps], reference)
                logs[steps] = np.where(possible[steps], np.fmax(found, -np.inf), -np.inf)
        return np.asarray(logs - logs.max(axis=1, keepdims=True))

    def differences(self, rows: Encoded, reference: int) -> Floats:
        """(T, N) log-likelihoods less those of one state, as exactly as the family can."""
        logs = self.log_likelihoods(rows)
        return logs - logs[:, reference, None]

    def cumulative(self, rows: Encoded) -> tuple[Floats, Floats]:
        """P(X < x) and P(X <= x), each (T, N, emitted features), with NaN where x is missing."""
        raise ModelError(f"the {self.kind} family has no cumulative distribution")

    def predicted_mean(self, weights: Floats, row: Encoded) -> Floats:
        """Of each emitted feature, in a mixture of the states. `row` has one row, with its past."""
        raise ModelError(f"the {self.kind} family has no mean")

    def predictive(self, weights: Floats, row: Encoded) -> "Predictive":
        """The observation that completes `row`, whose state has the probabilities `weights`."""
        from streamhmm.emissions.predictive import Predictive  # It is built on this module.

        return Predictive(self, weights, row)

    def sample_given(
        self, path: Integers, rng: Generator, given: Floats | None = None, past: Any = None
    ) -> NDArray[Any]:
        """`sample` under (T, inputs) `given`, and after the encoded rows `past`, oldest first.

        The result has every column. Inputs that are not given are held at 0.
        """
        return self.sample(path, rng)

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
        named = self.parameters() | {
            "features": self.features and self.features[: self.emitted or 1]
        }
        listed = (f"{name}={_short(value)}" for name, value in named.items() if value is not None)
        return f"{type(self).__name__}({', '.join(listed)})"


def _short(value: Any) -> str:
    """On one line, with the middle of anything long left out."""
    if not isinstance(value, np.ndarray | tuple):
        return repr(value)
    array = np.array(value, object) if isinstance(value, tuple) else value
    array = array[:, 0] if array.shape[1:] == (1,) else array
    formats: Any = {"float": "{:.5g}".format, "object": repr}
    text = np.array2string(array, separator=", ", threshold=24, edgeitems=2, formatter=formats)
    return " ".join(text.split())
