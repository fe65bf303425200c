import contextlib
import sqlite3

import pytest

from streamhmm import load
from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.store import FILE_NAME, Entry, Store, StoreError
from streamhmm.engine import Options
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Message


def feed(journal, *streams):
    entry = Entry([Message(0.0, stream, b"6") for stream in streams])
    journal.append(entry)
    return [record for records in journal.apply(entry) for record in records.dicts()]


@pytest.fixture
def file(tmp_path):
    """A store with 50 streams in its checkpoint and one entry in its journal."""
    with Store(tmp_path) as store:
        journal = JournalledEngine(store, Configuration.of(load("casino")))
        feed(journal, *map(str, range(50)))
        journal.checkpoint()
        feed(journal, "0")
    return tmp_path / FILE_NAME


def resume(file):
    with Store(file.parent) as store:
        journal = JournalledEngine(store, Configuration.of(load("casino")))
        for _, entry in journal.replay_confirmed():
            list(journal.apply(entry))
        return feed(journal, "0", "1")


def execute(file, statement):
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        database.execute(statement)


def test_the_checkpoint_and_the_journal_both_count(file):
    assert [record["t"] for record in resume(file)] == [2, 1]


def test_the_client_id_is_made_once(tmp_path):
    with Store(tmp_path / "a") as first, Store(tmp_path / "b") as second:
        client_id = first.id
        assert client_id != second.id
    with Store(tmp_path / "a") as again:
        assert (again.id, again.is_new) == (client_id, False)


def test_a_newer_format_is_refused(file):
    execute(file, "PRAGMA user_version = 3")
    with pytest.raises(StoreError, match="upgrade streamhmm"):
        resume(file)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:8192] + b"\xff" * 4096 + data[12288:],
        lambda data: data.replace(b"loaded", b"leaded"),
        lambda data: data.replace(b"message", b"massage"),
        lambda data: data.replace(b"SHS\x02", b"SHS\x00"),
    ],
    ids=["emptied", "overwritten", "cut", "page", "model", "journal", "stream"],
)
def test_damage_is_an_error_and_never_a_fresh_start(file, damage):
    file.write_bytes(damage(file.read_bytes()))
    for _ in range(2):
        with pytest.raises(StoreError, match="is damaged"):
            resume(file)


def test_a_store_that_lost_its_main_file_is_damaged(file):
    file.rename(f"{file}-wal")
    with pytest.raises(StoreError, match="is damaged"):
        resume(file)


def test_the_store_does_not_grow_with_the_input(tmp_path):
    sizes = []
    for _ in range(4):
        with Store(tmp_path) as store:
            journal = JournalledEngine(store, Configuration.of(load("casino"), Options(only=())))
            feed(journal, *["a", "b"] * 10_000)
            journal.checkpoint()
        sizes.append(store.size)
    assert sizes[-1] == sizes[1]
