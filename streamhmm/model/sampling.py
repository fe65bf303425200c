"""Random paths and observations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief
from streamhmm.emissions.emission import Emission
from streamhmm.kernels.sampling import walk
from streamhmm.model.edges import Edges

Seed = int | np.random.Generator | np.random.SeedSequence | np.random.RandomState | None
_END = -1


def generator(seed: Seed) -> np.random.Generator:
    if isinstance(seed, np.random.RandomState):  # Its own generator cannot spawn others.
        seed = seed.randint(2**31 - 1)
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ModelError(f"the seed must be a whole number from 0 up, not {brief(seed)}") from None


def checked_length(length: int) -> int:
    if not isinstance(length, int | np.integer) or length < 0:
        raise ModelError(f"the length must be a whole number from 0 up, not {brief(length)}")
    return int(length)


class Walker:
    """A model's start, transitions and ends, laid out for drawing paths.

    Without `ends`, a path stops only in a state that has no transition.
    """

    def __init__(self, start: Floats, edges: Edges, end: Floats | None, ends: bool) -> None:
        n = len(start)
        #: The row that holds the start probabilities.
        self.origin = n
        stuck = np.bincount(edges.sources, minlength=n) == 0
        stops = end if ends and end is not None else stuck.astype(np.float64)
        sources = np.concatenate([edges.sources, np.arange(n), np.full(n, self.origin)])
        order = np.argsort(sources, kind="stable")
        masses = np.concatenate([edges.probabilities, stops, start])[order]
        self._targets = np.concatenate([edges.targets, np.full(n, _END), np.arange(n)])[order]
        self._offsets = np.searchsorted(sources[order], np.arange(n + 2))
        rows = np.split(masses, self._offsets[1:-1])
        self._cumulative = np.concatenate([np.cumsum(row / row.sum()) for row in rows])

    def walk(self, state: int, steps: int, rng: np.random.Generator) -> Integers:
        """The states that follow `state`: fewer than `steps` if the path ends."""
        path = np.empty(steps, np.int64)
        uniforms = rng.random(steps)
        return path[: walk(self._offsets, self._targets, self._cumulative, state, uniforms, path)]


class Sampler:
    """Draws one sequence piece by piece."""

    def __init__(self, walker: Walker, emission: Emission, seed: Seed = None) -> None:
        self._walker, self._emission = walker, emission
        self._path_rng, self._emission_rng = generator(seed).spawn(2)
        self._next = self._walker.walk(self._walker.origin, 1, self._path_rng)

    @property
    def ended(self) -> bool:
        """Whether the last observation has been drawn. The path is kept one step ahead to know."""
        return not len(self._next)

    def draw(self, length: int) -> tuple[NDArray[Any], Integers]:
        """The next observations and their state indices: fewer than `length` once it ends."""
        length = remaining = checked_length(length)
        pieces, going = [self._next], not self.ended
        size = 256  # Grows, so that a sequence which ends early costs little.
        while remaining and going:
            size = min(4 * size, remaining)
            pieces.append(self._walker.walk(int(pieces[-1][-1]), size, self._path_rng))
            going, remaining = len(pieces[-1]) == size, remaining - size
        path = np.concatenate(pieces)
        path, self._next = path[:length], path[length:].copy()
        return self._emission.sample(path, self._emission_rng), path
