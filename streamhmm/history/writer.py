"""Fills a history from the engine's records. Decoding only queues its blocks here."""

import contextlib
import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Self

import msgspec

from streamhmm.base.times import TimeGrammar
from streamhmm.emissions.alphabet import Alphabet
from streamhmm.engine import Options, Record, Records
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.merging import parts_of
from streamhmm.engine.record_types import N_TYPES
from streamhmm.history.database import HistoryError, connect, read_facts
from streamhmm.history.layout import Feature, Layout
from streamhmm.history.limits import Limits, enforce
from streamhmm.history.notes import Note, Notes, list_streams
from streamhmm.history.sequences import Advance, Arrived, Classify, Key, Source, Timing
from streamhmm.model import HMM

# What waits in memory is stored once it holds this many numbers. A block counts for some more.
_MOST_NUMBERS, _BLOCK_NUMBERS = 1 << 19, 128
_INDEX_BYTES = 64 << 10  # of the write-ahead log

_grammar = cache(TimeGrammar)


class HistoryWriter:
    """If `atomic`, only `commit` makes anything last. Otherwise the file grows as it must."""

    def __init__(
        self,
        path: Path,
        classify: Classify | None = None,
        limits: Limits | None = None,
        atomic: bool = False,
    ) -> None:
        self.path, self.log = Path(path), Path(f"{path}-wal")
        self._classify, self._limits, self._atomic = classify, limits, atomic
        with self.reporting():
            self._database = connect(self.path, writing=True)
            self.facts = read_facts(self._database)
        self._options: dict[int | bytes, Options] = {}
        self._sources: dict[int, tuple[HMM, Source]] = {}
        self._waiting: defaultdict[tuple[int, TimeGrammar], list[Arrived]] = defaultdict(list)
        self._layouts: dict[int, Layout] = {}
        self._notes: list[Note] = []
        self._numbers = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with contextlib.closing(self._database):
            if failure is None and not self._atomic:
                self.commit()

    def close(self) -> None:
        """As any writer of records has. Leaving `with` closes the file."""
        self.commit()

    def configured(self, configuration: Configuration) -> None:
        """Routes may have equal models and other options, so the very object is sought first."""
        self._configuration = configuration
        self._sources.clear()
        self._options = {
            key: route.options
            for route in configuration.routes
            for model in route.models.values()
            for key in (model.fingerprint, id(model))
        }

    def write(self, records: Records, at: float = math.nan) -> None:
        """`at` is the time of the event, for records that have no time of their own."""
        for part in parts_of(records):
            source = self._source(part.renderer.model)
            for block in part.blocks:
                if block.observations or len(block.decisions):
                    labels = None if self._classify is None else self._classify(block)
                    self._waiting[source.number, source.grammar].append(Arrived(block, at, labels))
                    self.facts.observations += block.observations
                    self._numbers += block.posteriors.size + block.encoded.size + _BLOCK_NUMBERS
                    self._numbers += len(block.decisions)
                for tag, record in block.events:
                    own = math.nan if block.arrivals is None else block.arrivals[tag // N_TYPES]
                    arrival = at if math.isnan(own) else float(own)
                    self._notes.append(Note(record, arrival, source.grammar))
                    self._numbers += _BLOCK_NUMBERS
        if expired := records.expired:
            self.forget(expired)
        elif self._numbers >= _MOST_NUMBERS:
            self._store() if self._atomic else self.commit()

    def forget(self, streams: Iterable[str]) -> None:
        """Takes them off the list of streams. What happened to them stays."""
        self._store()
        with self.reporting():
            update = "UPDATE streams SET forgotten = 1 WHERE name = ?"
            self._database.executemany(update, [(stream,) for stream in streams])

    def adopt(self, streams: Iterable[str], open_alerts: Iterable[Record]) -> None:
        """Takes in what began while no history was kept, and ends the alerts that ended then."""
        self._store()
        with self.reporting():
            self._database.execute("UPDATE streams SET forgotten = 1")
            list_streams(self._database, streams)
            known = dict(self._database.execute("SELECT id, opening FROM alerts WHERE open"))
        new = [alert for alert in open_alerts if known.pop(alert["id"], None) is None]
        ending = {"type": "alert_end", "t": None, "reason": "it ended while no history was kept"}
        ended = [msgspec.json.decode(alert) | ending | {"time": None} for alert in known.values()]
        options = self._configuration.routes[0].options
        grammar = _grammar(options.time_format, options.timezone)
        self._notes += [Note(record, math.nan, grammar) for record in new + ended]

    def commit(self) -> None:
        self._store()
        database = self._database
        with self.reporting():
            save = "UPDATE facts SET value = ?"
            database.execute(save, (msgspec.json.encode(self.facts),))  # Begins the transaction.
            if self._limits is not None:
                enforce(database, self.facts, self._limits)
                database.execute(save, (msgspec.json.encode(self.facts),))
            database.commit()
            if self._limits and (
                self.log.stat().st_size + _INDEX_BYTES > self._limits.log_bytes
                or self.path.stat().st_size > self._limits.size - self._limits.log_bytes
            ):
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            raise HistoryError(
                f"cannot use the history {self.path}: {error}. Check the disk's free space and "
                "permissions, and start again"
            ) from error
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise HistoryError(
                f"the history {self.path} is damaged ({error}). Move {self.path.name}* away to "
                "begin a new one: no stream's state depends on it"
            ) from error

    def _store(self) -> None:
        timings: dict[Key, Timing] = {}
        with self.reporting():
            for (number, grammar), arrived in self._waiting.items():
                source = Source(number, self._layouts[number], grammar)
                advance = Advance(self._database, source, arrived)
                self.facts.observation_bytes += advance.store(self.facts.time or 0)
                list_streams(self._database, advance.begun)
                timings |= advance.timings
            Notes(self._database, self.facts, timings).store(self._notes)
        self._waiting.clear()
        self._notes, self._numbers = [], 0

    def _source(self, model: HMM) -> Source:
        if id(model) not in self._sources:
            options = self._options.get(id(model)) or self._options.get(model.fingerprint)
            options = options or Options()
            layout = _layout(model, options, labelled=self._classify is not None)
            text = (msgspec.json.encode(layout),)
            with self.reporting():
                self._database.execute("INSERT OR IGNORE INTO layouts (layout) VALUES (?)", text)
                query = "SELECT id FROM layouts WHERE layout = ?"
                (number,) = self._database.execute(query, text).fetchone()
            layout = self._layouts.setdefault(number, layout)
            grammar = _grammar(options.time_format, options.timezone)
            self._sources[id(model)] = model, Source(number, layout, grammar)
        return self._sources[id(model)][1]


def _layout(model: HMM, options: Options, labelled: bool) -> Layout:
    observed = model.observed
    names = observed.features or (observed.column_names if observed.width > 1 else ("obs",))
    features = [
        Feature(name, list(kind.symbols) if isinstance(kind, Alphabet) else None)
        for name, kind in zip(names, observed.column_kinds, strict=True)
    ]
    normal = model.alert.normal_states(model.states) if model.alert else ()
    return Layout(
        list(model.states),
        features,
        [int(state) for state in normal] or [0],
        watched=model.alert is not None or model.timing.hold is not None,
        lag=options.lag,
        coded=observed.symbolic,
        labelled=labelled,
    )
