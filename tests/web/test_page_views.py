"""Search, the timeline and updates in a real browser. They run on a live sensor and on PostgreSQL too."""

import re
from itertools import combinations

import pytest
from playwright.sync_api import expect

from oddflow.console.store import traffic
from tests.browsing import PHONE, browser, client, health, link, page, poll, region, search_for  # noqa: F401
from tests.stored import START, alert, save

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
def test_search_takes_what_an_analyst_pastes_and_back_undoes_a_zoom(page):
    page.goto("/")
    rows = page.locator(".row")
    for text, found in [
        ("2001:db8::/32", "DNS tunnel"),
        ("10.0.0.9:22", "port 22"),
        ("[2001:db8::53]:53", "DNS tunnel"),
        ("print", "Printer"),
        ("below.example", "port 22"),
        (TUNNEL, "DNS tunnel"),
    ]:
        search_for(page, text)
        expect(rows).to_have_text([re.compile(found.replace(" ", r"\s"))])
    search_for(page, "10.0.0")
    expect(page.get_by_text("address: must be an IP address")).to_be_visible()
    page.get_by_role("searchbox").fill("")  # typing is enough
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
    expect(link(page, "Report")).to_be_visible()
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


def test_a_host_that_was_not_kept_shows_no_zero_but_its_incident(page, database):
    save(database, alert(kind="password_guessing", dst=None, targets=["10.0.0.8", "10.0.0.9"]))
    page.goto("/#/hosts?address=10.0.0.9")
    expect(page.locator(".tile", has_text="Packets")).to_have_text("Packets\u2013Not kept")
    expect(region(page, "Incidents against it")).to_contain_text("Password guessing")


def test_dates_have_their_year_and_a_lost_servers_banner_stays_in_sight(page, database):
    page.set_viewport_size(PHONE)
    save(database, alert())
    page.goto("/")
    page.locator(".row", has_text="2015-01-22 11:50:00").click()
    expect(page.get_by_role("article")).to_contain_text("2015-01-22 11:50:00 to 11:50:10")
    expect(link(page, "Report")).to_be_visible()
    page.get_by_text("found by").scroll_into_view_if_needed()
    page.context.set_offline(True)
    poll(page)
    expect(page.get_by_text("The server does not answer.")).to_be_in_viewport()
    assert page.evaluate("scrollY") > 300
