"""Stands in for the modules that format 1's pickles name, which held objects by attribute."""

# ruff: noqa: F401
import sys

from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.quick_codes import QuickCodes
from streamhmm.emissions.registry import built_in_class
from streamhmm.emissions.vectors import Density, Marginals
from streamhmm.model.chains.chain import ChainCounter, ChainScorer, MarkovChain

__getattr__ = built_in_class
_MODULES = "alphabet categorical chain counter counts gaussian mixture quick_codes scores vectors"
sys.modules.update({f"streamhmm.model.{name}": sys.modules[__name__] for name in _MODULES.split()})
