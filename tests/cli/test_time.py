"""Readings become the same steps in time in every command."""

import json
import math
import select
import signal
from pathlib import Path

import numpy as np
import pytest

from streamhmm import HMM, Gaussian, fit, load
from tests.support.broker import PATIENCE
from tests.support.cli import run, spawn
from tests.support.learning import STICKY

PLUG = HMM([0.5, 0.5], STICKY, Gaussian([0, 80], [1, 25], features=["power"]), ["off", "on"])
START = 1_800_000_000
TIMED = "--time-column", "time"
FORM = "--emission", "gaussian", "--states", "off,on", "--restarts", 2


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PLUG.save("plug.toml")


def on_change(idle=0.0, seed=0, cycles=4):
    """Seconds, watts and state: a reading each 10 s while on, and each 10 minutes while off."""
    rng, at, rows = np.random.default_rng(seed), START + 3, []
    for _ in range(cycles):
        for state, count, gap, mean, sd in ("off", 4, 600, idle, 1), ("on", 30, 10, idle + 80, 5):
            for _ in range(count):
                rows.append((at, round(rng.normal(mean, sd), 1), state))
                at += gap
    return rows


def held(rows, column=1):
    """At the end of each step of 10 s."""
    times = [row[0] for row in rows]
    ends = range(times[0] + 7, times[-1] + 8, 10)
    return [rows[np.searchsorted(times, end) - 1][column] for end in ends]


def write(name, header, rows):
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in [[header], *rows]))
    return name


def summaries(*arguments, **settings):
    return run(*arguments, "--output", "jsonl", **settings).records()


def test_decode_score_evaluate_and_check_see_the_held_readings():
    rows = on_change()
    call = "plug.toml", write("log.csv", "time,power,state", rows), *TIMED, "--every", "10s"
    steps = held(rows)
    assert [r["obs"] for r in run("decode", *call).records("posterior")] == steps
    for command in "score", "check":
        (result,) = summaries(command, *call)
        assert result["observations"] == len(steps)
        assert result["log_likelihood"] == pytest.approx(PLUG.score(steps))
    (result,) = summaries("evaluate", *call, "--label-column", "state", "--max-delay", "45s")
    assert (result["observations"], result["accuracy"], result["lag"]) == (len(steps), 1, 4)


@pytest.mark.parametrize(
    "call",
    [
        *((command, "plug.toml") for command in ("decode", "replay", "score", "check")),
        ("evaluate", "plug.toml", "--label-column", "state"),
        ("train", *FORM, "-o", "new.toml"),
    ],
)
def test_steps_in_time_find_a_column_named_time(call):
    call = *call, write("log.csv", "Time,power,state", on_change()), "--every", "10s"
    found = summaries(*call)
    assert found == summaries(*call, *TIMED)
    assert found[0].get("observations", len(held(on_change()))) == len(held(on_change()))


def test_without_steps_in_time_that_column_is_left_alone():
    records = run("decode", "plug.toml", write("log.csv", "time,power", [(START, 80)])).records()
    assert [record.get("time") for record in records] == [None, None]


def test_train_learns_from_the_steps_and_saves_their_timing():
    rows = on_change()
    log = write("log.csv", "time,power,state", rows)
    (summary,) = summaries("train", log, *TIMED, *FORM, "--every", "10s", "-o", "m.toml")
    expected = fit(held(rows), n_states=2, emission="gaussian", restarts=2)
    assert summary["log_likelihood"] == pytest.approx(expected.log_likelihood)
    assert (load("m.toml").timing, summary["hold"]) == ((10, 1200, "last"), "20m")
    decisions = run("decode", "m.toml", log, *TIMED).records("decision")
    assert [each["state"] for each in decisions] == held(rows, 2)


def test_an_outage_does_not_set_the_hold_and_ends_a_sequence():
    rows = on_change()
    rows += [(at + 30 * 86_400, *rest) for at, *rest in rows]
    call = "train", write("log.csv", "time,power,state", rows), *TIMED, *FORM, "--every", "10s"
    outcome = run(*call, "-o", "m.toml", "--output", "jsonl")
    assert "took 1 silence of over 20m for outages" in outcome.stderr
    assert outcome.records()[0]["sequences"] == 2
    run(*call, "--hold", "1h", "--combine", "max", "-o", "m.toml")
    assert load("m.toml").timing == (10, 3600, "max")


def test_the_hold_suits_the_quietest_feature_of_a_long_table():
    rows = [(START + at, "power", 80 * (at // 500 % 2) + at % 7) for at in range(0, 4000, 10)]
    rows += [(START + at, "heat", 20 + at % 11) for at in range(0, 4000, 300)]
    rows += [(START + at, "signal", "good") for at in range(0, 4000, 1000)]
    log = write("log.csv", "time,what,value", sorted(rows))
    read = *TIMED, "--feature-column", "what", "--column", "value"
    chosen = "--feature", "power", "--feature", "heat"
    outcome = run("train", log, *read, *chosen, *FORM, "--every", "10s", "-o", "m.toml")
    model = load("m.toml")
    assert (model.observed.features, model.timing.hold) == (("power", "heat"), 600)
    for said in outcome, run("score", "m.toml", log, *read), run("decode", "m.toml", log, *read):
        assert "4 messages passed over, with a feature that the model does not have" in said.stderr
    assert "there are " in run("train", log, *read, "--feature", "x", *FORM, status=2).stderr


def test_times_are_read_in_the_format_and_zone_given():
    log = write("log.csv", "time,power", [("01/02/2026 08:00:01", 1), ("01/02/2026 08:00:35", 2)])
    call = "plug.toml", log, *TIMED, "--every", "10s"
    assert "cannot be told apart" in run("score", *call, status=None).stderr
    local = "--time-format", "dmy", "--timezone", "+01:00"
    assert run("decode", *call, *local).records()[0]["time"] == "2026-02-01T07:00:10Z"
    assert summaries("score", *call, *local)[0]["observations"] == 4


@pytest.mark.parametrize("call", [("decode", "plug.toml"), ("train", *FORM)])
def test_very_uneven_times_are_pointed_out_once(call):
    uneven = write("uneven.csv", "time,power,state", on_change(cycles=10))
    assert run(*call, uneven, *TIMED).stderr.count("with --every 10s") == 1
    assert "very uneven" not in run(*call, uneven, *TIMED, "--every", "10s").stderr
    rng = np.random.default_rng(0)
    for gaps in rng.exponential(30, 400), [*[10] * 200, 10**6, *[10] * 199]:
        rows = zip(START + np.cumsum(gaps), rng.normal(size=400), strict=True)
        assert "very uneven" not in run(*call, write("log.csv", "time,power", rows), *TIMED).stderr


def test_a_piped_log_gives_the_records_of_the_file():
    log = write("log.csv", "time,power,state", on_change(cycles=40))
    call = "decode", "plug.toml", *TIMED, "--every", "10s", "--only", "decision"
    with spawn(*call) as process:
        piped = process.communicate(Path(log).read_bytes(), PATIENCE)[0]
    assert piped.decode() == run(*call, log).stdout


@pytest.mark.parametrize("flags", ["--max-delay 0.1s", "--every 0.05s --lag 2"])
def test_a_quiet_pipe_is_decided_by_the_clock(flags):
    with spawn("decode", "plug.toml", "--only", "decision", *flags.split()) as process:
        process.stdin.write(b"80\n")
        process.stdin.flush()
        assert select.select([process.stdout], [], [], PATIENCE)[0]
        assert json.loads(process.stdout.readline())["state"] == "on"
        process.send_signal(signal.SIGINT)
        process.stdout.read()
        assert (process.wait(PATIENCE), b"Traceback" in process.stderr.read()) == (130, False)


def test_a_simulation_of_a_timed_model_has_times():
    PLUG.replace(every="10s", hold="1m").save("timed.toml")
    for log in "log.csv", "log.jsonl":
        run("simulate", "timed.toml", "-n", 50, "--seed", 0, "-o", log)
        (result,) = summaries("evaluate", "timed.toml", log, *TIMED, "--label-column", "state")
        assert (result["observations"], result["accuracy"]) == (50, 1)


def test_models_with_other_steps_are_not_compared():
    PLUG.replace(every="1m").save("slow.toml")
    call = "score", "plug.toml", write("log.csv", "time,power,state", on_change()), *TIMED
    assert "cannot be compared" in run(*call, "--against", "slow.toml", status=2).stderr
    (result,) = summaries(*call, "--against", "slow.toml", "--every", "10s")
    assert math.isclose(result["models"][0]["probability"], 0.5)


@pytest.mark.parametrize("combine", ["last", "mean"])
def test_a_symbol_beside_numbers_is_held_in_every_command(combine):
    rows = [(at, watts, "open" if at % 7 == 0 else "shut") for at, watts, _ in on_change()]
    log, steps = write("log.csv", "time,power,door", rows), [held(rows), held(rows, 2)]
    form = "--emission", "power=gaussian", "--emission", "door=categorical", "--states", "off,on"
    timing = "--every", "10s", "--combine", combine
    (summary,) = summaries("train", log, *TIMED, *form, *timing, "-o", "m.toml")
    expected = load("m.toml").score(list(zip(*steps, strict=True)))
    assert summary["log_likelihood"] == pytest.approx(expected)
    for command in "score", "check":
        (result,) = summaries(command, "m.toml", log, *TIMED)
        assert result["log_likelihood"] == pytest.approx(expected)
    last = run("decode", "m.toml", log, *TIMED).records("posterior")[-1]
    assert last["log_likelihood"] == pytest.approx(expected)


def test_a_spreadsheets_dates_are_not_taken_for_seconds_in_silence():
    rows = [(46095 + minute / 1440, 80) for minute in range(3)]
    call = "decode", "plug.toml", write("log.csv", "time,power", rows), *TIMED, "--every", "1m"
    assert "--time-format excel" in run(*call, status=2).stderr
    steps = run(*call, "--time-format", "excel").records("posterior")
    assert [step["time"] for step in steps] == [f"2026-03-14T00:0{m}:00Z" for m in range(3)]
    write("log.csv", "time,power", [(46095, 80), (46096, 80)])
    assert "--time-format excel" in run(*call).stderr
