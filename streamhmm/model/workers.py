"""Spreading work over the cores. The kernels release the GIL, so threads are enough."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

import numba

from streamhmm.emissions.rules import whole_number

#: Like the built-in `map`: results come in order, so sums do not depend on the threads.
Mapper = Callable[..., Iterator[Any]]

#: Observations times states in a task. Below this, threads would mostly wait for the GIL.
_LEAST_WORK = 20_000
#: What a job leaves to the jobs within it.
_allowed: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count(threads: int | None) -> int:
    """By default, as many threads as there are cores that this process may use."""
    wanted = _allowed.get() or numba.config.NUMBA_NUM_THREADS if threads is None else threads
    return whole_number(wanted, "threads", 1, 1024)


@contextlib.contextmanager
def at_most(threads: int | None) -> Iterator[int]:
    """Makes so many threads the default."""
    before = _allowed.set(count := thread_count(threads))
    try:
        yield count
    finally:
        _allowed.reset(before)


@contextlib.contextmanager
def workers(threads: int | None, tasks: int, work_each: int) -> Iterator[Mapper]:
    with at_most(threads) as count:
        if min(count, tasks) <= 1 or work_each < _LEAST_WORK:
            yield map
            return
        pool = ThreadPoolExecutor(min(count, tasks), "streamhmm", _allowed.set, (1,))
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)
