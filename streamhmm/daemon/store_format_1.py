"""Upgrades a store of format 1 to format 2. Both are spelled out here, so this never changes.

It is one transaction, with the format's number inside: a kill leaves the old store or the new.
Events, the model and the streams' states pass through as bytes, since each has its own upgrade.
"""

import sqlite3
import zlib
from typing import Any

import msgspec

from streamhmm.base.errors import SnapshotError
from streamhmm.engine import with_open_alert

_pack = msgspec.msgpack.encode
#: Events, receipts, a reply's topic and payload, and the entries confirmed.
_Entry = tuple[msgspec.Raw, list[int], tuple[str, bytes] | None, int]


def upgrade(database: sqlite3.Connection) -> None:
    """Raises SnapshotError, having changed nothing, if the store is damaged."""
    with database:
        database.execute("BEGIN")
        try:
            _upgrade_facts(database)
            _upgrade_journal(database)
            _move_open_alerts(database)
            _add_deadlines(database)
        except msgspec.DecodeError as error:
            raise SnapshotError(str(error)) from error
        database.execute("PRAGMA user_version = 2")


def _upgrade_facts(database: sqlite3.Connection) -> None:
    for name, *row in database.execute("SELECT name, value, crc FROM facts").fetchall():
        fact = _unsealed(dict[str, Any], *row)
        match name:
            case "Identity":
                facts = {"id": fact.pop("client_id"), "mqtt-session": fact}
            case "Decoding":
                facts = {"configuration": fact}
            case "Checkpoint":
                facts = {"checkpoint": fact}
            case _:
                raise SnapshotError(f"it has an unknown part, {name!r}")
        database.execute("DELETE FROM facts WHERE name = ?", (name,))
        for key, value in facts.items():
            database.execute("INSERT INTO facts VALUES (?, ?, ?)", (key, *_sealed(value)))


def _upgrade_journal(database: sqlite3.Connection) -> None:
    for number, *row in database.execute("SELECT rowid, value, crc FROM journal").fetchall():
        events, receipts, reply, confirmed = _unsealed(_Entry, *row)
        entry = {"events": events, "receipts": receipts, "confirmed": confirmed}
        if reply is not None:
            entry["reply"] = {"address": _pack({"topic": reply[0]}), "payload": reply[1]}
        update = "UPDATE journal SET value = ?, crc = ? WHERE rowid = ?"
        database.execute(update, (*_sealed(entry), number))


def _move_open_alerts(database: sqlite3.Connection) -> None:
    database.execute("ALTER TABLE streams ADD COLUMN alerting INTEGER NOT NULL DEFAULT 0")
    database.execute("CREATE INDEX alerting_streams ON streams (alerting, name) WHERE alerting")
    for name, record in database.execute("SELECT stream, record FROM open_alerts").fetchall():
        found = database.execute("SELECT state FROM streams WHERE name = ?", (name,))
        for (old,) in found.fetchall():
            state = with_open_alert(old, msgspec.json.decode(record))
            update = "UPDATE streams SET state = ?, alerting = 1 WHERE name = ?"
            database.execute(update, (state, name))
    database.execute("DROP TABLE open_alerts")


def _add_deadlines(database: sqlite3.Connection) -> None:
    database.execute("ALTER TABLE streams ADD COLUMN deadline REAL")
    database.execute(
        "CREATE INDEX waiting_streams ON streams (deadline, name) WHERE deadline IS NOT NULL"
    )


def _sealed(item: object) -> tuple[bytes, int]:
    value = _pack(item)
    return value, zlib.crc32(value)


def _unsealed(kind: Any, value: object, crc: int) -> Any:
    if not isinstance(value, bytes) or zlib.crc32(value) != crc:
        raise SnapshotError("a wrong checksum")
    return msgspec.msgpack.decode(value, type=kind)
