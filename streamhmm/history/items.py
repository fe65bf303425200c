"""Stored rows as the items that the history's lists give."""

import math
import sqlite3
from typing import Any

import msgspec
import numpy as np

from streamhmm.base.arrays import Integers
from streamhmm.base.times import iso_text
from streamhmm.history.layout import Feature, Layout, Rows
from streamhmm.history.paging import Item
from streamhmm.history.timeline import texts_of

_decode = msgspec.json.decode


def time_text(time: float | None) -> str | None:
    return None if time is None else iso_text(time)


def alert(row: sqlite3.Row) -> Item:
    opening, ending = _decode(row["opening"]), _decode(row["ending"] or "{}")
    acknowledged = row["acknowledgement"] and {
        "time": time_text(row["acknowledged_time"]),
        "note": _decode(row["acknowledgement"]).get("note"),
    }
    own = ("id", "stream", "epoch", "kind", "reason", "evidence", "since", "t")
    return {
        **{key: opening.get(key) for key in own},
        **{key: time_text(row[key]) for key in ("since_time", "time", "ended_time")},
        "open": bool(row["open"]),
        **{f"ended_{key}": ending.get(key) for key in ("epoch", "t", "reason")},
        "peak_evidence": ending.get("peak_evidence"),
        "until": ending.get("until"),
        "until_time": time_text(row["until_time"]),
        "summary": ending.get("summary"),
        "acknowledged": acknowledged,
    }


def rejection(row: sqlite3.Row) -> Item:
    record = _decode(row["record"])
    head = {"stream": row["stream"], "n": row["n"], "time": time_text(row["time"])}
    return head | {key: record.get(key) for key in ("input", "reason", "file", "line")}


def epoch(row: sqlite3.Row) -> Item:
    return {
        "stream": row["stream"],
        "epoch": row["epoch"],
        "model": row["layout"],
        "first": row["first"],
        "last": row["stop"] - 1,
        "decided": row["decided"] or 0,
        "first_time": time_text(row["earliest"]),
        "last_time": time_text(row["latest"]),
        "observations": row["stop"] - row["first"],
        "missing": row["missing"],
    }


def observations(
    sequence: sqlite3.Row, layout: Layout, rows: Rows, stretches: Integers
) -> list[Item]:
    t, names = rows["t"], [feature.name for feature in layout.features]
    _, lasts, states = np.vstack([stretches, [0, -1, -1]]).T  # Index -1 finds no stretch.
    found = stretches[:, 0].searchsorted(t, "right") - 1
    decided = np.array([*layout.states, None], object)[
        np.where(t <= lasts[found], states[found], -1)
    ]
    values = zip(*map(_as_sent, layout.features, layout.values(rows).T.tolist()), strict=True)
    # The shortest decimals that give the stored 32 bits, and no invented digits after them.
    posteriors = rows["posterior"].astype(str).astype(float).tolist()
    columns = t.tolist(), texts_of(rows["time"]), rows["seq"].tolist(), decided.tolist()
    items = [
        {
            "stream": sequence["stream"],
            "epoch": sequence["epoch"],
            "t": step,
            "time": time,
            "seq": seq - 1 if seq else None,
            "obs": dict(zip(names, value, strict=True)),
            "posterior": dict(zip(layout.states, posterior, strict=True)),
            "decision": decision,
        }
        for step, time, seq, decision, value, posterior in zip(
            *columns, values, posteriors, strict=True
        )
    ]
    if layout.labelled:
        for item, label in zip(items, rows["label"].tolist(), strict=True):
            item["label"] = None if label < 0 else label
    return items


def _as_sent(feature: Feature, values: list[float]) -> list[Any]:
    def sent(value: float) -> Any:
        if math.isnan(value):
            return None
        if feature.symbols is not None:
            return feature.symbols[int(value)]
        if math.isinf(value):
            return str(value)  # JSON has no number for it.
        return int(value) if value.is_integer() and abs(value) < 2**53 else value

    return list(map(sent, values))
