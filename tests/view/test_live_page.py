"""The page in Chromium, against the real daemon and broker."""

import socket
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.broker import free_port, wait_until
from tests.support.browser import HOSTILE, PHONE, chromium, figure, painted, pointed_at, visit
from tests.support.daemon import ask, send

HONEST = [1, 2, 3, 4, 5] * 10
CHEATING = HONEST + [6] * 50


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def client(broker):
    return broker.client("streamhmm/response/#", "streamhmm/out/+/alert")


@pytest.fixture
def daemon(serve, broker):
    return serve(broker, "--http", free_port())


def names(page):
    return page.locator("#rows .name")


def test_alerts_come_first_and_the_timeline_follows_the_stream(browser, daemon, client, broker):
    with visit(browser, daemon.http) as page:
        expect(page.locator("#no-rows")).to_contain_text("Waiting")
        expect(page.locator("#link")).to_have_text(f"Connected to {broker.url}")
        send(client, [("table-10", HONEST), ("table-2", HONEST), ("table-9", CHEATING)])
        expect(names(page)).to_have_text(["table-9", "table-2", "table-10"])
        expect(figure(page, "Observations")).to_have_text("200")
        (alert,) = client.wait_for(1, "streamhmm/out/+/alert")
        expect(page.locator("#rows a").first).to_contain_text(alert["reason"])
        expect(page.locator("#rows .state b")).to_have_text(["loaded", "fair", "fair"])
        expect(page.locator("#banner")).to_contain_text(f"Fired at t = {alert['t']}")
        assert "1 alert" in page.title()
        assert all(painted(page, colour) for colour in ("--alert", "--state-0", "--state-1"))

        place, seen, _, decided = pointed_at(page, 0.025)
        assert (place, seen, decided) == ("t = 2", "Observations: 3", "Decisions: fair")
        assert pointed_at(page, 0.675)[::3] == ["t = 67", "Decisions: loaded"]
        assert pointed_at(page, 0.685)[::3] == ["t = 68", "Decisions: not yet"]

        names(page).get_by_text("table-2").click()
        expect(page.locator("#name")).to_have_text("table-2")
        expect(page.locator("#banner")).to_be_hidden()
        assert not painted(page, "--alert")
        send(client, [("table-2", HONEST)])
        expect(page.locator("canvas")).to_have_accessible_name(
            "Observations; Posterior; Decisions; from t = 0 to 99"
        )
        page.get_by_label("Zoom in").click()
        page.get_by_label("Earlier").click()
        assert page.locator("canvas").get_attribute("aria-label").endswith("t = 25 to 74")

        assert ask(client, "flush", stream="table-9")["ok"]
        expect(names(page)).to_have_text(["table-2", "table-9", "table-10"])
        assert ask(client, "forget", stream="table-9")["ok"]
        expect(names(page)).to_have_text(["table-2", "table-10"])


def test_names_and_payloads_stay_text_and_fit_a_phone(browser, daemon, client):
    long_name, payload = "w" * 256, "<script>alert(2)</script>"
    send(
        client, [(HOSTILE, CHEATING), (long_name, HONEST), ("a&stream=b", "6"), (HOSTILE, payload)]
    )
    with visit(browser, daemon.http, viewport=PHONE) as page:
        expect(names(page)).to_have_text([HOSTILE, "a&stream=b", long_name])
        expect(page.locator("#rejections")).to_contain_text(payload)
        for name in (HOSTILE, "a&stream=b", long_name):
            expect(page.locator("#detail")).to_be_hidden()
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
            page.get_by_title(name).click()
            expect(page.locator("#overview")).to_be_hidden()
            expect(page.locator("#name")).to_have_text(name)
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
            page.get_by_text("All streams", exact=False).first.click()


def test_it_reconnects_and_open_alerts_outlive_a_crash(browser, daemon, client, broker):
    send(client, [("cheat", CHEATING), ("honest", HONEST)])
    with visit(browser, daemon.http) as page:
        expect(names(page)).to_have_count(2)
        reason = page.locator("#banner strong").inner_text()
        for stop in (daemon.kill, daemon.stop):
            stop()
            expect(page.locator("#link")).to_contain_text("The daemon is not answering")
            daemon.start()
            expect(page.locator("#link")).to_contain_text("Connected")
            expect(page.locator("#banner strong")).to_have_text(reason)
            expect(figure(page, "Alerts")).to_have_text("1")
        expect(page.locator("#no-timeline")).to_be_visible()
        send(client, [("cheat", [6] * 10)])
        expect(page.locator("canvas")).to_be_visible()
        assert pointed_at(page, 0.05)[0] == "t = 100"
        assert painted(page, "--alert")
        broker.stop()
        expect(page.locator("#link")).to_contain_text("Not connected")


def test_ten_thousand_streams_and_a_stalled_browser(browser, daemon, client):
    stalled = socket.socket()
    stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    stalled.connect(("127.0.0.1", urlsplit(daemon.http).port))
    stalled.sendall(b"GET /api/view HTTP/1.1\r\nHost: localhost\r\n\r\n" * 500)  # and never reads
    send(client, [("table-9876", CHEATING)])
    client.publish("streamhmm/in", [{"stream": f"table-{i}", "obs": 1} for i in range(10_000)])
    wait_until(lambda: daemon.metric("observations_total") == 10_100, "every observation")
    with stalled, visit(browser, daemon.http) as page:
        expect(figure(page, "Streams")).to_have_text("10,000")
        expect(names(page)).to_have_text(["table-9876", *(f"table-{i}" for i in range(49))])
        page.get_by_role("button", name="Next").click()
        expect(names(page).first).to_have_text("table-49")
        expect(page.locator("#range")).to_contain_text("100 of 10,000")
        page.get_by_label("Find a stream").fill("TABLE-7777")
        expect(names(page)).to_have_text(["table-7777"])
        expect(page.locator("#name")).to_have_text("table-7777")
        assert pointed_at(page, 0.5)[:2] == ["t = 0", "Observations: 1"]
