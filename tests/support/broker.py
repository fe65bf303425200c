"""A broker of our own on a free loopback port, and a client to talk to it."""

import contextlib
import functools
import getpass
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import paho.mqtt.client as paho

PATIENCE = 120  # Seconds. Only a failure waits this long; a first run also compiles kernels.

TUNED = {
    "allow_anonymous": "true",
    "persistence": "true",
    "max_queued_messages": 1_000_000,
    "max_inflight_messages": 1000,
    "set_tcp_nodelay": "true",
}


_matches = functools.cache(paho.topic_matches_sub)


def free_port():
    """From below the system's own range, where no outgoing connection can take it meanwhile."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_until(condition, what="the condition", timeout=PATIENCE, pause=0.01):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return value


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin:/usr/local/sbin")
    assert path, f"{name} is not installed: scripts/test installs it"
    return path


class Server:
    """A subclass gives the `command` that runs it, and what it logs when `ready`."""

    command, ready, env = (), "", None

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.process = None
        self.clients = []

    @property
    def log(self):
        return (self.folder / "broker.log").read_text()

    def start(self):
        with open(self.folder / "broker.log", "w") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=self.env)
        # RabbitMQ starts in 3 s on an idle machine, and in over a minute on a busy one.
        wait_until(
            lambda: self.ready in self.log or self.process.poll() is not None,
            "the broker",
            5 * PATIENCE,
        )
        assert self.process.poll() is None, self.log
        return self

    def stop(self, how=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.send_signal(signal.SIGCONT)
            self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def client(self, *filters, **options):
        """A connected client, already subscribed to the filters."""
        self.clients.append(Client(self.port, *filters, **options))
        return self.clients[-1]

    def close(self):
        for client in self.clients:
            client.close()
        self.stop()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()


class Broker(Server):
    """Mosquitto. Keyword arguments are its settings over TUNED; None leaves one at its default.

    `extra` is appended to the configuration, for further listeners.
    """

    ready = " running"

    def __init__(self, folder, extra="", **settings):
        super().__init__(folder)
        own = {"user": getpass.getuser(), "persistence_location": f"{self.folder}/"}
        settings = TUNED | own | settings
        lines = [f"{key} {value}" for key, value in settings.items() if value is not None]
        lines += [f"listener {self.port} 127.0.0.1", extra]
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        self.command = [program("mosquitto"), "-c", self.folder / "mosquitto.conf"]


class Client:
    """Collects paho's messages in `messages`. With a `session`, it misses none over a restart."""

    def __init__(
        self, port, *filters, session="", login=None, protocol=paho.MQTTv311, keepalive=60
    ):
        self.messages = []
        self._last_published = None
        self.paho = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            session,
            None if protocol == paho.MQTTv5 else not session,
            protocol=protocol,
        )
        subscribed = threading.Event()
        self.paho.on_message = lambda _client, _data, message: self.messages.append(message)
        self.paho.on_subscribe = lambda *_: subscribed.set()
        self.paho.on_socket_open = lambda _client, _data, opened: opened.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        self.paho.reconnect_delay_set(0.05, 0.2)
        if login:
            self.paho.username_pw_set(*login)
        self.paho.connect("127.0.0.1", port, keepalive)
        self.paho.loop_start()
        wait_until(self.paho.is_connected, "a connection")
        if filters:
            self.paho.subscribe([(pattern, 1) for pattern in filters])
            assert subscribed.wait(PATIENCE)

    def publish(self, topic, payload, qos=1, retain=False):
        """Anything but bytes and text is sent as JSON. Returns at once: see `drain`."""
        if not isinstance(payload, bytes | str):
            payload = json.dumps(payload)
        self._last_published = self.paho.publish(topic, payload, qos, retain)
        return self._last_published

    def drain(self):
        """Waits until the broker has everything published so far."""
        wait_until(self._last_published.is_published, "the broker's acknowledgement")

    def payloads(self, pattern="#"):
        messages = self.messages[:]
        topics = {topic for topic in {m.topic for m in messages} if _matches(pattern, topic)}
        return [message.payload for message in messages if message.topic in topics]

    def records(self, pattern="streamhmm/out/#"):
        """The JSON records received so far, with batches unpacked."""
        parsed = [json.loads(payload) for payload in self.payloads(pattern) if payload]
        return [record for p in parsed for record in (p if isinstance(p, list) else [p])]

    def wait_for(self, count, pattern="streamhmm/out/#"):
        """Returns the records under `pattern` once there are at least `count`."""
        wait_until(lambda: len(self.records(pattern)) >= count, f"{count} records on {pattern}")
        return self.records(pattern)

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()
