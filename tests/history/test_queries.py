"""A history's answers, against the records that it was filled from."""

import csv
import io
import json
import sqlite3
from itertools import groupby

import numpy as np
import pytest

from streamhmm import HMM, AlertRule, Gaussian, load
from streamhmm.base.times import iso_text
from streamhmm.engine import Fields
from streamhmm.engine.events import Acknowledge, Flush, Forget, Message, Reset, Tick
from streamhmm.history.database import HistoryError
from streamhmm.history.queries import History, QueryError
from streamhmm.history.spreadsheet import csv_pieces
from streamhmm.model.alert_rule import StayRule
from tests.support.daemon import rolls
from tests.support.history import every, everything, fill, fleet_of

START = 1_800_000_000


def arriving(pairs):
    return [Message(START + n, stream, payload) for n, (stream, payload) in enumerate(pairs)]


def cut(events, size):
    return [events[start : start + size] for start in range(0, len(events), size)]


def sensor():
    emission = Gaussian([[1000, 0], [1020, 9]], [[99, 1e9], [99, 1e9]], features=["hPa", "count"])
    return HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission, states=["low", "high"])


@pytest.fixture(scope="module")
def casino(tmp_path_factory):
    """The history, its events, its records, and the time of each (stream, epoch, t)."""
    events = arriving(rolls(24_000, streams=3))
    events.insert(20_000, Flush(START + 19_999, "table-1"))
    path = tmp_path_factory.mktemp("history") / "history.sqlite"
    records = fill(path, fleet_of(), cut(events, 1500))
    posteriors = [record for record in records if record["type"] == "posterior"]
    times = {key(record): iso_text(START + n) for n, record in enumerate(posteriors)}
    with History(path) as history:
        yield history, events, records, times


def key(record, t="t"):
    return record["stream"], record["epoch"], record[t]


def of_type(records, kind):
    return sorted((record for record in records if record["type"] == kind), key=key)


def test_observations_are_the_records(casino):
    history, _, records, times = casino
    decided = {key(record): record["state"] for record in of_type(records, "decision")}
    found = [
        item for n in range(3) for item in every(history.observations, 777, stream=f"table-{n}")
    ]
    posteriors = of_type(records, "posterior")
    assert [(key(i), i["obs"]["obs"], i["time"], i["decision"]) for i in found] == [
        (key(r), r["obs"], times[key(r)], decided.get(key(r))) for r in posteriors
    ]
    loaded = [[each["posterior"]["loaded"] for each in side] for side in (found, posteriors)]
    np.testing.assert_allclose(*loaded, rtol=1e-6)


def test_stretches_are_the_runs_of_decisions(casino):
    history, _, records, times = casino
    decisions = of_type(records, "decision")
    runs = [list(run) for _, run in groupby(decisions, lambda r: (*key(r)[:2], r["state"]))]
    found = every(history.stretches, 50)
    assert [(key(s, "first"), s["last"], s["state"]) for s in found] == [
        (key(run[0]), run[-1]["t"], run[0]["state"]) for run in runs
    ]
    for end in "first", "last":
        assert [s[f"{end}_time"] for s in found] == [times[key(s, end)] for s in found]
    assert every(history.stretches, 50, newest=True) == found[::-1]

    start, end = iso_text(START + 5000), iso_text(START + 6000)
    wanted = [s for s in found if s["last_time"] >= start and s["first_time"] <= end]
    assert every(history.stretches, start=start, end=end) == wanted != []
    short = [s for s in found if s["state"] == "fair" and s["last"] - s["first"] < 19]
    assert every(history.stretches, state="fair", shorter_than=20) == short != []


def test_alerts_have_their_times_and_ends(casino):
    history, _, records, times = casino
    ends = {record["id"]: record for record in of_type(records, "alert_end")}
    found = every(history.alerts, 4)
    assert [a["id"] for a in found] == [r["id"] for r in records if r["type"] == "alert"][::-1]
    assert ends
    for alert in found:
        assert alert["time"] == times[key(alert)]
        assert alert["since"] < 0 or alert["since_time"] == times[key(alert, "since")]
        assert alert["open"] == (alert["id"] not in ends)
        if end := ends.get(alert["id"]):
            assert (alert["ended_t"], alert["ended_reason"]) == (end["t"], end["reason"])
            assert alert["ended_time"] == times.get(key(end), iso_text(START + 19_999))
    assert history.alerts(open=False)["total"] == len(ends)
    moment = found[-1]["time"]
    assert found[-1] in history.alerts(start=moment, end=moment)["items"]
    assert history.alerts(end=START - 1)["items"] == []


@pytest.mark.parametrize(("first", "last"), [(0, 7900), (1000, 5000), (77, 99)])
@pytest.mark.parametrize("points", [1, 5, 600])
def test_a_timeline_summarises_its_observations(casino, first, last, points):
    history = casino[0]
    drawn = history.timeline("table-0", first=first, last=last, points=points)
    seen = every(history.observations, stream="table-0", first=first, last=last)
    bins = [list(run) for _, run in groupby(seen, lambda item: item["t"] // drawn["width"])]
    assert len(bins) <= points
    assert drawn["t"] == [items[0]["t"] for items in bins]
    assert drawn["end_time"] == [items[-1]["time"] for items in bins]

    def means(value):
        return pytest.approx([np.mean([*map(value, items)]) for items in bins], rel=1e-5)

    assert drawn["features"][0]["shares"][5] == means(lambda item: item["obs"]["obs"] == 6)
    assert drawn["posterior"][1] == means(lambda item: item["posterior"]["loaded"])
    if last < drawn["decided"]:
        assert drawn["decisions"][1] == means(lambda item: item["decision"] == "loaded")


def test_times_choose_a_range_and_its_epoch(casino):
    history = casino[0]
    times = {"start": iso_text(START + 100), "end": iso_text(START + 9000)}
    seen = every(history.observations, stream="table-1", **times)
    drawn = history.timeline("table-1", **times)
    assert (drawn["epoch"], drawn["first"], drawn["last"]) == (0, seen[0]["t"], seen[-1]["t"])
    assert history.timeline("table-1")["epoch"] == 1
    assert history.timeline("table-1", epoch=1, **times)["t"] == []
    assert history.timeline("nobody") is None


def test_batching_changes_no_answer(casino, tmp_path):
    history, events, *_ = casino
    commits = [*cut(events[:600], 2), *cut(events[600:20_000], 9700), [events[20_000]]]
    fill(tmp_path / "other", fleet_of(), [*commits, events[20_001:]])
    with History(tmp_path / "other") as other:
        assert everything(other) == everything(history)


def test_every_kind_of_stream_is_listed(tmp_path):
    pairs = [("table-10", b"1"), ("Table-2", b"2"), ("nulls", b"null"), ("gone", b"1")]
    pairs += [("bad", b"%d" % n) for n in range(10, 40)] + [("z", b"6")] * 60
    fill(tmp_path / "h", fleet_of(), [*cut(arriving(pairs), 7), [Forget(START + 99, "gone")]])
    with History(tmp_path / "h") as history:
        streams = {item["stream"]: item for item in every(history.streams, 2)}
        assert list(streams) == ["z", "bad", "nulls", "Table-2", "table-10"]
        bad, nulls = streams["bad"], streams["nulls"]
        assert (bad["rejected"], bad["state"], bad["last_seen"]) == (30, None, iso_text(START + 33))
        assert (nulls["missing"], nulls["last_reading"]) == (1, None)
        assert len(streams["z"]["open_alerts"]) == 1
        assert [r["input"] for r in every(history.rejections, 3, stream="bad")] == [
            str(n) for n in range(39, 19, -1)
        ]
        assert history.streams(search=" TABLE ")["total"] == 2
        assert history.streams(stream="gone")["items"][0]["forgotten"]
        during = history.streams(start=START + 1, end=START + 2)["items"]
        assert [item["stream"] for item in during] == ["nulls", "Table-2"]


def test_streams_of_several_models_keep_what_was_sent(tmp_path):
    sent = {"obs": [1012.98, 65535], "time": "2026-03-01T09:00:00.25+01:00", "seq": 7}
    pairs = [("roof", json.dumps(sent).encode()), ("table", b"6"), ("roof", b"[1013.12, null]")]
    fleet = fleet_of({"default": load("casino"), "roof": sensor()})
    fill(tmp_path / "h", fleet, [arriving(pairs)])
    with History(tmp_path / "h") as history:
        assert [(i["obs"], i["time"], i["seq"]) for i in history.observations("roof")["items"]] == [
            ({"hPa": 1012.98, "count": 65535}, "2026-03-01T08:00:00.250Z", 7),
            ({"hPa": 1013.12, "count": None}, iso_text(START + 2), None),
        ]
        pressure, count = history.timeline("roof", points=1)["features"]
        assert (pressure["low"], pressure["high"]) == ([1012.98], [1013.12])
        assert count["missing"] == [0.5]
        assert history.timeline("table")["model"]["trend"] == "P(loaded)"
        text = b"".join(csv_pieces(history, "observations", stream="roof")).decode()
        assert ",7,1012.98,65535," in text


def test_a_log_has_labels_and_may_have_no_times(tmp_path):
    events = [Message(float("nan"), "a", b"6")] * 4
    fill(tmp_path / "h", fleet_of(), [events], classify=lambda block: block.t % 3 - 1)
    with History(tmp_path / "h") as history:
        found = history.observations("a")["items"]
        assert [(i["label"], i["time"]) for i in found] == [(n, None) for n in (None, 0, 1, None)]
        assert history.timeline("a", points=1)["labels"] == [[0.5], [0.5]]


def test_csv_is_whole_and_safe(casino, tmp_path):
    def read(history, kind, **filters):
        text = b"".join(csv_pieces(history, kind, **filters)).decode("utf-8-sig")
        return list(csv.DictReader(io.StringIO(text)))

    history = casino[0]
    seen = every(history.observations, stream="table-0")
    rows = read(history, "observations", stream="table-0")
    assert [(r["time"], int(r["obs"]), float(r["posterior.fair"])) for r in rows] == [
        (i["time"], i["obs"]["obs"], i["posterior"]["fair"]) for i in seen
    ]
    assert len(read(history, "alerts")) == history.alerts()["total"]
    assert read(history, "alerts", stream="nobody") == []
    fill(tmp_path / "h", fleet_of(), [arriving([("=1+1", b"6")] * 60)])
    with History(tmp_path / "h") as other:
        for kind in "alerts", "stretches", "observations":
            assert {row["stream"] for row in read(other, kind, stream="=1+1")} == {"'=1+1"}


@pytest.mark.parametrize(
    "bad", [{"limit": 0}, {"after": "zz"}, {"after": "5b5d"}, {"start": "soon"}, {"epoch": 2**70}]
)
def test_bad_arguments_are_refused(casino, bad):
    for question in casino[0].alerts, casino[0].stretches, casino[0].observations:
        with pytest.raises(QueryError):
            question(stream="table-0", **bad)


def test_a_newer_or_damaged_file_is_refused(tmp_path):
    database = sqlite3.connect(tmp_path / "newer")
    database.execute("PRAGMA user_version = 2")
    database.close()
    (tmp_path / "damaged").write_bytes(b"x" * 5000)
    for name, message in ("newer", "format 2"), ("damaged", "is damaged"):
        with pytest.raises(HistoryError, match=message):
            fill(tmp_path / name, fleet_of(), [])


def test_an_alert_outlasts_its_epoch_and_keeps_its_acknowledgement(tmp_path):
    fleet, path = fleet_of(), tmp_path / "h"
    (opening,) = of_type(fill(path, fleet, [arriving([("a", b"6")] * 60)]), "alert")
    acknowledge = Acknowledge(START + 70, "a", opening["id"], "seen")
    later = [Flush(START + 80, "a"), Message(START + 90, "a", b"6"), Reset(START + 99, "a")]
    (ending,) = of_type(fill(path, fleet, [[acknowledge], later]), "alert_end")
    with History(path) as history:
        (alert,) = history.alerts(stream="a", epoch=1)["items"]
        assert alert["acknowledged"] == {"time": iso_text(START + 70), "note": "seen"}
        assert (alert["epoch"], alert["ended_epoch"]) == (0, 1)
        assert alert["ended_time"] == iso_text(START + 99)
        assert alert["ended_reason"] == ending["reason"]
        assert history.alerts(stream="a", epoch=2)["items"] == []


def test_steps_in_time_and_a_silence_have_their_times(tmp_path):
    fleet = fleet_of(sensor().replace(every="10s", hold="1m"))
    readings = [Message(START + n, "roof", b"[1012.5, 3]") for n in (1, 12, 25)]
    records = fill(tmp_path / "h", fleet, [readings, [Tick(START + 600)]])
    (silence,) = of_type(records, "alert")
    with History(tmp_path / "h") as history:
        times = [item["time"] for item in history.observations("roof")["items"]]
        assert times == [record["time"] for record in of_type(records, "posterior")] != []
        (alert,) = history.alerts(open=True)["items"]
        assert (alert["kind"], alert["time"]) == ("silence", silence["time"])
        assert history.streams()["items"][0]["last_seen"] == iso_text(START + 25)


@pytest.mark.parametrize("kept", [{}, {"dealer": 'A,"time":1'}, {"dealer": {"time": [1]}}])
def test_a_time_is_found_beside_kept_fields_and_one_that_is_none_is_the_arrival(tmp_path, kept):
    unreadable = [None, "", "soon", 'a,"b', 1e300, -1e300, 10**30, "0001-01-01", "9999-12-31"]
    sent = [{"obs": 6, "time": time} | kept for time in [1_700_000_000, *unreadable]]
    events = [Message(1_800_000_000, "a", json.dumps(each).encode()) for each in sent]
    fill(tmp_path / "h", fleet_of(fields=Fields(keep=("dealer",))), [events[:3], events[3:]])
    with History(tmp_path / "h") as history:
        times = [each["time"] for each in everything(history)["observations"][0]]
        assert history.timeline("a")["last"] == len(sent) - 1
    assert times[:8] == [iso_text(1_700_000_000)] + [iso_text(1_800_000_000)] * 7


@pytest.mark.parametrize(
    ("timing", "seconds"), [({"every": "10s"}, [10, 20, 30]), ({"hold": "1m"}, [3, 24])]
)
def test_times_are_those_that_the_engine_read_or_made(tmp_path, timing, seconds):
    model = HMM([1], [[1]], Gaussian([0], [1])).replace(**timing)
    fleet = fleet_of(model, time_format="%d.%m.%Y %H:%M:%S", timezone="+02:00")
    sent = [b'{"obs":1,"time":"01.03.2026 14:00:%02d"}' % second for second in (3, 24)]
    events = [*(Message(START, "a", each) for each in sent), Flush(START, "a")]
    fill(tmp_path / "history", fleet, [events])
    with History(tmp_path / "history") as history:
        times = [each["time"] for each in every(history.observations, stream="a")]
    assert times == [f"2026-03-01T12:00:{second:02}Z" for second in seconds]


def test_alerts_have_the_times_of_steps_under_a_time_format(tmp_path):
    rule = AlertRule(None, rules=[StayRule("on", "15s")])
    model = HMM([1], [[1]], Gaussian([0], [1]), states=["on"], alert=rule)
    fleet = fleet_of(model.replace(every="10s", hold="1m"), time_format="%d.%m.%Y %H:%M", lag=0)
    sent = [b'{"obs":1,"time":"01.03.2026 12:%s"}' % minute for minute in (b"00", b"05")]
    fill(tmp_path / "history", fleet, [[Message(START, "a", each) for each in sent]])
    with History(tmp_path / "history") as history:
        found = {a["kind"]: (a["since_time"][11:], a["time"][11:]) for a in every(history.alerts)}
    assert found == {"rule": ("12:00:00Z", "12:00:10Z"), "silence": ("12:00:00Z", "12:01:10Z")}
