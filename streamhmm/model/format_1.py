"""Stands in for the modules that format 1's pickles name, which held objects by attribute."""

# ruff: noqa: F401
import sys

from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.quick_codes import QuickCodes
from streamhmm.emissions.vectors import Density, Marginals

_MODULES = "alphabet categorical chain counter counts gaussian mixture quick_codes scores vectors"
sys.modules.update({f"streamhmm.model.{name}": sys.modules[__name__] for name in _MODULES.split()})


def __getattr__(name: str) -> object:
    if name.startswith("_"):  # Not the package's `__path__`, which would make this one too.
        raise AttributeError(name)
    return getattr(sys.modules["streamhmm.model"], name)
