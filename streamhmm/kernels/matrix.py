"""The transition matrix as kernels read it: one format for dense and sparse models.

Target states are cut into blocks of one vector's width. A *tile* is one source state's
probabilities of entering one block, and only tiles that hold a transition are stored.
A large matrix that would store most tiles is *full*: it stores all, and each one's largest
logarithm, by which Viterbi passes over those that cannot win.
"""

from typing import NamedTuple

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.allocation import aligned_zeros
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.lanes import Layout, highest, is_single, load, width
from streamhmm.kernels.views import floats, integers

#: Smaller transitions are rounded up to this in the linear form. See `belief.FLOOR`.
LEAST_TRANSITION = 2.0**-390

#: The forms in which each probability is stored.
LINEAR, LOG, MANTISSA, EXPONENT = range(4)

_N_STATES, _PADDED, _N_TILES, _PITCH = range(4)
_HEADER = 8  # Those four, in one cache line.
_SMALL = [Layout(lanes, single=True) for lanes in (2, 4, 8, 16)]
DENSE, _SPARSE = Layout(16, single=False), Layout(4, single=False)
_LEAST_FULL = 64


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
) -> tuple[Integers, Integers, Integers, bool]:
    """Each tile's source, the bounds of each block's tiles, each transition's place, and whether
    the matrix is full."""
    padded, lanes = layout.padded(n_states), layout.width
    if padded == lanes:  # A lone block has a tile for every source.
        places = sources.astype(np.int64) * padded + targets
        return np.arange(padded), np.array([0, padded]), places, False
    pitch, blocks = n_states + n_states % 2, padded // lanes
    is_full = layout is DENSE and n_states >= _LEAST_FULL
    if not is_full or 4 * len(sources) <= 3 * pitch * padded:
        used, holders = _find_tiles(layout, n_states, sources, targets)
        is_full &= 4 * len(used) > 3 * pitch * blocks
    if is_full:
        places = (targets.astype(np.int64) // lanes * pitch + sources) * lanes + (
            targets & lanes - 1
        )
        return np.tile(np.arange(pitch), blocks), pitch * np.arange(blocks + 1), places, True
    block_of_used = used // padded
    counts = np.bincount(block_of_used, minlength=padded // layout.width)
    # Empty tiles bring each block to an even number, at least two: sums take them in pairs.
    bounds = np.concatenate([[0], np.cumsum(np.maximum(counts + counts % 2, 2))])
    moved = bounds[:-1] - (np.cumsum(counts) - counts)
    position_of_used = np.arange(len(used)) + moved[block_of_used]
    tile_sources = np.zeros(bounds[-1], np.int64)
    tile_sources[position_of_used] = used % padded
    places = position_of_used[holders] * layout.width + (targets & (layout.width - 1))
    return tile_sources, bounds, places, False


def pack_matrix(
    layout: Layout, n_states: int, sources: Integers, targets: Integers, probabilities: Floats
) -> PackedMatrix:
    padded = layout.padded(n_states)
    tile_sources, bounds, places, is_full = _arrange(layout, n_states, sources, targets)
    count, size = len(tile_sources), len(tile_sources) * layout.width
    tiles_end = _HEADER + 4 * size
    index_start = tiles_end + padded
    index_end = index_start + count + len(bounds)
    words = aligned_zeros(index_end + is_full * (count + layout.width))
    words.view(np.int64)[: _PITCH + 1] = n_states, padded, count, is_full * bounds[1]
    words[_HEADER:][places] = probabilities
    _fill_forms(words[_HEADER:tiles_end].reshape(4, size), LEAST_TRANSITION)
    words[tiles_end:index_start] = np.bincount(targets, minlength=padded) == 0
    words[index_start:index_end].view(np.int64)[:] = np.concatenate([tile_sources, bounds])
    if is_full:
        find_peaks(layout, words)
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
def open_peaks(layout: Layout, words: Floats) -> tuple[int, Floats]:
    """How many tiles each block has, or 0 unless the matrix is full; and the tiles' peaks."""
    header, lanes = integers(words, 0, _HEADER), width(layout)
    padded, count = header[_PADDED], header[_N_TILES]
    start = _HEADER + 4 * count * lanes + padded + count + padded // lanes + 1
    return header[_PITCH], floats(words, start, len(words) - start)


@kernel
def find_peaks(layout: Layout, words: Floats) -> None:
    matrix, (pitch, peaks) = open_matrix(layout, words), open_peaks(layout, words)
    for tile in range(len(matrix.sources) if pitch else 0):
        peaks[tile] = highest(load(layout, matrix.tiles, LOG * matrix.size + tile * width(layout)))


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
