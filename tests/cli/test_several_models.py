"""`replay` and `report` with a folder of models, and with a recording of routes."""

import json

import pytest
from playwright.sync_api import expect

from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Message, Tick
from tests.support.browser import chromium, pointed_at, visit
from tests.support.cli import run
from tests.support.fleets import (
    CASINO,
    LEVEL,
    MODELS,
    ROUTES,
    START,
    TIMED,
    WAITING,
    folder_of,
    reading,
    traffic,
)
from tests.support.recordings import parts_of, record

HOUSE = {"office": reading("heat", "damp"), "fridge": reading("power")}


@pytest.fixture
def night(tmp_path):
    return tmp_path / "night.jsonl"


def test_a_recording_of_routes_replays_byte_for_byte_and_each_part_alone(night):
    events = traffic(0, routes=("one", "two"))
    events.insert(200, ROUTES.with_models(lambda m: LEVEL if m is CASINO else m).change(200))
    live = record(night, events[:100], events[100:], configuration=ROUTES)
    for parts, expected in (parts_of(night), "".join(live)), ([night], live[1]):
        assert run("replay", "recorded", *parts, "--no-flush", status=1).stdout == expected


def test_a_recording_is_followed_with_its_own_folder_and_decoded_afresh_with_another(
    night, tmp_path
):
    events = traffic(1)
    _, live = record(
        night, events[:50], events[50:], configuration=Configuration.of(MODELS, WAITING)
    )
    same = folder_of(tmp_path / "same", MODELS)
    assert run("replay", same, night, "--no-flush", status=1).stdout == live
    outcome = run("replay", folder_of(tmp_path / "other", MODELS | {"c": LEVEL}), night, status=1)
    assert "afresh" in outcome.stderr
    first = next(each for each in outcome.records("posterior") if each["stream"] == "c")
    assert (first["t"], list(first["posterior"])) == (0, ["low", "high"])


@pytest.mark.parametrize(
    "log",
    [
        "stream,power,heat,damp\nfridge,5,,\noffice,,1,2\n",
        '{"stream": "fridge", "power": 5}\n{"stream": "office", "damp": 2, "heat": 1}\n',
        'streamhmm/in/fridge {"power": 5}\nstreamhmm/in/office [1, 2]\n',
    ],
    ids=["table", "json", "capture"],
)
def test_models_with_different_features_share_a_log(tmp_path, log):
    (path := tmp_path / "log").write_text(log)
    outcome = run("replay", folder_of(tmp_path / "models", HOUSE), path)
    assert [each["obs"] for each in outcome.records("posterior")] == [5, [1, 2]]


def test_a_capture_s_named_levels_join_features(tmp_path):
    (path := tmp_path / "log").write_text("n/office/heat 1\nn/fridge/power 5\nn/office/damp 2\n")
    folder = folder_of(tmp_path / "models", HOUSE)
    outcome = run("replay", folder, path, "--topic", "n/{stream}/{feature}")
    assert [each["obs"] for each in outcome.records("posterior")] == [[1, None], 5, [1, 2]]


def test_ticks_replay_and_a_report_shows_the_silence(night, tmp_path):
    events = [Message(START + 0.5, stream, b"5") for stream in "ab"]
    events += [Tick(START + second) for second in range(1, 16)]
    (live,) = record(night, events, configuration=TIMED)
    assert '"kind":"silence"' in live
    assert run("replay", "recorded", night, "--no-flush").stdout == live
    run("report", "recorded", night, "-o", page := tmp_path / "report.html")
    with chromium() as browser, visit(browser, page.as_uri()) as shown:
        expect(shown.locator("#stream-alerts a")).to_have_text("no reading for over 9s")
        expect(shown.locator("#chart .fired")).to_be_visible()
        assert "1 in" not in shown.locator("#stream-alerts").inner_text()


def test_replay_counts_what_it_drops_as_decode_does(night):
    night.write_text('{"seq": 0, "obs": 6}\n' * 3)
    outcome = run("replay", "casino", night)
    assert "repeats" in outcome.stderr
    assert outcome.stdout == run("decode", "casino", night).stdout


def test_a_report_draws_each_stream_with_its_own_states_and_features(tmp_path):
    folder = folder_of(tmp_path / "models", HOUSE | {"default": CASINO})
    messages = [{"stream": "fridge", "power": 5}, {"stream": "table", "obs": 6}] * 20
    (log := tmp_path / "log").write_text("".join(f"{json.dumps(each)}\n" for each in messages))
    run("report", folder, log, "-o", page := tmp_path / "report.html")
    with chromium() as browser, visit(browser, page.as_uri()) as shown:
        expect(shown.locator("#rows .state b")).to_have_text(["loaded", "on"])
        assert "Observations: 6" in pointed_at(shown, 9)
        shown.locator("#rows a").last.click()
        expect(shown.locator("#name")).to_have_text("fridge")
        assert "power: 5" in pointed_at(shown, 9)
