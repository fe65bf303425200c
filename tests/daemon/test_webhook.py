"""--webhook, against a server of the test's own on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.broker import wait_until
from tests.support.cli import run
from tests.support.daemon import ask, distinct, send

OUTPUT = ("streamhmm/out/+/alert", "streamhmm/out/+/posterior", "streamhmm/response/#")
SECRET = "hunter2"


class Receiver(ThreadingHTTPServer):
    """`answer` gives a record's status, or None to hang up. It waits while `open` is clear."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://me:{SECRET}@127.0.0.1:{self.server_port}/{SECRET}?key={SECRET}"
        self.answer, self.open = lambda record: 204, threading.Event()
        self.asked, self.taken = [], []
        self.open.set()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        record = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.answer(record)
        self.server.asked.append((self.path, self.headers["Content-Type"]))
        self.server.open.wait()
        if status == 204:
            self.server.taken.append(record)
        if status is not None:
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.open.set()
        server.shutdown()


def cheat(client, stream):
    """Opens an alert, and ends it."""
    client.publish("streamhmm/in", [{"stream": stream, "obs": 6}] * 50)
    assert ask(client, "forget", stream=stream)["ok"]


def test_alerts_and_their_ends_arrive_through_outages_and_kills(broker, serve, receiver):
    client, failures = broker.client(*OUTPUT), iter([500, None, 302, 404, 429])
    receiver.answer = lambda record: next(failures, 503)
    daemon = serve(broker, "--webhook", receiver.url, "--http", "0", "--log-level", "debug")
    cheat(client, "a")
    daemon.wait_for_log("the webhook failed", 5)
    assert daemon.metric("webhook_waiting") == 2
    assert SECRET not in daemon.log + daemon.get("metrics")[1] + daemon.get("api/daemon")[1]
    for stream, end in (("b", daemon.kill), ("c", daemon.stop)):
        cheat(client, stream)
        end()
        daemon.start()
    receiver.answer = lambda record: 204
    wait_until(lambda: daemon.metric("webhook_waiting") == 0)

    published = distinct(client.records("streamhmm/out/+/alert"))
    assert len(published) == 6
    assert list({json.dumps(record): record for record in receiver.taken}.values()) == published
    assert set(receiver.asked) == {(f"/{SECRET}?key={SECRET}", "application/json")}
    assert not any(SECRET.encode() in file.read_bytes() for file in daemon.state.glob("*.sqlite*"))


def test_a_server_that_hangs_does_not_hold_up_decoding(broker, serve, receiver):
    client = broker.client(*OUTPUT)
    receiver.open.clear()
    serve(broker, "--webhook", receiver.url)
    cheat(client, "a")
    wait_until(lambda: receiver.asked)
    send(client, [("b", b"1")])
    client.wait_for(1, "streamhmm/out/b/posterior")
    assert receiver.taken == []
    receiver.open.set()
    wait_until(lambda: receiver.taken[-1:] and receiver.taken[-1]["type"] == "alert_end")


def test_a_record_that_is_objected_to_is_kept_and_blocks_no_other(broker, serve, receiver):
    client = broker.client(*OUTPUT)
    receiver.answer = lambda record: 400 if record["stream"] == "a" else 204
    daemon = serve(broker, "--webhook", receiver.url, "--webhook-text")
    cheat(client, "a")
    cheat(client, "<!channel> @all")
    wait_until(lambda: len(receiver.taken) == 2)
    for record in receiver.taken:
        assert "channel" in record["text"]
        assert "<" not in record["text"]
        assert "@all" not in record["text"]
    receiver.answer = lambda record: 204
    daemon.stop()
    daemon.start()
    wait_until(lambda: sum(record["stream"] == "a" for record in receiver.taken) == 2)


@pytest.mark.parametrize("url", [SECRET, f"ftp://127.0.0.1/{SECRET}", f"http://[{SECRET}"])
def test_a_wrong_url_is_refused_without_being_repeated(broker, tmp_path, url):
    flags = ["--broker", broker.url, "--state", tmp_path, "--webhook", url]
    message = run("serve", "casino", *flags, status=2).stderr
    assert "https://" in message
    assert SECRET not in message
