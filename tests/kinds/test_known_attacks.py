import csv
from collections import Counter

import pytest

from oddflow.lab.scenes.scenario import office_under_attack
from tests import needs
from tests.replaying import alerts_of, is_loud, is_named, kinds_with_forests, new_site, text, written

UNSEEN_SEEDS = range(5000, 5010)  # the forests are trained on the first few hundred


@pytest.mark.parametrize("kind", kinds_with_forests())
def test_simulated_attacks_are_named_from_a_cold_start(tmp_path, kind):
    named = 0
    for seed in UNSEEN_SEEDS:
        site, _ = new_site(seed, 3600, ipv6=seed % 5 == 0)
        incident = site.add_attack(kind, site.start)
        alerts = alerts_of(written(site, tmp_path))
        parties = {text(incident.attacker), text(incident.victim)}
        named += any(alert.kind == kind and {alert.src, alert.dst} & parties for alert in alerts)
    assert named >= 8


def test_the_forests_let_simulated_offices_be(tmp_path):
    alerts = []
    for seed in UNSEEN_SEEDS[:4]:
        alerts += alerts_of(written(office_under_attack(seed, 30, 8, []), tmp_path))
    assert sum(is_loud(alert) and "forest" in alert.detectors for alert in alerts) <= 1


def test_real_captures():
    folder, score = needs.shared("data/captures"), Counter()
    with (folder / "index.tsv").open() as index:
        for truth in csv.DictReader(index, delimiter="\t"):
            alerts = alerts_of(folder / truth["file"])
            if truth["kinds"] == "benign":
                score.update("false" if is_loud(alert) else "low" for alert in alerts)
            else:
                score.update(named=any(is_named(truth, alert) for alert in alerts), raised=len(alerts))
    assert score["named"] >= 30 and score["raised"] <= 64
    assert score["false"] <= 1 and score["low"] <= 15


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("iot23/34-1_conn.log.labeled.gz", {("flood", "192.168.1.195"), ("command_and_control", "192.168.1.195")}),
        ("stratosphere/002_nmap_scans_conn.log.gz", {("port_scan", "172.16.1.11"), ("host_sweep", "172.16.1.11")}),
        ("iot23/honeypot-4-1.csv.gz", set()),
        ("iot23/honeypot-7-1.csv.gz", set()),
    ],
)
def test_real_flow_logs(log, expected):
    alerts = alerts_of(needs.shared(f"data/flowlogs/{log}"))
    loud = {(alert.kind, alert.src) for alert in alerts if is_loud(alert)}
    assert loud >= expected and bool(loud) == bool(expected)
