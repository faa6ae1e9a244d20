from dataclasses import replace

import numpy as np
import pytest

from oddflow.common.settings import DetectionSettings
from oddflow.simulate.protocols import alternating
from oddflow.site.inside import INSIDE, Inside, Role
from oddflow.site.site import Site
from tests.replaying import batches_of, new_site, written

TALK = alternating(200, 300)


def told(memory, batches):
    site, tables = Site(DetectionSettings().local_networks), [np.zeros(0, INSIDE)]
    for batch in batches:
        site.mark_local(batch.rows)
        tables.append(memory.step(batch)["inside"])
    return np.concatenate(tables)


def last_known(site, folder, time, client, server, port):
    site.traffic.connect(time, client, server, port, TALK, hold=None)
    known = told(Inside(), batches_of(written(site, folder)))
    del site.traffic.packets[-7:]
    return known[-1]


@pytest.mark.parametrize("options", [{}, {"ipv6": True}, {"public": True}])
def test_roles_and_usual_peers(tmp_path, options):
    site, traffic = new_site(seconds=7300, **options)
    controller, files, desk, scanned, *others = traffic.neighbours(traffic.local(), 9)
    traffic.connect(site.start, desk, controller, 88, TALK)
    for number in range(10):
        traffic.connect(site.start + number, desk, controller, 389, TALK)
    for host in others:
        traffic.connect(site.start + 20, host, files, 445, TALK)
        traffic.knock(site.start + 20, host, scanned, 445, "accept")
    later = site.start + 7200
    usual = last_known(site, tmp_path, later, desk, controller, 389)
    assert usual[["client_role", "server_role"]].item() == (Role.WORKSTATION, Role.CONTROLLER)
    assert usual["peer_known_ms"] == pytest.approx(7_200_000, abs=2000) == usual["client_known_ms"]
    new = last_known(site, tmp_path, later, desk, files, 445)
    assert new[["server_role", "server_clients", "client_peers"]].item() == (Role.SERVER, 6, 1)
    assert new["peer_known_ms"] < 2000
    assert last_known(site, tmp_path, later, desk, scanned, 445)[["server_role", "server_clients"]].item() == (0, 1)


def test_outsiders_take_no_room(tmp_path):
    site, traffic = new_site()
    for number in range(20):
        traffic.connect(site.start + number, traffic.remote(), traffic.local(), 445, TALK)
    memory = Inside()
    assert not len(told(memory, batches_of(written(site, tmp_path))))
    assert not any(table.keys.any() for table in memory.tables.values())


def test_what_is_known_survives_a_restart_at_an_earlier_date(tmp_path):
    site, traffic = new_site(seconds=7300)
    client, server = traffic.local(), traffic.local()
    for time in (site.start, site.start + 7200):
        traffic.connect(time, client, server, 22, TALK)
    batches, first, second = batches_of(written(site, tmp_path)), Inside(), Inside()
    told(first, batches)
    second.restore(first.snapshot())
    earlier = [replace(batch, rows=batch.rows.copy()) for batch in batches]
    for batch in earlier:
        batch.rows["tick"] -= 10**11
    known = told(second, earlier)
    assert known["peer_known_ms"].min() >= 7_200_000 and set(known["server_clients"]) == {1}
