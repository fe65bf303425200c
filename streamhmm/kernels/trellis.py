"""The survivors of fixed-lag Viterbi, and every survivor's ancestor in amortised O(N) a step.

Back-pointers are maps, and maps compose, so the window is kept as two stacks that meet at a
*pivot*. `front` takes a state now to its ancestor at the pivot, and `jumps[slot]` takes that on
to its ancestor at an earlier time. When decisions pass the pivot, it moves to now.
"""

from typing import NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.jit import inline, routine
from streamhmm.kernels.views import States, floats, integers, states


class Trellis(NamedTuple):
    #: One number: the time after the pivot.
    reach: Integers
    scores: Floats
    front: States
    #: Rings with a map for each of the last lag + 1 times.
    back: States
    jumps: States


def trellis_size(padded: int, ring: int) -> int:
    """In words of 8 bytes."""
    return 1 + padded + -(-padded * (1 + 2 * ring) // 4)


@inline
def open_trellis(stream: Floats, start: int, padded: int, ring: int) -> Trellis:
    maps = states(stream, start + 1 + padded, padded * (1 + 2 * ring))
    return Trellis(
        integers(stream, start, 1),
        floats(stream, start + 1, padded),
        states(maps, 0, padded),
        states(maps, padded, padded * ring),
        states(maps, padded * (1 + ring), padded * ring),
    )


@routine
def move_pivot(
    stream: Floats, start: int, n_states: int, padded: int, ring: int, slot: int, steps: int
) -> None:
    """Puts the pivot at the time in `slot`, and fills the jumps for `steps` times before it."""
    trellis = open_trellis(stream, start, padded, ring)
    later = states(trellis.jumps, slot * padded, padded)
    for state in range(padded):
        trellis.front[state] = later[state] = min(state, n_states - 1)
    for _ in range(steps):
        pointers = states(trellis.back, slot * padded, padded)
        slot = slot - 1 if slot else ring - 1
        earlier = states(trellis.jumps, slot * padded, padded)
        for state in range(padded):
            earlier[state] = pointers[later[state]]
        later = earlier


@inline
def all_pass_through(scores: Floats, front: States, jump: States, ancestor: int) -> bool:
    strays = 0
    for state in range(len(scores)):
        strays += (jump[front[state]] != ancestor) & (scores[state] > -np.inf)
    return strays == 0
