"""Takes each batch through the journal and the engine to the transport, in the order that is safe.

The rules
---------
1. Input is in the journal before the engine sees it.
2. Input is acknowledged only once the journal is on the disk. Until then the other side keeps it.
3. Results wait for the disk too, except those that the sink sends `before_sync`.
4. The journal is emptied only once the other side has confirmed every result, since they cannot be
   made again afterwards.
5. A stream leaves memory only straight after a checkpoint, and observers only look on.
6. The time is input like any other: `clock` says when it is committed.

Theory of operation
-------------------
One task runs the loop, so entries are applied in the order in which they were written. A commit is

    take -> append -> decode -> sync -> acknowledge -> send

and a crash can fall anywhere in it:

- Before `append` nothing has happened, and the input comes again.
- From `append` until the acknowledgement arrives, it comes again too. The next start has replayed
  the entry, and the source drops the repeat by the receipt in it.
- Later, results may be missing. Each entry notes how many earlier ones were confirmed, so the next
  start replays those in silence and publishes the rest again, with the same bytes.

So input counts exactly once, and a result goes out at least once.

The loop only ever waits for the transport, in `_until`. While the sink has no room nothing is taken
or decoded, which bounds memory and leaves the backlog with the other side. A stop commits what has
arrived and takes a checkpoint. If the other side is away it just ends, which is as safe as a crash.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence

import structlog

from streamhmm.daemon.clock import Clock
from streamhmm.daemon.eviction import Eviction
from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.probation import Probation
from streamhmm.daemon.requests import Requests
from streamhmm.daemon.store import Entry
from streamhmm.daemon.transport import Intake, Transport
from streamhmm.engine import Records
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Change, Forget
from streamhmm.history.observer import Observer

# On a stop, how long to go on with what has arrived, and how long to wait for confirmation in all.
_DRAIN_SECONDS, _STOP_SECONDS = 5.0, 10.0
# On probation a backlog is left to gather this long, so that its first batch is enough to judge by.
_GATHERING_SECONDS = 0.2

log = structlog.get_logger()


class _OutOfTime(Exception):
    """The daemon is stopping, and the other side is away or too slow to wait for."""


class CommitLoop:
    def __init__(
        self,
        journal: JournalledEngine,
        transport: Transport,
        requests: Requests,
        eviction: Eviction,
        probation: Probation,
        observers: Sequence[Observer],
    ) -> None:
        self._journal = journal
        self._peer, self._source, self._sink = transport
        self._requests = requests
        self._eviction = eviction
        self._probation = probation
        self._clock = Clock(self._peer, self._source, journal)
        self._observers = observers
        self._reload_wanted = False
        self._gathered = 0
        self._stop_time: float | None = None

    def reload(self) -> None:
        self._reload_wanted = True
        self._peer.changed.set()

    def stop(self) -> None:
        self._stop_time = self._stop_time or time.monotonic()
        self._peer.listening = False
        self._peer.changed.set()

    def tick(self) -> None:
        """Once a second. Notes late confirmations, so that a crash repeats few results."""
        self._peer.tick()
        for observer in self._observers:
            observer.tick()
        if self._journal.history is not None:
            self._journal.history.commit()
        self._sink.ask_for_proof()
        if self._sink.confirmed_entry > self._journal.confirmed:
            self._journal.append(Entry(confirmed=self._sink.confirmed_entry))
        self._peer.changed.set()

    async def run(self, configuration: Configuration) -> None:
        """Recovers, changes to this configuration, and returns after a `stop`."""
        try:
            await self._recover()
            await self._commit_each(self._requests.change(configuration))
            while not self._stop_time or (self._source.ready() and self._stopping < _DRAIN_SECONDS):
                await self._work()
            await self._checkpoint()
            if self._peer.connected:
                self._peer.sign_off()
                await self._until(self._sink.settled)
                self._peer.leave()
        except _OutOfTime:
            log.warning("the broker has not confirmed everything: the next start sends it again")

    async def _recover(self) -> None:
        journal = self._journal
        unconfirmed = journal.replay_confirmed()
        for observer in self._observers:
            observer.configured(journal.engine.configuration)
            observer.resumed(journal.silent_streams())
        for number, entry in unconfirmed:
            await self._publish(entry, number, journal.apply(entry))
        journal.continue_recording()
        if events := sum(len(entry.events) for _, entry in unconfirmed):
            log.info("recovered: results that were not confirmed go out again", inputs=events)

    async def _work(self) -> None:
        source = self._source
        if self._reload_wanted:
            self._reload_wanted = False
            await self._commit_each(await self._requests.reload())
        elif not self._sink.has_room():
            await self._until(lambda: self._sink.has_room() or self._reload_wanted)
        elif (event := self._clock.event()) is not None:
            await self._commit(Entry([event]))
            await asyncio.sleep(0)
        elif self._probation.active and self._gathered != self._peer.connections:
            self._gathered = self._peer.connections
            await asyncio.sleep(_GATHERING_SECONDS)
        elif source.ready():
            await self._take(source.take(self._eviction.most_messages()))
            if source.ready():
                await asyncio.sleep(0)  # Lets the transport read, and the web server answer.
        else:
            self._peer.changed.clear()
            source.idle()
            await self._rest(self._clock.seconds_to_wait())
            if source.ready():
                return
        await self._checkpoint_if_due()

    async def _rest(self, seconds: float | None) -> None:
        if seconds is None:
            await self._peer.changed.wait()
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._peer.changed.wait()

    async def _take(self, intake: Intake) -> None:
        entry = intake.entry
        self._probation.examine(entry.events)
        if intake.question is not None:
            # The receipt goes in the last entry, so a request cut short by a crash is taken again.
            *earlier, entry = await self._requests.answer(intake.question)
            entry.receipts = intake.entry.receipts
            await self._commit_each(earlier)
        await self._commit(entry, intake.acknowledge)

    async def _commit_each(self, entries: list[Entry]) -> None:
        for entry in entries:
            await self._until(self._sink.has_room)
            await self._commit(entry)
            await asyncio.sleep(0)
            await self._checkpoint_if_due()

    async def _commit(self, entry: Entry, acknowledge: Callable[[], None] = lambda: None) -> None:
        started = time.perf_counter()
        if entry.events and isinstance(entry.events[-1], Change):
            self._probation.begin()
        entry.confirmed = self._sink.confirmed_entry
        number = self._journal.append(entry)
        outputs = self._journal.apply(entry)
        if (first := next(outputs, None)) is not None:
            self._queue(first)
            # The entry already survives a crash, so a running posterior need not wait for the disk.
            self._sink.send(before_sync=True)
        self._journal.store.sync()
        acknowledge()
        self._sink.send()
        if first is not None:
            self._show(first)
        for observer in self._observers:
            observer.committed(time.perf_counter() - started)
        await self._publish(entry, number, outputs)

    async def _publish(self, entry: Entry, number: int, outputs: Iterator[Records]) -> None:
        for records in outputs:
            await self._until(self._sink.has_room)
            self._queue(records)
            self._sink.send()
            self._show(records)
            await asyncio.sleep(0)
        match entry.events:
            case [*_, Forget(stream=stream)]:
                self._sink.forget(stream)
                for observer in self._observers:
                    observer.forgot(stream)
            case [*_, Change()]:
                for observer in self._observers:
                    observer.configured(self._journal.engine.configuration)
        self._sink.end_entry(number, entry.reply)

    def _queue(self, records: Records) -> None:
        self._sink.publish(records)
        for stream in records.expired:
            self._sink.forget(stream)

    def _show(self, records: Records) -> None:
        for observer in self._observers:
            observer.decoded(records)
            for stream in records.expired:
                observer.forgot(stream)

    async def _checkpoint_if_due(self) -> None:
        if self._journal.checkpoint_due or self._eviction.due():
            await self._checkpoint()
            self._eviction.evict()
            if (resumed := self._clock.after_checkpoint()) is not None:
                await self._commit(Entry([resumed]))

    async def _checkpoint(self) -> None:
        if self._journal.entries:
            await self._until(lambda: not self._sink)
            self._journal.checkpoint()
            self._sink.journal_emptied()

    @property
    def _stopping(self) -> float:
        """For how many seconds."""
        return 0.0 if self._stop_time is None else time.monotonic() - self._stop_time

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            if self._stop_time and (not self._peer.connected or self._stopping > _STOP_SECONDS):
                raise _OutOfTime
            self._peer.changed.clear()
            self._sink.send()
            self._sink.ask_for_proof()
            await self._peer.changed.wait()
