"""A store, a recording and an export of format 1 open, and go on as they did."""

import pytest

from tests.stored.pinned import (
    FORMAT_1,
    assert_same,
    cases,
    continue_daemon,
    listed,
    replayed,
    unpack_store,
)
from tests.support.cli import run

pytestmark = pytest.mark.usefixtures("released_rivals")


def test_a_killed_daemon_recovers_its_journal_and_continues_its_recording(serve, broker, tmp_path):
    case = cases("store")
    unpack_store(tmp_path)
    recording = "--record", tmp_path / "night.jsonl"
    found = continue_daemon(serve, broker, tmp_path, case["later"], *recording)
    assert_same(found, case["expected"])
    assert_same(replayed(*sorted(tmp_path.glob("night*.jsonl"))), case["replayed"])


def test_a_killed_daemons_streams_are_listed_and_exported(tmp_path):
    unpack_store(tmp_path)
    found, expected = listed(tmp_path / "state"), cases("store")["listed"]
    assert_same(found, expected)
    run("state", "export", tmp_path / "export.jsonl", "--state", tmp_path / "state")
    assert_same(replayed(tmp_path / "export.jsonl"), cases("store")["flushed"])


def test_a_recording_replays_as_it_did():
    assert_same(replayed(FORMAT_1 / "recording.jsonl"), cases("recording")["expected"])


def test_an_export_goes_on_in_another_daemon_as_it_did(serve, broker, tmp_path):
    case = cases("export")
    run("state", "import", FORMAT_1 / "export.jsonl", "--state", tmp_path / "state")
    assert_same(listed(tmp_path / "state"), case["listed"])
    found = continue_daemon(serve, broker, tmp_path, case["later"])
    assert_same(found["records"], case["records"])
