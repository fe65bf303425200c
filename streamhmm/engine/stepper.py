"""The two things that happen to streams, each giving blocks: rows arrive, or sequences end."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.decoding import Alert
from streamhmm.engine.batch import quote
from streamhmm.engine.block import Block, Record, alert_record
from streamhmm.engine.checked import CheckedBatch
from streamhmm.engine.limits import MAX_REASON
from streamhmm.engine.offline import Sequences
from streamhmm.engine.options import Options
from streamhmm.engine.record_types import ALERT, ERROR, GAP, N_TYPES
from streamhmm.engine.stamps import Stamps, unpack
from streamhmm.engine.streams import StreamTable
from streamhmm.kernels.stream import DECISION
from streamhmm.model import HMM
from streamhmm.model.inference import IMPOSSIBLE

_NO_DECISIONS = np.zeros(0, DECISION)


class Stepper:
    def __init__(self, model: HMM, options: Options, streams: StreamTable) -> None:
        self._streams = streams
        self._offline = Sequences(model, options.confidence) if options.offline else None
        self._missing = model.observed.encode([None])
        self._n_states = model.n_states
        #: Enough to hide the cost of a call, while a block's text stays in the cache.
        self.block_rows = max(64, 16_384 // (model.n_states + model.observed.width + 2))

    def advance(self, rows: CheckedBatch, start: int, stop: int) -> Block:
        """Decodes a range of rows in which no stream changes its epoch."""
        streams = self._streams
        slots, encoded = rows.slots[start:stop], rows.encoded[start:stop]
        stamps = rows.stamps[start:stop]
        kept = np.flatnonzero(~rows.skipped[start:stop])
        updates = streams.pool.advance(slots[kept], encoded[kept])
        updates.decisions["position"] = kept[updates.decisions["position"]]
        decisions = updates.decisions if self._offline is None else _NO_DECISIONS
        t = _spread(updates.t, kept, len(slots), -1)
        unused = (t < 0).nonzero()[0]
        block = Block(
            rows.streams[start:stop],
            slots,
            streams.epochs[slots],
            t,
            encoded,
            _spread(updates.posteriors, kept, len(slots), np.nan),
            _spread(updates.log_likelihoods, kept, len(slots), np.nan),
            stamps,
            len(t) - len(unused),
            decisions,
            streams.follow(slots, t, stamps, decisions),
            streams.changes(slots, decisions),
        )
        for alert in updates.alerts:
            self._add_alert(block, kept.item(alert.position), alert)
        for row in unused.tolist():
            if start + row in rows.repeats:
                block.counts["repeats"] += 1
            else:
                block.events.append((N_TYPES * row + ERROR, self._error(rows, start + row)))
        block.events.sort(key=lambda event: event[0])
        if self._offline is not None:
            self._offline.add(block)
        return block

    def gap(self, name: str, missed: int) -> Block:
        block = self._without_observations([name], _NO_DECISIONS)
        place = {"epoch": block.epochs.item(0), "t": self._streams.pool.count(name)}
        block.events.append((GAP, {"type": "gap", "stream": name, **place, "missed": missed}))
        return block

    def close(self, names: Iterable[str], ended: bool) -> Iterator[Block]:
        """Commits the pending decisions of streams that are mid-sequence, and starts new epochs.

        `names` is read lazily, and a block's streams need their slots only until it is yielded.
        """
        pool = self._streams.pool
        closed: list[str] = []
        alerts: list[Alert | None] = []
        pending: list[tuple[Any, ...]] = []
        for name in names:
            if not self._streams.is_live(name, mid_sequence=True):
                continue
            self._streams.admit(name)
            alerts.append(pool.closing_alert(name))
            pending += [
                (len(closed), d.t, d.confidence, d.state_index, d.certain, d.revises)
                for d in pool.flush(name, ended)
            ]
            closed.append(name)
            if self._offline is not None:
                yield from self._close_offline(self._offline, closed.pop(), alerts.pop(), ended)
            elif len(closed) + len(pending) >= self.block_rows:
                yield self._finish(closed, alerts, np.array(pending, DECISION))
                closed, alerts, pending = [], [], []
        if closed:
            yield self._finish(closed, alerts, np.array(pending, DECISION))

    def _close_offline(
        self, sequences: Sequences, name: str, alert: Alert | None, ended: bool
    ) -> Iterator[Block]:
        decisions, stamps = sequences.decide(self._streams.pool.slot(name), ended)
        while len(decisions) > (size := self.block_rows):
            yield self._without_observations([name], decisions[:size], stamps[:size])
            decisions, stamps = decisions[size:], stamps[size:]
        yield self._finish([name], [alert], decisions, stamps)

    def _finish(
        self,
        names: list[str],
        alerts: list[Alert | None],
        decisions: NDArray[Any],
        stamps: Stamps | None = None,
    ) -> Block:
        block = self._without_observations(names, decisions, stamps)
        for row, alert in enumerate(alerts):
            if alert is not None:
                self._add_alert(block, row, alert)
        self._streams.next_epoch(block.slots)
        return block

    def _without_observations(
        self, names: list[str], decisions: NDArray[Any], stamps: Stamps | None = None
    ) -> Block:
        streams, count = self._streams, len(names)
        slots = streams.touch(names)
        assert slots is not None
        t, unstamped = np.full(count, -1), np.zeros((count, 0), np.int64)
        return Block(
            names,
            slots,
            streams.epochs[slots],
            t,
            self._missing.repeat(count, axis=0),
            np.full((count, self._n_states), np.nan),
            np.full(count, np.nan),
            unstamped,
            0,
            decisions,
            streams.follow(slots, t, unstamped, decisions) if stamps is None else stamps,
            streams.changes(slots, decisions),
        )

    def _add_alert(self, block: Block, row: int, alert: Alert) -> None:
        stamp, slot = unpack(block.stamps[row]), block.slots.item(row)
        record = alert_record(block.streams[row], block.epochs.item(row), stamp, alert)
        block.events.append((N_TYPES * row + ALERT, record))
        if alert.type == "alert":
            self._streams.alerts[slot] = record
        else:
            self._streams.alerts.pop(slot, None)

    def _error(self, rows: CheckedBatch, row: int) -> Record:
        errors, slot, batch = self._streams.errors, rows.slots[row], rows.batch
        errors[slot] += 1
        record: Record = {"type": "error", "stream": rows.streams[row], "n": errors.item(slot)}
        if batch.file is not None:
            record["file"] = quote(batch.file, MAX_REASON)
        if batch.lines is not None:
            record["line"] = int(batch.lines[row])
        reason = rows.reason(row) or IMPOSSIBLE
        return record | unpack(rows.stamps[row]) | {"input": batch.content(row), "reason": reason}


def _spread(column: NDArray[Any], rows: NDArray[np.intp], count: int, rest: float) -> NDArray[Any]:
    if len(rows) == count:
        return column
    spread = np.full((count, *column.shape[1:]), rest, column.dtype)
    spread[rows] = column
    return spread
