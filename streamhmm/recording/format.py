"""The recording format: everything that the daemon's engine was told, one JSON object a line."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any

import msgspec

from streamhmm.base.errors import StreamHMMError
from streamhmm.engine.events import Change, Event, Flush, Forget, Message, State

FORMAT = 1
_MARK = "streamhmm-recording"
_OPENS = re.compile(rb'"event"\s*:\s*"%s"' % _MARK.encode())


class RecordingError(StreamHMMError):
    """A recording cannot be read or written."""


class Opening(msgspec.Struct, frozen=True, tag=_MARK, tag_field="event"):
    """The first line of a part. The `State` of every stream, as of event `position`, follows."""

    format: int
    origin: str
    position: int
    at: float
    model: bytes
    options: dict[str, Any]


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
    n: int | None = None


class _ChangeLine(msgspec.Struct, tag="change", tag_field="event"):
    at: float
    model: dict[str, Any]
    options: dict[str, Any]


class _OpeningLine(msgspec.Struct, tag=_MARK, tag_field="event"):
    format: int
    origin: str
    position: Annotated[int, msgspec.Meta(ge=0)]
    at: float
    model: dict[str, Any]
    options: dict[str, Any]


class _Glance(msgspec.Struct):
    """What can be read of a line whatever else it holds."""

    format: int = FORMAT
    n: int | None = None


#: Messages that follow each other, or any one other line.
Run = list[Message] | Opening | Flush | Forget | Change | State | Damaged
_Line = _MessageLine | Flush | Forget | _ChangeLine | State | _OpeningLine
_decode: Callable[[bytes], _Line] = msgspec.json.Decoder(_Line).decode
_decode_messages = msgspec.json.Decoder(_MessageLine).decode_lines
_encode_lines = msgspec.json.Encoder().encode_lines
_UNREADABLE = (ValueError, RecursionError)


def encode_events(events: Iterable[Opening | Event], first_number: int | None = None) -> bytes:
    """The lines of these events, numbered from `first_number` if there is one."""
    lines: list[object] = []
    for offset, event in enumerate(events):
        number = None if first_number is None else first_number + offset
        if type(event) is Message:
            try:
                text = event.payload.decode()
            except UnicodeDecodeError:
                lines.append(_MessageLine(event.at, event.stream, None, event.payload, number))
            else:
                lines.append(_MessageLine(event.at, event.stream, text, None, number))
            continue
        line = msgspec.to_builtins(event, builtin_types=[bytes])
        if isinstance(event, Opening | Change):
            line["model"] = msgspec.json.decode(event.model)
        lines.append(line if number is None else line | {"n": number})
    return _encode_lines(lines)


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
    for block in blocks:
        if opened and (messages := _only_messages(block)):
            yield messages
            number += block.count(b"\n")
            continue
        messages = []
        for line in block.splitlines(keepends=True):
            number += 1
            event = _event_on(line, number, name, opened)
            opened |= event is not None
            if isinstance(event, Message):
                messages.append(event)
            elif event is not None:
                if messages:
                    yield messages
                    messages = []
                yield event
        if messages:
            yield messages


def _only_messages(block: bytes) -> list[Message] | None:
    """The usual block, read at once."""
    try:
        lines = _decode_messages(block)
    except _UNREADABLE:
        return None
    messages = [
        Message(line.at, line.stream, line.payload.encode())
        for line in lines
        if line.payload is not None
    ]
    return messages if len(messages) == len(lines) else None


def _event_on(
    line: bytes, number: int, name: str, opened: bool
) -> Opening | Event | Damaged | None:
    if line.isspace() or line.startswith(b"#"):
        return None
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
    line = _decode(text)
    if isinstance(line, _MessageLine):
        if line.payload is not None:
            return Message(line.at, line.stream, line.payload.encode())
        if line.base64 is None:
            raise ValueError("a message needs `payload` or `base64`")
        return Message(line.at, line.stream, line.base64)
    if isinstance(line, _ChangeLine):
        return Change(line.at, msgspec.json.encode(line.model), line.options)
    if isinstance(line, _OpeningLine):
        if line.format != FORMAT:
            raise ValueError(f"unknown format {line.format}")
        model = msgspec.json.encode(line.model)
        return Opening(line.format, line.origin, line.position, line.at, model, line.options)
    return line


def _unopenable(name: str, number: int, line: bytes, error: Exception) -> str:
    """Why an opening is unreadable. A newer format may differ in everything but `format`."""
    try:
        version = msgspec.json.decode(line, type=_Glance).format
    except _UNREADABLE:
        version = FORMAT
    if version > FORMAT:
        return (
            f"{name} is a recording of format {version}, and this streamhmm reads format "
            f"{FORMAT}: upgrade streamhmm"
        )
    return f"{name}, line {number}: not the opening line of a recording: {error}"
