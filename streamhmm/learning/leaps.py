"""Fewer passes of EM, by leaping to where its statistics are heading.

A pass maps the statistics that made a model to those that the model expects, and EM creeps towards
a fixed point of that map. The last few passes show where it lies. What leaps is the statistics and
not the parameters, so the one update still makes each model, under all of its rules. A leap may
lower the objective: the next pass shows that, and `undo` then gives the plain statistics back.
"""

from itertools import accumulate, pairwise

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.kernels.extrapolation import DEPTH, IMAGES, POINT, ROWS, extrapolate
from streamhmm.learning.statistics import Statistics
from streamhmm.model import HMM

#: Beyond so many statistics, remembering a few passes would take much memory.
_MOST_NUMBERS = 1 << 16
#: After each leap in a row that fails, twice as many passes stay plain, up to this.
_LONGEST_PAUSE = 16


class Leaps:
    """For one run of EM."""

    def __init__(self) -> None:
        self._memory, self._system = np.empty((ROWS, 0)), np.zeros((DEPTH + 1, DEPTH))
        self._image = np.empty(0)
        #: The latest statistics, their arrays, and the part of `_image` that stands for each.
        self._statistics: Statistics | None = None
        self._arrays: list[Floats] = []
        self._parts: list[Floats] = []
        #: Steps are numbered: the latest, the first that is of use, and the first that may leap.
        self._newest = self._oldest = self._resume = 0
        self._pause = 0
        #: Whether the latest statistics were moved.
        self.leapt = False
        #: Whether they lay much nearer to those that made their model than the ones before did.
        self.is_closing = False

    def take(self, model: HMM, statistics: Statistics, may_leap: bool) -> None:
        """Notes a pass's statistics, and may move them on in place."""
        self._pause = 0 if self.leapt else self._pause
        self.leapt = self.is_closing = False
        if statistics is not self._statistics and not self._follows(model, statistics):
            return
        if not self._arrays:
            return
        np.concatenate(self._arrays, out=self._image)
        self._newest += 1
        older = min(self._newest - self._oldest, DEPTH - 1)
        older *= may_leap and self._newest >= self._resume
        self.leapt, self.is_closing = extrapolate(
            self._image, self._memory, self._newest, older, self._system
        )
        if self.leapt:
            self._write()

    def undo(self) -> None:
        """Puts back the statistics that were last moved."""
        self._memory[POINT] = self._image[:] = self._memory[IMAGES + self._newest % DEPTH]
        self._write()
        self.leapt, self._oldest, self._resume = False, self._newest, self._newest + 1 + self._pause
        self._pause = min(2 * self._pause + 1, _LONGEST_PAUSE)

    def _follows(self, model: HMM, statistics: Statistics) -> bool:
        """Turns to other statistics. False if they are the first of their sizes."""
        arrays, self._statistics = statistics.arrays(model), statistics
        sizes = [array.size for array in arrays]
        if (
            not arrays
            or sum(sizes) > _MOST_NUMBERS
            or not all(a.flags.c_contiguous for a in arrays)
        ):
            self._arrays, self._parts = [], []
            return False
        self._arrays = [array.ravel() for array in arrays]
        if sizes == list(map(len, self._parts)):
            return True
        self._image, self._oldest = np.concatenate(self._arrays), self._newest + 1
        self._parts = [self._image[a:b] for a, b in pairwise([0, *accumulate(sizes)])]
        self._memory = np.zeros((ROWS, len(self._image)))
        self._memory[POINT] = self._image
        return False

    def _write(self) -> None:
        for index, array in enumerate(self._arrays):
            array[...] = self._parts[index]
