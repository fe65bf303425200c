"""Live decoding of one stream or many."""

from streamhmm.decoding.compiled import MAX_LAG
from streamhmm.decoding.decoder import Decoder
from streamhmm.decoding.pool import DecoderPool
from streamhmm.decoding.results import Alert, Decision, Update, Updates
from streamhmm.kernels.stream import DECISION as DECISION_DTYPE

__all__ = [
    "DECISION_DTYPE",
    "MAX_LAG",
    "Alert",
    "Decision",
    "Decoder",
    "DecoderPool",
    "Update",
    "Updates",
]
