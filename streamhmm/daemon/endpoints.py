"""The HTTP server: metrics, health and the live page."""

import contextlib
import ipaddress
import logging
from collections.abc import AsyncIterator, Callable, Sequence

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from yarl import URL

from streamhmm.daemon.listener import accepting, listening
from streamhmm.daemon.metrics import Metrics

# aiohttp would log a traceback for each malformed request, which its client is told of anyway.
_server_log = logging.getLogger(__name__)
_server_log.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)


@contextlib.asynccontextmanager
async def serve_http(
    address: tuple[str, int],
    hosts: Sequence[str],
    metrics: Metrics,
    views: Sequence[Callable[[web.Application], None]],
    problem: Callable[[], str | None],
) -> AsyncIterator[str]:
    """Gives the server's URL, which names the port that was chosen if 0 was asked for."""

    async def scrape(_: web.Request) -> web.Response:
        body = generate_latest(metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def health(_: web.Request) -> web.Response:
        trouble = problem()
        return web.Response(text=f"{trouble or 'ok'}\n", status=503 if trouble else 200)

    with listening(*address) as sockets:
        host, port = sockets[0].getsockname()[:2]
        guards = [_only_for([address[0], *hosts])] if _is_loopback(host) else []
        application = web.Application(middlewares=guards)
        application.add_routes([web.get("/metrics", scrape), web.get("/healthz", health)])
        for mount in views:
            mount(application)
        runner = web.AppRunner(
            application, access_log=None, logger=_server_log, shutdown_timeout=0.5
        )
        await runner.setup()
        assert runner.server is not None
        try:
            async with accepting(sockets, runner.server):
                yield f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
        finally:
            await runner.cleanup()


def _only_for(hosts: Sequence[str]) -> Middleware:
    """Any web site can point its own name at 127.0.0.1, and then read from there in a browser."""
    allowed = {"localhost", *map(_name_in, hosts)} - {""}

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        name = _name_in(request.headers.get("Host", "localhost"))
        if name in allowed or _is_loopback(name):
            return await handler(request)
        raise web.HTTPForbidden(
            text="this server answers only to localhost: name a proxy's host with --http-host\n"
        )

    return guard


def _name_in(host: str) -> str:
    try:
        return (URL(host if "://" in host else f"//{host}").host or "").removesuffix(".")
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
