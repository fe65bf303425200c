"""The update step that Baum-Welch, labelled training and online EM share."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.emissions.emission import Encoded
from streamhmm.learning.estimator import updated_rows, weighted_logs
from streamhmm.learning.gaussian_estimators import default_floor
from streamhmm.learning.rules import (
    COVARIANCES,
    Rules,
    Smoothing,
    checked_floor,
    checked_frozen,
    number,
    one_of,
)
from streamhmm.learning.statistics import ESTIMATORS, Statistics, pseudo_statistics
from streamhmm.model import HMM, Emission, Gaussian, GaussianMixture


def is_gaussian(emission: Emission) -> bool:
    return isinstance(emission, Gaussian | GaussianMixture)


def rules_for(
    emission: Emission,
    smoothing: float | Mapping[str, float] | Smoothing,
    frozen: str | Iterable[str] = (),
    covariance: str | None = None,
    variance_floor: Any = None,
) -> Rules:
    """Checks the user's options against the family."""
    parts = checked_frozen(frozen)
    if covariance is not None:
        one_of(covariance, COVARIANCES, "a form of covariance")
    for name, given in [
        ("covariance", covariance is not None),
        ("a variance floor", variance_floor is not None),
        ("freezing means or variances", parts & {"means", "variances"}),
    ]:
        if given and not is_gaussian(emission):
            raise ModelError(f"{name} is for Gaussian emissions, and these are {emission.kind}")
    if "weights" in parts and not isinstance(emission, GaussianMixture):
        raise ModelError(f"only a mixture has weights to freeze, not {emission.kind} emissions")
    if covariance is not None and parts & {"emission", "variances"}:
        raise ModelError("frozen variances keep their form: leave out covariance")
    floor = None if variance_floor is None else checked_floor(variance_floor, emission.width)
    return Rules(Smoothing.of(smoothing), parts, covariance, floor)


def scaled_to(rules: Rules, emission: Emission, encoded: Encoded) -> Rules:
    """Takes the variance floor from the data, unless the user gave one."""
    if rules.variance_floor is not None or not is_gaussian(emission):
        return rules
    return replace(rules, variance_floor=default_floor(encoded))


def constrained(model: HMM, rules: Rules) -> HMM:
    """EM climbs only from a model that obeys the rules already."""
    if "emission" in rules.frozen:
        return model
    emission = ESTIMATORS[model.emission.kind].constrained(model.emission, rules)
    return model if emission is model.emission else model.replace(emission=emission)


def prior_statistics(prior: HMM, weight: float, model: HMM, rules: Rules) -> Statistics:
    """The statistics of `weight` imagined observations from each state of `prior`."""

    def outline(hmm: HMM) -> tuple[Any, ...]:
        emission = hmm.emission
        sizes = np.shape(getattr(emission, "means", ())), hmm.n_states, emission.width
        full = getattr(emission, "covariances", None) is not None
        return emission.kind, sizes, getattr(emission, "symbols", None), full

    if not isinstance(prior, HMM) or outline(prior := constrained(prior, rules)) != outline(model):
        raise ModelError(
            "the prior must be an HMM like the one being trained: "
            "the same number of states, family, symbols and form of covariance"
        )
    return pseudo_statistics(prior) * number(weight, "prior_weight", 0)


def leaving(model: HMM, statistics: Statistics) -> tuple[Integers, Floats, Floats]:
    """Every way out of a state, ends last: that state, the probability and the count."""
    sources, _, probabilities = model.edges
    counts = statistics.counts_on(model.edges)
    if model.end is None:
        return sources, probabilities, counts
    return (
        np.append(sources, np.arange(model.n_states)),
        np.append(probabilities, model.end),
        np.append(counts, statistics.end),
    )


def update(model: HMM, statistics: Statistics, rules: Rules) -> HMM:
    """The model that best explains the statistics, with the zeros that `model` has."""
    changes: dict[str, Any] = {}
    if "start" not in rules.frozen:
        changes["start"] = updated_rows(model.start, statistics.start, rules.smoothing.start, rules)
    if "transitions" not in rules.frozen:
        rows, current, counts = leaving(model, statistics)
        ways = updated_rows(current, counts, rules.smoothing.transitions, rules, rows)
        moves, end = np.split(ways, [len(model.edges.sources)])
        changes["transitions"] = model.edges._replace(probabilities=moves)
        changes["end"] = end if end.any() else None
    if "emission" not in rules.frozen:
        estimator = ESTIMATORS[model.emission.kind]
        changes["emission"] = estimator.estimate(model.emission, statistics.tally, rules)
    return model.replace(**changes)


def log_prior(model: HMM, rules: Rules, prior: Statistics | None) -> float:
    """What smoothing and the prior add to the log-likelihood to make EM's objective."""
    estimator = ESTIMATORS[model.emission.kind]
    smoothed = [
        ("start", model.start),
        ("transitions", model.edges.probabilities),
        ("transitions", np.empty(0) if model.end is None else model.end),
        ("emission", estimator.smoothed(model.emission)),
    ]
    total = sum(
        weighted_logs(amount, probabilities)
        for part, probabilities in smoothed
        if part not in rules.frozen and (amount := getattr(rules.smoothing, part))
    )
    if prior is not None:
        _, probabilities, counts = leaving(model, prior)
        total += weighted_logs(prior.start, model.start) + weighted_logs(counts, probabilities)
        total += estimator.log_likelihood(model.emission, prior.tally)
    return float(total)
