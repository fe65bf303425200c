"""Steps in time equal a plain resampling followed by ordinary decoding."""

import math
import random

import numpy as np
import pandas as pd
import pytest

from streamhmm import HMM, Gaussian
from streamhmm.engine import Batch, Engine, Options, Parser, Sequencer
from streamhmm.engine.events import Message, Tick
from tests.support.engine import disturbed, parse, payload, pick

FEATURES = ["power", "temp"]
START = 1_772_352_000
PLAIN = HMM(
    [0.5, 0.5],
    [[0.9, 0.1], [0.1, 0.9]],
    Gaussian([[0, 0], [5, 5]], [[9, 9], [9, 9]], features=FEATURES),
)


def readings(rng, name):
    """Times in quarters of a second, so that many fall on a step's end, and values in quarters."""
    time, found = START + rng.randrange(100) / 4, []
    for _ in range(150):
        time += rng.choice([0, 0.25, 1, 3, 7, 10, 25] * 4 + [64, 300])
        chosen = rng.choice([FEATURES, FEATURES[:1], FEATURES[1:]])
        found.append({"stream": name, "time": time} | {f: rng.randrange(32) / 4 for f in chosen})
    return found


def resampled(found, every, hold, combine):
    """A frame of steps for each epoch, indexed by the steps' ends."""
    frame = pd.DataFrame(found, columns=["time", *FEATURES])
    frame.index = pd.to_datetime(frame.pop("time") * 1000, unit="ms", utc=True)
    when = frame.notna().mul(pd.Series([each["time"] for each in found], frame.index), axis=0)

    def steps_of(table):
        return table.resample(
            pd.Timedelta(seconds=every), closed="right", label="right", origin="epoch"
        )

    steps, count = steps_of(frame).agg(combine), steps_of(frame).count()
    ends = pd.Series([end.timestamp() for end in steps.index], steps.index)
    age = steps_of(when.where(frame.notna())).last().ffill().rsub(ends, axis=0)
    stands = (count > 0) | (age <= (hold or math.inf))
    if combine not in ("sum", "count"):
        steps = steps.fillna(steps_of(frame).last().ffill()).where(stands)
    alive = stands.any(axis=1)
    return [epoch for _, epoch in steps[alive].groupby((~alive).cumsum()[alive])]


def case(seed):
    rng = random.Random(seed)
    combine = ["last", "mean", "max", "sum", "count"][seed % 5]
    timing = {"every": rng.choice([0.5, 10, 60]), "hold": rng.choice([None, 5, 30, 120])}
    streams = {name: readings(rng, name) for name in "xyz"}
    merged = sorted(
        (each for own in streams.values() for each in own), key=lambda each: each["time"]
    )
    return rng, timing | {"combine": combine}, streams, merged


def as_lists(frame):
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return [row if any(cell is not None for cell in row) else None for row in rows]


def without(records, *keys):
    return [{key: value for key, value in each.items() if key not in keys} for each in records]


@pytest.mark.parametrize("seed", range(20))
def test_steps_are_a_resampling_however_batched_and_across_snapshots(seed):
    rng, timing, streams, merged = case(seed)
    model, options = PLAIN.replace(**timing), Options(lag=rng.choice([0, 4]))
    events = [Message(math.nan, None, payload(each)) for each in merged]
    outputs, saved = disturbed(model, options, events)
    records = parse(outputs)
    for name, own in streams.items():
        epochs, engine, expected = resampled(own, **timing), Engine(PLAIN, options), []
        for epoch in epochs:
            times = [end.timestamp() for end in epoch.index]
            expected += parse(
                [
                    *engine.feed(Batch(as_lists(epoch), name, times)),
                    *engine.flush(ended=epoch is epochs[-1]),
                ]
            )
        found = [each for each in records if each["stream"] == name]
        assert (
            len(pick(found, "alert", "kind"))
            == len(pick(found, "alert_end", "kind"))
            == len(epochs) - 1
        )
        found = [each for each in found if "kind" not in each]
        assert without(found, "time") == without(expected, "time")
        assert [pd.Timestamp(each["time"]).timestamp() for each in found] == [
            each["time"] for each in expected
        ]

    again, saved_again = disturbed(model, options, events, rng)
    assert b"".join(each.jsonl() for each in again) == b"".join(each.jsonl() for each in outputs)
    assert saved_again == saved


@pytest.mark.parametrize("seed", range(10))
def test_the_clock_gives_the_same_steps_as_a_file_even_if_the_device_is_hours_wrong(seed):
    rng, timing, streams, merged = case(seed)
    model, options = PLAIN.replace(**timing), Options(lag=4)
    wrong = {"x": 0, "y": 5 * 3600, "z": -7 * 3600}
    events = []
    for each in merged:
        at = each["time"] + rng.random() / 2
        events += [Tick(each["time"])] * (rng.random() < 0.7)
        events.append(
            Message(at, None, payload(each | {"time": each["time"] + wrong[each["stream"]]}))
        )
    outputs, saved = disturbed(model, options, events)
    from_file = [Message(math.nan, None, each.payload) for each in events if type(each) is Message]
    live, filed = parse(outputs), parse(disturbed(model, options, from_file)[0])
    assert pick(live, "error", "reason") == []
    for name in streams:
        steps = [
            pick(
                [each for each in records if each["stream"] == name],
                "posterior",
                "epoch",
                "time",
                "obs",
            )
            for records in (live, filed)
        ]
        assert steps[0][: len(steps[1])] == steps[1]

    again, saved_again = disturbed(model, options, events, rng)
    assert b"".join(each.jsonl() for each in again) == b"".join(each.jsonl() for each in outputs)
    assert saved_again == saved


@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_the_sequencer_makes_the_same_steps_from_one_feature_a_row(seed, numeric):
    _, timing, streams, _ = case(seed)
    rows = [
        (each["time"], name, each[name])
        for each in streams["x"]
        for name in FEATURES
        if name in each
    ]
    sequencer = Sequencer(None, PLAIN.replace(**timing).timing, FEATURES, numeric=numeric)
    parts = []
    for start in range(0, len(rows), 17):
        times, features, values = map(list, zip(*rows[start : start + 17], strict=True))
        parts += sequencer.feed(Batch(values, "x", times, features=features))
    found = [[]]
    for part in [*parts, *sequencer.finish()]:
        if isinstance(part, str):
            found.append([])
        else:
            found[-1] += np.array(part.values, float).tolist()
    expected = resampled(streams["x"], **timing)
    assert len(found) == len(expected)
    for steps, frame in zip(found, expected, strict=True):
        np.testing.assert_array_equal(steps, frame.to_numpy(float))
    assert sequencer.counts["readings"] == len(rows)


def test_the_sequencer_holds_symbols_and_labels_and_reports_a_bad_reading_once():
    timing = PLAIN.replace(every=10).timing
    sequencer = Sequencer(None, timing, check=lambda values: (None, {1: "bad"}))
    sent = [
        payload({"time": t, "obs": obs, "is": obs * 2})
        for t, obs in [(5, "a"), (6, "?"), (31, "b")]
    ]
    parts = [
        *sequencer.feed(Parser(label="is").payloads(sent, lines=[1, 2, 3])),
        *sequencer.finish(),
    ]
    rows = [
        (part.values[row], part.labels[row], part.rejected.get(row) and part.place(row))
        for part in parts
        for row in range(len(part))
    ]
    assert rows == [(None, None, {"line": 2}), *[("a", "aa", None)] * 3, ("b", "bb", None)]
