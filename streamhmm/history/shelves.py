"""Observations on disk, at a cost that does not depend on how they are spread over streams.

Sequences with neighbouring ids share a *shelf*. A commit adds one *loose* row to each shelf that
had observations, however many sequences those came from. When a shelf has gathered enough, its
rows are sorted into *chunks*, each of one sequence and with a summary. So a reader of one sequence
reads its chunks, and sifts a bounded number of loose rows, all of which are later than those.
"""

import math
import sqlite3
from collections.abc import Iterator
from itertools import pairwise, repeat

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.history.layout import Layout, Rows

SHELF = 64
#: No chunk runs across a multiple of this `t`, so coarse points are made of whole chunks.
CHUNK = 1024
_MOST_LOOSE_ROWS, _MOST_LOOSE_BYTES, _MOST_PIECES = 8192, 1 << 20, 256

_CHUNKS = f"""
    FROM chunks WHERE sequence = ?1 AND first BETWEEN ?2 - ?2 % {CHUNK} AND ?3 AND last >= ?2
"""


def shelve(
    database: sqlite3.Connection,
    number: int,
    layout: Layout,
    owners: Integers,
    rows: Rows,
    at: float,
) -> int:
    """Stores rows that are in order within each sequence. Returns the growth in bytes."""
    rows["place"] = owners % SHELF
    order = np.argsort(owners, kind="stable")
    rows, shelves = _taken(rows, order), owners[order] // SHELF
    bounds = [*np.flatnonzero(np.diff(shelves, prepend=-1)).tolist(), len(rows)]
    most = min(_MOST_LOOSE_ROWS, max(_MOST_LOOSE_BYTES // rows.itemsize, SHELF))
    # Shelves that fill in step take turns, so that no commit is long.
    turns = 2 + 2 * (len(rows) // most + len(bounds) // _MOST_PIECES)
    growth = rows.nbytes
    for start, stop in pairwise(bounds):
        key, new = (shelves.item(start), number), rows[start:stop]
        query = "SELECT count(*), total(count) FROM loose WHERE shelf = ? AND layout = ?"
        pieces, count = database.execute(query, key).fetchone()
        if turns and (pieces >= _MOST_PIECES or count + len(new) >= most):
            turns -= 1
            gathered = np.frombuffer(_loose(database, *key) + new.tobytes(), layout.row)
            database.execute("DELETE FROM loose WHERE shelf = ? AND layout = ?", key)
            growth += _sort_into_chunks(database, key[0], layout, gathered, at)
        else:
            piece = (*key, len(new), at, new.tobytes())
            database.execute("INSERT INTO loose VALUES (?, ?, ?, ?, ?)", piece)
    return growth


def _taken(rows: Rows, chosen: Integers) -> Rows:
    """As plain bytes, since NumPy would copy field by field."""
    return rows.view(f"V{rows.itemsize}").take(chosen).view(rows.dtype)


def _loose(database: sqlite3.Connection, shelf: int, layout: int) -> bytes:
    query = "SELECT rowid, rows FROM loose WHERE shelf = ? AND layout = ?"
    return b"".join([rows for _, rows in sorted(database.execute(query, (shelf, layout)))])


def _sort_into_chunks(
    database: sqlite3.Connection, shelf: int, layout: Layout, rows: Rows, at: float
) -> int:
    rows = _taken(rows, np.argsort(rows["place"], kind="stable"))
    places, t = rows["place"].astype(np.int64), rows["t"]
    starts = np.flatnonzero((np.diff(places, prepend=-1) != 0) | (t % CHUNK == 0))
    stops, summaries = np.append(starts[1:], len(rows)), layout.summarise(rows, starts)
    times, packed = layout.parts(summaries).times, rows.view(np.uint8).data
    chunks = zip(
        (shelf * SHELF + places[starts]).tolist(),
        t[starts].tolist(),
        t[stops - 1].tolist(),
        (-times[:, 0]).tolist(),
        times[:, 1].tolist(),
        repeat(at),
        [summary.tobytes() for summary in summaries],
        [packed[a:b] for a, b in pairwise([0, *(stops * rows.itemsize).tolist()])],
    )
    database.executemany("INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?, ?)", chunks)
    return summaries.nbytes


class Kept:
    """What is kept of one sequence's observations. Ranges include both ends."""

    def __init__(
        self, database: sqlite3.Connection, sequence: int, number: int, layout: Layout
    ) -> None:
        self._database, self._sequence, self.layout = database, sequence, layout
        shelf = np.frombuffer(_loose(database, sequence // SHELF, number), layout.row)
        self._loose = _taken(shelf, np.flatnonzero(shelf["place"] == sequence % SHELF))

    def pieces(
        self,
        first: int,
        last: int,
        start: float = -math.inf,
        end: float = math.inf,
        backwards: bool = False,
    ) -> Iterator[Rows]:
        """None is empty. Once a time is given, rows without one are left out."""
        timed = (start, end) != (-math.inf, math.inf)
        query = f"""
            SELECT rows {_CHUNKS} AND (NOT ?4 OR latest >= ?5 AND earliest <= ?6)
            ORDER BY first {"DESC" * backwards}
        """
        found = self._database.execute(query, (self._sequence, first, last, timed, start, end))

        def every_piece() -> Iterator[Rows]:
            yield from [self._loose] * backwards
            yield from (np.frombuffer(rows, self.layout.row) for (rows,) in found)
            yield from [self._loose] * (not backwards)

        try:
            for rows in every_piece():
                wanted = (rows["t"] >= first) & (rows["t"] <= last)
                if timed:
                    wanted &= (rows["time"] >= start) & (rows["time"] <= end)
                if wanted.any():
                    yield _taken(rows, np.flatnonzero(wanted))
        finally:
            found.close()

    def rows(self, first: int, last: int) -> Rows:
        query = f"SELECT rows {_CHUNKS} ORDER BY first"
        found = self._database.execute(query, (self._sequence, first, last))
        packed = b"".join([*(rows for (rows,) in found), self._loose.tobytes()])
        rows = np.frombuffer(packed, self.layout.row)
        return rows[slice(*rows["t"].searchsorted([first, last + 1]))]

    def summaries(self, first: int, last: int, width: int) -> Floats:
        """One for each `width` of `t`, a power of 2, from the multiple of it that holds `first`."""
        layout, origin = self.layout, first // width
        whole: list[tuple[int, bytes]] = []
        cut = [(first, last)]
        if width >= CHUNK:
            query = f"SELECT first, last, summary {_CHUNKS} ORDER BY first"
            found = self._database.execute(query, (self._sequence, first, last))
            if inside := [chunk for chunk in found if first <= chunk[0] and chunk[1] <= last]:
                whole = [(begin, summary) for begin, _, summary in inside]
                cut = [(first, inside[0][0] - 1), (inside[-1][1] + 1, last)]
        places = [np.array([begin // width - origin for begin, _ in whole], np.int64)]
        packed = b"".join(summary for _, summary in whole)
        summaries = [np.frombuffer(packed, "<f8").reshape(-1, layout.summary_width)]
        for ends in cut:
            if len(rows := self.rows(*ends)):
                points = rows["t"] // width - origin
                starts = np.flatnonzero(np.diff(points, prepend=-1))
                places.append(points[starts])
                summaries.append(layout.summarise(rows, starts))
        order = np.argsort(place := np.concatenate(places), kind="stable")
        count = last // width - origin + 1
        return layout.merge(np.concatenate(summaries)[order], place[order], count)
