"""Which public networks are taken for the site's own."""

from ipaddress import ip_address

import numpy as np
import pytest

from oddflow.cli import run
from oddflow.common.addresses import to_halves
from oddflow.common.flows import CONVERSED, FIRST, LOCAL_CLIENT, LOCAL_SERVER, ROW
from oddflow.common.settings import DetectionSettings
from oddflow.simulate import protocols
from oddflow.site.site import Site
from tests.replaying import new_site, written

START, DAY = 1_800_000_000_000, 86_400_000
STRANGERS = [f"{number}.{number}.1.1" for number in range(20, 60)]
IPV6_STRANGERS = [f"2a{number:02}:1::1" for number in range(20)]


def rows_of(pairs, start=START, events=FIRST | CONVERSED):
    rows = np.zeros(len(pairs), ROW)
    for row, (client, server) in zip(rows, pairs, strict=True):
        (row["src_high"], row["src_low"]), (row["dst_high"], row["dst_low"]) = to_halves(client), to_halves(server)
    rows["tick"], rows["state"], rows["events"] = start + 1000 * np.arange(len(rows)), events, events
    return rows


def site_after(*all_rows):
    site = Site(DetectionSettings().local_networks, learns=True)
    for rows in all_rows:
        site.mark_local(rows)
    return site


def learned(site):
    return [network for network, known in site.local_networks().items() if known == "learned"]


BROWSING = [(f"198.18.{number % 2}.7", server) for number, server in enumerate(STRANGERS)]


@pytest.mark.parametrize(
    ("pairs", "networks"),
    [
        (BROWSING, ["198.18.0.0/23"]),
        ([(visitor, "203.0.113.5") for visitor in STRANGERS], ["203.0.113.0/24"]),
        ([("2001:db8:0:1::7", server) for server in IPV6_STRANGERS * 2], ["2001:db8:0:1::/64"]),
        ([("198.18.99.1", "198.18.0.7"), *BROWSING], ["198.18.0.0/23"]),  # a neighbour at the provider
        ([(f"198.18.{number}.7", "8.8.8.8") for number in range(100)], []),  # a popular server
        ([(f"10.{number}.0.7", "8.8.8.8") for number in range(100)], []),
        ([(f"100.{number}.0.7", "8.8.8.8") for number in range(64, 128)], []),
        ([("45.1.1.1", f"198.18.{number}.7") for number in range(100)], []),  # a scanner that reads banners
    ],
)
def test_only_the_site_is_taken_for_local(pairs, networks):
    assert learned(site_after(rows_of(pairs))) == networks


def test_forged_sources_teach_nothing():
    assert learned(site_after(rows_of([(each, "203.0.113.5") for each in STRANGERS], events=FIRST))) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_backbone_has_no_local_network_and_is_warned_of(seed):
    dice = np.random.default_rng(seed)
    servers, clients = dice.zipf(1.5, 1000) % 200, dice.integers(0, 250, 1000)
    site = site_after(rows_of([(f"60.{c}.1.1", f"70.{s}.1.1") for c, s in zip(clients, servers, strict=True)]))
    assert learned(site) == [] and "set local_networks" in site.warnings()[0]


def test_the_marks_depend_neither_on_batches_nor_on_restarts_nor_on_an_earlier_replay():
    site = site_after(whole := rows_of(BROWSING))
    assert set(whole["state"] & (LOCAL_CLIENT | LOCAL_SERVER)) == {0, LOCAL_CLIENT}
    site.go_back(START)
    for row in (again := rows_of(BROWSING)).reshape(-1, 1):
        saved, site = site.snapshot(), site_after()
        site.restore(saved)
        site.mark_local(row)
    assert again["state"].tolist() == whole["state"].tolist()


@pytest.mark.parametrize(("days", "networks"), [(29, ["198.18.0.0/23"]), (31, [])])
def test_a_network_that_has_fallen_silent_lapses(days, networks):
    later = rows_of([("10.0.0.1", "8.8.8.8")], START + days * DAY)
    assert learned(site_after(rows_of(BROWSING), later)) == networks


def test_a_replay_shows_them_and_the_setting_overrides(tmp_path, capsys, monkeypatch):
    site, traffic = new_site()
    for second, pair in enumerate(BROWSING):
        traffic.connect(site.start + second, *(ip_address(end).packed for end in pair), 80, protocols.http(100, 100))
    assert run(["replay", str(capture := written(site, tmp_path))]) == 0
    assert "Local networks, going by the traffic: 198.18.0.0/23." in capsys.readouterr().err
    monkeypatch.setenv("ODDFLOW_LOCAL_NETWORKS", "10.0.0.0/8")
    assert run(["replay", str(capture)]) == 0
    assert "Local networks" not in capsys.readouterr().err
