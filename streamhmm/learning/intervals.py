"""Confidence intervals from the curvature of the likelihood at its peak.

The parameters are first freed of their bounds (log odds, log variances), and the curvature there is
found by differences. A value's interval ends where the value stands after the likeliest move of
that many standard errors, so it stays within its bounds whatever the family.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from statistics import NormalDist
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief
from streamhmm.emissions.estimator import estimator_of
from streamhmm.emissions.free import Free, between, joined, shares
from streamhmm.emissions.rules import Rules
from streamhmm.learning.logits import weights_of, with_weights
from streamhmm.model import HMM, Alphabet

#: Differences are taken over steps that cost about this much log-likelihood.
_DROP = 0.005
_TRIES = 60
#: Twice the step costs four times as much at a peak, and far more or less at a bound.
_LEAST_GROWTH, _MOST_GROWTH = 3.0, 5.0


class Interval(NamedTuple):
    """`low`, `high` and the standard `error` are NaN for a value that is fixed or at a bound."""

    estimate: float
    low: float
    high: float
    error: float


def named_values(model: HMM) -> dict[str, float]:
    """Each number of the model's file, by its state and its keys there."""
    emission, states = model.emission, msgspec.json.decode(model.to_bytes())["states"]
    names = emission.column_names[: emission.emitted or 1]
    kinds = zip(names, emission.column_kinds, strict=False)
    symbols = {name: kind.spellings for name, kind in kinds if isinstance(kind, Alphabet)}

    def flattened(name: str, key: str, value: Any) -> Iterator[tuple[str, float]]:
        if isinstance(value, list):
            labels = symbols.get(names[0] if emission.symbolic else key, names if names[1:] else ())
            keys = labels if len(labels) == len(value) else map(str, range(1, len(value) + 1))
            value = dict(zip(keys, value, strict=True))
        if not isinstance(value, dict):
            yield name, float(value)
            return
        for part, each in value.items():
            yield from flattened(name if part == "emit" else f"{name}.{part}", part, each)

    return dict(pair for state, own in states.items() for pair in flattened(state, "", own))


def intervals(
    model: HMM, rules: Rules, objective: Callable[[HMM], float], level: float
) -> dict[str, Interval]:
    if not (isinstance(level, float) and 0 < level < 1):
        raise ModelError(f"level is {brief(level)}; use a number between 0 and 1, such as 0.95")
    free, estimates = _free_parameters(model, rules), named_values(model)
    count = len(free.vector)

    def moved(offset: Floats) -> Any:
        return free.rebuild(free.vector + offset)

    def drop(step: Floats) -> float:
        try:
            return peak - (objective(moved(step)) + objective(moved(-step))) / 2
        except ModelError:
            return np.inf

    def values(offset: Floats) -> Floats:
        try:
            found = named_values(moved(offset))
        except ModelError:
            found = {}
        return np.array([found.get(name, np.nan) for name in estimates])

    peak, centre = objective(model), np.array(list(estimates.values()))
    with np.errstate(all="ignore"):
        tried = [_step_along(axis, drop) for axis in np.eye(count)]
        steps = np.vstack([np.empty((0, count)), *(step for step, peaked in tried if peaked)])
        covariance = _inverse_curvature(steps, drop)
        slopes = (
            np.array([values(step) - values(-step) for step in steps]).reshape(-1, len(centre)) / 2
        )
        pulls = covariance @ slopes
        errors = np.sqrt((slopes * pulls).sum(axis=0))
        # A value that answers more to a parameter at its bound than to the rest is at a bound too.
        for held in (step for step, peaked in tried if not peaked):
            errors[np.fmax(*(np.abs(values(s) - centre) for s in (held, -held))) > errors] = np.nan
        reach, found = NormalDist().inv_cdf((1 + level) / 2), {}
        for i, (name, error) in enumerate(zip(estimates, errors.tolist(), strict=True)):
            found[name] = Interval(estimates[name], np.nan, np.nan, np.nan)
            if error > 0:
                offset = reach / error * pulls[:, i] @ steps
                low, high = float(values(-offset)[i]), float(values(offset)[i])
                found[name] = Interval(estimates[name], low, high, error)
    return found


def _step_along(axis: Floats, drop: Callable[[Floats], float]) -> tuple[Floats, bool]:
    """A step that costs about `_DROP`, and whether the objective is a parabola over it."""
    size, short, long = 0.01, 0.0, np.inf
    for _ in range(_TRIES):
        cost = drop(size * axis)
        if _DROP / 2 < cost < 2 * _DROP:
            return size * axis, _LEAST_GROWTH < drop(2 * size * axis) / cost < _MOST_GROWTH
        short, long = (size, long) if cost < _DROP else (short, size)
        size *= np.clip(np.sqrt(_DROP / max(cost, 1e-300)), 1e-3, 1e3)
        size = size if short < size < long else np.sqrt(short * long)
    return short * axis, False


def _inverse_curvature(steps: Floats, drop: Callable[[Floats], float]) -> Floats:
    """In units of the steps. A direction in which the objective is flat gets a huge variance."""
    own = np.array(list(map(drop, steps)))
    curvature = np.diag(2 * own)
    for i, j in combinations(range(len(steps)), 2):
        curvature[i, j] = curvature[j, i] = drop(steps[i] + steps[j]) - own[i] - own[j]
    sizes, axes = np.linalg.eigh(np.nan_to_num(curvature, posinf=0.0))
    return np.asarray(axes / np.maximum(sizes, 1e-9 * _DROP) @ axes.T)


def _free_parameters(model: HMM, rules: Rules) -> Free:
    """Their way back leads to a model."""
    parts, driven = {}, model.input_transitions
    if "start" not in rules.frozen and not model.stationary_start:
        parts["start"] = shares(model.start[None])
    if "transitions" not in rules.frozen and driven is not None:
        cells = np.isfinite(driven.logits) & ~np.eye(model.n_states, dtype=np.bool_)
        parts["logits"] = between(weights_of(driven)[cells])
    elif "transitions" not in rules.frozen:
        ends = np.zeros(model.n_states) if model.end is None else model.end
        parts["ways"] = shares(np.column_stack([model.transitions, ends]))
    if "emission" not in rules.frozen:
        parts["emission"] = estimator_of(model.emission).free(model.emission, rules)

    def build(changes: dict[str, Any]) -> HMM:
        if "start" in changes:
            changes["start"] = changes["start"][0]
        if (ways := changes.pop("ways", None)) is not None:
            changes |= {"transitions": ways[:, :-1], "end": ways[:, -1] if ends.any() else None}
        if driven is not None and "logits" in changes:
            weights = weights_of(driven)
            weights[cells] = changes.pop("logits")
            changes["transitions"] = with_weights(driven, weights)
        return model.replace(**changes)

    return joined(parts, build)
