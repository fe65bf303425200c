"""What decoding some rows gave, as columns."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.decoding.results import Alert
from streamhmm.engine.counts import no_counts
from streamhmm.engine.record_types import N_TYPES
from streamhmm.engine.stamps import Stamps

Record = dict[str, Any]


def alert_record(stream: str, epoch: int, stamp: Record, alert: Alert, kind: str) -> Record:
    """Without its `id`, which an `alert_end` takes from its `alert`."""
    head = {"type": alert.type, "stream": stream, "epoch": epoch, "t": alert.t, **stamp}
    evidence = min(alert.evidence, sys.float_info.max)  # JSON has no infinity.
    return head | {"kind": kind, "since": alert.since, "evidence": evidence, "reason": alert.reason}


@dataclass(slots=True)
class Block:
    """A row is an observation, a rejected input, or something that happened between two."""

    streams: list[str]
    slots: NDArray[np.int64]
    epochs: NDArray[np.int64]
    #: -1 in the rows that have no posterior; their other columns mean nothing.
    t: NDArray[np.int64]
    encoded: NDArray[Any]
    posteriors: NDArray[np.float64]
    log_likelihoods: NDArray[np.float64]
    stamps: Stamps
    #: How many rows have a posterior.
    observations: int
    #: As from the pool. `position` is the row that released the decision.
    decisions: NDArray[Any]
    decision_stamps: Stamps
    #: Which decisions change their stream's state.
    changes: NDArray[np.bool_]
    #: Alerts, gaps and errors, each behind the tag that places it among the other records.
    events: list[tuple[int, Record]] = field(default_factory=list)
    #: What became of the input, by the keys of `counts`.
    counts: dict[str, int] = field(default_factory=no_counts)
    expired: Sequence[str] = ()
    #: For each row, the row of the batch whose arrival made it. They never fall through one feed.
    causes: NDArray[np.int64] | None = None
    #: As in `Batch`. A step has that of its latest reading.
    labels: list[Any] | None = None
    #: For each row and feature, whether it is outside the model's range, if that has one.
    wild: NDArray[np.bool_] | None = None
    #: As in `Batch`.
    arrivals: NDArray[np.float64] | None = None
    lists: NDArray[np.int64] | None = None
    #: As in `Rows`.
    seconds: NDArray[np.float64] | None = None

    def part(self, start: int, stop: int) -> "Block":
        """Some rows, with their decisions and events. The counts go with the first part."""
        first, last = self.decisions["position"].searchsorted([start, stop])
        columns = {name: _cut(getattr(self, name), start, stop) for name in _BY_ROW.split()}
        columns |= {name: getattr(self, name)[first:last].copy() for name in _BY_DECISION}
        part = replace(self, **columns, observations=int((columns["t"] >= 0).sum()))
        part.decisions["position"] -= start
        tags = range(N_TYPES * start, N_TYPES * stop)
        part.events = [(tag - tags.start, event) for tag, event in self.events if tag in tags]
        if start:
            part.counts, part.expired = no_counts(), ()
        return part


_BY_ROW = (
    "streams slots epochs t encoded posteriors log_likelihoods stamps causes labels lists wild "
    "arrivals seconds"
)
_BY_DECISION = ("decisions", "decision_stamps", "changes")


def _cut(column: Any, start: int, stop: int) -> Any:
    return None if column is None else column[start:stop]
