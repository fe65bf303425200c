"""Draws from discrete distributions, given uniform numbers from [0, 1)."""

import math

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.views import row_of


@inline
def _pick(cumulative: Floats, low: int, high: int, uniform: float) -> int:
    """A cell of low:high in proportion to its mass, so never one that has none."""
    last = high - 1
    threshold = uniform * cumulative[last]
    while low < last:
        middle = (low + last) >> 1
        if cumulative[middle] > threshold:
            last = middle
        else:
            low = middle + 1
    return low


@kernel
def pick_columns(
    cumulative: Floats, width: int, rows: Integers, uniforms: Floats, out: Integers
) -> None:
    """A column for each of `rows`, from a flattened table of running sums."""
    for t in range(len(rows)):
        low = rows[t] * width
        out[t] = _pick(cumulative, low, low + width, uniforms[t]) - low


@kernel
def walk(
    offsets: Integers,
    targets: Integers,
    cumulative: Floats,
    state: int,
    uniforms: Floats,
    out: Integers,
) -> int:
    """Follows edges from `state` until `out` is full or a target is negative; returns the steps."""
    for t in range(len(out)):
        state = targets[_pick(cumulative, offsets[state], offsets[state + 1], uniforms[t])]
        if state < 0:
            return t
        out[t] = state
    return len(out)


@inline
def _pick_by_mass(masses: Floats, low: int, high: int, uniform: float) -> int:
    """`_pick` for masses that are not yet summed. It leaves their running sums."""
    for cell in range(low + 1, high):
        masses[cell] += masses[cell - 1]
    return _pick(masses, low, high, uniform)


@kernel
def walk_varying(
    offsets: Integers, targets: Integers, state: int, chances: Floats, draws: Floats, out: Integers
) -> None:
    """`walk` with a row of the edges' `chances` for each step, which it spoils."""
    for t in range(len(out)):
        edge = _pick_by_mass(row_of(chances, t), offsets[state], offsets[state + 1], draws[t])
        out[t] = state = targets[edge]


@kernel
def walk_back(
    offsets: Integers,
    sources: Integers,
    edge_logs: Floats,
    forward: Floats,
    draws: Floats,
    masses: Floats,
    path: Integers,
) -> None:
    """Draws a path given its last state. Edges go by target, with one row of logs or one a step."""
    for t in range(len(path) - 1, 0, -1):
        logs = row_of(edge_logs, t if len(edge_logs) > 1 else 0)
        low, high, peak = offsets[path[t]], offsets[path[t] + 1], -np.inf
        for edge in range(low, high):
            masses[edge] = forward[t - 1, sources[edge]] + logs[edge]
            peak = max(peak, masses[edge])
        for edge in range(low, high):
            masses[edge] = math.exp(masses[edge] - peak)
        path[t - 1] = sources[_pick_by_mass(masses, low, high, draws[t])]
