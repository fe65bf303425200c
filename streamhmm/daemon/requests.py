"""Turns a request, or a change of model, into the journal entries that carry it out."""

import asyncio
import time
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import msgspec
import structlog

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.store import Entry, Reply
from streamhmm.daemon.transport import Question
from streamhmm.engine import Record
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Event, Flush
from streamhmm.engine.fleet import Fleet
from streamhmm.engine.requests import BadRequest, Request
from streamhmm.history.observer import Observer

# Between entries the daemon can save and evict, so that flushing a million streams fits in memory.
_FLUSHES_AN_ENTRY = 250
_NO_SUCH_STREAM = "there is no such stream"

Load = Callable[[], Configuration]

log = structlog.get_logger()


class Requests:
    """Taking all but the last of a request's entries again, after a crash, does no harm."""

    def __init__(self, load: Load, engine: Fleet, observers: Sequence[Observer]) -> None:
        self._load = load
        self._engine = engine
        self._observers = observers

    async def answer(self, question: Question) -> list[Entry]:
        verb, payload, reply_to = question
        response: dict[str, Any] = {"ok": True}
        status: Record = {}
        try:
            request = Request.parse(payload)
            echoed = {"stream": request.stream, "id": request.id}
            response |= {key: value for key, value in echoed.items() if value is not None}
            event = request.event(verb, time.time())
            if verb == "status":
                status, entries = self._status(str(request.stream)), []
            else:
                entries = await self._reload() if event is None else self._entries(event)
        except BadRequest as error:
            response |= {"ok": False, "error": str(error)}
            entries = []
        log.info("request", verb=verb, **response)
        reply = Reply(reply_to, msgspec.json.encode(response | status))
        return [*entries[:-1], Entry(entries[-1].events if entries else [], reply=reply)]

    async def reload(self) -> list[Entry]:
        """For SIGHUP, where a refusal can only be logged."""
        try:
            return await self._reload()
        except BadRequest:
            return []

    def change(self, configuration: Configuration) -> list[Entry]:
        if configuration == self._engine.configuration:
            return []
        interrupted = self._engine.interrupted_by(configuration)
        log.info("the model or options changed", new_epochs=len(interrupted))
        return [*_flushes(interrupted, ended=False), Entry([configuration.change(time.time())])]

    def _entries(self, event: Event) -> list[Entry]:
        streams = self._engine.streams
        if (stream := getattr(event, "stream", None)) is None:
            return _flushes(streams.names(), ended=True)
        if not streams.is_live(name := streams.spelling(stream)):
            raise BadRequest(_NO_SUCH_STREAM)
        return [Entry([msgspec.structs.replace(event, stream=name)])]

    def _status(self, stream: str) -> Record:
        if (status := self._engine.status(stream)) is None:
            raise BadRequest(_NO_SUCH_STREAM)
        return status

    async def _reload(self) -> list[Entry]:
        try:
            # In a thread, so that the connection stays alive while new kernels compile.
            configuration = await asyncio.to_thread(prepare, self._load)
        except (StreamHMMError, OSError) as error:
            for observer in self._observers:
                observer.reloaded(done=False)
            log.error("the reload was refused, and the old model stays", reason=str(error))
            raise BadRequest(str(error)) from error
        for observer in self._observers:
            observer.reloaded(done=True)
        log.info("reloaded")
        return self.change(configuration)


def _flushes(names: list[str], ended: bool) -> list[Entry]:
    """Evidence outlasts a sequence that has `ended`, but not one that a new model interrupts."""
    now = time.time()
    flushes = (Flush(now, name, ended, final=not ended) for name in names)
    return [
        Entry(list(islice(flushes, _FLUSHES_AN_ENTRY)))
        for _ in range(0, len(names), _FLUSHES_AN_ENTRY)
    ]


def prepare(load: Load) -> Configuration:
    """Loads the models and options and tries them out, which also gets their kernels ready."""
    configuration = load()
    missing = b'{"seq": 1, "time": 1, "obs": null}'
    for engine in configuration.engines():
        # A pool turns to its kernels for small batches only at the second one.
        for payloads in ([missing], [b"null"], [b"null"] * 2000, [b"[%s]" % missing, b"[null]"]):
            for records in engine.feed_payloads(payloads):
                records.messages()
        for records in engine.flush():
            records.messages()
    return configuration
