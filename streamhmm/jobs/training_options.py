"""The options of `train`, and which of them go together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from streamhmm.base.errors import ModelError
from streamhmm.jobs.overrides import Overrides
from streamhmm.model import HMM

_FORM = {"emission", "states", "symbols", "unknown", "components", "end", "seed"}
_SPREAD = {"smoothing", "covariance", "variance_floor"}
_EM = {"iterations", "tolerance", "threads"}
_SEARCH = _FORM | _SPREAD | _EM | {"restarts", "criterion"}
_REFINE = _SPREAD | {"initial", "freeze", "prior_weight"}
_ONLINE = {"online", "half_life", "save_every"}
#: The options that each way of training takes.
_TAKEN = {
    "a chain": {"chain", "symbols", "unknown", "smoothing"},
    "from labels": _FORM | _SPREAD,
    "from nothing": _SEARCH,
    "from nothing, online": _SEARCH | _ONLINE,
    "from --initial": _REFINE | _EM | {"seed"},
    "from --initial, online": _REFINE | _ONLINE | {"seed"},
}


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Each is the flag of `train` with that name. None leaves the default."""

    #: A range to choose from, which may hold one number, or the states' names.
    states: range | list[str] | None = None
    emission: str | None = None
    initial: HMM | None = None
    chain: bool = False
    online: bool = False
    half_life: float | None = None
    save_every: int | None = None
    smoothing: float | Literal["auto"] | None = None
    symbols: Sequence[str] | None = None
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
        return {name: v for name, v in values.items() if v is not None and v is not False}

    def check(self, overrides: Overrides, labelled: bool) -> None:
        """Refuses an option that this way of training would ignore."""
        way = ("from --initial" if self.initial else "from nothing") + ", online" * self.online
        way = "a chain" if self.chain else "from labels" if labelled else way
        strays = [name for name in self.given() if name not in _TAKEN[way]]
        if self.chain:
            strays += [
                name for name, on in {**vars(overrides), "label_column": labelled}.items() if on
            ]
        if strays:
            flag = "--" + strays[0].replace("_", "-")
            needs = " without --online" * (strays[0] in _ONLINE and f"{way}, online" in _TAKEN)
            raise ModelError(f"{flag} does not apply to training {way}{needs}")
        if way.startswith("from nothing") and self.states is None:
            raise ModelError(
                "say what to learn: --states N, --initial MODEL, --label-column NAME or --chain"
            )
        if self.smoothing == "auto" and not labelled:
            raise ModelError("--smoothing auto needs --label-column; give a number")
        if labelled and isinstance(self.states, range):
            raise ModelError("the labels settle the number of states; --states may name them")
