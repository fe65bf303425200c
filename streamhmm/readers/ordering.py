"""Puts a file that was not saved in order of time into it.

The first rows decide. A file that is in order there is never held in memory.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.times import TimeGrammar
from streamhmm.engine import Batch
from streamhmm.readers.options import InputError

_ROWS_JUDGED = 200
_ROWS_AT_ONCE = 1 << 13
_COLUMNS = ("values", "streams", "times", "features", "lines", "labels", "kept")


def in_order_of_time(
    batches: Iterator[Batch], grammar: TimeGrammar, live: bool, notify: Callable[[str], None]
) -> Iterator[Batch]:
    """A pipe cannot be put in order, so its first batch is only judged."""
    start: list[Batch] = []
    for batch in batches:
        start.append(batch)
        if live or not (batch.times or batch.rejected) or sum(map(len, start)) >= _ROWS_JUDGED:
            break
    batches = chain(start, batches)
    if not any(batch.times for batch in start):
        return batches
    first = _joined(start)
    seconds = grammar.column(first.times or ())[0]
    if grammar.may_be_days(seconds) and ":" not in str(first.times):
        doubt = "the times may be a spreadsheet's dates or seconds: give --time-format excel or s"
        if not live and (seconds % 1 > 0).any():  # Whole ones are as often a count.
            raise InputError(doubt)
        notify(doubt)
    if any(batch.seqs or batch.runs for batch in start):
        return batches
    back, forward = _steps(first, seconds)
    is_newest_first = len(back) > 9 * forward
    is_by_feature = first.features is not None and (back or len(set(first.features)) == 1)
    if not live and (is_newest_first or is_by_feature):
        if back:
            notify("the rows are not in order of time, so they are taken in that order")
        return _sorted(_joined(list(batches)), grammar, is_newest_first)
    if back:
        where = f"the time runs backwards at line {np.asarray(first.lines)[back[0]]}"
        if len(back) > max(2, forward // 3):
            raise InputError(
                f"{where}, and {len(back) - 1:,} more times: sort the rows by time, oldest first, "
                "or give --stream-column if they are of several streams"
            )
        notify(f"{where}; if the rows are of several streams, give --stream-column")
    return batches


def _steps(rows: Batch, seconds: Floats) -> tuple[list[int], int]:
    """The rows that are earlier than the one before in their stream, and how many are later."""
    latest: dict[str, float] = {}
    back, forward = [], 0
    for row in np.flatnonzero(~np.isnan(seconds)).tolist():
        stream = str(rows.streams and rows.streams[row])
        before, latest[stream] = latest.get(stream, seconds[row]), seconds[row]
        back += [row] if seconds[row] < before else []
        forward += int(seconds[row] > before)
    return back, forward


def _sorted(rows: Batch, grammar: TimeGrammar, from_the_end: bool) -> Iterator[Batch]:
    seconds, reasons = grammar.column(rows.times or ())
    if reasons:
        row = min(reasons)
        raise InputError(f"line {np.asarray(rows.lines)[row]}: {reasons[row]}")
    # A row without a time stays beside the one before it.
    seconds = seconds[np.maximum.accumulate(np.where(np.isnan(seconds), 0, np.arange(len(rows))))]
    order = np.arange(len(rows))[:: -1 if from_the_end else 1]
    order = order[np.argsort(seconds[order], kind="stable")]
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        yield rows.take(order[first : first + _ROWS_AT_ONCE].tolist())


def _joined(batches: list[Batch]) -> Batch:
    columns: dict[str, Any] = {}
    for name in _COLUMNS:
        parts = [(getattr(batch, name), len(batch)) for batch in batches]
        if any(part is not None for part, _ in parts):
            columns[name] = list(chain.from_iterable(_listed(*part) for part in parts))
    rows, offset = Batch(**columns), 0
    for batch in batches:
        rows.rejected |= {offset + row: rejection for row, rejection in batch.rejected.items()}
        offset += len(batch)
    return rows


def _listed(column: Any, count: int) -> Any:
    if column is None or isinstance(column, str):
        return [column] * count
    return column.tolist() if isinstance(column, np.ndarray) else column
