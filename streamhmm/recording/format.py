"""The recording format: everything that the daemon's engine was told, one JSON object a line."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Annotated, Any

import msgspec

from streamhmm.base.errors import StreamHMMError
from streamhmm.engine.events import Change, Event, Message
from streamhmm.engine.events import Control as Control

#: Format 2 only added events and fields, so one reader serves both.
FORMAT = 2
_MARK = "streamhmm-recording"
_OPENS = re.compile(rb'"event"\s*:\s*"%s"' % _MARK.encode())


class RecordingError(StreamHMMError):
    """A recording cannot be read or written."""


class Opening(msgspec.Struct, frozen=True, tag=_MARK, tag_field="event", omit_defaults=True):
    """The first line of a part. The `State` of every stream, as of event `position`, follows."""

    format: int
    origin: str
    position: Annotated[int, msgspec.Meta(ge=0)]
    at: float
    model: bytes
    options: dict[str, Any]
    #: How many states follow. An export says, so that one which was cut off is known.
    streams: int | None = None


class Damaged(msgspec.Struct, frozen=True):
    """A line that cannot be read. A crash or a copy may leave the last one `cut_off`."""

    line: int
    content: bytes
    reason: str
    cut_off: bool = False


class _MessageLine(msgspec.Struct, tag="message", tag_field="event", omit_defaults=True, gc=False):
    """A message as it is written: readable text wherever the payload is UTF-8."""

    at: float
    stream: str | None = None
    payload: str | None = None
    base64: bytes | None = None
    feature: str | None = None
    weak: bool = False
    route: str | None = None
    n: int | None = None

    def message(self) -> Message:
        payload = self.base64 if self.payload is None else self.payload.encode()
        if payload is None:
            raise ValueError("a message needs `payload` or `base64`")
        return Message(self.at, self.stream, payload, self.feature, self.weak, self.route)


class _Glance(msgspec.Struct):
    """What can be read of a line whatever else it holds."""

    format: int = FORMAT
    n: int | None = None


#: Messages that follow each other, or any one other line.
Run = list[Message] | Opening | Control | Damaged
_Line = _MessageLine | Opening | Control
_decode_messages = msgspec.json.Decoder(_MessageLine).decode_lines
_encode_lines = msgspec.json.Encoder().encode_lines
_UNREADABLE = (ValueError, RecursionError)


def encode_events(events: Iterable[Opening | Event], first_number: int | None = None) -> bytes:
    """The lines of these events, numbered from `first_number` if there is one."""
    lines: list[object] = []
    for offset, event in enumerate(events):
        number = None if first_number is None else first_number + offset
        if type(event) is Message:
            text, data = _text_or_bytes(event.payload)
            source = event.feature, event.weak, event.route
            lines.append(_MessageLine(event.at, event.stream, text, data, *source, number))
            continue
        line = msgspec.to_builtins(event, builtin_types=[bytes])
        if isinstance(event, Opening | Change):
            line["model"] = msgspec.json.decode(event.model)
        lines.append(line if number is None else line | {"n": number})
    return _encode_lines(lines)


def _text_or_bytes(payload: bytes) -> tuple[str | None, bytes | None]:
    try:
        return payload.decode(), None
    except UnicodeDecodeError:
        return None, payload


def is_recording(first_line: bytes) -> bool:
    return _OPENS.search(first_line) is not None


def event_number(line: bytes) -> int | None:
    """The number of the event on a line. An opening and its states have none."""
    return msgspec.json.decode(line, type=_Glance).n


def read_recording(lines: Iterable[bytes], name: str) -> Iterator[Opening | Event | Damaged]:
    """The events of one or more parts. `lines` keep their line ends."""
    for item in read_in_runs(lines, name):
        yield from item if isinstance(item, list) else [item]


def read_in_runs(blocks: Iterable[bytes], name: str) -> Iterator[Run]:
    """The events in blocks of whole lines. Messages that follow each other come as one list."""
    opened, number = False, 0

    def line_by_line(block: bytes) -> Iterator[Opening | Event | Damaged]:
        nonlocal opened, number
        for line in block.splitlines(keepends=True):
            number += 1
            if not line.isspace() and not line.startswith(b"#"):
                yield _event_on(line, number, name, opened)
                opened = True

    for block in blocks:
        if opened and (messages := _only_messages(block)):
            yield messages
            number += block.count(b"\n")
            continue
        for kind, run in groupby(line_by_line(block), type):
            events: list[Any] = list(run)
            yield from [events] if kind is Message else events


def _only_messages(block: bytes) -> list[Message] | None:
    """The usual block, read at once."""
    try:
        return [line.message() for line in _decode_messages(block)]
    except _UNREADABLE:
        return None


def _event_on(line: bytes, number: int, name: str, opened: bool) -> Opening | Event | Damaged:
    try:
        event = _read_line(line)
    except _UNREADABLE as error:
        cut_off = not line.endswith(b"\n")
        if not opened or (is_recording(line) and not cut_off):
            raise RecordingError(_unopenable(name, number, line, error)) from None
        return Damaged(number, line, f"not an event of a recording: {error}", cut_off)
    if not opened and not isinstance(event, Opening):
        raise RecordingError(f"{name} lacks the opening line of a recording")
    return event


def _read_line(text: bytes) -> Opening | Event:
    fields = msgspec.json.decode(text, type=dict[str, Any])
    if "model" in fields:
        fields["model"] = msgspec.json.encode(fields["model"])
    line: _Line = msgspec.convert(fields, _Line)
    if isinstance(line, Opening) and not 1 <= line.format <= FORMAT:
        raise ValueError(f"unknown format {line.format}")
    return line.message() if isinstance(line, _MessageLine) else line


def _unopenable(name: str, number: int, line: bytes, error: Exception) -> str:
    """Why an opening is unreadable. A newer format may differ in everything but `format`."""
    try:
        version = msgspec.json.decode(line, type=_Glance).format
    except _UNREADABLE:
        version = FORMAT
    if version > FORMAT:
        return (
            f"{name} is a recording of format {version}, and this streamhmm reads up to "
            f"{FORMAT}: upgrade streamhmm"
        )
    return f"{name}, line {number}: not the opening line of a recording: {error}"
