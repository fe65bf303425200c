"""Sequence numbers: which messages are new, repeated, late, or from a restarted publisher.

A stream remembers the `next` number that it expects, a digest of each of its latest messages, and
the gaps among them. Against that, a message's number is:

    next          accepted
    higher        accepted after a gap, whose numbers become missing observations
    lower         a repeat if that number had the same digest: dropped, but held
                  late if the number lies in a gap: rejected, since the gap was already decoded
                  otherwise a restart: a new epoch

A restarted publisher's first messages may equal its old ones by chance. So consecutive repeats are
held, and if the next number proves a restart, they open the new epoch. `review` only marks rows and
lists breaks, and depends on nothing but the order of messages, so batching changes no outcome.
"""

import json
from collections.abc import Callable
from itertools import repeat
from typing import Annotated, Any, NamedTuple

import msgspec

from streamhmm.engine.batch import Batch
from streamhmm.engine.checked import CheckedBatch
from streamhmm.engine.limits import GAPS_KEPT, MAX_GAP, MAX_PAYLOAD_GAPS, MAX_SEQ, SEQ_WINDOW
from streamhmm.engine.stamps import unpack

#: How many bytes a digest has.
_DIGEST = 4
_Seq = Annotated[int, msgspec.Meta(ge=0, le=MAX_SEQ + 1)]


class Held(msgspec.Struct):
    """A dropped repeat, kept in case it turns out to have been the start of a new run."""

    seq: int
    digest: int
    #: Its observation and its time, as a JSON list.
    message: str
    content: str
    reason: str | None

    @classmethod
    def of(cls, rows: CheckedBatch, row: int, digest: bytes, value: Any) -> "Held":
        stamp = unpack(rows.stamps[row])
        message = json.dumps([value, stamp.get("time")])
        number = int.from_bytes(digest, "little")
        return cls(stamp["seq"], number, message, rows.batch.content(row), rows.reason(row))


class Break(NamedTuple):
    """What must happen to a stream before the message in `row` is decoded."""

    row: int
    missed: int = 0
    new_epoch: bool = False
    #: Messages that open the new epoch.
    held: tuple[Held, ...] = ()

    def inserted(self, rows: CheckedBatch) -> Batch | None:
        """The observations that come before the message: missed ones, or held ones."""
        name, held = rows.streams[self.row], self.held
        if not self.new_epoch:
            seq = unpack(rows.stamps[self.row])["seq"]
            return Batch([None] * self.missed, name, seqs=list(range(seq - self.missed, seq)))
        if not held:
            return None
        values, times = zip(*(json.loads(each.message) for each in held), strict=True)
        batch = Batch(list(values), name, list(times), [each.seq for each in held])
        batch.contents = [each.content for each in held]
        for row, each in enumerate(held):
            if each.reason is not None:
                batch.reject(row, each.content, each.reason)
        return batch


class Numbering(msgspec.Struct, gc=False):
    """One stream's memory of its publisher, as it is also saved."""

    next: _Seq | None = None
    run: str | None = None
    #: Of the latest messages received, oldest first.
    digests: bytearray = bytearray()
    #: (first number missed, first number received again), oldest first.
    gaps: tuple[tuple[_Seq, _Seq], ...] = ()
    #: Consecutive repeats, dropped since the last message that was accepted.
    held: list[Held] | None = None

    def restart(self, held: tuple[Held, ...] = ()) -> None:
        self.next = self.held = None
        self.digests = bytearray().join(each.digest.to_bytes(_DIGEST, "little") for each in held)
        self.gaps = ()

    def accept(self, seq: int, digest: bytes) -> int:
        """Returns how many numbers were missed."""
        missed = 0
        if self.next is not None and seq > self.next:
            missed = seq - self.next
            self._add_gap(self.next, seq)
        self.next = seq + 1
        self.held = None
        self.digests += digest
        del self.digests[: -_DIGEST * SEQ_WINDOW]
        return missed

    def _add_gap(self, start: int, stop: int) -> None:
        """Keeps every gap among the remembered messages, and the latest few however old."""
        kept = [(start, stop)]
        received = 0
        for gap in reversed(self.gaps):
            received += kept[-1][0] - gap[1]
            if received >= SEQ_WINDOW and len(kept) >= GAPS_KEPT:
                break
            kept.append(gap)
        self.gaps = tuple(reversed(kept))

    def recall(self, seq: int) -> bytes | None:
        """An earlier number's digest: None if it was missed, and empty if it is too old."""
        assert self.next is not None
        age = self.next - seq
        for start, stop in reversed(self.gaps):
            if stop <= seq:
                break
            if start <= seq:
                return None
            age -= stop - start
        end = max(len(self.digests) - _DIGEST * (age - 1), 0)
        return bytes(self.digests[max(end - _DIGEST, 0) : end])

    def hold(self, message: Held) -> None:
        if self.held and message.seq == self.held[-1].seq + 1:
            self.held.append(message)
        elif not (self.held and self.held[0].seq <= message.seq <= self.held[-1].seq):
            self.held = [message]

    def held_before(self, seq: int) -> tuple[Held, ...]:
        if self.held and self.held[0].seq < seq <= self.held[-1].seq + 1:
            return tuple(self.held[: seq - self.held[0].seq])
        return ()


def review(
    rows: CheckedBatch,
    numberings: list[Numbering],
    digests: list[bytes],
    value_of: Callable[[int], Any],
) -> list[Break]:
    """Follows each row's stream. Marks repeated and late rows, and returns the breaks."""
    breaks: list[Break] = []
    filled: dict[int, int] = {}
    lists = rows.batch.lists
    columns = range(rows.count), numberings, rows.seqs or repeat(None), rows.runs or repeat(None)
    for row, numbering, seq, run in zip(*columns, strict=False):
        new_epoch = False
        if run is not None and run != numbering.run:
            new_epoch = numbering.run is not None
            numbering.run = run
            if new_epoch:
                numbering.restart()
        missed = 0
        held: tuple[Held, ...] = ()
        if seq is not None:
            if numbering.next is not None and seq < numbering.next:
                earlier = numbering.recall(seq)
                if earlier == digests[row]:
                    numbering.hold(Held.of(rows, row, digests[row], value_of(row)))
                    rows.repeats.add(row)
                    continue
                if earlier is None:
                    rows.reasons[row] = f"seq {seq} came late: its gap was already reported"
                    continue
                new_epoch, held = True, numbering.held_before(seq)
                numbering.restart(held)
            missed = numbering.accept(seq, digests[row])
        if missed > MAX_GAP:
            new_epoch = True
        elif missed and lists is not None and (payload := int(lists[row])) >= 0:
            filled[payload] = filled.get(payload, 0) + missed
            new_epoch = filled[payload] > MAX_PAYLOAD_GAPS
        if missed or new_epoch:
            breaks.append(Break(row, missed, new_epoch, held))
    return breaks
