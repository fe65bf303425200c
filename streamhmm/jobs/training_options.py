"""The options of `train`, and which of them go together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from streamhmm.base.errors import ModelError
from streamhmm.emissions.registry import DEFAULT_FAMILY, family_named, family_names
from streamhmm.emissions.rules import one_of
from streamhmm.jobs.overrides import Overrides
from streamhmm.model import HMM

_FORM = {"emission", "states", "symbols", "unknown", "components", "end", "seed", "keep_wild"}
_FORM |= {"features", "order", "inputs", "transition_inputs", "start"}
_SPREAD = {"smoothing", "covariance", "variance_floor"}
_EM = {"iterations", "tolerance", "threads"}
_SEARCH = _FORM | _SPREAD | _EM | {"restarts", "criterion"}
_REFINE = _SPREAD | {"initial", "freeze", "prior_weight"}
_ONLINE = {"online", "half_life", "save_every"}
#: The options that each way of training takes.
_TAKEN = {
    "a chain": {"chain", "symbols", "unknown", "smoothing", "features"},
    "from labels": _FORM | _SPREAD,
    "from nothing": _SEARCH | {"intervals"},
    "from nothing, online": _SEARCH | _ONLINE,
    "from --initial": _REFINE | _EM | {"seed", "keep_wild", "start", "intervals"},
    "from --initial, online": _REFINE | _ONLINE | {"seed"},
}
#: Flags that are repeated, and so are named in the singular.
_FLAGS = {"features": "feature", "inputs": "input", "transition_inputs": "transition_input"}


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Each is the flag of `train` with that name. None leaves the default."""

    #: A range to choose from, which may hold one number, or the states' names.
    states: range | list[str] | None = None
    #: One family, or one for each feature.
    emission: str | Mapping[str, str] | None = None
    features: Sequence[str] | None = None
    order: int | None = None
    inputs: Sequence[str] | None = None
    transition_inputs: Sequence[str] | None = None
    start: str | None = None
    keep_wild: bool = False
    intervals: bool = False
    initial: HMM | None = None
    chain: bool = False
    online: bool = False
    half_life: float | None = None
    save_every: int | None = None
    smoothing: float | Literal["auto"] | None = None
    symbols: Sequence[str] | Mapping[str, Sequence[str]] | None = None
    unknown: bool = False
    end: bool = False
    components: int | None = None
    covariance: str | None = None
    variance_floor: float | None = None
    freeze: Sequence[str] | None = None
    prior_weight: float | None = None
    iterations: int | None = None
    tolerance: float | None = None
    restarts: int | None = None
    seed: int | None = None
    criterion: str | None = None
    threads: int | None = None

    def given(self, *names: str) -> dict[str, Any]:
        """Those of the named options, or of all, that are set."""
        values = {name: getattr(self, name) for name in names or vars(self)}
        return {name: v for name, v in values.items() if not (v is None or v is False or v == ())}

    @property
    def by_column(self) -> bool:
        """Whether the columns that are read are not all of one family."""
        return isinstance(self.emission, Mapping) or bool(self.inputs or self.transition_inputs)

    @property
    def reads_numbers(self) -> bool:
        """False if an observation is one symbol."""
        return self.by_column or not family_named(self.family_of(None)).symbolic

    def family_of(self, column: str | None) -> str:
        """The family whose values a column holds. An input may be any number, as a Gaussian's."""
        if isinstance(self.emission, Mapping):
            return self.emission.get(column or "", "gaussian")
        is_input = column in (*(self.inputs or ()), *(self.transition_inputs or ()))
        return "gaussian" if is_input else self.emission or DEFAULT_FAMILY

    def columns_with(self, given: tuple[str, ...]) -> tuple[str, ...]:
        """The columns to read: those `given`, perhaps as name=path, and those that flags name."""
        emitted = list(self.emission) if isinstance(self.emission, Mapping) else []
        inputs = *(self.inputs or ()), *(self.transition_inputs or ())
        names = [*given, *(column.partition("=")[0] for column in given)]
        if not (given or emitted):
            if inputs:
                raise ModelError("with inputs, say which columns are observed: give --column")
            return ()
        for column in given if emitted else ():
            if {column, column.partition("=")[0]}.isdisjoint([*emitted, *inputs]):
                raise ModelError(f"{column} has no family: add --emission {column}=FAMILY")
        return *given, *(name for name in dict.fromkeys([*emitted, *inputs]) if name not in names)

    def check(self, overrides: Overrides, labelled: bool) -> None:
        """Refuses an option that this way of training would ignore."""
        way = ("from --initial" if self.initial else "from nothing") + ", online" * self.online
        # Given a number of states or a model, EM takes the labels as hints.
        counted = labelled and (self.online or not (self.initial or isinstance(self.states, range)))
        way = "a chain" if self.chain else "from labels" if counted else way
        strays = [name for name in self.given() if name not in _TAKEN[way]]
        if self.chain:
            strays += [
                name for name, on in {**vars(overrides), "label_column": labelled}.items() if on
            ]
        if strays:
            flag = "--" + _FLAGS.get(strays[0], strays[0]).replace("_", "-")
            needs = " without --online" * (strays[0] in _ONLINE and f"{way}, online" in _TAKEN)
            raise ModelError(f"{flag} does not apply to training {way}{needs}")
        if way.startswith("from nothing") and self.states is None:
            raise ModelError(
                "say what to learn: --states N, --initial MODEL, --label-column NAME or --chain"
            )
        if self.smoothing == "auto" and not counted:
            raise ModelError(
                "--smoothing auto needs --label-column, and no number of --states; give a number"
            )
        for kind in (
            self.emission.values() if isinstance(self.emission, Mapping) else [self.emission]
        ):
            one_of(kind or DEFAULT_FAMILY, family_names(), "an emission family")
