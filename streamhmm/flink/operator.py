"""The engine as a keyed Flink operator."""

import math
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import msgspec
from pyflink.common import Row, Types, WatermarkStrategy
from pyflink.common.watermark_strategy import TimestampAssigner
from pyflink.datastream import DataStream, FlatMapFunction, KeyedProcessFunction, OutputTag
from pyflink.datastream.state import ListStateDescriptor, MapStateDescriptor, ValueStateDescriptor
from pyflink.datastream.time_domain import TimeDomain

from streamhmm.base.errors import ModelError
from streamhmm.engine import Options, Records
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Change, Event, Message, Resumed
from streamhmm.engine.fleet import Fleet
from streamhmm.engine.fleet_streams import FleetStreams
from streamhmm.engine.playback import play
from streamhmm.flink.shard_settings import ShardSettings, digest, read_settings
from streamhmm.flink.shards import ShardSorter, Table, unpack
from streamhmm.model import HMM

_BYTES = Types.PRIMITIVE_ARRAY(Types.BYTE())
#: A parcel: a shard's number, and some of its input.
PARCEL = Types.TUPLE([Types.INT(), _BYTES])
#: The watermark that Flink sends when bounded input ends.
_END_OF_TIME = 2**63 - 1
_KEYED = Types.ROW_NAMED(["stream", "record"], [Types.STRING(), Types.STRING()])
_PAIRS = (tuple, list, Row)


def decode(
    messages: DataStream,
    model: HMM | Mapping[str, HMM],
    options: Options | None = None,
    *,
    wait_ms: int = 500,
    flush: bool = True,
    blocks: bool = False,
    keyed: bool = False,
    uid: str = "streamhmm",
) -> DataStream:
    """Decodes a stream of payloads (text or bytes) or of (stream, payload) pairs.

    `model` may be several, by the stream that each serves, with "default" for the rest. The result
    holds one line of JSON for each record; with `blocks`, many lines in each element; with `keyed`,
    rows of `stream` and `record`. Each is stamped with the time at which it was made.
    Messages wait up to `wait_ms`, in checkpointed state, to be decoded together. With `flush`, the
    end of bounded input commits the pending decisions.
    """
    if keyed and blocks:
        raise ModelError("a block holds records of many streams, so it cannot be keyed")
    # A savepoint has each stream under the shard of its exact name, where no other can reach it.
    settings = settings_of(Configuration.of(model, options).with_options(plain_names=False))
    parcels = messages.flat_map(_Route(settings), PARCEL).name("streamhmm-route")
    # Any other parallelism would deal messages out in turn, and lose their order.
    parcels.set_parallelism(messages._j_data_stream.getParallelism())
    records = DecodeParcels(settings, wait_ms, flush, blocks).applied_to(parcels, uid)
    if keyed:
        records = records.map(_with_key, _KEYED).name("streamhmm-key").uid(f"{uid}-key")
    # Flink stamps what a timer gives with the timer's time, which at the end of input is no date.
    made = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(_Now())
    return records.assign_timestamps_and_watermarks(made).uid(f"{uid}-time")


def settings_of(configuration: Configuration) -> Change:
    for engine in configuration.engines():  # Refuses bad options here, rather than in every task.
        if engine.options.offline:
            raise ModelError("offline decoding cannot be checkpointed: choose a long lag instead")
    return configuration.change(0.0)


def _unlimited(settings: Change) -> Configuration:
    """Flink's state backend is the only limit on streams."""
    return Configuration.read(settings).with_options(max_streams=sys.maxsize)


def _with_key(record: str) -> Row:
    return Row(stream=msgspec.json.decode(record)["stream"], record=record)


class _Now(TimestampAssigner):  # type: ignore[misc]
    def extract_timestamp(self, value: Any, record_timestamp: int) -> int:
        return time.time_ns() // 1_000_000


@dataclass
class _Route(FlatMapFunction):  # type: ignore[misc]
    settings: Change

    def open(self, context: Any) -> None:
        self._sorter = ShardSorter(Configuration.read(self.settings))

    def flat_map(self, message: Any) -> list[tuple[int, bytes]]:
        stream, payload = message if isinstance(message, _PAIRS) else (None, message)
        if isinstance(payload, str):
            payload = payload.encode(errors="surrogatepass")
        name = None if stream is None else str(stream)
        self._sorter.add_message(Message(math.nan, name, bytes(payload or b"")))
        return list(self._sorter.parcels())


@dataclass
class _Archive:
    """The current key's streams, as the engine's archive."""

    state: Any
    #: One value, which maps each stream that has a deadline to it.
    due: Any

    def load(self, name: str) -> bytes | None:
        data = self.state.get(name)
        return None if data is None else bytes(data)

    def names(self) -> Iterable[str]:
        return list(self.state.keys())

    def deadlines(self) -> Iterable[tuple[str, float]]:
        return sorted(self._deadlines().items(), key=itemgetter(1, 0))

    def save(self, streams: FleetStreams) -> None:
        dirty, before = streams.dirty(), self._deadlines()
        self.state.put_all([(name, streams.export(name)) for name in dirty])
        after = before | {name: streams.deadline(name) for name in dirty}
        after = {name: deadline for name, deadline in after.items() if deadline is not None}
        if after != before:
            self.due.update(msgspec.msgpack.encode(after))

    def _deadlines(self) -> dict[str, Any]:
        stored = self.due.value()
        return {} if stored is None else dict(msgspec.msgpack.decode(bytes(stored)))


@dataclass
class DecodeParcels(KeyedProcessFunction):  # type: ignore[misc]
    """Between calls the fleet holds no stream, so a checkpoint may be taken at any time."""

    job: Change
    wait_ms: int
    flush: bool
    blocks: bool
    #: A side output, which the job must then use. It gets every error whatever `only` says.
    errors: OutputTag | None = None

    def applied_to(self, parcels: DataStream, uid: str = "streamhmm") -> DataStream:
        keyed = parcels.key_by(lambda parcel: parcel[0], Types.INT())
        return keyed.process(self, Types.STRING()).name("streamhmm-decode").uid(uid)

    def open(self, context: Any) -> None:
        self._job_digest = digest(self.job)
        streams = MapStateDescriptor("streams", Types.STRING(), _BYTES)
        self._archive = _Archive(
            context.get_map_state(streams),
            context.get_state(ValueStateDescriptor("deadlines", _BYTES)),
        )
        self._waiting = context.get_list_state(ListStateDescriptor("waiting", _BYTES))
        self._settings = context.get_state(ValueStateDescriptor("settings", _BYTES))
        self._fleet = Fleet(_unlimited(self.job), self._archive)
        self._fleet_settings = self.job
        # Only to spare calls: Flink ignores a timer that it has already.
        self._seen: set[int] = set()
        self._timed: set[int] = set()

    def process_element(self, value: tuple[int, bytes], context: Any) -> Iterable[Any]:
        shard, parcel = value
        if shard not in self._seen:
            self._seen.add(shard)
            context.timer_service().register_event_time_timer(_END_OF_TIME)
        if not self.wait_ms:
            return self._work([parcel])
        self._waiting.add(parcel)
        if shard not in self._timed:
            self._timed.add(shard)
            timers = context.timer_service()
            # On a common beat, because Flink ends a bundle of Python calls for each moment.
            beat = timers.current_processing_time() // self.wait_ms + 1
            timers.register_processing_time_timer(beat * self.wait_ms)
        return ()

    def on_timer(self, timestamp: int, context: Any) -> Iterable[Any]:
        self._timed.discard(context.get_current_key())
        return self._work([], self.flush and context.time_domain() == TimeDomain.EVENT_TIME)

    def _work(self, parcels: list[bytes], flush: bool = False) -> Iterator[Any]:
        if waiting := list(self._waiting.get()):
            self._waiting.clear()
        items = chain.from_iterable(unpack(bytes(parcel)) for parcel in [*waiting, *parcels])
        for records in self._decode(items, flush):
            if text := records.jsonl()[:-1].decode():
                yield from [text] if self.blocks else text.split("\n")
            for event in records.events:
                if self.errors is not None and event["type"] == "error":
                    yield self.errors, msgspec.json.encode(event).decode()
        streams = self._fleet.streams
        self._archive.save(streams)
        for name in list(streams):
            streams.evict(name)

    def _decode(self, items: Iterable[Event | Table], flush: bool) -> Iterator[Records]:
        stored = self._settings.value()
        settings = None if stored is None else read_settings(stored, self._job_digest)
        current = self.job if settings is None else settings.current
        if current != self._fleet_settings:
            self._fleet = Fleet(_unlimited(current), self._archive)
            self._fleet_settings = current
        if settings is None or settings.job != self._job_digest:
            items = chain([self.job], items)  # As when a daemon starts with another model.

        fleet = self._fleet
        fleet.streams.rescan()  # The archive is another shard's now.
        fleet.resume(0.0 if settings is None else settings.patient_until, 0)
        if settings is not None and settings.format == 1:
            self._keep()
        for item in _in_runs(items):
            if isinstance(item, Table):
                yield from fleet.feed(item.batch(), item.route)
            elif isinstance(item, Change):
                if item != self._fleet_settings:
                    yield from fleet.reconfigure(_unlimited(item), item.at or None)
                    self._fleet_settings = item
                self._keep()
            else:
                yield from play(fleet, item)
                if isinstance(item[0], Resumed):
                    self._keep()
        if flush:
            yield from fleet.flush()

    def _keep(self) -> None:
        kept = ShardSettings(self._job_digest, self._fleet_settings)
        kept.patient_until = self._fleet.patient_until
        self._settings.update(msgspec.msgpack.encode(kept))


def _in_runs(items: Iterable[Event | Table]) -> Iterator[Table | Change | list[Event]]:
    for kind, run in groupby(items, type):
        alike: list[Any] = list(run)
        yield from alike if kind in (Table, Change) else [alike]
