"""Columns by name: a data frame's sequences and labels, and the order in which a model reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamhmm.base.errors import ModelError
from streamhmm.base.missing import is_missing
from streamhmm.base.wording import brief, listing, suggestion
from streamhmm.learning.corpus import column_of, first_present, is_listed
from streamhmm.model.frames import sequences_in


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns")


def split_frame(data: Any, by: Any, labels: Any) -> tuple[Any, Any]:
    """A sequence for each value of the columns `by`, and its labels, which may be a column too."""
    keys = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    if not is_frame(data):
        if keys:
            raise ModelError("by names a column, so the data must be one data frame")
        if isinstance(labels, str) and isinstance(data, list) and all(map(is_frame, data)):
            parts = [split_frame(frame, None, labels) for frame in data]
            return [frame for frame, _ in parts], [own for _, own in parts]
        return data, labels
    taken = [*keys, labels] if isinstance(labels, str) else keys
    require_columns(taken, list(data.columns))
    labels = data[labels].to_list() if isinstance(labels, str) else labels
    rest = data[[name for name in data.columns if name not in taken]] if taken else data
    if not keys:
        return rest, labels
    groups = list(sequences_in(data, keys))
    if labels is not None:
        if not is_listed(labels) or len(given := column_of(labels)) != len(data):
            raise ModelError("with by, give a label for each row of the frame, or a column's name")
        labels = [[given[row] for row in rows.tolist()] for rows in groups]
    return [getattr(rest, "iloc", rest)[rows] for rows in groups], labels


def require_columns(wanted: Sequence[str], names: Sequence[Any]) -> None:
    for name in wanted:
        if name not in names:
            remedy = suggestion(str(name), list(map(str, names)))
            raise ModelError(f"there is no column {brief(name)}; {remedy}")


def first_columns(sequences: Sequence[Any]) -> tuple[int, list[str] | None]:
    """How many values the first observation has, and their names if it gives them."""
    for sequence in sequences:
        if is_frame(sequence):
            names = list(sequence.columns)
            return len(names), names if all(isinstance(name, str) for name in names) else None
        if (first := first_present(column_of(sequence))) is not None:
            width = len(first) if is_listed(first) or isinstance(first, Mapping) else 1
            named = first if isinstance(first, Mapping) else getattr(first, "_fields", None)
            return max(width, 1), None if named is None else list(named)
    return 1, None


def columns_of(sequence: Any, names: Sequence[str], wanted: Sequence[str]) -> Any:
    """The `wanted` columns in that order, of a sequence whose columns are `names`."""
    if is_frame(sequence) and set(wanted) <= set(sequence.columns):
        return sequence[list(wanted)]
    rows, places = column_of(sequence), list(map(names.index, wanted))
    if isinstance(rows, np.ndarray) and rows.shape[1:] == (len(names),):
        return rows[:, places]

    def chosen(row: Any) -> Any:
        row = row._asdict() if hasattr(row, "_asdict") else row
        if isinstance(row, Mapping):
            require_columns(wanted, list(row))
            return [row[name] for name in wanted]
        cells = list(row) if is_listed(row) else [row] * (len(names) if is_missing(row) else 1)
        if len(cells) != len(names):
            raise ModelError(f"expected a value each for {listing(names)}, not {brief(row)}")
        return [cells[place] for place in places]

    return list(map(chosen, rows))
