"""`streamhmm decode`, from the rolls in to the records and the exit status out."""

import csv
import io
import json
import os
import pty
import signal

import pytest

from streamhmm import load
from tests.support.cases import (
    CASINO_NIGHT,
    DURBIN_DIE,
    DURBIN_LAG_TABLE,
    DURBIN_LOG_LIKELIHOOD,
    DURBIN_ROLLS,
    DURBIN_VITERBI,
)
from tests.support.cli import run, spawn
from tests.support.forms import MODELS


def lines(values):
    return "".join(f"{value}\n" for value in values)


def path_of(outcome):
    return [record["state_index"] for record in outcome.records("decision")]


def send(process, text):
    process.stdin.write(text.encode())
    process.stdin.flush()


def receive(process):
    return json.loads(process.stdout.readline())


@pytest.mark.parametrize("flags", [[], ["--offline"], ["--early"], ["--legal-path"]])
def test_durbins_rolls_give_the_books_path(flags):
    outcome = run("decode", "casino", *flags, stdin=lines(DURBIN_ROLLS))
    assert path_of(outcome) == DURBIN_VITERBI
    last = outcome.records("posterior")[-1]
    assert last["log_likelihood"] == pytest.approx(DURBIN_LOG_LIKELIHOOD, abs=1e-9)


@pytest.mark.parametrize(("lag", "counts"), DURBIN_LAG_TABLE.items())
def test_durbins_lag_table(lag, counts):
    path = path_of(run("decode", "casino", "--lag", lag, stdin=lines(DURBIN_ROLLS)))
    right = sum(ours == die for ours, die in zip(path, DURBIN_DIE, strict=True))
    different = sum(ours != best for ours, best in zip(path, DURBIN_VITERBI, strict=True))
    assert (right, different) == counts


def test_alert_flags_override_the_model():
    def alerts(model, *flags):
        outcome = run("decode", model, "--only", "alert", *flags, stdin=lines(CASINO_NIGHT))
        return [record["type"] for record in outcome.records()]

    assert alerts("casino") == ["alert", "alert_end"]
    assert alerts("casino", "--no-alerts") == []
    assert alerts("casino", "--false-alarm-every", "1e9") == []
    assert alerts("casino", "--baseline", "loaded") == []


def test_several_files_are_one_log(tmp_path):
    (tmp_path / "a.csv").write_text("roll\n" + lines(DURBIN_ROLLS[:100]))
    (tmp_path / "c.json").write_text(json.dumps(DURBIN_ROLLS[200:]))
    files = tmp_path / "a.csv", "-", tmp_path / "c.json"
    outcome = run("decode", "casino", *files, stdin=lines(DURBIN_ROLLS[100:200]))
    assert outcome.stdout == run("decode", "casino", stdin=lines(DURBIN_ROLLS)).stdout


def test_a_rejected_line_is_reported_and_the_rest_processed(tmp_path):
    (path := tmp_path / "log").write_text("6\n\n9\n1\n")
    outcome = run("decode", "casino", path, status=1)
    (error,) = outcome.records("error")
    assert (error["file"], error["line"], error["input"]) == (str(path), 3, "9")
    assert outcome.records("posterior") == run("decode", "casino", stdin="6 1").records("posterior")


@pytest.mark.parametrize("style", ["jsonl", "csv", "table"])
def test_hidden_rejections_are_still_reported(style):
    outcome = run(
        "decode", "casino", "--only", "decision", "--output", style, stdin="6\n9\n0\n", status=1
    )
    logged = list(map(json.loads, outcome.stderr.splitlines()))
    assert [entry["line"] for entry in logged if "line" in entry] == [2, 3]
    assert logged[-1]["rejected"] == 2
    assert "error" not in outcome.stdout


@pytest.mark.parametrize("count", [100, 200_000])
def test_a_file_that_is_wrong_throughout_gets_one_diagnosis(count, tmp_path):
    (path := tmp_path / "log").write_text("20.5\n" * count)
    outcome = run("decode", "casino", path, status=2)
    assert not outcome.stdout
    (diagnosis,) = [line for line in outcome.stderr.splitlines() if "compiling" not in line]
    assert "line 1, was '20.5'" in diagnosis


def test_a_pipe_is_never_stopped_by_bad_lines():
    outcome = run("decode", "casino", stdin=b"20.5\n\xff\n" * 2_000 + b"6\n", status=1)
    assert len(outcome.records("error")) == 4_000
    assert path_of(outcome) == [1]


def test_a_file_that_cannot_be_read_loses_no_earlier_decision(tmp_path):
    (tmp_path / "bad").write_text("a,b\n1,2\n")
    assert path_of(run("decode", "casino", "-", tmp_path / "bad", stdin="6 6", status=2)) == [1, 1]


@pytest.mark.parametrize(
    ("flags", "head", "line"),
    [
        ([], "", "{}\n"),
        ([], "", '{{"obs": {}}}\n'),
        ([], "[\n", "{},\n"),
        (["--chars"], "", "{}"),
        (["--column", "roll"], "at,roll\n", "09:00,{}\r\n"),
    ],
)
def test_each_line_is_answered_before_the_next_arrives(flags, head, line):
    with spawn("decode", "casino", "--lag", 0, *flags) as process:
        send(process, head)
        for t, roll in enumerate([6, 1, 2]):
            send(process, line.format(roll))
            posterior, decision = receive(process), receive(process)
            assert (posterior["t"], posterior["obs"], decision["t"]) == (t, roll, t)
        process.communicate(b"null]" if head == "[\n" else b"")
    assert process.returncode == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_commits_what_is_pending_without_ending_the_sequence(number, tmp_path):
    # Only the first state is likely to end, so the two kinds of flush disagree.
    ending = load("casino").replace(transitions=[[0.4, 0.1], [0.1, 0.89]], end=[0.5, 0.01])
    ending.save(model := tmp_path / "model.toml")
    assert path_of(run("decode", model, stdin="6")) == [0]
    with spawn("decode", model) as process:
        send(process, "6\n")
        receive(process)
        process.send_signal(number)
        assert receive(process)["state_index"] == 1
        assert process.wait() == 130
        assert b"Traceback" not in process.stderr.read()


def test_an_interruption_in_full_flow_leaves_a_decision_for_every_posterior(tmp_path):
    (path := tmp_path / "log").write_text(lines(DURBIN_ROLLS) * 3_000)
    with spawn("decode", "casino", path) as process:
        output = process.stdout.read(1_000_000)
        process.send_signal(signal.SIGINT)
        output += process.stdout.read()
    kinds = [json.loads(line)["type"] for line in output.splitlines()]
    assert 0 < kinds.count("posterior") == kinds.count("decision") < 900_000


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    (path := tmp_path / "log").write_text(lines(DURBIN_ROLLS) * 100)
    with spawn("decode", "casino", path) as process:
        receive(process)
        process.stdout.close()
        assert process.wait() == 0
        assert [line for line in process.stderr if b"compiling" not in line] == []


def test_csv_holds_the_same_numbers_as_json(tmp_path):
    MODELS["weather"].save(model := tmp_path / "model.toml")
    text = "temp,humidity\n20.5,\n-1e-7,41\n"
    rows = list(
        csv.DictReader(io.StringIO(run("decode", model, "--output=csv", stdin=text).stdout))
    )
    records = run("decode", model, stdin=text).records()
    assert [row["type"] for row in rows] == [record["type"] for record in records]
    for row, record in zip(rows[:2], records, strict=False):
        assert [float(row["obs.temp"]), json.loads(row["obs.humidity"] or "null")] == record["obs"]
        assert float(row["posterior.odd"]) == record["posterior"]["odd"]
    assert (rows[-1]["state"], rows[-1]["certain"]) == (records[-1]["state"], "true")


@pytest.mark.parametrize("command", ["decode", "score"])
@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", '=A1,"x"\ny'])
def test_csv_keeps_users_text_from_being_a_formula(command, text):
    messages = [{"stream": text, "time": text, "obs": 6}, {"stream": text, "obs": text}]
    outcome = run(
        command, "casino", "--output=csv", stdin=lines(map(json.dumps, messages)), status=None
    )
    rows = list(csv.DictReader(io.StringIO(outcome.stdout)))
    assert {row["stream"] for row in rows} == {"'" + text.strip()}
    assert command == "score" or rows[0]["time"] == "'" + text
    assert not [cell for row in rows for cell in row.values() if cell.startswith(text[:2])]


@pytest.mark.parametrize("command", ["decode", "score"])
def test_a_terminal_gets_a_table_with_control_characters_escaped(command):
    ours, theirs = pty.openpty()
    message = {"stream": "a\x1b[2J\x9b", "time": "\x07\u202e", "obs": 6}
    with spawn(command, "casino", stdout=theirs) as process:
        process.communicate(json.dumps(message).encode())
    shown = os.read(ours, 10_000).decode()
    os.close(ours), os.close(theirs)
    assert r"a\x1b[2J\x9b" in shown
    assert "{" not in shown
    assert shown.replace("\r\n", "").isprintable()


def test_a_long_file_shows_a_progress_bar_on_a_terminal(tmp_path):
    (path := tmp_path / "log").write_text(lines(DURBIN_ROLLS) * 300)
    ours, theirs = pty.openpty()
    with spawn(
        "decode", "casino", path, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    ) as process:
        shown = b""
        while b"%" not in shown:  # Its output is unread, so it cannot finish first.
            shown += os.read(ours, 10_000)
        assert process.stdout.read().count(b'"decision"') == 90_000
    os.close(ours), os.close(theirs)
    assert b"Reading" in shown
    assert process.returncode == 0


@pytest.mark.parametrize(
    "log",
    [
        "dealer,roll\n=Ann,6\n,1\n",
        '{"dealer": "=Ann", "obs": 6}\n{"obs": 1}\n',
    ],
)
def test_a_kept_field_is_in_every_form_of_output(log):
    call = "decode", "casino", "--keep-field", "dealer", "--output"
    assert [r.get("dealer") for r in run(*call, "jsonl", stdin=log).records()] == ["=Ann", None] * 2
    header, *rows = csv.reader(io.StringIO(run(*call, "csv", stdin=log).stdout))
    assert [row[-1] for row in (header, *rows)] == ["dealer", *["'=Ann", ""] * 2]
    assert run(*call, "table", stdin=log).stdout.count("dealer =Ann") == 2


def test_kept_fields_follow_their_rows_into_order_of_time(tmp_path):
    (log := tmp_path / "log.csv").write_text(
        "time,who,obs\n" + "".join(f"2026-01-{day:02},p{day},1\n" for day in range(20, 0, -1))
    )
    records = run("decode", "casino", log, "--keep-field", "who").records("posterior")
    assert [record["who"] for record in records] == [f"p{day}" for day in range(1, 21)]


@pytest.mark.parametrize("only", ["stretch", "alert"])
def test_csv_and_the_table_hold_every_field_of_stretches_and_alerts(only):
    rolls = [
        *DURBIN_ROLLS[:40],
        *[6] * 30,
        *load("casino").emission.symbols[:5] * 4,
        *DURBIN_ROLLS[:45] * 3,
    ]
    log = lines(json.dumps({"time": 1_800_000_000 + t, "obs": x}) for t, x in enumerate(rolls))
    call = "decode", "casino", "--only", only, "--output"
    records = run(*call, "jsonl", stdin=log).records()
    rows = list(csv.DictReader(io.StringIO(run(*call, "csv", stdin=log).stdout)))
    assert len(records) > 1
    for record, row in zip(records, rows, strict=True):
        assert {key: type(x)(row[key]) for key, x in record.items()} == record
    table = run(*call, "table", stdin=log).stdout
    assert ("loaded for " if only == "stretch" else records[1]["summary"]) in table


@pytest.mark.parametrize("command", ["decode", "score"])
def test_two_dice_in_a_list_are_one_throw(command):
    listed, written = (
        run(command, "craps", stdin=log) for log in ("[3, 4]\n[6, 6]\n", "3-4\n6-6\n")
    )
    assert listed.stdout == written.stdout != ""
