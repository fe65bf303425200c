"""Any mix of logs as batches of rows and ends of sequences, for the jobs that have no engine.

`Replay` interprets recordings and captures, as it does for `replay`.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from streamhmm.base.arrays import Integers
from streamhmm.base.names import plain_name
from streamhmm.base.wording import listing
from streamhmm.engine import Batch, Options, Parser
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Change, Flush, Forget, Reset, SetAside, State
from streamhmm.engine.options import USUAL_REORDER
from streamhmm.engine.route import streams_in
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.rejections import Rejections
from streamhmm.model import Alphabet, Emission
from streamhmm.model.folder import no_model
from streamhmm.model.timing import Timing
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

    def under(self, timings: Iterable[Timing]) -> "Logs":
        """As they are read for models with these timings."""
        timed = any(timing.every or timing.hold for timing in timings)
        return replace(self, options=replace(self.options, timed=timed))


class Ending(NamedTuple):
    """One stream's sequence, or every stream's, has `ended` or else was interrupted."""

    stream: str | None
    ended: bool = True
    #: Whether its numbers and readings so far are forgotten too.
    forgotten: bool = False


Item = Batch | Ending
Key = TypeVar("Key")


def divided(batch: Batch, key_of: Callable[[str], Key]) -> Iterator[tuple[Key, Batch]]:
    """The rows by a key of their stream's plain name. It leaves out `breaks`."""
    names = streams_in(batch)
    keys = {name: key_of(plain_name(name)) for name in dict.fromkeys(names)}
    if len(set(keys.values())) == 1:
        yield keys[names[0]], batch.take(range(len(batch)))
        return
    rows: defaultdict[Key, list[int]] = defaultdict(list)
    for row, name in enumerate(names):
        rows[keys[name]].append(row)
    yield from ((key, batch.take(chosen)) for key, chosen in rows.items())


def numbers_of(batch: Batch, numbers: Mapping[str, int]) -> Integers:
    """The number of each row's stream."""
    if not isinstance(batch.streams, list):
        return np.full(len(batch), numbers[str(batch.streams)])
    return np.fromiter(map(numbers.__getitem__, batch.streams), np.int64, len(batch))


def by_key(items: Iterable[Item], key_of: Callable[[str], Key]) -> dict[Key, list[Item]]:
    """All the items, by a key of their stream."""
    shares: dict[Key, list[Item]] = {}
    for item in items:
        if isinstance(item, Ending):
            for key in shares if item.stream is None else shares.keys() & {key_of(item.stream)}:
                shares[key].append(item)
            continue
        for index, (first, last) in enumerate(pairwise([0, *item.breaks, len(item)])):
            for share in shares.values() if index else ():
                share.append(Ending(None))
            for key, rows in divided(item.take(range(first, last)), key_of):
                shares.setdefault(key, []).append(rows)
    return shares


class Observations:
    """Iterate for batches and endings, and tell `rejections` what becomes of each batch.

    `encoders` will read the values. Without any, `numeric` and `mixed` are the `Reader`'s. With
    `separate_files`, the end of a file ends its sequences, unless it is a part of a recording.
    `reset` is called, between items, where `replay` drops the evidence of a stream or of all.
    """

    def __init__(
        self,
        logs: Logs,
        listener: Listener,
        encoders: Sequence[Emission | Alphabet],
        numeric: bool = False,
        mixed: bool = False,
        separate_files: bool = False,
        reset: Callable[[str | None], None] = lambda stream: None,
    ) -> None:
        first, *rivals = encoders or [None]  # type: ignore[list-item]
        self.reader = Reader(
            logs.paths,
            logs.options,
            first,
            numeric=numeric,
            mixed=mixed,
            rivals=rivals,
            notify=listener.notice,
        )
        self.rejections = Rejections(self.reader, listener)
        self._logs, self._listener, self._separate_files = logs, listener, separate_files
        given = logs.options.for_engine
        self._replay = Replay(self.reader, None, given, logs.topics, listener.warning)
        self._modelless, self._reset = not encoders, reset
        #: The engine's options for the input being read. A recording brings its own.
        self.options = self._own_options = Options(reorder=USUAL_REORDER, pass_over=True, **given)
        #: By the route of a recording, or None for a capture.
        self._parsers: dict[str | None, Parser] = {}
        #: The names of the observation's columns in the first file that has them.
        self.columns: tuple[str, ...] | None = None
        #: By stream, the rows that no model of a folder serves.
        self.unserved: Counter[str] = Counter()

    def reject_unserved(self, rows: Batch) -> None:
        names = streams_in(rows)
        self.unserved.update(names)
        self.rejections.add_rows(rows, {row: no_model(name) for row, name in enumerate(names)})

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
        configuration, self.options = None, self._own_options
        for item in self._replay.read(source, wrapping):
            if isinstance(item, Payloads):
                for batch in self._parsed(item, configuration):
                    yield self._prepared(batch, source)
            elif isinstance(item, Batch):
                yield self._prepared(item, source)
            elif isinstance(item, Change):
                configuration = Configuration.read(item)
                self._parsers.clear()
            elif isinstance(item, SetAside):
                self.rejections.add(source.file, None, "", item.reason)
            elif isinstance(item, Flush):
                yield (ending := Ending(item.stream and plain_name(item.stream), item.ended))
                if item.final or not self.options.keep_evidence:
                    self._reset(ending.stream)
            elif isinstance(item, Reset):
                self._reset(plain_name(item.stream))
            elif isinstance(item, Forget | State):  # Another state may take the stream's place.
                yield Ending(plain_name(item.stream), ended=False, forgotten=True)

    def _parsed(self, payloads: Payloads, recorded: Configuration | None) -> Iterator[Batch]:
        if recorded is None:  # A capture, which says nothing of its model.
            if None not in self._parsers:
                texts = [each.payload.decode(errors="replace") for each in payloads.messages]
                fields = self.options.fields
                self._parsers[None] = self.reader.payload_parser(fields, common_width(texts))
            self.reader.columns = self.options.fields.names or self.options.fields.obs or None
            yield payloads.parse(self._parsers[None])
            return
        for name, messages in groupby(payloads.messages, lambda message: message.route):
            route = recorded.route(name)
            options, observed = route.options, route.observed
            if route.name not in self._parsers:
                self._parsers[route.name] = self.reader.payload_parser(
                    options.fields, observed.width, observed.features, bare=not options.pass_over
                )
            self.options, self.reader.columns = options, observed.features
            yield Payloads(list(messages)).parse(self._parsers[route.name])

    def _prepared(self, batch: Batch, source: Source) -> Batch:
        self._note_columns(source)
        return batch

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
