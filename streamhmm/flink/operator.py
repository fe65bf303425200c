"""The engine as a keyed Flink operator."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, cast

import msgspec
from pyflink.common import Row, Types
from pyflink.datastream import DataStream, FlatMapFunction, KeyedProcessFunction, OutputTag
from pyflink.datastream.state import ListStateDescriptor, MapStateDescriptor, ValueStateDescriptor
from pyflink.datastream.time_domain import TimeDomain

from streamhmm.base.errors import ModelError
from streamhmm.engine import Engine, Options, Records
from streamhmm.engine.events import Change, Event, Message
from streamhmm.engine.playback import decoding_of, play
from streamhmm.flink.shard_settings import ShardSettings, digest, read_settings
from streamhmm.flink.shards import ShardSorter, Table, unpack
from streamhmm.model import HMM

_BYTES = Types.PRIMITIVE_ARRAY(Types.BYTE())
#: A parcel: a shard's number, and some of its input.
PARCEL = Types.TUPLE([Types.INT(), _BYTES])
#: The watermark that Flink sends when bounded input ends.
_END_OF_TIME = 2**63 - 1
_PAIRS = (tuple, list, Row)


def decode(
    messages: DataStream,
    model: HMM,
    options: Options | None = None,
    *,
    wait_ms: int = 500,
    flush: bool = True,
    blocks: bool = False,
    uid: str = "streamhmm",
) -> DataStream:
    """Decodes a stream of payloads (text or bytes) or of (stream, payload) pairs.

    The result holds one line of JSON for each record; with `blocks`, many lines in each element.
    Messages wait up to `wait_ms`, in checkpointed state, to be decoded together. With `flush`, the
    end of bounded input commits the pending decisions.
    """
    settings = settings_of(model, options or Options())
    parcels = messages.flat_map(_Route(settings), PARCEL).name("streamhmm-route")
    # Any other parallelism would deal messages out in turn, and lose their order.
    parcels.set_parallelism(messages._j_data_stream.getParallelism())
    return DecodeParcels(settings, wait_ms, flush, blocks).applied_to(parcels, uid)


def settings_of(model: HMM, options: Options) -> Change:
    if options.offline:
        raise ModelError("offline decoding cannot be checkpointed: choose a long lag instead")
    Engine(model, options)  # Refuses bad options here, rather than in every task.
    return Change(0.0, model.to_bytes(), msgspec.to_builtins(options))


@dataclass
class _Route(FlatMapFunction):  # type: ignore[misc]
    settings: Change

    def open(self, context: Any) -> None:
        self._sorter = ShardSorter(*decoding_of(self.settings))

    def flat_map(self, message: Any) -> list[tuple[int, bytes]]:
        stream, payload = message if isinstance(message, _PAIRS) else (None, message)
        if isinstance(payload, str):
            payload = payload.encode(errors="surrogatepass")
        name = None if stream is None else str(stream)
        self._sorter.add_message(Message(0.0, name, bytes(payload or b"")))
        return list(self._sorter.parcels())


@dataclass
class _Archive:
    """The current key's streams, as the engine's archive."""

    state: Any

    def load(self, name: str) -> bytes | None:
        data = self.state.get(name)
        return None if data is None else bytes(data)

    def names(self) -> Iterable[str]:
        return list(self.state.keys())


@dataclass
class DecodeParcels(KeyedProcessFunction):  # type: ignore[misc]
    """Between calls the engine holds no stream, so a checkpoint may be taken at any time."""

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
        self._archive = _Archive(context.get_map_state(streams))
        self._waiting = context.get_list_state(ListStateDescriptor("waiting", _BYTES))
        self._settings = context.get_state(ValueStateDescriptor("settings", _BYTES))
        self._engine = Engine(*decoding_of(self.job), self._archive)
        self._engine_settings = self.job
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
        streams = self._engine.streams
        self._archive.state.put_all([(name, streams.export(name)) for name in streams.dirty()])
        for name in list(streams):
            streams.evict(name)

    def _decode(self, items: Iterable[Event | Table], flush: bool) -> Iterator[Records]:
        stored = self._settings.value()
        settings = None if stored is None else read_settings(stored, self._job_digest)
        current = self.job if settings is None else settings.current
        if current != self._engine_settings:
            self._engine = Engine(*decoding_of(current), self._archive)
            self._engine_settings = current
        if settings is None or settings.job != self._job_digest:
            items = chain([self.job], items)  # As when a daemon starts with another model.
        elif settings.format == 1:
            self._keep(current)

        engine = self._engine
        for kind, run in groupby(items, type):
            engine.streams.limit = sys.maxsize  # Flink's state backend is the only limit.
            if kind is Table:
                for table in cast("Iterable[Table]", run):
                    yield from engine.feed(table.batch())
            elif kind is Change:
                for change in cast("Iterable[Change]", run):
                    if change != self._engine_settings:
                        yield from play(engine, [change])
                        self._engine_settings = change
                    self._keep(change)
            else:
                yield from play(engine, cast("Iterable[Event]", run))
        if flush:
            yield from engine.flush()

    def _keep(self, current: Change) -> None:
        self._settings.update(msgspec.msgpack.encode(ShardSettings(self._job_digest, current)))
