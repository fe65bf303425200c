"""The daemon's SQLite file: a checkpoint of every stream, and a journal of what came since."""

import contextlib
import fcntl
import os
import secrets
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from streamhmm.base.errors import StreamHMMError
from streamhmm.engine.events import Event

FORMAT = 1
FILE_NAME = "state.sqlite"

_SCHEMA = f"""
    CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL, crc INTEGER NOT NULL);
    CREATE TABLE journal (value BLOB NOT NULL, crc INTEGER NOT NULL);
    CREATE TABLE streams (name TEXT PRIMARY KEY, state BLOB NOT NULL);
    CREATE TABLE open_alerts (stream TEXT PRIMARY KEY, record BLOB NOT NULL);
    PRAGMA user_version = {FORMAT};
"""
_PUT_FACT = "REPLACE INTO facts VALUES (?, ?, ?)"


class StoreError(StreamHMMError):
    """The store is in use, damaged, from a newer version, or cannot be written."""


class Identity(msgspec.Struct, frozen=True):
    """What the broker should remember of us."""

    client_id: str
    has_session: bool = False
    subscriptions: tuple[str, ...] = ()
    #: Every input filter so far, since the broker may still hold messages for a former one.
    filters: tuple[str, ...] = ()


class Decoding(msgspec.Struct, frozen=True):
    """What the saved streams are decoded with. Apart from the checkpoint, as it may be large."""

    model: bytes
    options: dict[str, Any]


class Checkpoint(msgspec.Struct, frozen=True):
    #: The number of the last event that the saved streams include.
    position: int
    stream_count: int
    receipts: list[int]


class Entry(msgspec.Struct, frozen=True, array_like=True):
    """One commit. The entries after a checkpoint are numbered from 1."""

    events: list[Event] = []
    #: Of the MQTT messages that the events came in, to know them if they come again.
    receipts: list[int] = []
    #: The topic and payload that answer a request.
    reply: tuple[str, bytes] | None = None
    #: The broker had the results of this many entries when this one was written.
    confirmed: int = 0


Stored = TypeVar("Stored", Identity, Decoding, Checkpoint, Entry)


def _sealed(item: msgspec.Struct) -> tuple[bytes, int]:
    value = msgspec.msgpack.encode(item)
    return value, zlib.crc32(value)


class Store:
    """Holds the folder's lock until it is closed or the process ends."""

    def __init__(self, folder: Path, create: bool = True) -> None:
        self.folder = folder
        self.path = folder / FILE_NAME
        self.is_new = False
        self._log: int | None = None
        with self._reporting(), contextlib.ExitStack() as resources:
            if not create and not self.path.exists():
                raise StoreError(f"{folder} holds no daemon's state: check --state")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = os.open(folder, os.O_RDONLY)
            resources.callback(os.close, self._lock)
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not self.path.exists():
                self._create()
            self._database = sqlite3.connect(self.path)
            resources.callback(self._database.close)
            self._prepare()
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def identity(self) -> Identity:
        if (identity := self._fact(Identity)) is None:
            raise self.damaged("its client id is gone")
        return identity

    @identity.setter
    def identity(self, identity: Identity) -> None:
        with self._reporting(), self._database:
            self._database.execute(_PUT_FACT, (Identity.__name__, *_sealed(identity)))
        self.sync()

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self._fact(Checkpoint)

    @property
    def decoding(self) -> Decoding | None:
        return self._fact(Decoding)

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.folder.glob(f"{FILE_NAME}*"))

    def journal(self) -> list[Entry]:
        rows = self._rows("SELECT value, crc FROM journal ORDER BY rowid")
        return [self._unsealed(Entry, *row) for row in rows]

    def append(self, entry: Entry) -> int:
        """Returns its size. It now survives a crash, and after `sync` a power cut too."""
        row = _sealed(entry)
        try:
            with self._database:
                self._database.execute("INSERT INTO journal VALUES (?, ?)", row)
        except sqlite3.Error as error:
            raise self._failure(error) from error
        return len(row[0])

    def sync(self) -> None:
        """The step by which SQLite's `synchronous = FULL` differs from `NORMAL`."""
        try:
            if self._log is None:
                self._log = os.open(f"{self.path}-wal", os.O_RDONLY)
                self._resources.callback(os.close, self._log)
                os.fsync(self._lock)
            os.fsync(self._log)
        except OSError as error:
            raise self._failure(error) from error

    def save(
        self,
        checkpoint: Checkpoint,
        states: Iterable[tuple[str, bytes]],
        alerts: Mapping[str, bytes | None],
        changed: Decoding | None,
    ) -> None:
        """Replaces the journal, in one transaction, with the streams and alerts that it changed."""
        with self._reporting(), self._database as database:
            database.executemany(
                "INSERT INTO streams VALUES (?, ?) "
                "ON CONFLICT (name) DO UPDATE SET state = excluded.state",
                states,
            )
            for stream, record in alerts.items():
                database.execute("DELETE FROM open_alerts WHERE stream = ?", (stream,))
                if record is not None:
                    database.execute("INSERT INTO open_alerts VALUES (?, ?)", (stream, record))
            for fact in filter(None, (checkpoint, changed)):
                database.execute(_PUT_FACT, (type(fact).__name__, *_sealed(fact)))
            database.execute("DELETE FROM journal")
        self.sync()

    def load(self, name: str) -> bytes | None:
        rows = self._rows("SELECT state FROM streams WHERE name = ?", name)
        return rows[0][0] if rows else None

    def names(self) -> list[str]:
        return [name for (name,) in self._rows("SELECT name FROM streams")]

    def open_alerts(self) -> dict[str, bytes]:
        return dict(self._rows("SELECT stream, record FROM open_alerts"))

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
        # 23 letters and digits are what every broker must accept.
        identity = Identity(f"streamhmm{secrets.token_hex(7)}")
        with contextlib.closing(sqlite3.connect(draft)) as database, database:
            database.executescript(_SCHEMA)
            database.execute(_PUT_FACT, (Identity.__name__, *_sealed(identity)))
        draft.rename(self.path)
        self.is_new = True

    def _prepare(self) -> None:
        execute = self._database.execute
        execute("PRAGMA locking_mode = EXCLUSIVE")
        (version,) = execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise StoreError(
                f"the store {self.path} has format {version}, and this streamhmm reads format "
                f"{FORMAT}: upgrade streamhmm"
            )
        if version != FORMAT:
            raise self.damaged("it is empty, or some other program's")
        (verdict,) = execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise self.damaged(" ".join(verdict.split()))
        execute("PRAGMA journal_mode = WAL")
        execute("PRAGMA synchronous = NORMAL")
        # Some builds would write the whole journal again, as zeros, to empty it.
        execute("PRAGMA secure_delete = FAST")
        execute(f"PRAGMA journal_size_limit = {8 << 20}")

    def _fact(self, kind: type[Stored]) -> Stored | None:
        rows = self._rows("SELECT value, crc FROM facts WHERE name = ?", kind.__name__)
        return self._unsealed(kind, *rows[0]) if rows else None

    def _rows(self, query: str, *arguments: str) -> list[Any]:
        with self._reporting():
            return self._database.execute(query, arguments).fetchall()

    def _unsealed(self, kind: type[Stored], value: object, crc: int) -> Stored:
        # SQLite checks the structure of its pages, but not what they hold.
        if not isinstance(value, bytes) or zlib.crc32(value) != crc:
            raise self.damaged(f"a wrong checksum on its {kind.__name__.lower()}")
        return msgspec.msgpack.decode(value, type=kind)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> StoreError:
        if isinstance(error, BlockingIOError):
            return StoreError(
                f"another streamhmm is using {self.folder}: stop it, or give this one its own "
                "--state"
            )
        if isinstance(error, OSError | sqlite3.OperationalError):
            return StoreError(
                f"cannot use the store {self.path}: {error}. Nothing more is acknowledged, so "
                "the broker keeps new input. Check the disk's free space and permissions, and "
                "start again"
            )
        return self.damaged(error)
