"""What a model and a decoder's options fix for every stream: its layout and its tables."""

import operator
from functools import cached_property

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.decoding.alerts import Watch
from streamhmm.emissions.emission import Encoded
from streamhmm.kernels.belief import belief_size, scratch_size
from streamhmm.kernels.evidence import row_size
from streamhmm.kernels.stream import BELIEF, SETTINGS
from streamhmm.kernels.trellis import trellis_size
from streamhmm.kernels.views import RowIndices
from streamhmm.kernels.watch import watch_size
from streamhmm.model import HMM

MAX_LAG = 1_000_000
MAX_STREAM_BYTES = 1 << 30


class CompiledDecoder:
    def __init__(
        self, model: HMM, lag: int, early: bool, legal_path: bool, confidence: bool, alerts: bool
    ) -> None:
        if not isinstance(model, HMM):
            raise ModelError(f"a decoder needs an HMM, not {type(model).__name__}")
        if not hasattr(lag, "__index__") or not 0 <= lag <= MAX_LAG:
            raise ModelError(f"the lag must be a whole number from 0 to {MAX_LAG:,}, not {lag!r}")
        self.model, self.inference = model, model.inference
        self.lag = operator.index(lag)
        self.early, self.legal_path = bool(early), bool(legal_path)
        self.confidence = bool(confidence)
        self.watch = Watch(model, model.alert) if alerts and model.alert else None

        padded, ring = self.inference.padded, self.lag + 1
        self._watch_lanes = self.watch.lanes if self.watch else 0
        self.belief = slice(BELIEF, BELIEF + belief_size(padded))
        self.watched = slice(self.belief.stop, self.belief.stop + watch_size(self._watch_lanes))
        trellis = trellis_size(padded, ring)
        self.trellises = [self.watched.stop + i * trellis for i in range(1 + self.legal_path)]
        history = self.trellises[-1] + trellis
        self.words = history + self.confidence * ring * (belief_size(padded) + row_size(padded))
        if 8 * self.words > MAX_STREAM_BYTES:
            raise ModelError(
                f"a lag of {lag:,} with {model.n_states:,} states needs {self.words >> 17:,} MB a "
                f"stream, and the limit is {MAX_STREAM_BYTES >> 20:,} MB: choose a shorter lag"
            )

        rule = (self.watch.baseline, self.watch.budget) if self.watch else (0, 0.0)
        places = self.trellises[0], self.trellises[-1], history
        self.settings = np.array([(lag, self.early, self._watch_lanes, *rule, *places)], SETTINGS)
        self.backward = self.inference.transposed.words if self.confidence else None
        self.edges = np.concatenate([self.inference.start, self.inference.ones])
        self.work_size = 2 * belief_size(padded) + scratch_size(padded) + padded

    @property
    def options(self) -> tuple[int, bool, bool, bool, bool]:
        return self.lag, self.early, self.legal_path, self.confidence, self.watch is not None

    @cached_property
    def symbol_table(self) -> Floats:
        table = self.inference.tabulate_symbols(3 * self._watch_lanes)
        if self.watch:
            rows = np.arange(len(table), dtype=np.int32)
            self.watch.fill(rows, rows == rows[-1], table[:, row_size(self.inference.padded) :])
        return table

    @cached_property
    def may_reject(self) -> bool:
        """False if no well-formed observation can ever be impossible."""
        if self.model.emission.width:
            return True
        continuing = len(np.unique(self.model.edges.sources)) == self.model.n_states
        return not (continuing and self.symbol_table[:, : self.model.n_states].all())

    def evidence(self, encoded: Encoded) -> tuple[Floats, RowIndices]:
        """The likelihood table, with the watch's columns after it, and each observation's row."""
        if not self.model.emission.width:
            return self.symbol_table, encoded
        table, rows = self.inference.evidence(encoded, extra_columns=3 * self._watch_lanes)
        if self.watch:
            missing = np.asarray(np.isnan(encoded).all(axis=1))
            self.watch.fill(encoded, missing, table[:, row_size(self.inference.padded) :])
        return table, rows
