"""Any range of one sequence, at a bounded number of points."""

import sqlite3
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.times import iso_texts
from streamhmm.history.shelves import CHUNK, Kept

#: A longer range is drawn from the chunks' summaries, even if that gives fewer points.
_MOST_ROWS_READ = 400_000

_STRETCHES = """
    SELECT first, coalesce(last, ?4 - 1), state FROM stretches WHERE sequence = ?1 AND first <= ?3
    AND first >= coalesce(
        (SELECT max(first) FROM stretches WHERE sequence = ?1 AND first <= ?2), 0
    ) ORDER BY first
"""


def stretches_over(
    database: sqlite3.Connection, sequence: sqlite3.Row, first: int, last: int
) -> Integers:
    """The first `t`, last `t` and state of those that may reach into the range."""
    cursor = database.cursor()
    cursor.row_factory = None
    cursor.execute(_STRETCHES, (sequence["id"], first, last, sequence["decided"]))
    return np.fromiter(cursor, np.dtype((np.int64, 3)))


def texts_of(times: Floats) -> list[str | None]:
    texts = iso_texts(np.nan_to_num(times)).astype(str).astype(object)
    texts[np.isnan(times)] = None
    return list(texts.tolist())


def drawn(kept: Kept, stretches: Integers, first: int, last: int, points: int) -> dict[str, Any]:
    width, layout = CHUNK if last - first > _MOST_ROWS_READ else 1, kept.layout
    while last // width - first // width >= points:
        width *= 2
    if last < first:
        summaries, t = np.zeros((0, layout.summary_width)), np.zeros(0, np.int64)
    else:
        summaries = kept.summaries(first, last, width)
        t = np.arange(first // width, last // width + 1) * width
    parts, t = layout.parts(summaries), t.clip(min=first)
    features, column = [], 0
    for at, feature in enumerate(layout.features):
        present = parts.present[:, at : at + 1]
        tallies = parts.symbols[:, column : column + feature.tallied]
        column += feature.tallied
        features.append(
            {
                "low": _listed(-parts.lows[:, at]),
                "high": _listed(parts.highs[:, at]),
                "mean": _shares(parts.totals[:, at : at + 1], present)[0],
                "missing": _shares(parts.rows - present, parts.rows)[0],
                "shares": _shares(tallies, present) if feature.tallied else None,
            }
        )
    decided = _decided(stretches, np.append(t, last + 1), len(layout.states))
    labels = parts.labels[:, : np.flatnonzero(parts.labels.any(axis=0)).max(initial=-1) + 1]
    return {
        "first": first,
        "last": last,
        "width": width,
        "t": t.tolist(),
        "count": parts.rows[:, 0].astype(int).tolist(),
        "time": texts_of(-parts.times[:, 0]),
        "end_time": texts_of(parts.times[:, 1]),
        "features": features,
        "posterior": _shares(parts.posteriors, parts.rows),
        "peak": _listed(parts.peaks.T),
        "decisions": _shares(decided, decided.sum(axis=1, keepdims=True)),
        "labels": _shares(labels, labels.sum(axis=1, keepdims=True)) if layout.labelled else None,
    }


def _decided(stretches: Integers, edges: Integers, states: int) -> Floats:
    """How many decisions between each two edges are for each state."""
    counts = np.zeros((len(edges) - 1, states))
    for state in np.unique(stretches[:, 2]).tolist():
        firsts, lasts, _ = stretches[stretches[:, 2] == state].T
        lengths = lasts + 1 - firsts
        totals = np.cumsum(lengths)
        corners = np.column_stack([firsts, lasts + 1]).ravel()
        heights = np.column_stack([totals - lengths, totals]).ravel()
        counts[:, state] = np.diff(np.interp(edges, corners, heights))
    return counts


def _shares(amounts: Floats, totals: Floats) -> list[Any]:
    with np.errstate(divide="ignore", invalid="ignore"):
        return _listed((amounts / totals).T)


def _listed(numbers: Floats) -> list[Any]:
    cells = numbers.astype(object)
    cells[~np.isfinite(numbers)] = None
    return list(cells.tolist())
