"""How soon a large history answers the page's requests, and what keeping one costs the daemon."""

import asyncio
import contextlib
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from benchmarks.harness import Row
from benchmarks.serving import DECISION
from streamhmm import load
from streamhmm.engine import Batch, Configuration, Fleet
from streamhmm.history.limits import Limits
from streamhmm.history.queries import History
from streamhmm.history.writer import HistoryWriter
from streamhmm.view.api import HistoryApi
from tests.support.broker import Broker
from tests.support.daemon import Daemon, rolls
from tests.support.wire import Wire, publications

_START, _ROUNDS, _ROLLS = 1_800_000_000, 10, 9
_MOST_MILLISECONDS, _LEAST_THROUGHPUT = 200, 0.85
_HONEST = np.random.default_rng(0).integers(1, 7, 33).tolist()
_MINUTE = f"from={_START + 300}&to={_START + 359}"
_REQUESTS = {
    "the totals": "status",
    "50 streams with sparklines": "streams?limit=50&sparklines=true",
    "the last 50 streams": "streams?limit=50&sparklines=true&after={last}",
    "a search of the streams": "streams?limit=50&sparklines=true&search=99",
    "the streams of one minute": f"streams?limit=50&{_MINUTE}",
    "recent alerts": "alerts",
    "open alerts": "alerts?open=true",
    "the alerts of one minute": f"alerts?{_MINUTE}",
    "the long stream's alerts": "alerts?stream=long&epoch=0&limit=1000",
    "the stretches of one minute": f"stretches?{_MINUTE}",
    "the long stream's stretches": "stretches?stream=long&newest=true",
    "rejections": "rejections",
    "a stream's epochs": "epochs?stream=table-7",
    "a stream's timeline": "timeline?stream=table-7",
    "the long stream's whole timeline": "timeline?stream=long&points=1000",
    "400,000 of that timeline": "timeline?stream=long&points=1000&first=1&last=400000",
    "one minute of that timeline": f"timeline?stream=long&{_MINUTE}",
    "1,000 observations": f"observations?stream=long&limit=1000&{_MINUTE}",
}


def _fill(path: Path, streams: int) -> None:
    """Nine tenths of the observations are spread evenly, and one stream has the rest."""
    model, generator = load("casino"), np.random.default_rng(0)
    fleet = Fleet(Configuration.of(model))
    names = [f"table-{row // _ROLLS}" for row in range(_ROLLS * streams)] + ["long"] * streams
    cheats = np.arange(len(names)) // _ROLLS % 50 == 0
    with HistoryWriter(path, limits=Limits()) as writer:
        writer.configured(fleet.configuration)
        for number in range(_ROUNDS):
            values = np.where(cheats, 6, generator.integers(1, 7, len(names)))
            values[-streams:] = model.sample(streams, seed=number)[0]
            writer.facts.time = began = _START + 60 * number
            arrivals = began + np.linspace(0, 59, len(names))
            batches = Batch(values, names, arrivals=arrivals), Batch([9] * 500, names[:500])
            for batch in batches:
                for records in fleet.feed(batch):
                    writer.write(records, began)
    with History(path) as history:
        status = history.status()
        assert (status["observations"], status["observations_from"]) == (100 * streams, None)


async def _slowest_milliseconds(path: Path, streams: int) -> dict[str, float]:
    """Of three, through HTTP. The pauses keep within the share that answers may take."""
    application, slowest = web.Application(), dict.fromkeys(_REQUESTS, 0.0)
    HistoryApi(path).mount(application)
    async with TestClient(TestServer(application)) as client:
        for name, address in [
            ("the start of the answering process", "status"),
            *[*_REQUESTS.items()] * 3,
        ]:
            began = time.perf_counter()
            response = await client.get(f"/api/{address.format(last=streams - 49)}")
            body = await response.read()
            seconds = time.perf_counter() - began
            assert response.status == 200, body
            assert json.loads(body).get("items", True), address
            slowest[name] = max(slowest.get(name, 0), 1000 * seconds)
            await asyncio.sleep(3 * seconds)
    return slowest


def _microseconds(streams: int, count: int, batch: int) -> list[float]:
    """For each observation, with a history and without. They take turns, and every run counts."""
    with contextlib.ExitStack() as stack:
        folder, wires = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        for history in "7d,1GB", "off":
            broker = stack.enter_context(Broker(folder / history / "broker"))
            daemon = stack.enter_context(Daemon(broker.url, folder / history, "--history", history))
            wires.append((daemon, stack.enter_context(Wire(broker.port, "streamhmm/out/#"))))
            past_the_lag = [(f"table-{n}", b"%a" % _HONEST) for n in range(streams)]
            wires[-1][1].exchange(publications(past_the_lag), b"/decision[")
        seconds = [0.0, 0.0]
        for seed in range(3):
            messages = rolls(count, streams, seed)
            if batch > 1:
                values = [int(roll) for _, roll in messages]
                starts = range(0, count, batch)
                messages = [(messages[at][0], b"%a" % values[at : at + batch]) for at in starts]
            packets = publications(messages)
            for turn, (_, wire) in enumerate(wires):
                with wires[1 - turn][0].paused():  # Or it could commit in the other's time.
                    began = time.perf_counter()
                    wire.exchange(packets, DECISION if batch == 1 else b"/decision[")
                    seconds[turn] += time.perf_counter() - began
    return [1e6 * each / (3 * count) for each in seconds]


def rows(quick: bool) -> Iterator[Row]:
    streams = 10_000 if quick else 100_000
    with tempfile.TemporaryDirectory() as folder:
        _fill(path := Path(folder) / "history.sqlite", streams)
        slowest = asyncio.run(_slowest_milliseconds(path, streams))
    for name, took in slowest.items():
        work, target = f"{name}, among {streams:,} streams", float(name in _REQUESTS)
        yield Row("History", work, "the limit", took, _MOST_MILLISECONDS, "ms", target)

    for streams, count, batch in (100, 10_000, 1), (5000, 15_000, 1), (100, 500_000, 100):
        kept, bare = _microseconds(streams, count // 3 if quick else count, batch)
        work = f"serve, {streams:,} streams, {batch} a message"
        yield Row("History", work, "--history off", kept, bare, "µs/obs", _LEAST_THROUGHPUT)
