"""The history stays within its time and its size."""

import json
import random

import pytest

from streamhmm.base.errors import StreamHMMError
from streamhmm.engine.events import Message
from streamhmm.history.limits import Limits
from streamhmm.history.queries import History
from tests.support.history import every, fill, fleet_of

MEGABYTE = 1 << 20
CHEATING_AT_TIMES = json.dumps(
    [6] * 20 + random.Random(1).sample([*range(1, 7)] * 44, 260)
).encode()


def test_limits_are_read():
    assert Limits.read("7d,1GB") == Limits()
    assert Limits.read("500 mb, 12h") == Limits(12 * 3600, 500 * MEGABYTE)
    assert Limits.read("0") == Limits(0)
    assert Limits.read("off") is None
    for bad in "", "7", "1d,2d", "1KB", "soon":
        with pytest.raises(StreamHMMError):
            Limits.read(bad)


def test_only_observations_age(tmp_path):
    commits = [[Message(1000.0 * n, "a", CHEATING_AT_TIMES)] for n in range(10)]
    fill(tmp_path / "all", fleet_of(), commits)
    fill(tmp_path / "aged", fleet_of(), commits, limits=Limits(seconds=2500))
    with History(tmp_path / "all") as whole, History(tmp_path / "aged") as aged:
        assert every(aged.observations, stream="a") == every(whole.observations, stream="a")[-840:]
        assert aged.alerts() == whole.alerts()
        assert aged.stretches() == whole.stretches()
        assert aged.timeline("a")["decisions"] == whole.timeline("a")["decisions"]
        assert aged.timeline("a")["kept"] == [1960, 2799]


def fill_within_a_megabyte(folder, commits):
    def watched():
        for events in commits:
            yield events
            assert sum(file.stat().st_size for file in folder.iterdir()) <= MEGABYTE

    return fill(folder / "h", fleet_of(only=("alert",)), watched(), limits=Limits(size=MEGABYTE))


def test_the_size_takes_the_oldest_observations_first(tmp_path):
    commits = ([Message(n, f"t{s}", CHEATING_AT_TIMES) for s in range(5)] for n in range(60))
    records = fill_within_a_megabyte(tmp_path, commits)
    with History(tmp_path / "h") as history:
        status = history.status()
        assert status["alerts"] == sum(record["type"] == "alert" for record in records) > 100
        assert (status["dropped"], status["observations"]) == ({}, 84_000)
        kept = [item["t"] for item in every(history.observations, stream="t0")]
        assert 0 < kept[0] < 16_000
        assert kept == list(range(kept[0], 16_800))


@pytest.mark.parametrize(
    ("payload", "width"),
    [(b"9", 200), (b"1", 200), (CHEATING_AT_TIMES, 40)],
    ids=["bad", "short", "alerting"],
)
def test_a_flood_of_streams_stays_within_the_size(tmp_path, payload, width):
    first = [Message(0, "cheat", b"6")] * 60
    flood = [[Message(n, f"s{n}-{s}", payload) for s in range(width)] for n in range(60)]
    fill_within_a_megabyte(tmp_path, [first, *flood])
    with History(tmp_path / "h") as history:
        assert history.status()["dropped"]
        assert history.alerts(stream="cheat", open=True)["total"] == 1
        assert history.streams(stream="s59-0")["total"] == 1
