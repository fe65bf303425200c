"""Lets Ctrl-C and SIGTERM in only between pieces of work, so that none is left half done."""

import contextlib
import signal
import threading
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import TypeVar

T = TypeVar("T")


@contextlib.contextmanager
def interruptible(items: Iterable[T]) -> Iterator[Iterator[T]]:
    """Gives the items, and then `KeyboardInterrupt` if a signal came.

    A second signal gets in at once, in case the first found the output blocked.
    """
    waiting = requested = False

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal requested
        again, requested = requested, True
        if waiting:
            raise KeyboardInterrupt
        if again:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    def between(iterator: Iterator[T]) -> Iterator[T]:
        nonlocal waiting
        while True:
            try:
                waiting = True
                if requested:
                    raise KeyboardInterrupt
                item = next(iterator)
            except StopIteration:
                return
            finally:
                waiting = False
            yield item

    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                restore.callback(signal.signal, number, signal.signal(number, handle))
        yield between(iter(items))
