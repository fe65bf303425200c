"""The system's Chromium, headless, with every complaint of a page kept for the test to check."""

import contextlib
import csv
import io
import random
import re

from playwright.sync_api import expect, sync_playwright

from tests.support.broker import program

HOSTILE = "<img src=x onerror=alert(1)>"
PHONE = {"width": 390, "height": 844}
#: Rolls that raise no alert.
FAIR = random.Random(4).choices(range(1, 7), k=6000)
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]

expect.set_options(timeout=60_000)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=_QUIET)
        yield browser
        browser.close()


@contextlib.contextmanager
def visit(browser, url, **settings):
    """Fails on a script error, a dialog, an image, or a request that leaves the page's origin."""
    page, faults = browser.new_page(**settings), []
    origin = url.partition("#")[0] if url.startswith("file:") else "/".join(url.split("/")[:3])
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
    page.on(
        "request",
        lambda r: r.url.removeprefix("blob:").startswith((origin, "null/")) or faults.append(r.url),
    )
    page.set_default_timeout(60_000)
    page.goto(url)
    yield page
    assert page.locator("img").count() == 0
    page.close()
    assert not faults


def figure(page, name):
    return page.locator("#figures div", has=page.get_by_text(name, exact=True)).locator("dd")


def names(page):
    return page.locator("#rows .name")


def choose(page, stream):
    names(page).get_by_text(stream, exact=True).click()
    expect(page.locator("#name")).to_have_text(stream)


def lane(page, title):
    return page.locator("#chart .lane", has=page.get_by_role("heading", name=title, exact=True))


def expect_range(page, first, last):
    label = re.compile(rf"t\s=\s{first:,} to {last:,}$")
    expect(page.locator("#surface")).to_have_attribute("aria-label", label)


def shown_range(page):
    label = page.locator("#surface").get_attribute("aria-label")
    numbers = [int(number) for number in re.findall(r"\d+", label.replace(",", ""))]
    return numbers[0], numbers[-1]


def pointed_at(page, t):
    """The tip's lines, with the pointer on this observation."""
    surface = page.locator("#surface")
    expect(surface).to_be_visible()
    first, last = shown_range(page)
    x = (t + 0.5 - first) / (last + 1 - first) * surface.bounding_box()["width"]
    surface.hover(position={"x": x, "y": 40})
    return tip(page)


def tip(page):
    expect(page.locator("#tip")).to_be_visible()
    return page.locator("#tip").inner_text().replace("\xa0", " ").splitlines()


def saved(page, link):
    """The rows of the CSV file that a click on this gives."""
    with page.expect_download() as download:
        link.click()
    return list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
