"""The page in a real browser."""

import pytest
from playwright.sync_api import expect, sync_playwright

from oddflow.common.health import Health
from oddflow.console.store import traffic
from tests import needs
from tests.serving import served, sign_in_link
from tests.stored import START, alert, ids, save

HOSTILE = "<img src=x onerror=alert(1)>\u202e.evil.test"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = needs.program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])


@pytest.fixture
def health():
    return Health()


@pytest.fixture
def page(browser, database, health):
    """Signed in. The test fails on a script error, or on a request to anywhere else."""
    faults = []
    with served(database, health) as client:
        url = str(client.base_url)
        page = browser.new_page(base_url=url)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith((url, "data:")) or faults.append(request.url))
        page.goto(sign_in_link(client))
        page.goto("about:blank")
        yield page
        page.close()
    assert faults == []


@pytest.fixture
def incidents(database):
    tunnel = {"kind": "dns_tunnel", "severity": "critical", "src": "2001:db8::7", "domain": HOSTILE}
    save(
        database,
        alert("tunnel", 30, summary=f"To {HOSTILE}", **tunnel),
        alert("scan", 300),
        alert("ping", severity="low"),
    )
    with database.writing() as connection:
        slots = ((host, step) for host, step in ((traffic.LINK, 1000), (b"\x04\x0a\0\0\x05", 10_000)))
        traffic.save(connection, {(*slot, START): (5000, 700, 90, 3) for slot in slots})


@pytest.mark.usefixtures("incidents")
def test_triage_by_keyboard(page, database):
    page.goto("/")
    incident, rows = page.get_by_role("article"), page.locator(".row")
    expect(incident.locator(".summary")).to_have_text("To <img src=x onerror=alert(1)>\\u{202e}.evil.test")
    expect(page.locator(".timeline")).to_contain_text("2015-01-22 11:50:00 to 11:55:10 UTC")
    assert (page.locator("main img").count(), page.locator(".mark").count()) == (0, 3)
    assert incident.locator("polyline.observed, polyline.usual").count() == 2

    page.keyboard.press("j")
    expect(incident).to_contain_text("Incident scan happened")
    page.keyboard.type("nours")
    page.keyboard.press("Escape")
    page.keyboard.press("f")
    expect(rows).to_have_count(1)  # the other scan from that host goes quiet too
    page.keyboard.press("u")
    expect(rows).to_have_count(3)

    rows.first.click()
    expect(incident).to_contain_text("DNS tunnel")
    page.keyboard.press("s")
    page.keyboard.type("lab\n")
    expect(rows).to_have_count(2)
    assert ids(database, suppressed="only") == ["tunnel"]
    page.keyboard.press("3")
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_text("Nothing is suppressed")).to_be_visible()


@pytest.mark.usefixtures("incidents")
def test_filters_zoom_and_the_host_view(page):
    page.goto("/")
    rows, search = page.locator(".row"), page.get_by_role("searchbox")
    search.fill("2001:db8::/32")
    expect(rows).to_have_count(1)
    search.fill("10.0.0")
    expect(page.get_by_text("address: must be an IP address")).to_be_visible()
    search.fill("")
    expect(rows).to_have_count(3)
    plot = page.locator(".zoomable")
    plot.drag_to(plot, source_position={"x": 700, "y": 100}, target_position={"x": 1215, "y": 100})
    expect(rows).to_have_count(1)
    page.get_by_role("article").get_by_role("link", name="10.0.0.5").click()
    expect(page.locator(".tile").first).to_have_text("Sent5 kB")
    expect(rows).to_have_count(2)


def test_an_empty_page_explains_itself_then_shows_what_arrives_and_fits_a_phone(page, database, health):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/")
    expect(page.get_by_text("No incidents are stored")).to_be_visible()
    save(database, alert(src="2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff", domain="x" * 60))
    health.report("capture", "interface eth0 is down")
    page.locator(".row").click()
    expect(page.get_by_role("alert")).to_contain_text("interface eth0 is down")
    expect(page.get_by_text("Sample flows")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.goto("/docs")
    expect(page.get_by_text("/alerts/stream")).to_be_visible()
