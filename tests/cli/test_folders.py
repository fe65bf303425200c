"""A folder of models: `train --per-stream` writes one, and the other commands take it."""

import csv
import io
import os
from pathlib import Path

import pytest

from streamhmm import HMM, Gaussian, fit, load
from streamhmm.model.folder import file_name
from tests.support.cli import run
from tests.support.learning import STICKY

IDLE = {"a": 0, "hall/b": 50}
FORM = "--emission", "gaussian", "--states", "off,on", "--restarts", 2
TRAIN = "train", "log.csv", *FORM, "--per-stream", "-o"


@pytest.fixture(autouse=True)
def readings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    drawn = {
        name: HMM([0.5, 0.5], STICKY, Gaussian([idle, idle + 50], 1)).sample(200, seed=idle)
        for name, idle in IDLE.items()
    }
    rows = (
        f"{name},{xs.ravel()[t]},{('off', 'on')[path[t]]}\n"
        for t in range(200)
        for name, (xs, path) in drawn.items()
    )
    Path("log.csv").write_text("stream,power,state\n" + "".join(rows))
    return {name: xs.ravel() for name, (xs, _) in drawn.items()}


def results(*arguments, **settings):
    return run(*arguments, "--output", "jsonl", **settings).records()


def test_each_stream_gets_its_own_model_in_every_command(readings):
    summaries = results(*TRAIN, "models")
    assert sorted(os.listdir("models")) == ["a.toml", "hall%2Fb.toml"]
    models = {each["stream"]: load(each["file"]) for each in summaries}
    scores = {name: pytest.approx(models[name].score(xs)) for name, xs in readings.items()}
    for name, xs in readings.items():
        assert fit(xs, n_states=2, emission="gaussian", restarts=2).log_likelihood == scores[name]
    call = "models", "log.csv"
    for records, key in (
        (run("decode", *call).records("posterior"), "stream"),
        (results("score", *call), "stream"),
        (results("check", *call), "model"),
    ):
        assert {each[key]: each["log_likelihood"] for each in records} == scores
    evaluations = results("evaluate", *call, "--label-column", "state")
    assert {each["model"]: each["accuracy"] for each in evaluations} == {"a": 1, "hall/b": 1}
    assert [each["stream"] for each in results("check", "models")] == list(IDLE)
    assert [each["model"] for each in results("evaluate", "models", "-n", 100)] == list(IDLE)
    ranked = results("score", *call, "--against", "models/a.toml")
    assert [each["models"][0]["probability"] for each in ranked] == [0.5, 1]


@pytest.mark.parametrize("call", ["decode", "score", "check", "evaluate --label-column state"])
def test_a_stream_without_a_model_is_rejected_until_there_is_a_default(call):
    run(*TRAIN, "models")
    os.rename("models/hall%2Fb.toml", "b.toml")
    assert '"rejected": 200' in run(*call.split(), "models", "log.csv", status=1).stderr
    os.rename("b.toml", "models/default.toml")
    run(*call.split(), "models", "log.csv")


def test_a_stream_that_gives_no_model_costs_only_its_own():
    with open("log.csv", "a") as log:
        log.write(f"short,1,off\n{'é' * 200},1,off\n{'é' * 200},50,on\n")
    assert run(*TRAIN, "models", status=1).stderr.count("no model was written") == 2
    assert len(os.listdir("models")) == 2


@pytest.mark.parametrize("file", ["caf\u00e9", "cafe\u0301"])
def test_a_stream_finds_its_model_in_any_spelling(file):
    own = HMM([1], [[1]], Gaussian([5], [1]))
    Path("models").mkdir()
    own.save(Path("models", file_name(file)))
    own.replace(emission=Gaussian([0], [1])).save("models/default.toml")
    Path("log.csv").write_text("stream,obs\ncafe\u0301,5\nother,0\ncaf\u00e9,6\n", "utf-8")
    first, second = results("score", "models", "log.csv")
    assert (first["stream"], second["stream"]) == ("caf\u00e9", "other")
    assert first["log_likelihood"] == pytest.approx(own.score([5, 6]))


def test_one_model_is_trained_for_names_that_look_alike():
    Path("log.csv").write_text("stream,obs\n" + "cafe\u0301,5\ncaf\u00e9,6\n" * 9, "utf-8")
    call = "--per-stream", "--states", 1, "--emission", "gaussian", "-o", "models"
    (result,) = results("train", "log.csv", *call)
    assert (result["stream"], result["observations"]) == ("caf\u00e9", 18)


def test_a_streams_name_cannot_leave_the_folder():
    Path("log.csv").write_text("stream,power\n" + "../x,1\n../x,50\n..,1\n..,50\n")
    run(*TRAIN, "models")
    assert (sorted(os.listdir()), len(os.listdir("models"))) == (["log.csv", "models"], 2)
    assert [each["stream"] for each in results("score", "models", "log.csv")] == ["../x", ".."]


@pytest.mark.parametrize("out", ["-", "m.toml", "log.csv"])
def test_per_stream_needs_a_folder(out):
    assert "name a folder" in run(*TRAIN, out, status=2).stderr


def test_models_may_differ_in_states_and_features():
    os.mkdir("models")
    models = {
        "a": HMM([1], [[1]], Gaussian([[0, 9]], 1, features=["x", "y"]), ["calm"]),
        "b": HMM([1], [[1]], Gaussian([[5, 1]], 1, features=["z", "x"]), ["still"]),
    }
    for name, model in models.items():
        model.save(f"models/{name}.toml")
    Path("log.csv").write_text("stream,x,y,z\na,1,2,3\nb,4,5,6\n")
    text = run("decode", "models", "log.csv", "--only", "posterior", "--output", "csv").stdout
    keys = "obs.x", "obs.y", "obs.z", "posterior.calm", "posterior.still"
    assert [[row[key] for key in keys] for row in csv.DictReader(io.StringIO(text))] == [
        ["1.0", "2.0", "", "1.0", ""],
        ["4.0", "", "6.0", "", "1.0"],
    ]
    scores = [each["log_likelihood"] for each in results("score", "models", "log.csv")]
    assert scores == pytest.approx([models["a"].score([[1, 2]]), models["b"].score([[6, 4]])])
