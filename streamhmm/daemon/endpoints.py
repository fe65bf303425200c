"""The HTTP server: metrics, health and the live page."""

import contextlib
from collections.abc import AsyncIterator, Callable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.metrics import Metrics
from streamhmm.view.page import LivePage


@contextlib.asynccontextmanager
async def serve_http(
    address: tuple[str, int], metrics: Metrics, page: LivePage, problem: Callable[[], str | None]
) -> AsyncIterator[str]:
    """Gives the server's URL, which names the port that was chosen if 0 was asked for."""

    async def scrape(_: web.Request) -> web.Response:
        body = generate_latest(metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def health(_: web.Request) -> web.Response:
        trouble = problem()
        return web.Response(text=f"{trouble or 'ok'}\n", status=503 if trouble else 200)

    application = web.Application()
    application.add_routes([web.get("/metrics", scrape), web.get("/healthz", health)])
    page.mount(application)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *address).start()
        except OSError as error:
            raise StreamHMMError(f"cannot serve --http: {error.strerror or error}") from error
        host, port = runner.addresses[0][:2]
        yield f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
    finally:
        await runner.cleanup()
