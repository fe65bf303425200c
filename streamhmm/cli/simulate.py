"""`streamhmm simulate`: sample streams with their true states."""

import contextlib
import math
import secrets
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click
from msgspec.json import Encoder, encode

import streamhmm
from streamhmm import jobs
from streamhmm.base.spreadsheets import csv_text
from streamhmm.cli import logs
from streamhmm.cli.broker_options import broker_options
from streamhmm.cli.destinations import refuse_overwriting
from streamhmm.cli.options import FILE, WHOLE, Option
from streamhmm.cli.reading import TERMINAL

if TYPE_CHECKING:
    from streamhmm.base.arrays import Floats
    from streamhmm.daemon.mqtt import Connection
    from streamhmm.daemon.mqtt.publisher import FeedMessage
    from streamhmm.model import HMM, MarkovChain
    from streamhmm.model.simulation import Simulated

MAX_STREAMS = 100_000
_FILE_LENGTH = 1000
_FEED_RATE = 10.0
#: 2026-01-01, when the steps of a model with `every` begin.
_FIRST_TIME = 1_767_225_600
_STYLES = {".csv": "csv", ".txt": "values"}


@click.command()
@click.argument("model")
@Option(
    "--length -n",
    "N",
    f"Observations in each stream; fewer if the model ends it. [default: {_FILE_LENGTH}, "
    "or no end to a live feed]",
    type=WHOLE,
)
@Option("--streams", "N", "How many take turns.", type=click.IntRange(1, MAX_STREAMS), default=1)
@Option("--prefix", "TEXT", "Streams are named PREFIX-1, PREFIX-2...", default="sim")
@Option("--seed", "N", "Makes the draws repeatable.", type=WHOLE)
@Option(
    "--inputs", "FILE", "A log of the inputs that the model depends on. [default: all 0]", type=FILE
)
@Option("--out -o", "FILE", "Write here instead of to standard output.", type=FILE)
@Option(
    "--output style",
    ("jsonl", "csv", "values"),
    "`values` is bare observations, one a line. [default: csv for a .csv file, values for "
    "a .txt file, otherwise jsonl]",
)
@Option(
    "--rate",
    "N",
    "Make a live feed, of this many observations a second in each stream; `inf` is as fast "
    f"as possible. [default with --broker: {_FEED_RATE:g}, or by the model's `every`]",
    type=click.FloatRange(0.001, math.inf),
)
@broker_options("Publish a live feed to this broker instead:")
@Option("--name", "NAME", "The daemon's --name.", default="streamhmm")
@Option("--no-flush", None, "Do not ask the daemon to flush a stream that ends.")
def command(
    model: str,
    length: int | None,
    streams: int,
    prefix: str,
    seed: int | None,
    inputs: str | None,
    out: str | None,
    style: str | None,
    rate: float | None,
    connection: "Connection | None",
    name: str,
    no_flush: bool,
) -> None:
    """Sample streams from MODEL, with their true states.

    The other commands read the output as it is. The true state is in the column `state`.
    """
    from streamhmm.model.simulation import simulate

    if connection and (out or style):
        raise click.UsageError("--broker publishes JSON messages, so leave out --out and --output")
    style = style or _STYLES.get(Path(out or "").suffix.lower(), "jsonl")
    if style == "values" and streams > 1:
        raise click.UsageError("bare values cannot tell streams apart: use --output csv or jsonl")
    if rate != rate or not prefix.isprintable():
        raise click.UsageError("--rate must be a number, and --prefix printable text")
    refuse_overwriting(out, model, inputs)
    logs.announce_compiling()
    loaded = streamhmm.load(model)
    hmm = loaded if isinstance(loaded, streamhmm.HMM) else None
    if hmm and not hmm.emission.generative:
        logs.logger().warning("these scores come from a stand-in classifier, not from yours")
    given = _inputs(inputs, hmm.observed.inputs if hmm else ())
    every = hmm.timing.every if hmm else None
    if given is not None:
        length = len(given) if length is None else min(length, len(given))
    elif length is None and not (connection or rate):
        length = _FILE_LENGTH
    names = [f"{prefix}-{index + 1}" for index in range(streams)]
    blocks = simulate(loaded, names, length, seed, given)
    if connection:
        from streamhmm.daemon.mqtt import Topics
        from streamhmm.daemon.mqtt.publisher import Publisher

        rate = rate or (1 / every if every else _FEED_RATE)
        messages = _messages(blocks, Topics(name).name, rate, not no_flush)
        with contextlib.closing(Publisher(connection)) as publisher:
            publisher.feed(messages)
        return
    with click.open_file(out or "-", "wb") as file:
        _write(_paced(blocks, rate) if rate and rate < math.inf else blocks, loaded, style, file)


def _inputs(path: str | None, names: tuple[str, ...]) -> "Floats | None":
    if path is None:
        if names:
            logs.logger().warning(
                "the inputs are held at 0; --inputs gives others", inputs=list(names)
            )
        return None
    if not names:
        raise click.UsageError("the model depends on no inputs, so leave out --inputs")
    return jobs.read_inputs(path, names, TERMINAL)


def _times(block: "Simulated", every: float) -> list[str]:
    """The end of each observation's step."""
    import numpy as np

    from streamhmm.base.times import iso_texts

    ends = (_FIRST_TIME // every + 1 + np.array(block.t)) * every
    return list(map(bytes.decode, iso_texts(ends).tolist()))


def _records(block: "Simulated", every: float | None = None) -> list[dict[str, Any]]:
    rows = zip(block.streams, block.t, block.observations, strict=True)
    records = [{"stream": stream, "t": t, "obs": obs} for stream, t, obs in rows]
    for record, state in zip(records, block.states or (), strict=False):
        record["state"] = state
    for record, at in zip(records, _times(block, every) if every else (), strict=False):
        record["time"] = at
    return records


def _write(
    blocks: Iterator["Simulated"], model: "HMM | MarkovChain", style: str, file: IO[Any]
) -> None:
    width, names, last, every = 0, ["obs"], [], None
    if isinstance(model, streamhmm.HMM):
        width, every = model.observed.width, model.timing.every
        last = ["state", "time"] if every else ["state"]
        numbered = [f"obs.{index + 1}" for index in range(width)]
        names = list(model.observed.features or (numbered if width > 1 else names))
    if style == "csv":
        file.write(csv_text([[name] for name in ("stream", *names, *last)]))
    for block in blocks:
        if style == "jsonl":
            file.write(Encoder().encode_lines(_records(block, every)))
        elif style == "values":
            file.write(_value_lines(block.observations))
        else:
            values = block.observations
            cells = list(map(list, zip(*values, strict=True))) if width > 1 else [values]
            cells += [block.states] if block.states else []
            cells += [_times(block, every)] if every else []
            file.write(csv_text([block.streams, *cells]))
        file.flush()


def _value_lines(values: list[Any]) -> bytes:
    """Text is quoted as in CSV unless it is a plain word. Numbers and vectors are JSON."""

    def line(value: Any) -> bytes:
        if not isinstance(value, str):
            return encode(value)
        return (value if value.isalnum() else '"' + value.replace('"', '""') + '"').encode()

    return b"\n".join([*map(line, values), b""])


def _paced(blocks: Iterator["Simulated"], rate: float) -> Iterator["Simulated"]:
    start = None
    for step in chain.from_iterable(block.steps() for block in blocks):
        start = start or time.monotonic()
        time.sleep(max(start + step.t[0] / rate - time.monotonic(), 0.0))
        yield step


def _messages(
    blocks: Iterator["Simulated"], name: str, rate: float, flush: bool
) -> Iterator["FeedMessage"]:
    from streamhmm.daemon.mqtt import input_topic
    from streamhmm.daemon.mqtt.publisher import FeedMessage

    # With the same seed, the daemon would otherwise drop a second run as repeats of the first.
    run = secrets.token_hex(4)
    for block in blocks:
        for record, ends in zip(_records(block), block.ends, strict=True):
            stream, at = record["stream"], record["t"] / rate
            record["seq"], record["run"] = record.pop("t"), run
            yield FeedMessage(input_topic(stream, name), encode(record), at)
            if ends and flush:
                yield FeedMessage(f"{name}/request/flush", encode({"stream": stream}), at)
