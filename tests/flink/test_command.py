"""`streamhmm flink` on a real local cluster, against `streamhmm replay`."""

import contextlib
import gzip
import ipaddress
import json
import os
import signal
import time

import msgspec
import psutil
import pytest

from streamhmm import AlertRule
from streamhmm.engine import Options
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Change, Flush, Forget, Message
from streamhmm.engine.fleet import Fleet
from streamhmm.engine.playback import play
from streamhmm.flink.job import logs_in
from streamhmm.recording.recorder import Recorder
from tests.support.broker import wait_until
from tests.support.cli import run, spawn
from tests.support.flink import (
    CASINO,
    STREAMS,
    by_stream,
    checkpoints,
    unreliable_messages,
    write_lines,
    written,
)


def record_night(path):
    """Two parts, of which the first opens with streams already under way."""
    events = [
        Message(0.0, each["stream"] if each["seq"] % 2 else None, json.dumps(each).encode())
        for each in unreliable_messages(60_000)
    ]
    stricter = CASINO.replace(alert=AlertRule("fair", 1000)).to_bytes()
    several = [{"stream": f"tâble-{number}", "obs": 6} for number in range(40)]
    odd = [float("nan"), 10**40, "\ud800", {"stream": [], "obs": 1}, {"stream": 7, "obs": 1}, {}]
    events[20_000:20_000] = [
        Message(0.0, None, json.dumps(several + odd).encode()),
        Message(0.0, "x" * 300, b"6"),
        Message(0.0, "tâble-1", b"\xff"),
        Flush(0.0, "tâble-2"),
        Forget(0.0, "tâble-3"),
    ]
    events.insert(45_000, Change(0.0, stricter, msgspec.to_builtins(Options(lag=4))))
    events.insert(55_000, Flush(0.0, None))

    engine, recorder = Fleet(Configuration.of(CASINO)), Recorder(path, "night")
    list(play(engine, events[:2000]))
    for start, stop in (2000, 30_000), (30_000, None):
        states = [(name, engine.streams.export(name)) for name in engine.streams]
        recorder.start_part(start, engine.configuration, states)
        recorder.write(start + 1, events[start:stop])
        list(play(engine, events[start:stop]))
    recorder.close()


def watch(process):
    """Waits for the command. Returns where it and its children listened, and those children."""
    addresses, family = set(), {psutil.Process(process.pid)}
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            family.update(psutil.Process(process.pid).children(recursive=True))
            for member in filter(psutil.Process.is_running, family):
                found = [each.laddr for each in member.net_connections() if each.status == "LISTEN"]
                # Java's first socket only looks for a free port. It closes before the next opens.
                if len(found) > 1 or member.name() != "java":
                    addresses.update(found)
        time.sleep(0.2)
    return addresses, family


def rejected(log):
    return json.loads(log.splitlines()[-1])["rejected"]


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_folder_of_logs_gives_replay_s_records_and_listens_only_on_loopback(tmp_path):
    logs, output = tmp_path / "logs", tmp_path / "records"
    record_night(logs / "1-night.jsonl")
    (logs / "2-table.csv").write_text("stream,obs\ntâble-5,6\ntâble-6,9\nnew,\ntâble-5,2\n")
    (logs / "9-capture.txt").write_text("streamhmm/in/tâble-7 6\nstreamhmm/in/tâble-8 [1,9]\n")
    lines = write_lines(tmp_path / "plain", [*unreliable_messages(3000, seed=1), [1, 2], 3])
    (logs / "10-plain.jsonl.gz").write_bytes(gzip.compress(lines.read_bytes() + b"{oops\n"))
    (logs / ".hidden").write_text("6\n")
    files = logs_in(logs)
    starts = [os.path.basename(name)[:10] for name in files]
    assert starts == ["1-night.00", "1-night.js", "2-table.cs", "9-capture.", "10-plain.j"]

    process = spawn("flink", "casino", logs, output, "--parallelism", 2)
    addresses, family = watch(process)
    log = process.stderr.read().decode()
    assert process.returncode == 1, log

    expected = run("replay", "casino", *files, status=1)
    records = written(output)
    assert records == by_stream(expected.stdout.splitlines())
    assert len(records) > STREAMS
    assert {"alert", "alert_end", "gap", "error"} < {each["type"] for each in expected.records()}
    assert rejected(log) == len(expected.records("error"))
    assert [path.suffix for path in output.iterdir()] == [".jsonl"] * 2

    assert len(addresses) > 3
    assert [each for each in addresses if not is_loopback(each.ip)] == []
    wait_until(lambda: all(map(has_ended, family)), "Flink's processes to end")


def test_an_interrupted_job_resumes_at_another_parallelism(tmp_path):
    log, output = write_lines(tmp_path / "log", unreliable_messages(300_000)), tmp_path / "records"
    arguments = "casino", log, output, "--lag", 5, "--only", "decision,alert"
    process = spawn(
        "flink",
        *arguments,
        *("-D", "execution.checkpointing.interval=100ms"),
        *("-D", "python.fn-execution.bundle.size=2"),
    )
    wait_until(
        lambda: checkpoints(output / "_streamhmm/checkpoints") and any(output.glob(".part-*")),
        "a checkpoint and some output",
        timeout=300,
    )
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert "--resume" in process.communicate()[1].decode()
    assert process.returncode == 130
    wait_until(lambda: all(map(has_ended, family)), "Flink's processes to end")
    assert "unfinished job" in run("flink", *arguments, status=2).stderr

    process = spawn("flink", *arguments, "--resume", "--parallelism", 2)
    summary = process.communicate()[1].decode()
    expected = run("replay", "casino", log, *arguments[3:], status=1)
    assert written(output) == by_stream(expected.stdout.splitlines())
    assert process.returncode == 1
    assert rejected(summary) == rejected(expected.stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["empty", "new"], "holds no files"),
        (["log", "."], "is not empty"),
        (["log", "new", "--resume"], "no unfinished job"),
        (["log", "new", "-D", "x"], "KEY=VALUE"),
        (["log", "new", "--only", "decisions"], "not a type of record"),
    ],
)
def test_a_wrong_call_is_explained(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "log").write_text("6\n")
    assert message in run("flink", "casino", *arguments, status=2).stderr
    assert not (tmp_path / "new").exists()


def test_without_java_it_says_what_to_install(tmp_path):
    log = write_lines(tmp_path / "log", [6])
    environment = {"JAVA_HOME": str(tmp_path), "FLINK_LOG_DIR": str(tmp_path)}
    outcome = run("flink", "casino", log, tmp_path / "out", status=2, env=environment)
    assert "needs Java 17" in outcome.stderr
