"""What `streamhmm report` puts in its file. tests/view has what a browser makes of it."""

import base64
import gzip
import json
import os
import re
import threading

import pytest

from streamhmm import load
from streamhmm.view import excerpt, judgement
from tests.support.browser import FAIR
from tests.support.cli import run
from tests.support.recordings import messages, record


def reported(*arguments, **settings):
    page = run("report", "casino", *arguments, **settings).stdout
    packed = re.search('"application/gzip">(.*)</script>', page)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def held(epoch, column):
    """By `t`, for the observations that are held in full."""
    return {
        t: value for part in epoch["parts"] for t, value in enumerate(part[column], part["first"])
    }


def truth_of(epoch, report):
    labels = report["models"][str(epoch["model"])]["labels"]
    return [None if at is None else labels[at]["name"] for at in held(epoch, "labels").values()]


def truths(report):
    return [truth_of(epoch, report) for epoch in sorted(report["epochs"], key=lambda e: e["epoch"])]


def lines(*objects):
    return "".join(f"{json.dumps(each)}\n" for each in objects)


def test_it_agrees_with_decode_score_and_evaluate_though_rolls_are_rejected(tmp_path):
    log = tmp_path / "log.csv"
    run("simulate", "casino", "-n", 5000, "--streams", 3, "--seed", 0, "-o", log)
    head, *rows = (line.split(",") for line in log.read_text().splitlines())
    for row in rows[50::20]:
        row[head.index("obs")] = "9"
    log.write_text("".join(f"{','.join(row)}\n" for row in [head, *rows]))

    def records(*arguments):
        return run(arguments[0], "casino", log, *arguments[1:], status=1).records()

    report, decoded = reported(log, "--lag", 5, status=1), records("decode", "--lag", 5)
    for epoch in report["epochs"]:
        own = [each for each in decoded if each["stream"] == epoch["stream"]]
        decisions = {e["t"]: e["state_index"] for e in own if e["type"] == "decision"}
        assert held(epoch, "decisions") == decisions
    alerts = {each["id"] for each in decoded if each["type"] == "alert"}
    assert {each["id"] for each in report["alerts"]} == alerts != set()
    verdicts = {each["stream"]: each["verdict"] for each in records("score")}
    assert {each["stream"]: each["verdict"] for each in report["streams"]} == verdicts
    (wanted,) = records("evaluate", "--lag", 5, "--label-column", "state", "--output", "jsonl")
    (evaluation,) = report["evaluations"]
    assert evaluation["sweep"] == [list(score.values()) for score in wanted["sweep"]]
    assert evaluation["rejected"] == wanted["rejected"] > 0


def test_accuracy_is_measured_on_the_start_of_a_long_log(monkeypatch):
    monkeypatch.setattr(judgement, "_SWEPT_NUMBERS", 0)
    (evaluation,) = reported(stdin="obs,state\n" + "1,fair\n" * 12_000)["evaluations"]
    assert (evaluation["observations"], evaluation["partial"]) == (10_000, True)


def test_labels_keep_their_places_through_gaps_repeats_rejections_and_restarts():
    log = [(41, 6, "fair"), (42, 9, "fair"), (45, 6, "loaded"), (45, 6, "fair"), (46, 1, None)]
    log += [(47, 1, "FAIR"), (0, 2, "loaded"), (1, 3, "fair")]
    text = lines(*({"seq": seq, "obs": obs, "die": die} for seq, obs, die in log))
    report = reported("--label-column", "die", stdin=text, status=1)
    assert truths(report) == [["fair", None, None, "loaded", None, "fair"], ["loaded", "fair"]]


def test_labels_that_name_no_state_are_matched_and_blank_lines_split():
    text = "1\thonest\n" * 20 + "\n" + "6\tcheat\n" * 9
    report = reported("--label-column", 2, "--split-on-blank", stdin=text)
    assert truths(report) == [["honest"] * 20, ["cheat"] * 9]
    assert report["evaluations"][0]["matches"] == {"fair": "honest", "loaded": "cheat"}


@pytest.mark.parametrize(
    ("column", "value"),
    [("state", lambda t: "NV"), ("state", lambda t: "NVNJ"[t % 2 :][:2]), ("label", "r{}".format)],
)
def test_a_column_that_holds_something_else_is_not_taken_for_labels(column, value):
    rolls = enumerate((FAIR[:150] + [6] * 30) * 30)
    report = reported(stdin=f"obs,{column}\n" + "".join(f"{n},{value(t)}\n" for t, n in rolls))
    assert (report["evaluations"], report["epochs"][0]["parts"][0]["labels"]) == ([], None)
    assert f"--label-column {column}" in report["notes"][0]


@pytest.mark.parametrize(
    ("text", "flags"), [("state\n6\n", []), ("x,state\n1,6\n", ["--column", "state"])]
)
def test_observations_in_a_column_called_state_are_no_labels(text, flags):
    report = reported(*flags, stdin=text)
    assert (report["status"]["observations"], report["evaluations"]) == (1, [])


def test_labels_are_found_under_a_title_and_in_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "log.csv")
    text = "Table 7\n\nObs;Label\n6;loaded\n1;fair\n"
    threading.Thread(target=pipe.write_text, args=[text], daemon=True).start()
    assert truths(reported(pipe)) == [["loaded", "fair"]]


def test_a_recording_is_drawn_with_its_lag(tmp_path):
    record(tmp_path / "night.jsonl", messages(30), messages(60), lag=7)
    report = reported(tmp_path / "night.jsonl")
    assert (report["status"]["observations"], report["status"]["streams"]) == (60, 3)
    assert [model["lag"] for model in report["models"].values()] == [7]


def test_from_and_to_take_times_or_positions():
    rolls = [6] * 30 + FAIR[:300] + [6] * 30 + FAIR[300:450]
    timed = lines(*({"obs": n, "time": 1_750_000_020 + t} for t, n in enumerate(rolls)))
    for text, *flags in (
        (timed, "2025-06-15T15:12:00Z", "--to", "2025-06-15T15:13:40Z"),
        (timed, "2025-06-15 17:12", "--to", "t=400", "--timezone", "Europe/Berlin"),
        (lines(*rolls), 300, "--to", 400),
    ):
        report = reported("--from", *flags, stdin=text)
        assert list(held(report["epochs"][0], "decisions")) == list(range(300, 401))
        assert [330 < alert["t"] < 360 for alert in report["alerts"]] == [True]
        assert report["status"]["observations"] == 101
    for flags, message in {
        ("--from", "2025-06-15"): "no times",
        ("--to", "soon"): "no time or position",
        ("--from", "t=9", "--to", "t=3"): "is after",
        ("--from", "t=9000"): "no observations from t = 9,000",
    }.items():
        assert message in run("report", "casino", *flags, stdin=lines(*rolls), status=2).stderr


def test_alerts_come_before_stretches_when_room_is_short_and_stream_gives_more(monkeypatch):
    monkeypatch.setattr(excerpt, "DETAIL_NUMBERS", 2400)
    rolls = FAIR[:5000] + [6] * 40 + FAIR[5000:]
    report = reported(stdin=lines(*rolls))
    (alert,), kept = report["alerts"], held(report["epochs"][0], "decisions")
    assert set(range(alert["since"] - 50, alert["ended_t"] + 50)) <= kept.keys()
    assert len(kept) <= 400
    assert "of the short stretches" in report["notes"][0]
    monkeypatch.setattr(excerpt, "DETAIL_NUMBERS", 40_000)
    report = reported(stdin=lines(*rolls))
    assert (len(held(report["epochs"][0], "decisions")) < len(rolls), report["notes"]) == (True, [])
    report = reported("--stream", "default", stdin=lines(*rolls))
    assert (len(held(report["epochs"][0], "decisions")), report["notes"]) == (len(rolls), [])


def test_what_is_past_a_limit_is_counted_and_can_be_asked_for(monkeypatch):
    for limit in "MOST_STREAMS", "MOST_ALERTS":
        monkeypatch.setattr(excerpt, limit, 3)
    text = lines(*({"stream": f"s{i}", "obs": 6} for i in range(9) for _ in range(20)))
    report = reported(stdin=text)
    assert (report["status"]["streams"], report["status"]["alerts"]) == (9, 9)
    assert [each["stream"] for each in report["streams"]] == ["s0", "s1", "s2"]
    assert ["--stream" in note for note in report["notes"]] == [True, True]
    assert [each["stream"] for each in reported("--stream", "s0", stdin=text)["alerts"]] == ["s0"]


def test_an_empty_log_gives_an_empty_report():
    assert reported("--label-column", "state")["streams"] == []


def test_mistakes_are_refused_and_spoil_no_file(tmp_path):
    (log := tmp_path / "log").write_text("6\n")
    assert "overwritten" in run("report", "casino", log, "-o", log, status=2).stderr
    load("casino").save(model := tmp_path / "default.toml")
    for name in model, tmp_path:
        assert "overwritten" in run("report", name, log, "-o", model, status=2).stderr
    assert load(model).states == ("fair", "loaded")
    assert "no folder" in run("report", "casino", log, "-o", tmp_path / "a/b", status=2).stderr
    assert "'nobody'" in run("report", "casino", log, "--stream", "nobody", status=2).stderr
    assert log.read_text() == "6\n"


def test_a_lasting_cheat_ranks_above_two_brief_ones():
    honest = FAIR[:1000]
    rolls = {"brief": ([6] * 22 + honest) * 2, "lasting": [6, 6, 6, 1, 6, 2] * 40 + honest}
    report = reported(stdin=lines(*({"stream": s, "obs": x} for s in rolls for x in rolls[s])))
    assert [(each["stream"], each["alerts"]) for each in report["streams"]] == [
        ("lasting", 1),
        ("brief", 2),
    ]
    (peak,) = (each["peak_evidence"] for each in report["alerts"] if each["stream"] == "lasting")
    assert report["streams"][0]["evidence"] == peak > 1e40


def test_an_observation_that_is_held_in_full_takes_under_three_bytes():
    rolls = load("casino").sample(100_000, seed=0)[0]
    empty, page = (
        run("report", "casino", stdin=text).stdout for text in ("", lines(*map(int, rolls)))
    )
    assert len(page) - len(empty) < 3 * len(rolls)
