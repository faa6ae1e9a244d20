"""Signing in, in a real browser."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import needs
from tests.serving import served, sign_in_link
from tests.stored import alert, save

HOSTS_STATUS = "import('/static/session.js').then((it) => it.signedFetch('/hosts')).then((it) => it.status)"


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=needs.program("chromium"), args=["--no-proxy-server"])
        yield browser.new_page(http_credentials={"username": "me", "password": "correct-horse"})


def test_the_link_signs_in_and_leaves_no_key_in_the_address_or_a_cookie(page, database):
    save(database, alert("scan"))
    with served(database) as client:
        page.goto(str(client.base_url))
        expect(page.locator(".row")).to_have_count(1, timeout=30_000)
        assert page.evaluate(HOSTS_STATUS) == 401

        page.goto(sign_in_link(client))
        page.wait_for_function("() => !location.hash.includes('token')")
        assert page.evaluate(HOSTS_STATUS) == 200 and page.context.cookies() == []
        page.evaluate("document.body.insertAdjacentHTML('afterbegin', '<a download href=hosts id=saved>Save</a>')")
        with page.expect_download() as saving:
            page.locator("#saved").click()
        assert saving.value.path().read_text() == client.get("/hosts").text
        port = client.base_url.port

    with served(database, port=port, token="correct-horse"):  # the old key must not stand in the password's way
        page.reload()
        assert page.evaluate(HOSTS_STATUS) == 200
