"""The history's SQLite file. Times are seconds since 1970, or NULL where none is known.

Format 1, the file's `user_version`, has these tables:

    facts       One row: the `Facts` below, as JSON.
    layouts     What a model's observations look like, as JSON: see `layout`.
    streams     Every stream that has had input. Its counts leave out those still in `sequences`.
    sequences   One epoch of a stream. `pending` holds the times of its undecided observations.
    stretches   Runs of equal decisions. A sequence's latest has no `last`: the sequence has it.
    alerts      Each `alert` record, with its `alert_end` and acknowledgement once those come.
                `evidence` is the greatest that is known.
    rejections  The latest `error` records of each stream.
    loose       Observations of neighbouring sequences, one row a commit: see `shelves`.
    chunks      Observations of one sequence, with their summary.
"""

import sqlite3
from pathlib import Path

import msgspec

from streamhmm.base.errors import StreamHMMError

FORMAT = 1

_SCHEMA = f"""
    PRAGMA auto_vacuum = INCREMENTAL;
    BEGIN;
    CREATE TABLE facts (value BLOB NOT NULL);
    INSERT INTO facts VALUES ('{{}}');
    CREATE TABLE layouts (id INTEGER PRIMARY KEY, layout BLOB NOT NULL UNIQUE);
    CREATE TABLE streams (
        name TEXT PRIMARY KEY, sort_key TEXT NOT NULL, forgotten INTEGER NOT NULL DEFAULT 0,
        folded TEXT NOT NULL, alerting REAL, seen REAL,
        observations INTEGER NOT NULL DEFAULT 0, missing INTEGER NOT NULL DEFAULT 0,
        rejected INTEGER NOT NULL DEFAULT 0, missed INTEGER NOT NULL DEFAULT 0
    ) WITHOUT ROWID;
    CREATE INDEX listed_streams ON streams (forgotten, alerting DESC, sort_key, name, folded);
    CREATE TABLE sequences (
        id INTEGER PRIMARY KEY AUTOINCREMENT, stream TEXT NOT NULL, epoch INTEGER NOT NULL,
        layout INTEGER NOT NULL, first INTEGER NOT NULL, stop INTEGER, missing INTEGER,
        earliest REAL, latest REAL, seen REAL, last_reading REAL, state INTEGER, probability REAL,
        decided INTEGER, decided_state INTEGER, decided_time REAL, pending BLOB
    );
    CREATE INDEX sequences_by_stream ON sequences (stream, epoch);
    CREATE TRIGGER keep_counts AFTER DELETE ON sequences BEGIN
        UPDATE streams SET observations = observations + old.stop - old.first,
            missing = missing + old.missing WHERE name = old.stream;
    END;
    CREATE TABLE stretches (
        sequence INTEGER NOT NULL, state INTEGER NOT NULL, first INTEGER NOT NULL,
        first_time REAL, last INTEGER, last_time REAL
    );
    CREATE INDEX stretches_by_sequence ON stretches (sequence, first);
    CREATE TABLE alerts (
        id TEXT NOT NULL UNIQUE, stream TEXT NOT NULL, epoch INTEGER NOT NULL,
        rank REAL NOT NULL, time REAL, since_time REAL, ended_time REAL, until_time REAL,
        acknowledged_time REAL, evidence REAL NOT NULL, open INTEGER NOT NULL DEFAULT 1,
        opening BLOB NOT NULL, ending BLOB, acknowledgement BLOB
    );
    CREATE INDEX alerts_by_rank ON alerts (rank);
    CREATE INDEX alerts_by_stream ON alerts (stream, rank);
    CREATE INDEX open_alerts ON alerts (rank) WHERE open;
    CREATE TABLE rejections (stream TEXT NOT NULL, n INTEGER NOT NULL, time REAL, record BLOB);
    CREATE INDEX rejections_by_stream ON rejections (stream);
    CREATE TABLE loose (
        shelf INTEGER NOT NULL, layout INTEGER NOT NULL, count INTEGER NOT NULL, at REAL NOT NULL,
        rows BLOB NOT NULL
    );
    CREATE INDEX loose_by_shelf ON loose (shelf, layout, count);
    CREATE INDEX loose_by_age ON loose (at);
    CREATE TABLE chunks (
        sequence INTEGER NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL, earliest REAL,
        latest REAL, at REAL NOT NULL, summary BLOB NOT NULL, rows BLOB NOT NULL
    );
    CREATE INDEX chunks_by_sequence ON chunks (sequence, first);
    CREATE INDEX chunks_by_age ON chunks (at);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""


class HistoryError(StreamHMMError):
    """The history is damaged, from a newer version, or cannot be written."""


class Facts(msgspec.Struct):
    #: The store whose journal this follows, and the number of the last event that is included.
    origin: str | None = None
    position: int = 0
    #: The time of the latest event.
    time: float | None = None
    observations: int = 0
    rejected: int = 0
    missed: int = 0
    #: What the observations that are kept take, and when the last that were dropped had come.
    observation_bytes: int = 0
    dropped_until: float | None = None
    #: How many rows of other tables the limit on size has taken.
    dropped: dict[str, int] = {}


def connect(path: Path, writing: bool) -> sqlite3.Connection:
    if writing:
        path.touch(0o600)
    address = f"{path.absolute().as_uri()}?mode=rw"
    database = sqlite3.connect(address, uri=True, timeout=0.25 if writing else 5)
    try:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise HistoryError(
                f"the history {path} has format {version}, and this streamhmm reads format "
                f"{FORMAT}: upgrade streamhmm"
            )
        if not writing:
            database.execute("PRAGMA query_only = ON")
            return database
        if not version:
            database.executescript(_SCHEMA)
        for setting in "journal_mode = WAL", "synchronous = NORMAL", "secure_delete = FAST":
            database.execute(f"PRAGMA {setting}")
    except BaseException:
        database.close()
        raise
    return database


def read_facts(database: sqlite3.Connection) -> Facts:
    (value,) = database.execute("SELECT value FROM facts").fetchone()
    return msgspec.json.decode(value, type=Facts)
