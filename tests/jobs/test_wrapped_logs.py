"""Recordings and captures mean to every command what they mean to `replay`."""

import json
import random
from collections import defaultdict

import pytest

from streamhmm import HMM, Gaussian, fit, jobs, load
from streamhmm.engine.events import Flush, Forget, Message, Reset
from tests.support.cli import run
from tests.support.recordings import messages, parts_of, record


def eventful(seed):
    """Numbered rolls with repeats, gaps and restarts, among requests of every kind."""
    generator, seqs, events = random.Random(seed), defaultdict(int), []
    for _ in range(200):
        stream, chance = generator.choice("abc"), generator.random()
        if chance < 0.06:
            events.append(Flush(0.0, generator.choice([stream, None]), generator.random() < 0.5))
        elif chance < 0.09:
            events.append(Forget(0.0, stream))
        seqs[stream] += generator.choice([1] * 8 + [0, 3])
        payload = {"seq": seqs[stream], "obs": 1 + seqs[stream] * 7 % 11 % 6}
        events.append(Message(0.0, stream, json.dumps(payload).encode()))
    return events


def replayed_sequences(*arguments):
    sequences = defaultdict(list)
    for each in run("replay", "casino", *arguments).records("posterior"):
        sequences[each["stream"], each["epoch"]].append(each["obs"])
    return sequences


def capture(path, pairs, style="-v"):
    def line(topic, payload):
        envelope = {"tst": 1, "topic": topic, "payloadlen": len(payload), "payload": payload}
        return f"{topic} {payload}" if style == "-v" else json.dumps(envelope)

    path.write_text("".join(f"{line(*pair)}\n" for pair in pairs))
    return path


@pytest.mark.parametrize("seed", range(4))
def test_score_and_train_see_the_sequences_that_replay_does(seed, tmp_path):
    events, casino = eventful(seed), load("casino")
    record(tmp_path / "night.jsonl", events[:90], events[90:])
    parts = parts_of(tmp_path / "night.jsonl")
    sequences = replayed_sequences(*parts)
    for result in run("score", "casino", *parts).records():
        own = [xs for (stream, _), xs in sequences.items() if stream == result["stream"]]
        assert result["observations"] == sum(map(len, own))
        assert result["log_likelihood"] == pytest.approx(sum(map(casino.score, own)))
    trained = jobs.train(jobs.Logs(parts), jobs.TrainingOptions(initial=casino, iterations=1))
    expected = fit(list(sequences.values()), casino, iterations=1)
    assert trained.facts["sequences"] == len(sequences)
    assert trained.facts["log_likelihood"] == pytest.approx(expected.log_likelihood)


@pytest.mark.parametrize(
    ("request_", "alerts"),
    [
        (Reset(0.0, "a"), 0),
        (Reset(0.0, "a "), 0),
        (Flush(0.0, None, final=True), 0),
        (Reset(0.0, "b"), 1),
        (Flush(0.0, "a"), 1),
    ],
)
def test_score_drops_evidence_where_replay_does(request_, alerts, tmp_path):
    record(log := tmp_path / "log.jsonl", ([Message(0.0, "a", b"6")] * 5 + [request_]) * 4)
    assert len(run("replay", "casino", log).records("alert")) == alerts
    (result,) = run("score", "casino", log).records()
    assert (result["alerts"], result["observations"]) == (alerts, 20)


def test_a_flush_reaches_its_stream_in_any_spelling(tmp_path):
    six = Message(0.0, "caf\u00e9", b"6")
    record(log := tmp_path / "log.jsonl", [six, Flush(0.0, "cafe\u0301"), six])
    (result,) = run("score", "casino", log).records()
    assert result["log_likelihood"] == pytest.approx(2 * load("casino").score([6]))


@pytest.mark.parametrize("ended", [True, False])
def test_only_a_sequence_that_ended_is_scored_with_its_end(ended, tmp_path):
    events = [Message(0.0, "a", b"6"), Flush(0.0, "a", ended)]
    record(tmp_path / "log.jsonl", events, model="casino-with-end")
    (result,) = run("score", "casino-with-end", tmp_path / "log.jsonl").records()
    (posterior,) = run("decode", "casino-with-end", stdin="6").records("posterior")
    expected = load("casino-with-end").score([6]) if ended else posterior["log_likelihood"]
    assert result["log_likelihood"] == pytest.approx(expected)


@pytest.mark.parametrize("style", ["-v", "%j"])
@pytest.mark.parametrize(
    ("verb", "request_", "epochs"),
    [
        ("flush", '{"stream": "a", "id": 3}', 2),
        ("flush", '{"all": true}', 2),
        ("forget", '{"stream": "a"}', 2),
        ("flush", '{"stream": "a", "why": "x"}', 1),
        ("flush", '{"stream": "a", "all": true}', 1),
        ("forget", '{"all": true}', 1),
        ("reload", "{}", 1),
    ],
)
def test_a_request_that_the_daemon_refuses_changes_nothing(verb, request_, epochs, style, tmp_path):
    roll = ("streamhmm/in/a", "6")
    log = capture(tmp_path / "log", [roll, (f"streamhmm/request/{verb}", request_), roll], style)
    assert len(replayed_sequences(log)) == epochs
    summary = run("train", log, "--chain", "-o", tmp_path / "m.json", "--output", "jsonl")
    assert summary.records()[0]["sequences"] == epochs


def test_evaluate_finds_the_labels_in_payloads(tmp_path):
    lines = run("simulate", "casino", "-n", 300, "--seed", 1).stdout.splitlines()
    log = capture(tmp_path / "log", [("floor/1/die", line) for line in lines] + [("x/y", "9")])
    flags = "--label-column", "state", "--output", "jsonl"
    expected = run("evaluate", "casino", *flags, stdin="\n".join(lines)).stdout
    assert run("evaluate", "casino", log, "--topic", "floor/+/die", *flags).stdout == expected


def test_a_recordings_missing_codes_and_features_serve_training(tmp_path):
    HMM([1], [[1]], Gaussian([[0, 0]], [[1, 1]], features=["x", "y"])).save(tmp_path / "m.toml")
    payloads = [b'{"x": 1, "y": -999}', b'{"x": 3, "y": 5}', b'{"x": 2, "y": 7}']
    events = [Message(0.0, "a", payload) for payload in payloads]
    record(tmp_path / "log.jsonl", events, model=tmp_path / "m.toml", missing=("-999",))
    options = jobs.TrainingOptions(states=range(1, 2), emission="gaussian")
    emission = jobs.train(jobs.Logs([tmp_path / "log.jsonl"]), options).model.emission
    assert emission.features == ("x", "y")
    assert emission.means.tolist() == [pytest.approx([2, 6], abs=0.01)]


def test_decode_says_what_to_run(tmp_path):
    record(tmp_path / "recording", messages(3))
    logs = [capture(tmp_path / style[1], [("dice/a", "6")] * 2, style) for style in ("-v", "%j")]
    for log in (tmp_path / "recording", *logs):
        outcome = run("decode", "casino", log, status=2)
        assert "streamhmm replay" in outcome.stderr
        assert not outcome.stdout


@pytest.mark.parametrize("command", ["decode", "score"])
@pytest.mark.parametrize(
    ("style", "flags"),
    [("-v", "--column 2 --stream-column 1"), ("%j", "--field payload --stream-field topic")],
)
def test_a_capture_whose_own_columns_are_named_is_a_table(command, style, flags, tmp_path):
    log = capture(tmp_path / "log", [("dice/a", "6")] * 2, style)
    assert run(command, "casino", log, *flags.split()).records()[0]["stream"] == "dice/a"


def test_a_table_with_slashes_is_no_capture():
    table = "date/time roll\n01/02/2027 6\n02/02/2027 1\n"
    (result,) = run("score", "casino", "--column", "roll", stdin=table).records()
    assert (result["stream"], result["observations"]) == ("default", 2)
