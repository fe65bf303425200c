from tests.support.cli import run
from tests.support.daemon import ask, distinct, heard, send

REQUESTS = [
    ("flush", '{"stream":"a","why":"x"}'),
    ("flush", '{"stream":"a","all":true}'),
    ("flush", "{}"),
    ("flush", "[]"),
    ("forget", '{"all":true}'),
    ("flush", '{"stream":"nobody"}'),
    ("close", '{"stream":"a"}'),
    ("flush", '{"stream":"a","id":1}'),
    ("flush", '{"stream":7}'),
    ("forget", '{"stream":"a"}'),
    ("flush", '{"all":true}'),
]


def test_a_replayed_capture_obeys_the_requests_that_the_daemon_obeys(broker, serve, tmp_path):
    messages = []
    for verb, payload in REQUESTS:
        messages += [("streamhmm/in/a", "6"), ("streamhmm/in/7", "1")]
        messages.append((f"streamhmm/request/{verb}", payload))
    client = broker.client("streamhmm/out/#", "streamhmm/response/#")
    serve(broker)
    for topic, payload in messages:
        client.publish(topic, payload.encode())
    ask(client, "flush", stream="nobody")
    answers = [each["ok"] for each in client.records("streamhmm/response/#")]
    assert answers == [False] * 7 + [True] * 4 + [False]

    capture = tmp_path / "capture.txt"
    capture.write_text("".join(f"{topic} {payload}\n" for topic, payload in messages))
    replayed = run("replay", "casino", capture, "--no-flush", status=None).records()
    assert distinct(each for each in replayed if each["type"] != "error") == distinct(heard(client))


def test_an_alert_is_acknowledged_outlasts_a_flush_and_a_kill_and_ends_at_a_reset(broker, serve):
    client = broker.client("streamhmm/out/#", "streamhmm/response/#")
    daemon = serve(broker, "--idle", "0", "--keep-field", "dealer")
    send(client, [("7", [{"obs": 6, "dealer": "Ann"}] * 50)])
    (alert,) = client.wait_for(1, "streamhmm/out/7/alert")
    assert alert["dealer"] == "Ann"
    status = ask(client, "status", stream=7)
    assert (status["observations"], status["state"], status["alerts"]) == (50, "loaded", [alert])
    assert status["posterior"]["loaded"] > 0.9

    client.publish("streamhmm/request/acknowledge", {"id": alert["id"], "note": "on my way"})
    assert client.wait_for(1, "streamhmm/response/acknowledge") == [{"ok": True, "id": alert["id"]}]
    assert ask(client, "flush", all=True)["ok"]
    daemon.kill()
    daemon.start()
    status = ask(client, "status", stream="7")
    assert (status["epoch"], status["observations"]) == (1, 0)
    assert [each["acknowledged"]["note"] for each in status["alerts"]] == ["on my way"]

    assert ask(client, "reset", stream="7") == {"ok": True, "stream": "7"}
    assert ask(client, "status", stream="7")["alerts"] == []
    last = client.records("streamhmm/out/7/alert")[-1]
    assert (last["type"], last["id"]) == ("alert_end", alert["id"])
    assert not daemon.logged("reloaded")
