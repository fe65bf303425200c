"""The durable daemon on its defaults, beside services that keep nothing, through Mosquitto."""

import contextlib
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from tests.support.broker import Broker
from tests.support.daemon import Daemon, rolls
from tests.support.wire import Wire, publications

STREAMS = 100
POSTERIOR = b'"type":"posterior"'
# With the end of its topic, because the retained state repeats some decisions.
DECISION = b'/decision{"type":"decision"'
_DECIDED = re.compile(DECISION + rb',"stream":"([^"]+)","epoch":0,"t":(\d+),"state":"(\w+)"')


@contextlib.contextmanager
def _service(kind: str, version: str) -> Iterator[Wire]:
    """A fresh broker and service, whose streams are all past their lag."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Broker(folder / "broker"))
        if kind == "serve":
            stack.enter_context(Daemon(broker.url, folder, "--mqtt-version", version))
        else:
            command = [sys.executable, "-m", "benchmarks.serving_peers", kind, broker.url, version]
            peer = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(peer.kill)
            assert peer.stdout.readline() == b"ready\n"
        wire = stack.enter_context(Wire(broker.port, "streamhmm/out/#"))
        first = [(f"table-{stream}", b"1") for stream in range(STREAMS)] * 32
        wire.exchange(publications(first), POSTERIOR)
        yield wire


def _microseconds(kind: str, version: str, count: int, batch: int = 1) -> tuple[float, set]:
    """The best of three runs for each observation, and the decisions of the first."""
    seconds, decided = [], []
    with _service(kind, version) as wire:
        for seed in range(3):
            messages = rolls(count, STREAMS, seed)
            if batch > 1:
                values = [int(roll) for _, roll in messages]
                messages = [
                    (messages[start][0], json.dumps(values[start : start + batch]).encode())
                    for start in range(0, count, batch)
                ]
            packets = publications(messages)
            began = time.perf_counter()
            answers = wire.exchange(packets, DECISION if batch == 1 else b"/decision[")
            seconds.append(time.perf_counter() - began)
            decided.append(answers)
    return 1e6 * min(seconds) / count, set(_DECIDED.findall(decided[0]))


def _delays(version: str, count: int) -> tuple[list[float], list[float]]:
    """The daemon's and the echo's percentiles in microseconds. They take turns."""
    with _service("serve", version) as ours, _service("echo", version) as theirs:
        delays: dict[Wire, list[float]] = {ours: [], theirs: []}
        start = time.perf_counter()
        for number, packet in enumerate(publications(rolls(count, STREAMS))):
            for turn, wire in enumerate(delays):
                time.sleep(max(0, start + (number + turn / 2) / 200 - time.perf_counter()))
                began = time.perf_counter()
                wire.exchange([packet], POSTERIOR)
                delays[wire].append(1e6 * (time.perf_counter() - began))
    return statistics.quantiles(delays[ours], n=100), statistics.quantiles(delays[theirs], n=100)


def rows(quick: bool) -> Iterator[Row]:
    count = 5000 if quick else 10_000
    for version in ("5",) if quick else ("5", "3.1.1"):
        single, decided = _microseconds("serve", version, count)
        work = f"serve, one observation a message, MQTT {version}"
        for kind, target in (("awaiting", 4), ("pipelined", 2)):
            theirs, theirs_decided = _microseconds(kind, version, count)
            assert theirs_decided == decided
            assert len(decided) == count
            yield Row("MQTT", work, f"aiomqtt, {kind}", single, theirs, "µs/obs", target)

        batched, _ = _microseconds("serve", version, 20 * count, batch=100)
        work = f"serve, batches of 100, MQTT {version}"
        yield Row("MQTT", work, "itself, one a message", batched, single, "µs/obs", 15)

        ours, theirs = _delays(version, count // 5)
        for name, place, target in (("median", 49, 0), ("p99", 98, 1 / 3)):
            work = f"serve, {name} delay at 200 messages a second, MQTT {version}"
            yield Row("MQTT", work, "paho echo", ours[place], theirs[place], "µs", target)
