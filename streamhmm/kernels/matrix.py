"""The transition matrix as kernels read it: one format for dense and sparse models.

Target states are cut into blocks of one vector's width. A *tile* is one source state's
probabilities of entering one block, and only tiles that hold a transition are stored.
"""

from typing import NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.jit import inline
from streamhmm.kernels.lanes import Layout, is_single, width
from streamhmm.kernels.views import aligned_zeros, floats, integers

#: Smaller transitions are rounded up to this in the linear form. See `belief.FLOOR`.
LEAST_TRANSITION = 2.0**-390

#: The forms in which each probability is stored.
LINEAR, LOG, MANTISSA, EXPONENT = range(4)

_N_STATES, _PADDED, _N_TILES = range(3)
_HEADER = 8  # Those three, in one cache line.
_SMALL = [Layout(lanes, single=True) for lanes in (2, 4, 8, 16)]
DENSE, _SPARSE = Layout(16, single=False), Layout(4, single=False)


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
    if 2 * len(sources) > n_states**2:
        return DENSE
    narrow, broad = (
        len(_find_tiles(layout, n_states, sources, targets)[0]) for layout in (_SPARSE, DENSE)
    )
    return _SPARSE if narrow < 2 * broad else DENSE


def _find_tiles(
    layout: Layout, n_states: int, sources: Integers, targets: Integers
) -> tuple[Integers, Integers]:
    """The tiles to store, as sorted numbers (block * padded states + source), and which of them
    holds each transition."""
    padded = layout.padded(n_states)
    numbers = targets // layout.width * padded + sources
    if padded**2 > 16 * len(numbers):
        return np.unique(numbers, return_inverse=True)
    used = np.bincount(numbers) > 0  # Quicker than sorting, where the matrix is full enough.
    return np.flatnonzero(used), (np.cumsum(used) - 1)[numbers]


def _fill_forms(forms: Floats, least: float) -> None:
    """From probabilities in the LINEAR row to all four. Zero has the exponent -inf."""
    linear = forms[LINEAR]
    zero = linear == 0
    with np.errstate(divide="ignore"):
        np.log(linear, out=forms[LOG])
    fraction, exponent = np.frexp(linear)
    np.maximum(2 * fraction, 1.0, out=forms[MANTISSA])
    forms[EXPONENT] = exponent - 1
    forms[EXPONENT, zero] = -np.inf
    np.maximum(linear, least, out=linear, where=~zero)


def pack_vector(layout: Layout, probabilities: Floats) -> Floats:
    """Start or end probabilities, padded, in the four forms."""
    forms = np.zeros((4, layout.padded(len(probabilities))))
    forms[LINEAR, : len(probabilities)] = probabilities
    _fill_forms(forms, 0.0)
    return forms.ravel()


def _arrange(
    layout: Layout, n_states: int, sources: Integers, targets: Integers
) -> tuple[Integers, Integers, Integers]:
    """Each tile's source, the bounds of each block's tiles, and each transition's place."""
    padded = layout.padded(n_states)
    if padded == layout.width:  # A lone block has a tile for every source.
        return np.arange(padded), np.array([0, padded]), sources.astype(np.int64) * padded + targets
    used, holders = _find_tiles(layout, n_states, sources, targets)
    block_of_used = used // padded
    counts = np.bincount(block_of_used, minlength=padded // layout.width)
    # Empty tiles bring each block to an even number, at least two: sums take them in pairs.
    bounds = np.concatenate([[0], np.cumsum(np.maximum(counts + counts % 2, 2))])
    moved = bounds[:-1] - (np.cumsum(counts) - counts)
    position_of_used = np.arange(len(used)) + moved[block_of_used]
    tile_sources = np.zeros(bounds[-1], np.int64)
    tile_sources[position_of_used] = used % padded
    places = position_of_used[holders] * layout.width + (targets & (layout.width - 1))
    return tile_sources, bounds, places


def pack_matrix(
    layout: Layout, n_states: int, sources: Integers, targets: Integers, probabilities: Floats
) -> PackedMatrix:
    padded = layout.padded(n_states)
    tile_sources, bounds, places = _arrange(layout, n_states, sources, targets)
    size = len(tile_sources) * layout.width
    tiles_end = _HEADER + 4 * size
    index_start = tiles_end + padded
    words = aligned_zeros(index_start + len(tile_sources) + len(bounds))
    words.view(np.int64)[[_N_STATES, _PADDED, _N_TILES]] = n_states, padded, len(tile_sources)
    words[_HEADER:][places] = probabilities
    _fill_forms(words[_HEADER:tiles_end].reshape(4, size), LEAST_TRANSITION)
    words[tiles_end:index_start] = np.bincount(targets, minlength=padded) == 0
    words[index_start:].view(np.int64)[:] = np.concatenate([tile_sources, bounds])
    return PackedMatrix(words, places, size)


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
    header, lanes = integers(words, 0, _HEADER), width(layout)
    padded = lanes if is_single(layout) else header[_PADDED]
    count = lanes if is_single(layout) else header[_N_TILES]
    size = count * lanes
    return Matrix(
        header[_N_STATES],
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
