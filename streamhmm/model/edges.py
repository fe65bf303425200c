"""Transitions as a list of the non-zero ones, so that cost follows their number."""

from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.emissions.distributions import NOT_A_PROBABILITY, is_probability, rescaling_divisors
from streamhmm.emissions.parameters import StateError, float_array, read_only

#: A back-pointer is 16 bits.
MAX_STATES = 65_535


class Edges(NamedTuple):
    """Transitions as three arrays of one length, for a model in which most are zero.

    State `sources[i]` leads to state `targets[i]` with `probabilities[i]`. They may be given in
    any order. A model's own `edges` are sorted by source and then by target, and hold no zero.
    """

    sources: Integers
    targets: Integers
    probabilities: Floats

    def offsets(self, n_states: int) -> Integers:
        """The edges that leave state i are offsets[i]:offsets[i + 1]."""
        return np.searchsorted(self.sources, np.arange(n_states + 1))


def checked_edges(transitions: Any, end: Floats | None, n: int) -> tuple[Edges, Floats | None]:
    """Edges and end probabilities that together sum to 1 for each of `n` states."""
    sources, targets, probabilities = listed_edges(transitions, n)
    if (wrong := np.flatnonzero(~is_probability(probabilities))).size:
        fault = NOT_A_PROBABILITY.format(f"{probabilities[wrong[0]]:g}")
        raise StateError(int(sources[wrong[0]]), f"in the transitions, {fault}")
    sums: Any = np.bincount(sources, probabilities, n) + (0.0 if end is None else end)
    what = "the transitions" if end is None else "the transitions and the end probability"
    divisors = rescaling_divisors(sums, np.bincount(sources, minlength=n) + 1, what)
    edges = Edges(*map(read_only, (sources, targets, probabilities / divisors[sources])))
    return edges, None if end is None else read_only(end / divisors)


def listed_edges(transitions: Any, n: int) -> Edges:
    """A private, sorted copy of the non-zero cells of a matrix in any form."""
    if isinstance(transitions, Edges):
        return _sorted(transitions, n)
    if hasattr(transitions, "tocoo"):
        _check_shape(transitions.shape, n)
        sparse = transitions.tocoo(copy=True)
        sparse.sum_duplicates()
        return _sorted(Edges(sparse.row, sparse.col, sparse.data), n)
    matrix = float_array(transitions, "the transitions", 2)
    _check_shape(matrix.shape, n)
    cells = np.flatnonzero(matrix)
    return Edges(cells // n, cells % n, matrix.ravel()[cells])


def _check_shape(shape: tuple[int, ...], n: int) -> None:
    if shape != (n, n):
        raise ModelError(f"{n} states need transitions of shape {(n, n)}, not {shape}")


def _sorted(edges: Edges, n: int) -> Edges:
    sources, targets = np.asarray(edges.sources), np.asarray(edges.targets)
    probabilities = np.asarray(edges.probabilities, dtype=np.float64)
    if not sources.shape == targets.shape == probabilities.shape == (sources.size,):
        raise ModelError("the edges need as many sources and targets as probabilities")
    for indices in (sources, targets):
        if indices.size and (indices.dtype.kind != "i" or indices.min() < 0 or indices.max() >= n):
            raise ModelError(f"the edges' sources and targets must be integers from 0 to {n - 1}")
    cells = sources.astype(np.int64)
    cells *= n
    np.add(cells, targets, out=cells, casting="unsafe")  # An empty list is an array of floats.
    if (cells[1:] > cells[:-1]).all() and probabilities.all():
        probabilities = probabilities.copy()
    else:
        order = np.argsort(cells, kind="stable")
        order = order[probabilities[order] != 0]
        cells, probabilities = cells[order], probabilities[order]
    if (repeated := np.flatnonzero(cells[1:] == cells[:-1])).size:
        source, target = divmod(int(cells[repeated[0]]), n)
        raise StateError(source, f"the edge to state {target} is listed twice; remove one")
    return Edges(cells // n, np.remainder(cells, n, out=cells), probabilities)
