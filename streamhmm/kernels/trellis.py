"""The survivors of fixed-lag Viterbi, and every survivor's ancestor in amortised O(N) a step.

A decision at lag L asks where the best path into some state now stood L steps ago. Following the
back-pointers would cost L a step. But back-pointers are maps from states to states, and maps
compose, so the window is kept as two stacks that meet at a time called the *pivot*:

    oldest undecided ... pivot ... now
    <---- jumps[place] ----|<- front -|

`front` takes a state now to its ancestor at the pivot, and each step composes its back-pointers
into it. `jumps[place]` takes a state at the pivot to its ancestor at an earlier time. An ancestor
is then two look-ups. When decisions pass the pivot it moves to now, and the jumps are filled
afresh from `back`: L maps, once in L steps. Both are only a cache of `back`.

A decision is *certain* when every living path has that same ancestor, since whichever wins in the
end must continue one of them.
"""

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.kernels.jit import inline, routine
from streamhmm.kernels.views import States, states
from streamhmm.kernels.words import open_trellis


@routine
def move_pivot(
    stream: Floats, start: int, n_states: int, padded: int, ring: int, place: int, steps: int
) -> None:
    """Puts the pivot at the time in `place`, and fills the jumps for `steps` times before it."""
    trellis = open_trellis(stream, start, padded, ring)
    later = states(trellis.jumps, place * padded, padded)
    for state in range(padded):
        trellis.front[state] = later[state] = min(state, n_states - 1)
    for _ in range(steps):
        pointers = states(trellis.back, place * padded, padded)
        place = place - 1 if place else ring - 1
        earlier = states(trellis.jumps, place * padded, padded)
        for state in range(padded):
            earlier[state] = pointers[later[state]]
        later = earlier


@inline
def all_pass_through(scores: Floats, front: States, jump: States, ancestor: int) -> bool:
    strays = 0
    for state in range(len(scores)):
        strays += (jump[front[state]] != ancestor) & (scores[state] > -np.inf)
    return strays == 0
