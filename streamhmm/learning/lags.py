"""What each lag would have decided on the same data, and how well."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Integers
from streamhmm.base.errors import ModelError
from streamhmm.decoding import MAX_LAG, DecoderPool, Updates
from streamhmm.emissions.rules import whole_number
from streamhmm.learning.corpus import Corpus, encode_leniently
from streamhmm.learning.labels import UNLABELLED
from streamhmm.model import HMM, Unexplained
from streamhmm.model.workers import workers

_USUAL_LAGS = (0, 1, 2, 4, 8, 16, 32, 64)
#: Tried in turn for as long as the decisions still differ from offline Viterbi's.
_LONGER_LAGS = (128, 256, 512, 1024)
_SETTLED_AGREEMENT = 0.999
_POSTERIORS_AT_ONCE = 1 << 18


class LagScore(NamedTuple):
    """How well a decoder does at one lag."""

    lag: int
    #: The share of the labelled observations that were decided rightly.
    accuracy: float
    #: The share of the decisions that offline Viterbi agrees with.
    agreement: float
    #: The share of the true switches that were decided before the state changed again, and the
    #: median number of observations from a switch to that decision's release. None without any.
    noticed: float | None
    delay: float | None


def checked_lags(lags: Iterable[int]) -> list[int]:
    if not isinstance(lags, Iterable):
        raise ModelError("lags must be a list of whole numbers, such as [0, 8, 32]")
    return sorted({whole_number(lag, "a lag", 0, MAX_LAG) for lag in lags})


def explained(model: HMM, sequences: Sequence[Any]) -> tuple[Corpus, Any]:
    """As in scoring, what the model cannot explain is no error: a mask leaves it out."""
    corpus, reasons = encode_leniently(sequences, model.observed)
    corpus.refuse({t: why for t, why in reasons.items() if not isinstance(why, Unexplained)})
    return corpus, ~np.isin(np.arange(len(corpus.encoded)), list(reasons))


def possible_steps(model: HMM, corpus: Corpus) -> Any:
    """A mask of the observations that a decoder takes."""
    possible = np.ones(len(corpus.encoded), bool)
    for _, part, updates in decoded_parts(model, corpus, 0):
        possible[part] = updates.t >= 0
    return possible


def decoded_parts(model: HMM, corpus: Corpus, lag: int) -> Iterator[tuple[int, slice, Updates]]:
    """Stretches of the sequences that outlast `lag`, each with where its sequence begins."""
    pool, size = DecoderPool(model, lag=lag, alerts=False), _POSTERIORS_AT_ONCE // model.n_states
    for span in corpus.spans():
        for first in range(span.start, span.stop, size) if span.stop > span.start + lag else ():
            part = slice(first, min(first + size, span.stop))
            slots = np.full(part.stop - first, pool.slot(""))
            yield span.start, part, pool.advance(slots, corpus.encoded[part])
        pool.forget("")


class LagSweep:
    """Decodes, at any lag, those observations of a corpus that the model accepts."""

    def __init__(self, model: HMM, corpus: Corpus, accepted: Any = None) -> None:
        self.model = model
        #: Which of the observations given are in `corpus`.
        self.accepted = np.ones(len(corpus.encoded), bool) if accepted is None else accepted.copy()
        corpus = corpus.only(self.accepted)
        self.accepted[self.accepted] = possible = possible_steps(model, corpus)
        self.corpus = corpus.only(possible)
        if not possible.any():
            raise ModelError("the model cannot explain any of the observations")
        sequences = (self.corpus.encoded[span] for span in self.corpus.spans())
        self.offline = np.concatenate([model.inference.best_path(xs)[0] for xs in sequences])

    def decisions(self, lag: int) -> Integers:
        states = self.offline.copy()  # What a flush commits is the best path's tail.
        for first, _, updates in decoded_parts(self.model, self.corpus, lag):
            states[first + updates.decisions["t"]] = updates.decisions["state_index"]
        return states

    def sweep(
        self, truth: Integers, classes: Integers, lags: list[int] | None, threads: int | None = None
    ) -> list[LagScore]:
        """`truth` has the class of every observation given, and `classes` that of each state."""

        def score(lag: int) -> LagScore:
            states = self.decisions(lag)
            right = classes[states] == truth[self.accepted]
            accuracy = float(right.sum() / (truth != UNLABELLED).sum())
            timing = self._timing(truth[self.accepted], right, lag)
            return LagScore(lag, accuracy, float((states == self.offline).mean()), *timing)

        chosen = _USUAL_LAGS if lags is None else lags
        work = self.model.n_states * len(self.offline) // len(self.corpus.bounds)
        with workers(threads, len(chosen), work) as mapper:
            scores = list(mapper(score, chosen))
        for lag in _LONGER_LAGS if lags is None else ():
            if scores[-1].agreement < _SETTLED_AGREEMENT:
                scores.append(score(lag))
        return scores

    def _timing(self, truth: Integers, right: Any, lag: int) -> tuple[float | None, float | None]:
        bounds = self.corpus.bounds
        changes = np.flatnonzero(truth[1:] != truth[:-1]) + 1
        labelled = (truth[changes] != UNLABELLED) & (truth[changes - 1] != UNLABELLED)
        switches = changes[labelled & ~np.isin(changes, bounds)]
        if not len(switches):
            return None, None
        ends = bounds[np.searchsorted(bounds, switches, side="right")]
        following = np.append(changes, len(truth))[np.searchsorted(changes, switches, side="right")]
        hits = np.append(np.flatnonzero(right), len(truth))
        first_hits = hits[np.searchsorted(hits, switches)]
        noticed = first_hits < np.minimum(following, ends)
        delays = (np.minimum(first_hits + lag, ends - 1) - switches)[noticed]
        return float(noticed.mean()), float(np.median(delays)) if len(delays) else None
