"""What `ordering` passes on: rows of the batch at hand, messages that were kept, and markers."""

import msgspec

from streamhmm.engine.batch import Batch, Rejection
from streamhmm.engine.checked import Rows
from streamhmm.engine.moves import Marker
from streamhmm.engine.numbering import Held, batch_of


class _Other(msgspec.Struct, gc=False):
    """A message that is no row of the batch, or that has a `verdict` to report."""

    message: Held
    stream: str
    verdict: str | None


class Released:
    def __init__(self) -> None:
        #: Each marker, behind the number of messages that come before it.
        self.markers: list[tuple[int, Marker]] = []
        #: For each message, the row whose arrival released it.
        self.causes: list[int] = []
        self._order: list[int] = []
        self._others: dict[int, _Other] = {}

    def add_rows(self, start: int, stop: int) -> None:
        self._order += range(start, stop)
        self.causes += range(start, stop)

    def add(self, message: Held, stream: str, cause: int, verdict: str | None) -> None:
        if message.row is None or verdict is not None:
            self._others[len(self._order)] = _Other(message, stream, verdict)
        self._order.append(-1 if message.row is None else message.row)
        self.causes.append(cause)

    def mark(self, marker: Marker) -> None:
        self.markers.append((len(self._order), marker))

    def batch(self, rows: Rows | None) -> Batch | None:
        """The messages. None if they are just the rows as they stand."""
        count = 0 if rows is None else len(rows)
        if not self._others and self._order == self.causes == list(range(count)):
            return None
        table = Batch([]) if rows is None else rows.as_batch()
        order = self._order
        if kept := [place for place in self._others if order[place] < 0]:
            others = [self._others[place] for place in kept]
            messages, streams = [each.message for each in others], [each.stream for each in others]
            table = table.joined(batch_of(messages, streams))
            for row, place in enumerate(kept, count):
                order[place] = row
        batch = table.take(order)
        for place, other in self._others.items():
            if other.verdict is not None:
                batch.rejected[place] = Rejection(batch.content(place), other.verdict)
        if rows is not None and rows.batch.lists is not None:
            batch.lists = rows.batch.lists[self.causes]
        return batch
