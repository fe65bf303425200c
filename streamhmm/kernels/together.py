"""Takes several beliefs through a dense matrix together.

One belief multiplies each tile once, so it waits for the matrix to come from the cache. Four use a
tile four times while it is in registers. Each sum has the terms and the order of `sum_block`, so
a belief gets the same bits in any company.

A caller `seat`s up to SEATS beliefs, has them summed, and then `collect`s each for a summed step.
`seats` is a header of integers, and then for each seat a belief's plain numbers and their sums.
"""

from typing import Any

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.belief import flatten, sum_block
from streamhmm.kernels.jit import inline, routine
from streamhmm.kernels.lanes import Layout, fma, layout_of_two_registers, load, splat, store, width
from streamhmm.kernels.matrix import Matrix, open_matrix, tile_range, tile_source
from streamhmm.kernels.views import floats, integers, row_of
from streamhmm.kernels.words import VALUES

SEATS = 16
#: A *leg* is a run of rows for one belief to take in: where it has got to, and where it stops.
AT, STOP = range(2)
# The header: who is in each seat, how many are, and the first leg that has yet to have one.
_SEATED, _WAITING, _HEADER = SEATS, SEATS + 1, SEATS + 8
# Keeps the seats of a power of two of states out of each other's cache sets.
_GAP = 8


def seats_size(padded: int) -> int:
    return _HEADER + SEATS * (2 * padded + _GAP)


@inline
def _at_seat(seats: Floats, padded: int, place: int) -> tuple[Floats, Floats]:
    at = _HEADER + place * (2 * padded + _GAP)
    return floats(seats, at, padded), floats(seats, at + padded, padded)


@inline
def seat(layout: Layout, padded: int, belief: Floats, seats: Floats, place: int) -> None:
    flatten(layout, padded, belief, _at_seat(seats, padded, place)[0])


@inline
def collect(layout: Layout, padded: int, seats: Floats, place: int, scratch: Floats) -> None:
    sums = _at_seat(seats, padded, place)[1]
    for first in range(0, padded, width(layout)):
        store(scratch, VALUES + first, load(layout, sums, first))


@inline
def occupant(seats: Floats, place: int) -> int:
    return integers(seats, 0, SEATS)[place]  # type: ignore[no-any-return]


@inline
def _add_tile(layout: Layout, matrix: Matrix, tile: int, lane: int, values: Any, sums: Any) -> Any:
    """To four sums, over as many of the tile's lanes as two registers hold."""
    part = load(layout_of_two_registers(), matrix.tiles, tile * width(layout) + lane)
    source, (a, b, c, d), (w, x, y, z) = tile_source(layout, matrix.sources, tile), values, sums
    w, x = fma(part, a[source], w), fma(part, b[source], x)
    return w, x, fma(part, c[source], y), fma(part, d[source], z)


@inline
def _sum_four(layout: Layout, matrix: Matrix, first: int, seats: Floats, place: int) -> None:
    strip, padded = layout_of_two_registers(), matrix.padded
    start, stop = tile_range(layout, matrix.bounds, first)
    a, b = _at_seat(seats, padded, place), _at_seat(seats, padded, place + 1)
    c, d = _at_seat(seats, padded, place + 2), _at_seat(seats, padded, place + 3)
    values, sums = (a[0], b[0], c[0], d[0]), (a[1], b[1], c[1], d[1])
    # A processor with such wide registers has enough of them for the even and the odd tiles' sums.
    at_once, zero = width(strip) == width(layout), splat(strip, 0.0)
    for lane in range(0, width(layout), width(strip)):
        even = odd = zero, zero, zero, zero
        for tile in range(start, stop, 2):
            even = _add_tile(layout, matrix, tile, lane, values, even)
            if at_once:
                odd = _add_tile(layout, matrix, tile + 1, lane, values, odd)
        for tile in range(stop if at_once else start + 1, stop, 2):
            odd = _add_tile(layout, matrix, tile, lane, values, odd)
        for index in range(4):
            store(sums[index], first + lane, even[index] + odd[index])


@routine
def sum_seated(layout: Layout, words: Floats, seats: Floats, count: int) -> None:
    matrix = open_matrix(layout, words)
    fours = (count + 1) // 4 * 4  # Three are summed sooner as four, whatever is in the last seat.
    for first in range(0, matrix.padded, width(layout)):
        for place in range(0, fours, 4):
            _sum_four(layout, matrix, first, seats, place)
        for place in range(fours, count):
            values, sums = _at_seat(seats, matrix.padded, place)
            store(sums, first, sum_block(layout, matrix, first, values))


@routine
def sum_legs(layout: Layout, words: Floats, legs: Integers, beliefs: Floats, seats: Floats) -> int:
    """Gives the seats of finished legs to waiting ones, and sums all. Returns how many there are,
    which is 0 once every leg has finished."""
    padded, header, count = open_matrix(layout, words).padded, integers(seats, 0, _HEADER), 0
    place, waiting = 0, header[_WAITING]
    while count < SEATS and (place < header[_SEATED] or waiting < len(legs)):
        if place < header[_SEATED]:
            leg, place = header[place], place + 1
        else:
            leg, waiting = waiting, waiting + 1
        if legs[leg, AT] != legs[leg, STOP]:
            seat(layout, padded, row_of(beliefs, leg), seats, count)
            header[count], count = leg, count + 1
    header[_SEATED], header[_WAITING] = count, waiting if count else 0
    sum_seated(layout, words, seats, count)
    return count
