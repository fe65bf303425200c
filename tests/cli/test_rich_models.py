"""The options of `fit` as flags, and the models that they give in every command."""

import csv
import dataclasses
import inspect
import io
from pathlib import Path

import numpy as np
import pytest

from streamhmm import HMM, Categorical, Composite, Gaussian, fit, jobs, load
from tests.support.cli import run
from tests.support.learning import STICKY

ROWS = 300


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    on = np.arange(ROWS) // 25 % 2
    demand = rng.normal(size=ROWS).round(3)
    columns = {
        "power": (10 * on + 2 * demand + rng.normal(size=ROWS)).round(3),
        "door": np.where(rng.random(ROWS) < 0.1 + 0.7 * on, "open", "shut"),
        "load": demand,
        "state": np.where(on, "on", "off"),
    }
    save(columns)
    return columns


def save(columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    Path("log.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def result(*arguments, **settings):
    return run(*arguments, "--output", "jsonl", **settings).records()[0]


def test_each_option_of_fit_is_an_option_of_train():
    options = {field.name for field in dataclasses.fields(jobs.TrainingOptions)}
    # These are the log itself, or have another name.
    options |= {"sequences", "by", "labels", "progress", "n_states", "frozen", "prior"}
    assert set(inspect.signature(fit).parameters) <= options


@pytest.mark.parametrize(
    ("flags", "features", "options"),
    [
        ("--column power --emission student-t", "power", {"emission": "student-t"}),
        (
            "--emission door=categorical --emission power=gaussian --symbols door=shut,open,ajar",
            "door power",
            {
                "emission": {"door": "categorical", "power": "gaussian"},
                "symbols": {"door": ["shut", "open", "ajar"]},
            },
        ),
        (
            "--column power --emission gaussian --order 1 --input load --start stationary",
            "power load",
            {"emission": "gaussian", "order": 1, "inputs": ["load"], "start": "stationary"},
        ),
        (
            "--column power --emission gaussian --transition-input load --keep-wild",
            "power load",
            {"emission": "gaussian", "transition_inputs": ["load"], "keep_wild": True},
        ),
        ("--column door --transition-input load", "door load", {"transition_inputs": ["load"]}),
    ],
)
def test_flags_give_fits_model_and_every_command_takes_it(flags, features, options, table):
    search = "--states", "off,on", "--restarts", 3, "--iterations", 30
    summary = result("train", "log.csv", *flags.split(), *search, "-o", "m.toml")
    rows = np.array([table[name].tolist() for name in features.split()], object).T
    expected = fit(
        rows, n_states=2, features=features.split(), restarts=3, iterations=30, **options
    )
    assert summary["log_likelihood"] == pytest.approx(expected.log_likelihood)
    assert (summary["starts"], summary["reached_best"]) == (3, expected.reached_best)

    score = pytest.approx(expected.model.score(rows))
    assert result("score", "m.toml", "log.csv")["log_likelihood"] == score
    assert result("check", "m.toml", "log.csv")["log_likelihood"] == score
    text = run("decode", "m.toml", "log.csv", "--only", "posterior", "--output", "csv").stdout
    *_, last = csv.DictReader(io.StringIO(text))
    assert float(last["log_likelihood"]) == score
    assert [last[key] for key in last if key.startswith("obs")] == list(map(str, rows[-1]))
    assert "posterior" in run("decode", "m.toml", "log.csv", "--output", "table").stdout
    assert "is valid" in run("check", "m.toml").stdout
    assert (
        result("evaluate", "m.toml", "log.csv", "--label-column", "state")["observations"] == ROWS
    )
    assert result("evaluate", "m.toml", "-n", 100)["observations"] == 100
    for log in "drawn.csv", "drawn.jsonl":
        run("simulate", "m.toml", "-n", 40, "--seed", 0, "-o", log)
        assert result("score", "m.toml", log)["observations"] == 40
    for more in (
        ("--initial", "m.toml", "--iterations", 1),
        (*flags.split(), "--label-column", "state"),
    ):
        assert result("train", "log.csv", *more, "-o", "again.toml")["observations"] == ROWS


def test_a_bad_cell_costs_only_its_row(table):
    save(table | {"power": ["oops", *table["power"][1:]]})
    flags = "--emission", "power=gaussian", "--emission", "door=categorical", "--states", 1
    assert result("train", "log.csv", *flags, "-o", "m.toml", status=1)["observations"] == ROWS - 1


def test_some_labels_are_enough(table):
    save(table | {"state": np.where(np.arange(ROWS) % 2, "", table["state"])})
    call = "train", "log.csv", "--column", "power", "--emission", "gaussian", "-o", "m.toml"
    assert result(*call, "--label-column", "state")["unlabelled"] == ROWS // 2
    assert load("m.toml").transitions.diagonal().min() > 0.9
    run(*call, "--label-column", "state", "--states", 3, "--restarts", 1)
    assert set(load("m.toml").states) > {"off", "on"}
    assert "asks for fewer" in run(*call, "--label-column", "state", "--states", 1, status=2).stderr


def test_a_wild_reading_is_left_out_of_training_and_marked_in_output(table):
    save(table | {"power": [*table["power"][:-1], 65535]})
    flags = "--column", "power", "--emission", "gaussian", "--states", 2
    outcome = run("train", "log.csv", *flags, "--intervals", "-o", "m.toml")
    assert "wild readings were left out" in outcome.stderr
    assert "starts reached this fit" in outcome.stdout
    assert "95% from" in outcome.stdout
    call = "decode", "m.toml", "log.csv", "--only", "posterior", "--output"
    marks = [bool(row["wild"]) for row in csv.DictReader(io.StringIO(run(*call, "csv").stdout))]
    assert marks == [False] * (ROWS - 1) + [True]
    assert run(*call, "table").stdout.count("wild") == 1
    assert "wild" in run("check", "m.toml").stdout


def test_check_says_whether_a_model_fits_a_log():
    model = HMM([0.5, 0.5], STICKY, Gaussian([0, 10], 1))
    model.save("m.toml")
    xs = model.sample(2000, seed=0)[0].ravel()
    assert result("check", "m.toml", "-", stdin="\n".join(map(str, xs)))["fits"]
    drifting = "\n".join(map(str, xs + 1.5 * np.sin(np.arange(2000) / 30)))
    findings = result("check", "m.toml", "-", stdin=drifting)["findings"]
    (finding,) = (each for each in findings if each["kind"] == "autocorrelation")
    printed = " ".join(run("check", "m.toml", "-", stdin=drifting).stdout.split())
    assert finding["advice"] in printed


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--emission power=gaussian --emission poisson", "NAME=FAMILY"),
        ("--emission power=gaussian --emission power=poisson", "once for each feature"),
        ("--emission power=gausian", "did you mean 'gaussian'"),
        ("--emission power=gaussian --column load", "load has no family"),
        ("--emission heat=gaussian", "no column 'heat'"),
        ("--emission gaussian --input load", "give --column"),
        ("--emission door=categorical --symbols open,shut", "NAME=A,B,C"),
        ("--emission gaussian --feature power", "--feature-column"),
        ("--emission gaussian --combine mean", "give `every`"),
        ("--emission gaussian --every 10", "a number and a unit"),
    ],
)
def test_a_wrong_call_is_explained(flags, message):
    said = run("train", "log.csv", "--states", 2, *flags.split(), status=2).stderr
    assert message in " ".join(said.split())


def test_simulate_takes_a_log_of_inputs(table):
    flags = "--column", "power", "--emission", "gaussian", "--input", "load", "--states", 2
    run("train", "log.csv", *flags, "-o", "m.toml")
    assert "held at 0" in run("simulate", "m.toml", "-n", 1).stderr
    drawn = run("simulate", "m.toml", "--inputs", "log.csv", "--seed", 0).records()
    power, demand = np.array([record["obs"] for record in drawn]).T
    assert demand.tolist() == table["load"].tolist()
    level = 10 * np.array([int(record["state"]) for record in drawn])
    assert np.polyfit(demand, power - level, 1)[0] == pytest.approx(2, abs=0.3)
    save(table | {"load": ["", *table["load"][1:]]})
    assert "line 2" in run("simulate", "m.toml", "--inputs", "log.csv", status=2).stderr


def test_a_rare_symbol_that_reads_as_missing_elsewhere_stays_a_symbol(tmp_path):
    parts = {"power": Gaussian([5], [1]), "fault": Categorical([[0.5, 0.5]], [1, "None"])}
    HMM([1], [[1]], Composite(parts)).save(model := tmp_path / "model.toml")
    log = "power,fault\n" + "5,1\n" * 300 + "5,None\n"
    assert run("decode", model, stdin=log).records("posterior")[-1]["obs"] == [5, "None"]
