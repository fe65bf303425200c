"""What a model and a decoder's options fix for every stream: its layout and its tables."""

from functools import cached_property

import msgspec
import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.errors import ModelError
from streamhmm.decoding.alerts import Watch
from streamhmm.decoding.options import DecoderOptions
from streamhmm.emissions.emission import Encoded
from streamhmm.kernels.evidence import row_size
from streamhmm.kernels.views import RowIndices
from streamhmm.kernels.words import settings_for, stream_dtype
from streamhmm.model import HMM

MAX_STREAM_BYTES = 1 << 30


class CompiledDecoder:
    def __init__(self, model: HMM, options: DecoderOptions) -> None:
        if not isinstance(model, HMM):
            raise ModelError(f"a decoder needs an HMM, not {type(model).__name__}")
        self.model, self.inference = model, model.inference
        self.watch = Watch(model, model.alert) if options.alerts and model.alert else None
        self.options = msgspec.structs.replace(options, alerts=self.watch is not None)
        self.named_options = msgspec.structs.asdict(self.options)

        self._watch_lanes = self.watch.lanes if self.watch else 0
        observed = model.observed
        shape = (
            *(self.inference.padded, self._watch_lanes, 1 + options.legal_path, options.confidence),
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
        rule = (self.watch.baseline, self.watch.budget) if self.watch else (0, 0.0)
        self.settings = settings_for(self.stream_dtype, options.lag, options.early, *rule)
        self.origins = np.concatenate([self.inference.start, self.inference.ones])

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
        if not self.model.observed.symbolic:
            return True
        continuing = len(np.unique(self.model.edges.sources)) == self.model.n_states
        return not (continuing and self.symbol_table[:, : self.model.n_states].all())

    def evidence(self, encoded: Encoded) -> tuple[Floats, RowIndices]:
        """The likelihood table, with the watch's columns after it, and each observation's row."""
        if self.model.observed.symbolic:
            return self.symbol_table, encoded
        table, rows = self.inference.evidence(encoded, extra_columns=3 * self._watch_lanes)
        if self.watch:
            missing = self.model.observed.missing(encoded)
            columns = table[:, row_size(self.inference.padded) :][:, : 3 * self._watch_lanes]
            self.watch.fill(encoded, missing, columns)
        return table, rows
