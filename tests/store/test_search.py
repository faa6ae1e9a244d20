"""The SQL is held against plain Python, on seeded alerts and filters."""

import random
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address, ip_network

import pytest

from oddflow.common.alerts import SEVERITIES, rfc3339
from oddflow.common.suppression import Rule
from oddflow.console.store import search, suppressing
from tests.stored import START, alert, ids, save

ADDRESSES = [None, "10.0.0.1", "10.0.0.255", "10.0.1.0", "192.0.2.7", "2001:db8::1", "2001:db9::", "::a00:1"]
NETWORKS = ["10.0.0.1", "10.0.0.0/24", "10.0.0.0/8", "0.0.0.0/0", "::/0", "2001:db8::/32", "2001:db8::1"]
DOMAINS = [None, "example.com", "a.Example.com", "badexample.com", "example.org"]
KINDS = ["port_scan", "flood", "Exploits"]


def random_alerts(dice, prefix=""):
    return [
        alert(
            f"{prefix}{number}",
            start=dice.randrange(50) * 100,
            seconds=dice.choice([0, 0.016, 4.096, 70, 5000]),
            kind=dice.choice(KINDS),
            severity=dice.choice(SEVERITIES),
            domain=dice.choice(DOMAINS),
            src=dice.choice(ADDRESSES),
            dst=dice.choice(ADDRESSES),
            dst_port=dice.choice([None, 0, 22]),
            status=dice.choice(["open", "closed"]),
        )
        for number in range(150)
    ]


def inside(address, network):
    return address is not None and ip_address(address) in ip_network(network)


MOMENTS = [rfc3339(START + seconds * 1000) for seconds in (0, 104, 170, 171, 2000, 4900, 9000)]
FILTERS = {
    "since": (MOMENTS, lambda each, value: each.last_seen >= value),
    "until": (MOMENTS, lambda each, value: each.first_seen <= value),
    "kind": ([["flood"], ["exploits", "flood"]], lambda each, value: each.kind.lower() in value),
    "severity": ([["low"], ["medium", "critical"]], lambda each, value: each.severity in value),
    "min_severity": (SEVERITIES, lambda each, value: SEVERITIES.index(each.severity) >= SEVERITIES.index(value)),
    "status": (["open", "closed"], lambda each, value: each.status == value),
    "address": (NETWORKS, lambda each, value: inside(each.src, value) or inside(each.dst, value)),
    "src": (NETWORKS, lambda each, value: inside(each.src, value)),
    "dst": (NETWORKS, lambda each, value: inside(each.dst, value)),
    "dst_port": ([0, 22], lambda each, value: each.dst_port == value),
    "domain": (["example.com"], lambda each, _: each.domain in ("example.com", "a.Example.com")),
}


@pytest.mark.parametrize("budget", [1, 1000])
def test_pages_hold_exactly_the_matches_in_order(database, monkeypatch, budget):
    monkeypatch.setattr(search, "FIRST_BUDGET", budget)
    dice = random.Random(budget)
    alerts = random_alerts(dice)
    save(database, *alerts)
    for turn in range(60):
        names = dice.sample(list(FILTERS), dice.randrange(3)) + ["since", "until"] * (turn % 3 == 0)
        wanted = {name: dice.choice(FILTERS[name][0]) for name in names}
        query = search.Query(**wanted, order=dice.choice(["newest", "worst"]), limit=dice.choice([4, 23]))
        expected = [each for each in alerts if all(FILTERS[name][1](each, value) for name, value in wanted.items())]
        expected.sort(key=lambda each: ((query.order == "worst") * SEVERITIES.index(each.severity), each.first_seen))
        found = []
        while not found or query.cursor:
            with database.reading() as connection:
                page, query.cursor = search.search(connection, query)
            found.append([item["id"] for item in page])
        assert [each for page in found for each in page] == [each.id for each in reversed(expected)], wanted


def test_a_rule_hides_the_same_alerts_whether_it_comes_before_or_after_them(database):
    dice = random.Random(1)
    alerts = random_alerts(dice)
    save(database, *alerts)
    choices = {"src": NETWORKS, "dst": NETWORKS, "dst_port": [0, 22], "kind": KINDS, "domain": DOMAINS[1:]}
    for _ in range(40):
        rule = Rule(**{name: dice.choice(choices[name]) for name in dice.sample(list(choices), 2)}, reason="test")
        with database.writing() as connection:
            number = suppressing.add(connection, rule)
        assert set(ids(database, suppressed="only", limit=1000)) == {each.id for each in alerts if rule.hides(each)}
        with database.writing() as connection:
            assert suppressing.by_id(connection, number).hits == sum(map(rule.hides, alerts))
            suppressing.remove(connection, number)
    assert ids(database, suppressed="only") == []


def test_undoing_one_of_two_rules_leaves_what_the_other_hides(database):
    save(database, alert("scan"), alert("flood", kind="flood"))
    with database.writing() as connection:
        wide = suppressing.add(connection, Rule(src="10.0.0.0/8", reason="lab"))
        suppressing.add(connection, Rule(kind="flood", reason="load test"))
        suppressing.remove(connection, wide)
    assert ids(database) == ["scan"]


def test_after_expiry_only_new_traffic_is_shown_and_is_news(database, monkeypatch):
    with database.writing() as connection:
        suppressing.add(connection, Rule(kind="port_scan", reason="audit", expires=datetime.now(UTC) + timedelta(1)))
    assert save(database, alert("ended", status="open"), alert("goes on", status="open")) == []
    monkeypatch.setattr(Rule, "expired", lambda _: True)
    news = save(database, alert("ended"), alert("goes on", seconds=99, status="open"), alert("new"))
    assert {each.id for each in news} == set(ids(database)) == {"goes on", "new"}


def test_rules_follow_the_settings_file_and_keep_their_hits(database):
    scans, floods = Rule(kind="port_scan", reason="ours"), Rule(kind="flood", reason="test")
    save(database, alert("scan"), alert("flood", kind="flood"))
    with database.writing() as connection:
        suppressing.follow_settings(connection, [scans, floods])
        suppressing.follow_settings(connection, [scans, scans])
        assert [(rule.id, rule.hits) for rule in suppressing.listed(connection)] == [(1, 1)]
    assert ids(database) == ["flood"]
