"""CSV straight from the engine's JSON Lines, for the lines that are plain enough."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from streamhmm.kernels import csv_rows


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
        self._keys = np.frombuffer(b"".join(spellings), np.uint8), table, len(keys)
        self._cells = np.zeros((columns[-1], 2), np.int64)
        # Kept between calls, since fresh pages cost as much as the copying.
        self._out, self._left = np.empty(0, np.uint8), np.empty((0, 3), np.int64)

    def text(self, jsonl: bytes, rows_of: Callable[[list[Any]], list[str]]) -> bytes | memoryview:
        """`rows_of` makes the rows of the records that are not plain. The result lasts one call."""
        text = np.frombuffer(jsonl, np.uint8)
        n_lines = csv_rows.count_lines(text)
        room = len(text) + n_lines * (len(self._cells) + 1)
        if len(self._out) < room or len(self._left) < n_lines:
            self._out, self._left = (
                np.empty(2 * room, np.uint8),
                np.empty((2 * n_lines, 3), np.int64),
            )
        out, left = self._out, self._left
        size, n_left = csv_rows.copy_rows(text, *self._keys, self._cells, out, left)
        if not n_left:
            return out.data[:size]
        starts, stops, places = left[:n_left].T.tolist()
        lines = map(jsonl.__getitem__, map(slice, starts, stops))
        parts: list[bytes | memoryview] = []
        done = 0
        for place, row in zip(places, rows_of(list(map(msgspec.json.decode, lines))), strict=True):
            parts += out.data[done:place], row.encode()
            done = place
        return b"".join([*parts, out.data[done:size]])
