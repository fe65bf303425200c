"""What each event asks of the engine. The daemon and `replay` share it, so they cannot differ."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, Protocol, cast

import msgspec

from streamhmm.base.errors import SnapshotError
from streamhmm.engine import Engine, Options, Records
from streamhmm.engine.events import Change, Event, Flush, Forget, Message, State
from streamhmm.model import HMM


class Decoding(Protocol):
    @property
    def model(self) -> bytes: ...

    @property
    def options(self) -> dict[str, Any]: ...


def decoding_of(saved: Decoding) -> tuple[HMM, Options]:
    try:
        return HMM.from_bytes(saved.model), msgspec.convert(saved.options, Options)
    except msgspec.ValidationError as error:
        raise SnapshotError(f"the saved options cannot be read: {error}") from None


def play(engine: Engine, events: Iterable[Event]) -> Iterator[Records]:
    for kind, run in groupby(events, type):
        if kind is Message:
            messages = cast("list[Message]", list(run))
            payloads = [message.payload for message in messages]
            yield from engine.feed_payloads(payloads, [message.stream for message in messages])
            continue
        for event in run:
            if isinstance(event, Flush):
                yield from engine.flush(event.stream, event.ended)
            elif isinstance(event, Forget):
                yield from engine.forget(event.stream)
            elif isinstance(event, Change):
                yield from engine.reconfigure(*decoding_of(event))
            elif isinstance(event, State):
                engine.streams.restore(event.stream, event.state)
