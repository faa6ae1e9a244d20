import logging
import re
import socket

import pytest

from oddflow.inputs.netflow import Collecting
from oddflow.inputs.opening import open_inputs
from tests.benchmarks.collect import send
from tests.inputs.logs import samples
from tests.inputs.netflow import wire
from tests.inputs.reading import Result, read


def listening(caplog, *paths, host="127.0.0.1"):
    caplog.set_level(logging.INFO, "oddflow")
    source = open_inputs(paths, collecting=Collecting(host, 0))
    return source, int(re.search(r"sFlow on \S+:(\d+)", caplog.text)[1])


def stopped(source):
    source.stop()
    return Result(list(source), source.stats())


@pytest.mark.parametrize("version", [5, 9, 10])
def test_what_came_before_a_stop_is_kept(version, caplog, monkeypatch):
    monkeypatch.setattr("tests.benchmarks.collect.SLICES", 1)
    source, port = listening(caplog)
    with source:
        sent = send(port, version, 600, 1, 0)
        result = stopped(source)
    assert (result.stats.used, len(result.flows), result.stats.exporters[0].gaps) == (sent, sent // 2, 0)


def test_exporters_beside_a_log(caplog, tmp_path):
    (log := tmp_path / "conn.log").write_text(samples.zeek_text(samples.CONNECTIONS))
    source, port = listening(caplog, log)
    with source:
        send_one(socket.AF_INET, "127.0.0.1", port)
        flows = []
        for batch in source:
            flows += Result([batch], None).flows
            if any(flow[2] == wire.SERVER and flow[1] == 40000 for flow in flows):
                source.stop()
    assert len(flows) == len(read(log).flows) + 1


def test_an_exporter_on_ipv6(caplog):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    source, port = listening(caplog, host="::1")
    with source:
        send_one(socket.AF_INET6, "::1", port)
        assert [(each.address, each.records) for each in stopped(source).stats.exporters] == [("::1", 1)]


def send_one(family, host, port):
    with socket.socket(family, socket.SOCK_DGRAM) as sender:
        sender.sendto(wire.v5(wire.flow()), (host, port))
