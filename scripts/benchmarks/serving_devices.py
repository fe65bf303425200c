"""The daemon on devices: its rate on their JSON, and how soon the clock decides a step."""

import contextlib
import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from benchmarks.harness import Row
from benchmarks.serving import DECISION, POSTERIOR, STREAMS
from streamhmm import HMM, Gaussian
from tests.support.broker import Broker, wait_until
from tests.support.daemon import Daemon, rolls
from tests.support.wire import Wire, publications

FEATURES = ("temperature", "humidity", "light", "co2")
MEANS, VARIANCES = [[20, 30, 10, 450], [22, 35, 450, 900]], [[1, 9, 400, 2500], [1, 9, 900, 9000]]
ROOM = HMM([0.5, 0.5], [[0.99, 0.01], [0.02, 0.98]], Gaussian(MEANS, VARIANCES, features=FEATURES))
LAG = 32
EVERY, ALLOWED_SECONDS = 1, 2


def _as_readings(messages: list[tuple[str, bytes]]) -> list[tuple[str, bytes]]:
    """A room's JSON in the place of each roll."""
    values, _ = ROOM.sample(len(messages) // STREAMS * 2, seed=0)
    counts, readings = Counter(), []
    for stream, _ in messages:
        seq = counts[stream]
        counts[stream] += 1
        message = dict(zip(FEATURES, np.round(values[seq], 2).tolist(), strict=True))
        moment = datetime.fromtimestamp(1_800_000_000 + 60 * seq, UTC).isoformat()
        readings.append((stream, json.dumps(message | {"seq": seq, "time": moment}).encode()))
    return readings


def _microseconds(count: int) -> list[float]:
    """For a device's message and for a roll: the best of five runs, in which they take turns."""
    first = [(f"table-{stream}", b"1") for stream in range(STREAMS)] * LAG
    dice = first + rolls(5 * count, STREAMS)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ROOM.save(folder / "room.toml")
        runs = []
        for name, model, messages in (
            ("room", folder / "room.toml", _as_readings(dice)),
            ("dice", "casino", dice),
        ):
            broker = stack.enter_context(Broker(folder / name / "broker"))
            stack.enter_context(Daemon(broker.url, folder / name, model=model))
            wire = stack.enter_context(Wire(broker.port, "streamhmm/out/#"))
            packets = publications(messages)
            wire.exchange(packets[: len(first)], POSTERIOR)
            runs.append((wire, packets, []))
        for start in range(len(first), len(dice), count):
            for wire, packets, seconds in runs:
                began = time.perf_counter()
                wire.exchange(packets[start : start + count], DECISION)
                seconds.append(time.perf_counter() - began)
    return [1e6 * min(seconds) / count for *_, seconds in runs]


def _latest_decision(steps: int) -> float:
    """The most seconds by which a quiet device's decision came after lag + 1 steps."""
    with tempfile.TemporaryDirectory() as name, Broker(Path(name) / "broker") as broker:
        with Daemon(broker.url, name, "--every", f"{EVERY}s", "--lag", "2"):
            client = broker.client("streamhmm/out/+/decision")
            client.publish("streamhmm/in/arrival", b"1")
            client.publish("streamhmm/in/own", {"obs": 1, "time": time.time()})
            wait_until(lambda: len(client.messages) >= 2 * steps)
        to_wall = time.time() - time.monotonic()
        ends = [datetime.fromisoformat(record["time"]).timestamp() for record in client.records()]
        pairs = zip(client.messages, ends, strict=True)
        return max(message.timestamp + to_wall - end - 2 * EVERY for message, end in pairs)


def rows(quick: bool) -> Iterator[Row]:
    device, casino = _microseconds(5000 if quick else 10_000)
    work = "serve, a device's JSON with four readings, seq and time"
    yield Row("MQTT", work, "itself, on bare rolls", device, casino, "µs/obs", 0.8)
    late = _latest_decision(5 if quick else 20)
    work = "serve, a quiet device's decision, after lag + 1 steps"
    yield Row("MQTT", work, "its allowance", late, ALLOWED_SECONDS, "s", 1)
