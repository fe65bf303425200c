"""Input that kills the daemon is set aside, and nothing else ever is."""

import json
import subprocess
import sys

import pytest

from tests.support import deadly
from tests.support.broker import PATIENCE
from tests.support.daemon import distinct, finish, rolls, send, uninterrupted

OUTPUT = ("streamhmm/out/#", "streamhmm/response/#")
COMMAND = [sys.executable, deadly.__file__]


@pytest.fixture
def through_two_deaths(broker, serve, tmp_path):
    """Queues readings as one batch. Gives the daemon that comes after two have died of them."""

    def run(readings):
        (model := tmp_path / "deadly.toml").write_text(deadly.MODEL)
        client = broker.client(*OUTPUT)
        flags = ["--http", "0", "--record", tmp_path / "night.jsonl"]
        daemon = serve(broker, *flags, model=model, command=COMMAND)
        with daemon.paused():
            send(client, [(stream, b"%d" % reading) for stream, reading in readings])
        assert daemon.process.wait(PATIENCE) != 0
        assert daemon.start(wait=False).process.wait(PATIENCE) != 0
        assert not (daemon.state / "set-aside.jsonl").exists()
        return daemon.start(), finish(client)

    return run


def decoded(records):
    return [(r["stream"], r["obs"]) for r in records if r["type"] == "posterior"]


def test_what_kills_twice_is_kept_and_reported_and_the_rest_of_its_batch_goes_on(
    through_two_deaths, tmp_path
):
    innocent = [("a", 1), ("a", 2), ("b", 3), ("b", 4), ("c", 5)]
    killers = [("a", deadly.KILLS), ("b", deadly.RAISES)]
    readings = [innocent[0], killers[0], *innocent[1:3], killers[1], *innocent[3:]]
    daemon, records = through_two_deaths(readings)
    assert decoded(records) == innocent
    errors = [record for record in records if record["type"] == "error"]
    assert [error["stream"] for error in errors] == ["a", "b"]
    assert all("set-aside.jsonl" in error["reason"] for error in errors)
    kept = map(json.loads, (daemon.state / "set-aside.jsonl").read_text().splitlines())
    assert [(line["stream"], int(line["payload"])) for line in kept] == killers
    assert len(daemon.logged("set aside")) == daemon.metric("set_aside_events") == 2

    daemon.kill()
    replay = [*COMMAND, "replay", tmp_path / "deadly.toml", tmp_path / "night.jsonl"]
    replayed = subprocess.run(replay, capture_output=True, timeout=PATIENCE).stdout
    assert distinct(map(json.loads, replayed.splitlines())) == records


def test_a_batch_that_is_only_too_much_at_once_loses_nothing(through_two_deaths):
    readings = [("a", 1), ("a", deadly.KILLS_IN_COMPANY), ("a", deadly.KILLS_IN_COMPANY), ("a", 2)]
    daemon, records = through_two_deaths(readings)
    assert decoded(records) == readings
    assert daemon.metric("set_aside_events") == 0


def test_an_operator_who_kills_it_again_and_again_in_one_entry_sets_nothing_aside(broker, serve):
    messages = [("long", json.dumps([6, 1] * 10_000).encode()), *rolls(10)]
    client = broker.client(*OUTPUT)
    daemon = serve(broker, "--only", "decision")
    with daemon.paused():
        send(client, messages)
    client.wait_for(1)
    daemon.kill()
    broker.stop()  # So that no start gets as far as a checkpoint.
    for _ in range(3):
        daemon.start(wait=False).wait_for_log("not connected")
        daemon.kill()
    broker.start()
    late = broker.client(*OUTPUT)
    daemon.start()
    records = distinct([*finish(late), *client.records("streamhmm/out/+/decision")])
    assert records == uninterrupted(messages, only=("decision",))
    assert not (daemon.state / "set-aside.jsonl").exists()
