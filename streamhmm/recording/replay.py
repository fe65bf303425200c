"""The one interpreter of recordings and captures: any mix of logs as items for an engine.

An ordinary log gives batches. A capture gives the payloads on its input topics, and the events of
the requests that the daemon would have accepted. A recording gives its events. Each of its parts
opens with the configuration and every stream's state as of a numbered event; a part whose
number is that of the last event read continues the one before, and its opening is passed over.

States and changes of model fit only the models that they were recorded with. So a recording is
either *followed*, with all of them, or decoded *afresh*, from its messages and requests alone.
"""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from streamhmm.engine import Batch, Options, Parser, Records
from streamhmm.engine.batch import quote
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Change, Message, State
from streamhmm.engine.fleet import Fleet
from streamhmm.engine.playback import play
from streamhmm.engine.requests import BadRequest, Request
from streamhmm.readers.options import InputError
from streamhmm.readers.reader import Reader
from streamhmm.readers.source import CUT_OFF, Source
from streamhmm.recording import capture
from streamhmm.recording.byte_lines import ByteLines
from streamhmm.recording.format import Control, Damaged, Opening, Run, read_in_runs, read_recording
from streamhmm.recording.wrapping import Wrapping, wrapping_of


class Payloads(NamedTuple):
    """Messages not yet parsed. A recording's have no lines, because the live records had none."""

    messages: list[Message]
    lines: list[int] | None = None
    file: str | None = None

    def parse(self, parser: Parser) -> Batch:
        return parser.messages(self.messages, self.lines, self.file)


Item = Batch | Payloads | Control


def apply(fleet: Fleet, item: Item) -> Iterator[Records]:
    if isinstance(item, Payloads):
        return fleet.feed_messages(*item)
    return fleet.feed(item) if isinstance(item, Batch) else play(fleet, [item])


def recorded_configuration(path: str, encoding: str = "utf-8") -> Configuration:
    """The one that a recording opens with."""
    with Source(path, encoding) as source:
        if source.live:
            raise InputError("the model `recorded` needs a recording in a file, not a pipe")
        opening = next(read_recording(ByteLines(source), source.name), None)
    if not isinstance(opening, Opening):
        raise InputError(f"{source.name} is empty")
    return Configuration.read(opening)


class Replay:
    """Iterate for the items of a fleet that starts with the `chosen` models.

    `given` holds the fields of `Options` that the user chose. A recording is followed if it was
    ever made with these models and those options, unless `afresh`. With no models it is always
    followed, and the given options override its own. Its routes always stay, since they say how
    its messages are read.
    """

    def __init__(
        self,
        reader: Reader,
        chosen: Configuration | None,
        given: dict[str, Any],
        topics: capture.CaptureTopics | None,
        notify: Callable[[str], object],
        afresh: bool = False,
    ) -> None:
        self.options = Options(**given)
        self._reader = reader
        self._chosen = chosen
        self._given = given
        self._topics = topics
        self._notify = notify
        self._following: bool | None = False if afresh else None
        self._opening: Opening | None = None
        self._position = 0  # the number of the last event read

    def __iter__(self) -> Generator[Item, None, None]:
        captures = bool(self._topics and self._topics.chosen)
        for source in self._reader.sources():
            yield from self.read(source, wrapping_of(self._reader, source, captures))

    def read(self, source: Source, wrapping: Wrapping | None) -> Iterator[Item]:
        """The items of the reader's current source."""
        if wrapping is None:
            yield from self._reader.rows(source)
            return
        lines = ByteLines(source)
        if wrapping is Wrapping.RECORDING:
            source.verbatim = True
            items = self._recorded(read_in_runs(lines.blocks(), source.name), source.name)
        elif wrapping is Wrapping.JSON_CAPTURE:
            items = self._captured(capture.read_json_capture(lines), lines, source)
        else:
            items = self._captured(capture.read_verbose_capture(lines), lines, source)
        for item in items:
            if not isinstance(item, Damaged):
                yield item
            elif item.cut_off:
                self._notify(f"{source.name}: line {item.line:,} was cut off, and is left out")
            else:
                yield _refusal(source, item.line, quote(item.content.strip()), item.reason)
        if lines.broken:
            yield _refusal(source, source.line, "", str(source.fault(CUT_OFF)))

    def _recorded(self, events: Iterable[Run], name: str) -> Iterator[Item | Damaged]:
        continuing = False
        for event in events:
            if isinstance(event, list):
                self._position += len(event)
                yield Payloads(event)
            elif isinstance(event, Opening):
                first, continuing = self._opening is None, self._continues(event, name)
                self._opening, self._position = event, event.position
                if self._following is None:
                    self._following = self._chosen is None or self._decide(event, name)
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
        overriding = self._given
        if self._following and self._chosen:  # The others match some setting, if not this one.
            overriding = {key: value for key, value in overriding.items() if key == "only"}
        routes = Configuration.read(saved).with_options(**overriding).routes
        if (chosen := self._chosen) and not self._following:
            routes = tuple(replace(each, models=chosen.route(each.name).models) for each in routes)
        return Configuration(routes).change(saved.at)

    def _decide(self, opening: Opening, name: str) -> bool:
        if self._matches(opening) or any(map(self._matches, self._every_setting())):
            return True
        self._notify(
            f"{name} was recorded with another model or other options, so its messages are decoded "
            "afresh, without its states: for the live records, give `recorded` as the model"
        )
        return False

    def _matches(self, saved: Opening | Change) -> bool:
        assert self._chosen is not None
        given = {key: value for key, value in self._given.items() if key != "only"}
        return all(
            route.fingerprints == self._chosen.route(route.name).fingerprints
            and all(getattr(route.options, key) == value for key, value in given.items())
            for route in Configuration.read(saved).routes
        )

    def _every_setting(self) -> Iterator[Opening | Change]:
        """Looks ahead through the files, since a model file is often edited while it is served."""
        for path in filter(os.path.isfile, self._reader.paths):
            with Source(path, self._reader.options.encoding) as source:
                if wrapping_of(self._reader, source) is Wrapping.RECORDING:
                    lines = (line for line in ByteLines(source) if b'"options"' in line)
                    events = read_recording(lines, source.name)
                    yield from (event for event in events if isinstance(event, Opening | Change))

    def _captured(
        self, captured: Iterable[capture.Captured | Damaged], lines: ByteLines, source: Source
    ) -> Iterator[Item | Damaged]:
        if self._topics is None:
            raise InputError(f"{source.name} is a capture: say what its `topics` mean")
        messages: list[Message] = []
        numbers: list[int] = []
        taken, passed_over, example, name = False, 0, "", source.name
        for each in captured:
            other: Item | Damaged | None = None
            if isinstance(each, Damaged):
                other = each
            else:
                topic = self._topics.route(each.topic)
                if topic.pattern is not None and not each.retained:
                    messages.append(topic.message(each.at, each.payload))
                    numbers.append(each.line)
                    taken = True
                elif each.retained or (other := _request(topic.verb, each)) is None:
                    passed_over, example = passed_over + 1, example or quote(each.topic)
            if messages and (other is not None or lines.drained):
                yield Payloads(messages, numbers, source.file)
                messages, numbers = [], []
            if other is not None:
                yield other
        if messages:
            yield Payloads(messages, numbers, source.file)
        if passed_over:
            what = f"{passed_over:,} messages that are retained, refused or not input"
            what += f", the first on {example!r}"
            if not taken:
                raise InputError(f"{name} holds only {what}: --topic says which topics are input")
            self._notify(f"{name}: passed over {what}")


def _request(verb: str | None, message: capture.Captured) -> Item | None:
    """None where the daemon would refuse, and for a `reload`, whose model the capture lacks."""
    try:
        event = None if verb is None else Request.parse(message.payload).event(verb, message.at)
    except BadRequest:
        return None
    return None if isinstance(event, Message) else event


def _refusal(source: Source, line: int, content: str, reason: str) -> Batch:
    return replace(Batch.refusing(line, content, reason), file=source.file)
