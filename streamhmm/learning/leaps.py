"""Fewer passes of EM, by leaping to where its statistics are heading.

A pass maps the statistics that made a model to those that the model expects, and EM creeps towards
a fixed point of that map. The last few passes show where it lies. What leaps is the statistics and
not the parameters, so the one update still makes each model, under all of its rules. A leap may
lower the objective: the next pass shows that, and `undo` then gives the plain statistics back.
"""

from collections.abc import Sequence

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.kernels.extrapolation import DEPTH, IMAGES, POINT, ROWS, extrapolate

#: Beyond so many statistics, remembering a few passes would take much memory.
_MOST_NUMBERS = 1 << 16
#: After each leap in a row that fails, twice as many passes stay plain, up to this.
_LONGEST_PAUSE = 16


class Leaps:
    """For one run of EM."""

    def __init__(self) -> None:
        self._memory, self._system = np.empty((ROWS, 0)), np.zeros((DEPTH + 1, DEPTH))
        self._arrays: Sequence[Floats] = ()
        #: Steps are numbered: the latest, the first that is of use, and the first that may leap.
        self._newest = self._oldest = self._resume = 0
        self._pause = 0
        #: Whether the latest statistics were moved.
        self.leapt = False
        #: Whether they lay much nearer to those that made their model than the ones before did.
        self.is_closing = False

    def take(self, arrays: Sequence[Floats] | None, may_leap: bool) -> None:
        """Notes a pass's statistics, and may move them on in place."""
        self._pause = 0 if self.leapt else self._pause
        self.leapt = self.is_closing = False
        if arrays is None:
            return
        image = np.concatenate(arrays, axis=None)
        if len(image) != self._memory.shape[1]:
            if len(image) <= _MOST_NUMBERS:
                self._memory, self._oldest = np.zeros((ROWS, len(image))), self._newest + 1
                self._memory[POINT] = image
            return
        self._newest += 1
        older = min(self._newest - self._oldest, DEPTH - 1)
        older *= may_leap and self._newest >= self._resume
        self.leapt, self.is_closing = extrapolate(
            image, self._memory, self._newest, older, self._system
        )
        if self.leapt:
            self._arrays = arrays
            self._write(image)

    def undo(self) -> None:
        """Puts back the statistics that were last moved."""
        self._memory[POINT] = plain = self._memory[IMAGES + self._newest % DEPTH]
        self._write(plain)
        self.leapt, self._oldest, self._resume = False, self._newest, self._newest + 1 + self._pause
        self._pause = min(2 * self._pause + 1, _LONGEST_PAUSE)

    def _write(self, numbers: Floats) -> None:
        end = 0
        for array in self._arrays:
            begin, end = end, end + array.size
            array.flat[:] = numbers[begin:end]
