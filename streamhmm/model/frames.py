"""Data frames of pandas and Polars: their sequences going in, and their states coming out."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ObservationError
from streamhmm.base.wording import brief, listing
from streamhmm.model.inference import Inference


def observations_in(frame: Any, features: Sequence[str] | None, by: Sequence[str]) -> Any:
    """The model's own columns or, if it names none, all but those of `by`."""
    columns = list(getattr(frame, "columns", ()))
    if absent := [
        name for name in (*by, *(features or () if columns else ())) if name not in columns
    ]:
        raise ObservationError(
            f"the frame has no column {brief(absent[0])}; it has {listing(columns) or 'none'}"
        )
    names = list(features or (name for name in columns if name not in by))
    return frame[names if len(names) > 1 else names[0]] if columns else frame


def sequences_in(frame: Any, by: Sequence[str]) -> Iterator[Integers]:
    """The positions of each group's rows, in order. Rows without a key are a group too."""
    groups: dict[Any, int] = {}
    columns = ([None if _is_null(key) else key for key in frame[name].to_list()] for name in by)
    numbers = [groups.setdefault(key, len(groups)) for key in zip(*columns, strict=True)]
    order = np.argsort(numbers, kind="stable")
    yield from np.split(order, np.cumsum(np.bincount(np.array(numbers, np.int64)))[:-1])


def _is_null(key: Any) -> bool:
    return (key != key) is not False


def decode_frame(inference: Inference, states: Sequence[str], frame: Any, by: Any) -> Any:
    keys = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    encoded = inference.emission.encode(observations_in(frame, inference.emission.features, keys))
    path, smoothed = np.empty(len(encoded), np.int64), np.empty((len(encoded), len(states)))
    for rows in sequences_in(frame, keys) if keys else [np.arange(len(encoded))]:
        try:
            path[rows] = inference.viterbi_encoded(encoded[rows])[0]
            smoothed[rows] = inference.smooth_encoded(encoded[rows])
        except ObservationError as error:
            raise ObservationError(error.reason, int(rows[error.position])) from None
    return _states_frame(frame, states, path, smoothed)


def _states_frame(like: Any, states: Sequence[str], path: Integers, smoothed: Floats) -> Any:
    """In the library of `like`, with its index. For anything else, pandas."""
    columns: dict[str, Any] = {"state": np.array(states, object)[path].tolist()}
    columns |= {f"posterior.{name}": smoothed[:, index] for index, name in enumerate(states)}
    if type(like).__module__.startswith("polars"):
        return sys.modules["polars"].DataFrame(columns)
    import pandas

    is_indexed = isinstance(like, pandas.DataFrame | pandas.Series)
    return pandas.DataFrame(columns, index=like.index if is_indexed else None)
