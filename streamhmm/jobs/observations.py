"""Any mix of logs as batches of rows and ends of sequences, for the jobs that have no engine.

`Replay` interprets recordings and captures, as it does for `replay`.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamhmm.base.arrays import Integers
from streamhmm.base.wording import brief, listing
from streamhmm.engine import DEFAULT_STREAM, Batch, mask_missing, stream_of
from streamhmm.engine.events import Change, Flush
from streamhmm.engine.playback import decoding_of
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.rejections import Rejections
from streamhmm.model import Alphabet, Emission
from streamhmm.readers import InputError, Reader, ReadOptions, Source
from streamhmm.readers.layout import name_key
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
    #: Whether its numbers and readings so far are forgotten too.
    forgotten: bool = False


Item = Batch | Ending


def names_of(batch: Batch) -> list[str]:
    """The stream of each row."""
    if not isinstance(batch.streams, list):
        return [batch.streams or DEFAULT_STREAM] * len(batch)
    if set(map(type, batch.streams)) != {str}:
        return list(map(stream_of, batch.streams))
    names = {name: stream_of(name) for name in set(batch.streams)}
    return list(map(names.__getitem__, batch.streams))


def divided(batch: Batch, key_of: Callable[[str], str]) -> Iterator[tuple[str, Batch]]:
    """The rows by a key of their stream. It leaves out `breaks`."""
    names = names_of(batch)
    keys = {name: key_of(name) for name in dict.fromkeys(names)}
    if len(set(keys.values())) == 1:
        yield keys[names[0]], batch.take(range(len(batch)))
        return
    rows: defaultdict[str, list[int]] = defaultdict(list)
    for row, name in enumerate(names):
        rows[keys[name]].append(row)
    yield from ((key, batch.take(chosen)) for key, chosen in rows.items())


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
        self._modelless = not encoders
        #: The names of the observation's columns in the first file that has them.
        self.columns: tuple[str, ...] | None = None
        #: By stream, the rows that no model of a folder serves.
        self.unserved: Counter[str] = Counter()

    def reject_unserved(self, rows: Batch) -> None:
        names = names_of(rows)
        self.unserved.update(names)
        reason = "the folder has no model for the stream {}, and no default.toml".format
        self.rejections.add_rows(rows, {row: reason(brief(name)) for row, name in enumerate(names)})

    def __iter__(self) -> Iterator[Item]:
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
                yield Ending(None, forgotten=True)

    def _read(self, source: Source, wrapping: Wrapping | None) -> Iterator[Item]:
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
                self._note_columns(source)
                yield item
            elif isinstance(item, Change):
                model, options = decoding_of(item)
                self.reader.columns = features = model.observed.features
                parser = self.reader.payload_parser(options.fields, model.observed.width, features)
            elif isinstance(item, Flush):
                yield Ending(item.stream, item.ended)
            else:  # The stream is forgotten, or another state takes its place.
                yield Ending(item.stream, ended=False, forgotten=True)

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
