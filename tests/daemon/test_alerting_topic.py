"""The retained summary of a stream's alerts, which Home Assistant's entities read."""

import itertools
import json

from tests.support.broker import wait_until
from tests.support.daemon import ask, send


def retained(broker, pattern):
    late = broker.client(pattern, "streamhmm/response/#")
    ask(late, "flush", stream="none")
    return late.records(pattern)


def alerting(broker):
    return {each["stream"]: each for each in retained(broker, "streamhmm/out/+/alerting")}


def test_a_late_subscriber_learns_which_alert_is_open(broker, serve):
    client = broker.client("streamhmm/out/#", "streamhmm/response/#")
    serve(broker)
    send(client, [("cheat", json.dumps([6] * 60))])
    (alert,) = client.wait_for(1, "streamhmm/out/cheat/alert")
    assert alerting(broker)["cheat"] == {
        "type": "alerting",
        "stream": "cheat",
        "alerting": True,
        "silent": False,
        "alerts": [alert],
    }
    client.publish("streamhmm/request/acknowledge", {"id": alert["id"], "note": "seen"})
    client.wait_for(1, "streamhmm/response/acknowledge")
    assert alerting(broker)["cheat"]["alerts"][0]["acknowledged"]["note"] == "seen"
    ask(client, "reset", stream="cheat")
    assert alerting(broker)["cheat"]["alerts"] == []
    ask(client, "forget", stream="cheat")
    assert not alerting(broker)


def test_home_assistant_is_told_of_healthy_streams_and_of_alerts_across_a_restart(broker, serve):
    client = broker.client("streamhmm/response/#")
    daemon = serve(broker, "--home-assistant")
    for _ in range(2):
        send(client, [("cheat", json.dumps([6] * 60)), ("honest", b"1")])
        ask(client, "flush", stream="none")
        assert {name: each["alerting"] for name, each in alerting(broker).items()} == {
            "cheat": True,
            "honest": False,
        }
        daemon.stop()
        daemon.start()


def test_forget_withdraws_the_entities_before_what_they_read(broker, serve):
    client = broker.client("#")
    serve(broker, "--home-assistant")
    send(client, [("table", b"1")])
    ask(client, "forget", stream="table")
    cleared = [m.topic.rsplit("/", 1)[1] for m in client.messages if not m.payload]
    assert cleared == ["config", "config", "state", "alerting"]


def test_a_silent_stream_is_unavailable_until_it_is_heard_again(broker, serve):
    client = broker.client("streamhmm/out/+/alerting")
    serve(broker, "--home-assistant", "--hold", "0.5s")

    def changes():
        return [silent for silent, _ in itertools.groupby(r["silent"] for r in client.records())]

    send(client, [("door", b"1")])
    wait_until(lambda: changes() == [False, True], "silence")
    send(client, [("door", b"1")])
    wait_until(lambda: changes()[:3] == [False, True, False], "the end of the silence")
