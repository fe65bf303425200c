"""Every stream's state: in arrays while it is in memory, and as bytes when it leaves."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.base.errors import SnapshotError
from streamhmm.base.names import plain_name
from streamhmm.decoding import DecoderPool
from streamhmm.engine.archive import Archive, Deadlines
from streamhmm.engine.batch import NoRoom
from streamhmm.engine.block import Record, alert_record
from streamhmm.engine.carrying import mark_changes
from streamhmm.engine.checked import is_one_stream, slots_of
from streamhmm.engine.clocks import Clocks, microseconds
from streamhmm.engine.limits import SEQ_WINDOW
from streamhmm.engine.options import DEFAULT_STREAM, Options
from streamhmm.engine.past_stamps import PastStamps
from streamhmm.engine.saved import SavedStream
from streamhmm.engine.senders import Senders
from streamhmm.engine.stretches import Stretches
from streamhmm.model import HMM

#: A name, its places in two dictionaries and a set, its counters, and room to grow.
_BOOKKEEPING_BYTES = 600
#: A message that waits for an earlier number.
_HELD_BYTES = 400
#: The record of an open episode.
_ALERT_BYTES = 900
_NOTHING = SavedStream()


class StreamTable:
    """The arrays are indexed by the slot that the pool gives each stream."""

    def __init__(self, model: HMM, options: Options, archive: Archive | None) -> None:
        #: Streams that are not forgotten, in memory or not. Set it when the archive holds some.
        self.count = 0
        #: Rises with every batch.
        self.clock = 0
        self.limit, self._options = options.max_streams, options
        self._archive = archive
        self._slots: dict[str, int] = {}
        #: Streams in memory without a slot: forgotten, or waiting out a model change.
        self._parked: dict[str, bytes] = {}
        self._dirty: set[str] = set()
        self.deadlines = Deadlines(self._slots, self._parked, archive)
        self.use_pool(make_pool(model, options), options)

    def use_pool(self, pool: DecoderPool, options: Options) -> None:
        """Every stream must be between sequences."""
        for name in list(self._slots):
            self.park(name)
        self.pool, self._offline = pool, options.offline
        width = max(pool.model.observed.width, 1)
        self.senders = Senders(Clocks(pool.model.timing, options.max_delay, width))
        self.epochs: Integers = np.zeros(0, np.int64)
        self._errors, self._last_states, self._last_fed = self.epochs, self.epochs, self.epochs
        #: The record that opened each episode that has not ended.
        self._alerts: dict[int, dict[str, Record]] = {}
        self.past, self.stretches = PastStamps(pool), Stretches(pool.model)

    def retime(self) -> None:
        """After `use_pool`, if silences come due at other times under the new model."""
        for name in self.names():
            if (saved := self._saved(name)).clock is not None and saved.clock.awaited:
                self._keep(name, saved)

    def adopt(self, options: Options, at: float | None) -> None:
        """Takes the options that leave decoding alone. A stream never `seen` was seen `at`."""
        old, self._options, self.limit = self._options, options, options.max_streams
        if (old.reorder, old.expire) == (options.reorder, options.expire):
            return
        stored = self.names() if old.expire != options.expire else self.deadlines.names()
        for name in {*self._slots, *stored}:
            saved = self._save(name) if name in self._slots else self._saved(name)
            if not saved.forgotten:
                if options.expire is not None and saved.seen is None:
                    saved.seen = at
                self._keep(name, saved)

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
        stamps = self.past.bytes_per_stream
        digests = 5 * SEQ_WINDOW if self.senders.numberings else 0
        records = _HELD_BYTES * self.senders.held + _ALERT_BYTES * len(self._alerts)
        share = records // max(len(self._slots), 1)
        return int(self.pool.bytes_per_stream + stamps + digests + share + _BOOKKEEPING_BYTES)

    # Saving and evicting

    def export(self, name: str) -> bytes | None:
        return self._save(name).to_bytes() if name in self._slots else self._stored(name)

    def open_alerts(self, name: str) -> list[Record]:
        """In the order in which they opened."""
        if name in self._slots:
            return list(self.episodes(self._slots[name]).values())
        return [_whole(name, key, each) for key, each in self._saved(name).alerts.items()]

    def deadline(self, name: str) -> float | None:
        """When a tick would next do something to the stream. Keep it beside the export."""
        if name in self._slots:
            if not self._has_deadlines:
                return None
            deadline = self._deadlines_at(np.array([self._slots[name]])).item()
        else:
            deadline = self._deadline_of(self._saved(name))
        return deadline if deadline < math.inf else None

    def restore(self, name: str, data: bytes) -> None:
        saved, was_live = SavedStream.from_bytes(data), self.is_live(name)
        self._keep(name, saved)
        self.count += (not saved.forgotten) - was_live

    def rescan(self) -> None:
        """For when the archive's contents have changed other than by saving this table."""
        self.deadlines.rescan()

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
        self.deadlines.left(name)

    def park(self, name: str, forget: bool = False) -> None:
        """Frees the slot of a stream that is between sequences."""
        saved = self._save(name)
        if forget:
            saved = SavedStream(saved.epoch, saved.errors, forgotten=True)
            self.count -= 1
            self._dirty.add(name)
        self._park(name, saved)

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

    def spelling(self, name: str) -> str:
        """Names that look alike are one stream, but one that is already kept stays as it is."""
        plain = plain_name(name) if self._options.plain_names else name
        return name if plain == name or name in self or self._stored(name) else plain

    def admit(self, name: str) -> None:
        """Gives a stream a slot, from wherever its state is."""
        if name in self._slots:
            return
        saved = self._saved(name)
        if saved.forgotten and self.count >= self.limit and name != DEFAULT_STREAM:
            raise NoRoom(no_room(name, self.limit))
        self._open(name, saved)
        self.count += saved.forgotten

    def is_live(self, name: str, mid_sequence: bool = False) -> bool:
        if name in self._slots:
            pending = self.senders.is_pending(self._slots[name])
            return not mid_sequence or pending or self._has_decoder(name)
        saved = self._saved(name)
        return saved.mid_sequence if mid_sequence else not saved.forgotten

    def holds_input(self, name: str) -> bool:
        """Whether the stream has messages or readings that are not decoded yet."""
        if name in self._slots:
            return self.senders.is_pending(self._slots[name])
        return msgspec.structs.replace(self._saved(name), decoder=b"").mid_sequence

    def earliest_deadline(self) -> float:
        self._refresh_deadlines()
        return self.deadlines.earliest()

    def due(self, at: float, most: int) -> list[str]:
        """Those whose deadlines have come, in the same order whichever are in memory."""
        self._refresh_deadlines()
        return self.deadlines.due(at, most)

    def expired(self, names: list[str], at: float) -> list[bool]:
        """Of admitted streams."""
        slots = slots_of(self._slots, names)
        assert slots is not None
        return list(self.senders.seen(slots) + self._expiry <= at)

    def count_error(self, slot: int) -> int:
        self._errors[slot] += 1
        return int(self._errors.item(slot))

    def last_state(self, slot: int) -> int:
        """Of this epoch's latest decision, or -1."""
        return int(self._last_states.item(slot))

    def episodes(self, slot: int) -> Mapping[str, Record]:
        """The records that opened them, each by the end of its `id`."""
        return self._alerts.get(slot, {})

    def open_episode(self, slot: int, key: str, record: Record) -> Record:
        record = self._alerts.setdefault(slot, {})[key] = _whole(record["stream"], key, record)
        return record

    def end_episode(self, slot: int, key: str) -> Record:
        """The record that opened it."""
        record = self._alerts[slot].pop(key)
        if not self._alerts[slot]:
            del self._alerts[slot]
        return record

    def changes(self, slots: Integers, decisions: NDArray[Any]) -> NDArray[np.bool_]:
        changes = np.empty(len(decisions), np.bool_)
        mark_changes(slots, decisions, self._last_states, changes)
        return changes

    def next_epoch(self, slots: Integers) -> None:
        self.epochs[slots] += 1
        self._last_states[slots] = -1

    @property
    def _expiry(self) -> float:
        return math.inf if self._options.expire is None else self._options.expire

    def _soonest(self, waiting_since: Any, due: Any, seen: Any) -> Any:
        waited = np.where(waiting_since < math.inf, waiting_since + self._options.reorder, due)
        return np.minimum(waited, seen + self._expiry)

    def _deadlines_at(self, slots: Integers) -> Any:
        senders = self.senders
        due = senders.clocks.deadlines(slots)
        return self._soonest(senders.waiting_since(slots), due, senders.seen(slots))

    def _deadline_of(self, saved: SavedStream) -> float:
        since = math.inf if saved.numbering is None else saved.numbering.waiting_since
        due, seen = (math.inf if time is None else time for time in (saved.due, saved.seen))
        if saved.clock is not None and not saved.clock.running:  # The model may be a new one.
            due = self.senders.clocks.silence_due(saved.clock.awaited)
        return float(self._soonest(since, due, seen))

    @property
    def _has_deadlines(self) -> bool:
        """Whether any stream with a slot may have one."""
        senders = self.senders
        return bool(senders.waits) or senders.clocks.timed or self._options.expire is not None

    def _refresh_deadlines(self) -> None:
        if not self._has_deadlines:
            self.deadlines.clear_slots()
        elif self.deadlines.as_of != self.clock:
            slots = np.flatnonzero(self._last_fed > self.deadlines.as_of)
            self.deadlines.update(slots, self._deadlines_at(slots), self.clock)

    def _has_decoder(self, name: str) -> bool:
        return self.pool.count(name) > 0 or self.pool.has_evidence(name)

    def _keep(self, name: str, saved: SavedStream) -> None:
        if saved.mid_sequence:
            self._open(name, saved)
        else:
            self._park(name, saved)
        self._dirty.add(name)

    def _park(self, name: str, saved: SavedStream) -> None:
        self._release(name)
        self._parked[name] = saved.to_bytes()
        self.deadlines.parked(name, self._deadline_of(saved))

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
            self.senders.open(slot := self._slots.pop(name), _NOTHING)
            self._alerts.pop(slot, None)
            self._last_fed[slot] = 0
            self.deadlines.freed(slot)
            self.pool.forget(name)

    def _save(self, name: str) -> SavedStream:
        slot = self._slots[name]
        saved = SavedStream(self.epochs.item(slot), self._errors.item(slot))
        saved.last_state = self.last_state(slot)
        saved.alerts = {key: _bare(record) for key, record in self.episodes(slot).items()}
        saved.stretch = self.stretches.save(slot)
        self.senders.save(slot, saved)
        if self._has_decoder(name):
            if (count := self.pool.count(name)) and self._offline:
                raise SnapshotError("a sequence that is decoded offline cannot be saved")
            saved.decoder = self.pool.snapshot(name)
            self.past.save(slot, count, saved)
        return saved

    def _open(self, name: str, saved: SavedStream) -> None:
        self.senders.clocks.check(saved.clock)
        if saved.decoder:
            self.pool.restore(name, saved.decoder)
        else:
            self._release(name)
        slot = self._slots[name] = self.pool.slot(name)
        self._parked.pop(name, None)
        if slot >= len(self.epochs):
            self._grow(slot // 2 + 16)
        self.clock += 1
        self.epochs[slot], self._errors[slot] = saved.epoch, saved.errors
        self._last_states[slot], self._last_fed[slot] = saved.last_state, self.clock
        self.senders.open(slot, saved)
        self.deadlines.opened(name)
        self._alerts.pop(slot, None)
        for key, record in saved.alerts.items():
            self.open_episode(slot, key, record | {"stream": name})
        self.stretches.open(slot, saved.stretch, saved.alerts)
        episode = self.pool.closing_alert(name) if saved.decoder else None
        if episode and "departure" not in saved.alerts:
            # Only a format 1 store kept the record. Its exports have the episode alone.
            reason = "the alert was already open when the stream was saved"
            record = alert_record(name, saved.epoch, {}, episode, "departure")
            self.open_episode(slot, "departure", record | {"reason": reason})
        self.past.open(slot, self.pool.count(name), saved)

    def _grow(self, more: int) -> None:
        self.epochs, self._errors, self._last_states, self._last_fed = (
            np.pad(column, (0, more))
            for column in (self.epochs, self._errors, self._last_states, self._last_fed)
        )
        self.past.grow(more)


def _bare(alert: Record) -> Record:
    return {field: value for field, value in alert.items() if field not in ("type", "stream", "id")}


def _whole(stream: str, key: str, alert: Record) -> Record:
    """An `alert` record, even from one that was saved before `kind` and `id` existed."""
    kind, id = key.partition("-")[0], f"{stream}:{alert['epoch']}:{alert['t']}:{key}"
    return {"type": "alert", "stream": stream, **_bare(alert), "kind": kind, "id": id}


def no_room(name: str, limit: int) -> str:
    return (
        f"no room for the stream {name!r}: the limit is {limit:,} streams; "
        "forget some, or raise the limit"
    )


def make_pool(model: HMM, options: Options) -> DecoderPool:
    if options.offline:  # The pool then gives only the posteriors and alerts.
        return DecoderPool(model, lag=0, alerts=options.alerts)
    return DecoderPool(model, **options.for_decoder | {"lag": lag_of(model, options)})


def lag_of(model: HMM, options: Options) -> int:
    """Where steps lie evenly in time, a limit on the delay is a limit on the lag."""
    every, delay = microseconds(model.timing.every), microseconds(options.max_delay)
    if options.max_delay is None or (delay and not every):
        return options.lag
    return min(options.lag, delay // every) if delay else 0
