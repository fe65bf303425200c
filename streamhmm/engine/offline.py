"""Whole sequences, held until they end, for decisions that see all of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.engine.block import Block
from streamhmm.engine.stamps import Stamps, widened
from streamhmm.kernels.stream import DECISION
from streamhmm.model import HMM

Chunk = tuple[NDArray[Any], Stamps]

#: Rows are sorted into their streams this many at a time, so that chunks are not tiny.
_UNSORTED_ROWS = 1 << 20


class Sequences:
    def __init__(self, model: HMM, confidence: bool) -> None:
        self._model = model
        self._confidence = confidence
        self._chunks: dict[int, list[Chunk]] = {}
        self._unsorted: list[tuple[NDArray[np.int64], Chunk]] = []
        self._unsorted_rows = 0

    def add(self, block: Block) -> None:
        kept = block.t >= 0
        self._unsorted.append((block.slots[kept], (block.encoded[kept], block.stamps[kept])))
        self._unsorted_rows += block.observations
        if self._unsorted_rows >= _UNSORTED_ROWS:
            self._sort()

    def decide(self, slot: int, ended: bool) -> tuple[NDArray[Any], Stamps]:
        """Every decision of the stream's sequence, and their stamps. The sequence is dropped."""
        self._sort()
        encoded, stamps = _joined(self._chunks.pop(slot))
        inference = self._model.inference
        path, can_end = inference.best_path(encoded, ended)
        decisions = np.zeros(len(path), DECISION)
        decisions["t"] = np.arange(len(path))
        decisions["state_index"] = path
        decisions["certain"] = ended
        if self._confidence:
            smoothed = inference.smooth_encoded(encoded, can_end)
            decisions["confidence"] = smoothed[decisions["t"], path]
        return decisions, stamps

    def _sort(self) -> None:
        if self._unsorted_rows:
            slots = np.concatenate([slots for slots, _ in self._unsorted])
            encoded, stamps = _joined([chunk for _, chunk in self._unsorted])
            order = np.argsort(slots, kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(slots[order])) + 1):
                chunks = self._chunks.setdefault(slots.item(rows[0]), [])
                chunks.append((encoded[rows], stamps[rows]))
        self._unsorted, self._unsorted_rows = [], 0


def _joined(chunks: list[Chunk]) -> Chunk:
    words = max(stamps.shape[1] for _, stamps in chunks)
    encoded, stamps = zip(*chunks, strict=True)
    return np.concatenate(encoded), np.concatenate([widened(each, words) for each in stamps])
