"""Learning models from data, choosing among them, and measuring them."""

from streamhmm.emissions.rules import Smoothing as Smoothing
from streamhmm.learning.evaluation import Evaluation as Evaluation
from streamhmm.learning.evaluation import evaluate as evaluate
from streamhmm.learning.fitting import fit as fit
from streamhmm.learning.labelled import fit_labelled as fit_labelled
from streamhmm.learning.online import OnlineEM as OnlineEM
from streamhmm.learning.result import FitResult as FitResult
