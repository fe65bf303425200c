"""What each event asks of the engine. The daemon and `replay` share it, so they cannot differ."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import cast

from streamhmm.engine import Records
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import (
    Acknowledge,
    Change,
    Event,
    Flush,
    Forget,
    Message,
    Reset,
    Resumed,
    SetAside,
    State,
    Tick,
)
from streamhmm.engine.fleet import Fleet


def play(fleet: Fleet, events: Iterable[Event]) -> Iterator[Records]:
    for kind, run in groupby(events, type):
        if kind is Message:
            yield from fleet.feed_messages(cast("list[Message]", list(run)))
            continue
        for event in run:
            match event:
                case Tick():
                    yield from fleet.tick(event.at)
                case Flush():
                    yield from fleet.flush(event.stream, event.ended, event.final)
                case Forget():
                    yield from fleet.forget(event.stream)
                case Reset():
                    yield from fleet.reset(event.stream)
                case Acknowledge():
                    yield from fleet.acknowledge(event.stream, event.id, event.note, event.at)
                case Change():
                    yield from fleet.reconfigure(Configuration.read(event), event.at)
                case State():
                    fleet.streams.restore(event.stream, event.state)
                case Resumed():
                    fleet.resume(event.at, event.patience)
                case SetAside():
                    yield from fleet.set_aside(event.stream, event.reason)
