"""What the filter says of a sequence's fit, and of the paths that could lie behind it."""

from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.sampling import walk_back
from streamhmm.model.edges import Edges
from streamhmm.model.inference import Inference

_CELLS_AT_ONCE = 1 << 20


def _chances(inference: Inference, edges: Edges, rows: Any) -> Floats:
    """One row of the edges' probabilities for all steps, or one for each."""
    return edges.probabilities[None] if inference.varying is None else inference.varying(rows)


def forecasts(inference: Inference, start: Floats, edges: Edges, rows: Any) -> Floats:
    """(2, T, features): P(a value below each one), and P(one up to it), given those before it."""
    rows = inference.with_past(rows)
    filtered, n = inference.filter_encoded(rows), inference.n_states
    parts, size = [], max(1, _CELLS_AT_ONCE // len(edges.sources))
    for first in range(0, max(len(rows), 1), size):
        part = rows[first : first + size]
        before = filtered.take(np.arange(first, first + len(part)) - 1, axis=0)
        flows = before[:, edges.sources] * _chances(inference, edges, part)
        cells = np.arange(len(part))[:, None] * n + edges.targets
        predicted = np.bincount(cells.ravel(), flows.ravel(), len(part) * n).reshape(-1, n)
        if first == 0:
            predicted[:1] = start
        with np.errstate(invalid="ignore"):
            weights = predicted / predicted.sum(axis=1, keepdims=True)
        parts.append(np.einsum("tn,stnf->stf", weights, inference.emission.cumulative(part)))
    return np.concatenate(parts, axis=1)


def residuals(inference: Inference, start: Floats, edges: Edges, rows: Any) -> Floats:
    from scipy.special import ndtri  # Here, because it takes longer to import than `decode` runs.

    middles = forecasts(inference, start, edges, rows).mean(axis=0)
    # Past these a probability rounds to 1, and the two tails should stop alike.
    scores: Floats = ndtri(np.clip(middles, 2.0**-53, 1 - 2.0**-53))
    return scores[:, 0] if scores.shape[1] == 1 else scores


def sample_paths(
    inference: Inference, edges: Edges, rows: Any, count: int, rng: np.random.Generator
) -> Integers:
    rows = inference.with_past(rows)
    paths = np.empty((count, len(rows)), np.int64)
    if not len(rows):
        return paths
    last = inference.smooth_encoded(rows)[-1]
    paths[:, -1] = rng.choice(len(last), count, p=last)
    order = np.argsort(edges.targets, kind="stable")
    offsets = np.searchsorted(edges.targets[order], np.arange(len(last) + 1))
    logs = np.ascontiguousarray(np.log(_chances(inference, edges, rows)[:, order]))
    fixed = offsets, edges.sources[order], logs, inference.forward_encoded(rows)
    for path in paths:
        walk_back(*fixed, rng.random(len(rows)), np.empty(len(order)), path)
    return paths
