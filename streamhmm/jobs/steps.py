"""The observations that an engine would accept, for the jobs that have no engine.

The engine's `Sequencer` drops repeats, fills gaps and makes steps in time. So a sequence ends here
wherever `decode` would begin a new epoch.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from streamhmm.engine import Batch, Sequencer
from streamhmm.jobs.observations import Ending, Item, Observations
from streamhmm.model.timing import Timing


class Steps:
    """For the streams of one model. Feed it an ending of them all when the input is over."""

    def __init__(
        self,
        read: Observations,
        timing: Timing,
        features: tuple[str, ...] | None,
        check: Callable[[Any], tuple[Any, dict[int, str]]] | None,
        numeric: bool,
        symbols: Sequence[int],
    ) -> None:
        self._read, self._settings = read, (timing, features, check, numeric, symbols)
        # Made for the first rows, by when a recording has given its options.
        self._sequencer: Sequencer | None = None

    def feed(self, item: Item) -> Iterator[Item]:
        if isinstance(item, Batch):
            self._sequencer = self._sequencer or Sequencer(self._read.options, *self._settings)
            yield from self._items(self._sequencer, self._sequencer.feed(item))
            return
        if self._sequencer is not None:
            yield from self._items(self._sequencer, self._sequencer.finish(item.stream))
            if item.forgotten and item.stream is None:
                self._sequencer = None
            elif item.forgotten and item.stream is not None:
                self._sequencer.forget(item.stream)
        yield item

    def _items(self, sequencer: Sequencer, parts: Iterable[Batch | str]) -> Iterator[Item]:
        for part in parts:
            yield Ending(part, ended=False) if isinstance(part, str) else part
        self._read.rejections.counts.update(sequencer.counts)
        sequencer.counts.clear()
        if sequencer.passed_over is not None:
            self._read.rejections.passed_over = sequencer.passed_over
