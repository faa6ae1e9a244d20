"""A real browser on a real server."""

import re
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from oddflow.common.health import Health
from tests import needs
from tests.serving import served

PHONE = {"width": 360, "height": 700}
SLOW_CLICKS_SECONDS = 0.9
# A toast goes after some seconds, which a slow machine can take to look at it.
LASTING_TOASTS = "{ const set = setTimeout; setTimeout = (act, ms) => set(act, ms > 5000 ? 100 * ms : ms) }"
expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    program = needs.program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])


@contextmanager
def page_on(browser, client, *, signed_in=True, **options):
    """The test fails on a script error, or on a request to anywhere else."""
    url, faults = str(client.base_url), []
    with browser.new_context(base_url=url, **options) as context:
        if signed_in:  # without the load of the page that the printed link costs
            key = client.headers["Authorization"].removeprefix("Bearer ")
            context.add_init_script(f"if (location.host) localStorage.signIn = '{key}'")
        context.add_init_script(LASTING_TOASTS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda each: each.url.startswith((url, "data:", "blob:")) or faults.append(each.url))
        yield page
    assert faults == [], faults


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def health():
    return Health()


@pytest.fixture
def client(database, health):
    with served(database, health) as client:
        yield client


@pytest.fixture
def page(browser, client):
    with page_on(browser, client) as page:
        yield page


def poll(page):
    """What the page does by itself every two seconds."""
    page.evaluate("dispatchEvent(new Event('refresh'))")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def count(locator):
    return int(re.sub(r"\D", "", locator.text_content()))


def search_for(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def click_twice_slowly(page, target, first_has_acted):
    """The second click comes once the page has changed under the pointer. Both are dated, however long that takes."""
    target.hover()
    box, mouse, now = target.bounding_box(), page.context.new_cdp_session(page), time.time()
    click = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2, "button": "left", "clickCount": 1}
    for moment in (now - SLOW_CLICKS_SECONDS, now):
        for half in ("mousePressed", "mouseReleased"):
            mouse.send("Input.dispatchMouseEvent", {"type": half, "timestamp": moment, **click})
        first_has_acted()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def downloaded(page, target):
    with page.expect_download() as download:
        target.click()
    return download.value.path()
