"""Whole processes: long logs, the first record, --help, the first run ever, and peak memory."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import Row
from streamhmm import HMM, Gaussian, load

GROUP = "Command line"
STREAMHMM = [str(Path(sys.executable).with_name("streamhmm"))]
SCRIPT = [sys.executable, "-m", "benchmarks.plain_decoder"]
# An installed package has its bytecode, and a buffer is kindest to the script.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")
}
# A child's peak memory starts at its parent's, so a small parent starts and measures it.
MEASURE = """
import os, subprocess, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(status, time.perf_counter() - began, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def _cost(*command: object, runs: int = 3, **environment: str) -> Cost:
    costs = []
    for _ in range(runs):
        words = [sys.executable, "-S", "-c", MEASURE, *map(str, command)]
        status, seconds, peak = subprocess.check_output(
            words, env=ENVIRONMENT | environment
        ).split()
        assert int(status) == 0, command
        costs.append(
            Cost(float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10))
        )
    return min(costs)


def _first_record_seconds() -> float:
    began = time.perf_counter()
    with subprocess.Popen(
        [*STREAMHMM, "decode", "casino"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env=ENVIRONMENT,
    ) as process:
        process.stdin.write(b"6\n")
        assert process.stdout.read(1) == b"{"
        seconds = time.perf_counter() - began
        process.communicate()
    return seconds


def _check_agreement(path: Path) -> None:
    def records(*command: str) -> list[dict]:
        lines = subprocess.check_output([*command, path], env=ENVIRONMENT).splitlines()
        return [record for record in map(json.loads, lines) if "alert" not in record["type"]]

    expected = records(*SCRIPT)
    for command in ("decode", "replay"):
        found = records(*STREAMHMM, command, "casino")
        assert len(found) == len(expected) + 32, "the script does not flush"
        for ours, theirs in zip(found, expected, strict=False):
            assert (ours["t"], ours.get("state")) == (theirs["t"], theirs.get("state"))
            assert math.isclose(ours.get("log_likelihood", 0), theirs.get("log_likelihood", 0))


def _long_logs(folder: Path, count: int) -> Iterator[Row]:
    rolls = load("casino").sample(count)[0].tolist()
    plain, short, table, messages = (
        folder / name for name in ("a.txt", "b.txt", "c.csv", "d.jsonl")
    )
    plain.write_text("".join(f"{roll}\n" for roll in rolls))
    short.write_text("".join(f"{roll}\n" for roll in rolls[:5_000]))
    stamped = [(f"table-{t % 100}", 1_800_000_000 + t, roll) for t, roll in enumerate(rolls)]
    table.write_text("stream,time,obs\n" + "".join("{},{},{}\n".format(*row) for row in stamped))
    message = '{{"stream":"{}","time":{},"obs":{}}}\n'
    messages.write_text("".join(message.format(*row) for row in stamped))
    _check_agreement(short)

    script, peer = _cost(*SCRIPT, plain, runs=1), "NumPy and json.dumps script"
    costs = {}
    for command, form, path, target in (
        ("decode", "lines", plain, 10),
        ("replay", "lines", plain, 10),
        ("decode", "CSV rows, 100 streams, times", table, 0),
        ("decode", "JSON Lines, 100 streams, times", messages, 0),
    ):
        cost = costs[command, path] = _cost(*STREAMHMM, command, "casino", path)
        work = f"{command}, {count:,} {form}"
        yield Row(GROUP, work, f"{peer} (plain lines)", cost.seconds, script.seconds, "s", target)

    as_csv = _cost(*STREAMHMM, "decode", "casino", plain, "--output", "csv").seconds
    work, peer = f"decode --output csv, {count:,} lines", "itself, as JSON Lines"
    yield Row(GROUP, work, peer, as_csv, costs["decode", plain].seconds, "s", 1 / 1.5)

    longer = folder / "longer.txt"
    longer.write_text(plain.read_text() * 10)
    for command in ("decode", "score"):
        once = costs.get((command, plain)) or _cost(*STREAMHMM, command, "casino", plain)
        tenfold = _cost(*STREAMHMM, command, "casino", longer, runs=1)
        work, peer = f"{command}, {10 * count:,} lines", f"itself, {count:,} lines"
        yield Row(GROUP, work, f"{peer}, ten times", tenfold.seconds, 10 * once.seconds, "s", 0.9)
        yield Row(GROUP, f"{work}, peak memory", peer, tenfold.megabytes, once.megabytes, "MB", 0.9)


def _a_device_in_time(folder: Path, days: int) -> Row:
    """A plug that publishes on change, against the same steps as plain lines."""
    model = HMM([0.5, 0.5], [[0.99, 0.01], [0.01, 0.99]], Gaussian([1, 80], [1, 16]), ["off", "on"])
    drawn = model.sample(days * 8640, seed=0)[0].ravel().round(1)
    published = np.flatnonzero(
        (np.abs(np.diff(drawn, prepend=-99)) >= 5) | (np.arange(len(drawn)) % 360 == 0)
    )
    times = np.datetime_as_string(np.datetime64("2026-01-01T00:00:03") + 10 * published)
    readings = zip(times.tolist(), drawn[published].tolist(), strict=True)
    (folder / "plug.csv").write_text("time,obs\n" + "".join(f"{at}Z,{x}\n" for at, x in readings))
    held = np.repeat(drawn[published], np.diff(published, append=published[-1] + 1))
    (folder / "plug.txt").write_text("".join(f"{x}\n" for x in held.tolist()))
    model.save(folder / "plug.toml")
    decode = *STREAMHMM, "decode", folder / "plug.toml"
    timed = _cost(*decode, folder / "plug.csv", "--every", "10s", "--hold", "2h", runs=2)
    plain = _cost(*decode, folder / "plug.txt", runs=2)
    work = f"decode, {days} days of a device at 10 s ({len(published):,} readings)"
    peer = f"itself, {len(held):,} plain lines, five times"
    return Row(GROUP, work, peer, timed.seconds, 5 * plain.seconds, "s", 1)


def _starts(folder: Path, quick: bool) -> Iterator[Row]:
    peer = "import hmmlearn.hmm"
    theirs = _cost(sys.executable, "-c", peer).seconds
    first = min(_first_record_seconds() for _ in range(4))
    yield Row(GROUP, "start to first record", peer, first, theirs, "s", 1)
    yield Row(GROUP, "--help", peer, _cost(*STREAMHMM, "--help").seconds, theirs, "s", 4)
    if not quick:
        (folder / "roll").write_text("6\n")
        command = *STREAMHMM, "decode", "casino", folder / "roll"
        cold = _cost(*command, runs=1, NUMBA_CACHE_DIR=str(folder / "cache")).seconds
        yield Row(GROUP, "first run ever, compiling", "a limit of 10 s", cold, 10, "s", 1)


def rows(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _long_logs(Path(folder), 100_000 if quick else 1_000_000)
        yield _a_device_in_time(Path(folder), 30 if quick else 365)
        yield from _starts(Path(folder), quick)
