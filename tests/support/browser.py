"""The system's Chromium, headless, with every complaint of a page kept for the test to check."""

import contextlib

from playwright.sync_api import expect, sync_playwright

from tests.support.broker import program

HOSTILE = "<img src=x onerror=alert(1)>"
PHONE = {"width": 390, "height": 844}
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
    origin = url if url.startswith("file:") else "/".join(url.split("/")[:3])
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
    page.on("request", lambda r: r.url.startswith(origin) or faults.append(r.url))
    page.goto(url)
    yield page
    assert page.locator("img").count() == 0
    page.close()
    assert not faults


def figure(page, name):
    return page.locator("#figures div", has=page.get_by_text(name, exact=True)).locator("dd")


def pointed_at(page, fraction):
    """The tooltip's lines, this far along the timeline."""
    canvas = page.locator("canvas")
    expect(canvas).to_be_visible()
    left, right = page.evaluate("[streams.timeline.left, streams.timeline.right]")
    canvas.hover(position={"x": left + fraction * (right - left), "y": 90})
    return page.locator("#tip").inner_text().splitlines()


def painted(page, colour):
    """Whether the timeline shows an area in this one of the style sheet's colours."""
    return page.evaluate(
        """name => {
            const canvas = document.querySelector("canvas");
            const hex = getComputedStyle(canvas).getPropertyValue(name);
            const wanted = [1, 3, 5].map(at => parseInt(hex.substr(at, 2), 16)).concat(255);
            const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            let count = 0;
            for (let at = 0; at < data.length; at += 4)
                count += wanted.every((value, channel) => data[at + channel] === value);
            return count > 500;
        }""",
        colour,
    )
