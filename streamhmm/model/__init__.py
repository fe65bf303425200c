"""Models: their parameters, emission families, files and whole-sequence inference."""

from streamhmm.model.alphabet import Alphabet
from streamhmm.model.categorical import Categorical
from streamhmm.model.cells import Unexplained
from streamhmm.model.chain import ChainScorer, MarkovChain
from streamhmm.model.chain_counter import ChainCounter
from streamhmm.model.counts import Multinomial, Poisson
from streamhmm.model.departures import Departures
from streamhmm.model.distributions import probabilities_from_counts
from streamhmm.model.edges import Edges
from streamhmm.model.emission import Emission
from streamhmm.model.gaussian import Gaussian
from streamhmm.model.hmm import HMM, AlertRule
from streamhmm.model.loading import load, load_hmm, model_path
from streamhmm.model.long_run import LongRun, long_run
from streamhmm.model.mixture import GaussianMixture
from streamhmm.model.sampling import Sampler
from streamhmm.model.scores import Scores

__all__ = [
    "HMM",
    "AlertRule",
    "Alphabet",
    "Categorical",
    "ChainCounter",
    "ChainScorer",
    "Departures",
    "Edges",
    "Emission",
    "Gaussian",
    "GaussianMixture",
    "LongRun",
    "MarkovChain",
    "Multinomial",
    "Poisson",
    "Sampler",
    "Scores",
    "Unexplained",
    "load",
    "load_hmm",
    "long_run",
    "model_path",
    "probabilities_from_counts",
]
