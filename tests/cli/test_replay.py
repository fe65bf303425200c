"""`streamhmm replay` on recordings and ordinary logs."""

import gzip
import json
import signal
import types

import msgspec
import pytest

from streamhmm import load
from streamhmm.engine import MAX_PAYLOAD_BYTES, Fields
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Change, Flush, Forget, Message
from streamhmm.recording import pace as recording_pace
from streamhmm.recording.recorder import Recorder
from tests.support.broker import free_port
from tests.support.cli import run, spawn
from tests.support.recordings import messages, parts_of, record

WITH_END = load("casino-with-end")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "night.jsonl"


def replayed(*arguments, model="casino", **settings):
    return run("replay", model, *arguments, "--no-flush", **settings).stdout


@pytest.mark.parametrize(
    "text",
    [
        "1 6 6\n6\n",
        "time,roll\n2027/01/02 09:00,6\n2027/01/02 09:01,1\n",
        "date/time roll\n1 6\n2 5\n",
        '{"stream": "a/b", "event": "recording", "obs": 6}\n',
        "N/A\n6\n",
    ],
)
def test_an_ordinary_log_gives_what_decode_gives(path, text):
    path.write_text(text)
    flags = [path, path, "--lag", 1, *(["--column", "roll"] if "roll" in text else [])]
    run("decode", "casino", *flags, status=None)  # The first run may say that it compiles.
    outcome = run("replay", "casino", *flags, status=None)
    assert outcome.records("decision")
    assert outcome == run("decode", "casino", *flags, status=None)


def test_a_recording_brings_its_own_options_requests_and_changes(path):
    events = [*messages(50), Flush(0.0, "a"), Forget(0.0, "b"), *messages(50, seed=1)]
    events += [Change(0.0, WITH_END.to_bytes(), {"lag": 2}), *messages(20), Flush(0.0, None)]
    (live,) = record(path, events, lag=5, confidence=True)
    assert replayed(path) == replayed(path, model="recorded") == live
    assert replayed("-", stdin=path.read_bytes()) == live
    # The model file may since have been edited into the later model.
    assert replayed(path, "--lag", 2, model="casino-with-end") == live


def test_the_end_is_flushed_unless_told_otherwise(path):
    record(path, messages(20))
    assert len(run("replay", "casino", path).records("decision")) == 20
    assert not run("replay", "casino", path, "--no-flush").records("decision")


def test_only_chooses_among_records_without_changing_them(path):
    (live,) = record(path, messages(200), lag=3)
    decisions = [line for line in live.splitlines() if '"decision"' in line]
    assert replayed(path, "--only", "decision").splitlines() == decisions


def test_parts_replay_alone_and_together(path):
    lives = record(path, messages(150), [*messages(9, 1), Forget(0.0, "a")], messages(90, 2))
    assert [replayed(part) for part in parts_of(path)] == lives
    assert replayed(*parts_of(path)) == "".join(lives)
    assert replayed("-", stdin=b"".join(p.read_bytes() for p in parts_of(path))) == "".join(lives)


def test_a_missing_part_is_reported_and_a_wrong_order_refused(path):
    lives = record(path, messages(50), messages(50, 1), messages(50, 2))
    first, _, last = parts_of(path)
    outcome = run("replay", "casino", first, last, "--no-flush")
    assert outcome.stdout == lives[0] + lives[2]
    assert "does not continue" in outcome.stderr
    assert "oldest first" in run("replay", "casino", last, first, status=2).stderr


def test_a_store_that_was_restored_from_a_backup_goes_on_in_a_new_part(path):
    (lost,) = record(path, messages(50))
    recorder = Recorder(path, "store")
    recorder.start_part(0, Configuration.of(load("casino")), [])
    recorder.write(1, [Message(0.0, "new", b"6")])
    outcome = run("replay", "casino", *parts_of(path), "--no-flush")
    assert outcome.stdout == lost + replayed(path)
    assert "does not continue" in outcome.stderr


def test_another_model_or_lag_decodes_the_messages_afresh_and_says_so(path, tmp_path):
    events = [Message(0.0, "a", b'{"die": %d}' % roll) for roll in (6, 6, 1, 6)]
    record(path, messages(0), events, fields=Fields(obs=("die",)))
    (wanted,) = record(tmp_path / "other", events, lag=1, fields=Fields(obs=("die",)))
    outcome = run("replay", "casino", path, "--lag", 1, "--no-flush")
    assert outcome.stdout == wanted
    assert "afresh" in outcome.stderr
    assert "afresh" in run("replay", "casino-with-end", path).stderr


def test_afresh_ignores_the_states(path):
    record(path, messages(50), messages(1))
    assert json.loads(replayed(path))["t"] > 0
    assert json.loads(replayed(path, "--afresh"))["t"] == 0


def test_bad_and_huge_payloads_replay_to_the_end(path):
    events = [Message(0.0, "a", b"\xff")] * 3000 + [Message(0.0, "a", bytes(MAX_PAYLOAD_BYTES + 1))]
    (live,) = record(path, [*events, *messages(1)])
    assert replayed(path, status=1) == live


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.rstrip(),
        lambda data: b"# notes\n\n" + data.replace(b"\n", b"\n\n"),
    ],
)
def test_a_recording_survives_being_saved_again(path, save):
    (live,) = record(path, messages(99))
    path.write_bytes(save(path.read_bytes()))
    assert replayed(path) == live


def test_a_cut_off_last_line_is_left_out_with_a_warning(path, tmp_path):
    record(path, messages(10))
    path.write_bytes(path.read_bytes()[:-5])
    outcome = run("replay", "casino", path, "--no-flush")
    assert [outcome.stdout] == record(tmp_path / "shorter", messages(9))
    assert "line 11 was cut off" in outcome.stderr


def test_cut_off_gzip_keeps_what_came_before_and_fails(path):
    (live,) = record(path, messages(999))
    path.write_bytes(gzip.compress(path.read_bytes())[:-200])
    *before, last = replayed(path, status=1).splitlines(keepends=True)
    assert len(before) > 1000
    assert live.startswith("".join(before))
    assert "gzip" in last


def test_a_damaged_line_is_reported_and_the_rest_replayed(path):
    record(path, messages(10))
    path.write_bytes(path.read_bytes().replace(b'"n":4}', b'"n":4'))
    outcome = run("replay", "casino", path, status=1)
    assert [(error["file"], error["line"]) for error in outcome.records("error")] == [
        (str(path), 5)
    ]
    assert len(outcome.records("posterior")) == 9


def test_a_pipe_is_answered_as_it_arrives_and_ctrl_c_commits_the_rest(path):
    record(path, messages(2))
    with spawn("replay", "casino") as process:
        process.stdin.write(path.read_bytes())
        process.stdin.flush()
        assert all(b"posterior" in process.stdout.readline() for _ in range(2))
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().count(b'"decision"') == 2
        assert process.wait() == 130


class TestSpeed:
    @pytest.fixture
    def sleeps(self, monkeypatch):
        slept = []
        clock = types.SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append)
        monkeypatch.setattr(recording_pace, "time", clock)
        return slept

    def test_a_recording_keeps_its_pace_and_its_records(self, path, sleeps):
        (live,) = record(path, [*messages(4, start=1000.0, interval=2.0), Flush(1014.0, None)])
        assert replayed(path, "--speed", 4) == live
        assert sleeps == [0.5, 0.5, 0.5, 2.0]

    @pytest.mark.parametrize(
        "times",
        [
            ["2027-01-02T09:00:00Z", "2027-01-02T10:00:02+01:00", "", "2027-01-02 09:00:06"],
            [1798880400, 1798880402, 1798880001, 1798880406],
            [1798880400000, 1798880402000, 1798880402000, 1798880406000],
        ],
    )
    def test_a_table_follows_its_times(self, path, sleeps, times):
        path.write_text("time,obs\n" + "".join(map("{},{}\n".format, times, "1962")))
        flags = [path, "--time-column", "time", "--column", "obs"]
        assert replayed(*flags, "--speed", 2, status=1) == replayed(*flags, status=1)
        assert sleeps == [1.0, 2.0]

    def test_a_capture_follows_the_times_in_its_payloads(self, path, sleeps):
        path.write_text("".join(f'dice/a {{"time": {t}, "obs": 6}}\n' for t in (0, 3)))
        assert replayed(path, "--speed", 1) == replayed(path)
        assert sleeps == [3.0]

    def test_a_log_without_times_is_refused(self):
        outcome = run("replay", "casino", "--speed", 1, stdin=b"6\n", status=2)
        assert "--time-column" in outcome.stderr


class TestBroker:
    def test_records_are_published_in_order_on_the_daemons_topics(self, path, broker):
        (live,) = record(path, [*messages(300), Message(0.0, "x/#", b"[6, 6]")])
        client = broker.client("again/#")
        assert replayed(path, "--broker", broker.url, "--name", "again") == ""
        (batch,) = client.wait_for(2, "again/out/x%2F%23/posterior")[:1]
        assert batch["stream"] == "x/#"
        *singles, listed = [m.payload for m in client.messages if not m.topic.endswith("/state")]
        listed = msgspec.json.decode(listed, type=list[msgspec.Raw])
        assert [*singles, *map(bytes, listed)] == live.encode().splitlines()

    def test_a_broker_that_is_down_is_a_clear_error(self):
        url = f"mqtt://127.0.0.1:{free_port()}"
        outcome = run("replay", "casino", "--broker", url, stdin=b"6\n", status=2)
        assert f"cannot publish to {url}" in outcome.stderr
