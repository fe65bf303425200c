"""Reorders a batch for a large model, so that streams go through its matrix together.

The kernel seats consecutive observations of distinct streams. So streams are put in groups, whose
members take turns. Each stream keeps its own order, so no result changes.
"""

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.decoding.results import Updates
from streamhmm.kernels.together import SEATS
from streamhmm.model.workers import thread_count

#: Observations times transitions that repay a thread, and observations that repay copying a stream.
_LEAST_WORK, _LEAST_TURNS = 1 << 22, 8


def share_out(slots: Integers, n_states: int) -> list[Integers]:
    """The positions, in the order to take them, for each thread. No two have a stream in common."""
    by_stream = np.argsort(slots, kind="stable")
    firsts = np.flatnonzero(np.diff(slots[by_stream], prepend=-1))
    counts = np.diff(firsts, append=len(slots))
    turn = np.arange(len(slots)) - firsts.repeat(counts)

    threads = min(thread_count(None), len(slots) * n_states**2 // _LEAST_WORK, len(counts) // 4)
    threads = max(threads * (len(slots) >= _LEAST_TURNS * len(counts)), 1)
    # Dealt out from the busiest down, so that threads have equal work and a group ends together.
    rank = np.argsort(np.argsort(-counts, kind="stable")).repeat(counts)
    thread, group = rank % threads, rank // (threads * SEATS)
    order = by_stream[np.lexsort((turn, group, thread))]
    return np.split(order, np.bincount(thread).cumsum()[:-1])


def merged(orders: list[Integers], parts: list[Updates], wild: NDArray[np.bool_] | None) -> Updates:
    """What the batch would have brought in its own order."""
    alerts = []
    for order, part in zip(orders, parts, strict=True):
        part.decisions["position"] = order[part.decisions["position"]]
        alerts += [msgspec.structs.replace(a, position=order.item(a.position)) for a in part.alerts]
    alerts.sort(key=lambda alert: alert.position)
    decisions = np.concatenate([part.decisions for part in parts], dtype=parts[0].decisions.dtype)
    columns = []
    for name in ("t", "posteriors", "log_likelihoods"):
        like = getattr(parts[0], name)
        columns.append(np.empty((sum(map(len, orders)), *like.shape[1:]), like.dtype))
        for order, part in zip(orders, parts, strict=True):
            columns[-1][order] = getattr(part, name)
    t, posteriors, log_likelihoods = columns
    decisions = decisions[np.argsort(decisions["position"], kind="stable")]
    return Updates(t, posteriors, log_likelihoods, decisions, alerts, wild)
