"""Logs as sequences, for `train` and `evaluate`. Each stream of each file is one."""

import sys
from collections.abc import Iterator
from itertools import count, groupby, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.base.missing import is_missing
from streamhmm.base.wording import listing
from streamhmm.cli.options import Group
from streamhmm.cli.reading import Rejections, open_reader
from streamhmm.emissions.alphabet import as_symbol, not_a_symbol
from streamhmm.emissions.vectors import COUNTS, READINGS, encode_numbers
from streamhmm.engine import Batch, Parser, Sequencer, mask_missing
from streamhmm.engine.events import Change, Flush, Forget, Message
from streamhmm.engine.playback import decoding_of
from streamhmm.learning.blank import TOO_LARGE, too_large
from streamhmm.learning.corpus import first_present, is_listed
from streamhmm.model import Alphabet, Emission, Scores, Unexplained
from streamhmm.readers import InputError
from streamhmm.readers.layout import name_key
from streamhmm.readers.source import Source
from streamhmm.recording.byte_lines import ByteLines
from streamhmm.recording.format import Damaged, Opening, is_recording, read_recording

_MESSAGES_AT_ONCE = 4096


class Stretch(NamedTuple):
    """Some observations, in a form that an emission's `encode` takes."""

    #: The number of each one's sequence.
    sequences: Integers
    values: NDArray[Any]
    labels: NDArray[Any]
    #: False where one is well formed, but outside the model.
    explained: NDArray[np.bool_]
    #: The sequences that have had their last observation.
    ended: list[int]


class Gathering:
    """Reads for the family `kind`, and checks the values against `encoder` once there is one."""

    def __init__(
        self,
        files: tuple[str, ...],
        reading: Group,
        kind: str,
        encoder: Emission | Alphabet | None = None,
        keep_unexplained: bool = False,
    ) -> None:
        self.encoder = encoder
        self._kind, self._keep_unexplained = kind, keep_unexplained
        self._numeric = kind != "categorical"
        self.reader = open_reader(files, reading, encoder, numeric=self._numeric)
        self.rejections = Rejections(self.reader)
        #: The names of the observation's columns in the first file that has them.
        self.columns: tuple[str, ...] | None = None
        self.count = 0
        self._modelless, self._width = encoder is None, 0
        self._open: dict[str, int] = {}
        self._ended: list[int] = []
        self._numbers = count()

    def __iter__(self) -> Iterator[Stretch]:
        sequencer = Sequencer()
        for source in self.reader.sources():
            recorded = self._is_recording(source)
            for batch in self._recorded(source) if recorded else self.reader.rows(source):
                if not isinstance(batch, Batch):
                    self._end(batch)
                    continue
                self._note_columns(source)
                breaks = getattr(batch, "breaks", [])
                # By line, since the sequencer drops some rows and inserts others.
                lines = [batch.lines[row] for row in breaks if row < len(batch)]  # type: ignore[index]
                for step in sequencer.feed(batch):
                    if isinstance(step, str):
                        self._end(step)
                    else:
                        yield self._stretch(step, lines)
                if lines or len(batch) in breaks:
                    self._end(None)
                self.rejections.check(self.count)
            if not recorded:  # The parts of a recording continue one another.
                self._end(None)
                sequencer = Sequencer()
        if self.rejections.count and not self.count:
            self.rejections.summarise()
            raise InputError("every observation was rejected")
        self._end(None)
        nothing = np.empty(0, np.int64)
        yield Stretch(nothing, nothing, nothing, nothing > 0, self._ended)

    @property
    def features(self) -> tuple[str, ...] | None:
        """For a model to remember, so that other commands need not be told its columns."""
        columns = self.columns or ()
        usable = all(columns) and len(set(columns)) == len(columns) == max(self._width, 1)
        return columns if usable and columns != ("obs",) else None

    def _is_recording(self, source: Source) -> bool:
        options = self.reader.options
        plain = options.chars or options.format != "auto"
        return not plain and is_recording(
            self.reader.first_line(source, whole=False).encode(errors="replace")
        )

    def _recorded(self, source: Source) -> Iterator[Batch | str | None]:
        """The messages that a daemon took, and the streams that it was asked to end."""
        source.verbatim = True
        for kind, events in groupby(read_recording(ByteLines(source), source.name), type):
            while run := list[Any](islice(events, _MESSAGES_AT_ONCE)):
                if kind in (Opening, Change):
                    model, options = decoding_of(run[-1])
                    self.reader.columns = model.emission.features
                    parser = Parser(options.fields, model.emission.width, model.emission.features)
                elif kind is Message:
                    payloads, streams = [m.payload for m in run], [m.stream for m in run]
                    batch = parser.payloads(payloads, streams, None, source.file)
                    codes = (*options.missing, *self.reader.options.missing)
                    batch.values = mask_missing(batch.values, codes)
                    yield batch
                elif kind in (Flush, Forget):
                    yield from (each.stream for each in run if getattr(each, "ended", True))
                elif kind is Damaged:
                    for damaged in (each for each in run if not each.cut_off):
                        self.rejections.add(source.file, damaged.line, "", damaged.reason)

    def _note_columns(self, source: Source) -> None:
        found = self.reader.columns
        self.columns = self.columns or found
        if not (self._modelless and found and self.columns) or len(self.columns + found) == 2:
            return
        if list(map(name_key, found)) != list(map(name_key, self.columns)):
            raise InputError(
                f"{source.name} has the columns {listing(found)}, and the files before it "
                f"{listing(self.columns)}: choose with --column"
            )

    def _end(self, stream: str | None) -> None:
        """None stands for every stream."""
        for name in list(self._open) if stream is None else self._open.keys() & {stream}:
            self._ended.append(self._open.pop(name))

    def _stretch(self, batch: Batch, break_lines: list[int]) -> Stretch:
        """Takes the breaks that it passes out of `break_lines`."""
        values, reasons = self._checked(batch.values)
        explained = np.ones(len(batch), np.bool_)
        explained[self.rejections.add_rows(batch, reasons)] = False
        kept = explained.copy()
        if self._keep_unexplained:
            kept[[row for row, why in reasons.items() if isinstance(why, Unexplained)]] = True
        self.count += int(explained.sum())
        cuts: list[int] = []
        if break_lines and batch.lines is not None:
            places = np.searchsorted(np.asarray(batch.lines), break_lines)
            cuts = places[places < len(batch)].tolist()
            del break_lines[: len(cuts)]
        sequences = np.empty(len(batch), np.int64)
        for index, (first, last) in enumerate(pairwise([0, *cuts, len(batch)])):
            if index:
                self._end(None)
            if isinstance(batch.streams, list):
                sequences[first:last] = self._numbered(batch.streams[first:last])
            elif first < last:
                sequences[first:last] = self._numbered([str(batch.streams)])
        labels = np.empty(len(batch), object) if batch.labels is None else _objects(batch.labels)
        ended, self._ended = self._ended, []
        rows = slice(None) if kept.all() else kept
        return Stretch(sequences[rows], values[rows], labels[rows], explained[rows], ended)

    def _numbered(self, streams: list[str]) -> list[int]:
        for name in dict.fromkeys(streams):
            if name not in self._open:
                self._open[name] = next(self._numbers)
        return list(map(self._open.__getitem__, streams))

    def _checked(self, values: Any) -> tuple[NDArray[Any], dict[int, str]]:
        if not self._numeric:
            column = values if isinstance(values, np.ndarray) else _objects(values)
            if self.encoder is not None:
                return column, self.encoder.encode_leniently(values)[1]
            return column, _malformed_symbols(values)
        if self.encoder is not None:
            numbers, reasons = self.encoder.encode_leniently(values)
        elif self._kind == "scores":
            numbers, reasons = Scores(self._width_of(values)).encode_leniently(values)
        else:
            domain = COUNTS if self._kind in ("poisson", "multinomial") else READINGS
            numbers, reasons = encode_numbers(values, self._width_of(values), None, domain)
        if self._kind.startswith("gaussian") and not self._keep_unexplained:
            reasons |= dict.fromkeys(too_large(numbers), TOO_LARGE)
        return numbers, reasons

    def _width_of(self, values: Any) -> int:
        if not self._width:
            first = first_present(values)
            self._width = (is_listed(first) and len(first)) or len(self.columns or ()) or 1
        return self._width


def _objects(values: Any) -> NDArray[Any]:
    """Equal words share their memory."""
    if set(map(type, values)) == {str}:
        return np.fromiter(map(sys.intern, values), object, len(values))
    return np.fromiter(values, object, len(values))


def _malformed_symbols(values: Any) -> dict[int, str]:
    if isinstance(values, np.ndarray) and values.dtype.kind in "iU":
        return {}
    if set(map(type, values)) <= {str, type(None)}:
        return {}
    wrong = (row for row, value in enumerate(values) if as_symbol(value) is None)
    return {row: not_a_symbol(values[row]) for row in wrong if not is_missing(values[row])}
