"""Any mix of recordings, captures and ordinary logs, as one run of steps for an engine."""

import dataclasses
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from streamhmm.engine import Batch, Engine, Options, Records
from streamhmm.engine.batch import quote
from streamhmm.engine.events import Change, Flush, Forget, Message, State
from streamhmm.engine.playback import decoding_of, play
from streamhmm.model import HMM
from streamhmm.readers.options import InputError
from streamhmm.readers.reader import Reader
from streamhmm.readers.source import CUT_OFF, Source
from streamhmm.recording import capture
from streamhmm.recording.byte_lines import ByteLines
from streamhmm.recording.format import Damaged, Opening, is_recording, read_in_runs, read_recording

_COLUMNS = ("values", "streams", "times", "seqs", "runs", "lines", "contents", "lists", "labels")

#: For a topic: the filter that takes it as input and the stream it names, or a request's verb.
Router = Callable[[str], tuple[str | None, str | None, str | None]]


class Messages(NamedTuple):
    """A recording's have no lines, because the live records had none."""

    messages: list[Message]
    lines: list[int] | None = None
    file: str | None = None

    def parse(self, engine: Engine) -> Batch:
        payloads = [message.payload for message in self.messages]
        streams = [message.stream for message in self.messages]
        return engine.parser.payloads(payloads, streams, self.lines, self.file)


Step = Batch | Messages | Flush | Forget | Change | State


class _Request(msgspec.Struct):
    stream: str | int | None = None
    all: bool = False


def apply(engine: Engine, step: Step) -> Iterator[Records]:
    if isinstance(step, Messages):
        return engine.feed(step.parse(engine))
    return engine.feed(step) if isinstance(step, Batch) else play(engine, [step])


def part_of(batch: Batch, rows: slice) -> Batch:
    kept = range(len(batch))[rows]
    columns = {name: getattr(batch, name) for name in _COLUMNS}
    return dataclasses.replace(
        batch,
        **{
            name: column[rows]
            for name, column in columns.items()
            if column is not None and not isinstance(column, str)
        },
        rejected={row - kept.start: batch.rejected[row] for row in kept if row in batch.rejected},
    )


def recorded_model(path: str, encoding: str = "utf-8") -> HMM:
    """The model that a recording opens with."""
    with Source(path, encoding) as source:
        if source.live:
            raise InputError("the model `recorded` needs a recording in a file, not a pipe")
        opening = next(read_recording(ByteLines(source), source.name), None)
    if not isinstance(opening, Opening):
        raise InputError(f"{source.name} is empty")
    return decoding_of(opening)[0]


class Replay:
    """Iterate for the steps of an `Engine(model, replay.options)`.

    `given` holds the fields of `Options` that the user chose. A recording that was ever made with
    this model and those options is followed exactly, with its states and changes. Otherwise, or
    if `afresh`, only its messages and requests are replayed. With `captures`, a log that would
    pass for an ordinary one is taken for the output of `mosquitto_sub -v`.
    """

    def __init__(
        self,
        reader: Reader,
        model: HMM,
        given: dict[str, Any],
        route: Router,
        notify: Callable[[str], object],
        afresh: bool = False,
        captures: bool = False,
    ) -> None:
        self.options = Options(**given)
        self._reader = reader
        self._model = model
        self._given = given
        self._route = route
        self._captures = captures
        self._notify = notify
        self._following: bool | None = False if afresh else None
        self._opening: Opening | None = None
        self._position = 0  # the number of the last event read

    def __iter__(self) -> Generator[Step, None, None]:
        options = self._reader.options
        for source in self._reader.sources():
            plain = options.chars or options.format != "auto"
            first = b"" if plain else self._reader.first_line(source).encode(errors="replace")
            lines = ByteLines(source)
            if is_recording(first):
                source.verbatim = True
                items = self._recorded(read_in_runs(lines.blocks(), source.name), source.name)
            elif capture.is_json_capture(first):
                items = self._captured(capture.read_json_capture(lines), lines, source)
            elif self._captures or capture.is_verbose_capture(first, source.pending):
                items = self._captured(capture.read_verbose_capture(lines), lines, source)
            else:
                yield from self._reader.rows(source)
                continue
            for item in items:
                if not isinstance(item, Damaged):
                    yield item
                elif item.cut_off:
                    self._notify(f"{source.name}: line {item.line:,} was cut off, and is left out")
                else:
                    yield _refusal(source, item.line, quote(item.content.strip()), item.reason)
            if lines.broken:
                yield _refusal(source, source.line, "", str(source.fault(CUT_OFF)))

    def _recorded(
        self,
        events: Iterable[Opening | list[Message] | Flush | Forget | Change | State | Damaged],
        name: str,
    ) -> Iterator[Step | Damaged]:
        continuing = False
        for event in events:
            if isinstance(event, list):
                self._position += len(event)
                yield Messages(event)
            elif isinstance(event, Opening):
                first, continuing = self._opening is None, self._continues(event, name)
                self._opening, self._position = event, event.position
                if self._following is None:
                    self._following = self._decide(event, name)
                if first or (self._following and not continuing):
                    yield self._change(event)
            elif isinstance(event, State):
                if self._following and not continuing:
                    yield event
            elif isinstance(event, Change):
                self._position += 1
                if self._following:
                    yield self._change(event)
            else:
                self._position += not (isinstance(event, Damaged) and event.cut_off)
                yield event

    def _continues(self, opening: Opening, name: str) -> bool:
        last = self._opening
        if last is None:
            return False
        if opening.origin == last.origin:
            if opening.position == self._position:
                return True
            # A later part has a lower position only if its store was restored or lost power.
            if opening.position < self._position and opening.at <= last.at:
                raise InputError(f"{name} goes back in time: give each part once, the oldest first")
        self._notify(f"{name} does not continue the part before it, so its own states take over")
        return False

    def _change(self, saved: Opening | Change) -> Change:
        options = msgspec.structs.replace(decoding_of(saved)[1], **self._kept())
        model = saved.model if self._following else self._model.to_bytes()
        return Change(saved.at, model, msgspec.to_builtins(options))

    def _kept(self) -> dict[str, Any]:
        """Those of the given options that override the recorded ones."""
        return {
            key: value for key, value in self._given.items() if key == "only" or not self._following
        }

    def _decide(self, opening: Opening, name: str) -> bool:
        if self._matches(opening) or any(map(self._matches, self._every_setting())):
            return True
        self._notify(
            f"{name} was recorded with another model or other options, so its messages are decoded "
            "afresh, without its states: for the live records, give `recorded` as the model"
        )
        return False

    def _matches(self, saved: Opening | Change) -> bool:
        model, options = decoding_of(saved)
        return model.fingerprint == self._model.fingerprint and all(
            key == "only" or getattr(options, key) == value for key, value in self._given.items()
        )

    def _every_setting(self) -> Iterator[Opening | Change]:
        """Looks ahead through the files, since a model file is often edited while it is served."""
        for path in filter(os.path.isfile, self._reader.paths):
            with Source(path, self._reader.options.encoding) as source:
                if is_recording(self._reader.first_line(source).encode(errors="replace")):
                    lines = (line for line in ByteLines(source) if b'"options"' in line)
                    events = read_recording(lines, source.name)
                    yield from (event for event in events if isinstance(event, Opening | Change))

    def _captured(
        self, captured: Iterable[capture.Captured | Damaged], lines: ByteLines, source: Source
    ) -> Iterator[Step | Damaged]:
        messages: list[Message] = []
        numbers: list[int] = []
        taken, passed_over, example, name = False, 0, "", source.name
        for each in captured:
            other: Step | Damaged | None = None
            if isinstance(each, Damaged):
                other = each
            else:
                pattern, stream, verb = self._route(each.topic)
                if pattern is not None and not each.retained:
                    messages.append(Message(each.at, stream, each.payload))
                    numbers.append(each.line)
                    taken = True
                elif each.retained or (other := _request(verb, each)) is None:
                    passed_over, example = passed_over + 1, example or quote(each.topic)
            if messages and (other is not None or lines.drained):
                yield Messages(messages, numbers, source.file)
                messages, numbers = [], []
            if other is not None:
                yield other
        if messages:
            yield Messages(messages, numbers, source.file)
        if passed_over:
            what = (
                f"{passed_over:,} messages that are retained or not input, the first on {example!r}"
            )
            if not taken:
                raise InputError(f"{name} holds only {what}: --topic says which topics are input")
            self._notify(f"{name}: passed over {what}")


def _request(verb: str | None, message: capture.Captured) -> Flush | Forget | None:
    """What the daemon would have done. It refuses a malformed request, and changes nothing."""
    if verb not in ("flush", "forget"):
        return None
    try:
        request = msgspec.json.decode(message.payload, type=_Request)
    except (ValueError, RecursionError):
        return None
    if request.stream is None:
        return Flush(message.at, None) if verb == "flush" and request.all else None
    return (Flush if verb == "flush" else Forget)(message.at, str(request.stream))


def _refusal(source: Source, line: int, content: str, reason: str) -> Batch:
    rows = Batch.refusing(line, content, reason)
    rows.file = source.file
    return rows
