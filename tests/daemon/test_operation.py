"""What a publisher and an operator see. One daemon serves the module, a stream for each test."""

import json
from urllib.parse import unquote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamhmm.engine import MAX_PAYLOAD_BYTES
from tests.support.broker import Broker
from tests.support.daemon import Daemon, ask, finish, heard, rolls, send, uninterrupted


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    flags = ["--http", "0", "--lag", "2", "--home-assistant"]
    with (
        Broker(tmp_path_factory.mktemp("broker")) as broker,
        Daemon(broker.url, tmp_path_factory.mktemp("daemon"), *flags) as daemon,
    ):
        yield broker, daemon


@pytest.fixture
def client(running):
    broker, daemon = running
    client = broker.client("streamhmm/out/#", "streamhmm/response/#")
    yield client
    ask(client, "flush", all=True)
    client.close()
    assert not daemon.logged("not connected")


def test_each_record_has_its_topic_and_quality_of_service(running, client):
    messages = [("kinds", json.dumps({"seq": n, "obs": 6}).encode()) for n in range(2, 60)]
    send(client, [("kinds", b'{"seq": 0, "obs": 9}'), *messages])
    finish(client)
    assert {(m.topic, m.qos) for m in client.messages if "/kinds/" in m.topic} == {
        (f"streamhmm/out/kinds/{kind}", int(kind != "posterior"))
        for kind in ("posterior", "decision", "state", "alert", "alerting", "gap", "error")
    }
    late = running[0].client("streamhmm/out/kinds/+", "streamhmm/status", "streamhmm/response/#")
    ask(late, "flush", stream="kinds")
    assert late.payloads("streamhmm/status") == [b"online"]
    assert [record["state"] for record in late.records("streamhmm/out/+/state")] == ["loaded"]


def test_a_batch_is_answered_with_one_list_on_each_topic(client):
    send(client, [("batch", b"[1, 2, 3, 4, 5]")])
    ask(client, "flush", stream="none")
    for kind, count in (("posterior", 5), ("decision", 3)):
        (payload,) = client.payloads(f"streamhmm/out/batch/{kind}")
        assert [record["t"] for record in json.loads(payload)] == list(range(count))


def test_repeats_gaps_late_messages_and_restarts_follow_their_numbers(client):
    numbered = [(1, 6), (2, 5), (2, 5), (5, 6), (3, 1), (6, 6), (1, 2), (2, 2)]
    messages = [("seq", b'{"seq": %d, "obs": %d}' % pair) for pair in numbered]
    send(client, messages)
    records = finish(client)
    assert records == uninterrupted(messages, lag=2)
    posteriors = [(r["epoch"], r["obs"]) for r in records if r["type"] == "posterior"]
    assert posteriors == [(0, 6), (0, 5), (0, 1), (0, None), (0, 6), (0, 6), (1, 2), (1, 2)]
    assert [r["type"] for r in records if r["type"] in ("gap", "error")] == ["gap"]


def test_a_bad_payload_is_an_error_record_and_the_stream_goes_on(client):
    bad = [b"9", b"\xff\xfe", b"{", b"[" * 100_000, b"1" * 5 * MAX_PAYLOAD_BYTES, b"NaN]"]
    send(client, [("bad", payload) for payload in [b"6", *bad, b"6"]])
    records = finish(client)
    assert [r["n"] for r in records if r["type"] == "error"] == [1, 2, 3, 4, 5, 6]
    assert [r["t"] for r in records if r["type"] == "decision"] == [0, 1]
    assert max(len(message.payload) for message in client.messages) < 2000


def test_no_name_gets_the_daemon_disconnected(client):
    names = ["a/b", "+", "#", "$SYS", "100%", "é 骰", "\ufdd0\U0010ffff", "/" * 256, "<b>"]
    hostile = ["a\0b", "\x1b[2J", "\x85", "\ud800", "x" * 70_000]
    for name in names + hostile:
        client.publish("streamhmm/in", {"stream": name, "obs": 6})
    client.publish(f"streamhmm/in/{'y' * 60_000}", b"6")
    client.publish("streamhmm/in/by-topic", {"stream": "not-this", "obs": 6})
    records = finish(client)
    answered = [r["stream"] for r in records if r["type"] in ("posterior", "error")]
    assert len(answered) == len(names) + len(hostile) + 2
    assert {*names, "by-topic"} <= set(answered)
    for message in client.messages:
        if message.topic.endswith("/decision"):
            assert unquote(message.topic.split("/")[2]) == json.loads(message.payload)["stream"]


@pytest.mark.parametrize(
    ("verb", "payload", "complaint"),
    [
        ("flush", b"", "name one stream"),
        ("forget", b'{"all": true}', "name one stream"),
        ("flush", b'{"stream": "nobody"}', "no such stream"),
        ("flush", b"table", "a JSON object"),
        ("flush", b'{"steam": "x"}', "steam"),
        ("flush", b"[" * 5000, "at most 4,096 bytes"),
        ("status", b"{}", "name one stream"),
        ("status", b'{"stream": "nobody"}', "no such stream"),
        ("reset", b'{"stream": "nobody"}', "no such stream"),
        ("acknowledge", b'{"id": 5}', "the alert's id"),
        ("acknowledge", b'{"id": "nobody:0:4:departure"}', "no such stream"),
        ("dance", b"{}", "status and reload"),
    ],
    ids=range(12),
)
def test_a_wrong_request_is_answered_with_the_reason(client, verb, payload, complaint):
    client.publish(f"streamhmm/request/{verb}", payload)
    (response,) = client.wait_for(1, f"streamhmm/response/{verb}")
    assert response["ok"] is False
    assert complaint in response["error"]


def test_home_assistant_learns_of_a_stream_until_it_is_forgotten(running, client):
    def retained():
        late = running[0].client("homeassistant/#", "streamhmm/response/#")
        ask(late, "flush", stream="none")
        return [c for c in late.records("homeassistant/#") if c["device"]["name"] == "{{ door }}"]

    send(client, [("{{ door }}", b"[1, 1, 1]")])
    ask(client, "flush", stream="none")
    assert {c["state_topic"]: [a["topic"] for a in c["availability"]] for c in retained()} == {
        "streamhmm/out/{{ door }}/state": [
            "streamhmm/status",
            "streamhmm/out/{{ door }}/alerting",
        ],
        "streamhmm/out/{{ door }}/alerting": ["streamhmm/status"],
    }
    assert not any("door" in config["value_template"] for config in retained())
    assert ask(client, "forget", stream="{{ door }}")["ok"]
    assert retained() == []
    assert len([r for r in heard(client) if r["type"] == "decision"]) == 3


def test_metrics_count_and_name_no_stream(running, client):
    daemon = running[1]
    assert daemon.http.startswith("http://127.0.0.1:")
    before = daemon.metric("observations_total")
    send(client, rolls(25))
    finish(client)
    assert daemon.metric("observations_total") == before + 25
    text = daemon.get("metrics")[1]
    assert "table-0" not in text
    assert "streamhmm_online" in {family.name for family in text_string_to_metric_families(text)}
