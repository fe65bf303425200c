"""What a stream remembers of its publisher's counter. `ordering` has the rules that use it.

A counter may wrap, so each `seq` is first given a *place*, which does not. The stream remembers the
`next` place that it expects, a digest of each of its latest messages, the gaps among them, and the
messages that it cannot pass on yet.
"""

import json
import math
from typing import Annotated, Any

import msgspec
import numpy as np

from streamhmm.engine.batch import Batch, NoReading, quick_json
from streamhmm.engine.checked import Rows
from streamhmm.engine.limits import GAPS_KEPT, MAX_GAP, NEAR
from streamhmm.engine.stamps import unpack

#: How many bytes a digest has.
DIGEST = 4
#: Where counters wrap, and how many numbers may be missing at the first wrap.
_WRAPS = ((2**8, NEAR), (2**16, MAX_GAP), (2**32, MAX_GAP))
_Count = Annotated[int, msgspec.Meta(ge=0)]


class Held(msgspec.Struct, omit_defaults=True, gc=False):
    """A numbered message whose fate is open."""

    seq: _Count
    digest: bytes
    place: int = 0
    #: Its row in the batch at hand. When that batch is done, `keep` fills in the next five.
    row: int | None = None
    #: Its observation, time, feature, label and kept fields, as a JSON list that may stop short.
    message: str = "[]"
    content: str = ""
    file: str | None = None
    line: int = 0
    no_reading: bool = False
    #: Why it cannot be decoded in any case.
    reason: str | None = None
    arrival: float | None = None
    timed: bool = False
    #: How far it lies from the place after the message before it. A wild number leaps.
    leap: int = 0
    #: It was dropped as a repeat; it lies in a gap; it has had its error record.
    repeat: bool = False
    late: bool = False
    reported: bool = False

    def keep(self, rows: Rows) -> None:
        batch, row, self.row = rows.batch, self.row, None
        assert row is not None
        columns = batch.values, batch.times, batch.features, batch.labels, batch.kept
        parts = [None if column is None else column[row] for column in columns]
        if self.reason is not None:  # Only what its error repeats, which is known to be short.
            stamp = unpack(rows.stamps[row])
            del stamp["seq"]
            parts = [None, stamp.pop("time", None), None, None, stamp]
        while parts and parts[-1] is None:
            parts.pop()
        self.message = quick_json(parts) or _as_json(parts)
        self.content, self.file = batch.content(row), batch.file
        self.line = 0 if batch.lines is None else int(batch.lines[row])
        self.no_reading = row in batch.rejected and type(batch.rejected[row].reason) is NoReading


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


#: Unlike msgspec, it keeps infinities and broken Unicode.
_as_json = json.JSONEncoder(default=_plain, check_circular=False).encode


def batch_of(messages: list[Held], streams: list[str]) -> Batch:
    """Messages that were kept, as they once came."""
    stored = json.loads(f"[{','.join(each.message for each in messages)}]")
    values, times, features, labels, kept = (
        [each[place] if place < len(each) else None for each in stored] for place in range(5)
    )
    batch = Batch(values, streams, times, [each.seq for each in messages])
    batch.features = features if any(features) else None
    batch.labels = labels if any(label is not None for label in labels) else None
    batch.kept = kept if any(kept) else None
    batch.contents = [each.content for each in messages]
    batch.files = [each.file for each in messages]
    if any(each.line for each in messages):
        batch.lines = [each.line for each in messages]
    batch.arrivals = np.array([each.arrival for each in messages], np.float64)
    for row, each in enumerate(messages):
        if each.reason is not None:
            batch.reject(row, each.content, (NoReading if each.no_reading else str)(each.reason))
    return batch


class Numbering(msgspec.Struct, omit_defaults=True, gc=False):
    """One stream's memory of its publisher, as it is also saved."""

    next: _Count | None = None
    #: The `seq` at `next`, or -1 while even that number needs a closer look.
    expected: int = -1
    #: The place of the latest message that was accepted or made to wait, unless `expected` is set.
    last: int = 0
    #: A place is `seq` plus `base`, plus some multiple of `modulus` once the counter has wrapped.
    base: _Count = 0
    modulus: _Count = 0
    #: Nothing is accepted yet, so `next` is only the least place that may still come.
    opening: bool = False
    run: str | None = None
    #: Of the latest messages accepted, oldest first.
    digests: bytearray = bytearray()
    #: (first place missed, first place received again), oldest first.
    gaps: tuple[tuple[_Count, _Count], ...] = ()
    #: The latest places whose messages were rejected, and may come again mended.
    rejected: tuple[int, ...] = ()
    #: Messages ahead of `next`, by place, in the order of arrival.
    waiting: dict[int, Held] = {}
    #: Messages since the last good one that do not fit, and may be the start of another count.
    suspects: dict[int, Held] = {}
    #: How many of those are neither repeats nor late.
    misfits: int = 0
    #: Rises with each misfit and falls with each good message. Too much makes it `ignored`.
    trouble: int = 0
    ignored: bool = False
    #: The latest `seq` of any kind, the one that was to follow when the numbers last leapt, and
    #: whether that leap was itself a return. Two publishers make such returns in turn.
    latest: int = 0
    left: int = 0
    returned: bool = False
    former_run: str | None = None

    def restart(self) -> None:
        """Forgets the count. Nothing may be waiting."""
        self.next, self.expected, self.base, self.modulus = None, -1, 0, 0
        self.digests, self.gaps, self.rejected = bytearray(), (), ()

    @property
    def unreported(self) -> list[Held]:
        suspects = self.suspects.values() if self.misfits else ()
        return [each for each in suspects if not (each.repeat or each.reported)]

    @property
    def pending(self) -> bool:
        """Whether some message has had neither its place nor its error."""
        return bool(self.waiting or self.unreported)

    @property
    def waiting_since(self) -> float:
        """When the oldest such message arrived. Infinity if there is none, or no clock."""
        oldest = [*self.unreported[:1], next(iter(self.waiting.values()), None)]
        arrivals = [each.arrival for each in oldest if each and each.arrival is not None]
        return min(arrivals, default=math.inf)

    def seq_at(self, place: int) -> int:
        return (place - self.base) % self.modulus if self.modulus else place - self.base

    def place_of(self, message: Held) -> int:
        """Also learns where the counter wraps, or that it does not wrap there after all."""
        assert self.next is not None
        seq, modulus = message.seq, self.modulus
        if not modulus:
            goes_back = seq + self.base < max(self.next, self.last)
            if goes_back and not (message.timed and self.recall(seq + self.base) == message.digest):
                self.modulus = self._wrap_before(seq)
            return seq + self.base + self.modulus
        if seq >= modulus:
            base = self.last - self.seq_at(self.last)
            if seq + base - self.last > NEAR:
                return self.last + MAX_GAP + seq
            self.base, self.modulus = base, 0
            return seq + base

        ahead = (seq - self.seq_at(self.next)) % modulus
        step = (seq - self.seq_at(self.last + 1) + modulus // 2) % modulus - modulus // 2
        place = self.next + ahead if ahead <= NEAR else self.last + 1 + step
        earlier = place - modulus
        same = self.recall(earlier) == message.digest
        begins_again = earlier - 1 in self.suspects or (seq == 0 and not same)
        goes_back = (same and message.timed) or (min(ahead, step) > NEAR and begins_again)
        return earlier if goes_back else place

    def _wrap_before(self, seq: int) -> int:
        assert self.next is not None
        for front in self.next - self.base, self.last + 1 - self.base:
            for modulus, slack in _WRAPS:
                if front <= modulus and seq + modulus - front <= slack:
                    return modulus
        return 0

    def takes_turns(self, seq: int) -> bool:
        """Whether the numbers leap back to where they left off, and did so last time too."""
        turns = False
        step = abs(seq - self.latest - 1)
        if min(step, abs(self.modulus - step)) > NEAR:
            turns, self.returned = self.returned and seq == self.left, seq == self.left
            self.left = self.latest + 1
        self.latest = seq
        return turns

    def accept(self, message: Held, window: int) -> None:
        """Moves on to just after the message, and remembers `window` messages."""
        if self.next is not None and message.place > self.next and not self.opening:
            self._add_gap(self.next, message.place)
        self.next, self.opening = message.place + 1, False
        self.digests += message.digest
        del self.digests[: -DIGEST * window]
        if message.reason is not None:
            self.rejected = (*self.rejected[1 - GAPS_KEPT :], message.place)

    def _add_gap(self, start: int, stop: int) -> None:
        """Keeps every gap among the remembered messages, and the latest few however old."""
        kept = [(start, stop)]
        received = 0
        for gap in reversed(self.gaps):
            received += kept[-1][0] - gap[1]
            if DIGEST * received >= len(self.digests) and len(kept) >= GAPS_KEPT:
                break
            kept.append(gap)
        self.gaps = tuple(reversed(kept))

    def lone_gap(self) -> range:
        """The latest gap, if just one message has come after it, whose number may be wild."""
        lone = self.gaps and self.gaps[-1][1] + 1 == self.next and not self.waiting
        return range(*self.gaps[-1]) if lone else range(0)

    def rewind(self) -> None:
        """To where the lone gap began."""
        self.next, self.gaps = self.gaps[-1][0], self.gaps[:-1]
        del self.digests[-DIGEST:]

    def gap_at(self, place: int) -> range:
        gaps = (range(start, stop) for start, stop in reversed(self.gaps) if start <= place < stop)
        return next(gaps, range(0))

    def recall(self, place: int) -> bytes:
        """An accepted message's digest. Empty if there was none, or it is too old."""
        return bytes(self.digests[self._digest_at(place)])

    def mend(self, message: Held) -> None:
        self.rejected = tuple(place for place in self.rejected if place != message.place)
        if self.recall(message.place):
            self.digests[self._digest_at(message.place)] = message.digest

    def _digest_at(self, place: int) -> slice:
        age = (self.next or 0) - place
        for start, stop in reversed(self.gaps):
            if stop <= place:
                break
            age = 0 if start <= place else age - (stop - start)
        start = len(self.digests) - DIGEST * age
        return slice(start, start + DIGEST) if start >= 0 else slice(0)
