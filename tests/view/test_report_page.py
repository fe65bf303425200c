"""Reports in Chromium, on the screen and on paper."""

import json
import re
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from streamhmm import HMM, Categorical, Gaussian
from streamhmm.view import excerpt
from tests.support.broker import program
from tests.support.browser import (
    FAIR,
    HOSTILE,
    PHONE,
    choose,
    expect_range,
    figure,
    fits_its_width,
    lane,
    names,
    pointed_at,
    saved,
    shown_range,
    visit,
)
from tests.support.cli import run
from tests.support.fleets import CASINO

HONEST, CHEATING = FAIR[:150], [6] * 30
START = 1_750_000_000  # 2025-06-15T15:06:40Z
FRIDGE = """
format = 2
emission = { power = "gaussian", door = "categorical" }
symbols = { door = ["open", "shut"] }
start = "stationary"
every = "10s"
hold = "1m"
[states.on]
to = { on = 0.99, off = 0.01 }
emit = { power = { mean = 80, variance = 4 }, door = [0.1, 0.9] }
[states.off]
to = { on = 0.01, off = 0.99 }
emit = { power = { mean = 5, variance = 4 }, door = [0.1, 0.9] }
[[alert.rule]]
state = "on"
longer_than = "2m"
"""


@pytest.fixture
def report(tmp_path):
    """The address of the report on these messages, or this text."""

    def of(log, *flags, model="casino", status=0):
        text = log if isinstance(log, str) else "".join(f"{json.dumps(each)}\n" for each in log)
        (tmp_path / "log").write_text(text)
        if not isinstance(model, str):
            model.save(model := tmp_path / "model.toml")
        run("report", model, tmp_path / "log", "-o", tmp_path / "r.html", *flags, status=status)
        return (tmp_path / "r.html").as_uri()

    return of


def table(stream, rolls):
    return [{"stream": stream, "obs": roll, "time": START + t} for t, roll in enumerate(rolls)]


def test_a_pdf_holds_every_alert_and_its_timeline(browser, report, tmp_path):
    cheats = {f"table-{n}": HONEST[: 10 * n] + CHEATING + FAIR[150:300] for n in range(1, 12)}
    cheats["table-1"] += CHEATING + FAIR[300:450]
    log = [each for name in cheats for each in table(name, cheats[name])] + table("calm", HONEST)
    with visit(browser, report(log), viewport=PHONE, timezone_id="UTC") as page:
        expect(figure(page, "Alerts")).to_have_text("12")
        page.pdf(path=tmp_path / "r.pdf", format="A4")
    alerts = run("decode", "casino", tmp_path / "log", "--only", "alert").records("alert")
    text = subprocess.check_output([program("pdftotext"), "-layout", tmp_path / "r.pdf", "-"])
    printed = text.decode().replace("\xa0", " ")
    assert len(alerts) == 12
    assert printed.count("Posterior") == 12 + len(alerts)
    close_ups = re.split(r"(table-\d+), alert (\d) of \d", printed)[1:]
    shown = {(name, int(n)): rest for name, n, rest in zip(*[iter(close_ups)] * 3, strict=True)}
    for alert in alerts:
        own = [each for each in alerts if each["stream"] == alert["stream"]]
        body, _, caption = shown[alert["stream"], own.index(alert) + 1].partition("Epoch 0")
        assert "\f" not in body.strip(), "it is split over two pages"
        assert re.search(rf"t = {alert['t']}\b", body)
        assert all(title in body for title in ("Observations", "Posterior", "Decisions", "15:0"))
        first, last = map(int, re.search(r"t = (\d+) to (\d+)", caption).groups())
        assert first <= alert["since"] <= alert["t"] <= last

    pages = [page for page, body in enumerate(printed.split("\f"), 1) if ", alert " in body]
    for number in pages:
        command = [program("pdftoppm"), "-r", 40, "-f", number, "-l", number, tmp_path / "r.pdf"]
        picture = subprocess.check_output(list(map(str, command))).split(b"\n", 3)[3]
        pixels = np.frombuffer(picture, np.uint8).reshape(-1, 3)
        for colour in "b3261e", "e69f00":  # An alert's, and the loaded state's.
            assert (pixels == list(bytes.fromhex(colour))).all(axis=1).sum() > 50


def test_every_alert_can_be_paged_to_and_saved_and_evidence_ranks(browser, report):
    log = table("a-lucky", FAIR + [6] * 13) + table("b-honest", HONEST)
    log += table("table-11", (CHEATING + HONEST) * 210) + table("=1+1", CHEATING)
    with visit(browser, report(log) + "#stream=table-11") as page:
        expect(page.locator("#name")).to_have_text("table-11")
        expect(names(page)).to_have_text(["table-11", "=1+1", "a-lucky", "b-honest"])
        verdicts = [f"Verdict: {each}" for each in ("alert", "alert", "inconclusive", "clear")]
        expect(page.locator("#rows .badge")).to_have_text(verdicts)
        for _ in range(20):
            page.locator("#stream-alerts").get_by_text("Next").click()
        expect(page.locator("#stream-alerts .place")).to_have_text("201–210 of 210")  # noqa: RUF001
        rows = saved(page, page.locator("#save-alerts button"))
        assert len(rows) == 212
        assert {row["stream"] for row in rows} == {"table-11", "a-lucky", "'=1+1"}


def test_a_short_stretch_in_a_long_log_is_seen_listed_and_read(browser, report, monkeypatch):
    monkeypatch.setattr(excerpt, "DETAIL_NUMBERS", 20_000)
    rolls = [1, 2, 3, 4, 5, 6] * 50_000
    rolls[1200:1220] = [6] * 20
    rolls[200_000:200_080] = [6, 6, 6, 2] * 20
    with visit(
        browser, report("\n".join(map(str, rolls)), model=CASINO.replace(alert=None))
    ) as page:
        expect_range(page, 0, 299_999)
        mark = lane(page, "Decisions").locator(".row", has_text="loaded").locator("path")
        assert min(mark.bounding_box()[side] for side in ("width", "height")) >= 1
        page.get_by_label("State of the stretches").select_option("loaded")
        page.get_by_label("Longest first").check()
        expect(page.locator("#stretches td:last-child")).to_have_text(
            [re.compile(r"[78]\d"), re.compile(r"2\d")]
        )
        page.locator("#stretches").get_by_role("link", name="loaded").first.click()
        expect(page.locator("#shown")).not_to_contain_text("steps")
        first, last = shown_range(page)
        assert first < 200_000 < 200_080 < last < first + 200
        for t in 199_999, 200_000, 200_003:
            assert pointed_at(page, t)[:2] == [f"t = {t:,}", f"Observations: {rolls[t]}"]
        rows = saved(page, page.locator("#save").get_by_text("observations"))
        assert [int(row["obs"]) for row in rows] == rolls[first : last + 1]
        for _ in range(3):
            page.get_by_label("Zoom out").click()
        expect(page.locator("#save")).to_contain_text("held in full")
        assert re.fullmatch(r"t = [\d,]+ to [\d,]+", pointed_at(page, shown_range(page)[0] + 9)[0])


@pytest.mark.parametrize(
    ("labels", "shown"), [(("honest", "cheat"), ("honest", "cheat")), ((0, 1), ("fair", "loaded"))]
)
def test_a_label_has_the_colour_of_its_state(browser, report, labels, shown):
    log = [{"obs": 6, "state": labels[1]}] * 30 + [{"obs": n, "state": labels[0]} for n in HONEST]
    with visit(browser, report(log)) as page:
        expect(lane(page, "Truth").locator(".names")).to_have_text(list(shown))
        truth, decided = (
            lane(page, title).locator("path").evaluate_all("all => all.map(p => p.style.fill)")
            for title in ("Truth", "Decisions")
        )
        assert truth == decided
        assert f"Truth: {shown[1]}" in pointed_at(page, 3)
        expect(page.locator(".accuracy")).to_contain_text("Lag 32, drawn")


def test_twenty_faces_and_states_have_their_names_in_full(browser, report):
    states = [f"a state whose name is long, number {n}" for n in range(20)]
    emission = Categorical(np.eye(20) * 0.8 + 0.01, range(1, 21))
    d20 = HMM(np.full(20, 0.05), np.full((20, 20), 0.05), emission, states)
    with visit(browser, report("1\n20\n7\n", model=d20), viewport=PHONE) as page:
        faces, decided = (lane(page, t).locator(".names") for t in ("Observations", "Decisions"))
        expect(faces).to_have_text([str(face) for face in range(1, 21)])
        expect(decided).to_have_text(states)
        expect(lane(page, "Posterior").locator(".key")).to_have_text(states)
        assert decided.last.evaluate("name => name.scrollWidth <= name.clientWidth")
        lines = pointed_at(page, 1)
        assert (lines[1], lines[-1]) == ("Observations: 20", f"Decisions: {states[19]}")
        assert fits_its_width(page)


def test_every_feature_is_drawn_and_the_posterior_is_rounded_once(browser, report):
    features = [f"sensor {n}" for n in range(7)]
    emission = Gaussian([[0] * 7, [0.3] * 7], [[1] * 7] * 2, features=features)
    model = HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission, ["off", "on"])
    readings = np.random.default_rng(0).normal(size=(20, 7))
    readings[:, 5] = 2.5
    log = [dict(zip(features, row, strict=True)) for row in readings.tolist()]
    with visit(browser, report(log, model=model)) as page:
        titles = ["Alerts", *features, "Posterior", "Decisions"]
        expect(page.locator("#chart h3")).to_have_text(titles)
        expect(lane(page, "sensor 5").locator(".names span")).to_have_text(["2.5"])
        top, bottom = lane(page, "sensor 0").locator(".names span").all_inner_texts()
        assert float(bottom) <= readings[:, 0].min() < readings[:, 0].max() <= float(top)
        assert max(len(top), len(bottom)) <= 4
        for t, (off, on) in list(enumerate(model.filter(readings)))[::4]:
            lines = pointed_at(page, t)
            assert f"sensor 6: {log[t]['sensor 6']}" in lines
            assert f"Posterior: off ({off:.1%}), on ({on:.1%})" in lines


def test_users_text_stays_text(browser, report):
    streams = [HOSTILE, "</script><!--<script>"]
    log = [
        {"stream": streams[1], "obs": "<b>9</b>", "state": "fair"},
        {"stream": streams[1], "obs": 2, "state": "<i>odd</i>"},
        *({"stream": streams[0], "obs": 6, "state": "loaded"} for _ in CHEATING),
    ]
    with visit(browser, report(log, status=1)) as page:
        expect(names(page)).to_have_text(streams)
        expect(page.locator("#rejections")).to_contain_text("<b>9</b>")
        choose(page, streams[1])
        assert pointed_at(page, 0)[-1] == "Truth: <i>odd</i>"
        page.pdf()


def test_symbols_beside_numbers_and_each_kind_of_alert_by_the_clock(browser, report, tmp_path):
    (model := tmp_path / "fridge.toml").write_text(FRIDGE)
    times = [*range(START, START + 400, 10), *range(START + 9000, START + 9400, 10)]
    log = [{"time": time, "power": 80 + time % 3, "door": "shut"} for time in times]
    with visit(browser, report(log, model=str(model)), timezone_id="UTC") as page:
        expect(page.locator("#chart h3")).to_contain_text(["power", "door"])
        kinds = page.locator("#stream-alerts .badge")
        expect(kinds.filter(has_text="SILENT")).to_have_count(1)
        expect(kinds.filter(has_text="RULE")).to_have_count(2)
        page.get_by_label("Time to go to").fill("2025-06-15T17:40:10")
        page.get_by_role("button", name="Go").click()
        expect(page.get_by_label("Epoch")).to_have_value("1")
        lines = pointed_at(page, 21)
        assert lines[:4] == ["2025-06-15 17:40:10 UTC", "t = 21", "power: 81", "door: shut"]
        assert lines[-1] == "Alert: on for longer than 2m"
