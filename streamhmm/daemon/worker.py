"""Takes each batch through the journal and the engine to the broker, in the order that is safe."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import structlog

from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.metrics import Metrics
from streamhmm.daemon.monitor import Monitor
from streamhmm.daemon.mqtt.inbox import Delivery, Inbox
from streamhmm.daemon.mqtt.link import Link
from streamhmm.daemon.mqtt.outbox import Outbox
from streamhmm.daemon.mqtt.results import Results
from streamhmm.daemon.mqtt.session import Session
from streamhmm.daemon.requests import Requests, Step
from streamhmm.daemon.settings import Settings
from streamhmm.daemon.store import Entry
from streamhmm.engine import Options, Records
from streamhmm.engine.events import Change, Forget, Message
from streamhmm.model import HMM

if TYPE_CHECKING:
    from streamhmm.view import LivePage

# On a stop, how long to go on with what has arrived, and how long to wait for the broker in all.
_DRAIN_SECONDS, _STOP_SECONDS = 5.0, 10.0

log = structlog.get_logger()


class _OutOfTime(Exception):
    """The daemon is stopping, and the broker is away or too slow to wait for."""


class Worker:
    def __init__(self, settings: Settings, ledger: JournalledEngine, metrics: Metrics) -> None:
        self.page: LivePage | None = None
        self._settings = settings
        self._ledger = ledger
        self._metrics = metrics
        self._changed = asyncio.Event()
        self._inbox = Inbox()
        self._outbox = Outbox(metrics, settings.max_packet_bytes)
        self.session = Session(
            settings, ledger, self._inbox, self._outbox, metrics, self._changed.set
        )
        self._requests = Requests(settings, ledger.engine, metrics)
        self._results = Results(settings)
        self._watch = Monitor(settings, metrics)
        self._reload_wanted = False
        self._stop_time: float | None = None
        self._idle_mark = (time.monotonic(), ledger.engine.streams.clock)

        streams = ledger.engine.streams
        metrics.gauge("online", "1 while connected and subscribed.", lambda: self.session.online)
        metrics.gauge("streams", "Streams known.", lambda: streams.count)
        metrics.gauge("streams_in_memory", "Streams in memory.", lambda: len(streams))
        metrics.gauge("waiting_messages", "Input not yet committed.", lambda: len(self._inbox))
        metrics.gauge("unconfirmed_messages", "Output not confirmed.", lambda: len(self._outbox))
        metrics.gauge("store_bytes", "The size of the store.", lambda: ledger.store.size)

    def reload(self) -> None:
        self._reload_wanted = True
        self._changed.set()

    def stop(self) -> None:
        self._stop_time = self._stop_time or time.monotonic()
        self.session.listening = False
        self._changed.set()

    def tick(self) -> None:
        """Once a second. Notes late confirmations, so that a crash repeats few results."""
        self.session.tick()
        self._watch.tick(self.session.online)
        self._outbox.ask_for_proof()
        if self._outbox.confirmed_entry > self._ledger.confirmed:
            self._append(Step())
        self._changed.set()

    async def run(self, model: HMM, options: Options) -> None:
        """Returns after a `stop`."""
        try:
            await self._recover()
            await self._follow(self._requests.change(model, options))
            while self._stop_time is None or (self._inbox and self._stopping_for < _DRAIN_SECONDS):
                await self._work()
            await self._checkpoint()
            if self.session.link is not None:
                self._outbox.put([(self._settings.topics.status, b"offline", 1, True)])
                await self._until(lambda: self._outbox.settled)
                self.session.leave()
        except _OutOfTime:
            log.warning("the broker has not confirmed everything: the next start sends it again")

    async def _work(self) -> None:
        link = self.session.link
        if self._reload_wanted:
            self._reload_wanted = False
            await self._follow(await self._requests.reload())
        elif self._inbox and (link is not None or self._stop_time):
            await self._until(lambda: self._outbox.has_room)
            if self._inbox and link is self.session.link:
                await self._take(self._inbox.take(), link)
            if self._inbox:
                await asyncio.sleep(0)  # Lets the link read, and the web server answer.
        elif self._inbox.overflowed and link is not None:
            await self._until(lambda: self._outbox.settled)
            if link is self.session.link:
                log.warning("the broker sent more than fits in memory: reconnecting for the rest")
                self.session.leave()
                await self._until(lambda: link is not self.session.link)
        else:
            self._changed.clear()
            await self._changed.wait()
            if self._inbox:
                return
        await self._tidy()

    async def _take(self, deliveries: list[Delivery], link: Link | None) -> None:
        sifted = self._ledger.receipts.sift(deliveries)
        packet_ids = [delivery.packet_id for delivery in deliveries if delivery.packet_id]
        # The broker marks a message as retained only when it replays an old one.
        live = [delivery for delivery in sifted.fresh if not delivery.retained]
        if live and live[0].route.verb is not None:
            steps = await self._requests.answer(live[0].route.verb, live[0].payload)
            await self._follow(steps[:-1])
            last = steps[-1]
        else:
            now = time.time()
            last = Step([Message(now, d.route.stream, d.payload) for d in live if d.route.pattern])
        await self._commit(last, sifted.receipts, link, packet_ids)
        self._watch.arrived(deliveries, sifted)

    async def _follow(self, steps: list[Step]) -> None:
        for step in steps:
            await self._until(lambda: self._outbox.has_room)
            await self._commit(step)
            await asyncio.sleep(0)
            await self._tidy()

    def _append(self, step: Step, receipts: Sequence[int] = ()) -> Entry:
        entry = Entry(step.events, list(receipts), step.reply, self._outbox.confirmed_entry)
        self._ledger.append(entry)
        return entry

    async def _commit(
        self,
        step: Step,
        receipts: Sequence[int] = (),
        link: Link | None = None,
        packet_ids: Sequence[int] = (),
    ) -> None:
        started = time.perf_counter()
        entry = self._append(step, receipts)
        number = self._ledger.entries
        outputs = self._ledger.apply(entry)
        if (first := next(outputs, None)) is not None:
            self._outbox.put(self._results.of(first))
            # The entry already survives a crash, so a running posterior need not wait for the disk.
            self._outbox.send(only_qos_0=True)
        self._ledger.store.sync()
        self._outbox.acknowledge(link, packet_ids)
        self._outbox.send()
        if first is not None:
            self._show(first)
        self._metrics.commit_seconds.observe(time.perf_counter() - started)
        await self._publish(entry, number, outputs)

    async def _publish(self, entry: Entry, number: int, outputs: Iterator[Records]) -> None:
        for records in outputs:
            await self._until(lambda: self._outbox.has_room)
            self._outbox.put(self._results.of(records))
            self._outbox.send()
            self._show(records)
            await asyncio.sleep(0)
        last = entry.events[-1] if entry.events else None
        if isinstance(last, Forget):
            self._outbox.put(self._results.forget(last.stream))
            if self.page is not None:
                self.page.forget(last.stream)
        if isinstance(last, Change):
            self._show_change()
        if entry.reply is not None:
            self._outbox.put([(*entry.reply, 1, False)])
        self._outbox.end_entry(number)
        if entry.reply is not None:
            self._outbox.send()

    def _show(self, records: Records) -> None:
        self._watch.decoded(records)
        if self.page is not None:
            self.page.observe(records)

    def _show_change(self) -> None:
        if self.page is not None:
            self.page.change(self._ledger.engine.model, self._ledger.engine.options.lag)

    async def _recover(self) -> None:
        ledger = self._ledger
        unconfirmed = ledger.replay_confirmed()
        self._show_change()
        if self.page is not None:
            self.page.restore_alerts(ledger.open_alerts().values())
        for number, entry in unconfirmed:
            await self._publish(entry, number, ledger.apply(entry))
        ledger.continue_recording()
        if events := sum(len(entry.events) for _, entry in unconfirmed):
            log.info("recovered: results that were not confirmed go out again", inputs=events)

    async def _tidy(self) -> None:
        """Saves the streams when that is due, and lets the idle and the surplus leave memory."""
        streams = self._ledger.engine.streams
        room = max(self._settings.memory_bytes // streams.bytes_per_stream, 1)
        marked, clock = self._idle_mark
        idle = time.monotonic() - marked > self._settings.idle_seconds
        if not (idle or len(streams) > room or self._ledger.checkpoint_due):
            return
        await self._checkpoint()
        if idle:
            self._idle_mark = (time.monotonic(), streams.clock)
            for name in streams.idle(since=clock):
                streams.evict(name)
        if len(streams) > room:
            for name in streams.oldest(keep=room * 3 // 4):
                streams.evict(name)

    async def _checkpoint(self) -> None:
        if self._ledger.entries:
            await self._until(lambda: not self._outbox)
            self._ledger.checkpoint()
            self._outbox.journal_emptied()

    @property
    def _stopping_for(self) -> float:
        return 0.0 if self._stop_time is None else time.monotonic() - self._stop_time

    async def _until(self, condition: Callable[[], bool]) -> None:
        """Waits for the broker."""
        while not condition():
            if self._stop_time and (not self.session.link or self._stopping_for > _STOP_SECONDS):
                raise _OutOfTime
            self._changed.clear()
            self._outbox.send()
            self._outbox.ask_for_proof()
            await self._changed.wait()
