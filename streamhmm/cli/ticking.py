"""Gives the engine a clock while `decode` reads a pipe.

The clock ticks only when the pipe is empty, so input that is already waiting is never overtaken,
and a log that is piped in gives the same records as the file.
"""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait

import numpy as np

from streamhmm.engine import Batch
from streamhmm.engine.events import Tick
from streamhmm.engine.fleet import Fleet
from streamhmm.readers import Reader

#: Seconds between looks at a pipe that was not empty when a tick was due.
_RETRY = 0.01


def with_ticks(batches: Iterator[Batch], fleet: Fleet, reader: Reader) -> Iterator[Batch | Tick]:
    """The reader's batches, with their arrival if they come from a pipe, and the ticks between."""
    while True:
        source = reader.source
        if source is None or not source.live or fleet.next_deadline() is None:
            batch = next(batches, None)
        else:
            coming = _next_in_background(batches)
            while not coming.done() and (deadline := fleet.next_deadline()) is not None:
                now = time.time()
                if now >= deadline and source.drained:
                    yield Tick(now)
                else:
                    wait([coming], min(max(deadline - now, _RETRY), threading.TIMEOUT_MAX))
            batch = coming.result()
        if batch is None:
            return
        if reader.source is not None and reader.source.live:
            batch.arrivals = np.full(len(batch), time.time())
        yield batch


def _next_in_background(batches: Iterator[Batch]) -> Future[Batch | None]:
    """An executor's thread would keep the process from ending while the pipe is open."""
    coming: Future[Batch | None] = Future()

    def read() -> None:
        try:
            coming.set_result(next(batches, None))
        except BaseException as error:
            coming.set_exception(error)

    threading.Thread(target=read, daemon=True).start()
    return coming
