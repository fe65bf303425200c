"""What the page is told, checked against the engine's own records."""

import asyncio
import tracemalloc

import msgspec
import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient as Client
from aiohttp.test_utils import TestServer as Server

from streamhmm import HMM, Categorical, Gaussian, load
from streamhmm.engine import Batch, Options
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.fleet import Fleet
from streamhmm.history.board import LONG_HISTORY, MAX_STREAMS, SHORT_HISTORY
from streamhmm.history.lanes import FULL_SHARE, NO_SHARE
from streamhmm.view.page import LivePage
from tests.support.fleets import reading


class Watched:
    def __init__(self, model=None, **options):
        self.engine = Fleet(Configuration.of(model or load("casino"), Options(**options)))
        self.page = LivePage(self.engine.configuration, "x", lambda: (True, "url"))
        self.records = []

    def show(self, outputs, keep=True):
        for records in outputs:
            self.page.decoded(records)
            self.records += records.dicts() if keep else []

    def feed(self, values, streams="a", keep=True, **columns):
        self.show(self.engine.feed(Batch(values, streams, **columns)), keep)

    def timeline(self, stream="a"):
        return self.page.view(stream=stream)["detail"]["timeline"]

    def of(self, stream, kind):
        records = [each for each in self.records if each["stream"] == stream]
        last = max(each.get("epoch", 0) for each in records if each["type"] == "posterior")
        return {
            each["t"]: each for each in records if (each["type"], each.get("epoch")) == (kind, last)
        }


def chosen(lane):
    shares = np.array([list(row) for row in lane["shares"]])
    return [None if column[0] == NO_SHARE else column.argmax() for column in shares.T]


def assert_matches_records(watched, stream):
    timeline = watched.timeline(stream)
    posteriors, decisions = watched.of(stream, "posterior"), watched.of(stream, "decision")
    steps = range(timeline["first"], timeline["end"])
    observed, posterior, decided = timeline["lanes"]
    assert timeline["end"] == len(posteriors)
    assert chosen(observed) == [posteriors[t]["obs"] and posteriors[t]["obs"] - 1 for t in steps]
    loaded = [round(posteriors[t]["posterior"]["loaded"] * FULL_SHARE) for t in steps]
    assert list(posterior["shares"][1]) == loaded
    assert chosen(decided) == [decisions.get(t, {}).get("state_index") for t in steps]
    return len(steps)


@pytest.mark.parametrize("options", [{"lag": 0}, {"lag": 32}, {"lag": 100, "early": True}])
def test_timelines_match_the_records_through_flushes_gaps_and_rejections(options):
    watched, random = Watched(**options), np.random.default_rng(0)
    seqs = dict.fromkeys("abc", 0)
    for turn in range(60):
        streams = random.choice(
            list(seqs), random.choice([1, 30, 3000], p=[0.5, 0.4, 0.1])
        ).tolist()
        numbers = []
        for stream in streams:
            seqs[stream] += 1 + (random.random() < 0.02)
            numbers.append(seqs[stream])
        watched.feed(
            random.choice([1, 2, 3, 6, 6, 9, None], len(streams)).tolist(), streams, seqs=numbers
        )
        if turn % 7 == 3:
            watched.show(watched.engine.flush("b"))
        if turn % 10 == 9:
            lengths = [assert_matches_records(watched, stream) for stream in seqs]
    assert lengths[0] == LONG_HISTORY
    view = watched.page.view()
    assert view["rejected"] == sum(each["type"] == "error" for each in watched.records)
    for row in view["rows"]:
        *_, last = watched.of(row["stream"], "posterior").values()
        assert row["probability"] == last["posterior"][row["state"]] >= 0.5


def test_looking_at_a_stream_or_its_alert_lengthens_its_history():
    watched = Watched()
    watched.feed([1] * 1000, list(map(str, range(1000))))
    watched.feed([1, 2, 3, 4] * 50, "late")
    assert assert_matches_records(watched, "late") == SHORT_HISTORY
    watched.feed([6, 5] * 50, "late")
    assert assert_matches_records(watched, "late") == SHORT_HISTORY + 100
    watched.feed([6] * 40, "cheat")
    watched.page.view(stream="0")
    watched.feed([6] * 500, "cheat")
    assert assert_matches_records(watched, "cheat") == 540


def test_memory_stops_growing_and_the_latest_streams_and_alerts_stay():
    watched = Watched(lag=0)
    watched.feed([6] * 40, "cheat")
    outputs = [
        list(
            watched.engine.feed(Batch(np.ones(25_000, int), [f"{part}-{i}" for i in range(25_000)]))
        )
        for part in "abcd"
    ]
    tracemalloc.start()
    held = []
    for part in outputs:
        watched.show(part, keep=False)
        view = watched.page.view(search="d-24999")
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(held) < 8e6
    assert view["overflowed"]
    assert view["streams"] <= MAX_STREAMS
    assert [row["stream"] for row in view["rows"]] == ["d-24999"]
    assert watched.page.view()["detail"]["alert"].stream == "cheat"
    assert assert_matches_records(watched, "cheat") == 40


def test_vectors_get_a_lane_a_feature_and_keep_missing_and_huge_values():
    emission = Gaussian([[0, 0], [5, 5]], [[1, 1], [1, 1e100]], features=["heat", "damp"])
    watched = Watched(HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission))
    watched.feed([[1.5, None], None, [-2, 1e50]])
    view = msgspec.json.decode(msgspec.json.encode(watched.page.view()))
    assert [lane["title"] for lane in view["detail"]["layout"]["lanes"]][:2] == ["heat", "damp"]
    heat, damp, *_ = view["detail"]["timeline"]["lanes"]
    assert heat["low"] == heat["high"] == [1.5, None, -2]
    assert damp["high"] == [None, None, pytest.approx(3.4e38, rel=0.01)]


def test_many_states_and_symbols_are_plotted_by_number_with_their_names():
    words, states = [f"w{i}" for i in range(20)], [f"s{i}" for i in range(20)]
    model = HMM(np.full(20, 0.05), np.full((20, 20), 0.05), Categorical(np.eye(20), words), states)
    watched = Watched(model, lag=0)
    watched.feed(["w3", "w17"])
    observed, posterior, decided = watched.timeline()["lanes"]
    assert observed["names"] == {3: "w3", 17: "w17"}
    assert (decided["high"], decided["names"]) == ([3, 17], {3: "s3", 17: "s17"})
    assert posterior["high"] == [1, 1]


def test_the_routes_are_read_only_and_serve_nothing_else():
    async def statuses():
        app = web.Application()
        Watched().page.mount(app)
        async with Client(Server(app)) as client:
            calls = [
                client.get("/api/view?page=999&stream=nobody"),
                client.get("/api/view?page=-1"),
                client.post("/api/view"),
                client.get("/static/..%2Fpage.py"),
            ]
            return [(await call).status for call in calls]

    assert asyncio.run(statuses()) == [200, 400, 405, 404]


def test_each_stream_is_drawn_by_its_own_model_and_a_change_keeps_the_others():
    watched = Watched({"fridge": reading("power"), "default": load("casino")})
    watched.feed([5, 6, 5, 6], ["fridge", "table"] * 2)

    def drawn(stream):
        detail = watched.page.view(stream=stream)["detail"]
        return detail["layout"]["lanes"][0]["title"], detail["state"], detail["count"]

    assert (drawn("fridge"), drawn("table")[::2]) == (("power", "on", 2), ("Observations", 2))
    changed = Configuration.of({"fridge": reading("watts"), "default": load("casino")})
    watched.show(watched.engine.reconfigure(changed))
    watched.page.configured(changed)
    watched.feed([0], "fridge")
    assert drawn("fridge") == ("watts", "off", 1)
    assert assert_matches_records(watched, "table") == 2
