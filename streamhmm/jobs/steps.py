"""The observations that an engine would accept, for the jobs that have no engine.

The engine's `Sequencer` drops repeats, fills gaps and makes steps in time. So a sequence ends here
wherever `decode` would begin a new epoch.
"""

from collections.abc import Iterator

import numpy as np

from streamhmm.engine import Batch, Sequencer
from streamhmm.jobs.observations import Ending, Item


class Steps:
    """For the streams of one model."""

    def __init__(self) -> None:
        self._sequencer = Sequencer()

    def feed(self, item: Item) -> Iterator[Item]:
        if isinstance(item, Batch):
            yield from self._sequenced(item)
            return
        yield item
        if item.forgotten and item.stream is None:
            self._sequencer = Sequencer()
        elif item.forgotten and item.stream is not None:
            self._sequencer.forget(item.stream)

    def _sequenced(self, batch: Batch) -> Iterator[Item]:
        # Breaks are carried over by line, since the sequencer drops some rows and inserts others.
        lines = [batch.lines[row] for row in batch.breaks if row < len(batch)]  # type: ignore[index]
        for part in self._sequencer.feed(batch):
            if isinstance(part, str):
                yield Ending(part, ended=False)
                continue
            part.breaks = []
            if lines and part.lines is not None:
                places = np.searchsorted(np.asarray(part.lines), lines)
                part.breaks = places[places < len(part)].tolist()
                del lines[: len(part.breaks)]
            yield part
        if lines or len(batch) in batch.breaks:
            yield Ending(None)
