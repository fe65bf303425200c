"""Starts the daemon's parts, runs them until a signal or a failure, and takes them down."""

import asyncio
import contextlib
import gc
import signal
from typing import NoReturn

import structlog

from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.metrics import Metrics
from streamhmm.daemon.requests import prepare
from streamhmm.daemon.settings import Settings
from streamhmm.daemon.store import Store
from streamhmm.daemon.worker import Worker
from streamhmm.engine import Options
from streamhmm.model import HMM
from streamhmm.recording.recorder import Recorder

log = structlog.get_logger()


def serve(settings: Settings) -> None:
    """Takes over the process until SIGTERM or SIGINT. SIGHUP reloads."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Until there is something to reload.
    model, options = prepare(settings)
    with contextlib.ExitStack() as resources:
        store = resources.enter_context(Store(settings.state))
        log.info(
            "created a new store" if store.is_new else "opened the store", path=str(store.path)
        )
        recorder = None
        if settings.record is not None:
            recorder = Recorder(
                settings.record,
                store.identity.client_id,
                settings.record_bytes,
                settings.record_keep,
            )
            resources.callback(recorder.close)
        asyncio.run(
            _run(settings, JournalledEngine(store, model, options, recorder), model, options)
        )
    log.info("stopped")


async def _run(settings: Settings, ledger: JournalledEngine, model: HMM, options: Options) -> None:
    metrics = Metrics()
    worker = Worker(settings, ledger, metrics)
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, worker.stop)
    loop.add_signal_handler(signal.SIGINT, worker.stop)
    loop.add_signal_handler(signal.SIGHUP, worker.reload)
    async with contextlib.AsyncExitStack() as resources:
        if settings.http is not None:
            # Imported only here, since aiohttp adds a fifth of a second to a restart.
            from streamhmm.daemon.endpoints import serve_http
            from streamhmm.view import LivePage

            def link() -> tuple[bool, str]:
                return worker.session.online, settings.connection.broker

            worker.page = LivePage(model, options.lag, settings.topics.name, link)
            server = serve_http(settings.http, metrics, worker.page, worker.session.problem)
            log.info("serving HTTP", url=await resources.enter_async_context(server))
        gc.freeze()  # Or each full collection would pause decoding to walk Numba's objects.
        working = asyncio.create_task(worker.run(model, options))
        tasks = [working, *map(asyncio.create_task, (worker.session.run(), _tick(worker)))]
        try:
            for finished in asyncio.as_completed(tasks):
                await finished
                if working.done():
                    return working.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _tick(worker: Worker) -> NoReturn:
    while True:
        await asyncio.sleep(1)
        worker.tick()
