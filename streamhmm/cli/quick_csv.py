"""CSV straight from the engine's JSON Lines, for the lines that are plain enough."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from streamhmm.kernels import csv_rows
from streamhmm.kernels.text import PADDING, SPAN, padded

_LEFT_AT_ONCE = 4096


class QuickRows:
    """For columns that are `keys` in order, with `obs` and `posterior` spread over several."""

    def __init__(self, keys: Sequence[str], width: int, states: Sequence[str]) -> None:
        widths = [{"obs": width, "posterior": len(states)}.get(key, 1) for key in keys]
        columns = np.cumsum([0, *widths])
        inner = list(states) if "posterior" in keys else []
        spellings = [msgspec.json.encode(name) + b":" for name in (*keys, *inner)]
        bounds = np.cumsum([0, *map(len, spellings)])
        table = np.zeros((len(spellings), csv_rows.N_FACTS), np.int64)
        table[:, csv_rows.START], table[:, csv_rows.STOP] = bounds[:-1], bounds[1:]
        table[: len(keys), csv_rows.COLUMN], table[: len(keys), csv_rows.WIDTH] = (
            columns[:-1],
            widths,
        )
        if inner:
            table[keys.index("posterior"), csv_rows.NESTS] = 1
            table[len(keys) :, csv_rows.COLUMN] = columns[keys.index("posterior")] + np.arange(
                len(inner)
            )
        self._n_columns = n_columns = int(columns[-1])
        room = (
            np.empty(n_columns + SPAN + 1, np.int64),
            np.empty((n_columns + SPAN + 1, 3), np.int64),
        )
        self._fixed = padded(*spellings), table, len(keys), n_columns, *room
        self._left = np.empty((_LEFT_AT_ONCE, 3), np.int64)
        # Kept between calls, since fresh pages cost as much as the copying.
        self._out = np.empty(0, np.uint8)

    def parts(
        self, jsonl: Iterable[bytes | memoryview], rows_of: Callable[[list[Any]], list[str]]
    ) -> Iterator[bytes | memoryview]:
        """`rows_of` makes the rows of records that are not plain. A part lasts until the next."""
        text, at = padded(*jsonl), 0
        if len(self._out) < len(text) + self._n_columns:
            self._out = np.empty(2 * (len(text) + self._n_columns), np.uint8)
        out, left = self._out, self._left
        while at < len(text) - len(PADDING):
            at, size, n_left = csv_rows.copy_rows(text, at, *self._fixed, out, left)
            starts, stops, places = left[:n_left].T.tolist()
            lines = map(text.data.__getitem__, map(slice, starts, stops))
            rows, done = rows_of(list(map(msgspec.json.decode, lines))) if n_left else [], 0
            for place, row in zip(places, rows, strict=True):
                yield from (out.data[done:place], row.encode())
                done = place
            yield out.data[done:size]
