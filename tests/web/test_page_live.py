"""The page of a live sensor, while a scan goes on between two test hosts."""

import re

from playwright.sync_api import expect

from tests import needs
from tests.browsing import button, chromium, click_twice_slowly, downloaded, link, page_on, poll
from tests.namespaces import SCANNER, TARGET, two_hosts
from tests.serving import Process, eventually
from tests.web import test_page_triage


def test_an_incident_is_triaged_while_it_grows(tmp_path):
    needs.root()
    needs.program("ip")
    watch = ("watch", "near", "--port", 0, "--state", tmp_path, "--keep-packets", "10MB")
    with two_hosts() as hosts, Process(*watch) as process, chromium() as browser:
        client = process.client()
        with page_on(browser, client) as page:
            eventually(lambda: client.get("/readyz").is_success)
            page.goto("/#/incidents?show=ongoing")
            hosts.scan()
            eventually(lambda: client.get("/alerts").json()["items"])
            article, rows = page.get_by_role("article"), page.locator(".row")
            expect(page).to_have_url(re.compile("id="))
            path, summary = f"/alerts/{page.url.rpartition('id=')[2]}", article.locator(".summary").text_content()

            page.keyboard.type("nOur own ")
            hosts.scan(range(2000, 3500))
            client.put(f"{path}/note", json={"note": "Asked IT"})
            expect(article.locator(".summary")).not_to_have_text(summary)
            page.keyboard.type("scanner")
            click_twice_slowly(page, button(page, "Mark false"), lambda: expect(rows).to_have_count(0))
            expect(article).to_contain_text("Its rule #1")
            assert client.get(path).json().items() >= {"verdict": "false", "note": "Asked IT\nOur own scanner"}.items()

            link(page, "#1").click()
            button(page, "Remove").click()
            expect(page.get_by_role("status")).to_contain_text("1 alert is back")
            test_page_triage.test_a_rule_that_cannot_match_is_refused_in_its_dialog(page, client)
            button(page, "Cancel").click()
            link(page, "Incidents").click()
            for text, count in ((f"{TARGET}:1", 0), (path.rpartition("/")[2], 1), ("192.0.2.1", 0), (TARGET, 1)):
                page.get_by_role("searchbox").fill(text)
                expect(rows).to_have_count(count)
            plot = page.locator(".zoomable")
            plot.drag_to(plot, source_position={"x": 100, "y": 120}, target_position={"x": 300, "y": 120})
            expect(page).to_have_url(re.compile("from="))
            page.go_back()
            expect(page).to_have_url(re.compile(r"#/incidents\?(?!.*from=)"))
            click_twice_slowly(page, button(page, "Acknowledge"), lambda: expect(rows).to_contain_text("Acknowledged"))
            assert client.get(path).json()["verdict"] == "acknowledged"
            assert downloaded(page, link(page, "Packets")).read_bytes().startswith(b"\n\r\r\n")
            link(page, "Its flows").click()
            expect(page.locator(".flows tbody tr").first).to_contain_text(re.compile(f"{SCANNER}.*{TARGET}.*Refused"))

            page.mouse.wheel(0, 5000)
            process.stop()
            poll(page)
            expect(page.get_by_text("The server does not answer.")).to_be_in_viewport()
