"""Sequence numbers: puts each stream's messages in order, and says what became of the rest.

The rules
---------
Against the place that its stream expects next, a message is:

    there         accepted, and so are those that waited for it
    ahead         made to wait. When the wait is over, the numbers still missing are a gap
    behind        a repeat, if that place had the same digest: dropped
                  mended, if that place's message was rejected: accepted
                  late, if the place lies in a gap: an error, since the gap was already decoded
                  otherwise a misfit
    far ahead     a misfit

One message never moves a stream far, because its number may be wild or reused. Misfits are kept as
*suspects*, and so are repeats, since a restarted publisher's first messages may equal its old ones.
Suspects that count on from each other are the stream's new count. A good message, or a suspect
elsewhere, shows that they were not, and each misfit is then an error.

Misfits that keep coming mean that the numbers are not one counter's. That is said once, and they
are ignored until they have counted up for a while.

Theory of operation
-------------------
A `Review` takes one batch, or one tick, and lists the messages to pass on with the markers between
them. It depends only on the order of each stream's messages and ticks, so batching changes nothing.
"""

import heapq
import math
from collections import defaultdict
from itertools import repeat

from streamhmm.engine.checked import Rows
from streamhmm.engine.counts import NO_COUNTER
from streamhmm.engine.limits import MAX_GAP, MAX_PAYLOAD_GAPS, MAX_WAITING, NEAR, SEQ_WINDOW
from streamhmm.engine.moves import Gap, Interruption, Marker
from streamhmm.engine.numbering import Held, Numbering
from streamhmm.engine.released import Released
from streamhmm.engine.stamps import has_time

#: The history is trimmed at every so many numbers, rather than at each. It divides every modulus.
_TRIM_EVERY = 128
#: A message that leaps further than this gives way to another with its number.
_SURE_LEAP = 2
#: Misfits that make a new count even though no two are neighbours.
_SPARSE_COUNT = 4
#: Trouble: from a misfit, from counts or runs that take turns, and too much.
_MISFIT, _TURN, _TOO_MUCH = 8, 32, 48
_NO_NUMBERING = Numbering()


class Review:
    def __init__(self, reorders: bool, patient_until: float) -> None:
        self.counts: dict[str, int] = defaultdict(int)
        self.released = Released()
        self._reorders, self._patient_until = reorders, patient_until
        self._filled: dict[int, int] = defaultdict(int)
        # The message at hand.
        self._stream, self._numbering = "", _NO_NUMBERING
        self._row, self._payload, self._patient = 0, -1, False

    def follow(self, rows: Rows, numberings: list[Numbering], digests: list[bytes]) -> set[int]:
        """Returns the slots of the streams that needed a closer look."""
        fresh: list[tuple[Numbering, Held]] = []
        looked_at = []
        done = 0
        columns = range(len(rows)), numberings, rows.seqs or repeat(None), rows.runs or repeat(None)
        refused = rows.reasons
        for row, numbering, seq, run in zip(*columns, strict=False):
            same_run = run is None or run == numbering.run
            if seq == numbering.expected and seq % _TRIM_EVERY and same_run and row not in refused:
                numbering.expected = seq + 1
                numbering.next += 1  # type: ignore[operator]
                numbering.digests += digests[row]
            elif (
                seq is not None or not same_run or numbering.waiting or (run and numbering.ignored)
            ):
                if done < row:
                    self.released.add_rows(done, row)
                done = row + 1
                looked_at.append(row)
                fresh.append((numbering, self._look_closer(rows, row, numbering, digests[row])))
        self.released.add_rows(done, len(rows))
        for numbering, each in fresh:
            if each is numbering.waiting.get(each.place) or each is numbering.suspects.get(
                each.place
            ):
                each.keep(rows)
        return set(map(rows.slots.item, looked_at))

    def give_up(self, stream: str, numbering: Numbering, at: float, wait: float) -> None:
        """Ends the wait of the messages that have waited so long, or at infinity of all."""

        def overdue(message: Held) -> bool:
            return (math.inf if message.arrival is None else message.arrival) + wait <= at

        self._stream, self._numbering = stream, numbering
        if places := [place for place, each in numbering.waiting.items() if overdue(each)]:
            self._release(max(places))
        if any(map(overdue, numbering.unreported)):
            self._report_misfits()

    # One message

    def _look_closer(self, rows: Rows, row: int, numbering: Numbering, digest: bytes) -> Held:
        batch = rows.batch
        seq, run = rows.seqs and rows.seqs[row], rows.runs and rows.runs[row]
        message = Held(seq or 0, digest, 0, row)
        message.reason = rows.reason(row) if rows.reasons else None
        message.timed = batch.times is not None and has_time(rows.stamps[row])
        if batch.arrivals is not None and not math.isnan(arrival := batch.arrivals.item(row)):
            message.arrival = arrival
        self._stream, self._numbering, self._row = rows.streams[row], numbering, row
        self._payload = -1 if batch.lists is None else batch.lists.item(row)
        self._patient = message.arrival is not None and message.arrival < self._patient_until
        if numbering.expected >= 0:
            numbering.last, numbering.latest = (numbering.next or 0) - 1, numbering.expected - 1
            numbering.expected = -1

        if numbering.ignored:
            self._pass_ignored(message, isinstance(seq, int), run or None)
            return message
        if run and run != numbering.run:
            self._change_run(run)
        if isinstance(seq, int):
            self._take(message)
            if numbering.takes_turns(seq) and not (self._patient or message.repeat):
                numbering.trouble += _TURN
            numbering.returned &= not message.repeat
        else:
            if message.reason is None:  # Without a number, it comes after all that came before.
                self._release()
            self._pass(message)
        if numbering.trouble >= _TOO_MUCH:
            self._ignore_numbers(message)
        elif not (numbering.waiting or numbering.suspects or numbering.trouble):
            numbering.expected = -1 if numbering.next is None else numbering.seq_at(numbering.next)
        return message

    def _take(self, message: Held) -> None:
        numbering = self._numbering
        if numbering.next is None:
            # A count that begins a little above 0 may have overtaken its own start.
            waits = message.seq > 1 if self._patient else False
            numbering.opening = waits or (self._reorders and 0 < message.seq <= NEAR)
            numbering.next, numbering.last = 0 if numbering.opening else message.seq, message.seq
        place = message.place = numbering.place_of(message)
        message.leap = abs(place - numbering.last - 1)
        rival = numbering.waiting.get(place)
        if place < numbering.next:
            self._behind(message)
        elif rival is None:
            if place - max(numbering.next, numbering.last + 1) > MAX_GAP and not self._patient:
                self._suspect(message)
            else:
                self._ahead(message)
        elif rival.digest == message.digest:
            self._repeat(message)
        elif message.reason is None and (
            rival.reason or rival.leap > max(message.leap, _SURE_LEAP)
        ):
            self._report(numbering.waiting.pop(place), _stray(rival))
            self._ahead(message)
        else:
            self._suspect(message)

    def _ahead(self, message: Held) -> None:
        numbering = self._numbering
        if numbering.suspects:
            self._dismiss_suspects()
        numbering.trouble -= numbering.trouble > 0
        numbering.last = message.place
        if message.place == numbering.next:
            self.counts["reordered"] += bool(numbering.waiting)
            self._accept(message)
        else:
            numbering.waiting[message.place] = message
        self._settle()

    def _behind(self, message: Held) -> None:
        numbering, place = self._numbering, message.place
        if numbering.recall(place) == message.digest:
            self._repeat(message)
        elif place in numbering.rejected and place - 1 not in numbering.suspects:
            if message.reason is None:
                numbering.mend(message)
            self._pass(message)
        elif not (gap := numbering.gap_at(place)):
            self._suspect(message)
        elif len(gap) > MAX_GAP or (len(gap) > NEAR and gap == numbering.lone_gap()):
            self._suspect(message)  # The count may never have got to the other side.
        else:
            self._report(message, _late(message))
            if gap == numbering.lone_gap():
                message.late = True
                self._suspect(message)

    def _repeat(self, message: Held) -> None:
        self.counts["repeats"] += 1
        message.repeat = True
        if (known := self._numbering.suspects.get(message.place)) is None:
            self._suspect(message)
        elif not known.repeat:  # Two things keep coming under one number.
            self._numbering.trouble += _MISFIT // 2

    # Waiting

    def _settle(self) -> None:
        """Accepts those whose turn has come, and gives up on a number that too many wait for."""
        numbering = self._numbering
        waiting = numbering.waiting
        while (message := waiting.get(numbering.next or 0)) is not None:
            if message.leap > _SURE_LEAP and message.place + 1 not in waiting:
                break  # The true holder of the number may be the next to come.
            self._accept(waiting.pop(message.place))
        room = SEQ_WINDOW * self._reorders
        if self._patient:
            room = MAX_WAITING
        elif numbering.opening:
            room = min(room, NEAR)
        if numbering.modulus:  # Any more, and one lap could not be told from the next.
            room = min(room, numbering.modulus // 4)
        if len(waiting) > room:
            self._release(heapq.nsmallest(len(waiting) - room, waiting)[-1])

    def _release(self, through: float = math.inf) -> None:
        """Stops waiting for anything before that place."""
        numbering = self._numbering
        places = sorted(numbering.waiting)
        for place, follower in zip(places, [*places[1:], math.inf], strict=False):
            missed = 0 if numbering.opening else place - (numbering.next or 0)
            if place > through and (missed or numbering.opening):
                break
            message = numbering.waiting.pop(place)
            overtaken = (
                missed and numbering.last < place and min(message.leap, follower - place) > NEAR
            )
            if overtaken or (missed > MAX_GAP and follower - place > MAX_GAP):
                self._report(message, _stray(message))
                numbering.last = min(numbering.last, (numbering.next or 0) - 1)
            else:
                self._skip(missed)
                self._accept(message)

    def _skip(self, missed: int) -> None:
        if not missed:
            return
        numbering = self._numbering
        if self._payload >= 0 and missed <= MAX_GAP:
            self._filled[self._payload] += missed
        filled = missed <= MAX_GAP and self._filled[self._payload] <= MAX_PAYLOAD_GAPS
        first = numbering.seq_at(numbering.next or 0)
        self._mark(Gap(self._stream, missed, first, numbering.modulus, filled))

    def _accept(self, message: Held) -> None:
        self._numbering.accept(message, MAX_WAITING if self._patient else SEQ_WINDOW)
        self._pass(message)

    # Suspects

    def _suspect(self, message: Held) -> None:
        numbering, place = self._numbering, message.place
        suspects = numbering.suspects
        far = place > max(numbering.next or 0, numbering.last) and place not in numbering.waiting
        known = suspects.get(place)
        if known is not None and known.digest == message.digest:
            if not message.late:
                self._repeat(message)
            return
        latest = next(reversed(suspects), place)
        if known is not None or abs(place - latest) > (MAX_GAP if far else NEAR):
            self._dismiss_suspects()
        suspects[place] = message
        numbering.misfits += not (message.repeat or message.late)
        if len(suspects) > SEQ_WINDOW and suspects[oldest := next(iter(suspects))].repeat:
            del suspects[oldest]
        if numbering.misfits and len(suspects) > 1:
            self._judge_suspects(message, far)

    def _judge_suspects(self, message: Held, far: bool) -> None:
        numbering = self._numbering
        suspects = numbering.suspects
        start = stop = message.place
        while start - 1 in suspects:
            start -= 1
        while stop in suspects:
            stop += 1
        first, counts_on = suspects[start], stop - start > 1
        certain = numbering.misfits > 1 or first.seq <= 1 or first.late
        if not (far or (counts_on and certain) or numbering.misfits >= _SPARSE_COUNT):
            return
        count = [
            suspects[place]
            for place in sorted(suspects)
            if start <= place < stop or not suspects[place].repeat
        ]
        suspects.clear()
        numbering.misfits = 0
        self.counts["revived"] += sum(each.repeat for each in count)
        for each in count:
            each.repeat, each.late, each.reported, each.leap = False, False, False, 0
        self._take_up(count, far and not 0 < numbering.modulus <= message.seq)

    def _take_up(self, count: list[Held], jumps: bool) -> None:
        """Goes on with these messages in place of the count so far."""
        numbering, first = self._numbering, count[0]
        gap = numbering.lone_gap()
        self._release()
        if jumps and first.place >= (numbering.next or 0):
            numbering.waiting.update((each.place, each) for each in count)
            numbering.last = count[-1].place
            self._settle()
            return
        if first.place in gap[:NEAR]:  # The message after the gap had a wild number.
            numbering.rewind()
            numbering.last = first.place - 1
        else:
            numbering.trouble += 3 * _MISFIT * (first.seq > 1)  # Publishers start from 0 or 1.
            self._restart()
        for each in count:
            self._take(each)

    def _report_misfits(self) -> None:
        numbering = self._numbering
        for each in numbering.unreported:
            if each.place >= (numbering.next or 0) and each.place not in numbering.waiting:
                self._report(each, _stray(each))
            else:
                self._report(each, (_late if numbering.gap_at(each.place) else _reused)(each))

    def _dismiss_suspects(self) -> None:
        numbering = self._numbering
        if numbering.misfits:
            self._report_misfits()
            numbering.trouble += _MISFIT
        numbering.suspects.clear()
        numbering.misfits = 0

    # Other counts

    def _change_run(self, run: str) -> None:
        numbering = self._numbering
        if numbering.run is not None:
            numbering.trouble += _TURN * (run == numbering.former_run)
            self._release()
            self._dismiss_suspects()
            self._restart()
        numbering.former_run, numbering.run = numbering.run, run

    def _restart(self) -> None:
        self.counts["restarts"] += 1
        self._numbering.restart()
        self._mark(Interruption(self._stream))

    def _ignore_numbers(self, message: Held) -> None:
        numbering = self._numbering
        self._release()
        for each in numbering.unreported:
            each.reported = True
            self._pass(each)
        self._dismiss_suspects()
        numbering.restart()
        numbering.ignored, numbering.trouble, numbering.last = True, _TOO_MUCH, message.seq
        self._pass(
            message,
            f"{NO_COUNTER}: two publishers share it, or its seq is no counter. From here on its "
            "messages are decoded as they come. Give each publisher a stream of its own, or name "
            "the real counter with --seq-field",
        )

    def _pass_ignored(self, message: Held, numbered: bool, run: str | None) -> None:
        numbering = self._numbering
        counts_up = not numbered or message.seq == numbering.last + 1
        orderly = counts_up and run in (None, numbering.run)
        numbering.trouble = numbering.trouble - 1 if orderly else _TOO_MUCH
        numbering.ignored = numbering.trouble > 0
        numbering.last, numbering.run = message.seq, run or numbering.run
        self._pass(message)

    # What comes out

    def _pass(self, message: Held, verdict: str | None = None) -> None:
        self.released.add(message, self._stream, self._row, verdict)

    def _report(self, message: Held, verdict: str) -> None:
        message.reported = True
        self._pass(message, None if message.reason else verdict)

    def _mark(self, marker: Marker) -> None:
        marker.cause, marker.payload = self._row, self._payload
        self.released.mark(marker)


def _late(message: Held) -> str:
    return f"seq {message.seq} came late: its gap was already reported"


def _reused(message: Held) -> str:
    return f"seq {message.seq} is an earlier number, and the messages after it have not counted on"


def _stray(message: Held) -> str:
    return f"seq {message.seq} is too far ahead, and the messages after it have not counted on"
