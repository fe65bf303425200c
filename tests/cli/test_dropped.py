"""No command drops input without a count on standard error."""

import json
from pathlib import Path

import pytest

from tests.support.cli import run

CALLS = [
    "decode casino",
    "decode casino --only decision --output csv",
    "replay casino",
    "report casino -o page.html",
    "score casino",
    "check casino",
    "evaluate casino --label-column state",
    "train --states 1",
    "train --chain",
    "train --states 1 --per-stream -o models",
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def messages(*items):
    Path("log.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items))
    return "log.jsonl"


@pytest.mark.parametrize("call", CALLS)
def test_repeats_and_other_messages_are_counted(call):
    rolls = [{"seq": n, "obs": 1 + n % 6, "state": "fair"} for n in range(30)]
    log = messages(*rolls[:10], *rolls[7:], {"battery": 80}, {"battery": 79})
    said = run(*call.split(), log).stderr
    assert "3 messages dropped as repeats" in said
    assert "2 messages passed over" in said


@pytest.mark.parametrize("call", CALLS)
def test_it_is_an_error_if_nothing_matches(call):
    said = run(*call.split(), messages({"roll": 1}, {"roll": 2}), status=2).stderr
    assert "--column" in said
    assert "its fields are: roll" in said


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("length", [4, 100])
def test_a_seq_column_that_is_no_counter_is_not_used_or_stops_the_run(call, length):
    rows = "".join(f"{n // length},{1 + n * n % 7 % 6},fair\n" for n in range(400))
    Path("log.csv").write_text("seq,obs,state\n" + rows)
    outcome = run(*call.split(), "log.csv", status=None)
    if outcome.status:
        assert (outcome.status, "'seq'" in outcome.stderr) == (2, True)
    else:
        assert "dropped" not in outcome.stderr
    outcome = run(*call.split(), "log.csv", "--seq-column", "seq", status=2)
    assert "'seq'" in outcome.stderr
