"""`streamhmm serve` as a process of its own, and what its records should be."""

import contextlib
import json
import os
import random
import secrets
import signal
import subprocess
import urllib.error
import urllib.request
from collections import Counter
from pathlib import Path

from tests.support.broker import PATIENCE, wait_until
from tests.support.cli import COMMAND

_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Daemon:
    """Keeps its store and log in `folder`. `arguments` may be changed between starts."""

    def __init__(self, url, folder, *arguments, model="casino", env=None, command=COMMAND, **popen):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.state = self.folder / "state"
        self.url, self.model, self.arguments = url, model, list(arguments)
        self.popen = {"env": os.environ | (env or {}), **popen}
        self.command, self.process = command, None

    def start(self, wait=True):
        model = [] if self.model is None else [self.model]
        words = ["serve", *model, "--broker", self.url, "--state", self.state, *self.arguments]
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(
                [*self.command, *map(str, words)], stderr=log, **self.popen
            )
        if wait:
            self.wait_for_log("online")
        return self

    @property
    def log(self):
        """Since the last start."""
        return (self.folder / "log").read_text()

    def logged(self, start):
        """The log's entries whose event begins so."""
        lines = [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line["event"].startswith(start)]

    def wait_for_log(self, start, count=1):
        wait_until(
            lambda: len(self.logged(start)) >= count or self.process.poll() is not None,
            f"the daemon to log {start!r}",
        )
        assert len(self.logged(start)) >= count, self.log
        return self.logged(start)[count - 1]

    def wait_for_failure(self):
        """Returns the message that it ended with."""
        assert self.process.wait(PATIENCE) == 2, self.log
        assert "Traceback" not in self.log
        return self.log.partition("Error: ")[2]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        assert self.process.wait(PATIENCE) == 0, self.log
        assert "Traceback" not in self.log

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)

    @property
    def http(self):
        """The address that it chose for `--http 0`."""
        return self.wait_for_log("serving HTTP")["url"]

    def get(self, path):
        try:
            with _NO_PROXY.open(self.http + path) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name):
        samples = dict(line.rsplit(" ", 1) for line in self.get("metrics")[1].splitlines())
        return float(samples[f"streamhmm_{name}"])

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


def identity(record):
    if record["type"] == "error":
        return record["stream"], -1, record["n"], "error"
    return record["stream"], record["epoch"], record["t"], record["type"], record.get("id", "")


def distinct(records):
    """In order of identity, without repeats. A repeat must equal its original."""
    seen = {}
    for record in records:
        assert seen.setdefault(identity(record), record) == record
    return [seen[key] for key in sorted(seen)]


def uninterrupted(messages, model="casino", flush=True, ended=True, **options):
    """The records that an engine in this process gives for (stream, payload) pairs."""
    from streamhmm import load
    from streamhmm.cli.options import USUAL_OPTIONS
    from streamhmm.engine import Engine, Options

    engine = Engine(load(model), Options(**USUAL_OPTIONS | options))
    streams, payloads = zip(*messages, strict=True)
    outputs = [*engine.feed_payloads(list(payloads), list(streams))]
    outputs += engine.flush(ended=ended, final=not ended) if flush else []
    return distinct(record for records in outputs for record in records.dicts())


def rolls(count, streams=1, seed=0, numbered=False):
    """(stream, payload) pairs, interleaved at random. The sixes make many payloads equal."""
    generator, counts, messages = random.Random(seed), Counter(), []
    for _ in range(count):
        stream, roll = f"table-{generator.randrange(streams)}", min(generator.randint(1, 8), 6)
        counts[stream] += 1
        payload = b'{"seq":%d,"obs":%d}' % (counts[stream], roll) if numbered else b"%d" % roll
        messages.append((stream, payload))
    return messages


def send(client, messages, **options):
    for stream, payload in messages:
        client.publish(f"streamhmm/in/{stream}", payload, **options)
    client.drain()


def ask(client, verb, instance=None, **request):
    """Sends a request and returns the response, for which the client must be subscribed."""
    suffix = "" if instance is None else f"/{instance}"
    token, topic = secrets.token_hex(4), f"streamhmm/response/{verb}{suffix}"
    client.publish(f"streamhmm/request/{verb}{suffix}", request | {"id": token})
    answers = wait_until(
        lambda: [each for each in client.records(topic) if each.get("id") == token], topic
    )
    return {key: value for key, value in answers[0].items() if key != "id"}


def heard(client):
    """Every record so far, without the retained state's copies of decisions."""
    kinds = ("posterior", "decision", "alert", "gap", "error")
    return [record for kind in kinds for record in client.records(f"streamhmm/out/+/{kind}")]


def finish(client):
    """Flushes every stream, and returns all the distinct records."""
    assert ask(client, "flush", all=True) == {"ok": True}
    return distinct(heard(client))
