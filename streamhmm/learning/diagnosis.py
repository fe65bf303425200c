"""Whether a model fits a log, and what to try if it does not.

If the model is true, the place of each value in its forecast is an independent uniform draw, and a
path drawn given the data is a path of the model's own chain. Each test looks at one of those. A
finding must be beyond chance and large enough to matter: with enough data no model is exact.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.emissions.estimator import estimator_of
from streamhmm.learning.corpus import Corpus, sequences_for
from streamhmm.learning.frames import split_frame
from streamhmm.learning.lags import explained, possible_steps
from streamhmm.model import HMM, posterior

#: The chance that a true model is found at fault, over all of the tests together.
_LEVEL = 0.01
_LAGS = 5
_LEAST_CORRELATION = 0.1
#: Tails are heavy if scores beyond one of these come so many times too often.
_FAR_OUT, _HEAVY = (3.0, 4.0), 3.0
_LEAST_INNER = 0.8
_LEAST_SHIFT, _LEAST_SPREAD = 0.2, 1.2
_BINS, _LEAST_MISPLACED = 20, 0.05
#: Of the chances of leaving a state, late in a stay and early; or in the log and in the model.
_LEAST_ODDS = 2.0
_LEAST_STAYS = 8
_MOST_WILD = 0.02
_RETRAIN = "train it again on data like this log"


class Finding(NamedTuple):
    """One way in which the log is not as the model expects."""

    #: impossible, wild, autocorrelation, location, spread, tails, frequencies or stays.
    kind: str
    #: A feature or a state.
    subject: str
    #: A share, a correlation or a ratio, which says how large it is.
    statistic: float
    problem: str
    advice: str


@dataclass(frozen=True)
class Diagnosis:
    """What `diagnose` returns. Printed, it says whether the model fits, and what to try."""

    observations: int
    #: Of the observations that the model holds possible.
    log_likelihood: float
    findings: list[Finding]

    @property
    def fits(self) -> bool:
        return not self.findings

    def __str__(self) -> str:
        if self.fits:
            return f"The model fits: these {self.observations:,} observations show no fault in it."
        lines = [f"- {each.problem}\n  Try: {each.advice}." for each in self.findings]
        return "\n".join(
            [f"The model does not fit these {self.observations:,} observations.", *lines]
        )


#: The chance of so large a sign if the model is true, and the finding if it is large enough.
_Test = tuple[float, Finding | None]


def diagnose(model: HMM, sequences: Any, *, by: Any = None) -> Diagnosis:
    """Whether the model fits one sequence, a list of them, or a data frame split `by` a column."""
    if not isinstance(model, HMM):
        raise ModelError("only an HMM can be diagnosed")
    listed, _ = sequences_for(split_frame(sequences, by, None)[0], model.observed)
    return diagnose_corpus(model, *explained(model, listed))


def diagnose_corpus(model: HMM, corpus: Corpus, accepted: Any = None) -> Diagnosis:
    """`diagnose` for encoded data. Where `accepted` is false, the model could not explain it."""
    rng, given = np.random.default_rng(0), len(corpus.encoded)
    corpus = corpus if accepted is None else corpus.only(accepted)
    corpus = corpus.only(possible_steps(model, corpus))
    findings = list(_unexpected(model, corpus, given))
    # Sequences that the model cannot end say as much about the rest of it as any.
    endless = model if model.end is None else _without_ends(model)
    sequences = [endless.inference.with_past(corpus.encoded[span]) for span in corpus.spans()]
    tests = [*_feature_tests(endless, sequences, rng), *_stay_tests(endless, sequences, rng)]
    findings += [found for chance, found in tests if found and chance < _LEVEL / len(tests)]
    log_likelihood = sum(map(model.inference.score_encoded, sequences), 0.0)
    return Diagnosis(given, log_likelihood, _foremost(findings))


def _without_ends(model: HMM) -> HMM:
    """Given that it goes on. A state that can only end stays instead."""
    sources, targets, chances = model.edges
    going = np.bincount(sources, chances, model.n_states)
    stuck = np.flatnonzero(going == 0)
    edges = np.append(sources, stuck), np.append(targets, stuck)
    chances = np.append(chances / going[sources], np.ones(len(stuck)))
    return model.replace(transitions=type(model.edges)(*edges, chances), end=None)


def _foremost(findings: list[Finding]) -> list[Finding]:
    """Of the ways in which a feature's forecasts are misplaced, the first brings on the rest."""
    alike = ("location", "tails", "spread", "frequencies")
    kept: dict[tuple[Any, ...], Finding] = {}
    for found in findings:
        kept.setdefault((found.kind in alike or found.kind, found.subject), found)
    return list(kept.values())


def _unexpected(model: HMM, corpus: Corpus, given: int) -> Iterator[Finding]:
    if count := given - len(corpus.encoded):
        problem = f"The model holds {count:,} of the observations impossible."
        yield Finding("impossible", "", count / given, problem, _RETRAIN + ", with some smoothing")
    wild = model.observed.wild(corpus.encoded)
    if wild is not None and len(wild):
        for name, share in zip(model.observed.spoken_names, wild.mean(axis=0), strict=True):
            if share > _MOST_WILD:
                problem = f"{share:.0%} of the values of {name} are outside the model's range."
                yield Finding(
                    "wild", name, float(share), problem, "check the sensor, or " + _RETRAIN
                )


def normal_scores(model: HMM, encoded: Any, rng: np.random.Generator) -> Floats:
    """(T, features): `model.residuals` without the wild readings, and normal for any family.

    A count or a symbol fills a stretch of its forecast, and here takes a random place in that.
    """
    from scipy.special import ndtri

    rows = model.inference.with_past(encoded)
    below, at_most = posterior.forecasts(model.inference, model.start, model.edges, rows)
    places = below + rng.random(below.shape) * (at_most - below)
    if (wild := model.observed.wild(rows)) is not None:
        places[wild[:, : places.shape[1]]] = np.nan
    return np.asarray(ndtri(places.clip(1e-15, 1 - 1e-15)))


def autocorrelations(values: Floats, lags: int) -> tuple[Floats, Integers]:
    """From lag 1 on, and how many pairs without a NaN each comes from."""
    centred = values - np.nanmean(values)
    products = (centred[lag:] * centred[:-lag] for lag in range(1, lags + 1))
    sums, pairs = np.array([(np.nansum(each), (~np.isnan(each)).sum()) for each in products]).T
    return sums / np.maximum(pairs, 1) / max(np.nanvar(values), 1e-300), pairs


def _feature_tests(model: HMM, sequences: list[Any], rng: np.random.Generator) -> Iterator[_Test]:
    observed, emission = model.observed, model.emission
    if not (sequences and emission.generative):
        return
    gap = np.full((_LAGS, emission.emitted or 1), np.nan)
    columns = np.vstack([x for xs in sequences for x in (normal_scores(model, xs, rng), gap)]).T
    estimator = estimator_of(emission) if emission.estimator else None
    ordered = estimator.readings(emission) if estimator else np.ones(len(columns), np.bool_)
    names = (
        ("the symbol",) if emission.symbolic and not emission.features else observed.spoken_names
    )
    for name, scores, is_number in zip(names, columns, ordered.tolist(), strict=False):
        if len(present := scores[~np.isnan(scores)]) > _LAGS:
            yield from _memory(name, scores, is_number, emission.order)
            yield from _shape(name, present) if is_number else ()
            yield _frequencies(name, present, is_number)


def _memory(name: str, scores: Floats, is_number: bool, order: int) -> Iterator[_Test]:
    """Box and Pierce's test, on the scores and on their sizes."""
    from scipy.special import chdtrc

    scores = scores.clip(-_FAR_OUT[0], _FAR_OUT[0])
    remedy = f"gaussian emissions of order {order + 1}, or " * is_number + "more states"
    for values, what, advice in (
        (scores, "What the model leaves unexplained", remedy),
        (np.abs(scores), "The size of what the model leaves unexplained", "more states"),
    ):
        correlations, pairs = autocorrelations(values, _LAGS)
        lag = int(np.abs(correlations).argmax())
        problem = f"{what} in {name} has autocorrelation {correlations[lag]:.2f} at lag {lag + 1}."
        found = Finding("autocorrelation", name, float(correlations[lag]), problem, advice)
        large = abs(correlations[lag]) >= _LEAST_CORRELATION
        yield chdtrc(_LAGS, pairs @ correlations**2), found if large else None


def _shape(name: str, scores: Floats) -> Iterator[_Test]:
    from scipy.special import bdtrc, chdtr, chdtrc

    count, mean = len(scores), float(scores.mean())
    side = "above" if mean > 0 else "below"
    problem = f"Values of {name} lie {abs(mean):.2g} standard deviations {side} their forecasts."
    found = Finding("location", name, mean, problem, _RETRAIN)
    yield chdtrc(1, count * mean**2), found if abs(mean) >= _LEAST_SHIFT else None

    # Heavy tails stand out from the rest of the scores, whereas a wide spread takes them all along.
    # That rest's scale is taken two standard errors high.
    inner = max(float(np.median(np.abs(scores))) / 0.6745 * (1 + 2.3 / count**0.5), _LEAST_INNER)
    for limit in _FAR_OUT:
        far, share = int((np.abs(scores) > limit * inner).sum()), math.erfc(limit / 2**0.5)
        times = far / count / share
        problem = (
            f"The tails of {name} are heavy: {far:,} values lie far out, "
            f"where {count * share:,.1f} are expected."
        )
        found = Finding("tails", name, times, problem, "student-t emissions, or more states")
        yield bdtrc(far - 1, count, share), found if times >= _HEAVY else None

    squares = float(scores @ scores)
    spread = (squares / count) ** 0.5
    problem = f"Values of {name} stray {spread:.2g} times as far from their forecasts as expected."
    found = Finding("spread", name, spread, problem, _RETRAIN)
    large = not 1 / _LEAST_SPREAD < spread < _LEAST_SPREAD
    yield 2 * min(chdtr(count, squares), chdtrc(count, squares)), found if large else None


def _frequencies(name: str, scores: Floats, is_number: bool) -> _Test:
    from scipy.special import chdtrc, ndtr

    places = ndtr(scores)
    bins = int(np.clip(len(places) // 20, 2, _BINS))
    excess = np.bincount((places * bins).astype(np.int64), minlength=bins) / len(places) - 1 / bins
    share = float(np.abs(excess).sum() / 2)
    problem = f"About {share:.0%} of the values of {name} are not where the model expects them."
    found = Finding(
        "frequencies",
        name,
        share,
        problem,
        "another family, or more states" if is_number else _RETRAIN,
    )
    large = share >= _LEAST_MISPLACED * (1 + is_number)
    return chdtrc(bins - 1, len(places) * bins * (excess @ excess)), found if large else None


def _stay_tests(model: HMM, sequences: list[Any], rng: np.random.Generator) -> Iterator[_Test]:
    """Where inputs change the chance of leaving, stays need not be geometric."""
    if not sequences or model.input_transitions is not None:
        return
    paths = [
        posterior.sample_paths(model.inference, model.edges, xs, 1, rng)[0] for xs in sequences
    ]
    # Each step but a sequence's last: its state, how long that has lasted, and whether it is left.
    states = np.concatenate([path[:-1] for path in paths])
    ages = np.concatenate([_ages(path)[:-1] for path in paths])
    leaves = np.concatenate([path[1:] != path[:-1] for path in paths])
    for state in np.flatnonzero(np.bincount(states[leaves]) >= _LEAST_STAYS).tolist():
        own = states == state
        yield from _stays(model.states[state], ages[own], leaves[own], model.mean_stay[state])


def _ages(path: Integers) -> Integers:
    steps = np.arange(len(path))
    return steps - np.maximum.accumulate(np.where(np.diff(path, prepend=-1) != 0, steps, 0))


def _stays(name: str, ages: Integers, leaves: Any, expected: float) -> Iterator[_Test]:
    from scipy.stats import binom, hypergeom

    steps, left = len(ages), int(leaves.sum())
    # Split where a geometric stay is half over, and also earlier: bursts of brief stays show there.
    for share in (0.7, 0.2):
        early = ages < max(share * steps / left, 1)
        young, soon = int(early.sum()), int(leaves[early].sum())
        odds = ((left - soon + 0.5) / (steps - young + 1)) / ((soon + 0.5) / (young + 1))
        how = "likelier" if odds > 1 else "less likely"
        problem = (
            f"Stays in {name} are not geometric: it is {max(odds, 1 / odds):.1f} times {how} "
            "to be left late in a stay than early."
        )
        advice = "two or more states " + (
            "in a row for it" if odds > 1 else "for its brief and its long stays"
        )
        law, found = (steps, left, young), Finding("stays", name, odds, problem, advice)
        chance = 2 * min(hypergeom.cdf(soon, *law), hypergeom.sf(soon - 1, *law))
        yield chance, found if max(odds, 1 / odds) >= _LEAST_ODDS else None
    times = steps / left / expected
    problem = (
        f"Stays in {name} last {steps / left:.3g} steps, and the model expects {expected:.3g}."
    )
    rate, found = min(1 / expected, 1.0), Finding("stays", name, times, problem, _RETRAIN)
    chance = 2 * min(binom.cdf(left, steps, rate), binom.sf(left - 1, steps, rate))
    yield chance, found if max(times, 1 / times) >= _LEAST_ODDS else None
