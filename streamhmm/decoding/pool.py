"""The decoders of many streams that share a model."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ObservationError
from streamhmm.base.wording import listing
from streamhmm.decoding import saving
from streamhmm.decoding.compiled import CompiledDecoder
from streamhmm.decoding.options import DecoderOptions, takes_options
from streamhmm.decoding.results import Alert, Decision, Update, Updates
from streamhmm.decoding.stream_array import StreamArray, locked
from streamhmm.emissions.emission import Encoded
from streamhmm.kernels.words import PEAK_AT, SINCE
from streamhmm.model import HMM

_SOONER_AS_LIST = 32


class DecoderPool:
    """A `Decoder` for each key, opened on first use, with the same options and results.

    A key is anything hashable. Each method is the `Decoder`'s, with the key first. The streams lie
    in one array, so `update_many` takes any mix of them in one call of the kernel. Threads that
    share a pool take turns.
    """

    @takes_options
    def __init__(self, model: HMM, *options: Any, **named: Any) -> None:
        # Slot 0 is never given out. It stays fresh, and answers for keys that are not open.
        self._streams = StreamArray(CompiledDecoder(model, DecoderOptions(*options, **named)))
        self.lock = self._streams.lock
        self._slots: dict[Hashable, int] = {}
        self._free: list[int] = []

    @property
    def model(self) -> HMM:
        return self._streams.compiled.model

    @property
    def lag(self) -> int:
        return self._streams.compiled.options.lag

    @property
    def bytes_per_stream(self) -> int:
        return int(self._streams.compiled.stream_dtype.itemsize)

    def __len__(self) -> int:
        return len(self._slots)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._slots)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._slots

    @locked
    def slot(self, key: Hashable) -> int:
        """Opens the stream if it is new. Its slot is small, and its own until `forget`."""
        slot = self._slots.get(key)
        if slot is None:
            slot = self._free.pop() if self._free else len(self._slots) + 1
            if slot == len(self._streams.words):
                self._streams.grow()
            self._slots[key] = slot
        return slot

    @locked
    def slots(self, keys: Any) -> Integers:
        if hasattr(keys, "__array__"):
            keys = np.asarray(keys)
            if keys.dtype.kind in "iu" and len(keys):
                least = keys.min()
                if int(keys.max()) - int(least) < min(4 * len(keys), np.iinfo(keys.dtype).max):
                    return self._slots_of_close_integers((keys - least).astype(np.intp), int(least))
            keys = keys.tolist()
        elif not isinstance(keys, list):
            keys = list(keys)
        try:
            return np.fromiter(map(self._slots.__getitem__, keys), np.int64, len(keys))
        except KeyError:
            for key in dict.fromkeys(keys):
                self.slot(key)
            return self.slots(keys)

    def _slots_of_close_integers(self, offsets: Integers, least: int) -> Integers:
        table = np.bincount(offsets)
        present = np.flatnonzero(table)
        table[present] = self.slots([least + offset for offset in present.tolist()])
        return table[offsets]

    def update(self, key: Hashable, observation: Any) -> Update:
        if type(self).update is DecoderPool.update and "update" not in vars(self):
            # Later calls skip this frame.
            vars(self)["update"] = self._streams.updater(self._slots, self._update)
        return self._update(key, observation)

    def _update(self, key: Hashable, observation: Any) -> Update:
        with self.lock:
            if slot := self._slots.get(key):
                return self._streams.update(observation, slot)
            try:
                return self._streams.update(observation, self.slot(key))
            except BaseException:
                self.forget(key)
                raise

    def update_many(self, keys: Any, observations: Any) -> Updates:
        """Each observation goes to its key's stream: all of them or, if one is rejected, none.

        A decision or an alert belongs to the stream `keys[position]`.
        """
        with self.lock:
            known = len(self._slots)
            try:
                slots = self.slots(keys)
                is_paired = type(observations) in (list, tuple) and len(observations) == len(slots)
                if is_paired and (few := self._streams.advance_few(slots, observations)):
                    return few
                encoded = self.model.observed.encode(observations)
                _check_lengths(slots, encoded)
                return self._streams.advance_or_raise(slots, encoded)
            except BaseException:
                for key in list(self._slots)[known:]:
                    self.forget(key)
                raise

    @locked
    def advance(self, slots: Integers, encoded: Encoded, spared: Integers | None = None) -> Updates:
        """`update_many` for drivers, on slots and on observations that the emission encoded.

        An impossible observation does not raise. It changes nothing, and its `t` is -1.
        So it is for a row whose `spared` is 0 or more, which instead commits all but so many of
        its stream's decisions.
        """
        observed, slots = self.model.observed, np.ascontiguousarray(slots, np.int64)
        encoded = np.ascontiguousarray(encoded, np.int32 if observed.symbolic else np.float64)
        _check_lengths(slots, encoded)
        if spared is not None:
            _check_lengths(spared := np.ascontiguousarray(spared, np.int64), encoded)
        if not _all_within(slots, 1, len(self._streams.words) - 1):
            raise ObservationError("some slot was not given out by this pool")
        if observed.symbolic:
            fits = encoded.ndim == 1 and _all_within(encoded, 0, observed.alphabet.missing)
        else:
            fits = encoded.shape[1:] == (observed.width,)
        if not fits:
            raise ObservationError("the observations were not encoded by this model")
        return self._streams.advance(slots, encoded, spared)

    @locked
    def commit(self, key: Hashable, through: int | None = None) -> list[Decision]:
        return self._streams.commit(self._slots.get(key, 0), through)

    @locked
    def predictive(self, key: Hashable, steps: int = 1, inputs: Any = None) -> Any:
        return self._streams.predictive(self._slots.get(key, 0), steps, inputs)

    @locked
    def flush(
        self, key: Hashable, ended: bool = True, keep_evidence: bool = False
    ) -> list[Decision]:
        return self._streams.flush(self._slots.get(key, 0), ended, keep_evidence)

    @locked
    def has_evidence(self, key: Hashable) -> bool:
        """Whether the alert has seen anything, which may be so between sequences."""
        return self._streams.has_evidence(self._slots.get(key, 0))

    @locked
    def reset_evidence(self, key: Hashable) -> None:
        self._streams.reset_evidence(self._slots.get(key, 0))

    @locked
    def forget(self, key: Hashable) -> None:
        """Drops a stream and its pending decisions, so that another can have its memory."""
        if slot := self._slots.pop(key, 0):
            self._streams.words[slot] = 0.0
            self._free.append(slot)

    @locked
    def count(self, key: Hashable) -> int:
        return self._streams.count(self._slots.get(key, 0))

    @locked
    def log_posterior(self, key: Hashable) -> Floats:
        return self._streams.log_posterior(self._slots.get(key, 0))

    @locked
    def log_likelihood(self, key: Hashable, ended: bool = True) -> float:
        return self._streams.log_likelihood(self._slots.get(key, 0), ended)

    @locked
    def forecast(self, key: Hashable, steps: int = 1) -> Floats:
        return self._streams.forecast(self._slots.get(key, 0), steps)

    @locked
    def closing_alert(self, key: Hashable) -> Alert | None:
        return self._streams.open_episode(self._slots.get(key, 0))

    @locked
    def onsets(self, slots: Integers) -> Integers:
        """For drivers: each `t` that these streams' later alerts may give as `since` or `until`."""
        streams = self._streams.words.view(self._streams.compiled.stream_dtype)[:, 0]
        peaks = streams["episode"][slots, PEAK_AT : PEAK_AT + 1]
        return np.hstack([streams["watch"][slots, SINCE], peaks]).astype(np.int64)

    @locked
    def snapshot(self, key: Hashable) -> bytes:
        """The same bytes as a `Decoder` would give."""
        return self._streams.save(self._slots.get(key, 0))

    def restore(self, key: Hashable, snapshot: bytes) -> None:
        """Replaces the key's stream with a snapshot of this model and these options."""
        self._streams.restore(lambda: self.slot(key), saving.read(self.model, snapshot))

    def __repr__(self) -> str:
        states = listing(self.model.states)
        return f"<DecoderPool of {states} at lag {self.lag}, with {len(self):,} streams>"

    def __reduce__(self) -> tuple[Any, ...]:
        streams = [(key, self.snapshot(key)) for key in self]
        return type(self), (self.model, *self._streams.compiled.named_options.values()), streams

    def __setstate__(self, streams: list[tuple[Hashable, bytes]]) -> None:
        for key, snapshot in streams:
            self.restore(key, snapshot)


def _all_within(numbers: Any, low: int, high: int) -> bool:
    if len(numbers) > _SOONER_AS_LIST:
        return bool(low <= numbers.min() and numbers.max() <= high)
    listed = numbers.tolist()
    return not listed or (low <= min(listed) and max(listed) <= high)


def _check_lengths(slots: Integers, encoded: Encoded) -> None:
    if slots.shape != (len(encoded),):
        raise ObservationError(f"there are {len(slots):,} keys for {len(encoded):,} observations")
