"""A real browser on a real server."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from oddflow.common.health import Health
from tests import needs
from tests.serving import served

PHONE = {"width": 360, "height": 700}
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


def click_twice_slowly(page, target, first_has_acted):
    """The second click comes once the page has changed under the pointer."""
    target.hover()
    for _ in range(2):
        page.mouse.down()
        page.mouse.up()
        first_has_acted()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def downloaded(page, target):
    with page.expect_download() as download:
        target.click()
    return download.value.path()
