"""Sufficient statistics of a whole model, from hidden states or from known ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.learning import count_estimators as counts
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.estimator import Estimator, Tally
from streamhmm.learning.gaussian_estimators import GAUSSIAN, MixtureEstimator
from streamhmm.learning.labels import UNLABELLED
from streamhmm.model import HMM, Edges
from streamhmm.model.inference import Expectation

ESTIMATORS: dict[str, Estimator[Any]] = {
    "categorical": counts.CategoricalEstimator(),
    "gaussian": GAUSSIAN,
    "gaussian-mixture": MixtureEstimator(),
    "poisson": counts.PoissonEstimator(),
    "multinomial": counts.MultinomialEstimator(),
    "scores": counts.ScoresEstimator(),
}


@dataclass(frozen=True)
class Statistics:
    """Counts of first states, transitions and last states, and the emission's tally."""

    start: Floats
    #: Their `probabilities` are the counts.
    edges: Edges
    end: Floats
    tally: Tally

    def __add__(self, other: "Statistics") -> "Statistics":
        """The sum has the edges of the left operand."""
        moves = self.edges.probabilities + other.counts_on(self.edges)
        return Statistics(
            self.start + other.start,
            self.edges._replace(probabilities=moves),
            self.end + other.end,
            self.tally + other.tally,
        )

    def __mul__(self, factor: float) -> "Statistics":
        edges = self.edges._replace(probabilities=self.edges.probabilities * factor)
        return Statistics(self.start * factor, edges, self.end * factor, self.tally * factor)

    def counts_on(self, edges: Edges) -> Floats:
        """The count of each of `edges`, which are fewer once a probability has reached zero."""
        if edges.targets is self.edges.targets:
            return self.edges.probabilities
        own, wanted = (e.sources * len(self.start) + e.targets for e in (self.edges, edges))
        places = np.searchsorted(own, wanted)
        found = np.append(own, -1)[places] == wanted
        return np.where(found, np.append(self.edges.probabilities, 0.0)[places], 0.0)


def expected(model: HMM, corpus: Corpus, expectation: Expectation) -> Statistics:
    emission = model.emission
    tally = ESTIMATORS[emission.kind].gather(emission, corpus.encoded, expectation.padded_weights)
    edges = model.edges._replace(probabilities=expectation.edges)
    return Statistics(expectation.start, edges, expectation.end, tally)


def counted(model: HMM, corpus: Corpus, path: Integers) -> Statistics:
    """For a model with every transition open. A pair with an unlabelled step is not counted."""
    n, bounds = model.n_states, np.unique(corpus.bounds)
    known = path != UNLABELLED
    joined = known[:-1] & known[1:]
    joined[bounds[1:-1] - 1] = False

    def occurrences(indices: Integers, size: int) -> Floats:
        return np.bincount(indices[indices != UNLABELLED], minlength=size).astype(np.float64)

    moves = occurrences((path[:-1] * n + path[1:])[joined], n * n)
    return Statistics(
        occurrences(path[bounds[:-1]], n),
        model.edges._replace(probabilities=moves),
        occurrences(path[bounds[1:] - 1], n),
        ESTIMATORS[model.emission.kind].count(model.emission, corpus.encoded, path),
    )


def pseudo_statistics(model: HMM) -> Statistics:
    """What one start, and one observation and one step from each state, are expected to give."""
    end = np.zeros(model.n_states) if model.end is None else model.end
    tally = ESTIMATORS[model.emission.kind].pseudo_counts(model.emission)
    return Statistics(model.start, model.edges, end, tally)
