"""The one list of emission families, by the name that a model file or `--emission` gives.

A name is only ever looked up here, so no file can choose code to import. This module loads
neither NumPy nor a family, which lets `--help` list the names at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from streamhmm.base.errors import ModelError

if TYPE_CHECKING:
    from streamhmm.emissions.emission import Emission

_Family = TypeVar("_Family", bound="type[Emission]")

DEFAULT_FAMILY = "categorical"
#: The module in this folder, and the class in it.
_BUILT_IN = {
    "categorical": ("categorical", "Categorical"),
    "gaussian": ("gaussian", "Gaussian"),
    "gaussian-mixture": ("mixture", "GaussianMixture"),
    "poisson": ("counts", "Poisson"),
    "multinomial": ("counts", "Multinomial"),
    "scores": ("scores", "Scores"),
}
_families: "dict[str, type[Emission]]" = {}


def family_names() -> tuple[str, ...]:
    """Those built in, and then those registered so far."""
    return tuple(_BUILT_IN | _families)


def family_named(kind: str) -> "type[Emission]":
    """The class of a family that is built in or registered."""
    if kind not in family_names():
        from streamhmm.base.wording import brief, suggestion  # It loads NumPy.

        raise ModelError(
            f"{brief(kind)} is not a family; {suggestion(str(kind), family_names())} "
            "(one of your own must first be registered, with register_family)"
        )
    if kind not in _families:
        module, name = _BUILT_IN[kind]
        _families[kind] = getattr(import_module(f"streamhmm.emissions.{module}"), name)
    return _families[kind]
