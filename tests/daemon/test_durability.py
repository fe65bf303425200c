"""Nothing is lost or counted twice, whatever happens to the daemon."""

import json
import resource
import signal

import pytest

from streamhmm import load
from tests.support.broker import wait_until
from tests.support.cli import run
from tests.support.crash import crash_run
from tests.support.daemon import ask, distinct, finish, heard, rolls, send, uninterrupted
from tests.support.relay import Relay

DECISIONS = "streamhmm/out/+/decision"


@pytest.fixture
def client(broker):
    return broker.client("streamhmm/out/#", "streamhmm/response/#", "streamhmm/status")


@pytest.mark.parametrize(("form", "version"), [("wrapping", "3.1.1"), ("bare", "5")])
def test_kills_and_a_broker_restart_change_no_decision(tmp_path, form, version):
    outcome = crash_run(tmp_path, 3000, 5, kills=3, restarts=1, form=form, version=version)
    assert outcome.exact, outcome
    assert outcome.decisions == 3000


def test_kills_change_no_step_that_the_clock_ends(tmp_path):
    outcome = crash_run(tmp_path, 3000, 5, kills=3, restarts=1, form="timed")
    assert outcome.exact, outcome
    assert outcome.decisions > 5


def test_a_stop_keeps_the_pending_decisions_and_repeats_nothing(broker, client, serve):
    messages = rolls(200, streams=3)
    daemon = serve(broker)
    send(client, messages[:120])
    client.wait_for(120, "streamhmm/out/+/posterior")
    daemon.stop(signal.SIGINT)
    wait_until(lambda: client.payloads("streamhmm/status") == [b"online", b"offline"])
    assert distinct(heard(client)) == uninterrupted(messages[:120], flush=False)
    send(client, messages[120:])
    daemon.start()
    assert finish(client) == uninterrupted(messages)
    assert len(heard(client)) == len(uninterrupted(messages))


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_what_the_broker_never_heard_is_sent_again_and_counted_once(broker, client, serve, version):
    """The acknowledgements and results of committed input are lost: by a crash, then by a cut."""
    messages = [("table", b"6")] * 120
    with Relay(broker) as relay:
        daemon = serve(relay.url, "--mqtt-version", version, "--http", "0")
        relay.upstream = False
        send(client, messages[:40])
        wait_until(lambda: b'"decision","stream":"table","epoch":0,"t":7,' in relay.swallowed)
        daemon.kill()
        assert not heard(client)
        relay.cut()
        daemon.start()
        client.wait_for(8, DECISIONS)
        wait_until(lambda: daemon.metric('ignored_total{reason="redelivered"}') == 40)
        ask(client, "flush", stream="none")

        relay.upstream = False
        send(client, messages[40:80])
        wait_until(lambda: b'"decision","stream":"table","epoch":0,"t":47,' in relay.swallowed)
        relay.cut()
        send(client, messages[80:])
        assert finish(client) == uninterrupted(messages)
    for payload in client.payloads(DECISIONS)[:48]:
        assert payload in relay.swallowed


def test_input_that_was_delivered_but_not_committed_is_not_taken_for_a_repeat(
    broker, client, serve
):
    messages = [("table", b"6")] * 100
    daemon = serve(broker)
    send(client, messages[:50])
    client.wait_for(18, DECISIONS)
    daemon.process.send_signal(signal.SIGSTOP)
    send(client, messages[50:])
    daemon.kill()
    wait_until(lambda: client.payloads("streamhmm/status")[-1] == b"offline", "the will")
    daemon.start()
    assert finish(client) == uninterrupted(messages)


def test_a_request_is_carried_out_once_and_its_response_survives(broker, client, serve):
    with Relay(broker) as relay:
        daemon = serve(relay.url)
        relay.upstream = False
        send(client, [("table", b"6")] * 3)
        client.publish("streamhmm/request/flush", {"stream": "table"})
        send(client, [("table", b"1")] * 2)
        wait_until(lambda: b'"epoch":1,"t":1,' in relay.swallowed)
        daemon.kill()
        relay.cut()
        daemon.start()
        records = finish(client)
    assert client.records("streamhmm/response/flush")[0] == {"ok": True, "stream": "table"}
    decided = [(r["epoch"], r["t"]) for r in records if r["type"] == "decision"]
    assert decided == [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1)]


def test_streams_keep_their_state_out_of_memory_and_through_a_change_at_the_start(
    broker, client, serve, tmp_path
):
    before, after = rolls(1500, streams=300), rolls(600, streams=300, seed=1)
    assert {stream for stream, _ in after} - {stream for stream, _ in before}
    recording = tmp_path / "input.jsonl"
    daemon = serve(broker, "--memory", "0.1", "--idle", "1", "--http", "0", "--record", recording)
    for start in range(0, len(before), 300):
        send(client, before[start : start + 300])
        ask(client, "flush", stream="none")
        assert daemon.metric("streams_in_memory") < 100
    wait_until(lambda: daemon.metric("streams_in_memory") == 0)
    assert daemon.metric("streams") == len({stream for stream, _ in before})
    daemon.kill()

    daemon.arguments += ["--lag", "1"]
    send(client, after)
    daemon.start()
    records = finish(client)
    known = {stream for stream, _ in before}
    later = [r | {"epoch": int(r["stream"] in known)} for r in uninterrupted(after, lag=1)]
    assert records == distinct(uninterrupted(before, ended=False) + later)

    daemon.stop()
    replayed = run("replay", "casino", recording, "--no-flush").stdout.encode().splitlines()
    summaries = set(client.payloads("streamhmm/out/+/alerting"))
    assert set(replayed) == set(client.payloads("streamhmm/out/#")) - summaries


def test_a_reload_changes_the_model_and_the_lag_and_a_bad_one_changes_nothing(
    broker, client, serve, tmp_path
):
    model, config = tmp_path / "model.toml", tmp_path / "daemon.toml"
    load("casino").save(model)
    config.write_text("lag = 32")
    daemon = serve(broker, "--config", config, model=model)
    messages = rolls(20)
    send(client, messages[:10])
    assert ask(client, "reload") == {"ok": True}

    model.write_text("emission = 'nonsense'")
    assert "model.toml" in ask(client, "reload")["error"]
    load("casino-with-end").save(model)
    config.write_text("lag = 1_000_000_000_000")
    daemon.process.send_signal(signal.SIGHUP)
    assert "lag" in daemon.wait_for_log("the reload was refused", 2)["reason"]
    send(client, messages[10:])
    client.wait_for(20, "streamhmm/out/+/posterior")
    assert not client.records(DECISIONS)

    config.write_text("lag = 2")
    daemon.process.send_signal(signal.SIGHUP)
    client.wait_for(20, DECISIONS)
    send(client, messages)
    later = [r | {"epoch": 1} for r in uninterrupted(messages, "casino-with-end", lag=2)]
    assert finish(client) == uninterrupted(messages, ended=False) + later


def test_a_full_disk_stops_acknowledgement_and_loses_nothing(broker, client, serve):
    daemon = serve(broker)
    largest = max(file.stat().st_size for file in daemon.state.iterdir())
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (largest + 20_000,) * 2)
    padded = [(s, b'{"obs": %s, "note": "%s"}' % (roll, b"x" * 500)) for s, roll in rolls(300)]
    send(client, padded)
    assert "Nothing more is acknowledged" in daemon.wait_for_failure()
    daemon.start()
    assert finish(client) == uninterrupted(padded)


def test_a_second_daemon_cannot_use_the_store(broker, serve):
    daemon = serve(broker)
    second = run("state", "list", "--state", daemon.state, status=2)
    assert "another streamhmm is using" in second.stderr
    second = serve(broker, wait=False, folder=daemon.folder)
    assert "another streamhmm is using" in second.wait_for_failure()
    assert daemon.process.poll() is None


def test_an_open_alert_and_a_forgotten_epoch_survive_a_restart(broker, client, serve):
    daemon = serve(broker, "--http", "0")
    send(client, [("cheat", json.dumps([6] * 60)), ("gone", b"1")])
    assert ask(client, "forget", stream="gone") == {"ok": True, "stream": "gone"}
    (alert,) = client.wait_for(1, "streamhmm/out/cheat/alert")
    daemon.stop()
    daemon.start()
    assert alert["reason"] in daemon.get("api/alerts?open=true")[1]
    late = broker.client("streamhmm/out/+/state")
    send(client, [("cheat", json.dumps([6] * 60)), ("gone", b"1")])
    assert ask(client, "reset", stream="cheat")["ok"]
    records = finish(client)
    assert [r["type"] for r in records if "alert" in r["type"]] == ["alert", "alert_end"]
    assert [r["epoch"] for r in records if r["stream"] == "gone"] == [0, 0, 1, 1]
    assert [message.topic for message in late.messages if message.retain] == [
        "streamhmm/out/cheat/state"
    ]
