"""A decoder's options, each declared once: the classes, flags and snapshots all read this."""

import inspect
import operator
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from streamhmm.base.errors import ModelError

MAX_LAG = 1_000_000
Init = TypeVar("Init", bound=Callable[..., None])


class DecoderOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A new option goes last, with a default under which stored streams go on as they did."""

    lag: Annotated[int, Meta(description="Later observations that each decision waits for.")] = 32
    early: Annotated[bool, Meta(description="Commit each decision once it is certain.")] = False
    legal_path: Annotated[
        bool, Meta(description="Make the decisions a path that the model allows.")
    ] = False
    confidence: Annotated[
        bool, Meta(description="Add its smoothed probability to each decision.")
    ] = False
    alerts: Annotated[bool, Meta(description="Follow the model's [alert] section.")] = True

    def __post_init__(self) -> None:
        if not hasattr(self.lag, "__index__") or not 0 <= self.lag <= MAX_LAG:
            raise ModelError(
                f"the lag must be a whole number from 0 to {MAX_LAG:,}, not {self.lag!r}"
            )
        for name, default in DEFAULTS.items():  # NumPy's scalars become Python's.
            plain = bool if type(default) is bool else operator.index
            msgspec.structs.force_setattr(self, name, plain(getattr(self, name)))


_FIELDS = msgspec.structs.fields(DecoderOptions)
DEFAULTS = {field.name: field.default for field in _FIELDS}
DESCRIPTIONS: dict[str, str] = {
    field.name: field.type.__metadata__[0].description for field in _FIELDS
}


def takes_options(init: Init) -> Init:
    """Shows `help()` the options that an `__init__(self, model, ...)` passes on."""
    shown: Any = init
    own = list(inspect.signature(init).parameters.values())[:2]
    options = [inspect.Parameter(name, own[0].kind, default=DEFAULTS[name]) for name in DEFAULTS]
    shown.__signature__ = inspect.Signature(own + options)
    shown.__doc__ = "\n".join(f"{name}: {meaning}" for name, meaning in DESCRIPTIONS.items())
    return init
