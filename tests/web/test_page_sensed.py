"""What the page makes of real packets. These run on a replay here, and on a live sensor and a cluster too."""

import subprocess

import pytest
from playwright.sync_api import expect

from oddflow.common.alerts import milliseconds
from tests import needs
from tests.browsing import browser, count, downloaded, link, page_on, region, search_for  # noqa: F401
from tests.serving import Process, sign_in_link
from tests.web.sensed import INTRUDER, NAMES, PORTS, PROBER, VICTIM, write_attack

# ruff: noqa: F811


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return tmp_path_factory.mktemp("sensed") / "attack.pcap"


@pytest.fixture(scope="module")
def sensed(capture):
    """A client of whatever has seen the attack, and has stored its flows."""
    write_attack(capture)
    with Process("replay", capture, "--serve", "--port", 0) as process:
        process.said("Still serving")
        yield process.client()


def only(client, kind, source):
    (found,) = client.get("/alerts", params={"kind": kind, "address": source}).json()["items"]
    return found


def packets_accounted_for(page):
    """On the Sensor view, whose counts must add up. 0 until it is drawn."""
    cells = page.evaluate(  # in one step: a locator finds and then reads, and a redraw in between can add a row
        "selector => [...document.querySelectorAll(selector)].map(cell => cell.textContent)",
        ".tile:first-child strong, [aria-label=Packets] td.number",
    )
    read, *parts = [int(cell.replace(",", "")) for cell in cells] or [0]
    assert read == sum(parts)
    return read


def follow_to_its_flows(page, client, moved):
    """From the printed link to a lateral movement, by its victim's name, and on to its report and its flows."""
    victim, name = moved["dst"], moved["dst_name"]
    page.goto(sign_in_link(client))
    search_for(page, name.lower())
    expect(page.locator(".row").filter(has_not_text=name)).to_have_count(0)
    page.locator(".row", has_text="Lateral movement").filter(has_text=name).click()
    leads = page.get_by_role("article").locator(".leads")
    expect(leads).to_contain_text(f"Target{name} {victim} Local")
    expect(leads).to_contain_text("User helpdesk")
    report = downloaded(page, link(page, "Report")).read_text()
    assert name in report and moved["src_name"] in report
    expect(page.locator("#warnings")).to_be_hidden()
    link(page, "Its flows").click()
    flows = region(page, "Flows").locator("tbody tr")
    expect(flows.filter(has_text=f"{name} {victim}:445").first).to_be_visible()
    return flows


def test_an_incident_leads_to_the_named_host_which_is_the_target_of_all_three(browser, sensed):
    with page_on(browser, sensed, signed_in=False) as page:
        follow_to_its_flows(page, sensed, only(sensed, "lateral_movement", INTRUDER))
        region(page, "Incident").get_by_role("link", name=NAMES[VICTIM]).click()
        expect(region(page, "Peers")).to_contain_text(f"{NAMES[INTRUDER]} {INTRUDER}")
        for kind in ("Port scan", "Password guessing", "Lateral movement"):
            expect(region(page, "Incidents against it")).to_contain_text(kind)


def test_a_zoomed_host_counts_only_the_packets_of_that_time(browser, sensed):
    began = (only(sensed, kind, PROBER)["first_seen"] for kind in ("port_scan", "password_guessing"))
    scanning, guessing = (milliseconds(time) // 1000 * 1000 for time in began)
    with page_on(browser, sensed) as page:
        page.goto(f"/#/hosts?address={PROBER}")
        packets = page.locator(".tile", has_text="Packets")
        assert count(packets) > 3 * PORTS
        page.goto(f"/#/hosts?address={PROBER}&from={scanning}&to={guessing}")
        expect(packets).to_have_text(f"Packets{2 * PORTS:,}")


def test_the_packet_filter_and_the_community_id_that_it_shows_work_in_other_tools(browser, sensed, capture):
    def printed(program, *arguments):
        command = [needs.program(program), "-nr", capture, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

    with page_on(browser, sensed) as page:
        page.goto(f"/#/incidents?id={only(sensed, 'port_scan', PROBER)['id']}")
        bpf = page.get_by_role("article").locator("code", has_text=f"host {PROBER}").text_content()
        assert len(printed("tcpdump", bpf)) >= 2 * PORTS
        (theirs,) = printed("tshark", "--enable-protocol=communityid", "-Yicmp", "-Tfields", "-ecommunityid")
        page.goto(f"/#/flows?protocol=icmp&address={VICTIM}")
        expect(page.get_by_title(f"Community ID {theirs}")).to_be_visible()
