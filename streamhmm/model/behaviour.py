"""How a model behaves over a long time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats
from streamhmm.model.edges import Edges

_MOST_STATES_FOR_SQUARING = 600
#: 2**1100 steps are enough for a transition of the least probability that a float can hold.
_MOST_SQUARINGS = 1100
_MOST_EDGE_VISITS = 300_000_000


class LongRun(NamedTuple):
    """What `long_run` returns, with an element of each array for each state."""

    #: The share of time in each state, from the start probabilities. A model with ends restarts.
    stationary: Floats
    #: False if a large model mixes so slowly that `stationary` was still changing.
    settled: bool
    #: The mean number of steps in one visit to each state; inf for one that is never left.
    mean_stay: Floats
    #: The mean length of a sequence; inf if it may go on for ever.
    mean_length: float
    #: Whether each state can be reached at all.
    reachable: NDArray[np.bool_]


def long_run(model: Any) -> LongRun:
    """The stationary distribution, mean stays and the like, of an `HMM` or a `MarkovChain`."""
    if is_chain := hasattr(model, "with_hub"):
        start, edges = model.with_hub()
        codes = np.arange(len(model.symbols))
        leaving = 1 - model.pair_probabilities(codes, codes)
    else:
        start, edges = _restarting(model)
        sources, targets, probabilities = model.edges
        # Summing the ways out keeps the digits that 1 - P(stay) would lose.
        leaving = np.bincount(sources, probabilities * (sources != targets), model.n_states)
        leaving = leaving + (0.0 if model.end is None else model.end)
    shares, settled = _shares(start, edges)
    time = shares[:-1].sum()
    with np.errstate(divide="ignore", over="ignore"):
        length = np.inf if is_chain else float(time / shares[-1])
        return LongRun(
            shares[:-1] / time, settled, 1 / leaving, length, _reachable(start, edges)[:-1]
        )


def stationary_start(edges: Edges, n: int) -> Floats:
    """The distribution that the transitions keep. Of several, the one that a uniform start nears.

    Eliminating states in turn (Grassmann, Taksar and Heyman) never subtracts, and so keeps the
    digits of rare transitions. It fails only where some state cannot reach the earlier ones.
    """
    if n <= _MOST_STATES_FOR_SQUARING:
        matrix, shares = np.zeros((n, n)), np.ones(n)
        matrix[edges.sources, edges.targets] = edges.probabilities
        with np.errstate(all="ignore"):
            for last in range(n - 1, 0, -1):
                matrix[:last, last] /= matrix[last, :last].sum()
                matrix[:last, :last] += matrix[:last, last, None] * matrix[last, :last]
            for state in range(1, n):
                shares[state] = shares[:state] @ matrix[:state, state]
            if np.isfinite(total := shares.sum()):
                return shares / float(total)
    return _shares(np.full(n, 1 / n), edges)[0]


def _shares(start: Floats, edges: Edges) -> tuple[Floats, bool]:
    if len(start) <= _MOST_STATES_FOR_SQUARING:
        return _by_squaring(start, edges), True
    return _by_stepping(start, edges)


def _restarting(model: Any) -> tuple[Floats, Edges]:
    """With one more state, which every end leads to and which leads to the start."""
    n = model.n_states
    states, hub = np.arange(n), np.full(n, n)
    ends = Edges(states, hub, np.zeros(n) if model.end is None else model.end)
    parts: Any = zip(model.edges, ends, Edges(hub, states, model.start), strict=True)
    return np.append(model.start, 0.0), Edges(*map(np.concatenate, parts))


def _by_squaring(start: Floats, edges: Edges) -> Floats:
    """A chance of standing still changes no long-run share, and makes a periodic chain converge."""
    matrix = np.eye(len(start))
    matrix[edges.sources, edges.targets] += edges.probabilities
    matrix /= 2
    for _ in range(_MOST_SQUARINGS):
        before, matrix = matrix, matrix @ matrix
        matrix /= matrix.sum(axis=1, keepdims=True)
        if (np.abs(matrix - before) <= 1e-12 * matrix).all():
            break
    return start @ matrix


def _by_stepping(start: Floats, edges: Edges) -> tuple[Floats, bool]:
    shares = start
    for _ in range(max(100, _MOST_EDGE_VISITS // (len(edges.sources) + 20_000))):
        moved = np.bincount(edges.targets, shares[edges.sources] * edges.probabilities, len(start))
        if np.abs(moved - shares).sum() < 1e-10:
            return shares, True
        shares = 0.2 * shares + 0.8 * moved
    return shares, False


def _reachable(start: Floats, edges: Edges) -> NDArray[np.bool_]:
    open_edges = np.flatnonzero(edges.probabilities)
    open_edges = open_edges[np.argsort(edges.sources[open_edges], kind="stable")]
    targets = edges.targets[open_edges]
    offsets = np.searchsorted(edges.sources[open_edges], np.arange(len(start) + 1)).tolist()
    reached = start > 0
    waiting = np.flatnonzero(reached).tolist()
    for state in waiting:
        following = targets[offsets[state] : offsets[state + 1]]
        waiting += following[~reached[following]].tolist()
        reached[following] = True
    return reached
