"""Arrays that are placed to suit the processor's cache."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats

#: Fewer words stay in the first-level cache, where they may lie anyhow.
_SHORT = 128
#: Two cache lines, since processors fetch them in pairs.
_MARGIN = 16


def aligned_zeros(size: int) -> Floats:
    """Starts on a cache line, so that no vector load straddles two. A large array starts on a huge
    page, which NumPy asks for from 4 MB and through which the processor prefetches better."""
    if size < _SHORT:
        return np.zeros(size)
    boundary = 1 << 18 if size >= 1 << 19 else 8
    return _from_boundary(np.zeros(size + boundary), boundary, size)


def aligned_table(rows: int, columns: int) -> Floats:
    """Like `np.empty`. A long one starts on a cache line, so that no vector store straddles two."""
    if rows < _SHORT:
        return np.empty((rows, columns))
    return _from_boundary(np.empty(rows * columns + 8), 8, rows * columns).reshape(rows, columns)


def _from_boundary(spare: Floats, boundary: int, size: int) -> Floats:
    skipped = -ctypes.addressof(ctypes.c_char.from_buffer(spare.data)) // 8 % boundary
    return spare[skipped : skipped + size]


def aligned_copy(words: Floats) -> Floats:
    if len(words) < _SHORT:
        return words.copy()
    copy = aligned_zeros(len(words))
    copy[:] = words
    return copy


def unshared(array: NDArray[Any]) -> NDArray[Any]:
    """A copy on cache lines of its own, so that writing to it holds up no other thread."""
    copy = np.empty(array.size + 2 * _MARGIN, array.dtype)[_MARGIN:-_MARGIN].reshape(array.shape)
    copy[...] = array
    return copy
