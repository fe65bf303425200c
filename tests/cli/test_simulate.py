import json

import numpy as np
import pytest

from streamhmm import HMM, Categorical, MarkovChain, load
from tests.support.cli import run
from tests.support.models import FAMILIES, random_model


def simulated(*arguments):
    return run("simulate", *arguments).records()


def test_streams_take_turns_and_a_seed_repeats_them():
    records = simulated("casino", "-n", 3, "--streams", 2, "--prefix", "table", "--seed", 1)
    places = [(record["stream"], record["t"]) for record in records]
    assert places == [(f"table-{number}", t) for t in range(3) for number in (1, 2)]
    assert simulated("casino", "--seed", 1) == simulated("casino", "--seed", 1)
    assert simulated("casino", "--seed", 1) != simulated("casino", "--seed", 2)
    assert simulated("casino") != simulated("casino")
    assert simulated("casino", "-n", 0) == []


def test_the_states_are_the_true_ones_across_blocks(tmp_path):
    cycle = HMM([1, 0, 0], np.roll(np.eye(3), 1, axis=1), Categorical(np.eye(3), "abc"), "ABC")
    cycle.save(tmp_path / "cycle.toml")
    records = simulated(tmp_path / "cycle.toml", "-n", 20_000, "--streams", 2)
    assert len(records) == 40_000
    assert all(r["obs"].upper() == r["state"] == "ABC"[r["t"] % 3] for r in records)


def test_a_model_with_ends_ends_its_streams():
    records = simulated("casino-with-end", "--streams", 500, "-n", 10**9, "--seed", 0)
    assert len(records) / 500 == pytest.approx(100, rel=0.15)


@pytest.mark.parametrize("name", ["log.jsonl", "log.csv", "log.txt"])
@pytest.mark.parametrize("family", FAMILIES)
def test_decode_reads_back_what_was_written(family, name, tmp_path):
    model, log = tmp_path / "model.toml", tmp_path / name
    random_model(family).save(model)
    flags = ("-n", 30, "--seed", 0, "--streams", 1 if name == "log.txt" else 2)
    run("simulate", model, *flags, "--out", log)
    decoded = run("decode", model, log, "--only", "posterior").records()
    expected = simulated(model, *flags)
    assert [record["obs"] for record in decoded] == [record["obs"] for record in expected]
    if name != "log.txt":
        assert [record["stream"] for record in decoded] == [r["stream"] for r in expected]


@pytest.mark.parametrize("name", ["log.jsonl", "log.csv", "log.txt"])
def test_awkward_symbols_are_read_back(name, tmp_path):
    symbols = ["+", "-", "#", "a b", "a,b", '"', "NA", "1", "1.0", "=1"]
    model, log = tmp_path / "model.json", tmp_path / name
    HMM([1], [[1]], Categorical([[0.1] * 10], symbols)).save(model)
    run("simulate", model, "-n", 100, "--seed", 0, "-o", log)
    decoded = run("decode", model, log, "--only", "posterior").records()
    expected = simulated(model, "-n", 100, "--seed", 0)
    assert [record["obs"] for record in decoded] == [record["obs"] for record in expected]


def test_a_chain_goes_on_across_blocks(tmp_path):
    MarkovChain.fit(["abca"], smoothing=0).save(tmp_path / "chain.toml")
    text = run("simulate", tmp_path / "chain.toml", "-n", 36_000, "--output", "values").stdout
    assert text == "a\nb\nc\n" * 12_000


def test_pacing_changes_no_record():
    flags = ("casino", "-n", 5, "--streams", 2, "--seed", 0)
    assert simulated(*flags, "--rate", 1000) == simulated(*flags)


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (("--streams", 2, "--output", "values"), "csv or jsonl"),
        (("--rate", "nan"), "must be a number"),
        (("--streams", 0), "--streams"),
        (("--seed", -1), "--seed"),
    ],
)
def test_a_wrong_call_is_explained(flags, remedy):
    assert remedy in run("simulate", "casino", *flags, status=2).stderr


def test_a_wrong_model_leaves_the_output_file_alone(tmp_path):
    (log := tmp_path / "log.csv").write_text("precious")
    run("simulate", "casnio", "-o", log, status=2)
    assert log.read_text() == "precious"


def test_a_live_feed_is_decoded_and_flushed_by_the_daemon(broker, serve):
    serve(broker)
    client = broker.client("streamhmm/#")
    flags = ("casino", "-n", 40, "--streams", 2, "--seed", 3)
    for _ in range(2):
        run("simulate", *flags, "--broker", broker.url, "--rate", 2000)
    decisions = client.wait_for(80, "streamhmm/out/sim-2/decision")
    truth = [record for record in simulated(*flags) if record["stream"] == "sim-2"]
    sent = [json.loads(payload) for payload in client.payloads("streamhmm/in/sim-2")]
    assert [(m["seq"], m["obs"], m["state"]) for m in sent] == 2 * [
        (record["t"], record["obs"], record["state"]) for record in truth
    ]
    path, _ = load("casino").viterbi([record["obs"] for record in truth])
    assert [decision["state_index"] for decision in decisions] == 2 * path.tolist()


def test_a_broker_that_is_down_is_an_error(broker):
    broker.stop()
    assert "cannot publish" in run("simulate", "casino", "--broker", broker.url, status=2).stderr
