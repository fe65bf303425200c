"""Evidence across epochs, rules on a stay, stretches, requests about alerts, and kept fields."""

import itertools
import json
import random

import numpy as np
import pytest

from streamhmm import HMM, AlertRule, Categorical, ModelError, load
from streamhmm.engine import Batch, Configuration, Engine, Fields, Fleet, Options
from streamhmm.engine.counts import dropped
from streamhmm.engine.events import Change, Flush, Message, Tick
from streamhmm.engine.playback import play
from streamhmm.engine.requests import BadRequest, Request
from streamhmm.model.alert_rule import StayRule
from streamhmm.recording.format import Opening, encode_events
from tests.support.cli import run
from tests.support.engine import (
    Shelf,
    counted,
    decode,
    deliver,
    disturbed,
    parse,
    payload,
    pick,
    send,
)

CASINO = load("casino")
NOON = 1_772_366_400
#: Each symbol gives its state away.
DOOR = HMM([0.5, 0.5], np.full((2, 2), 0.5), Categorical(np.eye(2), "so"), states=["shut", "open"])


def ruled(*limits, **timing):
    return DOOR.replace(
        alert=AlertRule(None, rules=[StayRule("open", each) for each in limits]), **timing
    )


def sixes(start, stop):
    return [{"obs": 6, "seq": seq, "time": f"roll {seq}"} for seq in range(start, stop)]


@pytest.mark.parametrize("how", ["flush", "gap", "restart", "run"])
def test_evidence_and_an_open_alert_outlast_an_epoch(how):
    shelf, records = Shelf(), []
    engine = Engine(CASINO, archive=shelf)
    for shift in range(8):
        sent = sixes(4 * shift, 4 * shift + 4)
        for index, each in enumerate(sent):
            each |= {
                "gap": {"seq": 5000 * shift + index},
                "restart": {"seq": index},
                "run": {"run": shift},
            }.get(how, {})
        records += send(engine, *sent) + (parse(engine.flush("default")) if how == "flush" else [])
        shelf.evict(engine)
    (alert,) = engine.streams.open_alerts("default")
    assert alert in records
    assert alert["since"] < 0 < alert["epoch"]
    assert alert["since_time"] == f"roll {4 * alert['epoch'] + alert['since']}"
    assert pick(records, "alert_end", "t") == []
    assert pick(parse(engine.flush()), "alert_end", "id", "until_time") == [
        (alert["id"], "roll 31")
    ]
    assert pick(send(engine, 6, 6, 6, 6), "alert", "t") == []


@pytest.mark.parametrize("flushed", [False, True])
@pytest.mark.parametrize("how", ["reset", "forget", "change"])
def test_what_drops_the_evidence_ends_the_alert(how, flushed):
    engine = Engine(CASINO)
    (opened,) = pick(send(engine, *sixes(0, 30)), "alert", "id")
    list(engine.flush("default") if flushed else ())
    outputs = (
        engine.reconfigure(CASINO, Options(lag=3))
        if how == "change"
        else getattr(engine, how)("default")
    )
    records = parse(outputs)
    assert pick(records, "alert_end", "id") == [opened]
    assert "6" in pick(records, "alert_end", "summary")[0]
    assert engine.streams.open_alerts("default") == []
    (after,) = send(engine, 6)[:1]
    assert (after["t"] == 30) == (how == "reset" and not flushed)


def test_stored_options_that_do_not_know_of_it_end_the_evidence_with_the_epoch():
    fleet = Fleet(Configuration.read(Change(0, CASINO.to_bytes(), {"lag": 2})))
    events = [*(Message(0, None, b"6") for _ in range(30)), Flush(0, "default")]
    assert len(pick(parse(play(fleet, events)), "alert_end", "t")) == 1


@pytest.mark.parametrize("size", [1, 13, 5000])
def test_an_alert_s_end_says_when_the_departure_stopped(size):
    rng = random.Random(5)
    rolls = [6] * 40 + [rng.randint(1, 6) for _ in range(400)]
    shelf, records = Shelf(), []
    engine = Engine(CASINO, archive=shelf)
    for start in range(0, 440, size):
        part = rolls[start : start + size]
        records += parse(engine.feed(Batch(part, times=list(range(start, start + len(part))))))
        shelf.evict(engine)
    ((t, until, time),) = pick(records, "alert_end", "t", "until", "until_time")
    assert 39 <= until == time < t


def test_each_rule_alerts_once_when_a_stay_passes_its_limit():
    records = decode(ruled(2, 4), list("soosooooosooo"), lag=0)
    assert pick(records, "alert", "id", "since", "reason") == [
        ("default:0:6:rule-1", 4, "open for longer than 2 steps"),
        ("default:0:8:rule-2", 4, "open for longer than 4 steps"),
        ("default:0:12:rule-1", 10, "open for longer than 2 steps"),
    ]
    assert pick(records, "alert_end", "id", "t", "until", "reason", "summary") == [
        ("default:0:6:rule-1", 9, 8, "the state is now shut", "open for 5 steps"),
        ("default:0:8:rule-2", 9, 8, "the state is now shut", "open for 5 steps"),
        ("default:0:12:rule-1", 12, 12, "the sequence stopped", "open for 3 steps"),
    ]
    assert pick(decode(ruled(2), list("oooo"), alerts=False), "alert", "t") == []


def test_a_rule_fires_by_the_clock_while_a_device_is_quiet():
    engine = Engine(ruled("45s", every="10s"), Options(lag=0))
    deliver(engine, NOON + 1, "o")
    assert pick(parse(engine.tick(NOON + 49)), "alert", "t") == []
    assert pick(parse(engine.tick(NOON + 51)), "alert", "kind", "state", "since_time", "time") == [
        ("rule", "open", "2026-03-01T12:00:10Z", "2026-03-01T12:00:50Z")
    ]


def test_without_every_a_rule_goes_by_own_times_or_arrivals_and_says_when_it_has_neither():
    model = ruled("1m")
    sent = [{"obs": "o", "time": NOON + second} for second in (0, 60, 61)]
    assert pick(decode(model, sent), "alert", "t", "since_time") == [(2, NOON)]
    engine = Engine(model, Options(lag=0))
    records = deliver(engine, NOON, "o") + deliver(engine, NOON + 61, "o")
    assert pick(records, "alert", "t", "since_time") == [(1, "2026-03-01T12:00:00Z")]
    assert list(dropped(counted(engine.feed(Batch(["o"])))).values()) == [1]


@pytest.mark.parametrize("offline", [False, True])
def test_stretches_are_the_runs_of_equal_decisions_and_only_come_when_asked_for(offline):
    rolls = CASINO.sample(9000, seed=2)[0].tolist()
    sent = [{"obs": roll, "time": t} for t, roll in enumerate(rolls)]
    records = decode(CASINO, sent, only=("decision", "stretch"), offline=offline)
    runs = [
        list(run)
        for _, run in itertools.groupby(
            pick(records, "decision", "state", "t"), lambda each: each[0]
        )
    ]
    assert pick(records, "stretch", "state", "first", "last", "first_time", "last_time") == [
        (run[0][0], *[run[0][1], run[-1][1]] * 2) for run in runs
    ]
    assert pick(decode(CASINO, sent[:500]), "stretch", "t") == []


@pytest.mark.parametrize("seed", range(8))
def test_rules_stretches_and_kept_fields_do_not_depend_on_batching_or_saving(seed):
    rng = random.Random(seed)
    rules = [StayRule("loaded", 6), StayRule("loaded", "40s"), StayRule("fair", "1m")]
    model = CASINO.replace(alert=AlertRule("fair", 100, rules), every=[None, 10][seed % 2], hold=60)
    types = ("posterior", "decision", "stretch", "alert", "error")
    options = Options(lag=3, reorder=1, only=types, fields=Fields(keep=("dealer",)))
    events, now, seqs = [], float(NOON), dict.fromkeys("xy", 0)
    for _ in range(500):
        now += rng.choice([0.1, 2, 9] * 20 + [90])
        name = rng.choice("xy")
        seqs[name] = max(seqs[name] + rng.choice([1] * 50 + [3, -999]), 0)
        fields = {"obs": rng.choice([1, 2, 3, 4, 5, 6, 6, 6, 6, 9]), "seq": seqs[name]}
        fields |= {"dealer": rng.choice(["Ann", "Bo" * 9, None, 7])} | (
            {"time": now} if name == "x" else {}
        )
        events += [Message(now, name, payload(fields)), *[Tick(now)] * (rng.random() < 0.5)]
    (plain, saved), (again, saved_again) = (
        disturbed(model, options, events, each) for each in (None, rng)
    )
    records = parse(plain)
    assert parse(again) == records
    assert saved_again == saved
    opened = pick(records, "alert", "id")
    assert {"rule", "departure"} <= set(pick(records, "alert", "kind"))
    assert len(set(opened)) == len(opened)
    assert {
        each
        for each in set(opened) ^ set(pick(records, "alert_end", "id"))
        if "silence" not in each
    } == set()


def test_records_repeat_the_fields_that_are_kept():
    sent = [
        {"obs": 6, "dealer": "Ann", "pit": {"boss": 'B"o'}},
        {"obs": 6, "time": 5, "dealer": 7},
        6,
    ]
    sent += [{"obs": 9, "dealer": "Cy"}, {"obs": 6, "dealer": "x" * 300}]
    records = decode(CASINO, sent, fields=Fields(keep=("dealer", "pit.boss")))
    for kind in "posterior", "decision":
        assert pick(records, kind, "time", "dealer", "pit.boss") == [
            (None, "Ann", 'B"o'),
            (5, 7, None),
            (None,) * 3,
        ]
    assert pick(records, "error", "dealer") == ["Cy", None]
    with pytest.raises(ModelError, match="'state' cannot be kept"):
        Fields(keep=("state",))


def test_a_step_repeats_the_kept_fields_of_its_latest_reading():
    sent = [{"obs": "o", "time": 1, "who": "Ann"}, {"obs": "s", "time": 25, "who": "Bo"}]
    records = decode(DOOR.replace(every=10), sent, fields=Fields(keep=("who",)))
    assert pick(records, "decision", "who") == ["Ann", "Ann", "Bo"]


def test_a_list_of_two_faces_is_one_throw_where_the_symbols_are_throws():
    craps = load("craps")
    records = decode(
        craps, [[3, 4], "2-5", {"obs": [6, 6]}, [[1, 2], [2, 1]], ["1-1", "5-5"], [7, 1]]
    )
    assert pick(records, "posterior", "obs") == ["3-4", "2-5", "6-6", "1-2", "2-1", "1-1", "5-5"]
    assert pick(records, "error", "input") == ["[7,1]"]
    assert craps.score(np.array([[3, 4], [6, 6]])) == craps.score(["3-4", "6-6"])
    assert pick(decode(CASINO, [[3, 4]]), "posterior", "obs") == [3, 4]


def test_an_acknowledgement_stays_with_its_alert_and_status_shows_it():
    shelf = Shelf()
    engine = Engine(CASINO, Options(lag=2), shelf)
    (alert,) = pick(deliver(engine, NOON, *[6] * 30, stream="pit:7"), "alert", "id")
    event = Request.parse(payload({"id": alert, "note": "seen"})).event("acknowledge", NOON + 5)
    (records,) = engine.acknowledge(event.stream, event.id, event.note, event.at)
    seen = {"note": "seen", "time": "2026-03-01T12:00:05Z"}
    assert records.events == [{"type": "acknowledgement", "stream": "pit:7", "id": alert, **seen}]
    assert records.dicts() == []
    shelf.evict(engine)
    status = engine.status("pit:7")
    assert [each["acknowledged"] for each in status.pop("alerts")] == [seen]
    assert status.pop("posterior")["loaded"] == pytest.approx(CASINO.filter([6] * 30)[-1, 1])
    assert status == {
        "stream": "pit:7",
        "epoch": 0,
        "observations": 30,
        "state": "loaded",
        "last_seen": "2026-03-01T12:00:00Z",
    }
    assert (engine.streams.dirty(), engine.status("nobody")) == ([], None)
    with pytest.raises(BadRequest, match="alert's id"):
        Request.parse(b'{"id": 7}').event("acknowledge", 0)


def test_a_capture_and_a_recording_replay_the_requests(tmp_path):
    rolls = ["streamhmm/in/7 6"] * 30
    (alert,) = pick(send(Engine(CASINO), *[6] * 30, stream="7"), "alert", "id")
    asked = [
        ("acknowledge", {"id": alert}),
        ("status", {"stream": "7"}),
        ("reset", {"stream": "7"}),
    ]
    (tmp_path / "capture").write_text(
        "\n".join(
            [*rolls, *(f"streamhmm/request/{verb} {json.dumps(body)}" for verb, body in asked), ""]
        )
    )
    events = [Message(0, "7", b"6")] * 30 + [
        event for verb, body in asked if (event := Request.parse(payload(body)).event(verb, 0))
    ]
    opening = Opening(2, "test", 0, 0, *Configuration.of(CASINO, Options()).saved())
    (tmp_path / "recording").write_bytes(encode_events([opening]) + encode_events(events, 1))
    for name in "capture", "recording":
        records = run(
            "replay", "casino", tmp_path / name, "--only", "alert,acknowledgement"
        ).records()
        assert [(each["type"], each["id"]) for each in records] == [
            (kind, alert) for kind in ("alert", "acknowledgement", "alert_end")
        ]
        assert records[-1]["reason"] == "the evidence was reset"


def test_an_alerts_end_has_the_greatest_evidence_of_its_episode():
    def die(budget):
        faces = Categorical([[1 / 6] * 6], range(1, 7))
        return HMM([1], [[1]], faces, states=["fair"], alert=AlertRule("fair", budget))

    (late,) = [r for r in send(Engine(die(1e12)), *[6] * 30) if r["type"] == "alert"]
    shelf, honest = Shelf(), np.random.default_rng(0).integers(1, 7, 2000).tolist()
    engine = Engine(die(1e4), archive=shelf)
    records = send(engine, *[6] * (late["t"] + 1), 1, 2)
    shelf.evict(engine)
    records += send(engine, *honest)
    opening, ending = [r for r in records if r["type"] in ("alert", "alert_end")][:2]
    assert ending["evidence"] == opening["evidence"] < 1e5
    assert ending["peak_evidence"] == pytest.approx(late["evidence"], rel=1e-12)


def test_three_casino_streams_with_open_alerts_fit_in_a_page_of_the_store():
    engine = Engine(CASINO)
    assert "alert" in [each["type"] for each in send(engine, *[1, 2, 3, 4, 5, 6] * 6, 6)]
    assert len(engine.streams.export("default")) < 1330


def test_a_rule_goes_by_arrivals_whatever_the_format_of_times():
    engine = Engine(ruled("1m"), Options(lag=0, time_format="%d.%m.%Y %H:%M"))
    records = [each for second in (0, 50, 70) for each in deliver(engine, NOON + second, "o")]
    assert pick(records, "alert", "t") == [2]
