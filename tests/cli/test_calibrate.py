"""Alerts that `train --baseline` and `calibrate` set by a log of normal running."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from streamhmm import calibrate, load
from tests.support.cli import run

FORM = "--emission", "gaussian", "--states", "off,on", "--restarts", 2


@pytest.fixture(autouse=True)
def drifting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    t = np.arange(2000)
    xs = (
        50 * (t // 250 % 2) + 2 * np.sin(t / 20) + np.random.default_rng(0).normal(0, 0.5, len(t))
    ).round(2)
    for name, values in ("normal.csv", xs), ("fault.csv", xs + 15 * (t > 1600)):
        Path(name).write_text("stream,power\n" + "".join(f"a,{x}\n" for x in values))
    run("train", "normal.csv", *FORM, "-o", "plain.toml")
    return xs


def alerts(*arguments):
    return run("decode", *arguments).records("alert")


def test_train_calibrates_on_its_log_and_says_for_how_long():
    assert alerts("plain.toml", "normal.csv", "--baseline", "off", "--baseline", "on")
    printed = run("train", "normal.csv", *FORM, "--baseline", "all", "-o", "m.toml").stdout
    for text in printed, run("check", "m.toml").stdout:
        assert "calibrated on 2,000 observations" in text
    assert load("m.toml").alert.false_alarm_every == 100_000
    assert not alerts("m.toml", "normal.csv")
    assert 1600 < alerts("m.toml", "fault.csv")[0]["t"] < 1700
    verdicts = [
        run("score", "m.toml", log).records()[0]["verdict"] for log in ("normal.csv", "fault.csv")
    ]
    assert verdicts == ["clear", "alert"]


def test_every_way_gives_the_librarys_calibration(drifting):
    expected = calibrate(load("plain.toml"), drifting).fingerprint
    run("train", "normal.csv", *FORM, "--baseline", "all", "--per-stream", "-o", "trained")
    os.mkdir("models")
    for name in "a", "b":
        load("plain.toml").save(f"models/{name}.toml")
    assert "no stream for b" in run("calibrate", "models", "normal.csv", "-o", "models").stderr
    Path("printed.toml").write_text(run("calibrate", "plain.toml", "normal.csv").stdout)
    run("calibrate", "plain.toml", "normal.csv", "-o", "plain.toml")
    for path in "trained/a.toml", "models/a.toml", "printed.toml", "plain.toml":
        assert load(path).fingerprint == expected
    assert load("models/b.toml").alert is None


def test_a_calibration_lasts_only_while_its_baseline_and_steps_do():
    run("calibrate", "plain.toml", "normal.csv", "-o", "m.toml")
    same = "--baseline", "on", "--baseline", "off", "--false-alarm-every", 1e6
    assert not alerts("m.toml", "normal.csv", *same)
    assert "another baseline" in run("decode", "m.toml", "normal.csv", "--baseline", "on").stderr
    assert "other steps" in run("check", "m.toml", "--every", "1m").stderr
    run("train", "fault.csv", "--initial", "m.toml", "--iterations", 1, "-o", "refined.toml")
    assert load("refined.toml").alert.calibration not in (None, load("m.toml").alert.calibration)


def test_flags_keep_the_rest_of_a_games_rule():
    run("train", "--initial", "roulette", "--false-alarm-every", 500, "-o", "m.toml", stdin="1 2 3")
    assert load("m.toml").alert == replace(load("roulette").alert, false_alarm_every=500)
    assert "ring of 37 symbols" in run("check", "m.toml").stdout


def test_a_log_that_cannot_calibrate_still_gives_a_model():
    short = run("train", *FORM, "--baseline", "off", "-o", "m.toml", stdin="1\n2\n50\n51\n")
    assert "not calibrated" in short.stderr
    rolls = "\n".join(map(str, load("casino").sample(300, seed=0)[0]))
    mixed = run("train", "--initial", "casino", "--baseline", "fair", "-o", "m.toml", stdin=rolls)
    assert "more than the baseline" in mixed.stderr
    assert load("m.toml").alert.calibration is None
