from tests.support.cli import run
from tests.support.daemon import ask, distinct, heard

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
