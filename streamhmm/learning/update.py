"""The update step that Baum-Welch, labelled training and online EM share."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief
from streamhmm.emissions.estimator import Estimator, estimator_of, updated_rows, weighted_logs
from streamhmm.emissions.observed import Observed
from streamhmm.emissions.parameters import read_only, unchecked_copy
from streamhmm.emissions.registry import family_named, family_names
from streamhmm.emissions.rules import Rules, Smoothing, number, one_of
from streamhmm.kernels.tape import cannot_replay, checked, computed
from streamhmm.learning.logits import likelier_logits, mean_log_probabilities
from streamhmm.learning.stationary import likeliest_transitions
from streamhmm.learning.statistics import Statistics, pseudo_statistics
from streamhmm.model import HMM, Edges, Emission, InputTransitions

COVARIANCES = ("diagonal", "full", "spherical", "tied")
_PARTS = ("start", "transitions", "emission")


def require_option(family: Emission | type[Emission], name: str) -> None:
    """Refuses an option, or a part to freeze, that belongs to other families."""
    estimator = estimator_of(family)
    named = (*estimator.options, *estimator.freezable)
    if name not in (estimator.options_of(family) if isinstance(family, Emission) else named):
        kinds = [kind for kind, e in _estimators().items() if name in (*e.options, *e.freezable)]
        what = name if name not in _freezable() else f"freezing {name}"
        raise ModelError(f"{what} is for {' or '.join(kinds)} emissions, not {family.kind}")


def _estimators() -> dict[str, Estimator[Any]]:
    return {kind: found for kind in family_names() if (found := family_named(kind).estimator)}


def _freezable() -> list[str]:
    own = (part for estimator in _estimators().values() for part in estimator.freezable)
    return [*_PARTS, *dict.fromkeys(own)]


def _checked_floor(floor: Any, width: int) -> Floats:
    amounts = np.asarray(floor)
    numeric = amounts.dtype.kind in "iuf" and amounts.shape in ((), (width,))
    if not numeric or not ((amounts > 0) & (amounts <= 1e300)).all():
        raise ModelError(
            f"variance_floor is {brief(floor)}; use a number above 0, or one for each feature"
        )
    return np.broadcast_to(amounts, (width,)).astype(np.float64)


def rules_for(
    emission: Emission,
    smoothing: float | Mapping[str, float] | Smoothing,
    frozen: str | Iterable[str] = (),
    covariance: str | None = None,
    variance_floor: Any = None,
) -> Rules:
    """Checks the user's options against the family."""
    listed = [frozen] if isinstance(frozen, str) or not isinstance(frozen, Iterable) else frozen
    parts = frozenset(
        part if part in _PARTS else one_of(part, _freezable(), "a part to freeze")
        for part in listed
    )
    for part in sorted(parts.difference(_PARTS)):
        require_option(emission, part)
    if covariance is not None:
        one_of(covariance, COVARIANCES, "a form of covariance")
        require_option(emission, "covariance")
    if variance_floor is not None:
        require_option(emission, "variance_floor")
    if covariance is not None and parts & {"emission", "variances"}:
        raise ModelError("frozen variances keep their form: leave out covariance")
    floor = None if variance_floor is None else _checked_floor(variance_floor, emission.emitted)
    return Rules(Smoothing.of(smoothing), parts, covariance, floor)


def constrained(model: HMM, rules: Rules) -> HMM:
    """EM climbs only from a model that obeys the rules already."""
    if "emission" in rules.frozen:
        return model
    emission = estimator_of(model.emission).constrained(model.emission, rules)
    return model if emission is model.emission else model.replace(emission=emission)


def prior_statistics(prior: HMM, weight: float, model: HMM, rules: Rules) -> Statistics:
    """The statistics of `weight` pseudo-observations from each state of `prior`."""

    def outline(hmm: HMM) -> tuple[Any, ...]:
        named = hmm.emission.parameters()
        shapes = {name: getattr(value, "shape", None) for name, value in named.items()}
        return hmm.emission.kind, hmm.n_states, shapes, named.get("symbols")

    if not isinstance(prior, HMM) or outline(prior := constrained(prior, rules)) != outline(model):
        raise ModelError(
            "the prior must be an HMM like the one being trained: "
            "the same number of states, family, symbols and form of covariance"
        )
    if model.input_transitions is not None or prior.input_transitions is not None:
        raise ModelError("transitions that depend on inputs take no prior; leave it out")
    return pseudo_statistics(prior) * number(weight, "prior_weight", 0)


def leaving(model: HMM, statistics: Statistics) -> tuple[Integers, Floats, Floats]:
    """Every way out of a state, ends last: that state, the probability and the count."""
    sources, _, probabilities = model.edges
    counts = statistics.counts_on(model.edges)
    if model.end is None:
        return sources, probabilities, counts
    return (
        np.append(sources, np.arange(model.n_states)),
        computed(np.append, probabilities, model.end),
        computed(np.append, counts, statistics.end),
    )


def update(model: HMM, statistics: Statistics, rules: Rules) -> HMM:
    """The model that best explains the statistics, with the zeros that `model` has."""
    frozen, smoothing = rules.frozen, rules.smoothing
    start, emission, driven = model.start, model.emission, model.input_transitions
    if "start" not in frozen and not model.stationary_start:
        start = read_only(updated_rows(start, statistics.start, smoothing.start, rules))
    if "emission" not in frozen:
        emission = estimator_of(emission).estimate(emission, statistics.tally, rules)
    (sources, targets, chances), end = model.edges, model.end
    if "transitions" in frozen:
        pass
    elif driven is not None:
        driven = likelier_logits(model, statistics.driven, smoothing.transitions)
        chances = read_only(driven.edges.probabilities)
    elif model.stationary_start:
        return model.replace(
            emission=emission, transitions=_stationary_moves(model, statistics, rules)
        )
    else:
        rows, current, counts = leaving(model, statistics)
        chances = ways = read_only(
            updated_rows(current, counts, smoothing.transitions, rules, rows)
        )
        if end is not None:
            chances, end = ways[: len(sources)], ways[len(sources) :]
    # The constructor drops an edge that has closed, and the ends if all have.
    if not checked(_all_open, chances, end):
        cannot_replay()
        end = end if end is not None and end.any() else None
        edges = Edges(sources, targets, chances)
        return model.replace(start=start, transitions=edges, end=end, emission=emission)
    return with_parameters(model, start, chances, end, emission, driven)


def _all_open(chances: Floats, end: Floats | None) -> bool:
    return np.count_nonzero(chances) == len(chances) and (end is None or bool(end.any()))


def with_parameters(
    model: HMM,
    start: Floats,
    chances: Floats,
    end: Floats | None,
    emission: Emission,
    driven: InputTransitions | None,
) -> HMM:
    """The same but for its numbers, which the caller vouches for: no edge's chance is 0."""
    edges, observed = Edges(model.edges.sources, model.edges.targets, chances), model.observed
    observed = observed.of(emission) if isinstance(observed, Observed) else emission
    chain = {"start": start, "edges": edges, "end": end, "input_transitions": driven}
    return unchecked_copy(model, emission=emission, observed=observed, **chain)


def _stationary_moves(model: HMM, statistics: Statistics, rules: Rules) -> Floats:
    rows, _, counts = leaving(model, statistics)
    table = np.zeros((model.n_states, model.n_states))
    table[model.edges[:2]] = counts + rules.smoothing.transitions
    table[np.bincount(rows, counts) <= rules.least_count] = 0.0
    return likeliest_transitions(model.transitions, table, statistics.start)


def log_prior(model: HMM, statistics: Statistics, rules: Rules, prior: Statistics | None) -> float:
    """What smoothing and the prior add to the log-likelihood to make EM's objective."""
    if prior is None and not any(rules.smoothing):
        return 0.0
    estimator, total = estimator_of(model.emission), 0.0
    start, transitions, emission = (
        amount * (part not in rules.frozen) for part, amount in rules.smoothing._asdict().items()
    )
    if start and not model.stationary_start:
        total += weighted_logs(start, model.start)
    if transitions and model.input_transitions is not None:
        total += transitions * mean_log_probabilities(model, statistics.driven)
    elif transitions:
        total += weighted_logs(transitions, leaving(model, statistics)[1])
    if emission:
        total += weighted_logs(emission, estimator.smoothed(model.emission))
    if prior is not None:
        _, probabilities, counts = leaving(model, prior)
        total += weighted_logs(prior.start, model.start) + weighted_logs(counts, probabilities)
        total += estimator.log_likelihood(model.emission, prior.tally)
    return float(total)
