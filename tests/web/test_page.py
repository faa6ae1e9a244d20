"""The incidents view and the page's frame, in a real browser."""

import re
from itertools import combinations

import pytest
from playwright.sync_api import expect

from oddflow.console.store import traffic
from tests.browsing import PHONE, browser, button, client, fits, health, link, page, page_on, poll  # noqa: F401
from tests.serving import served
from tests.stored import START, alert, ids, save

# ruff: noqa: F811
HOSTILE = "<img src=x onerror=alert(1)>\u202e.evil.test"
TUNNEL = "00c0ffee00c0ffee"


@pytest.fixture
def stored_traffic(database):
    with database.writing() as connection:
        slots = ((host, step) for host, step in ((traffic.LINK, 1000), (traffic.LINK, 60_000)))
        traffic.save(connection, {(*slot, START): (5000, 700, 90, 3) for slot in slots})


@pytest.fixture
def incidents(database, stored_traffic):
    tunnel = {"kind": "dns_tunnel", "severity": "critical", "src": "2001:db8::7", "dst": "2001:db8::53", "dst_port": 53}
    save(
        database,
        alert(
            TUNNEL, 30, summary=f"To {HOSTILE}", domain=HOSTILE, src_name=HOSTILE, src_network="2001:db8::/64", **tunnel
        ),
        alert("scan", 300, dst_name="Printer"),
        alert("ping", severity="low", dst_port=22, domain="far.below.example"),
    )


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


@pytest.mark.usefixtures("incidents")
def test_search_takes_what_an_analyst_pastes_and_back_undoes_a_zoom(page):
    page.goto("/")
    rows, search = page.locator(".row"), page.get_by_role("searchbox")
    for text, found in [
        ("2001:db8::/32", "DNS tunnel"),
        ("10.0.0.9:22", "port 22"),
        ("[2001:db8::53]:53", "DNS tunnel"),
        ("print", "Printer"),
        ("below.example", "port 22"),
        (TUNNEL, "DNS tunnel"),
    ]:
        search.fill(text)
        expect(rows).to_have_text([re.compile(found.replace(" ", r"\s"))])
    search.fill("10.0.0")
    expect(page.get_by_text("address: must be an IP address")).to_be_visible()
    search.fill("")
    expect(rows).to_have_count(3)
    plot = page.locator(".zoomable")
    plot.drag_to(plot, source_position={"x": 700, "y": 100}, target_position={"x": 1215, "y": 100})
    expect(rows).to_have_count(1)
    page.go_back()
    expect(rows).to_have_count(3)


def test_an_update_keeps_the_readers_place_and_another_incident_starts_at_its_top(page, client, database):
    page.set_viewport_size({"width": 1000, "height": 720})
    save(database, alert("growing", 60, status="open", src="2001:db8::1"), alert("other"))
    client.put("/alerts/growing/note", json={"note": "A line.\n" * 40})
    page.goto("/")
    article, flows = page.get_by_role("article"), page.locator(".unbroken .scroll")
    expect(link(page, "Report")).to_be_visible()
    flows.locator(".whole").click()
    flows.evaluate("table => table.scrollLeft = 20")
    place = "[document.querySelector('article').scrollTop, document.querySelector('.unbroken .scroll').scrollLeft]"
    before = page.evaluate(place)
    save(database, alert("growing", 60, 99, status="open", src="2001:db8::1"), alert("worse", severity="high"))
    poll(page)
    expect(article).to_contain_text("(99 s)")
    assert page.evaluate(place) == before and min(before) > 0
    assert page.evaluate("getSelection().toString()").startswith("1:LQU9")
    page.keyboard.press("j")
    expect(article).to_contain_text("Incident other happened")
    assert page.evaluate(place) == [0, 0]


def test_no_incident_covers_another_on_the_timeline(page, database):
    save(database, *(alert(str(number), number * 3, 200) for number in range(40)))
    page.goto("/")
    crowds = page.locator(".crowd text")
    expect(crowds.first).to_be_visible()
    boxes = page.locator(".pill").evaluate_all("pills => pills.map((pill) => pill.getBoundingClientRect().toJSON())")
    for one, other in combinations(boxes, 2):
        assert one["top"] != other["top"] or one["right"] <= other["left"] or other["right"] <= one["left"]
    assert page.locator(".mark:not(.crowd)").count() + sum(map(int, crowds.all_text_contents())) == 40
    crowds.first.click()
    expect(page).to_have_url(re.compile("from="))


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

    page.get_by_text("found by").scroll_into_view_if_needed()
    page.context.set_offline(True)
    poll(page)
    expect(page.get_by_text("The server does not answer.")).to_be_in_viewport()
    assert page.evaluate("scrollY") > 300
    page.context.set_offline(False)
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
