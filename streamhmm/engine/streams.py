"""Every stream's state: in arrays while it is in memory, and as bytes when it leaves."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.base.errors import SnapshotError
from streamhmm.decoding import DecoderPool
from streamhmm.engine.batch import Refusal
from streamhmm.engine.block import Record, alert_record
from streamhmm.engine.carrying import carry_stamps, mark_changes
from streamhmm.engine.checked import is_one_stream, slots_of
from streamhmm.engine.limits import SEQ_WINDOW
from streamhmm.engine.numbering import Numbering
from streamhmm.engine.options import DEFAULT_STREAM, Options
from streamhmm.engine.saved import SavedStream
from streamhmm.engine.stamps import Stamps, widened
from streamhmm.model import HMM

#: A name, its places in two dictionaries and a set, and its counters.
_BOOKKEEPING_BYTES = 300


class Archive(Protocol):
    """Where the caller keeps the streams that it evicts."""

    def load(self, name: str, /) -> bytes | None: ...

    def names(self) -> Iterable[str]: ...


class StreamTable:
    """The arrays are indexed by the slot that the pool gives each stream."""

    def __init__(self, pool: DecoderPool, options: Options, archive: Archive | None) -> None:
        #: Streams that are not forgotten, in memory or not. Set it when the archive holds some.
        self.count = 0
        #: Rises with every batch.
        self.clock = 0
        self.limit = options.max_streams
        self._archive = archive
        self._slots: dict[str, int] = {}
        #: Streams in memory without a slot: forgotten, or waiting out a model change.
        self._parked: dict[str, bytes] = {}
        self._dirty: set[str] = set()
        self.use_pool(pool, options)

    def use_pool(self, pool: DecoderPool, options: Options) -> None:
        """Every stream must be between sequences."""
        for name in list(self._slots):
            self.park(name)
        self.pool = pool
        self._offline = options.offline
        self.epochs: Integers = np.zeros(0, np.int64)
        self.errors, self._last_states, self._last_fed = self.epochs, self.epochs, self.epochs
        self._numberings: defaultdict[int, Numbering] = defaultdict(Numbering)
        #: The record that opened each episode that has not ended.
        self.alerts: dict[int, Record] = {}
        #: For each stream, the stamps of its undecided observations, at `t` modulo the length.
        self._rings: Stamps = np.zeros((0, 1 if options.offline else options.lag + 1, 0), np.int64)

    def __contains__(self, name: object) -> bool:
        return name in self._slots or name in self._parked

    def __len__(self) -> int:
        return len(self._slots) + len(self._parked)

    def __iter__(self) -> Iterator[str]:
        return chain(self._slots, self._parked)

    def names(self) -> list[str]:
        """Of all streams, in memory or not, in an order that does not depend on which."""
        return sorted({*self, *(() if self._archive is None else self._archive.names())})

    @property
    def bytes_per_stream(self) -> int:
        """About what a stream in memory takes once it has run for a while."""
        stamps = 8 * self._rings.shape[1] * self._rings.shape[2]
        digests = 5 * SEQ_WINDOW if self._numberings else 0
        return int(self.pool.bytes_per_stream + stamps + digests + _BOOKKEEPING_BYTES)

    # Saving and evicting

    def export(self, name: str) -> bytes | None:
        return self._save(name).to_bytes() if name in self._slots else self._stored(name)

    def open_alert(self, name: str) -> Record | None:
        if name in self._slots:
            return self.alerts.get(self._slots[name])
        return self._saved(name).alert

    def deadline(self, name: str) -> float | None:
        """When a tick would next do something to the stream. Keep it beside the export."""
        return None

    def restore(self, name: str, data: bytes) -> None:
        saved = SavedStream.from_bytes(data)
        was_live = self.is_live(name)
        if saved.decoder:
            self._open(name, saved)
        else:
            self.evict(name)
            self._parked[name] = data
        self.count += (not saved.forgotten) - was_live
        self._dirty.add(name)

    def dirty(self) -> list[str]:
        return list(self._dirty)

    def mark_clean(self, names: Iterable[str]) -> None:
        self._dirty.difference_update(names)

    def idle(self, since: int) -> list[str]:
        """The streams in memory that were not fed after the clock read `since`."""
        fed = self._last_fed.tolist()
        return [*self._parked, *(name for name, slot in self._slots.items() if fed[slot] <= since)]

    def oldest(self, keep: int) -> list[str]:
        """The streams to evict so that the `keep` most recently fed remain."""
        names = list(self._slots)
        order = np.argsort(self._last_fed[list(self._slots.values())], kind="stable")
        return [*self._parked, *map(names.__getitem__, order.tolist())][: max(len(self) - keep, 0)]

    def evict(self, name: str) -> None:
        """Drops a stream from memory. If it is dirty, the caller saves its export first."""
        self._release(name)
        self._parked.pop(name, None)
        self._dirty.discard(name)

    def park(self, name: str, forget: bool = False) -> None:
        """Frees the slot of a stream that is between sequences."""
        saved = self._save(name)
        if forget:
            saved = SavedStream(saved.epoch, saved.errors, forgotten=True)
            self.count -= 1
            self._dirty.add(name)
        self._release(name)
        self._parked[name] = saved.to_bytes()

    # For the engine

    def touch(self, names: list[str]) -> Integers | None:
        """The slots of rows that change their streams. None unless every name is admitted."""
        slots = slots_of(self._slots, names)
        if slots is None:
            return None
        self.clock += 1
        self._last_fed[slots] = self.clock
        self._dirty.update(names[:1] if is_one_stream(names) else names)
        return slots

    def admit(self, name: str) -> None:
        """Gives a stream a slot, from wherever its state is."""
        if name in self._slots:
            return
        saved = self._saved(name)
        if saved.forgotten and self.count >= self.limit and name != DEFAULT_STREAM:
            raise Refusal(
                f"no room for the stream {name!r}: the limit is {self.limit:,} streams; "
                "forget some, or raise the limit"
            )
        self._open(name, saved)
        self.count += saved.forgotten

    def is_live(self, name: str, mid_sequence: bool = False) -> bool:
        if name in self._slots:
            return not mid_sequence or self.pool.count(name) > 0
        saved = self._saved(name)
        return bool(saved.decoder) if mid_sequence else not saved.forgotten

    def numberings(self, slots: Integers) -> list[Numbering]:
        return list(map(self._numberings.__getitem__, slots.tolist()))

    def follow(
        self, slots: Integers, ts: Integers, stamps: Stamps, decisions: NDArray[Any]
    ) -> Stamps:
        """Remembers these rows' stamps, and returns those of the decisions."""
        self._widen(stamps.shape[1])
        carried = np.empty((len(decisions), self._rings.shape[2]), np.int64)
        if carried.shape[1]:
            carry_stamps(slots, ts, stamps, decisions, self._rings, carried)
        return carried

    def changes(self, slots: Integers, decisions: NDArray[Any]) -> NDArray[np.bool_]:
        changes = np.empty(len(decisions), np.bool_)
        mark_changes(slots, decisions, self._last_states, changes)
        return changes

    def next_epoch(self, slots: Integers) -> None:
        self.epochs[slots] += 1
        self._last_states[slots] = -1

    def _stored(self, name: str) -> bytes | None:
        if name in self._parked or self._archive is None:
            return self._parked.get(name)
        return self._archive.load(name)

    def _saved(self, name: str) -> SavedStream:
        """Of a stream without a slot. One that was never seen is as if forgotten."""
        data = self._stored(name)
        return SavedStream(forgotten=True) if data is None else SavedStream.from_bytes(data)

    def _release(self, name: str) -> None:
        if name in self._slots:
            self._numberings.pop(slot := self._slots.pop(name), None)
            self.alerts.pop(slot, None)
            self.pool.forget(name)

    def _save(self, name: str) -> SavedStream:
        slot = self._slots[name]
        numbering = self._numberings.get(slot)
        saved = SavedStream(
            epoch=self.epochs.item(slot),
            errors=self.errors.item(slot),
            last_state=self._last_states.item(slot),
            numbering=numbering if numbering != Numbering() else None,
            alert=self.alerts.get(slot),
        )
        if count := self.pool.count(name):
            if self._offline:
                raise SnapshotError("a sequence that is decoded offline cannot be saved")
            saved.decoder = self.pool.snapshot(name)
            if self._rings.shape[2]:
                stamps = self._rings[slot].take(self._pending(count), axis=0, mode="wrap")
                # Without the padding that other streams' longer times brought.
                used = stamps.any(axis=0).tobytes().rstrip(b"\0")
                saved.stamps, saved.stamp_words = stamps[:, : len(used)].tobytes(), len(used)
        return saved

    def _open(self, name: str, saved: SavedStream) -> None:
        if saved.decoder:
            self.pool.restore(name, saved.decoder)
        slot = self._slots[name] = self.pool.slot(name)
        self._parked.pop(name, None)
        if slot >= len(self.epochs):
            self._grow(slot // 2 + 16)
        self.epochs[slot], self.errors[slot] = saved.epoch, saved.errors
        self._last_states[slot], self._last_fed[slot] = saved.last_state, self.clock
        self._numberings.pop(slot, None)
        if saved.numbering is not None:
            self._numberings[slot] = saved.numbering
        self.alerts.pop(slot, None)
        if saved.decoder and (episode := self.pool.closing_alert(name)):
            # Only a format 1 store kept the record. Its exports have the episode alone.
            self.alerts[slot] = saved.alert or alert_record(name, saved.epoch, {}, episode) | {
                "type": "alert",
                "reason": "the alert was already open when the stream was saved",
            }
        self._widen(saved.stamp_words)
        self._rings[slot] = 0
        if saved.stamps:
            stamps = np.frombuffer(saved.stamps, np.int64).reshape(-1, saved.stamp_words)
            places = self._pending(self.pool.count(name))[: len(stamps)] % self._rings.shape[1]
            self._rings[slot, places, : saved.stamp_words] = stamps[: len(places)]

    def _pending(self, count: int) -> Integers:
        """Each `t` that may still await its decision."""
        return np.arange(max(0, count + 1 - self._rings.shape[1]), count)

    def _widen(self, words: int) -> None:
        if words > self._rings.shape[2]:
            self._rings = widened(self._rings, words)

    def _grow(self, more: int) -> None:
        self.epochs, self.errors, self._last_states, self._last_fed = (
            np.pad(column, (0, more))
            for column in (self.epochs, self.errors, self._last_states, self._last_fed)
        )
        self._rings = np.pad(self._rings, [(0, more), (0, 0), (0, 0)])


def make_pool(model: HMM, options: Options) -> DecoderPool:
    if options.offline:  # The pool then gives only the posteriors and alerts.
        return DecoderPool(model, lag=0, alerts=options.alerts)
    return DecoderPool(model, **options.for_decoder)
