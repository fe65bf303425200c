"""The upgrade of a store happens whole or not at all. tests/stored checks what it holds."""

import contextlib
import signal
import sqlite3
import subprocess
import sys

import pytest

from streamhmm.daemon.store import FILE_NAME, Store, StoreError
from tests.stored.pinned import unpack_store

# The tiny cache makes SQLite write changed pages before the transaction ends.
KILLED_AT = """
import os, pathlib, sqlite3, sys
from streamhmm.daemon import store, store_format_1

def upgrade(database, upgrade=store_format_1.upgrade):
    database.execute("PRAGMA cache_size = 1")
    database.set_trace_callback(lambda sql: sql.startswith(sys.argv[2]) and os.kill(os.getpid(), 9))
    upgrade(database)

store_format_1.upgrade = upgrade
store.Store(pathlib.Path(sys.argv[1]))
"""


def old_store(folder):
    folder.mkdir()
    unpack_store(folder)
    return folder / "state"


def connected(state):
    return contextlib.closing(sqlite3.connect(state / FILE_NAME))


def contents(state):
    with connected(state) as database:
        return database.execute("PRAGMA user_version").fetchone()[0], list(database.iterdump())


@pytest.mark.parametrize("statement", ["UPDATE journal", "DROP TABLE", "COMMIT"])
def test_a_kill_leaves_the_old_store_which_is_then_upgraded(tmp_path, statement):
    killed, spared = old_store(tmp_path / "killed"), old_store(tmp_path / "spared")
    outcome = subprocess.run([sys.executable, "-c", KILLED_AT, killed, statement], check=False)
    assert outcome.returncode == -signal.SIGKILL
    assert contents(killed) == contents(spared)
    for state in killed, spared:
        with Store(state) as store:
            assert store.alerting()
    assert contents(killed) == contents(spared)
    assert contents(killed)[0] == 2


@pytest.mark.parametrize(
    "damage",
    ["journal SET crc = 0", "facts SET crc = 0", "open_alerts SET record = x'7b'"],
)
def test_a_damaged_store_is_left_as_it_was(tmp_path, damage):
    state = old_store(tmp_path / "old")
    with connected(state) as database, database:
        database.execute(f"UPDATE {damage}")
    before = contents(state)
    with pytest.raises(StoreError, match="is damaged"):
        Store(state)
    assert contents(state) == before
