"""What `mosquitto_sub -v` and `mosquitto_sub -F %j` print: messages with their topics."""

import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import msgspec

from streamhmm.base.times import seconds
from streamhmm.engine import MAX_PAYLOAD_BYTES
from streamhmm.engine.events import Message
from streamhmm.recording.byte_lines import ByteLines
from streamhmm.recording.format import Damaged

# A topic may hold spaces, so a payload in JSON is found by its bracket.
_TOPIC_AND_JSON = re.compile(rb'([^{\["]+?) ([{\["].*)', re.DOTALL)
# Stricter than a topic, so that no date, fraction or table is taken for a capture.
_SURELY_VERBOSE = re.compile(rb'(?=[^ ]*[A-Za-z]{2})[^\s,;"{\[#>/]*/[^\s,;"]+ (\S+$|[^"]*?[{\["])')
_JSON_TEXT = re.compile(rb'"(?:[^"\\]|\\.)*+"?')
_NO_PAYLOAD = b"(null)"


class Topic(Protocol):
    """What a topic carries: input, if a filter takes it as such, or a request, or neither."""

    @property
    def pattern(self) -> str | None: ...

    @property
    def verb(self) -> str | None: ...

    def message(self, at: float, payload: bytes) -> Message: ...


class CaptureTopics(NamedTuple):
    """What the topics of a capture mean. The daemon's own routing supplies it."""

    route: Callable[[str], Topic]
    #: Whether the user chose the input topics, and so has said that the logs are captures.
    chosen: bool = False


class Captured(NamedTuple):
    line: int
    topic: str
    payload: bytes
    at: float = math.nan
    retained: bool = False


class _JsonLine(msgspec.Struct):
    """`-F %J` embeds a payload that is JSON, where `-F %j` makes a string of it."""

    topic: str
    payloadlen: int
    tst: str | float
    payload: msgspec.Raw = msgspec.Raw(b"null")
    retain: int = 0


_decode = msgspec.json.Decoder(_JsonLine).decode


def is_json_capture(first_line: bytes) -> bool:
    try:
        _decode(first_line)
    except (ValueError, RecursionError):
        return False
    return True


def is_verbose_capture(first_line: bytes, text: str) -> bool:
    """The `text` that has arrived tells a capture from a table whose header holds a slash."""
    if not _SURELY_VERBOSE.match(first_line[:4096]):
        return False
    lines = (line.strip().encode(errors="replace") for line in text.split("\n")[:-1])
    others = (line for line in lines if line and line != first_line and not line.startswith(b"#"))
    second = next(others, first_line)
    topic = second.split()[0]
    return _depth(first_line) > 0 or (b"/" in topic and topic.upper() != topic.lower())


def payload_of(line: bytes) -> bytes:
    """A line of JSON, without the topic or the envelope that a subscriber may have put round it."""
    if line.startswith((b"{", b"[", b"#")):
        wrapped = b'"payloadlen"' in line and is_json_capture(line)
        return _from_json(0, line).payload if wrapped else line
    return _from_verbose(0, line).payload if b" " in line else line


def read_json_capture(lines: ByteLines) -> Iterator[Captured | Damaged]:
    for number, line in enumerate(lines, 1):
        try:
            if not line.isspace() and not line.startswith(b"#"):
                yield _from_json(number, line)
        except (ValueError, RecursionError) as error:
            reason = f"not a line of mosquitto_sub -F %j: {error}"
            yield Damaged(number, line, reason, cut_off=not line.endswith(b"\n"))


def read_verbose_capture(lines: ByteLines) -> Iterator[Captured | Damaged]:
    """A payload of indented JSON goes on until its brackets close."""
    opened: list[bytes] = []
    first = depth = size = 0
    for number, line in enumerate(lines, 1):
        if opened and (size > MAX_PAYLOAD_BYTES or _SURELY_VERBOSE.match(line[:4096])):
            yield _verbose_message(first, b"".join(opened))
            opened = []
        if not opened:
            if line.isspace() or line.startswith(b"#"):
                continue
            first, depth, size = number, 0, 0
        opened.append(line)
        depth, size = depth + _depth(line), size + len(line)
        if depth <= 0:
            yield _verbose_message(first, b"".join(opened))
            opened = []
    if opened:
        text = b"".join(opened)
        cut_off = not text.endswith(b"\n")
        yield Damaged(first, text, "", cut_off) if cut_off else _verbose_message(first, text)


def _verbose_message(number: int, text: bytes) -> Captured | Damaged:
    if b" " not in text:
        reason = "not a line of mosquitto_sub -v, which has a topic, a space and a payload"
        return Damaged(number, text, reason, cut_off=not text.endswith(b"\n"))
    return _from_verbose(number, text.removesuffix(b"\n"))


def _depth(line: bytes) -> int:
    if b"{" not in line and b"[" not in line and b"}" not in line and b"]" not in line:
        return 0
    bare = _JSON_TEXT.sub(b"", line) if b"\\" in line else b"".join(line.split(b'"')[::2])
    return bare.count(b"{") + bare.count(b"[") - bare.count(b"}") - bare.count(b"]")


def _from_verbose(number: int, text: bytes) -> Captured:
    found = _TOPIC_AND_JSON.match(text)
    topic, payload = found.groups() if found else text.split(b" ", 1)
    name = topic.decode(errors="replace")
    return Captured(number, name, b"" if payload == _NO_PAYLOAD else payload)


def _from_json(number: int, line: bytes) -> Captured:
    message = _decode(line)
    payload = bytes(message.payload) if message.payloadlen else b""
    if payload.startswith(b'"') and len(payload) != message.payloadlen:
        payload = msgspec.json.decode(payload, type=str).encode()
    # Mosquitto writes local time, then both a Z and the real offset.
    at = seconds(re.sub("Z(?=[+-])", "", str(message.tst)))
    at = math.nan if at is None else at
    return Captured(number, message.topic, payload, at, bool(message.retain))
