"""Steps by the clock: on time, never ahead of a backlog, and the same in a replay."""

import json
import math
import random
import signal
import time
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.broker import wait_until
from tests.support.cli import run
from tests.support.daemon import ask, distinct, finish, heard, send

OUTPUT = ("streamhmm/out/#", "streamhmm/response/#")
QUICK = ("--every", "0.1s", "--lag", "2")


def decisions(client, stream="+"):
    return distinct(client.records(f"streamhmm/out/{stream}/decision"))


@pytest.mark.parametrize("memory", [(), ("--memory", "0.0001", "--idle", "0")], ids=["in", "out"])
def test_a_quiet_stream_goes_on_until_it_is_silent_in_memory_or_out(broker, serve, memory):
    client = broker.client(*OUTPUT)
    daemon = serve(broker, *QUICK, "--hold", "1s", "--http", "0", *memory)
    send(client, [("a", b"1"), ("b", b"2")])
    alerts = client.wait_for(2, "streamhmm/out/+/alert")
    assert [(alert["stream"], alert["kind"]) for alert in distinct(alerts)] == [
        ("a", "silence"),
        ("b", "silence"),
    ]
    assert len(decisions(client, "a")) in (10, 11)
    assert daemon.metric("silent_streams") == 2
    daemon.stop()
    assert daemon.start().metric("silent_streams") == 2
    send(client, [("a", b"1")])
    ended, *_ = client.wait_for(2, "streamhmm/out/a/alert")[1:]
    assert ended["type"] == "alert_end"
    assert ask(client, "forget", stream="a")["ok"]
    assert daemon.metric("silent_streams") == 1


def test_the_last_rolls_are_decided_after_the_longest_delay_through_a_restart(broker, serve):
    client = broker.client(*OUTPUT)
    daemon = serve(broker, "--max-delay", "2s")
    send(client, [("table", b"[1, 2, 3]")])
    client.wait_for(3, "streamhmm/out/table/posterior")
    daemon.stop()
    daemon.start()
    client.wait_for(3, "streamhmm/out/table/decision")
    send(client, [("table", b"4")])
    wait_until(lambda: len(decisions(client)) == 4)
    assert [(r["epoch"], r["t"]) for r in decisions(client)] == [(0, t) for t in range(4)]


def test_a_missing_number_is_waited_for_and_then_given_up(broker, serve):
    client = broker.client(*OUTPUT)
    daemon = serve(broker)
    with daemon.paused():
        send(client, [("a", {"seq": seq, "obs": 6}) for seq in (0, 2, 1, 4)])
    posteriors = client.wait_for(5, "streamhmm/out/a/posterior")
    assert [record["obs"] for record in posteriors] == [6, 6, 6, None, 6]
    assert len(client.records("streamhmm/out/a/gap")) == 1


def test_a_replay_gives_the_live_bytes_through_kills_and_evictions(broker, serve, tmp_path):
    client, generator = broker.client(*OUTPUT), random.Random(0)
    flags = ["--hold", "0.7s", "--memory", "0.003", "--record", tmp_path / "night.jsonl"]
    daemon = serve(broker, *QUICK, *flags, "--record-size", "0.002")
    for _ in range(4):
        for _ in range(20):
            send(client, [(f"s{generator.randrange(6)}", b"%d" % generator.randint(1, 6))])
            time.sleep(generator.random() / 20)
        daemon.kill()
        daemon.start()
    wait_until(lambda: client.records("streamhmm/out/+/alert"))
    daemon.stop()
    parts = sorted(tmp_path.glob("night.*.jsonl"))
    assert parts
    flags = [*QUICK, "--hold", "0.7s", "--no-flush"]
    replayed = run("replay", "casino", *parts, tmp_path / "night.jsonl", *flags).stdout
    lines = set(replayed.encode().splitlines())
    wait_until(lambda: len(distinct(heard(client))) >= len(lines))
    assert set(client.payloads("streamhmm/out/#")) - {b""} >= lines
    assert distinct(heard(client)) == distinct(map(json.loads, lines))


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_a_backlog_is_decoded_by_its_own_times_and_never_overtaken(start_broker, serve, outage):
    def reading(number):
        return "a", {"obs": number % 6 + 1, "time": start + number / 1000}

    broker = start_broker(max_inflight_messages=20)
    client = broker.client(*OUTPUT)
    daemon = serve(broker, "--every", "1s", "--combine", "last", "--mqtt-version", "3.1.1")
    start = time.time()
    send(client, [reading(0)])
    ask(client, "flush", stream="nobody")
    daemon.stop() if outage == "stopped" else daemon.process.send_signal(signal.SIGSTOP)
    first = int((time.time() - start) * 1000)
    backlog = list(map(reading, range(first, first + 4000)))
    send(client, backlog)
    wait_until(lambda: time.time() > start + first / 1000 + 6)
    daemon.start() if outage == "stopped" else daemon.process.send_signal(signal.SIGCONT)

    records = finish(client)
    assert not [record for record in records if record["type"] == "error"]
    last_of = {math.ceil(message["time"]): message["obs"] for _, message in backlog}
    steps = {
        datetime.fromisoformat(record["time"]).timestamp(): record["obs"]
        for record in records
        if record["type"] == "posterior"
    }
    assert {end: steps[end] for end in last_of} == last_of


def test_devices_that_publish_on_change_get_the_decisions_that_decode_gives(broker, serve):
    generator, rows = random.Random(0), []
    for stream in "abcd":
        at = 1_340_000_000
        for number in range(60):
            at += generator.randint(1, 300)
            watts = generator.gauss(90 if number % 6 < 3 else 2, 2)
            rows.append({"stream": stream, "time": at, "power": round(watts, 1)})
    rows.sort(key=lambda row: row["time"])
    model, client = Path(__file__).parents[2] / "config" / "plug.toml", broker.client(*OUTPUT)
    daemon = serve(broker, "--only", "decision", model=model)
    with daemon.paused():
        send(client, [(row["stream"], row) for row in rows])
        client.publish("streamhmm/request/flush", {"all": True})
        client.drain()
    decoded = run("decode", model, "--only", "decision", stdin="\n".join(map(json.dumps, rows)))
    assert len(decoded.records()) > 10 * len(rows)
    assert finish(client) == distinct(decoded.records())
