"""What real brokers do to a subscriber, and what the daemon does about it."""

import asyncio
import contextlib
import json
import shutil
import signal
import socket

import pytest

from streamhmm.daemon.mqtt import Connection
from streamhmm.daemon.mqtt.link import Link
from streamhmm.daemon.mqtt.negotiation import Offer
from streamhmm.daemon.mqtt.session import back_off
from tests.support.backlog import arrived_when_drained
from tests.support.broker import Broker, wait_until
from tests.support.daemon import ask, distinct, finish, rolls, send, uninterrupted
from tests.support.relay import Relay
from tests.support.wire import Wire, publications

OUTPUT = ("streamhmm/out/#", "streamhmm/response/#")
POSTERIORS = "streamhmm/out/+/posterior"


def test_back_off_grows_to_a_limit_with_jitter():
    assert all(0.05 <= back_off(0) <= 0.1 for _ in range(50))
    late = {back_off(10_000) for _ in range(50)}
    assert len(late) == 50
    assert all(7.5 <= delay <= 15 for delay in late)


def test_it_waits_for_a_broker_and_reports_a_lost_session(tmp_path, serve):
    broker = Broker(tmp_path, persistence="false")
    daemon = serve(broker, "--http", "0", wait=False)
    daemon.wait_for_log("not connected", 2)
    assert daemon.get("healthz") == (503, "not connected to the broker\n")
    with broker:
        daemon.wait_for_log("online")
        assert daemon.get("healthz") == (200, "ok\n")
        assert not daemon.logged("the broker has lost")
        messages = rolls(60)
        first = broker.client(*OUTPUT)
        send(first, messages[:30])
        before = first.wait_for(30, POSTERIORS)
        broker.stop(signal.SIGKILL)
        broker.start()
        daemon.wait_for_log("online", 2)
        assert daemon.logged("the broker has lost the session")[0]["level"] == "error"
        assert daemon.metric("lost_sessions_total") == 1
        second = broker.client(*OUTPUT)
        send(second, messages[30:])
        assert distinct(before + finish(second)) == uninterrupted(messages)
        assert daemon.metric('lost_messages_total{cause="broker"}') == 0
    daemon.stop()  # With the broker away.


def test_an_overflowed_default_queue_is_reported_with_its_size(start_broker, serve):
    broker = start_broker(max_queued_messages=None, max_inflight_messages=None)
    daemon = serve(broker, "--only", "gap", "--http", "0")
    daemon.stop()
    client = broker.client(*OUTPUT)
    messages = rolls(1501, numbered=True)
    send(client, messages[:1500])
    daemon.start()
    wait_until(lambda: daemon.metric("observations_total") >= 1000)
    send(client, messages[1500:])
    assert daemon.wait_for_log("the broker dropped messages")["lost"] == 500
    assert client.wait_for(1)[0]["missed"] == 500


def test_a_backlog_that_overruns_the_daemons_memory_is_exact(start_broker, serve):
    """Mosquitto 2.0.11 overruns any Receive Maximum. Here every version sends its whole queue."""
    broker = start_broker(max_inflight_messages=0, persistence="false")
    daemon = serve(broker, "--only", "decision,error", "--mqtt-version", "3.1.1")
    daemon.stop()
    client = broker.client(*OUTPUT)
    messages = rolls(1500, streams=3)
    with Wire(broker.port, "streamhmm/in/#") as wire:
        padded = [(stream, roll + b" " * 70_000) for stream, roll in messages]
        wire.exchange(publications(padded), b"in/table", window=10)
    daemon.start()
    assert finish(client) == uninterrupted(messages, only=("decision",))
    assert not daemon.logged("the broker sent more")
    assert len(daemon.logged("online")) == 1


def test_equal_payloads_are_exact_through_a_crash_as_the_packet_ids_come_round(broker, serve):
    daemon = serve(broker, "--only", "error", "--http", "0", "--mqtt-version", "3.1.1")
    daemon.stop()
    with Wire(broker.port, "streamhmm/in/#") as wire:
        wire.exchange(publications([("table", b"1")] * 70_000), b"in/table")
    daemon.start(wait=False)
    wait_until(lambda: daemon.metric("messages_total") > 20_000)
    daemon.kill()
    daemon.start()
    client = broker.client(*OUTPUT)
    ask(client, "flush", stream="none")
    daemon.stop()
    daemon.arguments = []
    daemon.start()
    send(client, [("table", b"1")])
    assert client.wait_for(1, POSTERIORS)[0]["t"] == 70_000


def test_a_broker_that_stops_answering_halts_acknowledgement(broker, serve):
    """Or a crash could bring back more messages than the daemon has receipts for."""
    client = broker.client(*OUTPUT)
    with Relay(broker) as relay:
        daemon = serve(
            relay.url,
            "--http",
            "0",
            "--only",
            "gap,posterior",
            "--keepalive",
            "600",
            "--reorder",
            "0s",
        )
        relay.upstream = False
        # Each message brings a thousand posteriors for the numbers that it skips.
        send(client, [("table", b'{"seq": %d, "obs": 1}' % (1000 * n)) for n in range(60)])
        wait_until(lambda: daemon.metric("unconfirmed_messages") >= 16_384)
        send(client, [("other", b"1")] * 10)
        wait_until(lambda: daemon.metric("waiting_messages") >= 10)
        assert daemon.metric("observations_total") < 59_000
        assert b'"other"' not in relay.swallowed


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_retained_input_counts_once_and_qos_0_and_2_are_decoded(broker, serve, version):
    client = broker.client(*OUTPUT)
    send(client, [("table", b"5")], retain=True)  # From before the daemon's time.
    client.publish("streamhmm/request/flush", {"stream": "table"}, retain=True)
    client.drain()
    daemon = serve(broker, "--mqtt-version", version)
    messages = rolls(30)
    send(client, messages[:10], retain=True)
    client.wait_for(10, POSTERIORS)
    daemon.stop()
    send(client, messages[10:20], qos=2)
    daemon.start()
    client.wait_for(20, POSTERIORS)
    send(client, messages[20:], qos=0)
    assert finish(client) == uninterrupted(messages)
    assert len(daemon.logged("input came at QoS 0")) == 1
    assert not daemon.logged("the broker dropped")
    assert len(client.records("streamhmm/response/flush")) == 1


def test_a_changed_filter_keeps_its_backlog_and_leaves_no_overlap(broker, serve):
    client = broker.client(*OUTPUT)
    daemon = serve(broker, "--topic", "hall/+/dice", "--topic", "bar/+")
    daemon.stop()
    client.publish("hall/one/dice", b"1")
    client.publish("bar/two", b"2")
    client.drain()
    daemon.arguments = ["--topic", "hall/+/+"]
    daemon.start()
    client.publish("bar/two", b"3")
    client.publish("hall/one/dice", b"4")
    expected = [("one/dice", b"1"), ("two", b"2"), ("one/dice", b"4")]
    assert finish(client) == uninterrupted(expected)


def test_of_two_daemons_with_one_client_id_one_exits(broker, serve, tmp_path):
    first = serve(broker, "--http", "0")
    first.stop()
    shutil.copytree(first.folder, tmp_path / "copy")
    first.start()
    second = serve(broker, "--http", "0", folder=tmp_path / "copy")
    (evicted,) = wait_until(lambda: [d for d in (first, second) if d.process.poll() is not None])
    assert "another client is using the client id" in evicted.wait_for_failure()
    client = broker.client(*OUTPUT)
    send(client, rolls(20))
    assert finish(client) == uninterrupted(rolls(20))


def test_a_network_that_keeps_breaking_is_not_taken_for_an_eviction(broker, serve):
    client = broker.client(*OUTPUT)
    with Relay(broker) as relay:
        daemon = serve(relay.url)
        for cuts in range(1, 7):
            relay.cut()
            daemon.wait_for_log("online", cuts + 1)
        send(client, rolls(20))
        assert finish(client) == uninterrupted(rolls(20))


def test_lists_are_split_to_the_brokers_packet_limit(start_broker, serve):
    broker = start_broker(max_packet_size=2000)
    client = broker.client(*OUTPUT)
    daemon = serve(broker)
    messages = [("table", json.dumps([1, 6, 6, 2] * 50).encode())]
    send(client, messages)
    assert finish(client) == uninterrupted(messages)
    assert len(client.payloads(POSTERIORS)) > 10
    assert not daemon.logged("not connected")


def test_the_brokers_receive_maximum_is_obeyed(start_broker, serve):
    broker = start_broker(max_inflight_messages=5)
    client = broker.client(*OUTPUT)
    with Relay(broker) as relay:
        daemon = serve(relay.url, "--lag", "50", "--only", "decision")
        messages = rolls(50)
        send(client, messages)
        ask(client, "flush", stream="none")
        relay.upstream = False
        client.publish("streamhmm/request/flush", {"all": True})
        wait_until(lambda: b'"decision"' in relay.swallowed)
        daemon.wait_for_log("request", 2)
        sent = relay.swallowed.count(b'"decision"')
        relay.cut()
        assert finish(client) == uninterrupted(messages, lag=50, only=("decision",))
    assert b"\x21\x00\x05" in relay.delivered, "the broker announces its Receive Maximum"
    assert sent <= 5


@pytest.mark.parametrize("window", [1, 20, 0])
def test_a_backlog_is_called_drained_only_once_all_of_it_has_come(start_broker, window):
    broker = start_broker(max_inflight_messages=window)
    assert arrived_when_drained(broker, 2000, in_order=True) == 2000


def test_a_silent_connection_is_given_up_and_made_again(broker, serve):
    client = broker.client(*OUTPUT)
    with Relay(broker) as relay:
        daemon = serve(relay.url, "--keepalive", "1")
        relay.upstream = False
        messages = rolls(40)
        send(client, messages)
        daemon.wait_for_log("not connected")
        relay.cut()
        assert finish(client) == uninterrupted(messages)


def test_the_link_does_not_delay_small_packets(broker):
    async def no_delay():
        link = Link(
            Connection(broker.url), Offer("5"), "id", ("will", b""), lambda _: None, lambda: None
        )
        await link.open()
        with contextlib.closing(link):
            return link._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)

    assert asyncio.run(no_delay())
