"""Turns a request, or a change of model, into the journal entries that carry it out."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import structlog

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.store import Entry, Reply
from streamhmm.daemon.transport import Question
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Flush
from streamhmm.engine.fleet import Fleet
from streamhmm.engine.requests import BadRequest, Request
from streamhmm.history.observer import Observer

# Between entries the daemon can save and evict, so that flushing a million streams fits in memory.
_FLUSHES_AN_ENTRY = 250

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
        try:
            request = Request.parse(payload)
            echoed = {"stream": request.stream, "id": request.id}
            response |= {key: value for key, value in echoed.items() if value is not None}
            entries = await self._entries(verb, request)
        except BadRequest as error:
            response |= {"ok": False, "error": str(error)}
            entries = []
        log.info("request", verb=verb, **response)
        reply = Reply(reply_to, msgspec.json.encode(response))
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

    async def _entries(self, verb: str, request: Request) -> list[Entry]:
        if (event := request.event(verb, time.time())) is None:
            return await self._reload()
        if request.stream is None:
            return _flushes(self._engine.streams.names(), ended=True)
        if not self._engine.streams.is_live(str(request.stream)):
            raise BadRequest("there is no such stream")
        return [Entry([event])]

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
    now = time.time()
    return [
        Entry([Flush(now, name, ended) for name in names[start : start + _FLUSHES_AN_ENTRY]])
        for start in range(0, len(names), _FLUSHES_AN_ENTRY)
    ]


def prepare(load: Load) -> Configuration:
    """Loads the models and options and tries them out, which also gets their kernels ready."""
    configuration = load()
    missing = b'{"seq": 1, "time": 1, "obs": null}'
    for engine in configuration.engines():
        for payloads in ([missing], [b"null"] * 2000, [b"[%s]" % missing]):
            for records in engine.feed_payloads(payloads):
                records.messages()
        for records in engine.flush():
            records.messages()
    return configuration
