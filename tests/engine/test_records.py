"""What records say, and the forms in which they come."""

import json

import numpy as np
import pytest

from streamhmm import HMM, Categorical, Decoder, Gaussian, ModelError, load
from streamhmm.engine import Batch, Engine, Options, Rejection
from streamhmm.engine.stamps import unpack
from tests.support.engine import decode, model_m, parse, payload, pick, send

CASINO = load("casino")
CASINO_NIGHT = [int(roll) for roll in "1534662666366664666656464646662"]


def messages(outputs):
    return [
        (stream, leaf, json.loads(text))
        for records in outputs
        for stream, leaf, text in records.messages()
    ]


def test_records_have_their_documented_bytes():
    engine = Engine(CASINO, Options(lag=1))
    first = b'{"stream": "table-7", "seq": 41, "time": "2027-01-02T09:00:00Z", "obs": 6}'
    outputs = [*engine.feed_payloads([first, b"9"], lines=[6, 7]), *engine.flush()]
    posterior, error, decision = b"".join(each.jsonl() for each in outputs).splitlines()
    position = b'"stream":"table-7","epoch":0,"t":0,"seq":41,"time":"2027-01-02T09:00:00Z",'
    assert posterior.startswith(
        b'{"type":"posterior",' + position + b'"obs":6,"posterior":{"fair":'
    )
    assert json.loads(posterior)["posterior"] == pytest.approx({"fair": 0.25, "loaded": 0.75})
    assert json.loads(posterior)["log_likelihood"] == pytest.approx(np.log(1 / 3))
    assert decision == (
        b'{"type":"decision",' + position + b'"state":"loaded","state_index":1,"certain":true}'
    )
    assert error == (
        b'{"type":"error","stream":"default","n":1,"line":7,"input":"9",'
        b'"reason":"9 is not one of the model\'s symbols (1, 2, 3, 4, 5, 6)"}'
    )


def test_numbers_names_and_times_of_every_length_are_written_whole():
    seqs = [2**63 - 2, *(10**power + step for power in range(19) for step in (-1, 0, 7))]
    seqs += np.random.default_rng(0).integers(0, 10**17, 100).tolist()
    given = [
        {"stream": f"{index}:" + "\x01" * index, "seq": seq, "time": "x" * (1 + index % 62)}
        for index, seq in enumerate(seqs)
    ]
    engine = Engine(CASINO, Options(lag=0, confidence=True, only=("posterior", "decision")))
    records = send(engine, *(each | {"obs": 6} for each in given))
    written = [{key: record[key] for key in given[0]} for record in records]
    assert written[::2] == written[1::2] == given


@pytest.mark.parametrize(
    "options",
    [{"lag": 0}, {"lag": 7, "confidence": True}, {"early": True}, {"lag": 2, "legal_path": True}],
)
def test_records_hold_exactly_the_decoder_s_numbers(options):
    rolls = CASINO.sample(6000, seed=1)[0].tolist()
    records = decode(CASINO, [{"obs": x, "time": t / 4} for t, x in enumerate(rolls)], **options)
    decoder = Decoder(CASINO, **options)
    updates = [decoder.update(roll) for roll in rolls]
    decisions = [each for update in updates for each in update.decisions] + decoder.flush()
    assert pick(records, "posterior", "t", "obs", "posterior", "log_likelihood") == [
        (u.t, roll, dict(zip(CASINO.states, u.posterior, strict=True)), u.log_likelihood)
        for u, roll in zip(updates, rolls, strict=True)
    ]
    assert pick(records, "decision", "t", "time", "state", "certain", "revises", "confidence") == [
        (d.t, d.t / 4, d.state, d.certain, d.revises or None, d.confidence) for d in decisions
    ]


def test_each_decision_has_its_own_observation_s_time_and_the_tail_is_kept():
    times = ["09:00", 17, None, 1.5, 'a "long" time, after é short ones', 10**30]
    sent = [{"obs": x, "time": time} for x, time in zip("aaabbb", times, strict=True)]
    engine = Engine(model_m(), Options(lag=5))
    records = [record for each in sent for record in send(engine, each, "rejected")]
    records += parse(engine.flush())
    assert pick(records, "decision", "state_index") == [0, 0, 0, 1, 1, 1]
    assert pick(records, "decision", "time") == pick(records, "posterior", "time") == times


def test_an_impossible_observation_is_rejected_and_changes_nothing():
    records = decode(model_m("abc"), ["a", "c", "b", "c"])
    assert pick(records, "error", "n", "input") == [(1, "c"), (2, "c")]
    assert "impossible" in pick(records, "error", "reason")[0]
    assert [each["type"] for each in records[:4]] == ["posterior", "error", "posterior", "error"]
    assert (records[2]["t"], records[2]["posterior"]["0"]) == (1, pytest.approx(0.410526, abs=1e-6))


def test_a_reader_s_rejection_keeps_its_place_file_and_line():
    rejected = {1: Rejection("1;2", "too many cells")}
    batch = Batch(["a", None, "b"], "s", lines=np.array([3, 5, 6]), file="x.csv", rejected=rejected)
    records = parse(Engine(model_m()).feed(batch))
    assert records[1] == {
        "type": "error",
        "stream": "s",
        "n": 1,
        "file": "x.csv",
        "line": 5,
        "input": "1;2",
        "reason": "too many cells",
    }
    assert pick(records, "posterior", "t", "obs") == [(0, "a"), (1, "b")]


def test_names_that_need_escaping_stay_text():
    names = ['"\\\n\u2028', "\x00" * 256]
    model = HMM([0.5, 0.5], np.eye(2), Categorical(np.eye(2), ["x\ny", ",\"'"]), states=names)
    records = decode(model, [{"stream": names[1], "obs": "x\ny"}] * 3)
    assert pick(records, "posterior", "stream", "obs") == [(names[1], "x\ny")] * 3
    assert pick(records, "decision", "state") == [names[0]] * 3


def test_an_alert_is_closed_by_the_flush():
    records = decode(CASINO, [{"obs": x, "seq": 100 + t} for t, x in enumerate(CASINO_NIGHT)])
    (alert,) = [each for each in records if each["type"] == "alert"]
    assert alert["seq"] == 100 + alert["t"]
    assert alert["since"] < alert["t"]
    assert alert["evidence"] >= 100_000
    assert "6" in alert["reason"]
    assert records[records.index(alert) - 1]["t"] == alert["t"]
    assert (records[-1]["type"], records[-1]["t"]) == ("alert_end", 30)
    assert pick(decode(CASINO, CASINO_NIGHT, alerts=False), "alert", "t") == []


def test_only_hides_records_but_not_events_or_columns():
    engine = Engine(CASINO, Options(lag=0, only=("decision",)))
    (records,) = engine.feed(Batch(np.array([*CASINO_NIGHT, 9]), times=list(range(32))))
    assert {each["type"] for each in records.dicts()} == {"decision"}
    assert [each["type"] for each in records.events] == ["alert", "error"]
    assert records.observations == 31
    (block,) = records.blocks
    assert block.posteriors[:31] == pytest.approx(CASINO.filter(CASINO_NIGHT))
    assert unpack(block.stamps[3]) == {"time": 3}
    with pytest.raises(ModelError, match="'decisions' is not a type of record"):
        Options(only=("decisions",))


def test_state_is_the_decision_that_changed_it():
    engine = Engine(model_m(), Options(lag=0, only=("state",)))
    sent = messages(engine.feed_payloads([b"a", b"a", b"b", b"b", b"b", b"b"]))
    assert [(leaf, each["t"], each["state_index"]) for _, leaf, each in sent] == [
        ("state", 0, 0),
        ("state", 3, 1),
    ]
    assert messages(engine.flush()) == []
    assert [each["epoch"] for _, _, each in messages(engine.feed_payloads([b"b"]))] == [1]
    assert send(engine, "a", "a", "a", "a") == []


def test_a_list_is_answered_with_one_list_on_each_topic():
    engine = Engine(model_m(), Options(lag=0))
    batch = [
        {"stream": "x", "obs": obs, "seq": seq}
        for seq, obs in zip([0, 2, 3, 4, 5], "abbb?", strict=True)
    ]
    batch.insert(1, {"stream": "y", "obs": "a"})
    sent = messages(engine.feed_payloads([payload(batch), b"a", b'["a"]', b"[]"]))
    shapes = [(s, leaf, len(each) if isinstance(each, list) else None) for s, leaf, each in sent]
    assert shapes == [
        *[("x", "posterior", 5), ("x", "decision", 5), ("x", "state", None)],
        *[("y", "posterior", 1), ("y", "decision", 1), ("y", "state", None)],
        *[("x", "gap", 1), ("x", "error", 1)],
        *[("default", "posterior", None), ("default", "decision", None)],
        *[("default", "state", None), ("default", "posterior", 1), ("default", "decision", 1)],
    ]
    assert sent[2][2]["state_index"] == 1


def test_offline_decisions_are_the_whole_sequence_s_best_path():
    rolls = {name: CASINO.sample(5000, seed=seed)[0].tolist() for seed, name in enumerate("xy")}
    sent = [{"stream": s, "obs": rolls[s][t], "time": t} for t in range(5000) for s in "yx"]
    records = decode(CASINO, [*sent[:99], 9, *sent[99:]], offline=True, confidence=True, lag=0)
    for name, xs in rolls.items():
        own = [each for each in records if each["stream"] == name]
        path = CASINO.viterbi(xs)[0]
        assert pick(own, "decision", "t", "time", "state_index", "certain") == [
            (t, t, state, True) for t, state in enumerate(path)
        ]
        smoothed = CASINO.smooth(xs)[np.arange(5000), path]
        assert pick(own, "decision", "confidence") == pytest.approx(smoothed)
        assert pick(own, "posterior", "posterior")[9]["fair"] == CASINO.filter(xs)[9, 0]


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize(
    ("transitions", "end", "start", "ended", "state"),
    [
        ([[0.89, 0.1], [0.1, 0.4]], [0.01, 0.5], [0.5, 0.5], True, 1),
        ([[0.89, 0.1], [0.1, 0.4]], [0.01, 0.5], [0.5, 0.5], False, 0),
        ([[0.9, 0.1], [0.1, 0.4]], [0, 0.5], [1, 0], True, 0),
    ],
)
def test_end_probabilities_count_only_at_an_end(transitions, end, start, ended, state, offline):
    model = HMM(start, transitions, model_m().emission, end=end)
    engine = Engine(model, Options(offline=offline))
    send(engine, "a")
    assert pick(parse(engine.flush(ended=ended)), "decision", "state_index") == [state]


def test_wild_readings_never_give_anything_but_strict_json():
    model = HMM([0.5, 0.5], np.eye(2), Gaussian([0, 1], [1, 1]))
    records = decode(model, [0.5, 1e200, float("inf"), 10**400, b"1e999", 1e9, None, 0.25])
    assert pick(records, "posterior", "obs") == [0.5, 1e9, None, 0.25]
    assert pick(records, "error", "n") == [1, 2, 3, 4]
