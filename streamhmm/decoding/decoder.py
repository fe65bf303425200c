"""The decoder of one stream."""

from typing import Any, Self

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError, SnapshotError
from streamhmm.decoding import snapshots
from streamhmm.decoding.compiled import CompiledDecoder
from streamhmm.decoding.results import Alert, Decision, Update, Updates
from streamhmm.decoding.stream_array import StreamArray
from streamhmm.model import HMM


class Decoder:
    """Filters one stream and commits a Viterbi decision for each observation, `lag` steps later.

    `early` commits a decision as soon as it is certain. `legal_path` keeps decisions on a path
    that the model allows. `confidence` gives each its smoothed probability. `alerts=False`
    ignores the model's alert rule. A decoder belongs to one thread at a time.
    """

    def __init__(
        self,
        model: HMM,
        lag: int = 32,
        early: bool = False,
        legal_path: bool = False,
        confidence: bool = False,
        alerts: bool = True,
    ) -> None:
        self._bank = StreamArray(CompiledDecoder(model, lag, early, legal_path, confidence, alerts))

    @property
    def model(self) -> HMM:
        return self._bank.plan.model

    @property
    def lag(self) -> int:
        return self._bank.plan.lag

    def update(self, observation: Any) -> Update:
        """Takes in one observation. A rejected one raises ObservationError and changes nothing."""
        update = self._bank.update
        if type(self).update is Decoder.update:
            vars(self)["update"] = update  # Later calls skip this frame.
        return update(observation, 0)

    def update_many(self, observations: Any) -> Updates:
        """Takes in all of the observations or, if one is rejected, none."""
        encoded = self.model.emission.encode(observations)
        return self._bank.advance_or_raise(np.zeros(1, np.int64), encoded)

    def flush(self, ended: bool = True) -> list[Decision]:
        """Commits the pending decisions and starts afresh. End probabilities count if `ended`."""
        return self._bank.flush(0, ended)

    @property
    def count(self) -> int:
        """How many observations the sequence has so far."""
        return self._bank.count(0)

    @property
    def log_posterior(self) -> Floats:
        """Exact however unlikely a state is. Before any observation, the log of the start."""
        return self._bank.log_posterior(0)

    def log_likelihood(self, ended: bool = True) -> float:
        """log P(the observations so far), and if `ended`, that the sequence ends here."""
        return self._bank.log_likelihood(0, ended)

    def forecast(self, steps: int = 1) -> Floats:
        """P(state `steps` observations from now), given that the sequence lasts that long."""
        return self._bank.forecast(0, steps)

    def closing_alert(self) -> Alert | None:
        """The `alert_end` of an episode that is still open, which a flush would cut short."""
        return self._bank.open_episode(0)

    def snapshot(self) -> bytes:
        return snapshots.pack(self._bank.plan, self._bank.streams[0])

    @classmethod
    def restore(cls, model: HMM, snapshot: bytes) -> Self:
        """A decoder with the snapshot's options, which goes on bit for bit as the original."""
        try:
            decoder = cls(model, *snapshots.read_options(model, snapshot))
        except ModelError as error:
            raise SnapshotError(f"the snapshot cannot be opened: {error}") from None
        decoder._bank.streams[0] = snapshots.unpack(decoder._bank.plan, snapshot)
        return decoder

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, (self.model, self.snapshot())
