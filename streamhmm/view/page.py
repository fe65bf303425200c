"""The live page's routes. Browsers poll, so a slow one has nothing queued for it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import chain, filterfalse

import msgspec
from aiohttp import web

from streamhmm.engine import Record, Records
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.merging import parts_of
from streamhmm.history.board import MAX_STREAMS, Board, natural_order
from streamhmm.history.episodes import Episodes
from streamhmm.history.lanes import Lanes, overview
from streamhmm.history.losses import Losses
from streamhmm.history.observer import Observer
from streamhmm.view import STATIC

ROWS_A_PAGE = 50
_MAX_CLOSED_EPISODES = 2000
_RATE_SECONDS = 5
_REST = 19  # after each answer, in units of its own cost: browsers get 5% of the loop at most
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_FILES = {
    "/": "index.html",
    **{f"/static/{name}": name for name in ("style.css", "timeline.js", "streams.js", "live.js")},
}


class LivePage(Observer):
    """`link` says whether the broker is connected, and its address."""

    def __init__(
        self, configuration: Configuration, name: str, link: Callable[[], tuple[bool, str]]
    ) -> None:
        self._name = name
        self._link = link
        self._episodes = Episodes(MAX_STREAMS, _MAX_CLOSED_EPISODES)
        self._losses = Losses()
        self._observations = 0
        self._totals: deque[tuple[int, int]] = deque(maxlen=_RATE_SECONDS + 1)
        self._second = -1
        self._started = time.monotonic()
        self._turn = asyncio.Lock()
        self._rested = 0.0
        self._boards: dict[tuple[str, int], Board] = {}
        self.configured(configuration)

    def mount(self, app: web.Application) -> None:
        app.add_routes(web.get(route, _file) for route in _FILES)
        app.router.add_get("/api/view", self._answer)

    def configured(self, configuration: Configuration) -> None:
        """Models that are drawn alike share a board, which lasts while any of them does."""
        earlier, self._boards = self._boards, {}
        self._board_for: dict[bytes, Board] = {}
        for route in configuration.routes:
            for model in route.models.values():
                lanes = Lanes(model)
                if (key := (lanes.key, route.options.lag)) not in self._boards:
                    self._boards[key] = earlier.get(key) or Board(lanes, route.options.lag)
                self._board_for[model.fingerprint] = self._boards[key]

    def decoded(self, records: Records) -> None:
        now = time.monotonic()
        if int(now) != self._second:
            self._second = int(now)
            self._totals.append((self._second, self._observations))
        self._observations += records.observations
        for part in parts_of(records):
            if board := self._board_for.get(part.renderer.model.fingerprint):
                for block in part.blocks:
                    board.add(block, now)
                    for _, record in block.events:
                        if record["type"] == "alert":
                            board.favour(record["stream"], now)
        if noted := records.events:
            self._episodes.add(noted)
            self._losses.add(noted)

    def forgot(self, stream: str) -> None:
        for board in self._boards.values():
            board.forget(stream)
        self._episodes.open.pop(stream, None)

    def resumed(self, open_alerts: Iterable[Record]) -> None:
        self._episodes.add(open_alerts)

    def view(self, search: str = "", page: int = 0, stream: str | None = None) -> dict[str, object]:
        """One page of the streams whose names contain `search`, and one stream's timeline."""
        now = time.monotonic()
        alerting = self._episodes.open
        names = [*reversed(alerting), *filterfalse(alerting.__contains__, self._names())]
        wanted = search.lower()
        found = [name for name in names if wanted in name.lower()] if wanted else names
        page = max(min(page, (len(found) - 1) // ROWS_A_PAGE), 0)
        shown = found[page * ROWS_A_PAGE :][:ROWS_A_PAGE]
        if stream is None and shown:
            stream = shown[0]
        connected, broker = self._link()
        return {
            "name": self._name,
            "connected": connected,
            "broker": broker,
            "rate": self._rate(now),
            "observations": self._observations,
            **self._losses.describe(),
            "streams": len(names),
            "overflowed": any(board.overflowed for board in self._boards.values()),
            "alerts": len(alerting),
            **overview(board.lanes for board in self._boards.values()),
            "found": len(found),
            "offset": page * ROWS_A_PAGE,
            "rows": [self._row(name, now) for name in shown],
            "detail": None if stream is None else self._detail(stream, now),
        }

    def _names(self) -> list[str]:
        first, *others = (board.names() for board in self._boards.values())
        return sorted({*chain(first, *others)}, key=natural_order) if others else first

    def _board_of(self, stream: str) -> Board:
        """A stream whose model has changed is on several."""
        return max(self._boards.values(), key=lambda board: board.seen(stream))

    def _row(self, stream: str, now: float) -> dict[str, object]:
        return self._board_of(stream).row(stream, now) | {"alert": self._episodes.open.get(stream)}

    def _detail(self, stream: str, now: float) -> dict[str, object]:
        board = self._board_of(stream)
        return self._row(stream, now) | {
            "layout": board.lanes.describe(),
            "lag": board.lag,
            "timeline": board.timeline(stream, now),
            "episodes": [each for each in self._episodes if each.stream == stream],
        }

    def _rate(self, now: float) -> float:
        since = int(now) - _RATE_SECONDS
        before = next((total for at, total in self._totals if at >= since), self._observations)
        return (self._observations - before) / max(now - max(since, self._started), 1)

    async def _answer(self, request: web.Request) -> web.Response:
        query = request.query
        page = query.get("page", "0")
        if not (page.isdecimal() and len(page) < 10):
            raise web.HTTPBadRequest(text="page must be a whole number")
        async with self._turn:
            await asyncio.sleep(self._rested - time.monotonic())
            before = time.thread_time()
            view = self.view(query.get("search", ""), int(page), query.get("stream"))
            body = msgspec.json.encode(view)
            self._rested = time.monotonic() + _REST * (time.thread_time() - before)
        return web.Response(body=body, content_type="application/json", headers=_HEADERS)


async def _file(request: web.Request) -> web.StreamResponse:
    return web.FileResponse(STATIC / _FILES[request.path], headers=_HEADERS)
