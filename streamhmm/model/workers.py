"""Spreading work over the cores. The kernels release the GIL, so threads are enough."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba

from streamhmm.emissions.rules import whole_number

#: Like the built-in `map`: results come in order, so sums do not depend on the threads.
Mapper = Callable[..., Iterator[Any]]

#: Observations times states in a task. Below this, threads would mostly wait for the GIL.
_LEAST_WORK = 20_000


def thread_count(threads: int | None) -> int:
    """By default, as many threads as there are cores that this process may use."""
    wanted = numba.config.NUMBA_NUM_THREADS if threads is None else threads
    return whole_number(wanted, "threads", 1, 1024)


@contextlib.contextmanager
def workers(threads: int | None, tasks: int, work_each: int) -> Iterator[Mapper]:
    threads = thread_count(threads)
    if min(threads, tasks) <= 1 or work_each < _LEAST_WORK:
        yield map
        return
    pool = ThreadPoolExecutor(min(threads, tasks))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
