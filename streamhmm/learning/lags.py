"""What each lag would have decided on the same data, and how well."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.decoding import MAX_LAG, DecoderPool
from streamhmm.emissions.rules import whole_number
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.labels import UNLABELLED
from streamhmm.learning.workers import thread_count, workers
from streamhmm.model import HMM

_USUAL_LAGS = (0, 1, 2, 4, 8, 16, 32, 64)
#: Tried in turn for as long as the decisions still differ from offline Viterbi's.
_LONGER_LAGS = (128, 256, 512, 1024)
_SETTLED_AGREEMENT = 0.999
#: A shorter lag is recommended if it costs no more accuracy than this.
_NEGLIGIBLE_LOSS = 0.0025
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


def recommend_lag(scores: Iterable[LagScore]) -> int:
    """The shortest lag that is all but as accurate as the best."""
    listed = list(scores)
    enough = max(score.accuracy for score in listed) - _NEGLIGIBLE_LOSS
    return min(score.lag for score in listed if score.accuracy >= enough)


def checked_lags(lags: Iterable[int]) -> list[int]:
    if not isinstance(lags, Iterable):
        raise ModelError("lags must be a list of whole numbers, such as [0, 8, 32]")
    return sorted({whole_number(lag, "a lag", 0, MAX_LAG) for lag in lags})


class LagSweep:
    """Decodes, at any lag, those observations of a corpus that the model accepts."""

    def __init__(self, model: HMM, corpus: Corpus, accepted: Any = None) -> None:
        self.model = model
        #: Which of the observations given are in `corpus`.
        self.accepted = np.ones(len(corpus.encoded), bool) if accepted is None else accepted.copy()
        corpus = corpus if accepted is None else corpus.only(accepted)
        possible = np.ones(len(corpus.encoded), bool)
        for part, t, _ in self.filtered(corpus):
            possible[part] = t >= 0
        self.accepted[self.accepted] = possible
        self.corpus = corpus.only(possible)
        if not possible.any():
            raise ModelError("the model cannot explain any of the observations")
        sequences = (self.corpus.encoded[span] for span in self.corpus.spans())
        self.offline = np.concatenate([model.inference.best_path(xs)[0] for xs in sequences])

    def filtered(self, corpus: Corpus) -> Iterable[tuple[slice, Integers, Floats]]:
        """Stretches of the data, with the decoder's `t` and posteriors for each."""
        pool = DecoderPool(self.model, lag=0, alerts=False)
        for span in corpus.spans():
            for part, updates in self._advance(pool, corpus, span):
                yield part, updates.t, updates.posteriors
            pool.forget("")

    def decisions(self, lag: int) -> Integers:
        pool = DecoderPool(self.model, lag=lag, alerts=False)
        states = self.offline.copy()
        for span in self.corpus.spans():
            # What a flush commits is the best path's tail, which is here already.
            if span.stop - span.start > lag:
                for _, updates in self._advance(pool, self.corpus, span):
                    states[span.start + updates.decisions["t"]] = updates.decisions["state_index"]
                pool.forget("")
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
        with workers(thread_count(threads), len(chosen), work) as mapper:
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

    def _advance(self, pool: DecoderPool, corpus: Corpus, span: slice) -> Iterable[Any]:
        size = _POSTERIORS_AT_ONCE // self.model.n_states
        for first in range(span.start, span.stop, size):
            part = slice(first, min(first + size, span.stop))
            yield (
                part,
                pool.advance(np.full(part.stop - first, pool.slot("")), corpus.encoded[part]),
            )
