"""The transition matrix as kernels read it: one format for dense and sparse models.

Target states are cut into blocks of one vector's width. A *tile* is one source state's
probabilities of entering one block, and only tiles that hold a transition are stored.
"""

from typing import NamedTuple

import numpy as np

from streamhmm.kernels.jit import inline
from streamhmm.kernels.lanes import Layout, is_single, width
from streamhmm.kernels.views import Floats, Integers, aligned_zeros, floats, integers

#: Smaller transitions are rounded up to this in the linear form. See `belief.FLOOR`.
LEAST_TRANSITION = 2.0**-390

#: The forms in which each probability is stored.
LINEAR, LOG, MANTISSA, EXPONENT = range(4)

_HEADER = 8  # One cache line: states, padded states, tiles.
_SMALL = [Layout(lanes, single=True) for lanes in (2, 4, 8, 16)]
_DENSE, _SPARSE = Layout(16, single=False), Layout(4, single=False)


class PackedMatrix(NamedTuple):
    words: Floats
    #: Where each given transition lies within one form of the tiles.
    places: Integers
    #: The length of one form.
    size: int


def choose_layout(n_states: int, sources: Integers, targets: Integers) -> Layout:
    for layout in _SMALL:
        if n_states <= layout.width:
            return layout
    narrow, broad = (
        len(_find_tiles(layout, n_states, sources, targets)) for layout in (_SPARSE, _DENSE)
    )
    return _SPARSE if narrow < 2 * broad else _DENSE


def _find_tiles(layout: Layout, n_states: int, sources: Integers, targets: Integers) -> Integers:
    """The tiles in use, as sorted numbers: block * padded states + source."""
    padded = layout.padded(n_states)
    if padded == layout.width:
        return np.arange(padded)
    return np.unique(targets // layout.width * padded + sources)


def probability_forms(probabilities: Floats, least: float = 0.0) -> Floats:
    """The four forms, stacked. Zero has the exponent -inf."""
    fraction, exponent = np.frexp(probabilities)
    possible = probabilities > 0
    with np.errstate(divide="ignore"):
        logs = np.log(probabilities)
    return np.stack(
        [
            np.where(possible, np.maximum(probabilities, least), 0.0),
            logs,
            np.where(possible, 2 * fraction, 1.0),
            np.where(possible, exponent - 1.0, -np.inf),
        ]
    )


def pack_vector(layout: Layout, probabilities: Floats) -> Floats:
    """Start or end probabilities, padded, in the four forms."""
    padded = np.zeros(layout.padded(len(probabilities)))
    padded[: len(probabilities)] = probabilities
    return probability_forms(padded).ravel()


def pack_matrix(
    layout: Layout, n_states: int, sources: Integers, targets: Integers, probabilities: Floats
) -> PackedMatrix:
    padded = layout.padded(n_states)
    used = _find_tiles(layout, n_states, sources, targets)
    block_of_used = used // padded
    counts = np.bincount(block_of_used, minlength=padded // layout.width)
    # Empty tiles bring each block to an even number, at least two: sums take them in pairs.
    bounds = np.concatenate([[0], np.cumsum(np.maximum(counts + counts % 2, 2))])
    moved = bounds[:-1] - (np.cumsum(counts) - counts)
    position_of_used = np.arange(len(used)) + moved[block_of_used]
    tile_sources = np.zeros(bounds[-1], np.int64)
    tile_sources[position_of_used] = used % padded

    block, lane = np.divmod(targets, layout.width)
    places = position_of_used[np.searchsorted(used, block * padded + sources)] * layout.width + lane
    tiles = np.zeros(len(tile_sources) * layout.width)
    tiles[places] = probabilities

    tiles_end = _HEADER + 4 * len(tiles)
    index_start = tiles_end + padded
    words = aligned_zeros(index_start + len(tile_sources) + len(bounds))
    words[:3].view(np.int64)[:] = n_states, padded, len(tile_sources)
    words[_HEADER:tiles_end] = probability_forms(tiles, LEAST_TRANSITION).ravel()
    words[tiles_end:index_start] = np.bincount(targets, minlength=padded) == 0
    words[index_start:].view(np.int64)[:] = np.concatenate([tile_sources, bounds])
    return PackedMatrix(words, places, len(tiles))


class Matrix(NamedTuple):
    """A packed matrix opened inside a kernel. In a single layout its sizes are constants."""

    n_states: int
    padded: int
    #: The length of one form: form f of tile k starts at f * size + k * width in `tiles`.
    size: int
    tiles: Floats
    #: 1 for padding and for a state that no transition enters, otherwise 0.
    unentered: Floats
    sources: Integers
    bounds: Integers


@inline
def open_matrix(layout: Layout, words: Floats) -> Matrix:
    header, lanes = integers(words, 0, 3), width(layout)
    padded = lanes if is_single(layout) else header[1]
    count = lanes if is_single(layout) else header[2]
    size = count * lanes
    return Matrix(
        header[0],
        padded,
        size,
        floats(words, _HEADER, 4 * size),
        floats(words, _HEADER + 4 * size, padded),
        integers(words, _HEADER + 4 * size + padded, count),
        integers(words, _HEADER + 4 * size + padded + count, padded // lanes + 1),
    )


@inline
def tile_range(layout: Layout, bounds: Integers, first_state: int) -> tuple[int, int]:
    """The tiles of the block that begins at `first_state`."""
    if is_single(layout):
        return 0, width(layout)
    block = np.uint64(first_state) // np.uint64(width(layout))
    return bounds[block], bounds[block + np.uint64(1)]


@inline
def tile_source(layout: Layout, sources: Integers, tile: int) -> np.uint64:
    """Unsigned, so that indexing with it needs no test for a negative."""
    return np.uint64(tile if is_single(layout) else sources[np.uint64(tile)])
