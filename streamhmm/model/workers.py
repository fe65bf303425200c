"""Spreading work over the cores. The kernels release the GIL, so threads are enough."""

import contextlib
import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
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
def workers(threads: int | None, tasks: int, work_each: int = _LEAST_WORK) -> Iterator[Mapper]:
    with at_most(threads) as count:
        if min(count, tasks) <= 1 or work_each < _LEAST_WORK:
            yield map
            return
        team = _Team(count)
        try:
            yield team.map
        finally:
            team.stop()


@functools.cache
def _helpers(process: int, count: int) -> ThreadPoolExecutor:
    """Kept, since starting a thread takes as long as a small job. A fork needs its own."""
    return ThreadPoolExecutor(count, "streamhmm")


class _Team:
    """The caller is one of its threads, so a helper that is slow to wake delays nothing."""

    def __init__(self, size: int) -> None:
        self._size, self._pool = size, _helpers(os.getpid(), size - 1)
        self._waiting = deque[tuple[Future[Any], Callable[..., Any], tuple[Any, ...]]]()
        self._helping: list[Future[None]] = []

    def map(self, job: Callable[..., Any], *columns: Iterable[Any]) -> Iterator[Any]:
        tasks = [(Future[Any](), job, arguments) for arguments in zip(*columns, strict=True)]
        self._call_off_helpers()
        self._waiting += tasks
        # None starts while Python exits or the system has no more, and the caller then does all.
        with contextlib.suppress(RuntimeError):
            for _ in range(min(self._size, len(tasks)) - 1):
                self._helping.append(self._pool.submit(self._work_until, lambda: False))
        return self._results(deque(result for result, _, _ in tasks))

    def stop(self) -> None:
        self._waiting.clear()
        self._call_off_helpers()

    def _call_off_helpers(self) -> None:
        for helping in self._helping:
            if not helping.cancel():
                helping.exception()  # Waits. What a task raised is in its own result.
        self._helping.clear()

    def _results(self, results: deque[Future[Any]]) -> Iterator[Any]:
        while results:
            self._work_until(results[0].done)
            yield results.popleft().result()

    def _work_until(self, is_done: Callable[[], bool]) -> None:
        with at_most(1):
            while not is_done():
                try:
                    result, job, arguments = self._waiting.popleft()
                except IndexError:
                    return
                try:
                    result.set_result(job(*arguments))
                except BaseException as error:
                    result.set_exception(error)
                    if not isinstance(error, Exception):  # Ctrl-C waits for no earlier result.
                        raise
