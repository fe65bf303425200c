"""`streamhmm report`."""

import base64
import json
import re
import tracemalloc

import numpy as np
import pytest
from playwright.sync_api import expect

from streamhmm import evaluate, load
from streamhmm.history.lanes import FULL_SHARE, NO_SHARE, Lanes
from streamhmm.history.timelines import MAX_BINS, MAX_TIMELINES, Timelines
from tests.support.browser import HOSTILE, PHONE, chromium, figure, painted, pointed_at, visit
from tests.support.cli import run
from tests.support.recordings import messages, record

CASINO = load("casino")


def reported(*arguments, **settings):
    page = run("report", "casino", *arguments, **settings).stdout
    return json.loads(re.search('"application/json">(.*)</script>', page)[1])


def shares(lane):
    return np.array([list(base64.b64decode(row)) for row in lane["shares"]])


def truth_of(report, row=0):
    names = report["sheets"][0]["layout"]["lanes"][-1]["labels"]
    columns = shares(report["rows"][row]["timeline"]["lanes"][-1]).T
    return [None if column[0] == NO_SHARE else names[column.argmax()] for column in columns]


def lines(*objects):
    return "".join(f"{json.dumps(each)}\n" for each in objects)


def test_it_draws_in_a_browser_from_one_file_and_names_stay_text(tmp_path):
    names, log, page_file = (
        [HOSTILE, "</script><!--<script>"],
        tmp_path / "log",
        tmp_path / "r.html",
    )
    rolls = [(1, "fair")] * 50 + [(6, "loaded")] * 50
    log.write_text(
        lines(
            {"stream": names[1], "obs": "<b>9</b>", "state": "fair"},
            {"stream": names[1], "obs": 2, "state": "<i>odd</i>"},
            *({"stream": names[0], "obs": roll, "state": state} for roll, state in rolls),
        )
    )
    run("report", "casino", log, "-o", page_file, status=1)
    with chromium() as browser, visit(browser, page_file.as_uri()) as page:
        expect(page.locator("#rows .name")).to_have_text(names)
        expect(figure(page, "Alerts")).to_have_text("1")
        expect(page.locator("#rejections")).to_contain_text("<b>9</b>")
        expect(page.locator("#sweep")).to_contain_text("Lag 32, drawn")
        assert painted(page, "--alert")
        assert pointed_at(page, 0.995)[-2:] == ["Decisions: loaded", "Truth: loaded"]
        page.mouse.down()
        pointed_at(page, 0.5)
        page.mouse.up()
        assert re.search("t = 50 to 9[89]$", page.locator("canvas").get_attribute("aria-label"))
        page.set_viewport_size(PHONE)
        page.get_by_title(names[1]).click()
        assert pointed_at(page, 0.5)[-1] == "Truth: <i>odd</i>"
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_a_simulated_log_shows_decodes_decisions_its_truth_and_evaluates_sweep(tmp_path):
    log = tmp_path / "log.csv"
    run("simulate", "casino", "-n", 5000, "--streams", 3, "--seed", 0, "-o", log)
    table = np.genfromtxt(log, delimiter=",", names=True, dtype=None, encoding="utf-8")
    report, records = reported(log, "--lag", 5), run("decode", "casino", log, "--lag", 5).records()
    streams = [table[table["stream"] == row["stream"]] for row in report["rows"]]
    for index, row in enumerate(report["rows"]):
        own = [each for each in records if each["stream"] == row["stream"]]
        decided = shares(row["timeline"]["lanes"][2]).argmax(axis=0).tolist()
        assert decided == [each["state_index"] for each in own if each["type"] == "decision"]
        assert [e["t"] for e in row["episodes"]] == [e["t"] for e in own if e["type"] == "alert"]
        assert truth_of(report, index) == streams[index]["state"].tolist()
    wanted = evaluate(CASINO, [s["obs"] for s in streams], [s["state"] for s in streams], lag=5)
    assert report["evaluation"]["sweep"] == [list(score) for score in wanted.sweep]


def test_labels_keep_their_places_through_gaps_repeats_rejections_and_restarts():
    log = [(41, 6, "fair"), (42, 9, "fair"), (45, 6, "loaded"), (45, 6, "fair"), (46, 1, None)]
    log += [(47, 1, "FAIR"), (0, 2, "loaded"), (1, 3, "fair")]
    text = lines(*({"seq": seq, "obs": obs, "die": die} for seq, obs, die in log))
    report = reported("--label-column", "die", stdin=text, status=1)
    assert truth_of(report, 0) == ["fair", None, None, "loaded", None, "fair"]
    assert truth_of(report, 1) == ["loaded", "fair"]


def test_labels_that_name_no_state_get_rows_of_their_own_and_blank_lines_split():
    text = "1\thonest\n" * 20 + "\n" + "6\tcheat\n" * 9
    report = reported("--label-column", 2, "--split-on-blank", stdin=text)
    assert report["sheets"][0]["layout"]["lanes"][-1]["labels"] == ["honest", "cheat"]
    assert [truth_of(report, row) for row in (0, 1)] == [["honest"] * 20, ["cheat"] * 9]
    assert report["evaluation"]["matches"] == {"fair": "honest", "loaded": "cheat"}


@pytest.mark.parametrize(
    ("text", "flags"), [("state\n6\n", []), ("x,state\n1,6\n", ["--column", "state"])]
)
def test_observations_in_a_column_called_state_are_no_labels(tmp_path, text, flags):
    (tmp_path / "log").write_text(text)
    report = reported(tmp_path / "log", *flags)
    assert (report["observations"], report["evaluation"]) == (1, None)


def test_labels_are_found_under_a_title(tmp_path):
    (tmp_path / "log.csv").write_text("Table 7\n\nObs;Label\n6;loaded\n1;fair\n")
    assert truth_of(reported(tmp_path / "log.csv")) == ["loaded", "fair"]


def test_a_recording_is_drawn_with_its_lag(tmp_path):
    record(tmp_path / "night.jsonl", messages(30), messages(60), lag=7)
    report = reported(tmp_path / "night.jsonl")
    assert (report["observations"], report["streams"], report["sheets"][0]["lag"]) == (60, 3, 7)
    assert report["sheets"][0]["layout"]["lanes"][-1]["title"] == "Decisions"


def test_streams_past_the_limit_are_counted_and_can_be_asked_for():
    text = lines(*({"stream": f"s{i}", "obs": 1, "time": i} for i in range(MAX_TIMELINES + 9)))
    report = reported(stdin=text)
    assert (report["streams"], len(report["rows"])) == (MAX_TIMELINES + 9, MAX_TIMELINES)
    assert "--stream" in report["note"]
    (row,) = reported("--stream", f"s{MAX_TIMELINES}", stdin=text)["rows"]
    assert row["times"] == [MAX_TIMELINES] * 2


def test_an_empty_log_gives_an_empty_report():
    assert reported("--label-column", "state")["rows"] == []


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


def test_merged_bins_hold_the_right_shares_in_memory_that_does_not_grow():
    timelines, random, held = Timelines(Lanes(CASINO)), np.random.default_rng(0), []
    size, beliefs = 1 << 16, np.full((1 << 16, 2), 0.5)
    faces = random.integers(0, 6, (32, size))
    tracemalloc.start()
    for part, values in enumerate(faces):
        positions = np.arange(size) + part * size
        timelines.observe(np.zeros(size, int), positions, values[:, None] * 1.0, beliefs)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < held[1] + 100_000
    timelines.observe(np.array([63]), np.array([0]), np.zeros((1, 1)), beliefs[:1])
    drawn = timelines.render(0)
    assert drawn["width"] == 4 * faces.size // MAX_BINS
    sixes = (faces.reshape(-1, drawn["width"]) == 5).mean(axis=1)
    assert list(drawn["lanes"][0]["shares"][5]) == np.rint(sixes * FULL_SHARE).tolist()
