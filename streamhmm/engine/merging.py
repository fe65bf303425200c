"""Puts the records of several engines back in the order of the input that caused them.

Each engine is fed its share of a batch, and its records come in the order of their causes. The
engine that is furthest behind is always asked next, and whatever was caused no later than its
latest record can leave. So only a bounded amount waits, however much the input gives.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamhmm.base.arrays import Integers
from streamhmm.engine.block import Block, Record
from streamhmm.engine.record_types import N_TYPES, RECORD_TYPES, STATE
from streamhmm.engine.records import Answer, Records, reordered
from streamhmm.engine.renderer import Parts

#: About how many probabilities and decisions are gathered before some leave.
_GATHERED = 1 << 18

_T = TypeVar("_T")


class Share(NamedTuple):
    """One engine's records, and the place in the whole input of each row that it was fed."""

    records: Records
    places: Integers
    #: What was caused up to this place has left already.
    sent: float = -1

    @property
    def last_cause(self) -> int:
        causes = (block.causes for block in self.records.blocks if block.causes is not None)
        return int(self.places[max((each.max(initial=0) for each in causes), default=0)])


class MergedRecords(Records):
    """Those records of `shares` that were caused up to the place `through`.

    `blocks` are not cut there. Each comes whole, with the first records that it has any part in.
    """

    shares: list[Share]
    through: float

    @property
    def events(self) -> list[Record]:
        def events_of(_: Records, block: Block) -> tuple[list[int], Iterable[Record]]:
            return [tag for tag, _ in block.events], [event for _, event in block.events]

        return self._in_order(events_of)

    def jsonl_parts(self) -> Iterator[bytes | memoryview]:
        texts: Parts = []

        def tags_of(records: Records, block: Block) -> Integers:
            parts, tags = records.renderer.parts(block, records.wanted & ~(1 << STATE))
            texts.extend(parts)
            return tags

        yield reordered(texts, self._order(tags_of), "\n")[0]

    def messages(self) -> list[Answer]:
        def messages_of(records: Records, block: Block) -> tuple[Integers, Iterable[Answer]]:
            text, tags = records.renderer.render(block, records.wanted)
            streams = map(block.streams.__getitem__, (tags // N_TYPES).tolist())
            types = map(RECORD_TYPES.__getitem__, (tags % N_TYPES).tolist())
            return tags, zip(streams, types, text.split(b"\n"), strict=False)

        return self._in_order(messages_of)

    def _in_order(self, tagged: Callable[[Records, Block], tuple[Any, Iterable[_T]]]) -> list[_T]:
        found: list[_T] = []

        def tags_of(records: Records, block: Block) -> Any:
            tags, items = tagged(records, block)
            found.extend(islice(items, len(tags)))
            return tags

        return list(map(found.__getitem__, self._order(tags_of).tolist()))

    def _order(self, tags_of: Callable[[Records, Block], Any]) -> Integers:
        """Of the items that all the blocks give, those that belong here, by their causes."""
        causes, unsent = [np.empty(0, np.int64)], [np.empty(0, np.bool_)]
        for records, places, sent in self.shares:
            for block in records.blocks:
                if len(tags := tags_of(records, block)):
                    assert block.causes is not None
                    causes.append(places[block.causes[np.asarray(tags) // N_TYPES]])
                    unsent.append(causes[-1] > sent)
        every = np.concatenate(causes)
        due = np.flatnonzero(np.concatenate(unsent) & (every <= self.through))
        return due[np.argsort(every[due], kind="stable")]


def parts_of(records: Records) -> list[Records]:
    """The same blocks, apart by the model that made them, which is each one's `renderer.model`."""
    if isinstance(records, MergedRecords):
        return [share.records for share in records.shares if share.sent < 0]
    return [records] if records.blocks else []


def merge(outputs: Sequence[tuple[Iterator[Records], Integers]]) -> Iterator[Records]:
    """`outputs` holds each engine's records, and the places of the rows that it was fed."""
    # For each engine that has not finished: the earliest cause that its next record can have.
    behind = sorted((int(places[0]), index) for index, (_, places) in enumerate(outputs))
    waiting: list[Share] = []
    while behind:
        fresh: list[Share] = []
        size = 0
        while behind and size < _GATHERED:
            index = behind[0][1]
            source, places = outputs[index]
            if (records := next(source, None)) is None:
                heapq.heappop(behind)
                continue
            fresh.append(Share(records, places))
            heapq.heapreplace(behind, (max(fresh[-1].last_cause, behind[0][0]), index))
            size += sum(block.posteriors.size + len(block.decisions) for block in records.blocks)
        through = behind[0][0] if behind else math.inf
        if shares := waiting + fresh:
            blocks = [block for share in fresh for block in share.records.blocks]
            first = shares[0].records
            yield MergedRecords(blocks, first.renderer, first.wanted, shares, through)
        waiting = [share._replace(sent=through) for share in shares if share.last_cause > through]
