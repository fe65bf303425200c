"""Learning models from data, choosing among them, and measuring them."""

from streamhmm.emissions.rules import Smoothing
from streamhmm.learning.evaluation import CalibrationBin, Evaluation, evaluate
from streamhmm.learning.fitting import Candidate, FitResult, fit
from streamhmm.learning.labelled import fit_labelled
from streamhmm.learning.lags import LagScore, recommend_lag
from streamhmm.learning.online import OnlineEM

__all__ = [
    "CalibrationBin",
    "Candidate",
    "Evaluation",
    "FitResult",
    "LagScore",
    "OnlineEM",
    "Smoothing",
    "evaluate",
    "fit",
    "fit_labelled",
    "recommend_lag",
]
