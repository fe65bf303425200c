"""Parameters as a vector of unconstrained numbers, in which the likelihood has a curvature."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats


class Free(NamedTuple):
    vector: Floats
    #: From any such vector back to what it stands for.
    rebuild: Callable[[Floats], Any]


def joined(pieces: Mapping[str, Free], build: Callable[[dict[str, Any]], Any]) -> Free:
    """One vector for all the pieces. `build` gets what they rebuild, by name."""
    ends = np.cumsum([len(piece.vector) for piece in pieces.values()], dtype=np.int64)

    def rebuild(vector: Floats) -> Any:
        parts = zip(pieces.items(), np.split(vector, ends), strict=False)
        return build({name: piece.rebuild(part) for (name, piece), part in parts})

    return Free(np.concatenate([[], *(piece.vector for piece in pieces.values())]), rebuild)


def between(values: Floats, low: float = -np.inf, high: float = np.inf) -> Free:
    """As they are, as logs or as log odds. A value on a bound stays there."""
    inside = (low < values) & (values < high)
    vector = values[inside]
    if np.isfinite(low) or np.isfinite(high):
        above = np.log(vector - low) if np.isfinite(low) else 0.0
        vector = np.asarray(above - (np.log(high - vector) if np.isfinite(high) else 0.0))

    def rebuild(free: Floats) -> Floats:
        rebuilt = values.copy()
        if np.isfinite(low):
            odds = np.exp(free)
            free = low + ((high - low) * odds / (1 + odds) if np.isfinite(high) else odds)
        elif np.isfinite(high):
            free = high - np.exp(-free)
        rebuilt[inside] = free
        return rebuilt

    return Free(vector, rebuild)


def shares(table: Floats) -> Free:
    """Each probability as the log of its ratio to the largest in its row. Zeros stay zero."""
    ratios = table / table.max(axis=1, keepdims=True)
    moves = table > 0
    moves[np.arange(len(table)), table.argmax(axis=1)] = False

    def rebuild(free: Floats) -> Floats:
        rebuilt = ratios.copy()
        rebuilt[moves] = np.exp(free)
        return np.asarray(rebuilt / rebuilt.sum(axis=1, keepdims=True))

    return Free(np.log(ratios[moves]), rebuild)


def spreads(values: Floats, form: str | None) -> Free:
    """Variances as logs; covariances as Cholesky factors, each row divided by its diagonal."""
    distinct = values[:1] if form == "tied" else values[:, :1] if form == "spherical" else values
    if values.ndim == 2:
        logs = between(distinct, 0.0)
        return Free(logs.vector, lambda free: np.broadcast_to(logs.rebuild(free), values.shape))
    factors, identity = np.linalg.cholesky(distinct), np.eye(values.shape[1])
    scales, lower = np.diagonal(factors, axis1=1, axis2=2), np.tri(len(identity), k=-1, dtype=bool)

    def build(pieces: dict[str, Any]) -> Floats:
        rebuilt = np.tile(identity, (len(distinct), 1, 1))
        rebuilt[:, lower] = pieces["slopes"]
        rebuilt *= pieces["scales"][:, :, None]
        return np.broadcast_to(rebuilt @ rebuilt.swapaxes(1, 2), values.shape)

    slopes = (factors / scales[:, :, None])[:, lower]
    return joined({"scales": between(scales, 0.0), "slopes": between(slopes)}, build)
