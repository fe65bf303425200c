"""Many sampled streams that take turns, in bounded memory."""

from collections.abc import Iterator, Sequence
from itertools import count, groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.model.chains.chain import MarkovChain
from streamhmm.model.hmm import HMM
from streamhmm.model.sampling import Sampler, Seed, generator

_BLOCK_SIZE = 1 << 15
_LEAST_STEPS_IN_A_BLOCK = 8


class Simulated(NamedTuple):
    """Columns of observations, in order of `t` and then of stream."""

    streams: list[str]
    t: list[int]
    observations: list[Any]
    #: None for a chain, whose observations are its states.
    states: list[str] | None
    #: Whether each observation is the last of its stream.
    ends: list[bool]

    def steps(self) -> Iterator["Simulated"]:
        """The observations of each `t` in turn."""
        first = 0
        for _, alike in groupby(self.t):
            part = slice(first, first := first + len(list(alike)))
            yield Simulated._make(column and column[part] for column in self)


class _ChainSampler:
    ended = False

    def __init__(self, chain: MarkovChain, rng: np.random.Generator) -> None:
        self._chain, self._rng, self._last = chain, rng, None

    def draw(self, length: int, inputs: Any) -> tuple[NDArray[Any], Integers]:
        symbols = self._chain.sample(length, self._rng, after=self._last)
        self._last = symbols[-1]
        return symbols, np.zeros(length, np.int64)


def simulate(
    model: HMM | MarkovChain,
    streams: Sequence[str],
    length: int | None,
    seed: Seed = None,
    inputs: Floats | None = None,
) -> Iterator[Simulated]:
    """Each stream runs until the model ends it, or for `length` observations if that is given.

    `inputs` has a row for each step, which every stream gets, and a column for each of the model's.
    """
    live = {
        stream: Sampler(model, rng) if isinstance(model, HMM) else _ChainSampler(model, rng)
        for stream, rng in zip(streams, generator(seed).spawn(len(streams)), strict=True)
    }
    names = np.array(model.states, dtype=object) if isinstance(model, HMM) else None
    stride = max(_BLOCK_SIZE // len(streams), _LEAST_STEPS_IN_A_BLOCK)
    for first in count(0, stride):
        steps = stride if length is None else min(stride, length - first)
        if steps <= 0 or not live:
            return
        given = None
        if inputs is not None and isinstance(model, HMM):
            given = dict(zip(model.observed.inputs, inputs[first : first + steps].T, strict=True))
        values, paths = zip(*(sampler.draw(steps, given) for sampler in live.values()), strict=True)
        sizes = list(map(len, paths))
        t = np.concatenate([np.arange(first, first + size) for size in sizes])
        order = np.argsort(t, kind="stable")
        owners = np.array(list(live), dtype=object).repeat(sizes)
        ends = np.zeros(len(t), np.bool_)
        for stream, last in zip(list(live), np.cumsum(sizes) - 1, strict=True):
            if live[stream].ended or first + steps == length:
                ends[last] = True
                del live[stream]
        yield Simulated(
            owners[order].tolist(),
            t[order].tolist(),
            np.concatenate(values)[order].tolist(),
            None if names is None else names[np.concatenate(paths)[order]].tolist(),
            ends[order].tolist(),
        )
