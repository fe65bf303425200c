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
#: Steps are taken so many at a time, so that NumPy's arrays stay in the processor's cache.
_BLOCK = 8192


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
    inputs = np.hstack([part.inputs for part in parts])
    # Newton's equations are solved in standard units, where they are well conditioned.
    centres, spreads = inputs.mean(axis=1), inputs.std(axis=1)
    to_standard = np.diag(np.append(1.0, np.where(spreads > 0, spreads, 1.0)))
    to_standard[1:, 0] = centres
    ways_out = list(_ways_out(model))
    added, designs, totals = smoothing / inputs.shape[1], [], []
    sums = np.zeros((len(model.edges.sources), len(to_standard)))
    for block in _blocks(parts):
        design, moves = np.ones((len(to_standard), block.moves.shape[1])), block.moves + added
        design[1:] = (block.inputs - centres[:, None]) / to_standard.diagonal()[1:, None]
        designs.append(design)
        totals.append([moves[own].sum(axis=0) for _, _, own in ways_out])
        sums += moves @ design.T
    weights, back = weights_of(model.input_transitions), np.linalg.inv(to_standard)
    for index, (cells, leaving, _) in enumerate(ways_out):
        blocks = [(design, total[index]) for design, total in zip(designs, totals, strict=True)]
        weights[cells] += _newton_step(weights[cells] @ to_standard, sums[leaving], blocks) @ back
    return with_weights(model.input_transitions, weights)


def mean_log_probabilities(model: HMM, parts: Sequence[DrivenMoves]) -> float:
    """The sum over the edges, which smoothing multiplies in EM's objective."""
    assert model.input_transitions is not None
    weights, total = weights_of(model.input_transitions), 0.0
    for cells, _, _ in _ways_out(model):
        own = weights[cells]
        for inputs, _ in _blocks(parts):
            logits = own[:, :1] + np.dot(own[:, 1:], inputs)
            total += logits.sum() - (len(logits) + 1) * _log_sums(logits).sum()
    return total / sum(part.inputs.shape[1] for part in parts)


def _blocks(parts: Sequence[DrivenMoves]) -> Iterator[DrivenMoves]:
    for inputs, moves in parts:
        for first in range(0, inputs.shape[1], _BLOCK):
            yield DrivenMoves(inputs[:, first : first + _BLOCK], moves[:, first : first + _BLOCK])


def _ways_out(model: HMM) -> Iterator[tuple[Any, Any, Any]]:
    """For each state that can be left: the cells and the edges that leave, and all its edges."""
    sources, targets, _ = model.edges
    for state in range(model.n_states):
        own = sources == state
        if (leaving := own & (targets != state)).any():
            yield (state, targets[leaving]), leaving, own


def _odds(logits: Floats) -> tuple[Floats, Floats, Any]:
    """Those of each way out, and their sum with staying; and the log of what divides both."""
    peaks = np.maximum(logits.max(axis=0), 0.0) if logits.max() > _LARGEST_LOGIT else 0.0
    odds = np.exp(logits - peaks)
    return odds, odds.sum(axis=0) + np.exp(-peaks), peaks


def _log_sums(logits: Floats) -> Floats:
    _, sums, peaks = _odds(logits)
    return np.asarray(np.log(sums) + peaks)


def _newton_step(weights: Floats, sums: Floats, blocks: list[tuple[Floats, Floats]]) -> Floats:
    """`weights` is (ways, terms), as is `sums`, the moves times the terms. A block has the terms
    of some steps, (terms, steps), and the weight of the state before each."""
    ways, terms = weights.shape
    curvature, slope = np.zeros((ways, terms, ways, terms)), sums.flatten()
    for design, total in blocks:
        odds, odds_sums, _ = _odds(weights @ design)
        spread = ((odds / odds_sums)[:, None] * design).reshape(ways * terms, -1)
        expected = spread * total
        curvature -= (expected @ spread.T).reshape(curvature.shape)
        for way, own in enumerate((expected @ design.T).reshape(ways, terms, terms)):
            curvature[way, :, way] += own
        slope -= expected.sum(axis=1)
    matrix = curvature.reshape(ways * terms, -1)
    matrix.flat[:: len(matrix) + 1] += _RIDGE * max(np.abs(matrix).max(), 1e-10)
    step = np.asarray(np.linalg.solve(matrix, slope), np.float64).reshape(ways, terms)
    reach = np.max([np.abs(design).max(axis=1) for design, _ in blocks], axis=0)
    before: list[Floats] = []
    for _ in range(_HALVINGS):
        if (np.abs(step) @ reach).max() < _SAFE_STEP:
            return step
        before = before or [_log_sums(weights @ design) for design, _ in blocks]
        cost = sum(
            total @ (_log_sums((weights + step) @ design) - old)
            for (design, total), old in zip(blocks, before, strict=True)
        )
        if (sums * step).sum() >= cost:
            return step
        step /= 2
    return np.zeros_like(step)
