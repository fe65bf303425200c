"""Carries out the intake's moves on the streams' decoders, each giving blocks."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.decoding import Decision, Updates
from streamhmm.engine.batch import quote
from streamhmm.engine.block import Block, Record
from streamhmm.engine.checked import Rows
from streamhmm.engine.counts import no_counts
from streamhmm.engine.episodes import Episodes
from streamhmm.engine.moves import Commit, Gap, Marker, Move, Run, Silence, Waking
from streamhmm.engine.offline import Sequences
from streamhmm.engine.options import Options
from streamhmm.engine.record_types import ACKNOWLEDGEMENT, ALERT, ERROR, GAP, N_TYPES
from streamhmm.engine.stamps import Stamps, unpack
from streamhmm.engine.streams import StreamTable
from streamhmm.kernels.stream import DECISION
from streamhmm.model import HMM
from streamhmm.model.inference import IMPOSSIBLE

_NO_DECISIONS = np.zeros(0, DECISION)


class Stepper:
    def __init__(self, model: HMM, options: Options, streams: StreamTable) -> None:
        self._model, self._streams = model, streams
        self.adopt(options)
        self._offline = Sequences(model, options.confidence) if options.offline else None
        self._missing = model.observed.encode([None])
        size = model.n_states + model.observed.width + 2
        #: Enough to hide the cost of a call, while a block's text stays in the cache.
        self.block_rows = max(64, 16_384 // size)
        #: The rows and decisions of one answer to a list: some tens of megabytes at most.
        self.list_rows = max(64, 2**20 // (size + 1))

    def adopt(self, options: Options) -> None:
        """Takes the options that leave decoding alone."""
        self._keeps_evidence = options.keep_evidence
        self._episodes = Episodes(self._streams, self._model, options)

    def perform(self, moves: Iterable[Move]) -> Iterator[Block]:
        """What is counted goes with the next block, or with an empty one at the end."""
        counts = no_counts()
        for move in moves:
            if isinstance(move, dict):
                for key, count in move.items():
                    counts[key] += count
                continue
            for block in self._run(move) if isinstance(move, Run) else self._marked(move):
                block.counts, counts = counts, block.counts
                yield block
        if counts and any(counts.values()):
            block = self.without_observations([])
            block.counts = counts
            yield block

    def close(self, names: Iterable[str], ended: bool, final: bool) -> Iterator[Block]:
        """Commits the pending decisions of streams that are mid-sequence, and starts new epochs.

        `names` is read lazily, and a block's streams need their slots only until it is yielded.
        """
        streams, keep = self._streams, self._keeps_evidence and not final
        closed: list[tuple[str, Record | None, NDArray[Any]]] = []
        size = 0
        for name in names:
            if not streams.is_live(name, mid_sequence=True):
                continue
            streams.admit(name)
            slot, count = streams.pool.slot(name), streams.pool.count(name)
            if not count:
                if not keep and streams.pool.has_evidence(name):
                    blocks = [self._finish(closed)] if closed else []
                    yield from [*blocks, *self.reset(name, None)]
                    closed, size = [], 0
                continue
            alert = None if keep else self._episodes.closing(name, None)
            decisions, stamps = _as_columns(streams.pool.flush(name, ended, keep)), None
            streams.past.end_sequence(slot, count, keep)
            if self._offline is not None:
                decisions, stamps = self._offline.decide(slot, ended)
            if stamps is not None or len(decisions) > self.block_rows:
                blocks = [self._finish(closed)] if closed else []
                blocks += self._in_pieces(name, decisions, stamps)
                self._end_epochs(blocks[-1], [alert])
            else:
                closed.append((name, alert, decisions))
                size += 1 + len(decisions)
                if size < self.block_rows:
                    continue
                blocks = [self._finish(closed)]
            yield from blocks
            closed, size = [], 0
        if closed:
            yield self._finish(closed)

    def reset(self, name: str, reason: str | None) -> list[Block]:
        """Drops an admitted stream's evidence, and ends the episode that rested on it."""
        record = self._episodes.closing(name, reason)
        block = self.without_observations([name])
        self._streams.pool.reset_evidence(name)
        self._streams.past.end_sequence(block.slots.item(0), 0, keep_evidence=False)
        block.events += [] if record is None else [(ALERT, record)]
        return [block] if record else []

    def acknowledge(self, name: str, id: str, note: str, at: float) -> Block:
        block = self.without_observations([name])
        record = self._episodes.acknowledge(name, block.slots.item(0), id, note, at)
        block.events.append((ACKNOWLEDGEMENT, record))
        return block

    def end_silence(self, name: str, time: float | None, reason: str) -> Iterator[Block]:
        if "silence" in self._streams.episodes(slot := self._streams.pool.slot(name)):
            block = self.without_observations([name])
            block.events.append((ALERT, self._episodes.waking(name, slot, time, reason)))
            yield block

    def without_observations(
        self,
        names: list[str],
        decisions: NDArray[Any] = _NO_DECISIONS,
        stamps: Stamps | None = None,
    ) -> Block:
        streams, count = self._streams, len(names)
        slots = streams.touch(names)
        assert slots is not None
        t, unstamped = np.full(count, -1), np.zeros((count, 0), np.int64)
        block = Block(
            names,
            slots,
            streams.epochs[slots],
            t,
            self._missing.repeat(count, axis=0),
            np.full((count, self._model.n_states), np.nan),
            np.full(count, np.nan),
            unstamped,
            0,
            decisions,
            streams.past.follow(slots, t, unstamped, decisions) if stamps is None else stamps,
            streams.changes(slots, decisions),
            causes=np.zeros(count, np.int64),
        )
        block.events += self._episodes.of_decisions(block)
        return block

    def _run(self, run: Run) -> Iterable[Block]:
        rows, start, stop = run
        if stop - start <= self.block_rows:
            return [self._advance(rows, start, stop)]
        starts = range(start, stop, self.block_rows)
        return (self._advance(rows, each, min(each + self.block_rows, stop)) for each in starts)

    def _advance(self, rows: Rows, start: int, stop: int) -> Block:
        streams, batch, span = self._streams, rows.batch, slice(start, stop)
        slots, encoded, stamps = rows.slots[span], rows.encoded[span], rows.stamps[span]
        spared = None if rows.spared is None else rows.spared[span]
        if rows.reasons and (rejected := rows.rejected(start, stop)):
            updates = self._advance_others(slots, encoded, spared, np.array(rejected) - start)
        else:
            updates = streams.pool.advance(slots, encoded, spared)
        decisions = updates.decisions if self._offline is None else _NO_DECISIONS
        t = updates.t
        unused = (t < 0).nonzero()[0].tolist() if t.item(t.argmin()) < 0 else []
        block = Block(
            rows.streams[span],
            slots,
            streams.epochs[slots],
            t,
            encoded,
            updates.posteriors,
            updates.log_likelihoods,
            stamps,
            stop - start - len(unused),
            decisions,
            streams.past.follow(slots, t, stamps, decisions),
            streams.changes(slots, decisions),
        )
        block.causes, block.wild = rows.causes[span], updates.wild
        block.labels = None if batch.labels is None else batch.labels[span]
        block.arrivals = None if batch.arrivals is None else batch.arrivals[span]
        block.lists = None if batch.lists is None else batch.lists[span]
        block.seconds = None if rows.seconds is None else rows.seconds[span]
        events = block.events = self._episodes.of_decisions(block)
        for alert in updates.alerts:
            row = alert.position
            events.append((N_TYPES * row + ALERT, self._episodes.departure(block, row, alert)))
        streams.past.follow_onsets(slots, t, stamps)
        for row in unused if spared is None else ((t < 0) & (spared < 0)).nonzero()[0].tolist():
            events.append((N_TYPES * row + ERROR, self._error(rows, start + row)))
        if events:
            events.sort(key=lambda event: event[0])
        if self._offline is not None:
            self._offline.add(block)
        return block

    def _advance_others(
        self, slots: Integers, encoded: NDArray[Any], spared: Integers | None, skipped: Integers
    ) -> Updates:
        """As if the pool had found the skipped rows impossible."""
        count = len(slots)
        kept = np.delete(np.arange(count), skipped)
        updates = self._streams.pool.advance(
            slots[kept], encoded[kept], None if spared is None else spared[kept]
        )
        updates.decisions["position"] = kept[updates.decisions["position"]]
        return Updates(
            _spread(updates.t, kept, count, -1),
            _spread(updates.posteriors, kept, count, np.nan),
            _spread(updates.log_likelihoods, kept, count, np.nan),
            updates.decisions,
            [replace(alert, position=kept.item(alert.position)) for alert in updates.alerts],
            None if updates.wild is None else _spread(updates.wild, kept, count, False),
        )

    def _error(self, rows: Rows, row: int) -> Record:
        count = self._streams.count_error(rows.slots.item(row))
        head = {"type": "error", "stream": rows.streams[row], "n": count, **rows.batch.place(row)}
        content = rows.batch.content(row)
        if rows.from_cells and row not in rows.reasons:
            content = quote(self._model.observed.present(rows.encoded[row : row + 1])[0])
        reason = rows.reason(row) or IMPOSSIBLE
        return head | unpack(rows.stamps[row]) | {"input": content, "reason": reason}

    def _marked(self, marker: Marker) -> Iterator[Block]:
        for block in self._blocks_of(marker):
            block.causes = np.full(len(block.t), marker.cause)
            if marker.payload >= 0:
                block.lists = np.full(len(block.t), marker.payload)
            yield block

    def _blocks_of(self, marker: Marker) -> Iterator[Block]:
        name, streams = marker.stream, self._streams
        if isinstance(marker, Waking):
            yield from self.end_silence(name, marker.time, "readings have come again")
            return
        count = streams.pool.count(name)
        if isinstance(marker, Commit):
            if decisions := streams.pool.commit(name, count - 1 - marker.spared):
                yield from self._in_pieces(name, _as_columns(decisions), None)
            return
        notice = self.without_observations([name])
        slot, epoch = notice.slots.item(0), notice.epochs.item(0)
        if isinstance(marker, Gap):
            record = {"type": "gap", "stream": name, "epoch": epoch, "t": count}
            if self._model.timing.every and marker.first is not None:
                record["seq"] = marker.first  # One step may have several gaps.
            notice.events.append((GAP, record | {"missed": marker.missed}))
            yield notice
            if marker.filled:
                return
        yield from self.close([name], ended=False, final=False)
        if not count and isinstance(marker, Gap | Silence):  # Its record has used this epoch.
            streams.next_epoch(notice.slots)
        if isinstance(marker, Silence):
            notice.events.append((ALERT, self._episodes.silence(marker, slot, epoch, count)))
            yield notice

    def _in_pieces(self, name: str, decisions: NDArray[Any], stamps: Stamps | None) -> list[Block]:
        size = self.block_rows
        pieces = [slice(start, start + size) for start in range(0, len(decisions), size)]
        return [
            self.without_observations(
                [name], decisions[each], None if stamps is None else stamps[each]
            )
            for each in pieces
        ]

    def _finish(self, closed: list[tuple[str, Record | None, NDArray[Any]]]) -> Block:
        names, alerts, parts = zip(*closed, strict=True)
        decisions = np.frombuffer(bytearray().join(part.tobytes() for part in parts), DECISION)
        decisions["position"] = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        block = self.without_observations(list(names), decisions)
        self._end_epochs(block, alerts)
        return block

    def _end_epochs(self, block: Block, alerts: Iterable[Record | None]) -> None:
        for row, alert in enumerate(alerts):
            block.events += self._episodes.of_ending(block, row)
            block.events += [] if alert is None else [(N_TYPES * row + ALERT, alert)]
        block.events.sort(key=lambda event: event[0])
        self._streams.next_epoch(block.slots)


def _as_columns(decisions: list[Decision]) -> NDArray[Any]:
    rows = ((0, d.t, d.confidence, d.state_index, d.certain, d.revises) for d in decisions)
    return np.fromiter(rows, DECISION, len(decisions))


def _spread(column: NDArray[Any], rows: NDArray[np.intp], count: int, rest: float) -> NDArray[Any]:
    spread = np.full((count, *column.shape[1:]), rest, column.dtype)
    spread[rows] = column
    return spread
