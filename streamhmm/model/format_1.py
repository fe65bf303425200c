"""Stands in for the modules that format 1's pickles name, which held objects by attribute."""

# ruff: noqa: F401
import sys

from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.categorical import Categorical
from streamhmm.emissions.gaussian import Gaussian
from streamhmm.emissions.mixture import GaussianMixture
from streamhmm.emissions.multinomial import Multinomial
from streamhmm.emissions.poisson import Poisson
from streamhmm.emissions.quick_codes import QuickCodes
from streamhmm.emissions.scores import Scores
from streamhmm.emissions.vectors import Density, Marginals
from streamhmm.model.chains.chain import ChainCounter, ChainScorer, MarkovChain

_MODULES = "alphabet categorical chain counter counts gaussian mixture quick_codes scores vectors"
sys.modules.update({f"streamhmm.model.{name}": sys.modules[__name__] for name in _MODULES.split()})
