"""Random paths and observations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief, listing
from streamhmm.emissions.emission import Emission
from streamhmm.kernels.sampling import walk, walk_varying
from streamhmm.model.edges import Edges
from streamhmm.model.input_transitions import InputTransitions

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
    """Draws one sequence of an `HMM`, piece by piece."""

    def __init__(self, model: Any, seed: Seed = None, *, ends: bool = True) -> None:
        self._walker = model.walker if ends else Walker(model.start, model.edges, model.end, False)
        self._observed: Emission = model.observed
        self._driven: InputTransitions | None = model.input_transitions
        self._path_rng, self._emission_rng = generator(seed).spawn(2)
        self._next = self._walker.walk(self._walker.origin, 1, self._path_rng)
        #: The last state and the last observations that were drawn, where the next depend on them.
        self._state: int | None = None
        self._past = np.empty((0, self._observed.width))

    @property
    def ended(self) -> bool:
        """Whether the last observation has been drawn. The path is kept one step ahead to know."""
        return not len(self._next)

    def draw(self, length: int, inputs: Any = None) -> tuple[NDArray[Any], Integers]:
        """The next observations and their state indices: fewer than `length` once it ends."""
        length, observed = checked_length(length), self._observed
        if not (observed.inputs or observed.order) and inputs is None:
            path = self._walk(length)
            return observed.sample(path, self._emission_rng), path
        given = self._given(length, inputs)
        path = self._walk_driven(self._driven, given) if self._driven else self._walk(length)
        past = self._past if len(self._past) else None
        values = observed.sample_given(path, self._emission_rng, given[: len(path)], past)
        if observed.order:
            self._past = np.vstack([self._past, observed.encode(values)])[-observed.order :]
        return values, path

    def _given(self, length: int, inputs: Any) -> Floats:
        names = self._observed.inputs
        if inputs is None:
            centres = self._driven.missing if self._driven else {}
            means = [centres.get(name, 0.0) for name in names]
            return self._emission_rng.normal(means, 1.0, (length, len(names)))
        try:
            columns = [np.broadcast_to(np.asarray(inputs[name], float), length) for name in names]
            return np.column_stack(columns)
        except Exception:  # Each library of data frames has its own error for a missing column.
            wanted = f"{length:,} numbers, or one, for each of {listing(names)}"
            raise ModelError(
                f"inputs takes {wanted if names else 'nothing in this model'}"
            ) from None

    def _walk(self, length: int) -> Integers:
        pieces, going, remaining = [self._next], not self.ended, length
        size = 256  # Grows, so that a sequence which ends early costs little.
        while remaining and going:
            size = min(4 * size, remaining)
            pieces.append(self._walker.walk(int(pieces[-1][-1]), size, self._path_rng))
            going, remaining = len(pieces[-1]) == size, remaining - size
        path = np.concatenate(pieces)
        self._next = path[length:].copy()
        return path[:length]

    def _walk_driven(self, driven: InputTransitions, given: Floats) -> Integers:
        """Such a model has no ends, so `_next` stays its first state."""
        path = self._next.repeat(len(given))
        first, state = (1, self._next.item()) if self._state is None else (0, self._state)
        chances = driven.probabilities(
            given[first:, list(map(self._observed.inputs.index, driven.inputs))]
        )
        edges, draws = driven.edges, self._path_rng.random(len(chances))
        walk_varying(
            edges.offsets(len(driven.logits)), edges.targets, state, chances, draws, path[first:]
        )
        self._state = int(path[-1]) if len(path) else self._state
        return path
