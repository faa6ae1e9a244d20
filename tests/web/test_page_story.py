"""From an incident to the whole story, in a real browser on real sensors."""

import csv
import re

import pytest
from playwright.sync_api import expect

from oddflow.console.store import warnings
from oddflow.console.store.folder import StateFolder
from tests.browsing import PHONE, browser, button, count, downloaded, fits, link, page_on, poll, region, search_for  # noqa: F401
from tests.serving import Process, eventually, served, write_scans
from tests.web.test_page_sensed import follow_to_its_flows, only, packets_accounted_for

# ruff: noqa: F811
OFFICE = "172.16.0.0/12"


@pytest.fixture(scope="module")
def demo():
    with Process("demo", "--port", 0, "--speed", 1e6, "--no-browser") as process:
        process.said("Still serving")
        yield process.client()


def test_the_demos_intrusion_leads_to_the_named_host_its_flows_and_its_report(browser, demo):
    moved = only(demo, "lateral_movement", OFFICE)
    victim, name = moved["dst"], moved["dst_name"]
    with page_on(browser, demo, signed_in=False) as page:
        flows = follow_to_its_flows(page, demo, moved)
        button(page, "Just after").click()
        controller = only(demo, "command_and_control", victim)["dst"]
        expect(flows.filter(has_text=controller).first).to_be_visible()

        region(page, "Incident").get_by_role("link", name=name).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(f"Hosts / {name} {victim}")
        told = region(page, "Story").locator("li:has(.badge) a").evaluate_all("links => links.map((a) => a.hash)")
        kinds = [demo.get(f"/alerts/{each.partition('id=')[2]}").json()["kind"] for each in told]
        assert kinds[-3:] == ["lateral_movement", "command_and_control", "exfiltration"]
        peer = region(page, "Peers").locator("tr", has_text=controller)
        expect(peer).to_contain_text("Rare")
        calls = count(peer.get_by_role("link").last)
        peer.get_by_role("link").last.click()
        expect(page.locator("[data-key=sums]")).to_contain_text(f"{calls} flows")
        with downloaded(page, link(page, "CSV")).open() as export:
            assert [(row["src"], row["dst"]) for row in csv.DictReader(export)] == [(victim, controller)] * calls


def test_flows_narrow_by_a_click_turn_by_key_and_fit_a_dark_phone(browser, demo):
    scan = only(demo, "port_scan", OFFICE)
    with page_on(browser, demo, viewport=PHONE, color_scheme="dark") as page:
        page.goto(f"/#/incidents?id={scan['id']}")
        ports = page.locator("[data-key='Ports that answered'] a")
        expect(ports).to_have_count(int(re.search(r"(\d+) of its probes", scan["summary"])[1]))
        ports.first.click()
        flows = region(page, "Flows").locator("tbody tr")
        expect(flows).to_have_count(1)

        # Were the filters cleared only with the server's answer, it would wipe what is typed meanwhile.
        page.context.set_offline(True)
        link(page, "Clear").click()
        expect(page.get_by_title("Remove this filter")).to_have_count(0)
        page.get_by_label("Host", exact=True).fill(only(demo, "exfiltration", OFFICE)["src"])
        page.context.set_offline(False)
        page.keyboard.press("Enter")
        expect(region(page, "Top peers")).to_be_visible()
        region(page, "Top applications").get_by_role("link", name="DNS").first.click()
        expect(region(page, "Top ports").get_by_role("link").first).to_contain_text("UDP 53")
        page.reload()
        expect(page.get_by_label("Application", exact=True)).to_have_value("DNS")
        first = flows.first.text_content()
        assert fits(page)
        page.keyboard.press("j")
        expect(flows.first).not_to_have_text(first)
        page.keyboard.press("k")
        expect(flows.first).to_have_text(first)
        page.get_by_label("Port", exact=True).fill("70000")
        page.keyboard.press("Enter")
        expect(page.locator(".empty")).to_contain_text("port:")


def test_hosts_rank_by_risk_and_their_pages_count_what_they_show(browser, demo):
    guessing, moved = only(demo, "password_guessing", OFFICE), only(demo, "lateral_movement", OFFICE)
    with page_on(browser, demo) as page:
        page.goto("/#/hosts")
        hosts = region(page, "Hosts").locator("tbody tr")
        expect(hosts.first).to_contain_text("critical")
        risks = [int(each) for each in hosts.locator(".risk").all_text_contents()]
        assert len(risks) > 2 and risks == sorted(risks, reverse=True)
        search_for(page, moved["src_name"])
        expect(hosts).to_have_count(1)
        hosts.get_by_role("link").first.click()

        packets = page.locator(".tile", has_text="Packets")
        whole, plot = count(packets), page.locator(".zoomable")
        plot.drag_to(plot, source_position={"x": 420, "y": 120}, target_position={"x": 450, "y": 120})
        expect(packets).not_to_contain_text(f"{whole:,}")
        zoomed = count(packets)
        page.keyboard.press("l")
        expect(page.locator("[data-key=sums]")).to_contain_text(f"flows, {zoomed:,} packets")

        page.set_viewport_size(PHONE)
        page.goto(f"/#/hosts?address={guessing['dst']}")
        expect(region(page, "Incidents against it")).to_contain_text("Password guessing")
        expect(region(page, "Services")).to_contain_text(f"TCP {guessing['dst_port']}")
        assert fits(page)


def test_a_paced_replay_counts_what_was_due_and_a_cut_capture_warns_on_the_first_view(browser, tmp_path):
    capture = write_scans(tmp_path / "cut.pcap", count=200, apart=2, ports=2)
    capture.write_bytes(capture.read_bytes()[:-10])
    with Process("replay", capture, "--serve", "--port", 0, "--speed", 3) as process:
        client, seen = process.client(), set()
        with page_on(browser, client) as page:
            page.goto("/#/sensor")

            def has_grown_twice():
                poll(page)
                seen.add(packets_accounted_for(page))
                return len(seen - {0}) >= 3

            eventually(has_grown_twice)
            assert max(seen) < 700  # of 799
            link(page, "Incidents").click()
            expect(page.get_by_text("No incidents in what could be seen")).to_be_visible()
            expect(page.locator("#warnings")).to_contain_text("cut.pcap")
            button(page, "Dismiss").click()
            expect(page.locator("#warnings")).to_be_hidden()
            page.locator("#pulse", has_text="1 warning").click()
            expect(page.locator("#warnings")).to_contain_text("cut.pcap")


def test_a_capture_without_a_readable_packet_does_not_pass_for_a_clean_one(browser, tmp_path):
    capture = write_scans(tmp_path / "sealed.pcap", count=1, ports=5)
    capture.write_bytes(capture.read_bytes().replace(b"\x08\x00\x45", b"\x88\xe5\x45"))  # as MACsec

    def check(client):
        with page_on(browser, client) as page:
            page.goto("/")
            expect(page.get_by_text("Nothing could be examined")).to_be_visible()
            expect(page.locator("#warnings")).to_contain_text("none of its packets is readable IP traffic")

    with Process("replay", capture, "--serve", "--port", 0, "--state", tmp_path / "state") as process:
        process.said("Still serving")
        check(process.client())
    with StateFolder(tmp_path / "state").open_database(create=False) as database, served(database) as later:
        check(later)
        with database.writing() as connection:
            warnings.replace(connection, capture.name, [])  # as a replay of the mended file does
        assert later.get("/status").json()["warnings"] == []
