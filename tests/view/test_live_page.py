"""The page in Chromium, against one real daemon and broker. Each test has streams of its own."""

import json
import re
import socket
from datetime import datetime
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.broker import Broker, free_port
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
    tip,
    visit,
)
from tests.support.daemon import Daemon, ask, send
from tests.support.fleets import CASINO, folder_of, reading

HONEST = FAIR[:50]
CHEATING = HONEST + [6] * 50
RECOVERED = CHEATING + FAIR[50:250]


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture(scope="module")
def daemon(broker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("daemon")
    models = folder_of(folder / "models", {"default": CASINO, "gauge": reading("pressure")})
    with Daemon(broker.url, folder, "--http", free_port(), model=models) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def client(broker, daemon):
    return broker.client("streamhmm/response/#", "streamhmm/out/+/alert")


def test_times_are_in_the_viewers_zone_and_the_timeline_follows(browser, daemon, client, broker):
    start = datetime.fromisoformat("2025-07-01T09:00:00+09:00").timestamp()
    rolls = [{"obs": roll, "time": start + t} for t, roll in enumerate(RECOVERED)]
    send(client, [("timed", rolls[:100])])
    with visit(browser, f"{daemon.http}#stream=timed", timezone_id="Asia/Tokyo") as page:
        expect(page.locator("#link")).to_have_text(f"Connected to {broker.url}")
        expect(page.locator("#zone")).to_contain_text("Asia/Tokyo")
        expect_range(page, 0, 99)
        expect(page).to_have_title(re.compile("▲"))
        (alert,) = client.wait_for(1, "streamhmm/out/timed/alert")
        expect(page.locator("#banners strong")).to_have_text(alert["reason"])
        expect(page.locator("#chart .fired")).to_be_visible()
        expect(page.locator(".axis")).to_contain_text(re.compile("GMT.9.*09:00:20"))
        time, place, seen, _, decided = pointed_at(page, 2)
        assert (time, place) == ("2025-07-01 09:00:02 GMT+9", "t = 2")
        assert (seen, decided) == ("Observations: 3", "Decisions: fair")
        assert "Decisions: loaded" in pointed_at(page, 67)
        assert "Decisions: not yet" in pointed_at(page, 68)

        client.publish("streamhmm/request/acknowledge", {"id": alert["id"], "note": "<b>seen</b>"})
        expect(page.locator("#banners")).to_contain_text("<b>seen</b>")
        send(client, [("timed", rolls[100:])])
        expect_range(page, 0, 299)
        _, end = client.wait_for(2, "streamhmm/out/timed/alert")
        moments = alert["since"], alert["t"], end["t"]
        clocks = [datetime.fromtimestamp(start + t, ZoneInfo("Asia/Tokyo")) for t in moments]
        expect(page.locator("#stream-alerts time")).to_have_text([f"{c:%T} GMT+9" for c in clocks])
        expect(page.locator("#stream-alerts")).to_contain_text(end["reason"])
        expect(page.locator("#stretches time").last).to_contain_text("09:00:")

        page.get_by_label("Time to go to").fill("2025-07-01T09:02:10")
        page.get_by_role("button", name="Go").click()
        expect_range(page, 100, 160)


def test_focus_and_the_stream_being_read_stay_when_another_alerts(browser, daemon, client):
    send(client, [(f"seat-{number}", HONEST) for number in (10, 4, 5, 6, 7)])
    with visit(browser, daemon.http) as page:
        page.get_by_label("Find a stream").fill("SEAT- ")
        expect(names(page)).to_have_text(["seat-4", "seat-5", "seat-6", "seat-7", "seat-10"])
        expect(page).to_have_url(re.compile("stream=seat-4"))
        page.locator("#rows a", has_text="seat-5").focus()
        send(client, [("seat-7", CHEATING)])
        expect(names(page).first).to_have_text("seat-7")
        expect(page.locator("#name")).to_have_text("seat-4")
        page.keyboard.press("Enter")
        expect(page.locator("#name")).to_have_text("seat-5")

        page.locator("#surface").focus()
        for key in "Home", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft":
            page.keyboard.press(key)
        assert tip(page)[1:3] == ["t = 2", "Observations: 3"]


def test_a_zoom_is_dragged_kept_in_the_address_and_saved(browser, daemon, client):
    send(client, [("=zoomed", RECOVERED)])
    with visit(browser, f"{daemon.http}#stream=%3Dzoomed") as page:
        expect_range(page, 0, 299)
        pointed_at(page, 99)
        page.mouse.down()
        page.mouse.move(5, 5)
        page.mouse.up()
        expect_range(page, 0, 99)
        for first, last in (25, 74), (38, 62), (41, 60):
            page.get_by_label("Zoom in").click()
            expect_range(page, first, last)
        page.get_by_label("Zoom in").click()
        page.reload()
        expect_range(page, 41, 60)

        observations, stretches, alerts = (
            saved(page, page.locator("#save").get_by_text(name))
            for name in ("observations", "stretches", "alerts")
        )
        assert [int(row["obs"]) for row in observations] == RECOVERED[41:61]
        assert [row["state"] for row in stretches] == ["fair", "loaded"]
        assert [row["stream"] for row in alerts] == ["'=zoomed"]

        assert ask(client, "flush", stream="=zoomed")["ok"]
        send(client, [("=zoomed", FAIR[:100])])
        expect(page.get_by_label("Epoch")).to_be_visible()
        assert "Observations: 6" in pointed_at(page, 55)
        page.get_by_label("Epoch").select_option("1")
        expect_range(page, 0, 99)


def test_streams_without_readings_are_listed_with_their_own_rejections(browser, daemon, client):
    send(client, [("broken-a", f"bad{n}") for n in range(8)])
    send(client, [("broken-b", "junk")] * 6 + [("broken-null", [None] * 3)])
    with visit(browser, f"{daemon.http}#search=broken") as page:
        expect(page.locator("#rows .trouble")).to_have_text(
            ["Only bad input: 8 rejected", "Only bad input: 6 rejected", "No readings: 3 missing"]
        )
        expect(page.locator("#rows .state b")).to_have_count(0)
        choose(page, "broken-a")
        expect(page.locator("#stream-rejections code")).to_have_text(
            [f"bad{n}" for n in reversed(range(8))]
        )


def test_each_stream_has_its_models_lanes_and_the_values_that_were_sent(browser, daemon, client):
    readings = [1012.98, 1013.12] * 20 + [65535, 1013.05]
    send(client, [("gauge", [{"pressure": value} for value in readings])])
    with visit(browser, f"{daemon.http}#stream=gauge") as page:
        expect_range(page, 0, 41)
        for t in 0, 1, 40:
            assert f"pressure: {readings[t]}" in pointed_at(page, t)
        expect(lane(page, "pressure").locator(".names span")).to_have_text(["1013.12", "1012.98"])
        expect(lane(page, "pressure")).to_contain_text("off the scale: 65535")
        expect(lane(page, "Decisions").locator(".names")).to_have_text(["off", "on"])


def test_names_stay_text_and_a_phone_keeps_its_place(browser, daemon, client):
    awkward = [f"p {HOSTILE}", "p a&stream=b", "p " + "w" * 250 + "1", "p " + "w" * 250 + "2"]
    payload = "<script>alert(2)</script>"
    send(client, [(name, HONEST) for name in awkward] + [(awkward[0], payload)])
    send(client, [(f"p {number}", "1") for number in range(30)])
    with visit(browser, f"{daemon.http}#search=p", viewport=PHONE) as page:
        expect(names(page).filter(has_text=re.compile("^p "))).to_have_count(34)
        for name in awkward:
            row = names(page).get_by_text(name, exact=True)
            row.scroll_into_view_if_needed()
            assert row.evaluate("name => name.scrollWidth <= name.clientWidth")
            place = page.evaluate("scrollY")
            assert place > 0
            choose(page, name)
            expect(page.locator("#streams")).to_be_hidden()
            assert fits_its_width(page)
            if name == awkward[0]:
                expect(page.locator("#stream-rejections")).to_contain_text(payload)
                page.get_by_text("← All streams").click()
            else:
                page.go_back()
            expect(row).to_be_in_viewport()
            assert page.evaluate("scrollY") == pytest.approx(place, abs=2)
            assert fits_its_width(page)


def test_a_recovered_alert_and_every_stream_outlive_a_crash(browser, daemon, client):
    tables = [{"stream": f"table-{number}", "obs": 1} for number in range(400)]
    client.publish("streamhmm/in", tables)
    send(client, [("table-333", RECOVERED)])
    _, end = client.wait_for(2, "streamhmm/out/table-333/alert")
    with visit(browser, f"{daemon.http}#search=table") as page:
        recent = page.locator("#alerts tr", has_text="table-333")
        expect(page.locator("#range")).to_have_text("1–50 of 400")  # noqa: RUF001
        daemon.kill()
        expect(page.locator("#link")).to_contain_text("The daemon is not answering")
        daemon.start()
        expect(page.locator("#link")).to_contain_text("Connected")
        page.reload()
        page.locator("#next").click()
        expect(page.locator("#range")).to_have_text("51–100 of 400")  # noqa: RUF001
        expect(names(page).first).to_have_text("table-50")
        expect(recent).to_contain_text(end["reason"])
        recent.get_by_role("link").click()
        expect(page.locator("#name")).to_have_text("table-333")
        assert "Observations: 6" in pointed_at(page, 70)


def test_a_stalled_browser_holds_nobody_up_and_nothing_can_be_written(browser, daemon, client):
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", urlsplit(daemon.http).port))
        stalled.sendall(b"GET /api/streams HTTP/1.1\r\nHost: localhost\r\n\r\n" * 50)
        send(client, [("late", HONEST)])
        with visit(browser, f"{daemon.http}#stream=late") as page:
            expect_range(page, 0, 49)
            count = json.loads(daemon.get("api/status")[1])["observations"]
            expect(figure(page, "Observations")).to_have_text(f"{count:,}")
            assert page.request.post(f"{daemon.http}api/daemon").status == 405
    assert daemon.get("static/page.py")[0] == 404
