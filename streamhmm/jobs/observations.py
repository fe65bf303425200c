"""The observations that an engine would accept from some logs, for the jobs that have no engine.

`Replay` interprets recordings and captures, as it does for `replay`, and the engine's `Sequencer`
drops repeats and fills gaps. So a sequence ends here wherever a replay would begin a new epoch.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamhmm.base.arrays import Integers
from streamhmm.engine import Batch, Sequencer, mask_missing
from streamhmm.engine.events import Change, Flush
from streamhmm.engine.playback import decoding_of
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.rejections import Rejections
from streamhmm.model import Alphabet, Emission
from streamhmm.readers import Reader, ReadOptions, Source
from streamhmm.readers.reader import common_width
from streamhmm.recording.capture import CaptureTopics
from streamhmm.recording.replay import Payloads, Replay
from streamhmm.recording.wrapping import Wrapping, names_the_wrapping, wrapping_of


@dataclass(frozen=True)
class Logs:
    """Files of any form, recordings and captures. No path, or `-`, is standard input."""

    paths: Sequence[str | os.PathLike[str]] = ()
    options: ReadOptions = field(default_factory=ReadOptions)
    #: Needed only for a capture.
    topics: CaptureTopics | None = None


class Ending(NamedTuple):
    """One stream's sequence, or every stream's, has `ended` or else was interrupted."""

    stream: str | None
    ended: bool = True


def numbers_of(batch: Batch, numbers: Mapping[str, int]) -> Integers:
    """The number of each row's stream."""
    if not isinstance(batch.streams, list):
        return np.full(len(batch), numbers[str(batch.streams)])
    return np.fromiter(map(numbers.__getitem__, batch.streams), np.int64, len(batch))


class Observations:
    """Iterate for batches and endings, and add what you take of each batch to `accepted`.

    `encoders` will read the values. Without any, `numeric` says whether those are numbers. With
    `separate_files`, the end of a file ends its sequences, unless it is a part of a recording.
    """

    def __init__(
        self,
        logs: Logs,
        listener: Listener,
        encoders: Sequence[Emission | Alphabet],
        numeric: bool = False,
        separate_files: bool = False,
    ) -> None:
        first, *rivals = encoders or [None]  # type: ignore[list-item]
        self.reader = Reader(
            logs.paths, logs.options, first, numeric=numeric, rivals=rivals, notify=listener.notice
        )
        self.rejections = Rejections(self.reader, listener)
        self.accepted = 0
        self._logs, self._listener, self._separate_files = logs, listener, separate_files
        given = logs.options.for_engine
        self._replay = Replay(self.reader, None, given, logs.topics, listener.warning)
        self._sequencer = Sequencer()

    def __iter__(self) -> Iterator[Batch | Ending]:
        forced = bool(self._logs.topics and self._logs.topics.chosen)
        for source in self.reader.sources():
            wrapping = wrapping_of(self.reader, source, forced)
            if wrapping is not Wrapping.RECORDING and names_the_wrapping(self.reader.options):
                wrapping = None
            if wrapping is Wrapping.VERBOSE_CAPTURE and not forced:
                self._listener.notice(
                    f"{source.name}: took it for {wrapping.value}; if it is not, give --format"
                )
            yield from self._read(source, wrapping)
            if self._separate_files and wrapping is not Wrapping.RECORDING:
                yield Ending(None)
                self._sequencer = Sequencer()

    def _read(self, source: Source, wrapping: Wrapping | None) -> Iterator[Batch | Ending]:
        options, parser = self._replay.options, None
        for item in self._replay.read(source, wrapping):
            if isinstance(item, Payloads):
                if parser is None:  # A capture, which says nothing of its model.
                    texts = [each.payload.decode(errors="replace") for each in item.messages]
                    parser = self.reader.payload_parser(options.fields, common_width(texts))
                    self.reader.columns = options.fields.obs or None
                item = item.parse(parser)
            if isinstance(item, Batch):
                item.values = mask_missing(item.values, options.missing)
                yield from self._sequenced(item)
                self.rejections.check(self.accepted)
            elif isinstance(item, Change):
                model, options = decoding_of(item)
                self.reader.columns = features = model.observed.features
                parser = self.reader.payload_parser(options.fields, model.observed.width, features)
            elif isinstance(item, Flush):
                yield Ending(item.stream, item.ended)
            else:  # The stream is forgotten, or another state takes its place.
                self._sequencer.forget(item.stream)
                yield Ending(item.stream, ended=False)

    def _sequenced(self, batch: Batch) -> Iterator[Batch | Ending]:
        # Breaks are carried over by line, since the sequencer drops some rows and inserts others.
        lines = [batch.lines[row] for row in batch.breaks if row < len(batch)]  # type: ignore[index]
        for part in self._sequencer.feed(batch):
            if isinstance(part, str):
                yield Ending(part, ended=False)
                continue
            part.breaks = []
            if lines and part.lines is not None:
                places = np.searchsorted(np.asarray(part.lines), lines)
                part.breaks = places[places < len(part)].tolist()
                del lines[: len(part.breaks)]
            yield part
        if lines or len(batch) in batch.breaks:
            yield Ending(None)
