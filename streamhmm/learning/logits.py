"""The update of transitions that depend on inputs: a multinomial logit for each state.

It is one step of Newton's method, shortened until it gains. Smoothing is spread evenly over the
steps as further moves, which keeps the coefficients finite when an input separates the states.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.model import HMM, InputTransitions

_HALVINGS = 30
#: Up to this, the odds cannot overflow.
_LARGEST_LOGIT = 600.0
#: If no logit moves further, the curvature cannot double, so a Newton step is sure to gain.
_SAFE_STEP = 0.15
#: Of the largest curvature, added to all: inputs may be constant, or repeat each other.
_RIDGE = 1e-10


class DrivenMoves(NamedTuple):
    """A column for each step."""

    #: A row for each input, with its stand-in where it is missing.
    inputs: Floats
    #: A row for each edge: the expected moves along it into that step.
    moves: Floats


def undriven(transitions: Floats, names: Sequence[str], inputs: Floats) -> InputTransitions:
    """The same transitions whatever the (steps, names) inputs, whose means stand in for them."""
    logs = np.log(transitions)
    means = dict(zip(names, np.nanmean(inputs, axis=0).tolist(), strict=True))
    coefficients = dict.fromkeys(names, np.zeros_like(logs))
    return InputTransitions(logs - logs.diagonal()[:, None], coefficients, missing=means)


def weights_of(driven: InputTransitions) -> Floats:
    """(N, N, 1 + inputs): each logit, and then its coefficients."""
    return np.stack([driven.logits, *driven.coefficients.values()], axis=2)


def with_weights(driven: InputTransitions, weights: Floats) -> InputTransitions:
    logits, *slopes = weights.transpose(2, 0, 1)
    coefficients = dict(zip(driven.coefficients, slopes, strict=True))
    return InputTransitions(logits, coefficients, missing=driven.missing)


def likelier_logits(model: HMM, parts: Sequence[DrivenMoves], smoothing: float) -> InputTransitions:
    assert model.input_transitions is not None
    inputs, moves = map(np.hstack, zip(*parts, strict=True))
    moves += smoothing / moves.shape[1]
    # Newton's equations are solved in standard units, where they are well conditioned.
    centres, spreads = inputs.mean(axis=1), inputs.std(axis=1)
    to_standard = np.diag(np.append(1.0, np.where(spreads > 0, spreads, 1.0)))
    to_standard[1:, 0] = centres
    design = np.ones((1 + len(inputs), inputs.shape[1]))
    design[1:] = (inputs - centres[:, None]) / to_standard.diagonal()[1:, None]
    weights, back = weights_of(model.input_transitions), np.linalg.inv(to_standard)
    for cells, leaving, own in _ways_out(model):
        total = moves[own].sum(axis=0)
        step = _newton_step(weights[cells] @ to_standard, design, moves[leaving], total)
        weights[cells] += step @ back
    return with_weights(model.input_transitions, weights)


def mean_log_probabilities(model: HMM, parts: Sequence[DrivenMoves]) -> float:
    """The sum over the edges, which smoothing multiplies in EM's objective."""
    assert model.input_transitions is not None
    inputs, weights = (
        np.hstack([part.inputs for part in parts]),
        weights_of(model.input_transitions),
    )
    total = 0.0
    for cells, _, _ in _ways_out(model):
        logits = weights[cells][:, :1] + weights[cells][:, 1:] @ inputs
        _, peaks, totals = _normalised(logits)
        total += logits.mean(axis=1).sum() - (len(logits) + 1) * (np.log(totals) + peaks).mean()
    return total


def _ways_out(model: HMM) -> Iterator[tuple[Any, Any, Any]]:
    """For each state that can be left: the cells and the edges that leave, and all its edges."""
    sources, targets, _ = model.edges
    for state in range(model.n_states):
        own = sources == state
        if (leaving := own & (targets != state)).any():
            yield (state, targets[leaving]), leaving, own


def _normalised(logits: Floats) -> tuple[Floats, Any, Floats]:
    """The probability of each way out; and the sum that includes staying, as e**peak * total."""
    peaks = np.maximum(logits.max(axis=0), 0.0) if logits.max() > _LARGEST_LOGIT else 0.0
    odds = np.exp(logits - peaks)
    sums = odds.sum(axis=0) + np.exp(-peaks)
    odds /= sums
    return odds, peaks, sums


def _newton_step(weights: Floats, design: Floats, moves: Floats, total: Floats) -> Floats:
    """`weights` is (ways, terms), `design` (terms, steps) and `moves` (ways, steps)."""
    (ways, terms), sums = weights.shape, moves @ design.T
    shares, peaks, totals = _normalised(weights @ design)
    spread = (shares[:, None] * design).reshape(ways * terms, -1)
    expected = spread * total
    curvature = -(expected @ spread.T).reshape(ways, terms, ways, terms)
    for way, own in enumerate((expected @ design.T).reshape(ways, terms, terms)):
        curvature[way, :, way] += own
    matrix = curvature.reshape(ways * terms, -1)
    matrix.flat[:: len(matrix) + 1] += _RIDGE * max(np.abs(matrix).max(), 1e-10)
    step = np.linalg.solve(matrix, sums.ravel() - expected.sum(axis=1)).reshape(ways, terms)
    reach = np.abs(design).max(axis=1)
    for _ in range(_HALVINGS):
        if (np.abs(step) @ reach).max() < _SAFE_STEP:
            return step
        _, new_peaks, new_totals = _normalised((weights + step) @ design)
        if (sums * step).sum() >= total @ (np.log(new_totals / totals) + (new_peaks - peaks)):
            return step
        step /= 2
    return np.zeros_like(step)
