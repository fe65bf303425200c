"""Draws from discrete distributions, given uniform numbers from [0, 1)."""

import numpy as np
from numpy.typing import NDArray

from streamhmm.kernels.jit import inline, kernel

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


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
