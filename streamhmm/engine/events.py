"""Everything that can happen to an engine. Journals and recordings are lists of these."""

from typing import Any

import msgspec


class Message(msgspec.Struct, frozen=True, tag="message", tag_field="event", gc=False):
    """A payload, with the stream that its topic named. `at` is in seconds since 1970."""

    at: float
    stream: str | None
    payload: bytes
    #: The feature that the topic named. The payload is then one reading of it.
    feature: str | None = None
    #: Whether `stream` gives way to a stream that the payload names.
    weak: bool = False
    #: Which of several routes it came by. One engine ignores it.
    route: str | None = None


class Flush(msgspec.Struct, frozen=True, tag="flush", tag_field="event"):
    """The end of one stream's sequence, or of all. A `final` one also drops the evidence."""

    at: float
    stream: str | None
    ended: bool = True
    final: bool = False


class Forget(msgspec.Struct, frozen=True, tag="forget", tag_field="event"):
    at: float
    stream: str


class Change(msgspec.Struct, frozen=True, tag="change", tag_field="event"):
    """A new model, as a JSON model file, or new options."""

    at: float
    model: bytes
    options: dict[str, Any]


class State(msgspec.Struct, frozen=True, tag="state", tag_field="event"):
    """One stream, as the engine exports it."""

    at: float
    stream: str
    state: bytes


class Tick(msgspec.Struct, frozen=True, tag="tick", tag_field="event"):
    """The clock reads `at`, and all that arrived before has been told."""

    at: float


class Resumed(msgspec.Struct, frozen=True, tag="resumed", tag_field="event"):
    """After a break in the connection, old messages may yet come for `patience` seconds."""

    at: float
    patience: float


class SetAside(msgspec.Struct, frozen=True, tag="set-aside", tag_field="event"):
    """Stands for a message that cannot be decoded safely. It gives an error, and nothing else."""

    at: float
    stream: str | None
    reason: str


class Reset(msgspec.Struct, frozen=True, tag="reset", tag_field="event"):
    """What a stream watches was changed, so its evidence no longer counts."""

    at: float
    stream: str


class Acknowledge(msgspec.Struct, frozen=True, tag="acknowledge", tag_field="event"):
    """Someone has seen the stream's alert `id`."""

    at: float
    stream: str
    id: str
    note: str = ""


#: Every event but a message.
Control = Flush | Forget | Change | State | Tick | Resumed | SetAside | Reset | Acknowledge
Event = Message | Control
