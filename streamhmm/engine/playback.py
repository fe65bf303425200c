"""What each event asks of the engine. The daemon and `replay` share it, so they cannot differ."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import cast

from streamhmm.base.errors import SnapshotError
from streamhmm.engine import Engine, Options, Records
from streamhmm.engine.configuration import Configuration, Saved
from streamhmm.engine.events import (
    Change,
    Event,
    Flush,
    Forget,
    Message,
    Resumed,
    SetAside,
    State,
    Tick,
)
from streamhmm.engine.fleet import Fleet
from streamhmm.model import HMM


def decoding_of(saved: Saved) -> tuple[HMM, Options]:
    if (single := Configuration.read(saved).single) is None:
        raise SnapshotError("these streams were decoded with several models")
    return single


def play(fleet: Fleet | Engine, events: Iterable[Event]) -> Iterator[Records]:
    for kind, run in groupby(events, type):
        if kind is Message:
            messages = cast("list[Message]", list(run))
            if isinstance(fleet, Fleet):
                yield from fleet.feed_messages(messages)
            else:
                yield from fleet.feed(fleet.parser.messages(messages))
            continue
        for event in run:
            match event:
                case Tick():
                    yield from fleet.tick(event.at)
                case Flush():
                    yield from fleet.flush(event.stream, event.ended)
                case Forget():
                    yield from fleet.forget(event.stream)
                case Change() if isinstance(fleet, Fleet):
                    yield from fleet.reconfigure(Configuration.read(event), event.at)
                case Change() if isinstance(fleet, Engine):
                    yield from fleet.reconfigure(*decoding_of(event))
                case State():
                    fleet.streams.restore(event.stream, event.state)
                case Resumed():
                    fleet.resume(event.at, event.patience)
                case SetAside():
                    yield from fleet.set_aside(event.stream, event.reason)
