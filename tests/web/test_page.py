"""The incidents view and the page's frame, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.browsing import PHONE, browser, button, client, fits, health, page, page_on, poll  # noqa: F401
from tests.serving import served
from tests.stored import alert, ids, save
from tests.web.test_page_views import TUNNEL, incidents, stored_traffic  # noqa: F401

# ruff: noqa: F811


@pytest.mark.usefixtures("incidents")
def test_triage_by_keyboard(page, database):
    page.goto("/")
    incident, rows = page.get_by_role("article"), page.locator(".row")
    expect(incident.locator(".summary")).to_have_text("To <img src=x onerror=alert(1)>\\u{202e}.evil.test")
    expect(page.locator(".timeline")).to_contain_text("2015-01-22 11:50:00 to 11:55:10 UTC")
    expect(rows.first).to_contain_text("2015-01-22 11:50:30")
    assert (page.locator("main img").count(), page.locator(".mark").count()) == (0, 3)
    assert incident.locator("polyline.observed, polyline.usual").count() == 2

    page.keyboard.type("jnours")
    page.keyboard.press("Escape")
    page.keyboard.press("f")
    expect(rows).to_have_count(1)  # the other scan from that host goes quiet too
    page.keyboard.press("u")
    expect(rows).to_have_count(3)

    rows.first.click()
    expect(incident).to_contain_text("DNS tunnel")
    page.keyboard.type("slab\n")
    expect(rows).to_have_count(2)
    assert ids(database, suppressed="only") == [TUNNEL]
    page.keyboard.press("4")
    button(page, "Remove").click()
    expect(page.get_by_text("Nothing is suppressed")).to_be_visible()


def test_an_empty_page_explains_itself_then_shows_what_arrives_and_fits_a_phone(page, database, health, request):
    page.set_viewport_size(PHONE)
    page.goto("/")
    expect(page.get_by_text("Nothing is stored")).to_be_visible()
    request.getfixturevalue("stored_traffic")
    poll(page)
    expect(page.get_by_text("None was found in the stored traffic of 2015-01-22 11:50:00")).to_be_visible()
    save(database, alert(src="2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff", domain="x" * 60, src_name="y" * 63))
    health.report("capture", "interface eth0 is down")
    poll(page)
    page.locator(".row").click()
    expect(page.get_by_role("alert")).to_contain_text("interface eth0 is down")
    expect(page.get_by_text("History is off, so its flows are not stored.")).to_be_visible()
    assert fits(page)
    page.goto("/#/flows")
    expect(page.get_by_role("heading", name="History is off")).to_be_visible()
    page.goto("/docs")
    expect(page.get_by_text("/alerts/stream")).to_be_visible()


@pytest.mark.usefixtures("incidents")
def test_a_browser_that_is_not_signed_in_shows_incidents_and_says_how_to_see_the_rest(browser, client):
    with page_on(browser, client, signed_in=False) as page:
        for view in ("flows", "hosts", "hosts?address=10.0.0.5", "incidents"):
            page.goto(f"/#/{view}")
            expect(page.locator(f"nav [aria-current][href='#/{view.partition('?')[0]}']")).to_be_visible()
            expect(page.locator(".empty", has_text="Not signed in")).to_contain_text("oddflow link")
        expect(page.locator(".row")).to_have_count(3)
        button(page, "Resolve").click()
        expect(page.get_by_role("status")).to_contain_text("oddflow link")


@pytest.mark.usefixtures("incidents")
def test_a_token_of_ones_own_is_the_browsers_password(browser, database):
    with (
        served(database, token="correct-horse") as client,
        page_on(
            browser, client, signed_in=False, http_credentials={"username": "", "password": "correct-horse"}
        ) as page,
    ):
        page.goto("/")
        button(page, "Resolve").click()
        expect(page.locator(".row")).to_have_count(2)
