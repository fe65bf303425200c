"""The deterministic core that standard input, MQTT, replay and Flink all drive."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress

import numpy as np

from streamhmm.base.times import TimeGrammar, iso_text
from streamhmm.engine.archive import Archive
from streamhmm.engine.batch import Batch, Column, NoReading, Rejection
from streamhmm.engine.block import Block, Record
from streamhmm.engine.checked import stream_of
from streamhmm.engine.coders import ModelCoder
from streamhmm.engine.events import Message
from streamhmm.engine.intake import Intake
from streamhmm.engine.options import Options
from streamhmm.engine.parser import Parser, parser_for
from streamhmm.engine.record_types import type_bits
from streamhmm.engine.records import Records, gather
from streamhmm.engine.renderer import Renderer
from streamhmm.engine.stepper import Stepper
from streamhmm.engine.streams import StreamTable, make_pool
from streamhmm.model import HMM

#: What `glance` says of a message that has none of the model's fields.
PASSED_OVER = "the message has none of the model's fields"
#: Deadlines are rounded up to this, so that streams that are due together share a tick.
_TICK_SECONDS = 0.25
#: One tick takes no more streams than fit in so many bytes.
_TICK_BYTES = 1 << 27


class Engine:
    """Turns messages into records, which are the same however the messages are batched.

    The methods that make records are generators, so that memory stays bounded when a little input
    gives much output. Always run them to their end.
    """

    def __init__(
        self, model: HMM, options: Options | None = None, archive: Archive | None = None
    ) -> None:
        options = options or Options()
        #: Until then nothing is given up, and nothing moves by the clock. It is not saved.
        self.patient_until = 0.0
        self.streams = StreamTable(model, options, archive)
        self._stepper = Stepper(model, options, self.streams)
        self._adopt(model, options, _parser(model, options))

    @property
    def passed_over(self) -> str | None:
        """Why the latest message that was passed over held nothing for the model."""
        return self._intake.passed_over

    def feed(self, batch: Batch) -> Iterator[Records]:
        return self._records(self._stepper.perform(self._intake.feed(batch, self.patient_until)))

    def feed_payloads(
        self,
        payloads: list[bytes],
        streams: Sequence[str | None] | None = None,
        lines: Column | None = None,
        file: str | None = None,
    ) -> Iterator[Records]:
        """MQTT payloads or JSON lines; `streams` holds what each one's topic says, if anything."""
        return self.feed(self.parser.payloads(payloads, streams, lines, file))

    def glance(self, messages: Sequence[Message]) -> list[tuple[str, str | None]]:
        """Each message's stream, and why none of it can be read. Nothing changes."""
        verdicts: list[tuple[str, str | None]] = [(stream_of(m.stream), None) for m in messages]
        batch = self._intake.by_feature(self.parser.messages(messages, range(len(messages))))
        reasons = self._intake.read(batch)[1]
        reasons |= {row: each.reason for row, each in batch.rejected.items()}
        readable = set()
        for row, index in enumerate(() if batch.lines is None else batch.lines):
            if index not in readable:
                reason = PASSED_OVER if type(reasons.get(row)) is NoReading else reasons.get(row)
                name = batch.streams[row] if isinstance(batch.streams, list) else batch.streams
                verdicts[index] = stream_of(name), reason
                readable |= {index} if reason is None else set()
        return verdicts

    def set_aside(self, stream: str | None, reason: str) -> Iterator[Records]:
        """An error record in place of a message."""
        batch = Batch([None], [stream], rejected={0: Rejection("", reason)})
        return self.feed(batch)

    def resume(self, at: float, patience: float) -> None:
        """Old messages may yet come for `patience` seconds, so nothing is given up until then."""
        self.patient_until = at + patience

    def next_deadline(self) -> float | None:
        """When a tick would next do something."""
        deadline = max(self.streams.earliest_deadline(), self.patient_until)
        return math.ceil(deadline / _TICK_SECONDS) * _TICK_SECONDS if deadline < math.inf else None

    def tick(self, at: float) -> Iterator[Records]:
        """Does what is due when the clock reads `at`, or a share of it: see `next_deadline`."""
        return self._records(self._tick(at) if at >= self.patient_until else ())

    def flush(
        self, stream: str | list[str] | None = None, ended: bool = True, final: bool | None = None
    ) -> Iterator[Records]:
        """Commits the pending decisions of some streams, or of all in the order of their names.

        End probabilities apply only if the sequence `ended`, rather than being interrupted.
        Evidence and its alert outlast it unless it is `final`, as by default a flush of all is.
        """
        final = stream is None if final is None else final
        given = [stream] if isinstance(stream, str) else stream
        names = self.streams.names() if given is None else list(map(self.streams.spelling, given))
        for name in filter(self.streams.holds_input, names):
            self.streams.admit(name)
            yield from self._records(self._stepper.perform(self._intake.finish([name])))
        # One block at a time, so that no stream is half closed while the caller saves or evicts.
        for block in self._stepper.close(names, ended, final):
            yield Records([block], self._renderer, self._wanted)

    def forget(self, stream: str) -> Iterator[Records]:
        """Interrupts a stream, and keeps only the counters that identify its records."""
        if name := self._admitted(stream):
            yield from self._records(self._forget(name))

    def reset(self, stream: str) -> Iterator[Records]:
        """Drops a stream's evidence, and ends its alert. The sequence goes on."""
        if name := self._admitted(stream):
            yield from self._records(self._stepper.reset(name, "the evidence was reset"))

    def acknowledge(self, stream: str, id: str, note: str, at: float) -> Iterator[Records]:
        """Notes that someone has seen an alert, which may have ended."""
        if name := self._admitted(stream):
            yield from self._records([self._stepper.acknowledge(name, id, note, at)])

    def status(self, stream: str) -> Record | None:
        """Where a stream stands. None if there is no such stream."""
        if not (name := self._admitted(stream)):
            return None
        streams, states = self.streams, self.model.states
        slot, count = streams.pool.slot(name), streams.pool.count(name)
        state, seen = streams.last_state(slot), streams.senders.seen(np.array([slot])).item()
        posterior = np.exp(streams.pool.log_posterior(name)).tolist()
        return {
            "stream": name,
            "epoch": streams.epochs.item(slot),
            "observations": count,
            "state": None if state < 0 else states[state],
            "posterior": dict(zip(states, posterior, strict=True)) if count else None,
            "alerts": streams.open_alerts(name),
            "last_seen": iso_text(seen) if seen < math.inf else None,
        }

    def _admitted(self, stream: str) -> str | None:
        name = self.streams.spelling(stream)
        if not self.streams.is_live(name):
            return None
        self.streams.admit(name)
        return name

    def reconfigure(
        self, model: HMM, options: Options, at: float | None = None
    ) -> Iterator[Records]:
        """If decoding would change, first interrupts every stream under the old settings."""
        parser = _parser(model, options)  # Bad options are refused before anything changes.
        if model.fingerprint != self.model.fingerprint or not options.decodes_like(self.options):
            pool = make_pool(model, options)
            yield from self.flush(ended=False)
            self.streams.use_pool(pool, options)
            if model.timing.hold or self.model.timing.hold:
                self.streams.retime()
            self._stepper = Stepper(model, options, self.streams)
        self.streams.adopt(options, at)
        self._adopt(model, options, parser)

    def _adopt(self, model: HMM, options: Options, parser: Parser) -> None:
        self.model, self.options, self.parser = model, options, parser
        combine = model.timing.combine
        dated = options.alerts and self.streams.stretches.needs_times
        coder = ModelCoder(model.observed, combine)
        self._intake = Intake(self.streams, self.streams.senders, coder, combine, options, dated)
        self._stepper.adopt(options)
        self._renderer = Renderer(model, options.confidence)
        self._wanted = type_bits(options.only)

    def _records(self, blocks: Iterable[Block]) -> Iterator[Records]:
        for group in gather(blocks, self._stepper.block_rows, self._stepper.list_rows):
            yield Records(group, self._renderer, self._wanted)

    def _tick(self, at: float) -> Iterator[Block]:
        streams = self.streams
        names = streams.due(at, most=max(_TICK_BYTES // (streams.pool.bytes_per_stream + 2000), 1))
        if not names:
            return
        if streams.touch(names) is None:
            for name in names:
                streams.admit(name)
        yield from self._stepper.perform(self._intake.tick(names, at))
        if self.options.expire is not None:
            for name in compress(names, streams.expired(names, at)):
                yield from self._forget(name)
                block = self._stepper.without_observations([])
                block.expired = [name]
                yield block

    def _forget(self, name: str) -> Iterator[Block]:
        yield from self._stepper.perform(self._intake.finish([name]))
        blocks = list(self._stepper.close([name], ended=False, final=True))
        blocks += self._stepper.end_silence(name, None, "the stream was forgotten")
        self.streams.park(name, forget=True)
        yield from blocks


def _parser(model: HMM, options: Options) -> Parser:
    TimeGrammar(options.time_format, options.timezone)
    return parser_for(model.observed, options)
