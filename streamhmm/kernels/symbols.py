"""Whole numbers to symbol indices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.kernels.jit import kernel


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
