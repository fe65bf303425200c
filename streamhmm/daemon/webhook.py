"""Posts each alert and its end to a URL, at least once, without ever holding up decoding.

A record joins a queue in the store before its journal entry can count as confirmed, and leaves once
the server has answered 2xx. So a crash can repeat a post, but not lose one. One task posts them in
order. While the server is away or unwilling all wait, and if it objects to one record, only that.

The whole URL is a secret. Neither it nor a library's message, which may quote it, is logged.
"""

import asyncio
import contextlib
import random
import time
from typing import NoReturn

import aiohttp
import msgspec
import structlog

from streamhmm.daemon.metrics import Metrics
from streamhmm.daemon.store import Store
from streamhmm.engine import Record, Records
from streamhmm.history.observer import Observer

_MOST_WAITING = 1_000_000
_TIMEOUT_SECONDS = 15
_FIRST_DELAY, _LONGEST_DELAY = 0.25, 60.0
#: Answers that are about the record, and how long those records then wait.
_OBJECTIONS = (400, 413, 422)
_OBJECTED_SECONDS = 600.0
# Chats make links and mentions of these, and a publisher chooses its stream's name.
_INERT = str.maketrans({"<": "\u2039", ">": "\u203a", "@": "@\u200b", "]": "]\u200b"})

log = structlog.get_logger()


class Webhook(Observer):
    """`with_text` adds to each record the `text` that chats show."""

    def __init__(self, url: str, with_text: bool, store: Store, metrics: Metrics) -> None:
        self._url, self._with_text, self._store = url, with_text, store
        self._queued = asyncio.Event()
        with store.transaction() as database:
            database.execute("CREATE TABLE IF NOT EXISTS posts (body BLOB NOT NULL)")
        ((self._waiting,),) = store.rows("SELECT count(*) FROM posts")
        metrics.gauge("webhook_waiting", "Records not yet posted.", lambda: self._waiting)
        posts = metrics.counter("webhook_posts", "What became of posts.", "outcome")
        self._outcomes = {each: posts.labels(each) for each in ("done", "failed", "dropped")}
        self._dropped = 0

    def decoded(self, records: Records) -> None:
        alerts = [each for each in records.events if each["type"] in ("alert", "alert_end")]
        if not alerts:
            return
        excess = max(self._waiting + len(alerts) - _MOST_WAITING, 0)
        with self._store.transaction() as database:
            database.executemany("INSERT INTO posts VALUES (?)", zip(map(self._body, alerts)))
            oldest = "SELECT rowid FROM posts ORDER BY rowid LIMIT ?"
            database.execute(f"DELETE FROM posts WHERE rowid IN ({oldest})", (excess,))
        self._waiting += len(alerts) - excess
        self._dropped += excess
        self._queued.set()

    def tick(self) -> None:
        if self._dropped:
            log.error("the webhook's queue is full, and loses its oldest", lost=self._dropped)
            self._outcomes["dropped"].inc(self._dropped)
            self._dropped = 0

    async def run(self) -> NoReturn:
        timeout = aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS)
        async with aiohttp.ClientSession(timeout=timeout) as session:
            while True:
                await self._post_all(session, until=time.monotonic() + _OBJECTED_SECONDS)

    async def _post_all(self, session: aiohttp.ClientSession, until: float) -> None:
        """Goes through the queue once, and follows its end until that time."""
        passed, following = (
            0,
            "SELECT rowid, body FROM posts WHERE rowid > ? ORDER BY rowid LIMIT 1",
        )
        while (rows := self._store.rows(following, passed)) or time.monotonic() < until:
            if not rows:
                self._queued.clear()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._queued.wait(), until - time.monotonic())
            elif await self._deliver(session, rows[0][1]):
                with self._store.transaction() as database:
                    done = database.execute("DELETE FROM posts WHERE rowid = ?", rows[0][:1])
                self._waiting -= done.rowcount
            else:
                passed = rows[0][0]

    async def _deliver(self, session: aiohttp.ClientSession, body: bytes) -> bool:
        """Tries until the server takes it, or objects to it."""
        delay = _FIRST_DELAY
        while (answer := await self._post(session, body)) not in range(200, 300):
            self._outcomes["failed"].inc()
            if answer in _OBJECTIONS:
                log.error(
                    "the webhook objects to a record, which is kept: a chat needs --webhook-text",
                    answer=answer,
                )
                await asyncio.sleep(_FIRST_DELAY)
                return False
            log.warning("the webhook failed", answer=answer, waiting=self._waiting)
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, _LONGEST_DELAY)
        self._outcomes["done"].inc()
        return True

    async def _post(self, session: aiohttp.ClientSession, body: bytes) -> int | str:
        """The status, or the kind of error. A redirect would turn the post into a GET."""
        headers = {"Content-Type": "application/json"}
        try:
            posting = session.post(self._url, data=body, headers=headers, allow_redirects=False)
            async with posting as response:
                return response.status
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return type(error).__name__

    def _body(self, record: Record) -> bytes:
        if self._with_text:
            headline = "Alert on" if record["type"] == "alert" else "Alert ended on"
            text = f"{headline} {record['stream']}: {record['reason']}"
            record = record | {"text": text.translate(_INERT)}
        return msgspec.json.encode(record)
