"""The daemon's SQLite file: a checkpoint of every stream, and a journal of what came since.

Format 2, the file's `user_version`, has these tables:

    facts    One value for each key: "id", "configuration", "checkpoint", and a transport's own.
    journal  The entries since the checkpoint, in the order of their row ids.
    streams  Each stream's state, as the engine exports it. Two columns are derived from it, so
             that a start need not read every stream: `alerting`, which is an `Alerting`, and
             `deadline`, the time at which the clock would next do something to the stream.
    posts    JSON that waits for `--webhook`, by row id. Made when first needed.

Facts and entries are MessagePack with a CRC-32. The fields of the structs below are stored by name:
one may be added with a default, but renaming one takes a new format and its upgrade.
"""

import contextlib
import enum
import math
import os
import secrets
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from streamhmm.base.errors import SnapshotError, StreamHMMError
from streamhmm.daemon import store_format_1
from streamhmm.engine.events import Event

try:
    import fcntl
except ImportError:
    raise StreamHMMError(
        "the daemon and its store need Linux, macOS or another POSIX system, since this one has no "
        "fcntl to lock files with: on Windows, use WSL or a container"
    ) from None

FORMAT = 2
FILE_NAME = "state.sqlite"

_SCHEMA = f"""
    CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL, crc INTEGER NOT NULL);
    CREATE TABLE journal (value BLOB NOT NULL, crc INTEGER NOT NULL);
    CREATE TABLE streams (
        name TEXT PRIMARY KEY, state BLOB NOT NULL, alerting INTEGER NOT NULL DEFAULT 0,
        deadline REAL
    );
    CREATE INDEX alerting_streams ON streams (alerting, name) WHERE alerting;
    CREATE INDEX waiting_streams ON streams (deadline, name) WHERE deadline IS NOT NULL;
    PRAGMA user_version = {FORMAT};
"""
_PUT_FACT = "REPLACE INTO facts VALUES (?, ?, ?)"
_PUT_STREAM = """
    INSERT INTO streams VALUES (?, ?, ?, ?) ON CONFLICT (name)
    DO UPDATE SET state = excluded.state, alerting = excluded.alerting, deadline = excluded.deadline
"""
_NEXT_DEADLINES = """
    SELECT name, deadline FROM streams WHERE deadline IS NOT NULL AND (deadline, name) > (?, ?)
    ORDER BY deadline, name LIMIT 256
"""


class StoreError(StreamHMMError):
    """The store is in use, damaged, from a newer version, or cannot be written."""


class Alerting(enum.IntEnum):
    """Whether a stream has open alerts, and whether one is of a silence."""

    NO, YES, SILENT = 0, 1, 2


class SavedConfiguration(msgspec.Struct, frozen=True):
    """What the saved streams are decoded with. Apart from the checkpoint, as it may be large."""

    model: bytes
    options: dict[str, Any]


class Checkpoint(msgspec.Struct, frozen=True):
    #: The number of the last event that the saved streams include.
    position: int
    stream_count: int
    receipts: list[int]


class Reply(msgspec.Struct, frozen=True):
    """The answer to a request. Only the transport can read its address."""

    address: bytes
    payload: bytes


class Entry(msgspec.Struct, omit_defaults=True):
    """One commit. The entries after a checkpoint are numbered from 1."""

    events: list[Event] = []
    #: By which the transport knows this input if it comes again. Only it can read them.
    receipts: list[int] = []
    reply: Reply | None = None
    #: The results of this many entries were confirmed when this one was written.
    confirmed: int = 0
    #: Written by a start that found the journal unfinished: see `quarantine`.
    restarted: bool = False
    #: Its events are played one at a time, since together they killed the daemon.
    singly: bool = False

    def batches(self) -> list[list[Event]]:
        if self.singly:
            return [[event] for event in self.events]
        return [self.events] if self.events else []


Stored = TypeVar("Stored")


def private(path: str | Path, flags: int) -> int:
    """An `opener` for files that only their owner may read."""
    return os.open(path, flags, 0o600)


def _sealed(item: object) -> tuple[bytes, int]:
    value = msgspec.msgpack.encode(item)
    return value, zlib.crc32(value)


class Store:
    """Holds the folder's lock until it is closed or the process ends."""

    def __init__(self, folder: Path, create: bool = True) -> None:
        self.folder = folder
        self.path = folder / FILE_NAME
        self.is_new = False
        self._log: int | None = None
        with self.reporting(), contextlib.ExitStack() as resources:
            if not create and not self.path.exists():
                raise StoreError(f"{folder} holds no daemon's state: check --state")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = os.open(folder, os.O_RDONLY)
            resources.callback(os.close, self._lock)
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not self.path.exists():
                self._create()
            self._keep_private()
            self._database = sqlite3.connect(self.path, isolation_level=None)
            resources.callback(self._database.close)
            self._prepare()
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def id(self) -> str:
        """Made with the store, and unlike any other's."""
        if (found := self.fact("id", str)) is None:
            raise self.damaged("its id is gone")
        return found

    @property
    def configuration(self) -> SavedConfiguration | None:
        return self.fact("configuration", SavedConfiguration)

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.folder.glob(f"{FILE_NAME}*"))

    def fact(self, key: str, kind: type[Stored]) -> Stored | None:
        rows = self.rows("SELECT value, crc FROM facts WHERE name = ?", key)
        return self._unsealed(key, kind, *rows[0]) if rows else None

    def set_fact(self, key: str, value: object) -> None:
        """None removes it."""
        with self.transaction() as database:
            if value is None:
                database.execute("DELETE FROM facts WHERE name = ?", (key,))
            else:
                database.execute(_PUT_FACT, (key, *_sealed(value)))
        self.sync()

    def journal(self) -> list[Entry]:
        rows = self.rows("SELECT value, crc FROM journal ORDER BY rowid")
        return [self._unsealed("journal", Entry, *row) for row in rows]

    def append(self, entry: Entry) -> int:
        """Returns its size. It now survives a crash, and after `sync` a power cut too."""
        row = _sealed(entry)
        with self.reporting():
            self._database.execute("INSERT INTO journal VALUES (?, ?)", row)
        return len(row[0])

    def rewrite_journal(self, entries: list[Entry]) -> None:
        with self.transaction() as database:
            database.execute("DELETE FROM journal")
            database.executemany("INSERT INTO journal VALUES (?, ?)", map(_sealed, entries))
        self.sync()

    def leave_lock_to_parent(self) -> None:
        """In a forked child, which must not hold up the next start if it outlives its parent."""
        os.close(self._lock)

    def sync(self) -> None:
        """The step by which SQLite's `synchronous = FULL` differs from `NORMAL`."""
        with self.reporting():
            if self._log is None:
                self._log = os.open(f"{self.path}-wal", os.O_RDONLY)
                self._resources.callback(os.close, self._log)
                os.fsync(self._lock)
            os.fsync(self._log)

    def save(
        self,
        checkpoint: Checkpoint,
        streams: Iterable[tuple[str, bytes, Alerting, float | None]],
        changed: SavedConfiguration | None,
    ) -> None:
        """Replaces the journal, in one transaction, with the rows of the streams that changed."""
        with self.transaction() as database:
            database.executemany(_PUT_STREAM, streams)
            database.execute(_PUT_FACT, ("checkpoint", *_sealed(checkpoint)))
            if changed is not None:
                database.execute(_PUT_FACT, ("configuration", *_sealed(changed)))
            database.execute("DELETE FROM journal")
        self.sync()

    def load(self, name: str) -> bytes | None:
        rows = self.rows("SELECT state FROM streams WHERE name = ?", name)
        return rows[0][0] if rows else None

    def names(self) -> list[str]:
        return [name for (name,) in self.rows("SELECT name FROM streams")]

    def alerting(self, least: Alerting = Alerting.YES) -> list[str]:
        query = "SELECT name FROM streams WHERE alerting AND alerting >= ?"
        return [name for (name,) in self.rows(query, least)]

    def deadlines(self) -> Iterator[tuple[str, float]]:
        """Earliest first. Read in pages, so that no query is left open."""
        name, deadline = "", -math.inf
        while rows := self.rows(_NEXT_DEADLINES, deadline, name):
            yield from rows
            name, deadline = rows[-1]

    def damaged(self, reason: object) -> StoreError:
        return StoreError(
            f"the store {self.path} is damaged ({reason}). Nothing more is acknowledged, so the "
            f"broker keeps new input. Restore {self.folder} from a copy, or move it away to "
            "start every stream afresh"
        )

    def _create(self) -> None:
        """Renamed into place when whole, so that an empty file can only mean damage."""
        if Path(f"{self.path}-wal").exists():
            raise self.damaged("only its write-ahead log is left")
        draft = self.folder / "draft.sqlite"
        draft.unlink(missing_ok=True)
        draft.touch(0o600)
        with contextlib.closing(sqlite3.connect(draft)) as database, database:
            database.executescript(_SCHEMA)
            # Short and plain enough for any server to take as a client's name: 23 characters.
            database.execute(_PUT_FACT, ("id", *_sealed(f"streamhmm{secrets.token_hex(7)}")))
        draft.rename(self.path)
        self.is_new = True

    def _keep_private(self) -> None:
        """For files of an earlier release, or a copy. SQLite gives a new log its file's mode."""
        for file in self.folder.glob("*.sqlite*"):
            if (mode := file.stat().st_mode) & 0o077:
                with contextlib.suppress(PermissionError):  # Another user's, or a mount's.
                    file.chmod(mode & 0o700)

    def _prepare(self) -> None:
        execute = self._database.execute
        execute("PRAGMA locking_mode = EXCLUSIVE")
        (version,) = execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise StoreError(
                f"the store {self.path} has format {version}, and this streamhmm reads format "
                f"{FORMAT}: upgrade streamhmm"
            )
        if version < 1:
            raise self.damaged("it is empty, or some other program's")
        (verdict,) = execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise self.damaged(" ".join(verdict.split()))
        execute("PRAGMA journal_mode = WAL")
        execute("PRAGMA synchronous = NORMAL")
        # Some builds would write the whole journal again, as zeros, to empty it.
        execute("PRAGMA secure_delete = FAST")
        execute(f"PRAGMA journal_size_limit = {8 << 20}")
        if version == 1:
            store_format_1.upgrade(self._database)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.reporting(), self._database as database:
            database.execute("BEGIN")
            yield database

    def rows(self, query: str, *arguments: str | float) -> list[Any]:
        with self.reporting():
            return self._database.execute(query, arguments).fetchall()

    def _unsealed(self, what: str, kind: type[Stored], value: object, crc: int) -> Stored:
        # SQLite checks the structure of its pages, but not what they hold.
        if not isinstance(value, bytes) or zlib.crc32(value) != crc:
            raise self.damaged(f"a wrong checksum on its {what}")
        return msgspec.msgpack.decode(value, type=kind)

    def reporting(self) -> "_Reporting":
        return _Reporting(self)


class _Reporting:
    """Explains failures. It is no generator, since every message passes it three times."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            return
        if isinstance(error, BlockingIOError):
            raise StoreError(
                f"another streamhmm is using {self._store.folder}: stop it, or give this one its "
                "own --state"
            ) from error
        if isinstance(error, OSError | sqlite3.OperationalError):
            raise StoreError(
                f"cannot use the store {self._store.path}: {error}. Nothing more is acknowledged, "
                "so the broker keeps new input. Check the disk's free space and permissions, and "
                "start again"
            ) from error
        if isinstance(error, sqlite3.Error | SnapshotError):
            raise self._store.damaged(error) from error
