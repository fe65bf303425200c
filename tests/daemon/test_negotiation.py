"""The daemon follows what a broker announces, and nothing that a broker refuses blocks the rest."""

import json

import paho.mqtt.client as paho
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamhmm.daemon.mqtt import Connection
from streamhmm.daemon.mqtt.negotiation import Offer, explain_refusal
from tests.support.broker import free_port, wait_until
from tests.support.daemon import distinct, finish, rolls, send, uninterrupted
from tests.support.relay import Relay

OUTPUT = ("streamhmm/out/#", "streamhmm/response/#")


@pytest.mark.parametrize("refusal", [None, "Unsupported protocol version"])
def test_mqtt_5_gives_way_to_3_1_1_unless_it_was_asked_for(refusal):
    assert Offer("5").after(refusal, Connection()) == Offer("3.1.1")
    assert Offer("3.1.1").after(refusal, Connection()) is None
    assert Offer("5").after(refusal, Connection(mqtt_version="5")) is None


@pytest.mark.parametrize("refusal", ["Banned", "Client identifier not valid", "Packet too large"])
def test_only_a_refused_login_blames_the_password(refusal):
    assert refusal in explain_refusal(refusal)
    assert "password" not in explain_refusal(refusal)
    assert "password" in explain_refusal("Not authorized")


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"retain_available": "false"}, "the broker retains nothing"),
        ({"extra": "max_qos 0"}, "the broker takes only QoS 0"),
        ({"max_keepalive": 10}, "online"),
    ],
)
def test_an_announced_limit_is_obeyed(start_broker, serve, settings, told):
    broker = start_broker(**settings)
    daemon = serve(broker, "--lag", "0")
    client = broker.client(*OUTPUT, keepalive=10)
    send(client, rolls(20), qos=0)
    assert len(client.wait_for(20, "streamhmm/out/+/decision")) == 20
    daemon.stop()
    assert daemon.logged(told)
    assert not daemon.logged("not connected")
    assert not daemon.logged("the broker has not confirmed")


@pytest.mark.parametrize(
    ("settings", "flags", "level"),
    [
        ({"sys_interval": 0}, [], "table 7"),
        ({}, ["--mqtt-version", "3.1.1"], "table 7"),
        ({}, ["--broker-kind", "other"], "table%207"),
    ],
)
def test_mosquitto_is_recognised_and_keeps_its_topics(start_broker, serve, settings, flags, level):
    broker = start_broker(**settings)
    client = broker.client(*OUTPUT)
    serve(broker, *flags)
    send(client, [("table 7", b"6")])
    client.wait_for(1)
    assert client.messages[0].topic == f"streamhmm/out/{level}/posterior"


def test_a_result_that_breaks_the_connection_is_set_aside_and_the_rest_go_on(broker, serve):
    client = broker.client(*OUTPUT)
    messages = rolls(60, streams=3)
    with Relay(broker) as relay:
        relay.intolerable = b"out/table-1/decision"
        daemon = serve(relay.url, "--lag", "0", "--only", "decision", "--http", "0")
        send(client, messages)
        records = finish(client)
        expected = uninterrupted(messages, lag=0, only=("decision",))
        refused = [record for record in expected if record["stream"] == "table-1"]
        assert records == [record for record in expected if record not in refused]
        lines = (daemon.state / "undelivered.jsonl").read_text().splitlines()
        assert distinct(json.loads(json.loads(line)["payload"]) for line in lines) == refused
        assert daemon.metric('lost_messages_total{cause="refused"}') == len(refused)
        assert daemon.get("healthz") == (503, "the broker refuses some results\n")
        daemon.stop()


def test_lists_are_split_to_a_limit_that_is_not_announced(start_broker, serve):
    broker = start_broker(max_packet_size=4000)
    client = broker.client(*OUTPUT)
    daemon = serve(broker, "--mqtt-version", "3.1.1")
    messages = [("table", json.dumps([1, 6, 6, 2] * 50).encode())]
    send(client, messages)
    assert finish(client) == uninterrupted(messages)
    assert not (daemon.state / "undelivered.jsonl").exists()


def test_a_request_is_answered_on_its_response_topic(start_broker, serve, tmp_path):
    (tmp_path / "acl").write_text("topic readwrite streamhmm/#\ntopic readwrite replies/#\n")
    broker = start_broker(acl_file=tmp_path / "acl")
    daemon = serve(broker)
    client = broker.client(*OUTPUT, "replies/#", protocol=paho.MQTTv5)
    for topic in ("denied/1", "streamhmm/out/table/alert", "replies/1"):
        properties = Properties(PacketTypes.PUBLISH)
        properties.ResponseTopic, properties.CorrelationData = topic, b"\0\xff" + topic.encode()
        client.paho.publish("streamhmm/request/flush", b'{"all": true}', 1, properties=properties)
    assert client.wait_for(1, "replies/1") == [{"ok": True}]
    assert client.messages[-1].properties.CorrelationData == b"\0\xffreplies/1"
    assert len(client.records("streamhmm/response/flush")) == 3
    assert not client.records("streamhmm/out/#")
    assert daemon.wait_for_log("a result that the broker will not take")["topic"] == "denied/1"
    daemon.stop()


def test_an_addresss_query_is_shown_nowhere(start_broker, serve):
    port = free_port()
    broker = start_broker(
        extra=f"listener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4"
    )
    daemon = serve(f"ws://127.0.0.1:{port}/mqtt?token=s3cret", "--http", "0")
    broker.stop()
    wait_until(lambda: daemon.logged("not connected"))
    shown = daemon.log + daemon.get("api/daemon")[1] + daemon.get("")[1]
    assert f"ws://127.0.0.1:{port}/mqtt" in shown
    assert "s3cret" not in shown
