"""The clock, silence, times that do not fit, limits on the delay, and joined features."""

import math
import random
from bisect import bisect_left
from itertools import accumulate

import pytest

from streamhmm import (
    HMM,
    Categorical,
    Decoder,
    Gaussian,
    ModelError,
    Poisson,
    SnapshotError,
    fit,
    load,
)
from streamhmm.base.times import iso_text
from streamhmm.emissions.composite import Composite
from streamhmm.engine import Batch, Configuration, Engine, Fields, Fleet, Options
from streamhmm.engine.counts import dropped
from streamhmm.engine.events import Message, Tick
from streamhmm.engine.playback import play
from tests.support.engine import (
    Shelf,
    counted,
    decode,
    deliver,
    disturbed,
    model_m,
    parse,
    payload,
    pick,
    send,
)

NOON = 1_772_366_400  # 2026-03-01T12:00:00Z
STICKY = [[0.9, 0.1], [0.1, 0.9]]
PLUG = HMM([0.5, 0.5], STICKY, Gaussian([0, 80], [25, 25], features=["power"]))
ROOM = HMM(
    [0.5, 0.5], STICKY, Gaussian([[0, 0], [5, 5]], [[9, 9], [9, 9]], features=["co2", "light"])
)
STEPPED = PLUG.replace(every="10s", hold="1m")


def timed(*pairs):
    return [{"time": NOON + second, "obs": value} for second, value in pairs]


def steps(records):
    return [
        (epoch, time[11:19], obs)
        for epoch, time, obs in pick(records, "posterior", "epoch", "time", "obs")
    ]


def until(engine, end):
    """Ticks as a daemon does, and gives each record with the time at which it came."""
    records = []
    while (at := engine.next_deadline()) is not None and at <= end:
        records += [each | {"came": at} for each in parse(engine.tick(at))]
    return records


@pytest.mark.parametrize("wrong", [None, 0, 5 * 3600, -9 * 3600])
def test_steps_go_on_by_the_clock_while_a_device_is_quiet(wrong):
    engine = Engine(STEPPED, Options(lag=2))
    reading = 80 if wrong is None else {"obs": 80, "time": NOON + 3 + wrong}
    assert deliver(engine, NOON + 3, reading) == []
    records = until(engine, NOON + 45)
    assert pick(records, "posterior", "obs") == [80] * 4
    assert pick(records, "decision", "came")[0] - NOON == (30.25 if wrong is None else 31.25)


def test_a_silence_commits_alerts_costs_nothing_and_ends_with_the_next_reading():
    shelf = Shelf()
    engine = Engine(STEPPED, archive=shelf)
    deliver(engine, NOON + 3, 80)
    shelf.evict(engine)
    records = until(engine, NOON + 10**6)
    assert pick(records, "decision", "t") == list(range(6))
    assert records[-1] == {
        "type": "alert",
        "stream": "default",
        "epoch": 0,
        "t": 6,
        "time": "2026-03-01T12:01:10Z",
        "kind": "silence",
        "since": 6,
        "evidence": 0.0,
        "reason": "no reading for over 1m",
        "since_time": "2026-03-01T12:00:03Z",
        "id": "default:0:6:silence",
        "came": NOON + 70.25,
    }
    assert engine.next_deadline() is None
    assert parse(engine.flush()) == []
    shelf.evict(engine)
    assert pick(engine.streams.open_alerts("default"), "alert", "kind") == ["silence"]
    assert pick(deliver(engine, NOON + 3600, 0), "alert_end", "id", "time") == [
        ("default:0:6:silence", "2026-03-01T13:00:00Z")
    ]
    assert steps(until(engine, NOON + 3601)) == [(1, "13:00:00", 0)]


@pytest.mark.parametrize("how", ["forget", "change"])
def test_a_silence_outlasts_a_change_of_model_but_not_a_forget(how):
    engine = Engine(STEPPED)
    deliver(engine, NOON, 80)
    until(engine, NOON + 100)
    if how == "change":
        assert parse(engine.reconfigure(ROOM, Options())) == []
    records = send(engine, [1, 2]) if how == "change" else parse(engine.forget("default"))
    assert pick(records, "alert_end", "kind") == ["silence"]
    assert engine.streams.open_alerts("default") == []


@pytest.mark.parametrize("fleet", [False, True])
@pytest.mark.parametrize("evicted", [False, True])
@pytest.mark.parametrize(
    ("before", "after", "lapse"),
    [
        (STEPPED, None, 70),
        (PLUG.replace(hold="1m"), None, 63),
        (STEPPED, STEPPED.replace(hold="20s"), 30),
        (STEPPED, PLUG.replace(hold="5m"), 303),
        (PLUG.replace(every="10s"), STEPPED, 70),
        (STEPPED, PLUG, None),
    ],
)
def test_a_silence_is_found_after_a_flush_or_a_change_of_model(
    before, after, lapse, evicted, fleet
):
    def served(model):
        return Configuration.of({"plug": model, "room": ROOM} if fleet else model, Options())

    shelf, ahead = Shelf(), 3600
    engine = Fleet(served(before), shelf)
    parse(play(engine, [Message(NOON + 3 - ahead, "plug", payload(timed((3, 80))[0]))]))
    parse(engine.flush("plug", final=after is not None))
    if evicted:
        shelf.evict(engine)
    if after:
        parse(engine.reconfigure(served(after)))
    if evicted:
        shelf.evict(engine)
    records = until(engine, NOON + 10**6)
    assert pick(records, "alert", "kind", "epoch", "t", "since_time", "time") == (
        [("silence", 1, 0, iso_text(NOON + 3), iso_text(NOON + lapse))] if lapse else []
    )
    assert all(0 < each["came"] + ahead - NOON - lapse <= 1.25 for each in records)
    assert engine.next_deadline() is None
    woken = parse(play(engine, [Message(NOON + 999, "plug", b"80")]))
    assert pick(woken, "alert_end", "id") == pick(records, "alert", "id")


def test_a_reading_after_a_flush_puts_the_silence_off():
    engine = Engine(STEPPED)
    deliver(engine, NOON + 3, 80)
    parse(engine.flush("default"))
    assert until(engine, NOON + 55) + deliver(engine, NOON + 55, 80) == []
    assert pick(until(engine, NOON + 999), "alert", "time") == [iso_text(NOON + 120)]


def test_without_every_hold_only_marks_silence():
    model = PLUG.replace(hold="1m")
    records = decode(model, timed((0, 0), (60, 0), (121, 80)))
    assert pick(records, "posterior", "epoch", "time") == [
        (0, NOON),
        (0, NOON + 60),
        (1, NOON + 121),
    ]
    assert pick(records, "alert", "time", "since_time") == [
        ("2026-03-01T12:02:00Z", "2026-03-01T12:01:00Z")
    ]
    engine = Engine(model)
    deliver(engine, NOON, 0)
    assert [(each["type"], each["came"]) for each in until(engine, NOON + 999)] == [
        ("decision", NOON + 60.25),
        ("alert", NOON + 60.25),
    ]


def test_a_backlog_is_decoded_by_its_own_times_and_the_clock_waits_for_redelivery():
    engine = Engine(STEPPED)
    deliver(engine, NOON, *timed((0, 0)))
    engine.resume(NOON + 50, patience=40)
    assert until(engine, NOON + 89) == parse(engine.tick(NOON + 89)) == []
    records = deliver(engine, NOON + 80, *timed((15, 80), (35, 0))) + until(engine, NOON + 90)
    assert [obs for *_, obs in steps(records)] == [0, 0, 80, 80, 0, 0, 0, 0, 0]
    assert pick(records, "error", "reason") == []


def test_the_clock_does_not_overtake_a_reading_that_waits_for_a_number():
    engine = Engine(STEPPED, Options(reorder=5))
    deliver(engine, NOON + 1, {"seq": 0, "obs": 0, "time": NOON + 1})
    deliver(engine, NOON + 9, {"seq": 2, "obs": 80, "time": NOON + 9})
    records = until(engine, NOON + 15)
    assert pick(records, "gap", "seq", "missed") == [(1, 1)]
    assert steps(records) == [(0, "12:00:10", 80)]


def test_a_late_reading_is_reported_and_stands_from_the_next_step():
    engine = Engine(STEPPED)
    deliver(engine, NOON + 1, *timed((1, 0)))
    until(engine, NOON + 25)
    (error,) = deliver(engine, NOON + 25, *timed((18, 80)))
    assert "came late" in error["reason"]
    assert steps(until(engine, NOON + 39)) == [(0, "12:00:30", 80)]


@pytest.mark.parametrize(
    ("time", "reason"),
    [
        (NOON - 15, "runs backwards"),
        (NOON - 3600, "runs backwards"),
        (0, "runs backwards"),
        ("2999-01-01T00:00:00Z", "not between 1700 and 2200"),
        ("2099-01-01T00:00:00Z", "over a year after"),
        ("noon", "is not a time"),
        ("03/04/2026 12:00", "cannot be told apart"),
        (None, "has no time"),
    ],
)
@pytest.mark.parametrize("hold", [None, "1m"])
def test_one_bad_time_is_reported_and_changes_nothing(time, reason, hold):
    model, clean = PLUG.replace(every="10s", hold=hold), timed((1, 0), (22, 80), (41, 0))
    records = decode(model, [*clean[:2], {"time": time, "obs": 5}, clean[2]])
    (found,) = pick(records, "error", "reason")
    assert reason in found
    assert [each for each in records if each["type"] != "error"] == decode(model, clean)


def test_a_clock_that_is_set_back_costs_two_readings_and_an_epoch():
    records = decode(STEPPED, timed((3600, 0), (1, 1), (2, 2), (3, 3), (15, 4)))
    assert len(pick(records, "error", "n")) == 2
    assert steps(records) == [(0, "13:00:00", 0), (1, "12:00:10", 3), (1, "12:00:20", 4)]


@pytest.mark.parametrize(("first", "hold"), [(5, None), (5, "7d"), (NOON - 2 * 10**6, None)])
def test_a_leap_in_time_is_a_gap_and_costs_no_steps(first, hold):
    records = decode(
        PLUG.replace(every="10s", hold=hold), [{"time": first, "obs": 0}, *timed((0, 80))]
    )
    assert pick(records, "posterior", "epoch", "obs") == [(0, 0), (1, 80)]
    assert pick(records, "gap", "missed") == [NOON // 10 - math.ceil(first / 10) - 1]


def test_the_hour_that_comes_twice_is_two_hours():
    clock = ["01:50", "02:10", "02:50", "02:10", "02:50", "03:10"]
    sent = [{"time": f"2026-10-25 {time}", "obs": index} for index, time in enumerate(clock)]
    records = decode(PLUG.replace(every="20m"), sent, timezone="Europe/Berlin")
    assert pick(records, "posterior", "obs") == [0, 1, 1, 2, 3, 3, 4, 5]


def test_symbols_are_held_and_events_are_counted():
    sent = timed((1, "a"), (25, "b"), (26, "b"))
    assert pick(decode(model_m().replace(every=10), sent), "posterior", "obs") == ["a", "a", "b"]
    counter = HMM([0.5, 0.5], STICKY, Poisson([0.1, 3])).replace(every=10, combine="count")
    assert pick(decode(counter, sent), "posterior", "obs") == [1, 0, 2]


def test_a_symbol_beside_numbers_is_never_averaged():
    door = Categorical([[0.5, 0.5], [0.5, 0.5]], [0, 1])
    model = HMM([0.5, 0.5], STICKY, Composite({"power": Gaussian([0, 80], [25, 25]), "door": door}))
    records = decode(model.replace(every=10, combine="mean"), timed((1, [10, 0]), (2, [20, 1])))
    assert pick(records, "posterior", "obs") == [[15, 1]]


def test_a_stream_in_mid_step_is_refused_by_another_model():
    engine = Engine(STEPPED)
    send(engine, *timed((1, 0)))
    with pytest.raises(SnapshotError, match="another model"):
        Engine(PLUG).streams.restore("x", engine.streams.export("default"))


def test_with_every_max_delay_is_a_shorter_lag():
    sent = timed((1, 0), (50, 80), (95, 0))
    assert decode(STEPPED, sent, max_delay=35) == decode(STEPPED, sent, lag=3)
    with pytest.raises(ModelError, match="max_delay"):
        Options(offline=True, max_delay=5)


def test_max_delay_commits_by_the_clock_and_the_sequence_goes_on():
    engine = Engine(model_m(), Options(max_delay=30))
    deliver(engine, NOON, "a", "a")
    deliver(engine, NOON + 20, "b")
    came = pick(until(engine, NOON + 999), "decision", "t", "came")
    assert came == [(0, NOON + 30.25), (1, NOON + 30.25), (2, NOON + 50.25)]
    assert pick(deliver(engine, NOON + 1000, "b"), "posterior", "epoch", "t") == [(0, 3)]


def test_max_delay_follows_a_file_s_own_times():
    records = decode(model_m(), timed((0, "a"), (20, "a"), (40, "b"), (45, "b")), max_delay=30)
    assert [(each["type"][0], each["t"]) for each in records[:5]] == [
        *[("p", 0), ("p", 1), ("d", 0), ("p", 2), ("p", 3)]
    ]


@pytest.mark.parametrize("options", [{}, {"early": True, "confidence": True}, {"legal_path": True}])
@pytest.mark.parametrize("order", [0, 1])
def test_max_delay_commits_as_a_decoder_would_among_streams_and_errors(order, options):
    rng, sent = random.Random(0), []
    model = fit(
        [rng.gauss(t // 9 % 2, 1) for t in range(200)],
        n_states=2,
        emission="gaussian",
        order=order,
        restarts=1,
    ).model
    for second in accumulate(rng.choices([1, 5, 40], [9, 5, 1], k=400)):
        obs = "?" if rng.random() < 0.05 else rng.gauss(0.5, 1)
        sent.append({"stream": rng.choice("ab"), "time": NOON + second, "obs": obs})
    decoders, times, expected = (
        {name: Decoder(model, lag=6, **options) for name in "ab"},
        {"a": [], "b": []},
        [],
    )
    for name, time, obs in (each.values() for each in sent if each["obs"] != "?"):
        overdue = decoders[name].commit(bisect_left(times[name], time - 30) - 1)
        update = decoders[name].update(obs)
        times[name].append(time)
        expected += [(name, each.t, each.state) for each in overdue]
        expected += [
            (name, update.t, None),
            *((name, each.t, each.state) for each in update.decisions),
        ]
    records = send(Engine(model, Options(lag=6, max_delay=30, **options)), *sent)
    found = [(r["stream"], r["t"], r.get("state")) for r in records if r["type"] != "error"]
    assert found == expected
    assert len(records) - len(found) == sum(each["obs"] == "?" for each in sent)


def test_without_every_each_reading_sees_the_other_features_latest():
    engine = Engine(ROOM)
    sent = [("co2", 1), ("battery", 99), ("light", 2), ("co2", "?"), ("light", 3), ("co2", 4)]
    arrived = [Message(0, "office", payload(value), feature) for feature, value in sent]
    outputs = list(engine.feed(engine.parser.messages(arrived)))
    assert pick(parse(outputs), "posterior", "obs") == [[1, None], [1, 2], [1, 3], [4, 3]]
    assert pick(parse(outputs), "error", "input") == ["?"]
    assert counted(outputs)["other_features"] == 1
    assert "battery is not one of the model's features (co2, light)" in engine.passed_over


def test_messages_without_the_model_s_fields_are_counted_and_open_no_stream():
    engine = Engine(PLUG, Options(pass_over=True, fields=Fields(("power",))))
    sent = [{"seq": 0, "power": 1}, {"seq": 1, "battery": 9}, {"seq": 2, "power": 2}]
    outputs = list(engine.feed_payloads(list(map(payload, sent))))
    outputs += engine.feed_payloads([b"online", b'{"state": "online"}'], ["bridge"] * 2)
    assert [(each["type"], each["t"]) for each in parse(outputs)] == [
        ("posterior", 0),
        ("posterior", 1),
    ]
    assert list(dropped(counted(outputs)).values()) == [3]
    assert list(engine.streams) == ["default"]


def test_a_reading_outside_the_range_is_named_on_its_posterior():
    records = decode(ROOM.replace(range={"light": (0, 10)}), [[1, 2], "?", [1, 65535], None])
    assert pick(records, "posterior", "wild") == [None, ["light"], None]


def test_idle_streams_expire_wherever_they_are_and_make_room():
    shelf = Shelf()
    engine = Engine(model_m(), Options(max_streams=2), shelf)
    send(engine, "a", stream="old")
    deliver(engine, 100, "a", stream="x")
    shelf.evict(engine)
    assert counted(engine.feed_payloads([b"a"], ["y"]))["no_room"] == 1
    list(engine.reconfigure(model_m(), Options(max_streams=2, expire=60), at=130))
    shelf.evict(engine)
    for at, name in (160, "x"), (190, "old"):
        assert engine.next_deadline() == at
        outputs = list(engine.tick(at))
        assert pick(parse(outputs), "decision", "stream") == [name]
        assert name in [each for records in outputs for each in records.expired]
    assert (engine.streams.count, engine.next_deadline()) == (0, None)


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_an_alert_says_when_it_began_and_its_end_repeats_that(size):
    rng = random.Random(3)
    rolls = [rng.randint(1, 6) for _ in range(300)] + [
        rng.choice([1, 2, 3, 4, 5, 6, 6, 6]) for _ in range(600)
    ]
    shelf, records = Shelf(), []
    engine = Engine(load("casino"), Options(lag=2), shelf)
    for start in range(0, len(rolls), size):
        part = rolls[start : start + size]
        records += parse(
            engine.feed(Batch(part, times=[f"roll {start + t}" for t in range(len(part))]))
        )
        shelf.evict(engine)
    records += parse(engine.flush())
    opened = pick(records, "alert", "id", "kind", "since", "since_time")
    assert opened == pick(records, "alert_end", "id", "kind", "since", "since_time")
    assert opened[0][:2] == (f"default:0:{pick(records, 'alert', 't')[0]}:departure", "departure")
    assert all(time == f"roll {since}" for *_, since, time in opened)


@pytest.mark.parametrize("seed", range(12))
def test_unruly_devices_give_the_same_bytes_however_batched_or_saved(seed):
    rng = random.Random(seed)
    model = ROOM.replace(every=[None, 10][seed % 2], hold=rng.choice([None, 40]))
    options = Options(
        lag=5, reorder=1, max_delay=rng.choice([None, 25]), expire=200, pass_over=True
    )
    events, now, seqs = [], float(NOON), dict.fromkeys("wxyz", 0)
    for _ in range(400):
        now += rng.choice([0.1, 2, 9] * 5 + [90])
        name, feature = rng.choice("wxyz"), rng.choice([None, "co2", "light", "battery"])
        fields = {"obs": rng.choice([1, 2, 6, None, "?"]) if feature else [1, rng.randrange(7)]}
        if name in "wx":
            fields["time"] = now + rng.choice([0] * 30 + [-20, -500, 300, -NOON, 10**9])
        if name in "xy":
            seqs[name] = fields["seq"] = max(seqs[name] + rng.choice([1] * 30 + [3, -1, -99]), 0)
        listed = [fields] * (rng.random() < 0.1)
        events.append(Message(now, name, payload(listed or fields), feature))
        events += [Tick(now + 0.05)] * (rng.random() < 0.5)
    (plain, saved), (again, saved_again) = (
        disturbed(model, options, events, each) for each in (None, rng)
    )
    assert [m for each in again for m in each.messages()] == [
        m for each in plain for m in each.messages()
    ]
    assert saved_again == saved
    records = parse(plain)
    keys = "stream", "epoch", "t", "type", "n", "seq"
    assert len({tuple(map(each.get, keys)) for each in records}) == len(records)
    position = "stream", "epoch", "t"
    assert sorted(pick(records, "posterior", *position)) == sorted(
        pick(records, "decision", *position)
    )
