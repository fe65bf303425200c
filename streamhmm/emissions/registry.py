"""The one list of emission families, by the name that a model file or `--emission` gives.

A name is only ever looked up here, so no file can choose code to import. This module loads
neither NumPy nor a family, which lets `--help` list the names at once.
"""

from collections.abc import Mapping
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
    "student-t": ("student_t", "StudentT"),
    "gamma": ("gamma", "Gamma"),
    "log-normal": ("log_normal", "LogNormal"),
    "von-mises": ("von_mises", "VonMises"),
    "bernoulli": ("bernoulli", "Bernoulli"),
    "negative-binomial": ("negative_binomial", "NegativeBinomial"),
    "poisson": ("poisson", "Poisson"),
    "multinomial": ("multinomial", "Multinomial"),
    "scores": ("scores", "Scores"),
}
#: Built in too, but chosen by other keys than the family's name.
_VARIANTS = {"Autoregressive": "autoregressive", "Composite": "composite"}
_families: "dict[str, type[Emission]]" = {}
#: With those that a notebook's cell has since defined again, whose models stay usable.
_registered: "set[type[Emission]]" = set()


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


def family_for(emission: "str | Mapping[str, str]") -> "type[Emission]":
    """The class for the name of a family, or for a name for each feature."""
    return built_in_class("Composite") if isinstance(emission, Mapping) else family_named(emission)


def built_in_class(name: str) -> "type[Emission]":
    """A module's `__getattr__`, which lends the families without loading those not in use."""
    if name in _VARIANTS:
        variant: type[Emission] = getattr(
            import_module(f"streamhmm.emissions.{_VARIANTS[name]}"), name
        )
        return variant
    for kind, (_, class_name) in _BUILT_IN.items():
        if class_name == name:
            return family_named(kind)
    raise AttributeError(name)


def register_family(family: _Family) -> _Family:
    """A class decorator that makes a family of your own known by its `kind`.

    Models may then be made with it, and model files, pickles and commands may name it. Each
    process that opens such a model must have registered the class. See docs/families.md.
    """
    if fault := _fault_in(family):
        raise ModelError(f"cannot register {getattr(family, '__name__', family)}: {fault}")
    _families[family.kind] = family
    _registered.add(family)
    return family


def require_registered(family: "type[Emission]") -> None:
    """Refuses a class that would come back from a file or a pickle as another, or not at all."""
    kind = getattr(family, "kind", None)
    if family.__name__ in _VARIANTS and built_in_class(family.__name__) is family:
        return
    if family not in _registered and not (kind in _BUILT_IN and family_named(kind) is family):
        raise ModelError(
            f"{family.__name__} is not a registered family; "
            "give the class a `kind` of its own and decorate it with @register_family"
        )


def _fault_in(family: "type[Emission]") -> str | None:
    if not isinstance(family, type) or not hasattr(family, "file_keys"):
        return "a family is a subclass of UnivariateEmission, or of another family"

    def depth(name: str) -> int:
        return next(i for i, parent in enumerate(family.__mro__) if name in vars(parent))

    if not (isinstance(kind := vars(family).get("kind"), str) and kind):
        return "give it a `kind` of its own, which is its name in model files"
    if kind in _BUILT_IN or repr(_families.get(kind, family)) != repr(family):
        return f"another family is called {kind!r}; give it another `kind`"
    if family.__abstractmethods__:
        return f"it lacks {', '.join(sorted(family.__abstractmethods__))}"
    is_users = not family.__mro__[depth("__init__")].__module__.startswith("streamhmm.")
    if is_users and depth("__init__") < max(map(depth, ("read", "write", "parameters"))):
        return "with its own __init__ it needs its own read, write and parameters"
    if family.symbolic and depth("log_likelihoods") < depth("symbolic"):
        return "decoders take a symbol's probability from `table`, not from log_likelihoods"
    return None
