"""Former names."""

from streamhmm.learning.initial import MAX_DENSE_STATES, EmissionSpec, uniform_model
from streamhmm.model import Gaussian

Form, blank_model, too_large = EmissionSpec, uniform_model, Gaussian.untrainable
TOO_LARGE = "it is too large to train on: the limit is 1e+140"
__all__ = ["MAX_DENSE_STATES"]
