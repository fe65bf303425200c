"""What every benchmark shares: a result, and a way to time."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    """`ours` and `theirs` are costs. `target` is the least ratio wanted, or 0 for none."""

    group: str
    work: str
    peer: str
    ours: float
    theirs: float
    unit: str
    target: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def best_seconds(work: Callable[[], object], budget: float = 0.3, rival: float = math.inf) -> float:
    """The quickest of at least three calls, after one that warms caches and compiles.

    One call is enough if it takes twice as long as a `rival` already timed.
    """
    work()
    best, calls, deadline = math.inf, 0, time.perf_counter() + budget
    while calls < 3 or time.perf_counter() < deadline:
        began = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - began)
        calls += 1
        if best > 2 * rival:
            break
    return best
