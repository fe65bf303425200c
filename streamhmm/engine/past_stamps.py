"""The stamps that later records may need: of undecided observations, and where alerts may begin."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.decoding import DecoderPool
from streamhmm.engine.carrying import carry_stamps, keep_onsets, list_touched
from streamhmm.engine.saved import SavedStream
from streamhmm.engine.stamps import Stamps, unpack, widened


class PastStamps:
    """By slot. The arrays take no room until a stamp has any words."""

    def __init__(self, pool: DecoderPool) -> None:
        self._pool = pool
        #: For each stream, the stamps of its undecided observations, at `t` modulo the length.
        self._rings: Stamps = np.zeros((0, pool.lag + 1, 0), np.int64)
        #: For each of the pool's `onsets`, its stamp with `t` + 1 in place of `seq`.
        self._onsets: Stamps = np.zeros(
            (0, self._candidates(np.zeros(0, np.int64)).shape[1], 0), np.int64
        )
        #: Room for `list_touched`.
        self._lines = np.zeros(0, np.int64)

    @property
    def bytes_per_stream(self) -> int:
        return sum(8 * each.shape[1] * each.shape[2] for each in (self._rings, self._onsets))

    def grow(self, more: int) -> None:
        rows = [(0, more), (0, 0), (0, 0)]
        self._rings, self._onsets = np.pad(self._rings, rows), np.pad(self._onsets, rows)
        self._lines = np.zeros(len(self._rings), np.int64)

    def follow(
        self, slots: Integers, ts: Integers, stamps: Stamps, decisions: NDArray[Any]
    ) -> Stamps:
        """Remembers these rows' stamps, and returns those of the decisions."""
        self._widen(stamps.shape[1])
        carried = np.empty((len(decisions), self._rings.shape[2]), np.int64)
        if carried.shape[1]:
            carry_stamps(slots, ts, stamps, decisions, self._rings, carried)
        return carried

    def follow_onsets(self, slots: Integers, ts: Integers, stamps: Stamps) -> None:
        """After the rows are decoded, and their alerts have asked for `onset_time`."""
        if self._onsets.size:
            touched, lines = np.empty_like(slots), np.empty_like(slots)
            count = list_touched(slots, self._lines, touched, lines)
            keep_onsets(slots, ts, stamps, lines, self._candidates(touched[:count]), self._onsets)

    def onset_time(self, slot: int, t: int) -> Any:
        """The time of an observation from before the latest rows, if it is known."""
        stamps = (each for each in self._onsets[slot] if each[1:].any() and each[0] == t + 1)
        return next((unpack(each).get("time") for each in stamps), None)

    def end_sequence(self, slot: int, count: int, keep_evidence: bool) -> None:
        """Evidence that is kept counts back from the next sequence's start, as in the pool."""
        if keep_evidence:
            self._onsets[slot, :, :1] -= count
        else:
            self._onsets[slot] = 0

    def save(self, slot: int, count: int, saved: SavedStream) -> None:
        if not self._rings.shape[2]:
            return
        stamps = self._rings[slot].take(self._pending(count), axis=0, mode="wrap")
        # Without the padding that other streams' longer times brought.
        used = stamps.any(axis=0).tobytes().rstrip(b"\0")
        saved.stamps, saved.stamp_words = stamps[:, : len(used)].tobytes(), len(used)
        if self._onsets.size:
            kept = self._onsets[slot]
            kept = kept[
                (kept[:, 0] == self._candidates(np.array([slot]))[0] + 1) & (kept[:, 1] != 0)
            ]
            saved.onsets = {each.item(0) - 1: each[1:].tobytes().rstrip(b"\0") for each in kept}

    def open(self, slot: int, count: int, saved: SavedStream) -> None:
        self._widen(
            max([saved.stamp_words, *(2 + (len(text) - 1) // 8 for text in saved.onsets.values())])
        )
        self._rings[slot], self._onsets[slot] = 0, 0
        if saved.stamps:
            stamps = np.frombuffer(saved.stamps, np.int64).reshape(-1, saved.stamp_words)
            places = self._pending(count)[: len(stamps)] % self._rings.shape[1]
            self._rings[slot, places, : saved.stamp_words] = stamps[: len(places)]
        if saved.onsets and self._onsets.size:
            size = 8 * (self._onsets.shape[2] - 1)
            onsets = self._candidates(np.array([slot]))[0]
            texts = b"".join(saved.onsets.get(t, b"").ljust(size, b"\0") for t in onsets.tolist())
            self._onsets[slot, :, 0] = onsets + 1
            self._onsets[slot, :, 1:] = np.frombuffer(texts, np.int64).reshape(len(onsets), -1)

    def _candidates(self, slots: Integers) -> Integers:
        """The pool's onsets and 0, to which they return: its stamp is then kept in any case."""
        onsets = self._pool.onsets(slots)
        return np.hstack([onsets, np.zeros_like(onsets[:, :1])])

    def _pending(self, count: int) -> Integers:
        """Each `t` that may still await its decision."""
        return np.arange(max(0, count + 1 - self._rings.shape[1]), count)

    def _widen(self, words: int) -> None:
        if words > self._rings.shape[2]:
            self._rings = widened(self._rings, words)
            self._onsets = widened(self._onsets, words if words > 1 else 0)
