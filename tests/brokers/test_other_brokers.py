"""The daemon, with default flags but for --http and --record, on brokers other than Mosquitto."""

import contextlib
import json
import random
from collections import Counter

import pytest

from streamhmm.daemon.mqtt import Connection
from streamhmm.daemon.mqtt.publisher import FeedMessage, Publisher
from tests.brokers.servers import Nats, RabbitMq
from tests.support.backlog import arrived_when_drained
from tests.support.broker import wait_until
from tests.support.crash import await_commits, await_decisions, recorded
from tests.support.daemon import ask, distinct, finish, heard, rolls, send, uninterrupted
from tests.support.relay import Relay

OUTPUT = ("streamhmm/out/#", "streamhmm/response/#")
KILLS = 5


@pytest.fixture(params=[Nats, RabbitMq])
def broker(request, tmp_path):
    with contextlib.closing(request.param(tmp_path / "broker")) as server:
        yield server.start()


def send_through_kills(broker, daemon, messages):
    """Each kill comes in the middle of a burst. Returns all that the dead daemons logged."""
    generator, publisher, logs = random.Random(0), broker.client(), ""
    share = len(messages) // KILLS
    for start in range(0, len(messages), share):
        committed = daemon.metric("messages_total")
        for stream, payload in messages[start : start + share]:
            publisher.publish(f"streamhmm/in/{stream}", payload)
        await_commits(daemon, committed + generator.randrange(share // 4, share * 3 // 4))
        daemon.kill()
        logs += daemon.log
        publisher.drain()
        daemon.start()
    return logs


def assert_no_loss_is_claimed(log):
    for claim in ("the broker dropped", "has lost the session", "observations are missing"):
        assert claim not in log


def test_numbered_input_is_exact_through_kills(broker, serve):
    client = broker.client("streamhmm/response/#", session="listener")
    listener = broker.client(*(f"streamhmm/out/+/{kind}" for kind in ("gap", "error")))
    decisions = broker.client("streamhmm/out/+/decision")
    daemon, messages = serve(broker, "--http", "0"), rolls(3000, streams=3, numbered=True)
    logs = send_through_kills(broker, daemon, messages)
    await_decisions(decisions, messages)
    assert ask(client, "flush", all=True) == {"ok": True}
    wait_until(lambda: len(set(decisions.payloads())) >= len(messages), "the last decisions")
    assert distinct(heard(decisions)) == uninterrupted(messages, only=("decision",))
    assert not listener.messages
    assert_no_loss_is_claimed(logs + daemon.log)


def test_bare_input_loses_nothing_through_kills(broker, serve, tmp_path):
    """Equal payloads tempt the daemon to drop some, and distinct ones let no repeat hide a loss."""
    messages = [
        message
        for number in range(1500)
        for message in (("steady", b"6"), ("marked", b'{"obs": 6, "note": %d}' % number))
    ]
    daemon = serve(broker, "--http", "0", "--record", tmp_path / "input.jsonl")
    logs = send_through_kills(broker, daemon, messages)
    wait_until(lambda: recorded(tmp_path) >= Counter(messages), "every message", pause=0.5)
    assert_no_loss_is_claimed(logs + daemon.log)


def test_what_may_be_a_repeat_is_kept_and_reported(broker, serve):
    client = broker.client()
    with Relay(broker) as relay:
        daemon = serve(relay.url, "--http", "0")
        relay.upstream = False
        send(client, [("table", b"6")] * 5)
        wait_until(lambda: daemon.metric("messages_total") == 5)
        daemon.kill()
        relay.cut()
        daemon.start()
        wait_until(lambda: daemon.metric("messages_total") == 5, "the redelivery", pause=0.5)
        assert daemon.metric("possible_repeats_total") == 5
        assert daemon.metric('lost_messages_total{cause="broker"}') == 0
        assert daemon.logged("some messages may be repeats")


def test_retained_input_counts_when_it_is_published_and_never_again(broker, serve):
    client = broker.client(*OUTPUT)
    send(client, [("table", b"5")], retain=True)  # From before the daemon's time.
    daemon, messages = serve(broker, "--lag", "0"), rolls(15)
    send(client, messages[:5], retain=True)
    client.wait_for(5, "streamhmm/out/+/decision")
    daemon.stop()
    send(client, messages[5:10], retain=True)
    daemon.start()
    client.wait_for(10, "streamhmm/out/+/decision")
    send(client, messages[10:])
    client.wait_for(15, "streamhmm/out/+/decision")
    assert finish(client) == uninterrupted(messages, lag=0)


def test_a_backlog_is_called_drained_only_once_all_of_it_has_come(broker):
    assert arrived_when_drained(broker, 3000, in_order=False) == 3000


def test_any_name_has_a_topic_of_its_own(broker, serve):
    names = [
        "table 7",
        "10.0.0.7",
        "10/0/0/7",
        "a,b",
        "*",
        ">",
        "骰" * 256,
        "骰" * 255 + "子",
        "ok",
    ]
    client = broker.client(*OUTPUT)
    daemon = serve(broker, "--lag", "0")
    feed = [
        FeedMessage("streamhmm/in", json.dumps({"stream": n, "obs": 6}).encode()) for n in names
    ]
    with contextlib.closing(Publisher(Connection(broker.url))) as publisher:
        publisher.feed(feed)
    decisions = client.wait_for(len(names), "streamhmm/out/+/decision")
    assert [record["stream"] for record in decisions] == names
    assert len({m.topic for m in client.messages if m.topic.endswith("/decision")}) == len(names)
    assert client.records("streamhmm/out/table%207/decision")
    assert finish(client) == uninterrupted([(name, b"6") for name in names], lag=0)
    assert not daemon.logged("not connected")


def test_what_the_broker_speaks_and_announces_is_followed(broker, serve):
    daemon = serve(broker)
    online = daemon.wait_for_log("online")
    assert online["broker_kind"] == "other"
    assert online["mqtt_version"] == {Nats: "3.1.1", RabbitMq: "5"}[type(broker)]
    if isinstance(broker, RabbitMq):
        assert daemon.logged("the broker keeps our input for only 86400 s")
    else:
        failure = serve(broker, "--mqtt-version", "5", wait=False).wait_for_failure()
        assert "Unsupported protocol version" in failure
        assert "password" not in failure
