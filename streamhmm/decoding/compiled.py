"""What a model and a decoder's options fix for every stream: its layout and its tables."""

from functools import cached_property

import msgspec
import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.decoding.alerts import Watch
from streamhmm.decoding.options import DecoderOptions
from streamhmm.emissions.emission import Encoded
from streamhmm.kernels.calls import Calls, UnboundError
from streamhmm.kernels.densities import LANES, find_blurred
from streamhmm.kernels.evidence import row_size, tabulate_logs
from streamhmm.kernels.stream import work_size
from streamhmm.kernels.views import RowIndices
from streamhmm.kernels.watch import work_size as watch_work_size
from streamhmm.kernels.words import WatchShape, settings_for, stream_dtype
from streamhmm.model import HMM

MAX_STREAM_BYTES = 1 << 30


class CompiledDecoder:
    def __init__(self, model: HMM, options: DecoderOptions) -> None:
        if not isinstance(model, HMM):
            raise ModelError(f"a decoder needs an HMM, not {type(model).__name__}")
        self.model, self.inference = model, model.inference
        rule = model.alert if options.alerts else None
        self.watch = Watch(model, rule) if rule and rule.baseline else None
        self.options = msgspec.structs.replace(options, alerts=self.watch is not None)
        self.named_options = msgspec.structs.asdict(self.options)

        self._watch_size = self.watch.row_size if self.watch else 0
        watch = self.watch.shape if self.watch else WatchShape()
        observed = model.observed
        shape = (
            *(self.inference.padded, watch, 1 + options.legal_path, options.confidence),
            *(self.inference.varying_edges, observed.order * observed.width),
        )
        # Measured on short rings, since NumPy cannot describe a record of gigabytes.
        one, two = (stream_dtype(ring, *shape).itemsize for ring in (1, 2))
        if (size := one + (two - one) * options.lag) > MAX_STREAM_BYTES:
            raise ModelError(
                f"a lag of {options.lag:,} with {model.n_states:,} states needs {size >> 20:,} MB "
                f"a stream, and the limit is {MAX_STREAM_BYTES >> 20:,} MB: choose a shorter lag"
            )
        self.stream_dtype = stream_dtype(options.lag + 1, *shape)
        watched = self.watch.settings if self.watch else {}
        self.settings = settings_for(
            self.stream_dtype, lag=options.lag, early=options.early, **watched
        )
        for_watch = watch_work_size(watch.lanes, int(watched.get("normal_states", 0)))
        self.work_size = work_size(self.inference.padded, for_watch)
        self.origins = np.concatenate([self.inference.start, self.inference.ones])

    @cached_property
    def symbol_table(self) -> Floats:
        table = self.inference.tabulate_symbols(self._watch_size)
        if self.watch:
            rows = np.arange(len(table), dtype=np.int32)
            self._fill(self.watch, rows, table)
        return table

    @cached_property
    def may_reject(self) -> bool:
        """False if no well-formed observation can ever be impossible."""
        if not self.model.observed.symbolic:
            return True
        continuing = len(np.unique(self.model.edges.sources)) == self.model.n_states
        return not (continuing and self.symbol_table[:, : self.model.n_states].all())

    def evidence(self, encoded: Encoded) -> tuple[Floats, RowIndices]:
        """The likelihood table, with the watch's columns after it, and each observation's row."""
        if self.model.observed.symbolic:
            return self.symbol_table, encoded
        table, rows = self.inference.evidence(encoded, extra_columns=self._watch_size)
        if self.watch:
            self._fill(self.watch, encoded, table)
        return table, rows

    def bind_evidence(self, calls: Calls, row: Floats) -> Floats:
        """A table in which the calls leave the `evidence` of one ordinary observation."""
        observed, n_states = self.model.observed, self.model.n_states
        if observed.symbolic:
            return self.symbol_table
        if self.inference.varying:
            raise UnboundError
        cells, start = np.zeros(n_states + LANES), row_size(self.inference.padded)
        logs, table = cells[None, :n_states], np.zeros((1, start + self._watch_size))
        observed.bind_logs(calls, row, cells)
        calls.add(find_blurred, logs, np.zeros(1, np.int64))
        calls.add(tabulate_logs, self.inference.layout, logs, table, True)
        if self.watch:
            self.watch.bind(calls, row, table, start)
        return table

    def _fill(self, watch: Watch, encoded: Encoded, table: Floats) -> None:
        padded = self.inference.padded
        watch.fill(encoded, table[:, 2 * padded], table, row_size(padded))
