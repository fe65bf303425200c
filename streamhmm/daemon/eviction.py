"""Which streams leave memory, to wait in the store: the idle, and those that do not fit."""

import time

from streamhmm.engine.fleet_streams import FleetStreams

# Any message may open a stream, and none can leave memory until its batch is done.
_BATCH_BYTES = 128 << 20


class Eviction:
    def __init__(self, streams: FleetStreams, memory_bytes: int, idle_seconds: float) -> None:
        self._streams = streams
        self._memory_bytes = memory_bytes
        self._idle_seconds = idle_seconds
        self._swept, self._swept_clock = time.monotonic(), streams.clock
        self._stream_bytes = streams.bytes_per_stream

    def due(self) -> bool:
        """Is asked after each commit, so the streams are weighed while no input waits on it."""
        self._stream_bytes = self._streams.bytes_per_stream
        return self._sweep_due() or len(self._streams) > self._room()

    def most_messages(self) -> int:
        """For one batch."""
        return max(_BATCH_BYTES // self._stream_bytes, 1)

    def evict(self) -> None:
        """Only straight after a checkpoint, when the store has every stream as it is."""
        streams = self._streams
        if self._sweep_due():
            for name in streams.idle(since=self._swept_clock):
                streams.evict(name)
            self._swept, self._swept_clock = time.monotonic(), streams.clock
        if len(streams) > (room := self._room()):
            for name in streams.oldest(keep=room * 3 // 4):
                streams.evict(name)

    def _sweep_due(self) -> bool:
        return time.monotonic() - self._swept > self._idle_seconds

    def _room(self) -> int:
        return max(self._memory_bytes // self._stream_bytes, 1)
