"""Runs many starts side by side on small data, to find which peaks of the likelihood they reach."""

from typing import NamedTuple

import numpy as np

from streamhmm.emissions.rules import Rules, Smoothing
from streamhmm.learning.collapse import CollapseTest
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.stack import Stack

#: The transitions must stay off zero, and so must whatever a finalist may yet want to use.
_LEAST_SMOOTHING = 1e-3
#: A start has arrived when a pass gains less than this for each observation.
_TOLERANCE = 1e-6
_MOST_PASSES = 200
#: For so many passes no start is given up, and none may favour the state of the first observation,
#: which is a choice that EM never takes back.
_EARLY = 12
#: A start is given up if so many more passes at its present gain would not make it the best.
_PATIENCE = 300
#: Log-likelihoods this close, or this close for each observation, are taken for one peak.
_SAME, _SAME_EACH = 0.05, 5e-5


class Peak(NamedTuple):
    collapsed: bool
    log_likelihood: float
    #: Where its best start is.
    stack: Stack
    place: int
    starts: int = 1


def same_peak(one: float, other: float, steps: int) -> bool:
    return abs(one - other) < max(_SAME, _SAME_EACH * steps)


def screen(
    stack: Stack, corpus: Corpus, rules: Rules, test: CollapseTest, passes: int, stationary: bool
) -> list[Peak]:
    """The peaks, best first, and those with a collapsed state last."""
    smoothing = Smoothing(*np.maximum(rules.smoothing, _LEAST_SMOOTHING).tolist())
    rules, passes = rules._replace(smoothing=smoothing), min(passes, _MOST_PASSES)
    rows, n = corpus.encoded, stack.chains.shape[2]
    before, best, ends = np.full(len(stack.chains), -np.inf), -np.inf, list[Peak]()
    for done in range(1, passes + 1):
        scores, weights, counts = stack.expect(corpus)
        gains, before = np.abs(scores - before), scores
        over = (gains < _TOLERANCE * len(rows)) | (scores + _PATIENCE * gains < best)
        over = over & (done > _EARLY) | (done == passes)
        if stationary or done < _EARLY:  # The share of time in each state stands in for the start.
            counts[:, n] += counts[:, :n].sum(axis=1)
        last, stack = stack, stack.updated(rows, weights, counts, rules)
        # Taking models out of the stack costs about as much as a pass does.
        if 3 * over.sum() >= len(over):
            stays = last.chains.diagonal(axis1=1, axis2=2)
            collapsed = np.zeros(len(over), np.bool_)
            if test:
                tally = test.tally(last.emission, rows, weights)
                collapsed = test.collapsed(tally, stays).any(axis=1)
            ends += [
                Peak(bool(collapsed[i]), scores[i], stack, i) for i in np.flatnonzero(over).tolist()
            ]
            best = scores.max(initial=best, where=over & ~collapsed)
            if over.all():
                break
            stack, before = stack.only(~over), before[~over]
    return merged(ends, len(rows))


def merged(ends: list[Peak], steps: int) -> list[Peak]:
    """Each peak once, in the order of `screen`."""
    peaks: list[Peak] = []
    for end in sorted(ends, key=lambda end: (end.collapsed, -end.log_likelihood)):
        if peaks and same_peak(peaks[-1].log_likelihood, end.log_likelihood, steps):
            peaks[-1] = peaks[-1]._replace(starts=peaks[-1].starts + end.starts)
        else:
            peaks.append(end)
    return peaks
