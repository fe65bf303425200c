"""What decoders hand back."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers


class Decision(msgspec.Struct, frozen=True, gc=False):
    """The state at `t` on the best path given the observations up to `t + lag`."""

    t: int
    state: str
    state_index: int
    #: Offline Viterbi will agree whatever comes later.
    certain: bool
    #: The best path no longer runs through the previous decision.
    revises: bool
    #: P(this state at `t` given the observations so far), if the decoder was asked for it.
    confidence: float | None = None


class Alert(msgspec.Struct, frozen=True, gc=False):
    """The start or the end of an episode in which a stream departs from its baseline."""

    type: Literal["alert", "alert_end"]
    t: int
    #: Where the departure most likely began.
    since: int
    #: Under the baseline, evidence this strong comes at most once in so many observations.
    evidence: float
    reason: str
    #: Which observation of the call raised it.
    position: int = 0
    #: In an `alert_end`: the last `t` that most likely departed, and what was seen up to there.
    until: int | None = None
    summary: str | None = None
    #: In an `alert_end`: the greatest evidence of the episode. `evidence` stays that at its start.
    peak_evidence: float | None = None


class Update(msgspec.Struct, frozen=True, gc=False, eq=False):
    """What one observation brought."""

    t: int
    #: P(state at `t` given the observations up to `t`).
    posterior: Floats
    #: log P(the observations up to `t`).
    log_likelihood: float
    decisions: list[Decision]
    alerts: Sequence[Alert] = ()
    #: Whether some reading lay outside the model's `range`.
    wild: bool = False


class Updates(msgspec.Struct, frozen=True, eq=False):
    """What several observations brought: the first three have a row for each."""

    t: Integers
    posteriors: Floats
    log_likelihoods: Floats
    #: A structured array: `t`, `state_index`, `certain`, `revises`, `confidence` (NaN unless asked
    #: for) and `position`, which says which observation of the call released the decision.
    decisions: NDArray[Any]
    alerts: list[Alert]
    #: For a model with a `range`: (observations, features), which readings lay outside it.
    wild: NDArray[Any] | None = None
