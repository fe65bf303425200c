"""The streams seen last, with their recent past. Decoding only queues its columns here."""

from itertools import chain, repeat
from operator import attrgetter

import numpy as np

from streamhmm.engine import Block
from streamhmm.history.lanes import Array, Lanes
from streamhmm.history.rings import Coordinates, Rings

MAX_STREAMS = 25_000
SHORT_HISTORY = 64
LONG_HISTORY = 2048
_LONG_STEPS = 1 << 20  # of all long histories together
_MAX_LONG_HISTORY = 1 << 14
_MAX_QUEUED_BLOCKS = 256
_MAX_QUEUED_NUMBERS = 1 << 14
_FOLD_ROWS = MAX_STREAMS // 4
_columns = attrgetter("streams", "epochs", "t", "encoded", "posteriors", "decisions")


def natural_order(name: str) -> tuple[str, int, str]:
    """Puts table-2 before table-10."""
    return name.rstrip("0123456789"), len(name), name


class Board:
    """Keeps the streams seen last. Each has a short history, and some a long one too:
    the first to arrive, until streams that alert or are looked at take their places.
    """

    def __init__(self, lanes: Lanes, lag: int) -> None:
        self.lanes, self.lag = lanes, lag
        self._queue: list[tuple[Block, float]] = []
        self._queued_numbers = 0
        self._favourites: dict[str, float] = {}

        self._slots: dict[str, int] = {}
        self._names: dict[int, str] = {}
        self._sorted: list[str] | None = None
        self._free = list(range(MAX_STREAMS - 1, -1, -1))
        self._short = Rings(lanes, MAX_STREAMS, SHORT_HISTORY)
        self._seen = np.zeros(MAX_STREAMS)
        self._state = np.zeros(MAX_STREAMS, np.int64)
        self._probability = np.zeros(MAX_STREAMS)
        self.overflowed = False

        length = min(max(LONG_HISTORY, 2 * lag), _MAX_LONG_HISTORY)
        places = _LONG_STEPS // length
        self._long = Rings(lanes, places, length)
        self._place = np.full(MAX_STREAMS + 1, -1)  # the last stands for slot -1
        self._holder = np.full(places, -1)
        self._wanted = np.zeros(places)

    def add(self, block: Block, now: float) -> None:
        self._queue.append((block, now))
        self._queued_numbers += block.posteriors.size + block.encoded.size + len(block.decisions)
        if len(self._queue) >= _MAX_QUEUED_BLOCKS or self._queued_numbers >= _MAX_QUEUED_NUMBERS:
            self._catch_up()

    def favour(self, stream: str, now: float) -> None:
        """Keeps a long history of this stream from now on."""
        self._favourites[stream] = now

    def forget(self, stream: str) -> None:
        self._catch_up()
        if stream in self._slots:
            self._release([self._slots[stream]])

    def names(self) -> list[str]:
        self._catch_up()
        if self._sorted is None:
            self._sorted = sorted(self._slots, key=natural_order)
        return self._sorted

    def seen(self, stream: str) -> float:
        """When the stream last had an observation here, or minus infinity."""
        self._catch_up()
        return float(self._seen[self._slots[stream]]) if stream in self._slots else -np.inf

    def row(self, stream: str, now: float) -> dict[str, object]:
        self._catch_up()
        slot = self._slots.get(stream)
        if slot is None:
            return {"stream": stream}
        return {
            "stream": stream,
            "epoch": int(self._short.epoch[slot]),
            "count": int(self._short.end[slot]),
            "state": self.lanes.states[self._state[slot]],
            "state_index": int(self._state[slot]),
            "probability": float(self._probability[slot]),
            "sparkline": self._short.sparkline(slot),
            "age": now - float(self._seen[slot]),
        }

    def timeline(self, stream: str, now: float) -> dict[str, object] | None:
        self.favour(stream, now)
        self._catch_up()
        slot = self._slots.get(stream)
        return None if slot is None else self._long.timeline(self._place[slot])

    def _catch_up(self) -> None:
        if self._queue:
            self._fold_queue()
        for stream, when in list(self._favourites.items())[-len(self._holder) :]:
            if stream in self._slots:
                self._promote(self._slots[stream], when)
        self._favourites.clear()

    def _fold_queue(self) -> None:
        blocks, ats = zip(*self._queue, strict=True)
        streams, *arrays, decided = zip(*map(_columns, blocks), strict=True)
        self._queue, self._queued_numbers = [], 0
        names = list(chain.from_iterable(streams))
        epochs, t, encoded, posteriors = map(np.concatenate, arrays)
        sizes = np.fromiter(map(len, streams), np.intp)
        seen = np.repeat(ats, sizes)
        # Joined as bytes, since NumPy would compare the fields of every pair of arrays.
        decisions = np.frombuffer(b"".join(map(np.ndarray.tobytes, decided)), decided[0].dtype)
        owners = decisions["position"] + np.repeat(sizes.cumsum() - sizes, list(map(len, decided)))
        # In pieces, so that no piece brings more new streams than there is room for.
        for start in range(0, len(names), _FOLD_ROWS):
            rows = slice(start, start + _FOLD_ROWS)
            slots = self._find(names[rows], t[rows] >= 0, seen[rows])
            where = Coordinates(slots, epochs[rows], t[rows])
            self._observe(where, encoded[rows], posteriors[rows])
            made = (owners >= start) & (owners < rows.stop)
            deciding = owners[made]
            where = Coordinates(slots[deciding - start], epochs[deciding], decisions["t"][made])
            states = decisions["state_index"][made]
            self._short.decide(where, states)
            self._long.decide(where._replace(slots=self._place[where.slots]), states)

    def _observe(self, where: Coordinates, encoded: Array, posteriors: Array) -> None:
        values, beliefs = self.lanes.values(encoded), self.lanes.beliefs(posteriors)
        self._short.observe(where, values, beliefs)
        self._long.observe(where._replace(slots=self._place[where.slots]), values, beliefs)
        latest = np.flatnonzero((where.t >= 0) & (where.t + 1 == self._short.end[where.slots]))
        states = posteriors[latest].argmax(axis=1)
        self._state[where.slots[latest]] = states
        self._probability[where.slots[latest]] = posteriors[latest, states]

    def _find(self, names: list[str], observed: Array, seen: Array) -> Array:
        """The slot of each row. Streams with an observation are given one."""
        slots = np.fromiter(map(self._slots.get, names, repeat(-1)), np.intp, len(names))
        new = dict.fromkeys(names[row] for row in np.flatnonzero(observed & (slots < 0)).tolist())
        if new:
            if len(new) > len(self._free):
                self._make_room(spared=slots[slots >= 0])
            self._admit(list(new))
            slots = np.fromiter(map(self._slots.get, names, repeat(-1)), np.intp, len(names))
        self._seen[slots[observed]] = seen[observed]
        return slots

    def _make_room(self, spared: Array) -> None:
        self.overflowed = True
        seen = self._seen.copy()
        seen[spared] = seen[self._free] = np.inf
        seen[self._holder[self._wanted > 0]] = np.inf
        self._release(np.argpartition(seen, _FOLD_ROWS)[:_FOLD_ROWS].tolist())

    def _admit(self, names: list[str]) -> None:
        slots = [self._free.pop() for _ in names]
        self._slots.update(zip(names, slots, strict=True))
        self._names.update(zip(slots, names, strict=True))
        self._sorted = None
        self._short.clear(slots)
        places = np.flatnonzero(self._holder < 0)[: len(slots)]
        self._holder[places] = slots[: len(places)]
        self._place[slots[: len(places)]] = places
        self._long.clear(places)

    def _release(self, slots: list[int]) -> None:
        for slot in slots:
            del self._slots[self._names.pop(slot)]
        self._free += slots
        self._sorted = None
        places = self._place[slots]
        self._holder[places[places >= 0]] = -1
        self._wanted[places[places >= 0]] = 0
        self._place[slots] = -1

    def _promote(self, slot: int, when: float) -> None:
        if self._place[slot] < 0:
            place = int(np.where(self._holder < 0, -1, self._wanted).argmin())
            self._place[self._holder[place]] = -1
            self._place[slot], self._holder[place] = place, slot
            self._long.adopt(place, self._short, slot)
        self._wanted[self._place[slot]] = when
