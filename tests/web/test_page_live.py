"""The page of a live sensor, while packets pass between two test hosts."""

import re
import time

import pytest
from playwright.sync_api import expect
from scapy.all import TCP, rdpcap

from tests.browsing import browser, button, click_twice_slowly, downloaded, link, page_on, poll  # noqa: F401
from tests.namespaces import SCANNER, hosts  # noqa: F401
from tests.serving import Process, eventually
from tests.web.sensed import PORTS, PROBER, VICTIM, write_attack
from tests.web.test_page_sensed import *  # noqa: F403
from tests.web.test_page_sensed import only, packets_accounted_for

# ruff: noqa: F811
pytestmark = pytest.mark.usefixtures("hosts")  # first, so that the browser starts on the sensor's host


def kinds_of(client, address):
    return {each["kind"] for each in client.get("/alerts", params={"address": address}).json()["items"]}


@pytest.fixture(scope="module")
def sensed(hosts, capture, tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    with Process("watch", "near", "--port", 0, "--state", state, "--keep-packets", "10MB") as process:
        (scan, rest), client = write_attack(capture), process.client()
        eventually(lambda: client.get("/readyz").is_success)
        hosts.send(scan)
        later = int(time.time()) + 2  # a zoom can tell the acts apart
        eventually(lambda: time.time() >= later and kinds_of(client, PROBER))
        hosts.send(rest)
        eventually(lambda: kinds_of(client, VICTIM) >= {"password_guessing", "lateral_movement"})
        eventually(lambda: client.get("/flows", params={"address": VICTIM, "port": 445}).json()["items"])
        yield client


def test_an_incident_keeps_its_note_and_its_readers_place_while_it_grows(browser, sensed, hosts):
    with page_on(browser, sensed, viewport={"width": 1000, "height": 720}) as page:
        page.goto("/#/sensor")
        before = eventually(lambda: packets_accounted_for(page))
        hosts.scan()
        eventually(lambda: poll(page) or packets_accounted_for(page) >= before + 2000)

        page.goto(f"/#/incidents?show=ongoing&q={SCANNER}")
        article, rows = page.get_by_role("article"), page.locator(".row")
        expect(page).to_have_url(re.compile("id="))
        path, summary = f"/alerts/{page.url.rpartition('id=')[2]}", article.locator(".summary").text_content()
        expect(link(page, "Report")).to_be_visible()
        page.keyboard.type("nOur own ")
        article.evaluate("pane => pane.scrollTop = 60")
        hosts.scan(range(2000, 3500))
        sensed.put(f"{path}/note", json={"note": "Asked IT"})
        expect(article.locator(".summary")).not_to_have_text(summary)
        assert article.evaluate("pane => pane.scrollTop") >= 60
        page.keyboard.type("scanner")
        click_twice_slowly(page, button(page, "Mark false"), lambda: expect(rows).to_have_count(0))
        expect(article).to_contain_text("Its rule #1")
        assert sensed.get(path).json().items() >= {"verdict": "false", "note": "Asked IT\nOur own scanner"}.items()


def test_an_incidents_packets_begin_with_its_first(browser, sensed):
    with page_on(browser, sensed) as page:
        page.goto(f"/#/incidents?id={only(sensed, 'port_scan', PROBER)['id']}")
        packets = rdpcap(str(downloaded(page, link(page, "Packets"))))
        assert {each[TCP].dport for each in packets} >= set(range(1000, 1000 + PORTS))
