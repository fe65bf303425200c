"""Many quiet devices under many models, whose steps the daemon makes by the clock."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.harness import Row
from streamhmm import HMM, Gaussian
from tests.support.broker import Broker, wait_until
from tests.support.daemon import Daemon

MODELS, STREAMS = 100, 10_000
MEGABYTES_ALLOWED = 150


def _configuration(folder: Path) -> Path:
    """A route, with a model of its own, for each kind of device."""
    lines = ['every = "1s"', 'hold = "2h"', 'only = ["state", "alert"]']
    for kind in range(MODELS):
        emission = Gaussian([2.0, 80.0 + kind], [4.0, 100.0])
        HMM([0.5, 0.5], [[0.99, 0.01], [0.02, 0.98]], emission).save(folder / f"{kind}.toml")
        lines += ["[[route]]", f'topic = "kind-{kind}/+"', f'model = "{kind}.toml"']
    (folder / "daemon.toml").write_text("\n".join(lines))
    return folder / "daemon.toml"


def rows(quick: bool) -> Iterator[Row]:
    seconds = 15 if quick else 70  # The longer run takes in a checkpoint for certain.
    with tempfile.TemporaryDirectory() as name, Broker(Path(name) / "broker") as broker:
        flags = ["--config", _configuration(Path(name)), "--http", "0"]
        with Daemon(broker.url, name, *flags, model=None) as daemon:
            process = psutil.Process(daemon.process.pid)
            idle = peak = process.memory_info().rss
            client = broker.client("streamhmm/response/#", "streamhmm/out/+/state")
            for stream in range(STREAMS):
                client.publish(f"kind-{stream % MODELS}/device-{stream}", b"%d" % (stream % 3 * 45))
            wait_until(lambda: len(client.messages) >= STREAMS, "each stream's first decision")

            steps, used = daemon.metric("observations_total"), sum(process.cpu_times()[:2])
            for _ in range(10 * seconds):
                time.sleep(0.1)
                peak = max(peak, process.memory_info().rss)
            steps = daemon.metric("observations_total") - steps
            used = sum(process.cpu_times()[:2]) - used
            assert steps >= (seconds - 2) * STREAMS, "the daemon fell behind the clock"

    work = f'{STREAMS:,} quiet streams at every = "1s" under {MODELS} models'
    yield Row("MQTT", f"{work}: processor", "one core", used * STREAMS / steps, 1, "s/s", 1)
    grown = (peak - idle) / 1e6
    yield Row("MQTT", f"{work}: above idle", "its allowance", grown, MEGABYTES_ALLOWED, "MB", 1)
