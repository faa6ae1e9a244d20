"""Notes, verdicts and suppressions in a real browser. They run on a live sensor and on PostgreSQL too."""

import re

import pytest
from playwright.sync_api import expect

from tests.browsing import browser, button, click_twice_slowly, client, health, link, page, poll  # noqa: F401
from tests.serving import eventually
from tests.stored import alert, ids, save

# ruff: noqa: F811


@pytest.fixture
def waiting(database):
    """In the order of the list. The two scans are one host's."""
    save(
        database,
        alert("flood", 400, kind="flood", severity="high", src=None, status="open"),
        alert("scan", 300, status="open"),
        alert("again", 200, dst="10.0.0.77"),
        alert("beacon", 100, kind="beacon", dst="192.0.2.1", dst_port=443),
    )


def stored(client, part):
    items = client.get("/alerts?suppressed=show").json()["items"]
    return {item["id"]: item[part] for item in items if item[part]}


def rules(client):
    return client.get("/suppressions").json()["items"]


@pytest.mark.usefixtures("waiting")
def test_the_open_incident_and_its_note_stay_when_it_leaves_the_list(page, client, database):
    page.goto("/#/incidents?show=ongoing")
    expect(page).to_have_url(re.compile("id=flood"))
    page.keyboard.type("nCalled the ")
    save(database, alert("flood", 400, kind="flood", severity="high", src=None))
    poll(page)
    expect(page.locator(".row")).to_have_count(1)
    page.keyboard.type("provider\n")
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert stored(client, "note") == {"flood": "Called the provider"} and stored(client, "verdict") == {}
    page.keyboard.press("j")
    expect(page.get_by_role("article")).to_contain_text("Incident scan happened")


@pytest.mark.usefixtures("waiting")
def test_no_note_is_lost_to_a_click_a_verdict_a_colleague_or_an_outage(page, client):
    page.goto("/")
    note, rows = page.get_by_role("textbox", name="Note"), page.locator(".row")
    button(page, "Acknowledge").click()
    note.fill("Long. " * 300 + "End")
    rows.nth(1).click()
    expect(note).to_have_value("")
    expect(rows.first).to_contain_text("NoteOngoingAcknowledged")

    client.put("/alerts/scan/note", json={"note": "Theirs"})
    button(page, "Resolve").click()
    expect(note).to_have_value("Theirs")
    note.fill("Theirs and mine")
    client.put("/alerts/scan/verdict", json={"verdict": "acknowledged", "note": "Theirs, longer"})
    note.press("Enter")
    expect(note).to_have_value("Theirs, longer\nand mine")
    assert stored(client, "verdict") == {"flood": "acknowledged", "scan": "acknowledged"}

    expect(rows).to_have_count(4)
    rows.last.click()
    expect(note).to_have_value("")  # until then, what is typed is the scan's
    page.context.set_offline(True)
    note.fill("Offline")
    rows.first.click()
    expect(page.get_by_role("status")).to_contain_text("not saved yet")
    expect(note).to_have_value(re.compile("End$"))
    assert note.evaluate("field => field.scrollHeight <= field.clientHeight && field.clientHeight > 100")
    page.context.set_offline(False)
    poll(page)
    eventually(lambda: stored(client, "note").get("beacon") == "Offline")


@pytest.mark.usefixtures("waiting")
def test_a_slow_double_click_acts_once(page, client):
    page.goto("/")
    article, rows = page.get_by_role("article"), page.locator(".row")
    for action, state in [("Acknowledge", "Acknowledged."), ("Resolve", "Resolved.")]:
        click_twice_slowly(page, button(page, action), lambda state=state: expect(article).to_contain_text(state))
    expect(rows).to_have_count(3)
    page.keyboard.press("j")
    click_twice_slowly(page, button(page, "Mark false"), lambda: expect(rows).to_have_count(1))
    page.keyboard.type("js")
    page.keyboard.type("Updater")
    click_twice_slowly(page, button(page, "Suppress"), lambda: expect(rows).to_have_count(0))
    assert stored(client, "verdict") == {"flood": "resolved", "scan": "false"} and len(rules(client)) == 2

    link(page, "Suppressions").click()
    click_twice_slowly(page, button(page, "Remove").first, lambda: expect(button(page, "Remove")).to_have_count(1))
    assert [rule["origin"] for rule in rules(client)] == ["verdict"]


@pytest.mark.usefixtures("waiting")
def test_a_false_verdict_names_its_rule_and_comes_and_goes_with_it(page, client, database):
    page.goto("/#/incidents?id=scan")
    article, toast = page.get_by_role("article"), page.get_by_role("status")
    page.get_by_role("textbox", name="Note").fill("Our scanner")
    button(page, "Mark false").click()
    expect(toast).to_contain_text("It hides 1 other alert too")
    link(page, "1 other alert").click()
    page.locator(".row", has_text="Suppressed").click()
    expect(article).to_contain_text("Suppressed by rule #1 (Our scanner): Kindport_scanSource10.0.0.5")

    link(page, "#1").click()
    button(page, "Remove").click()
    expect(toast).to_contain_text("Removed, and its verdict taken back. 2 alerts are back.")
    assert len(ids(database, verdict=["none"])) == 4
    button(page, "Undo").click()
    link(page, "A verdict").click()
    button(page, "Take back").click()
    expect(page.locator(".row")).to_have_count(4)
    assert rules(client) == []


def test_a_rule_that_cannot_match_is_refused_in_its_dialog(page, client):
    page.goto("/#/suppressions")
    button(page, "New suppression").click()
    dialog = page.get_by_role("dialog", name="Suppress")
    dialog.get_by_label("Reason").fill("Ours")
    for label, text, advice in [("Kind", "Port scan", "try port_scan"), ("Domain", "https://a.example/", "bare name")]:
        dialog.get_by_label(label).fill(text)
        button(page, "Suppress").click()
        expect(dialog.get_by_role("alert")).to_contain_text(advice)
        dialog.get_by_label(label).fill("")
    assert rules(client) == []


@pytest.mark.usefixtures("waiting")
def test_an_outside_party_is_blocked_and_unblocked(page, client):
    page.goto("/#/incidents?id=beacon")
    button(page, "Block…").click()
    page.get_by_label("Reason").fill("<b>Implant</b>")
    page.keyboard.press("Enter")
    expect(page.get_by_role("article")).to_contain_text("192.0.2.1 is blocked until")
    assert client.get("/blocklist").text == "192.0.2.1\n"
    button(page, "Unblock").click()
    expect(button(page, "Block…")).to_be_visible()
    assert client.get("/blocklist").text == ""
    button(page, "Undo").click()
    page.goto("/#/suppressions")
    expect(page.get_by_role("region", name="Blocked")).to_contain_text("<b>Implant</b>")
    button(page, "Unblock").click()
    expect(page.get_by_role("region", name="Blocked")).to_have_count(0)
    assert client.get("/blocklist").text == ""
