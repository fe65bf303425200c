"""A daemon that would throw its input away says so, and one that works is not stopped."""

import pytest

from tests.support.broker import wait_until
from tests.support.daemon import ask, finish, rolls, send, uninterrupted

OUTPUT = ("streamhmm/out/#", "streamhmm/response/#")
COIN = """
emission = "categorical"
symbols = ["heads", "tails"]
[states.fair]
start = 1
to = { fair = 1 }
emit = [0.5, 0.5]
"""
NONSENSE = [("broken", b"nonsense")] * 200


@pytest.fixture
def coin(tmp_path):
    (tmp_path / "coin.toml").write_text(COIN)
    return tmp_path / "coin.toml"


def count(records, kind):
    return sum(record["type"] == kind for record in records)


@pytest.mark.parametrize("has_worked", [False, True])
def test_the_wrong_model_leaves_the_backlog_for_the_right_one(broker, serve, coin, has_worked):
    client, backlog = broker.client(*OUTPUT), rolls(3000, streams=5)
    daemon = serve(broker)
    if has_worked:
        send(client, [("earlier", b"6")])
        finish(client)
    daemon.stop()
    send(client, backlog)
    daemon.model = coin
    for _ in range(2):
        message = daemon.start(wait=False).wait_for_failure()
        assert "the model rejects" in message
        assert "heads" in message
    daemon.model = "casino"
    daemon.start()
    assert [r for r in finish(client) if r["stream"] != "earlier"] == uninterrupted(backlog)


def test_a_bad_publisher_stops_neither_a_working_daemon_nor_its_next_model(broker, serve):
    client = broker.client(*OUTPUT)
    daemon = serve(broker)
    send(client, [*rolls(1), *NONSENSE])
    finish(client)
    for arguments in ([], ["--lag", "5"]):
        daemon.stop()
        send(client, NONSENSE)
        daemon.arguments = arguments
        daemon.start()
        finish(client)
    assert count(finish(client), "error") == 3 * len(NONSENSE)


def test_the_check_can_be_waived(broker, serve):
    client = broker.client(*OUTPUT)
    daemon = serve(broker)
    send(client, NONSENSE)
    assert "--no-model-check" in daemon.wait_for_failure()
    daemon.arguments = ["--no-model-check"]
    daemon.start()
    assert count(finish(client), "error") == len(NONSENSE)


def test_turning_a_stream_away_fails_the_health_check_until_there_is_room(broker, serve):
    client = broker.client(*OUTPUT)
    daemon = serve(broker, "--http", "0", "--max-streams", "2")
    send(client, [("a", b"1"), ("b", b"1")])
    finish(client)
    assert daemon.get("healthz")[0] == 200
    send(client, [("c", b"1")])
    finish(client)
    status, text = daemon.get("healthz")
    assert (status, "--max-streams" in text) == (503, True)
    for stream in ("a", "default"):  # The error opened the second.
        assert ask(client, "forget", stream=stream)["ok"]
    wait_until(lambda: daemon.get("healthz")[0] == 200)


def test_an_idle_stream_expires_from_the_disk_and_the_broker_and_makes_room(broker, serve):
    client = broker.client(*OUTPUT)
    daemon = serve(broker, "--http", "0", "--max-streams", "1", "--expire", "1s", "--idle", "0")
    send(client, [("old", b"[6, 6]")])
    wait_until(lambda: client.payloads("streamhmm/out/old/state")[-1:] == [b""])
    assert len(client.records("streamhmm/out/old/decision")) == 2
    assert daemon.metric("streams") == 0
    send(client, [("new", b"6")])
    assert count(finish(client), "error") == 0
