import time
from datetime import UTC, datetime, timedelta

import pytest

from oddflow.common.suppression import Rule
from oddflow.console.store import deliveries, records, retention, suppressing, traffic, triage
from tests.stored import START, alert, ids, save


def stored(database, alert_id="a"):
    with database.reading() as connection:
        return records.by_id(connection, alert_id)


def judge(database, alert_id, verdict, note=None):
    with database.writing() as connection:
        return triage.judge(connection, alert_id, verdict, note)


def test_an_alert_comes_back_as_it_went_in(database):
    original = alert(src="2001:db8::1", domain="bücher.example", dst_port=53)
    save(database, original)
    assert records.to_alerts([stored(database)]) == [original]


def test_growth_replaces_an_alert_and_keeps_its_verdict(database):
    save(database, alert(status="open"))
    judge(database, "a", "acknowledged", "on it")
    save(database, alert(seconds=99, summary="Longer."))
    assert ids(database) == ["a"]
    assert stored(database).items() >= {"summary": "Longer.", "verdict": "acknowledged", "note": "on it"}.items()
    assert judge(database, "a", "resolved")["note"] == "on it"


@pytest.mark.parametrize(("verdict", "pages"), [(None, False), ("acknowledged", False), ("resolved", True)])
def test_new_activity_pages_again_only_after_resolved(database, verdict, pages):
    life = [alert(seconds=5, status="open"), alert(status="open"), alert()]
    for state in life:
        save(database, state)
    first_revision = judge(database, "a", verdict, "blocked")["revision"]
    assert not any(save(database, state) for state in life)  # a replay of the same capture
    assert stored(database)["verdict"] == verdict
    assert bool(save(database, alert(seconds=700, dst=None, status="open"))) == pages
    assert not save(database, alert(seconds=800, dst=None, status="open"))
    assert (stored(database)["verdict"], stored(database)["note"]) == (None if pages else verdict, "blocked")
    with database.reading() as connection:
        assert len(deliveries.news(connection, first_revision, "medium", 10)[0]) == pages
        assert len(deliveries.ongoing(connection, "medium", 10)) == pages


def test_an_incident_that_outgrows_its_false_verdict_needs_attention_again(database):
    save(database, alert(kind="password_guessing"))
    judge(database, "a", "false")
    assert not save(database, alert(kind="password_guessing", seconds=20))
    assert stored(database)["verdict"] == "false"
    assert save(database, alert(kind="password_guessing", seconds=30, dst=None))
    assert ids(database, verdict=["none"]) == ["a"]


@pytest.mark.parametrize(
    ("kind", "left_open"),
    [("port_scan", ["src"]), ("flood", ["src"]), ("host_sweep", ["src", "dst"]), ("exfiltration", ["dst"])],
)
def test_false_on_an_alert_without_a_party_quiets_that_incident_alone(database, kind, left_open):
    judged = {"kind": kind, **dict.fromkeys(left_open)}
    save(database, alert(**judged), alert("earlier", kind=kind))
    judge(database, "a", "false")
    later = [alert("alike", 86_400, **judged), alert("insider", 86_400, kind=kind)]
    assert save(database, alert(seconds=99, **judged), *later) == later
    assert ids(database, suppressed="only") == ["a"]


def test_a_new_rule_hides_a_stored_flood_on_a_network_that_lies_within_it(database):
    save(database, *(alert(name, kind="flood", dst=None, network=name) for name in ("10.1.0.0/24", "10.2.0.0/24")))
    with database.writing() as connection:
        added = [
            suppressing.add(connection, Rule(dst=dst, reason="x")) for dst in ("10.1.0.0/16", "10.2.0.0", "10.1.0.0/24")
        ]
        suppressing.remove(connection, added[0])
    assert ids(database) == ["10.2.0.0/24"] and stored(database, "10.1.0.0/24")["suppressed_by"] == added[2]


def test_a_false_anomaly_does_not_hide_that_host_for_ever(database):
    save(database, alert(kind="anomaly", dst=None))
    judge(database, "a", "false")
    with database.reading() as connection:
        (rule,) = suppressing.listed(connection)
    assert rule.active and rule.expires < datetime.now(UTC) + timedelta(days=2)


@pytest.mark.parametrize(("kind", "target"), [("lateral_movement", "10.0.0.7"), ("port_scan", None)])
def test_false_on_moving_to_one_host_excuses_no_other(database, kind, target):
    save(database, alert(kind=kind, dst="10.0.0.7"))
    judge(database, "a", "false")
    with database.reading() as connection:
        (rule,) = suppressing.listed(connection)
    assert (rule.dst and str(rule.dst).removesuffix("/32")) == target


def test_a_false_verdict_on_a_garbled_domain_is_kept_and_quiets_nothing_else(database):
    save(database, alert(kind="dns_tunnel", domain="\0."), alert("b", kind="dns_tunnel"))
    assert judge(database, "a", "false")["verdict"] == "false"
    assert ids(database, suppressed="only") == []


def test_only_a_new_worse_or_renamed_alert_is_news(database):
    states = [
        {},
        {},
        {"severity": "high"},
        {"severity": "high", "kind": "flood"},
        {"severity": "high", "kind": "flood"},
    ]
    news = [bool(save(database, alert(seconds=at, status="open", **state))) for at, state in enumerate(states)]
    assert news == [True, False, True, True, False]


def test_a_second_replay_neither_shrinks_an_alert_nor_makes_it_news(database):
    life = [alert(seconds=1, status="open", severity="low"), alert(seconds=9, status="open"), alert(seconds=9)]
    for state in life:
        save(database, state)
    for state in life:
        assert save(database, state) == []
        assert records.to_alerts([stored(database)]) == life[-1:]


def test_false_quiets_that_behaviour_of_that_host_until_taken_back(database):
    beacon = {"kind": "beacon", "dst": "192.0.2.1", "dst_port": 443}
    save(database, alert("scan"), alert("updater", **beacon))
    judge(database, "scan", "false", "our scanner")
    judge(database, "updater", "false")
    save(database, alert("next scan", dst="10.0.0.77"), alert("next update", **beacon))
    save(database, alert("other scanner", src="10.0.0.6"), alert("implant", **beacon | {"dst": "192.0.2.66"}))
    assert set(ids(database)) == {"other scanner", "implant"}
    assert set(ids(database, verdict=["false"])) == {"scan", "updater"}
    judge(database, "scan", None)
    assert set(ids(database)) == {"other scanner", "implant", "scan", "next scan"}
    with database.reading() as connection:
        assert [each.id for each in triage.to_learn(connection)] == ["updater"]
        assert [(rule.reason, rule.hits) for rule in suppressing.listed(connection)] == [("Marked false", 2)]


def test_retention_counts_from_the_writing_and_keeps_the_newest(database, monkeypatch):
    monkeypatch.setitem(traffic.MOST_ROWS, 1000, 2)
    for number in range(5):
        save(database, alert(str(number)))
        with database.writing() as connection:
            traffic.save(connection, {(traffic.LINK, 1000, START + number * 1000): (1, 1, 1, 1)})
        time.sleep(0.002)

    def after_pruning(days, most):
        with database.writing() as connection:
            while retention.prune(connection, days, most):
                pass
            bars = traffic.timeline(connection, traffic.LINK, START, START + 9000, 100).bars
        return sorted(ids(database)), [bar.time - START for bar in bars]

    assert after_pruning(1, 10) == (list("01234"), [3000, 4000])  # though they date from 2015
    assert after_pruning(1, 3) == (list("234"), [3000, 4000])
    assert after_pruning(1e-9, 3) == ([], [])
