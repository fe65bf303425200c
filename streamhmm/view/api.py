"""The history's addresses. A process of its own answers them, one question at a time."""

import asyncio
import contextlib
import os
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec
from aiohttp import web

from streamhmm.history import answering
from streamhmm.history.answering import Answer, Question
from streamhmm.history.queries import QUESTIONS
from streamhmm.history.spreadsheet import KINDS

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
# However many browsers ask, answers take this share of one core at most, after a first burst.
_SHARE, _BURST_SECONDS = 0.25, 2.0
_LONGEST_LINE = 16 << 20  # A bookmark names every column.


class HistoryApi:
    """`path` is None for a daemon that keeps no history."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._process: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        self._rested = 0.0

    def mount(self, app: web.Application) -> None:
        app.router.add_get(f"/api/{{name:{'|'.join(QUESTIONS)}}}", self._json)
        app.router.add_get(f"/api/{{name:{'|'.join(KINDS)}}}.csv", self._csv, allow_head=False)
        app.cleanup_ctx.append(self._lifetime)

    async def ask(self, name: str, **arguments: str) -> bytes:
        """The answer as JSON."""
        return (await self._ask(Question(name, arguments)))[1]

    async def _json(self, request: web.Request) -> web.Response:
        _, body = await self._ask(Question(request.match_info["name"], dict(request.query)))
        return web.Response(body=body, content_type="application/json", headers=_HEADERS)

    async def _csv(self, request: web.Request) -> web.StreamResponse:
        question = Question(request.match_info["name"], dict(request.query), as_csv=True)
        answer, body = await self._ask(question)
        download = {"Content-Disposition": f'attachment; filename="{question.name}.csv"'}
        response = web.StreamResponse(headers=_HEADERS | download)
        response.content_type, response.charset = "text/csv", "utf-8"
        try:
            await response.prepare(request)
            await response.write(body)
            while answer.bookmark is not None:
                question.bookmark = answer.bookmark
                answer, body = await self._ask(question)
                await response.write(body)
        except (ConnectionError, web.HTTPError):
            if request.transport is not None:
                request.transport.abort()  # Or a part of the file would pass for all of it.
        return response

    async def _ask(self, question: Question) -> tuple[Answer, bytes]:
        if self._path is None:
            raise web.HTTPNotFound(text="this daemon keeps no history: it has --history off\n")
        async with self._paced():
            try:
                process = await self._running()
                assert process.stdin is not None
                assert process.stdout is not None
                process.stdin.write(msgspec.json.encode(question) + b"\n")
                answer = msgspec.json.decode(await process.stdout.readline(), type=Answer)
                body = await process.stdout.readexactly(answer.size)
            except (OSError, EOFError, msgspec.DecodeError):
                await self._stop()
                raise web.HTTPServiceUnavailable(text="the history cannot be read\n") from None
            except asyncio.CancelledError:
                await self._stop()  # Its answer would be taken for the next one's.
                raise
        if answer.status != 200:
            refusal = web.HTTPBadRequest if answer.status == 400 else web.HTTPServiceUnavailable
            raise refusal(text=body.decode(), headers=_HEADERS)
        return answer, body

    @contextlib.asynccontextmanager
    async def _paced(self) -> AsyncIterator[None]:
        async with self._turn:
            await asyncio.sleep(self._rested - time.monotonic() - _BURST_SECONDS / _SHARE)
            began = time.monotonic()
            yield
            self._rested = max(self._rested, began) + (time.monotonic() - began) / _SHARE

    async def _running(self) -> asyncio.subprocess.Process:
        """Started by the first question, so a daemon that nobody looks at has none."""
        if self._process is None or self._process.returncode is not None:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", answering.__name__, str(self._path)),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                limit=_LONGEST_LINE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # Ctrl-C is for the daemon, which then ends this.
            )
        return self._process

    async def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def _lifetime(self, _: web.Application) -> AsyncIterator[None]:
        yield
        await self._stop()
