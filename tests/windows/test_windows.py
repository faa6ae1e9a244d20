import re
from pathlib import Path

import numpy as np
import pytest

from oddflow.anomaly.measures import NAMES
from oddflow.common.flows import ACK, SYN, TCP
from oddflow.common.scopes import Scope
from oddflow.common.settings import DetectionSettings
from oddflow.kinds.loading import signals_needed
from oddflow.simulate import protocols
from oddflow.simulate.traffic import CLIENT, SERVER, Say
from oddflow.site.site import Site
from oddflow.windows.layout import Layout
from oddflow.windows.scopes import MEDIUM, PANES_MS, SHORT
from oddflow.windows.windows import Windows
from tests.replaying import batches_of, new_site, text, written


def windows_of(site, folder, scope):
    windows, found = Windows(), []
    batches, known = batches_of(written(site, folder)), Site(DetectionSettings().local_networks)
    for batch in batches:
        known.mark_local(batch.rows)
    for batch in [*batches, None]:
        for readings in windows.step(batch) if batch else windows.finish():
            found += map(readings.window, np.flatnonzero(readings.vectors["scope"] == scope))
    return found


@pytest.mark.parametrize("seed", range(5))
def test_counts_and_distinct_counts_are_those_of_the_last_two_panes(tmp_path, seed):
    site, traffic = new_site(seed, seconds=[30, 900, 3000, 100_000, 200_000][seed])
    client, server = traffic.local(), traffic.local()
    probes = [(time, site.dice.randrange(1, 200)) for time in site.dice.arrivals(site.start, site.end, 600)]
    for number, (time, port) in enumerate(probes):
        traffic.knock(time, client, server, port, "drop", src_port=40000 + number)
    found = windows_of(site, tmp_path, Scope.pair)
    assert len(found) >= 5
    for window in found:
        pane = PANES_MS[window.horizon]
        since = ((window.tick - 1) // pane - 1) * pane
        ports = [port for time, port in probes if since <= round(time * 1e6) // 1000 < window.tick]
        assert (window["flows"], window["ports"]) == (len(ports), len(set(ports)))


def test_the_last_partial_window_counts(tmp_path):
    site, traffic = new_site()
    victim = traffic.local()
    for time in site.dice.arrivals(site.start + 0.1, site.start + 0.125, 2000):
        traffic.send(time, traffic.remote(), victim, TCP, (80, site.dice.high_port()), flags=SYN | ACK)
    [window] = windows_of(site, tmp_path, Scope.destination)
    assert (window.dst, window.src, window["bare_packets"], window["reflected_share"]) == (text(victim), None, 2000, 1)
    assert not windows_of(site, tmp_path, Scope.fan_out)  # the victim did not sweep its reflectors


def test_a_burst_at_a_busy_host_has_a_short_window_with_its_sender_and_port(tmp_path):
    site, traffic = new_site()
    server, attacker = traffic.local(), traffic.remote()
    for time in site.dice.arrivals(site.start, site.end, 300):
        traffic.connect(time, traffic.remote(), server, 443, protocols.web(443, 300, 2000))
    for time in site.dice.arrivals(site.start + 500, site.start + 501, 3000):
        traffic.knock(time, attacker, server, 25, "drop")
    burst = next(window for window in windows_of(site, tmp_path, Scope.destination) if window["bare_packets"] > 1000)
    assert (burst.horizon, burst.src, burst.dst_port) == (SHORT, text(attacker), 25)
    assert burst["bare_rate"] > 300


@pytest.mark.parametrize("reconnects", [True, False])
def test_rhythm(tmp_path, reconnects):
    site, traffic = new_site(seconds=560)
    ends = traffic.local(), traffic.remote(), 4444
    if reconnects:
        for time in site.dice.beats(site.start, site.end, 20, jitter=0.2):
            traffic.connect(time, *ends, protocols.alternating(100, 100))
    else:
        traffic.connect(site.start, *ends, [Say(CLIENT, 100, 20), Say(SERVER, 100)] * 27)
    last = [window for window in windows_of(site, tmp_path, Scope.channel) if window.horizon == MEDIUM][-1]
    assert last["period"] == pytest.approx(20, rel=0.1)
    assert last["contacts"] == pytest.approx(27, abs=2)
    assert (last["regularity"], last["reconnects"]) == (1, reconnects)


def test_only_what_leaves_the_site_beyond_what_came_back_is_uploaded(tmp_path):
    site, traffic = new_site()
    host = traffic.local()
    traffic.connect(site.start, host, traffic.remote(), 443, [Say(CLIENT, 9_000_000)])
    traffic.connect(site.start, host, traffic.local(), 445, [Say(CLIENT, 20_000_000)])
    traffic.connect(site.start, host, traffic.remote(), 443, [Say(CLIENT, 100_000), Say(SERVER, 100_000)] * 3)
    uploaded = max(window["uploaded"] for window in windows_of(site, tmp_path, Scope.source))
    assert uploaded == pytest.approx(9e6, rel=0.02)


def test_a_port_talks_even_if_its_data_goes_one_way(tmp_path):
    site, traffic = new_site()
    ends = traffic.local(), traffic.local()
    for number in range(40):
        traffic.connect(site.start + number, *ends, 50_000 + number, [Say(SERVER, 500)])
    assert max(window["silent_ports"] for window in windows_of(site, tmp_path, Scope.pair)) == 0


def test_one_answer_does_not_excuse_a_torrent_of_datagrams(tmp_path):
    site, traffic = new_site()
    ends = traffic.remote(), traffic.local(), 5201
    for number in range(5000):
        traffic.ask(site.start + number / 10_000, *ends, 1000, None if number else 4, src_port=40_000)
    assert max(window["bare_packets"] for window in windows_of(site, tmp_path, Scope.destination)) > 4990


def test_the_docs_name_every_feature_in_use():
    documented = set(re.findall(r"`(\w+)`", (Path(__file__).parents[2] / "docs/features.md").read_text()))
    assert set(NAMES) <= set(Layout(signals_needed()).features) <= documented


def test_an_ipv6_network_counts_once_whatever_its_hosts_addresses(tmp_path):
    site, traffic = new_site(ipv6=True)
    client, network = traffic.local(), traffic.remote()[:8]
    for time in site.dice.arrivals(site.start, site.start + 2, 100):
        traffic.knock(time, client, network + site.dice.randbytes(8), 22, "drop")
    assert {window["networks"] for window in windows_of(site, tmp_path, Scope.fan_out)} == {1}
