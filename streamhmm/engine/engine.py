"""The deterministic core that standard input, MQTT, replay and Flink all drive."""

import functools
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from streamhmm.engine.batch import Batch, Column, Rejection, mask_missing
from streamhmm.engine.block import Block
from streamhmm.engine.checked import CheckedBatch
from streamhmm.engine.numbering import Break, review
from streamhmm.engine.options import Options
from streamhmm.engine.parser import Parser
from streamhmm.engine.record_types import type_bits
from streamhmm.engine.records import Records, gather
from streamhmm.engine.renderer import Renderer
from streamhmm.engine.stepper import Stepper
from streamhmm.engine.streams import Archive, StreamTable, make_pool
from streamhmm.model import HMM, Emission


class Engine:
    """Turns messages into records, which are the same however the messages are batched.

    The methods that make records are generators, so that memory stays bounded when a little input
    gives much output. Always run them to their end.
    """

    def __init__(
        self, model: HMM, options: Options | None = None, archive: Archive | None = None
    ) -> None:
        options = options or Options()
        self.streams = StreamTable(make_pool(model, options), options, archive)
        self._stepper = Stepper(model, options, self.streams)
        self.patient_until = 0.0
        self._adopt(model, options)

    def feed(self, batch: Batch) -> Iterator[Records]:
        for group in gather(self._decode(batch), self._stepper.block_rows):
            yield Records(group, self._renderer, self._wanted)

    def feed_payloads(
        self,
        payloads: list[bytes],
        streams: Sequence[str | None] | None = None,
        lines: Column | None = None,
        file: str | None = None,
    ) -> Iterator[Records]:
        """MQTT payloads or JSON lines; `streams` holds what each one's topic says, if anything."""
        return self.feed(self.parser.payloads(payloads, streams, lines, file))

    def tick(self, at: float) -> Iterator[Records]:
        """Does what is due when the clock reads `at`."""
        return iter(())

    def next_deadline(self) -> float | None:
        """When a tick would next do something."""
        return None

    def resume(self, at: float, patience: float) -> None:
        """Old messages may yet come for `patience` seconds, so nothing is given up until then."""
        self.patient_until = at + patience

    def set_aside(self, stream: str | None, reason: str) -> Iterator[Records]:
        """An error record in place of a message."""
        return self.feed(Batch([None], [stream], rejected={0: Rejection("", reason)}))

    def flush(self, stream: str | list[str] | None = None, ended: bool = True) -> Iterator[Records]:
        """Commits the pending decisions of one stream, or of all in the order of their names.

        End probabilities apply only if the sequence `ended`, rather than being interrupted.
        """
        names = [stream] if isinstance(stream, str) else stream
        names = self.streams.names() if names is None else names
        # One block at a time, so that no stream is half closed while the caller saves or evicts.
        for block in self._stepper.close(names, ended):
            yield Records([block], self._renderer, self._wanted)

    def forget(self, stream: str) -> Iterator[Records]:
        """Interrupts a stream, and keeps only the counters that identify its records."""
        if self.streams.is_live(stream):
            self.streams.admit(stream)
            flushed = list(self.flush(stream, ended=False))
            self.streams.park(stream, forget=True)
            yield from flushed

    def reconfigure(self, model: HMM, options: Options) -> Iterator[Records]:
        """If decoding would change, first interrupts every stream under the old settings."""
        if model.fingerprint != self.model.fingerprint or not options.decodes_like(self.options):
            pool = make_pool(model, options)  # Bad options are refused before anything changes.
            yield from self.flush(ended=False)
            self.streams.use_pool(pool, options)
            self._stepper = Stepper(model, options, self.streams)
        self._adopt(model, options)

    def _adopt(self, model: HMM, options: Options) -> None:
        self.model, self.options = model, options
        self.parser = Parser(options.fields, model.observed.width, model.observed.features)
        self.streams.limit = options.max_streams
        self._renderer = Renderer(model, options.confidence)
        self._wanted = type_bits(options.only)

    def _decode(self, batch: Batch) -> Iterator[Block]:
        if not len(batch):
            return
        rows = self._read(batch)
        breaks = [] if rows.seqs is None and rows.runs is None else self._review(rows)
        rows.settle()

        start = 0
        for change in breaks:
            yield from self._advance(rows, start, change.row)
            start = change.row
            for block in self._mend(rows, change):
                if batch.lists is not None:
                    block.lists = np.full(len(block.t), batch.lists[start])
                block.complete, block.causes = False, np.full(len(block.t), start)
                yield block
        yield from self._advance(rows, start, rows.count)

    def _advance(self, rows: CheckedBatch, start: int, stop: int) -> Iterator[Block]:
        lists = rows.batch.lists
        # After a break, a list's answer is completed at once, so that output can be handed over.
        size = 1 if start and lists is not None else self._stepper.block_rows
        while start < stop:
            end_of_payload = rows.end_of_payload(min(start + size, stop) - 1)
            end = min(end_of_payload, stop)
            block = self._stepper.advance(rows, start, end)
            if lists is not None:
                block.lists, block.complete = lists[start:end], end == end_of_payload
            block.causes = np.arange(start, end)
            block.labels = rows.batch.labels and rows.batch.labels[start:end]
            yield block
            start, size = end, self._stepper.block_rows

    def _mend(self, rows: CheckedBatch, change: Break) -> Iterator[Block]:
        """Whatever must come before the message that broke its stream's numbering."""
        name = rows.streams[change.row]
        if change.missed:
            yield self._stepper.gap(name, change.missed)
        if change.new_epoch and self.streams.pool.count(name):
            yield from self._stepper.close([name], ended=False)
        elif change.new_epoch and change.missed:  # The gap record has used this epoch.
            self.streams.next_epoch(rows.slots[change.row : change.row + 1])
        if batch := change.inserted(rows):
            inserted = self._read(batch)
            inserted.settle()
            yield self._stepper.advance(inserted, 0, inserted.count)

    def _read(self, batch: Batch) -> CheckedBatch:
        rows = CheckedBatch(batch, self.streams)
        values = mask_missing(batch.values, self.options.missing)
        rows.encoded, unreadable = self.model.observed.encode_leniently(values)
        rows.reasons = unreadable | rows.reasons
        return rows

    def _review(self, rows: CheckedBatch) -> list[Break]:
        emission = self.model.observed
        if emission.symbolic:
            words = _symbol_words(emission).take(rows.encoded, axis=0)
        else:
            words = rows.encoded.view(np.int64)
        numberings, digests = self.streams.numberings(rows.slots), rows.digests(words)
        return review(rows, numberings, digests, lambda at: emission.present(rows.encoded[[at]])[0])


@functools.lru_cache(maxsize=2)
def _symbol_words(emission: Emission) -> NDArray[np.int64]:
    """Digests of the symbols, not their indices, so that a repeat is known after a model change."""
    symbols = emission.present(np.arange(len(emission.alphabet) + 1, dtype=np.int32))
    return np.array([[zlib.crc32(repr(symbol).encode())] for symbol in symbols], np.int64)
