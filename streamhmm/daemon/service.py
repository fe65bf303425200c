"""Starts the daemon's parts, runs them until a signal or a failure, and takes them down."""

import asyncio
import contextlib
import gc
import signal
import threading
from collections.abc import Callable, Coroutine
from typing import NoReturn

import structlog

from streamhmm.daemon.commit_loop import CommitLoop
from streamhmm.daemon.eviction import Eviction
from streamhmm.daemon.health import Health
from streamhmm.daemon.history import JournalledHistory
from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.metrics import Metrics
from streamhmm.daemon.monitor import Monitor
from streamhmm.daemon.probation import Probation
from streamhmm.daemon.quarantine import FILE_NAME, count_set_aside, set_aside_killers
from streamhmm.daemon.requests import Requests, prepare
from streamhmm.daemon.settings import Settings
from streamhmm.daemon.store import Store
from streamhmm.daemon.transport import Transport
from streamhmm.engine.configuration import Configuration
from streamhmm.history.observer import Observer
from streamhmm.recording.recorder import Recorder

Connect = Callable[[JournalledEngine, Metrics], Transport]

log = structlog.get_logger()


def serve(settings: Settings, connect: Connect) -> None:
    """Takes over the process until SIGTERM or SIGINT. SIGHUP reloads."""
    # Held back until there is something to reload. The files may change once they have been read.
    hung_up = threading.Event()
    signal.signal(signal.SIGHUP, lambda *_: hung_up.set())
    configuration = prepare(settings.load)
    with contextlib.ExitStack() as resources:
        store = resources.enter_context(Store(settings.state))
        headline = "created a new store" if store.is_new else "opened the store"
        log.info(headline, path=str(store.path))
        set_aside_killers(store)
        recorder = None
        if settings.record is not None:
            recorder = Recorder(
                settings.record, store.id, settings.record_bytes, settings.record_keep
            )
            resources.callback(recorder.close)
        history = None
        if settings.history is not None:
            history = resources.enter_context(JournalledHistory(store, settings.history))
        journal = JournalledEngine(store, configuration, recorder, history)
        asyncio.run(_run(settings, connect, journal, configuration, hung_up))
    log.info("stopped")


async def _run(
    settings: Settings,
    connect: Connect,
    journal: JournalledEngine,
    configuration: Configuration,
    hung_up: threading.Event,
) -> None:
    metrics, streams = Metrics(), journal.engine.streams
    probation = Probation(journal, settings.model_check)
    peer, _, sink = transport = connect(journal, metrics)
    metrics.gauge("online", "1 while connected and subscribed.", lambda: peer.online)
    metrics.gauge("streams", "Streams known.", lambda: streams.count)
    metrics.gauge("streams_in_memory", "Streams in memory.", lambda: len(streams))
    metrics.gauge("unconfirmed_messages", "Output not confirmed.", lambda: len(sink))
    metrics.gauge("store_bytes", "The size of the store.", lambda: journal.store.size)
    history = journal.history
    metrics.gauge("history_bytes", "The history's size.", lambda: history.size if history else 0)
    set_aside = count_set_aside(settings.state)
    metrics.gauge("set_aside_events", "Input kept in set-aside.jsonl.").set(set_aside)
    if set_aside:
        log.warning("input is set aside", count=set_aside, file=str(settings.state / FILE_NAME))
    health = Health(peer, streams, probation, settings.silence_seconds)
    observers: list[Observer] = [Monitor(metrics), health]
    requests = Requests(settings.load, journal.engine, observers)
    eviction = Eviction(streams, settings.memory_bytes, settings.idle_seconds)
    commits = CommitLoop(journal, transport, requests, eviction, probation, observers)
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, commits.stop)
    loop.add_signal_handler(signal.SIGINT, commits.stop)
    loop.add_signal_handler(signal.SIGHUP, commits.reload)
    if hung_up.is_set():
        commits.reload()
    async with contextlib.AsyncExitStack() as resources:
        jobs: list[Callable[[], Coroutine[None, None, None]]] = [peer.run, lambda: _tick(commits)]
        # These are imported only here, since aiohttp adds a fifth of a second to a restart.
        if settings.webhook is not None:
            from streamhmm.daemon.webhook import Webhook

            webhook = Webhook(settings.webhook, settings.webhook_text, journal.store, metrics)
            observers.append(webhook)
            jobs.append(webhook.run)
        if settings.http is not None:
            from streamhmm.daemon.endpoints import serve_http
            from streamhmm.view.api import HistoryApi
            from streamhmm.view.page import LivePage

            page = LivePage(peer.name, lambda: (peer.online, peer.address))
            views = page.mount, HistoryApi(history.path if history else None).mount
            server = serve_http(settings.http, settings.http_hosts, metrics, views, health.problem)
            log.info("serving HTTP", url=await resources.enter_async_context(server))
        gc.freeze()  # Or each full collection would pause decoding to walk Numba's objects.
        gc.set_threshold(50_000)  # paho leaves a cycle for each message, which must not pile up.
        working = asyncio.create_task(commits.run(configuration))
        tasks = [working, *(asyncio.create_task(job()) for job in jobs)]
        try:
            for finished in asyncio.as_completed(tasks):
                await finished
                if working.done():
                    return working.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _tick(commits: CommitLoop) -> NoReturn:
    while True:
        await asyncio.sleep(1)
        commits.tick()
