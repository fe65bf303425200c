"""The Flink operator beside a job that does nothing, and `flink` beside `replay`.

The jobs run in the environment that `scripts/test --flink` makes. Each figure is the time of a
long run less that of a short one, so it leaves out Flink's start.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row

ROOT = Path(__file__).resolve().parents[2]
PYTHON = ROOT / ".venv-flink/bin/python"
STREAMS = 1000
#: For each kind of job: observations in a message, and messages in the long run.
JOBS = {
    "nothing": (1, 400_000),
    "echo": (1, 300_000),
    "decode": (1, 200_000),
    "lists": (100, 30_000),
    "flink": (1, 1_000_000),
    "replay": (1, 1_000_000),
}


def rows(quick: bool) -> Iterator[Row]:
    def cost(kind: str, parallelism: int) -> float:
        command = [PYTHON, "-m", "benchmarks.flink", kind, str(parallelism)]
        environment = os.environ | {"PYTHONPATH": str(ROOT / "scripts")}
        return float(subprocess.check_output(command, env=environment).split()[-1])

    if not PYTHON.exists():
        sys.exit("run `scripts/test --flink` first: it installs Flink")
    replay, unit = cost("replay", 1), "µs an observation"
    for parallelism in [1] if quick else [1, 2]:
        group = f"Flink, parallelism {parallelism}"
        single, nothing = cost("decode", parallelism), cost("nothing", parallelism)
        work = "one observation a message"
        yield Row(group, work, "a job that does nothing", single, nothing, unit, 0)
        echo = cost("echo", parallelism)
        yield Row(group, work, "a job that emits two fixed records", single, echo, unit, 0)
        lists = cost("lists", parallelism)
        yield Row(
            group, "100 a message, in blocks", "itself, one a message", lists, single, unit, 0
        )
        yield Row(group, "`flink`", "`replay`", cost("flink", parallelism), replay, unit, 0)


def write_messages(path: Path, size: int, count: int) -> None:
    from streamhmm import load

    rolls = iter(load("casino").sample(size * count, seed=0)[0].tolist())
    with path.open("w") as file:
        for index in range(count):
            stream = f"table-{index % STREAMS}"
            if size == 1:
                print(json.dumps({"stream": stream, "obs": next(rolls)}), file=file)
            else:
                print(stream, json.dumps([next(rolls) for _ in range(size)]), file=file)


def run_job(kind: str, parallelism: int, log: Path) -> None:
    from pyflink.common import Types, WatermarkStrategy
    from pyflink.datastream import KeyedProcessFunction
    from pyflink.datastream.connectors import Sink
    from pyflink.datastream.connectors.file_system import FileSource, StreamFormat
    from pyflink.java_gateway import get_gateway

    from streamhmm import load
    from streamhmm.flink import decode, environment

    class Idle(KeyedProcessFunction):
        def process_element(self, value, context):
            return ["p" * 170, "d" * 110] if kind == "echo" else None

    checkpoints = {
        "execution.checkpointing.interval": "10s",
        "execution.checkpointing.dir": (log.parent / "checkpoints").as_uri(),
    }
    env, text = environment(parallelism, checkpoints), Types.STRING()
    source = FileSource.for_record_stream_format(StreamFormat.text_line_format(), str(log)).build()
    lines = env.from_source(source, WatermarkStrategy.no_watermarks(), "log", text)
    lines.set_parallelism(1)
    if kind == "decode":
        results = decode(lines, load("casino"))
    elif kind == "lists":
        pairs = lines.map(lambda line: tuple(line.split(" ", 1)), Types.TUPLE([text, text]))
        results = decode(pairs.set_parallelism(1), load("casino"), blocks=True)
    else:
        results = lines.key_by(lambda line: line.split('"')[3], text).process(Idle(), text)
    sinks = get_gateway().jvm.org.apache.flink.streaming.api.functions.sink.v2
    results.sink_to(Sink(sinks.DiscardingSink()))
    env.execute()


def run_command(kind: str, parallelism: int, log: Path) -> None:
    output = log.with_suffix(".out")
    command = [sys.executable, "-m", "streamhmm", kind, "casino", log]
    if kind == "flink":
        subprocess.run([*command, output, f"--parallelism={parallelism}"], check=True)
    else:
        with output.open("wb") as file:
            subprocess.run(command, stdout=file, check=True)


def microseconds_an_observation(kind: str, parallelism: int) -> float:
    size, count = JOBS[kind]
    run, seconds = run_command if kind in ("flink", "replay") else run_job, []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FLINK_LOG_DIR"] = folder
        # The first run warms up Java and fills Numba's cache.
        for index, messages in enumerate([STREAMS, STREAMS, STREAMS + count]):
            log = Path(folder, f"{index}.jsonl")
            write_messages(log, size, messages)
            began = time.perf_counter()
            run(kind, parallelism, log)
            seconds.append(time.perf_counter() - began)
    print(f"{kind}: {seconds[1]:.1f} s short, {seconds[2]:.1f} s long", file=sys.stderr)
    return (seconds[2] - seconds[1]) / (size * count) * 1e6


if __name__ == "__main__":
    print(microseconds_an_observation(sys.argv[1], int(sys.argv[2])))
