"""Sufficient statistics of a whole model, from hidden states or from known ones."""

from dataclasses import dataclass, replace

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.emissions.estimator import Tally, estimator_of
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.labels import UNLABELLED
from streamhmm.learning.logits import DrivenMoves
from streamhmm.model import HMM, Edges
from streamhmm.model.inference import Expectation


@dataclass(slots=True)
class Statistics:
    """Counts of first states, transitions and last states, and the emission's tally."""

    start: Floats
    #: `moves` has a count for each of `edges`.
    edges: Edges
    moves: Floats
    end: Floats
    tally: Tally
    #: For transitions that depend on inputs, which no sum can stand for: the moves step by step.
    driven: tuple[DrivenMoves, ...] = ()

    def __add__(self, other: "Statistics") -> "Statistics":
        """The sum has the edges of the left operand."""
        return Statistics(
            self.start + other.start,
            self.edges,
            self.moves + other.counts_on(self.edges),
            self.end + other.end,
            self.tally + other.tally,
            self.driven + other.driven,
        )

    def __mul__(self, factor: float) -> "Statistics":
        counts = ("start", "moves", "end", "tally")
        return replace(self, **{name: getattr(self, name) * factor for name in counts})

    def arrays(self, model: HMM) -> list[Floats]:
        """All that the update of `model` reads, if the family lets EM extrapolate its tally."""
        tally = estimator_of(model.emission).arrays_in(model.emission, self.tally)
        if tally is None:
            return []
        arrays = [self.start, self.moves, *tally, *(part.moves.T for part in self.driven)]
        return arrays if model.end is None else [*arrays, self.end]

    def counts_on(self, edges: Edges) -> Floats:
        """The count of each of `edges`, which are fewer once a probability has reached zero."""
        if edges.targets is self.edges.targets:
            return self.moves
        own, wanted = (e.sources * len(self.start) + e.targets for e in (self.edges, edges))
        places = np.searchsorted(own, wanted)
        found = np.append(own, -1)[places] == wanted
        return np.where(found, np.append(self.moves, 0.0)[places], 0.0)


def expected(model: HMM, corpus: Corpus, expectation: Expectation) -> Statistics:
    emission, rows = model.emission, model.observed.inner(corpus.encoded)
    tally = estimator_of(emission).gather(emission, rows, expectation.padded_weights)
    found = Statistics(expectation.start, model.edges, expectation.edges, expectation.end, tally)
    if (driven := model.input_transitions) is None:
        return found
    inputs = corpus.encoded.T[model.observed.positions(driven.inputs)]
    stand_ins = [[value] for value in driven.missing.values()]
    part = DrivenMoves(np.where(np.isnan(inputs), stand_ins, inputs), expectation.moves.T)
    found.driven = (part,)
    return found


def counted(model: HMM, corpus: Corpus, path: Integers) -> Statistics:
    """For a model with every transition open. A pair with an unlabelled step is not counted."""
    n, bounds = model.n_states, np.unique(corpus.bounds)
    known = path != UNLABELLED
    joined = known[:-1] & known[1:]
    joined[bounds[1:-1] - 1] = False

    def occurrences(indices: Integers, size: int) -> Floats:
        return np.bincount(indices[indices != UNLABELLED], minlength=size).astype(np.float64)

    first, last = (occurrences(path[steps], n) for steps in (bounds[:-1], bounds[1:] - 1))
    moves = occurrences((path[:-1] * n + path[1:])[joined], n * n)
    tally = estimator_of(model.emission).count(model.emission, corpus.encoded, path)
    return Statistics(first, model.edges, moves, last, tally)


def pseudo_statistics(model: HMM) -> Statistics:
    """What one start, and one observation and one step from each state, are expected to give."""
    end = np.zeros(model.n_states) if model.end is None else model.end
    tally = estimator_of(model.emission).pseudo_counts(model.emission)
    return Statistics(model.start, model.edges, model.edges.probabilities, end, tally)
