"""From batches to moves: the one way by which messages become observations, with a model or none.

    pass over  ->  check  ->  order (`ordering`)  ->  pace (`pacing`)  ->  moves

Each stage takes rows and gives new ones. None changes what it was given.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamhmm.base.names import plain_name
from streamhmm.base.times import iso_text
from streamhmm.engine.batch import Batch, NoReading, mask_missing
from streamhmm.engine.checked import Rows, Slots, check
from streamhmm.engine.coders import Coder, Read
from streamhmm.engine.moves import Gap, Marker, Move, Run, Silence
from streamhmm.engine.options import Options
from streamhmm.engine.ordering import Review
from streamhmm.engine.pacing import Pacer
from streamhmm.engine.senders import Senders
from streamhmm.engine.stamps import has_time


class Intake:
    def __init__(
        self,
        table: Slots,
        senders: Senders,
        coder: Coder,
        combine: str,
        options: Options,
        dated: bool = False,
    ) -> None:
        """With `dated`, an observation that has no time is stamped with its arrival."""
        self._dated = dated
        self._table, self._senders, self._coder, self._options = table, senders, coder, options
        self._pacer = Pacer(senders.clocks, coder, combine, options)
        #: Why the latest message that was passed over held nothing for the model.
        self.passed_over: str | None = None

    def feed(self, batch: Batch, patient_until: float = 0.0) -> Iterator[Move]:
        causes = None
        if batch.rejected or batch.features is not None:
            batch, causes, counts = self._sifted(batch)
            yield counts
        if not len(batch.values):
            return
        rows = check(batch, self._table, self.read, causes)
        if batch.arrivals is not None:
            self._senders.saw(rows.slots, batch.arrivals)
        if rows.no_room:
            yield {"no_room": rows.no_room}
        # A message without a number also ends its stream's wait.
        if rows.seqs is None and rows.runs is None and not self._senders.waits:
            if self._dated or self._pacer.is_needed(batch):
                yield from self._paced(rows, [])
            else:
                count = len(rows.streams)
                yield {"readings": count - len(rows.reasons)}
                yield Run(rows, 0, count)
            return
        review = Review(self._options.reorder > 0, patient_until)
        slots = rows.slots.tolist()
        digests = [b""] * len(rows) if rows.seqs is None else rows.digests(self._coder.words(rows))
        for slot in review.follow(
            rows, list(map(self._senders.numberings.__getitem__, slots)), digests
        ):
            self._senders.note_wait(slot)
        yield from self._reviewed(review, rows)

    def tick(self, names: list[str], at: float) -> Iterator[Move]:
        """For admitted streams. While one waits for a number, its time stands still."""
        yield from self._give_up(names, at)
        rows = Rows.naming(names, self._table)
        if self._senders.clocks.timed:
            due = self._senders.clocks.deadlines(rows.slots) <= at
            due &= self._senders.waiting_since(rows.slots) == np.inf
            if not due.all():
                rows = Rows.naming([names[row] for row in np.flatnonzero(due)], self._table)
            if len(rows):
                yield from self._pacer.tick(rows, at)
            for name, slot in zip(rows.streams, rows.slots.tolist(), strict=True):
                if times := self._senders.clocks.fall_silent(slot):
                    yield Silence(name, *times)

    def finish(self, names: list[str]) -> Iterator[Move]:
        """All that admitted streams still hold, before their sequences end."""
        yield from self._give_up(names, np.inf)
        yield from self._stop(Rows.naming(names, self._table))

    def _stop(self, rows: Rows) -> Iterator[Move]:
        self._senders.clocks.note_stop(rows.slots)
        return self._pacer.finish(rows)

    def read(self, batch: Batch) -> Read:
        return self._coder.read(mask_missing(batch.values, self._options.missing))

    def _sifted(self, batch: Batch) -> tuple[Batch, list[int] | None, dict[str, int]]:
        """Without the rows that are passed over, and with each reading in its feature's place.

        Also which rows are left, unless all are, and the count of the others.
        """
        batch = self.by_feature(batch)
        idle = {row for row in batch.rejected if self._is_passed_over(batch, row)}
        if batch.seqs is not None:  # Those still use up their numbers.
            idle = {row for row in idle if batch.seqs[row] is None}
        if not idle:
            return batch, None, {}
        kept = [row for row in range(len(batch)) if row not in idle]
        return batch.take(kept), kept, self._count(batch, sorted(idle))

    def _is_passed_over(self, batch: Batch, row: int) -> bool:
        of_feature = batch.features is not None and batch.features[row] is not None
        no_reading = type(batch.rejected[row].reason) is NoReading
        return no_reading and (self._options.pass_over or of_feature)

    def _count(self, batch: Batch, rows: list[int]) -> Counter[str]:
        self.passed_over = batch.rejected[rows[-1]].reason
        features = batch.features or [None] * len(batch)
        known = {None, *(self._coder.features or ())}
        return Counter("no_reading" if features[row] in known else "other_features" for row in rows)

    def by_feature(self, batch: Batch) -> Batch:
        """With each reading of a feature in that feature's place."""
        if batch.features is None:
            return batch
        known = self._coder.features or ()
        places = {plain_name(name): place for place, name in enumerate(known)}
        found = {name: places.get(plain_name(name)) for name in set(batch.features) if name}
        given = batch.values.tolist() if isinstance(batch.values, np.ndarray) else batch.values
        spread = replace(batch, values=list(given), rejected=dict(batch.rejected))
        spread.contents = given if batch.contents is None else batch.contents
        assert isinstance(spread.values, list)
        for row, name in enumerate(batch.features):
            if not name:
                continue
            if (place := found[name]) is None:
                spread.rejected.pop(row, None)
                listed = ", ".join(known) or "it names none"
                reason = NoReading(f"{name} is not one of the model's features ({listed})")
                spread.reject(row, batch.content(row), reason)
            elif len(known) > 1:
                spread.values[row] = vector = [None] * len(known)
                vector[place] = given[row]
        return spread

    def _give_up(self, names: list[str], at: float) -> Iterator[Move]:
        senders, review = self._senders, Review(self._options.reorder > 0, 0.0)
        if senders.waits:
            for name, slot in zip(
                names, Rows.naming(names, self._table).slots.tolist(), strict=True
            ):
                if slot in senders.waits:
                    review.give_up(name, senders.numberings[slot], at, self._options.reorder)
                    senders.note_wait(slot)
        return self._reviewed(review, None)

    def _reviewed(self, review: Review, rows: Rows | None) -> Iterator[Move]:
        yield review.counts
        causes, markers = review.released.causes, review.released.markers
        batch = review.released.batch(rows)
        if rows is not None and rows.causes[-1] >= len(rows):  # Some were passed over.
            causes = rows.causes[causes].tolist()
            for _, marker in markers:
                marker.cause = rows.causes.item(marker.cause)
        if batch is None and rows is not None:
            batch = rows.batch
        else:
            rows = None
        if batch is None:
            return
        if idle := {row for row in batch.rejected if self._is_passed_over(batch, row)}:
            yield self._count(batch, sorted(idle))
            kept = [row for row in range(len(batch)) if row not in idle]
            places = np.searchsorted(kept, [place for place, _ in markers]).tolist()
            markers = [(place, marker) for place, (_, marker) in zip(places, markers, strict=True)]
            batch = (batch if rows is None else rows.as_batch()).take(kept)
            causes, rows = [causes[row] for row in kept], None
        if rows is None and len(batch):
            rows = check(batch, self._table, self.read, causes)
        yield from self._paced(rows, markers)

    def _paced(self, rows: Rows | None, markers: list[tuple[int, Marker]]) -> Iterator[Move]:
        inputs = None
        if rows is not None:
            if self._pacer.is_needed(rows.batch):
                rows, inputs = self._pacer.prepare(rows)
            if self._dated:
                rows = self._with_arrivals(rows)
                yield {"undated": len(rows) - sum(map(has_time, rows.stamps))}
            yield {"readings": len(rows) - len(rows.reasons)}
        start = 0
        for stop, marker in [*markers, (0 if rows is None else len(rows), None)]:
            if rows is not None and start < stop:
                run = Run(rows, start, stop)
                yield from [run] if inputs is None else self._pacer.follow(run, inputs)
            if marker is not None:
                yield from self._marked(marker)
            start = stop

    def _with_arrivals(self, rows: Rows) -> Rows:
        batch = rows.as_batch()
        if batch.arrivals is None:
            return rows
        batch.times = list(batch.times or [None] * len(rows))
        for row, arrival in enumerate(batch.arrivals.tolist()):
            if not (has_time(rows.stamps[row]) or np.isnan(arrival)):
                batch.times[row] = iso_text(arrival)
        return replace(rows, stamps=check(batch, self._table, self.read).stamps)

    def _marked(self, marker: Marker) -> Iterator[Move]:
        """A marker of the numbering, with the steps before it or the observations after it."""
        if not (isinstance(marker, Gap) and marker.filled):
            yield from self._stop(Rows.naming([marker.stream], self._table, marker))
            yield marker
            return
        yield marker
        if not self._senders.clocks.every:  # A missed reading is no step.
            seqs = np.arange(marker.missed) + (marker.first or 0)
            batch = Batch([None] * marker.missed, marker.stream)
            batch.seqs = (seqs % marker.modulus if marker.modulus else seqs).tolist()
            batch.lists = np.full(marker.missed, marker.payload) if marker.payload >= 0 else None
            rows = check(batch, self._table, self.read, [marker.cause] * marker.missed)
            yield Run(rows, 0, marker.missed)
