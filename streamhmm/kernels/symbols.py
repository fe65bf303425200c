"""Whole numbers and fixed-width texts to symbol indices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.kernels.jit import inline, kernel


@kernel
def look_up(
    values: NDArray[Any], low: int, table: NDArray[np.int32], out: NDArray[np.int32]
) -> int:
    """out = table[values - low], or the table's last entry beyond it. Negative if any entry is."""
    last = np.uint64(len(table) - 1)
    signs = np.int32(0)
    for t in range(len(values)):
        offset = np.uint64(np.int64(values[t]) - low)
        code = table[offset if offset < last else last]
        out[t] = code
        signs |= code
    return int(signs)


@inline
def _slot(
    texts: NDArray[np.uint32], row: int, known: NDArray[np.uint32], slots: NDArray[np.int32]
) -> Any:
    """Where a text is in a hash table of the rows of `known`, or the free slot where it belongs."""
    mixed = np.uint64(0)
    for column in range(texts.shape[1]):
        mixed = mixed * np.uint64(1_000_003) + texts[row, column]
    mask = np.uint64(len(slots) - 1)
    slot = (mixed * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask
    while slots[slot] >= 0:
        differs = np.uint32(0)
        for column in range(texts.shape[1]):
            differs |= texts[row, column] ^ known[np.uint64(slots[slot]), column]
        if not differs:
            break
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def index_texts(known: NDArray[np.uint32], slots: NDArray[np.int32]) -> None:
    """Fills a hash table whose size is a power of two, and whose slots all hold -1."""
    for row in range(len(known)):
        slots[_slot(known, row, known, slots)] = row


@kernel
def look_up_texts(
    texts: NDArray[np.uint32],
    known: NDArray[np.uint32],
    slots: NDArray[np.int32],
    out: NDArray[np.int32],
) -> None:
    """The row of `known` that equals each text, or -1."""
    for row in range(len(texts)):
        out[row] = slots[_slot(texts, row, known, slots)]
