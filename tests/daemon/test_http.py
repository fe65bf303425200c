"""What careless clients of --http cannot do to the daemon."""

import contextlib
import http.client
import resource
import socket
from urllib.parse import urlsplit

import pytest

from tests.support.broker import PATIENCE, Broker
from tests.support.daemon import Daemon, finish, rolls, send, uninterrupted

DESCRIPTORS = 256


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))

    flags = ["--http", "0", "--http-host", "Hmm.example.org"]
    with (
        Broker(tmp_path_factory.mktemp("broker")) as broker,
        Daemon(broker.url, tmp_path_factory.mktemp("daemon"), *flags, preexec_fn=limit) as daemon,
    ):
        yield broker, daemon, ("127.0.0.1", urlsplit(daemon.http).port)


def test_idle_connections_keep_out_neither_clients_nor_input_and_are_not_logged(running):
    broker, daemon, address = running
    client, before = broker.client("streamhmm/out/#", "streamhmm/response/#"), daemon.log
    with contextlib.ExitStack() as idle:
        for number in range(3 * DESCRIPTORS):
            connection = idle.enter_context(socket.create_connection(address))
            connection.sendall([b"", b"GET / HT", b"GET /healthz HTTP/1.0\r\n"][number % 3])
        assert daemon.get("healthz") == (200, "ok\n")
        assert daemon.log == before
        send(client, rolls(20))
        assert finish(client) == uninterrupted(rolls(20))


def test_a_malformed_request_is_answered_and_not_logged(running):
    _, daemon, address = running
    before = daemon.log
    for request in (b"\x16\x03\x01 hello\r\n\r\n", b"GET / HTTP/1.1\r\nno colon\r\n\r\n"):
        with socket.create_connection(address, PATIENCE) as connection:
            connection.sendall(request)
            assert b" 400 " in connection.recv(100)
    assert daemon.get("healthz")[0] == 200
    assert daemon.log == before


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9464", 200),
        ("LOCALHOST.", 200),
        ("127.0.0.1", 200),
        ("[::1]:9464", 200),
        ("hmm.example.org:443", 200),
        ("example.org", 403),
        ("localhost.example.org", 403),
        ("127.0.0.1.example.org:9464", 403),
        ("[", 403),
    ],
)
def test_on_loopback_only_its_own_names_and_a_proxys_are_answered(running, host, status):
    for path in ("/", "/api/daemon", "/metrics", "/healthz"):
        with contextlib.closing(http.client.HTTPConnection(*running[2])) as connection:
            connection.request("GET", path, headers={"Host": host})
            assert connection.getresponse().status == status


def test_a_port_that_is_taken_is_a_clear_error(running, serve):
    broker, _, (_, port) = running
    assert "cannot serve --http" in serve(broker, "--http", port, wait=False).wait_for_failure()
