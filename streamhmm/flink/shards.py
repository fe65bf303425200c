"""Input sorted into shards: fixed groups of streams, each of which is one key to Flink.

A key for each stream would leave nothing to batch when there are many quiet streams.

A *parcel* is some of one shard's input: a format number and a list of events and tables, as
MessagePack. Parcels wait in Flink's state and in a job's staged input, so they are a stored format.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import repeat
from typing import Any, cast

import msgspec
import numpy as np

from streamhmm.base.errors import SnapshotError
from streamhmm.base.names import plain_name
from streamhmm.engine import Batch, NoReading, Rejection, stream_of
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Change, Event, Flush, Message, Resumed, Tick
from streamhmm.recording.format import Control
from streamhmm.recording.replay import Item, Payloads

#: Saved state depends on this number. It also caps the useful parallelism.
SHARDS = 128
_FORMAT = 2
#: A table's cells, in their stored order. Format 1 ends with `rejected`.
_COLUMNS = "values streams times seqs runs lines contents lists rejected features arrivals kept"


class Table(msgspec.Struct, tag="table", tag_field="event"):
    """Rows that were parsed to find their streams."""

    file: str | None
    #: JSON with NaN, huge numbers and lone surrogates, since input may hold any of them.
    rows: str
    route: str | None = None

    def batch(self) -> Batch:
        columns = map(list, zip(*json.loads(self.rows), strict=True))
        named = dict(zip(_COLUMNS.split(), columns, strict=False))
        values, lists = named.pop("values"), np.array(named.pop("lists"))
        rejections = enumerate(named.pop("rejected"))
        rejected = {row: _rejection(*found) for row, found in rejections if found}
        given: dict[str, Any] = {
            k: each for k, each in named.items() if each.count(None) < len(each)
        }
        if "contents" in given:
            pairs = zip(values, given["contents"], strict=True)
            given["contents"] = [value if content is None else content for value, content in pairs]
        if "arrivals" in given:
            given["arrivals"] = np.array(given["arrivals"], float)
        return Batch(values, file=self.file, rejected=rejected, lists=lists, **given)


def _rejection(content: str, reason: str, no_reading: bool = False) -> Rejection:
    return Rejection(content, NoReading(reason) if no_reading else reason)


class _OpenTable(msgspec.Struct):
    file: str | None
    route: str | None
    rows: list[tuple[Any, ...]]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[int, list[Event | Table]]).decode


def unpack(parcel: bytes) -> list[Event | Table]:
    version, items = _decode(parcel)
    if version > _FORMAT:
        raise SnapshotError(f"the job's input was saved in format {version}: upgrade streamhmm")
    return items


@lru_cache(maxsize=1 << 16)
def _shard_of_text(name: str, plain: bool) -> int:
    name = stream_of(name)
    return zlib.crc32((plain_name(name) if plain else name).encode()) % SHARDS


def shard_of(stream: Any, plain: bool = False) -> int:
    return _shard_of_text(stream if type(stream) is str else stream_of(stream), plain)


class ShardSorter:
    """Collects input, and hands it over as one parcel for each shard, in its original order."""

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._items: defaultdict[int, list[Event | _OpenTable]] = defaultdict(list)
        self._lists = 0
        self._plain = configuration.routes[0].options.plain_names
        #: About how many observations have been collected.
        self.size = 0

    def add(self, item: Item) -> None:
        if isinstance(item, Batch):
            self._add_batch(item)
        elif not isinstance(item, Payloads):
            self._add_request(item)
        elif item.lines is None:
            for message in item.messages:
                self.add_message(message)
        else:
            self._add_batch(item.parse(self._configuration.routes[0].parser))

    def parcels(self) -> Iterator[tuple[int, bytes]]:
        collected, self._items, self.size = self._items, defaultdict(list), 0
        for shard, items in collected.items():
            yield shard, _encode((_FORMAT, list(map(_closed, items))))

    def add_message(self, message: Message) -> None:
        route = self._configuration.route(message.route)
        if stream := route.stream(message):
            self._items[_shard_of_text(stream, self._plain)].append(message)
            self.size += 1 + len(message.payload) // 64
        else:  # A list, whose messages belong to several streams.
            self._add_batch(route.parser.messages([message]), message.route)

    def _add_request(self, event: Control) -> None:
        if isinstance(event, Change):
            self._configuration = Configuration.read(event)
        shards: Iterable[int] = range(SHARDS)
        if not isinstance(event, Change | Tick | Resumed):
            everywhere = isinstance(event, Flush) and event.stream is None
            shards = shards if everywhere else [shard_of(event.stream, self._plain)]
        for shard in shards:
            self._items[shard].append(event)
            self.size += 16

    def _add_batch(self, batch: Batch, route: str | None = None) -> None:
        count = len(batch)
        streams = batch.streams if isinstance(batch.streams, list) else [batch.streams] * count
        lists: Iterable[int] = repeat(-1)
        if batch.lists is not None and count:  # Numbered afresh, as batches are joined.
            lists = np.where(batch.lists < 0, -1, batch.lists + self._lists).tolist()
            self._lists += int(batch.lists.max()) + 1
        rejected = {
            row: (*found, isinstance(found.reason, NoReading))
            for row, found in batch.rejected.items()
        }
        cells = vars(batch) | {"streams": streams, "lists": lists}
        cells["rejected"] = map(rejected.get, range(count))
        rows = zip(*(_cells(cells[name]) for name in _COLUMNS.split()), strict=False)
        tables: dict[int, list[tuple[Any, ...]]] = defaultdict(list)
        for shard, row in zip(map(shard_of, streams, repeat(self._plain)), rows, strict=True):
            tables[shard].append(row)
        for shard, table in tables.items():
            items = self._items[shard]
            last = items[-1] if items else None
            if isinstance(last, _OpenTable) and (last.file, last.route) == (batch.file, route):
                last.rows += table
            else:
                items.append(_OpenTable(batch.file, route, table))
        self.size += count


def _cells(column: Any) -> Iterable[Any]:
    if column is None:
        return repeat(None)
    return cast("list[Any]", column.tolist() if isinstance(column, np.ndarray) else column)


def _closed(item: Event | _OpenTable) -> Event | Table:
    if isinstance(item, _OpenTable):
        return Table(
            item.file, json.dumps(item.rows, separators=(",", ":"), default=str), item.route
        )
    return item
