"""Models: their parameters, files and whole-sequence inference."""

from importlib import import_module
from typing import TYPE_CHECKING

from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.distributions import probabilities_from_counts
from streamhmm.emissions.emission import Emission
from streamhmm.emissions.observations import Unexplained
from streamhmm.emissions.registry import built_in_class, register_family
from streamhmm.emissions.rivals import Rivals
from streamhmm.emissions.vectors import Domain
from streamhmm.model import format_1 as format_1
from streamhmm.model.alert_rule import AlertRule, StayRule
from streamhmm.model.edges import Edges
from streamhmm.model.hmm import HMM
from streamhmm.model.input_transitions import InputTransitions
from streamhmm.model.loading import load, load_hmm, model_path
from streamhmm.model.sampling import Sampler

if TYPE_CHECKING:
    from streamhmm.emissions.autoregressive import Autoregressive
    from streamhmm.emissions.bernoulli import Bernoulli
    from streamhmm.emissions.categorical import Categorical
    from streamhmm.emissions.composite import Composite
    from streamhmm.emissions.gamma import Gamma
    from streamhmm.emissions.gaussian import Gaussian
    from streamhmm.emissions.log_normal import LogNormal
    from streamhmm.emissions.mixture import GaussianMixture
    from streamhmm.emissions.multinomial import Multinomial
    from streamhmm.emissions.negative_binomial import NegativeBinomial
    from streamhmm.emissions.poisson import Poisson
    from streamhmm.emissions.scores import Scores
    from streamhmm.emissions.student_t import StudentT
    from streamhmm.emissions.univariate import UnivariateEmission
    from streamhmm.emissions.von_mises import VonMises
    from streamhmm.model.behaviour import LongRun, long_run
    from streamhmm.model.chains.chain import ChainCounter, ChainScorer, MarkovChain
else:

    def __getattr__(name: str) -> object:
        """Decoding starts sooner for loading only the model and the family that it uses."""
        home = _ON_FIRST_USE.get(name)
        return getattr(import_module(f"streamhmm.{home}"), name) if home else built_in_class(name)


_ON_FIRST_USE = {
    "UnivariateEmission": "emissions.univariate",
    **dict.fromkeys(("ChainCounter", "ChainScorer", "MarkovChain"), "model.chains.chain"),
    **dict.fromkeys(("LongRun", "long_run"), "model.behaviour"),
}

__all__ = [
    "HMM",
    "AlertRule",
    "Alphabet",
    "Autoregressive",
    "Bernoulli",
    "Categorical",
    "ChainCounter",
    "ChainScorer",
    "Composite",
    "Domain",
    "Edges",
    "Emission",
    "Gamma",
    "Gaussian",
    "GaussianMixture",
    "InputTransitions",
    "LogNormal",
    "LongRun",
    "MarkovChain",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Rivals",
    "Sampler",
    "Scores",
    "StayRule",
    "StudentT",
    "Unexplained",
    "UnivariateEmission",
    "VonMises",
    "load",
    "load_hmm",
    "long_run",
    "model_path",
    "probabilities_from_counts",
    "register_family",
]
