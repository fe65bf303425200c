"""What the real daemon records replays to the bytes that it published."""

import random
import signal

import msgspec

from streamhmm.model import model_path
from tests.support.broker import wait_until
from tests.support.cli import run
from tests.support.daemon import ask, rolls, send
from tests.support.recordings import parts_of


def published(client):
    """Each record's bytes, once. The retained summary of open alerts is no record."""
    summaries = {b"", *client.payloads("streamhmm/out/+/alerting")}
    payloads = [each for each in client.payloads("streamhmm/out/#") if each not in summaries]
    lists = (payload if payload.startswith(b"[") else b"[%s]" % payload for payload in payloads)
    return {
        bytes(text) for each in lists for text in msgspec.json.decode(each, type=list[msgspec.Raw])
    }


def replayed(*arguments):
    return run("replay", *arguments, "--no-flush", status=None).stdout.encode().splitlines()


def test_through_kills_restarts_rotation_requests_and_model_changes(broker, serve, tmp_path):
    model, log = tmp_path / "model.toml", tmp_path / "logs" / "night.jsonl"
    model.write_text(model_path("casino").read_text())
    client = broker.client("streamhmm/out/#", "streamhmm/response/#")
    flags = ["--record", log, "--record-size", 0.05, "--posterior-qos", 1]
    daemon = serve(broker, *flags, model=model)
    messages, generator = rolls(4000, streams=7, numbered=True), random.Random(0)

    def feed(part, kill=False):
        before = len(client.messages)
        send(client, messages[part * 800 : (part + 1) * 800])
        if kill:
            enough = before + generator.randint(1, 400)
            wait_until(lambda: len(client.messages) >= enough, "some results")
            daemon.kill()
            daemon.start()

    feed(0, kill=True)
    send(client, [("odd", b"\xff\x00"), ("odd", b"[6, 6, 9]"), ("odd", b"")])
    assert ask(client, "flush", stream="table-1")["ok"]
    assert ask(client, "forget", stream="table-2")["ok"]
    feed(1, kill=True)
    model.write_text(model_path("casino-with-end").read_text())
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("reloaded")
    feed(2)
    daemon.stop()
    daemon.arguments += ["--lag", 4]
    daemon.start()
    feed(3, kill=True)
    feed(4)
    assert ask(client, "flush", stream="table-3")["ok"]
    daemon.stop()

    parts, live = parts_of(log), published(client)
    together = replayed(model, *parts)
    assert len(parts) >= 4
    assert len(live) > 7800
    assert sorted(together) == sorted(live)
    assert [line for part in parts for line in replayed("recorded", part)] == together

    saved = tmp_path / "saved.jsonl"
    saved.write_bytes(b"\n".join(client.payloads("streamhmm/out/#")))
    verdict = run("replay", model, *parts, "--no-flush", "--expect", saved).stdout
    assert verdict == f"All {len(live):,} records are as expected.\n"


def test_recording_can_begin_and_resume_in_the_middle_of_sequences(broker, serve, tmp_path):
    log, messages = tmp_path / "night.jsonl", rolls(400, streams=3)
    client = broker.client("streamhmm/out/#", "streamhmm/response/#")
    daemon, recorded = serve(broker), []
    for turn in range(4):
        before = published(client)
        send(client, messages[turn * 100 : (turn + 1) * 100])
        assert not ask(client, "flush", stream="none such")["ok"]
        daemon.stop()
        if daemon.arguments:
            recorded.append(sorted(published(client) - before))
        daemon.arguments = [] if daemon.arguments else ["--record", log]
        if turn < 3:
            daemon.start()
    assert [sorted(replayed("casino", part)) for part in parts_of(log)] == recorded
