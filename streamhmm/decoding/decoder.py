"""The decoder of one stream."""

from collections.abc import Mapping
from types import MethodType
from typing import Any, Self

import msgspec
import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError, SnapshotError
from streamhmm.base.wording import listing
from streamhmm.decoding import saving
from streamhmm.decoding.compiled import CompiledDecoder
from streamhmm.decoding.options import DecoderOptions, takes_options
from streamhmm.decoding.results import Alert, Decision, Update, Updates
from streamhmm.decoding.stream_array import StreamArray
from streamhmm.model import HMM

_ONLY_SLOT = np.zeros(1, np.int64)


class Decoder:
    """Filters one stream and commits a Viterbi decision for each observation, `lag` steps later.

    >>> decoder = Decoder(load("casino"), lag=4)
    >>> update = decoder.update(6)  # its `posterior`, and the `decisions` and `alerts` now due
    >>> rest = decoder.flush()

    Its memory does not grow, and its results do not depend on how the observations are divided
    among calls or snapshots. Threads that share one take turns.
    """

    @takes_options
    def __init__(self, model: HMM, *options: Any, **named: Any) -> None:
        self._streams = StreamArray(CompiledDecoder(model, DecoderOptions(*options, **named)))

    @property
    def model(self) -> HMM:
        return self._streams.compiled.model

    @property
    def lag(self) -> int:
        return self._streams.compiled.options.lag

    def update(self, observation: Any) -> Update:
        """Takes in one observation. A rejected one raises ObservationError and changes nothing."""
        streams = self._streams
        if type(self).update is Decoder.update and "update" not in vars(self):
            update = streams.updater(
                {0: 0}, lambda key, observation: streams.update(observation, 0)
            )
            vars(self)["update"] = MethodType(update, 0)  # Later calls skip this frame.
        return streams.update(observation, 0)

    def update_many(self, observations: Any) -> Updates:
        """Takes in all of the observations or, if one is rejected, none."""
        streams = self._streams
        with streams.lock:
            if few := streams.advance_few(_ONLY_SLOT, observations):
                return few
        return streams.advance_or_raise(_ONLY_SLOT, self.model.observed.encode(observations))

    def commit(self, through: int | None = None) -> list[Decision]:
        """Commits the pending decisions now, from the best path so far. The sequence goes on.

        With `through`, only those up to that `t`.
        """
        return self._streams.commit(0, through)

    def flush(self, ended: bool = True, keep_evidence: bool = False) -> list[Decision]:
        """Commits the pending decisions and starts afresh. End probabilities count if `ended`.

        With `keep_evidence`, the alert's evidence and any open episode go on into the next
        sequence. A time before its start is then negative.
        """
        return self._streams.flush(0, ended, keep_evidence)

    def reset_evidence(self) -> None:
        """Drops the alert's evidence and any open episode, as when the dice are changed."""
        self._streams.reset_evidence(0)

    @property
    def count(self) -> int:
        """How many observations the sequence has so far."""
        return self._streams.count(0)

    @property
    def log_posterior(self) -> Floats:
        """Exact however unlikely a state is. Before any observation, the log of the start."""
        return self._streams.log_posterior(0)

    def log_likelihood(self, ended: bool = True) -> float:
        """log P(the observations so far), and if `ended`, that the sequence ends here."""
        return self._streams.log_likelihood(0, ended)

    def forecast(self, steps: int = 1) -> Floats:
        """P(state `steps` observations from now), given that the sequence lasts that long."""
        return self._streams.forecast(0, steps)

    def predictive(self, steps: int = 1, inputs: Mapping[str, float] | None = None) -> Any:
        """The distribution of the observation `steps` from now, given the model's `inputs` then.

        It has `.mean`, `.quantile(q)` and `.probability(x)`.
        """
        return self._streams.predictive(0, steps, inputs)

    def closing_alert(self) -> Alert | None:
        """The `alert_end` of an episode that is still open, which a flush would cut short."""
        return self._streams.open_episode(0)

    def snapshot(self) -> bytes:
        """The whole state and the options, as bytes that every later release can `restore`."""
        return self._streams.save(0)

    @classmethod
    def restore(cls, model: HMM, snapshot: bytes) -> Self:
        """A decoder with the snapshot's options, which goes on bit for bit as the original."""
        saved = saving.read(model, snapshot)
        try:
            decoder = cls(model, *msgspec.structs.astuple(saving.options_of(saved)))
        except ModelError as error:
            raise SnapshotError(f"the snapshot cannot be opened: {error}") from None
        decoder._streams.restore(lambda: 0, saved)
        return decoder

    def __repr__(self) -> str:
        states = listing(self.model.states)
        return f"<Decoder of {states} at lag {self.lag}, after {self.count:,} observations>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, (self.model, self.snapshot())
