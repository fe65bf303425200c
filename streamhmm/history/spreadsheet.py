"""Any range of alerts, stretches or observations as CSV, a piece at a time."""

from collections.abc import Iterator
from typing import Any

import msgspec

from streamhmm.base.spreadsheets import csv_text
from streamhmm.history.paging import Item
from streamhmm.history.queries import History

_ALERT = """
    id stream epoch kind reason evidence since t since_time time until until_time ended_epoch
    ended_t ended_time ended_reason summary peak_evidence acknowledged.time acknowledged.note
"""
_STRETCH = "stream epoch state first last first_time last_time"
_HEADS = {"alerts": _ALERT, "stretches": _STRETCH, "observations": "stream epoch t time seq"}
KINDS = tuple(_HEADS)
_ROWS_A_PIECE = 2000


class Bookmark(msgspec.Struct, frozen=True):
    """Where a download stands. Its columns are settled at the start, and a new model adds none."""

    columns: list[str]
    after: str | None


def csv_pieces(history: History, kind: str, **filters: Any) -> Iterator[bytes]:
    piece, bookmark = csv_piece(history, kind, filters, None)
    yield piece
    while bookmark is not None:
        piece, bookmark = csv_piece(history, kind, filters, bookmark)
        yield piece


def csv_piece(
    history: History, kind: str, filters: Item, bookmark: Bookmark | None
) -> tuple[bytes, Bookmark | None]:
    """The mark before the header makes Excel read UTF-8."""
    paging = {"after": bookmark and bookmark.after, "limit": _ROWS_A_PIECE}
    page = getattr(history, kind)(**filters | paging)
    columns = _columns(history, kind, filters) if bookmark is None else bookmark.columns
    head = b"" if bookmark else "\ufeff".encode() + csv_text([[_title(name)] for name in columns])
    rows = csv_text([_cells(page["items"], column) for column in columns])
    return head + rows, page["next"] and Bookmark(columns, page["next"])


def _columns(history: History, kind: str, filters: Item) -> list[str]:
    columns = _HEADS[kind].split()
    if kind == "observations":
        models = history.models(filters["stream"], filters.get("epoch"))
        columns += [f"obs.{each['name']}" for model in models for each in model["features"]]
        columns += ["decision", *(f"posterior.{s}" for model in models for s in model["states"])]
    return list(dict.fromkeys(columns))


def _title(column: str) -> str:
    return "obs" if column == "obs.obs" else column


def _cells(items: list[Item], column: str) -> list[Any]:
    field, dot, key = column.partition(".")
    return [(item[field] or {}).get(key) if dot else item[field] for item in items]
