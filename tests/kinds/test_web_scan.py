from functools import partial
from urllib.parse import quote

import pytest

from oddflow.kinds.web_scan import KIND, simulation
from oddflow.simulate import protocols
from oddflow.simulate.benign import servers
from tests.kinds.tracked import findings_across_restarts, findings_of
from tests.replaying import alerts_of, is_loud, new_site, text, written

MISSING, DOWN = "404 Not Found", "503 Service Unavailable"


class Visitor:
    def __init__(self, seed=1, seconds=3600):
        self.site, self.traffic = new_site(seed, seconds)
        self.dice, self.time = self.site.dice, self.site.start
        self.client, self.server = self.traffic.remote(), self.traffic.local()

    def get(self, pattern, count=1, status="200 OK", pause=0.2, size=0, **more):
        """In the pattern, {0} is a new word and {1} a new number."""
        for _ in range(count):
            path, self.time = pattern.format(self.dice.word(7), self.dice.randrange(10**6)), self.time + pause
            script = protocols.http(0, size or self.dice.count(300, 9000), status, path=path, **more)
            self.traffic.connect(self.time, self.client, self.server, 80, script)

    def guess(self, count):
        for _ in range(count):
            self.get("/login", size=900, form=f"user=admin&password={self.dice.word(8)}")


def loud(site, folder):
    return [alert for alert in alerts_of(written(site, folder)) if is_loud(alert)]


@pytest.mark.parametrize("tool", simulation.TOOLS)
@pytest.mark.parametrize(("seed", "status"), list(enumerate(dict.fromkeys(simulation.STATUSES))))
def test_each_tool_is_one_incident_whatever_the_server_answers(tmp_path, tool, seed, status):
    site, _ = new_site(seed, 3600, ipv6=seed == 1)
    scan = site.add_attack("web_scan", site.start, variant=partial(simulation.web_scan, tool=tool, status=status))
    [alert] = loud(site, tmp_path)
    assert (alert.kind, alert.src, alert.dst) == ("web_scan", text(scan.attacker), text(scan.victim))
    assert f"{alert.evidence.measures[0].observed:,} different" in alert.summary


def slowly(visitor):
    visitor.get("/{0}/.env", 70, MISSING, pause=900)


def in_a_deep_folder(visitor):
    visitor.get("/app/v2/files/{0}", 70, MISSING)


def amid_a_crawl(visitor):
    for _ in range(20):
        visitor.get("/{0}", 10)
        visitor.get("/{0}.bak", 1, MISSING)


def seen_one_way(visitor):
    simulation.web_scan(
        visitor.traffic, visitor.client, visitor.server, visitor.time, visitor.time + 600, simulation.known_flaws
    )
    visitor.traffic.packets = [packet for packet in visitor.traffic.packets if packet.src == visitor.client]


def across_many_servers(visitor):
    for visitor.server in visitor.traffic.neighbours(visitor.server, 20):  # noqa: B020
        visitor.get("/.git/config", 1, MISSING)


@pytest.mark.parametrize("scan", [slowly, in_a_deep_folder, amid_a_crawl, seen_one_way, across_many_servers])
def test_quieter_scans_are_found(tmp_path, scan):
    scan(visitor := Visitor(seconds=86400))
    target = None if scan is across_many_servers else text(visitor.server)
    assert {(each.src, each.dst) for each in findings_of(KIND, visitor.site, tmp_path)} == {
        (text(visitor.client), target)
    }


def a_crawler_with_dead_links(visitor):
    for _ in range(100):
        visitor.get("/{0}.php", 3, agent="Crawler/1")
        visitor.get("/{0}.php", 1, MISSING, agent="Crawler/1")


def a_crawler_in_an_outage(visitor):
    visitor.get("/{0}", 30)
    visitor.get("/{0}", 300, DOWN)


def a_crawler_sent_to_https(visitor):
    visitor.get("/{0}", 400, "301 Moved Permanently", size=200)


def broken_pages(visitor):
    for form in ("/img/{0}.png", "/js/{0}.js", "/{0}"):
        visitor.get(form, 100, MISSING, header="Referer: http://www.example/\r\n")


def an_api_client(visitor):
    visitor.get("/items/{1}", 200, MISSING)
    visitor.get("/users/{0}", 200, MISSING, header="Authorization: Bearer a\r\n")
    visitor.get("/{0}/.hidden", 50, MISSING, method="PROPFIND")
    visitor.get("/.well-known/acme-challenge/{0}{0}{0}{0}", 50, MISSING)


def a_package_manager(visitor):
    visitor.get("/simple/{0}/", 200, MISSING, agent="pip/24.0")


def query_languages_and_advertisements(visitor):
    visitor.get("/odata?$filter=" + quote("name eq 'a' or id eq ") + "{1}", 100)
    visitor.get("/sql?q=" + quote("select * from (select a from b) where c='d' and e=") + "{1}", 100)
    visitor.get("/pixel?consent=${{CONSENT}}&n={1}", 100)


def calls_with_nothing_to_say(visitor):
    visitor.get("/{0}/{0}.php", 200, "202 Accepted", size=100, method="POST")


def a_load_test(visitor):
    servers.load_test(visitor.traffic, visitor.client, visitor.time, visitor.time + 60)
    visitor.get("/product/{1}.php", 300, DOWN, pause=0.01)
    visitor.get("/search.php?q={0}", 300, size=700, pause=0.01)


@pytest.mark.parametrize(
    "behaviour",
    [
        *(a_crawler_with_dead_links, a_crawler_in_an_outage, a_crawler_sent_to_https, broken_pages, an_api_client),
        *(a_package_manager, query_languages_and_advertisements, calls_with_nothing_to_say, a_load_test),
    ],
)
def test_look_alikes_raise_nothing(tmp_path, behaviour):
    behaviour(visitor := Visitor())
    assert not findings_of(KIND, visitor.site, tmp_path)


@pytest.mark.parametrize("scans_first", [False, True])
def test_real_guessing_over_http_keeps_its_name(tmp_path, scans_first):
    visitor = Visitor()
    visitor.get("/{0}", 100 * scans_first, MISSING)
    visitor.guess(200)
    assert sorted(alert.kind for alert in loud(visitor.site, tmp_path)) == [
        "password_guessing",
        *["web_scan"] * scans_first,
    ]


def test_batches_and_restarts_change_nothing(tmp_path):
    site, _ = new_site(3)
    site.add_attack("web_scan", site.start)
    assert findings_across_restarts(KIND, site, tmp_path) == findings_of(KIND, site, tmp_path) != []
