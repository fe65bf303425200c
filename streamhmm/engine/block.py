"""What decoding some rows gave, as columns."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.decoding.results import Alert
from streamhmm.engine.stamps import Stamps

Record = dict[str, Any]


def alert_record(stream: str, epoch: int, stamp: Record, alert: Alert) -> Record:
    head = {"type": alert.type, "stream": stream, "epoch": epoch, "t": alert.t, **stamp}
    evidence = min(alert.evidence, sys.float_info.max)  # JSON has no infinity.
    return head | {"since": alert.since, "evidence": evidence, "reason": alert.reason}


@dataclass(slots=True)
class Block:
    """A row is an input, a missed number, or the end of a stream's sequence."""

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
    counts: Counter[str] = field(default_factory=Counter)
    expired: Sequence[str] = ()
    #: For each row, the row of the batch whose arrival made it. They never fall through one feed.
    causes: NDArray[np.int64] | None = None
    #: As in `Batch`. A step has that of its latest reading.
    labels: list[Any] | None = None
    #: As in `Batch`.
    lists: NDArray[np.int64] | None = None
    #: Whether the last row completes the answer to a payload.
    complete: bool = True
