"""The live page's files, and what it shows of the daemon beside its history."""

import time
from collections.abc import Callable

from aiohttp import web

from streamhmm.base.times import iso_text
from streamhmm.view import STATIC

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
# A system's own table may call a module plain text, which a browser would refuse to run.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_FILES = {"/": STATIC / "index.html"} | {
    f"/static/{file.name}": file for file in STATIC.iterdir() if file.suffix in (".css", ".js")
}


class LivePage:
    """`link` says whether the broker is connected, and its address."""

    def __init__(self, name: str, link: Callable[[], tuple[bool, str]]) -> None:
        self._name, self._link = name, link

    def mount(self, app: web.Application) -> None:
        app.add_routes(web.get(route, _file) for route in _FILES)
        app.router.add_get("/api/daemon", self._describe)

    async def _describe(self, _: web.Request) -> web.Response:
        connected, broker = self._link()
        about = {"name": self._name, "connected": connected, "broker": broker}
        return web.json_response(about | {"time": iso_text(time.time())}, headers=_HEADERS)


async def _file(request: web.Request) -> web.StreamResponse:
    file = _FILES[request.path]
    return web.FileResponse(file, headers=_HEADERS | {"Content-Type": _TYPES[file.suffix]})
