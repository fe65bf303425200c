"""The engine's rules for streams and sequence numbers, for commands that do not decode."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.missing import is_missing
from streamhmm.base.numbers import number_in
from streamhmm.engine.batch import Batch, Rejection
from streamhmm.engine.checked import CheckedBatch, slots_of
from streamhmm.engine.numbering import Numbering, review
from streamhmm.engine.options import DEFAULT_STREAM


class Sequencer:
    """Drops repeats, fills gaps with missing observations, and finds restarts, with no model."""

    def __init__(self) -> None:
        self._slots: dict[str, int] = {}
        self._numberings: defaultdict[int, Numbering] = defaultdict(Numbering)

    def feed(self, batch: Batch) -> Iterator[Batch | str]:
        """Batches whose streams are valid names. A name alone says that its sequence ends there."""
        if not len(batch):
            return
        if batch.streams is batch.times is batch.seqs is batch.runs is None:
            yield replace(batch, streams=DEFAULT_STREAM)
            return
        rows = CheckedBatch(batch, self)
        breaks = []
        if rows.seqs is not None or rows.runs is not None:
            values = batch.values.tolist() if isinstance(batch.values, np.ndarray) else batch.values
            words = [[zlib.crc32(ascii(_meaning(value)).encode())] for value in values]
            numberings = list(map(self._numberings.__getitem__, rows.slots.tolist()))
            digests = rows.digests(np.array(words, np.int64))
            breaks = review(rows, numberings, digests, values.__getitem__)
        edges = pairwise([0, *(change.row for change in breaks), rows.count])
        for change, (start, stop) in zip([None, *breaks], edges, strict=True):
            if change is not None:
                if change.new_epoch:
                    yield rows.streams[change.row]
                if inserted := change.inserted(rows):
                    yield inserted
            if part := _part(rows, start, stop):
                yield part

    def forget(self, name: str) -> None:
        self._numberings.pop(self._slots.get(name, -1), None)

    def touch(self, names: list[str]) -> NDArray[np.int64] | None:
        return slots_of(self._slots, names)

    def admit(self, name: str) -> None:
        self._slots.setdefault(name, len(self._slots))


def _meaning(value: Any) -> Any:
    """The same for 6, "6" and " 6.0 "."""
    if isinstance(value, list | tuple):
        return list(map(_meaning, value))
    if is_missing(value):
        return None
    if isinstance(value, str):
        number = number_in(value.strip())
        value = value.strip() if number is None else number
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _part(rows: CheckedBatch, start: int, stop: int) -> Batch:
    batch = rows.batch
    if stop - start == rows.count and not rows.repeats and len(rows.reasons) == len(batch.rejected):
        return replace(batch, streams=rows.streams)
    kept = [row for row in range(start, stop) if row not in rows.repeats]

    rejected = {
        index: Rejection(batch.content(row), rows.reasons[row])
        for index, row in enumerate(kept)
        if row in rows.reasons
    }
    named = replace(batch, streams=rows.streams, seqs=None, runs=None, lists=None)
    return replace(named.take(kept), rejected=rejected)
