"""The meter drives nfstream's C code, so its flows are held against the public iterator's."""

import subprocess
from collections import Counter, defaultdict

import numpy as np
import pytest
from nfstream import NFStreamer

from oddflow.common.addresses import to_text
from oddflow.common.flows import STATISTICS, TCP, UDP
from oddflow.lab.scenes.scenario import office_under_attack
from oddflow.meter import Meter
from oddflow.meter.packets import PacketChunk
from tests import needs

NEVER = 10**7
THEIR_STATISTICS = [name.replace("_size", "_ps").replace("_gap_", "_piat_") for name in STATISTICS]
CAPTURES = sorted(path.name for path in (needs.SHARED / "data/captures").glob("*.pcap*")) or ["index.tsv"]


def our_directions(capture):
    meter, found = Meter(), defaultdict(list)
    image = subprocess.run([needs.program("editcap"), "-F", "pcap", capture, "-"], capture_output=True, check=True)
    for batch in [*meter.feed(PacketChunk(np.frombuffer(image.stdout, np.uint8))), *meter.flush()]:
        for row, total in zip(batch.rows[batch.totals["row"]], batch.totals, strict=True):
            has_ports = row["protocol"] in (TCP, UDP)
            ends = [(to_text(row[f"{e}_high"], row[f"{e}_low"]), row[f"{e}_port"] * has_ports) for e in ("src", "dst")]
            for side, name in enumerate(("up", "down")):
                if total[f"{name}_packets"]:
                    counts = total[f"{name}_packets"], total[f"{name}_bytes"], total["statistics"][side]
                    found[row["protocol"], ends[side], ends[1 - side]].append(counts)
    meter.close()
    return found


def their_directions(capture):
    found = defaultdict(list)
    options = {"idle_timeout": NEVER, "active_timeout": NEVER, "accounting_mode": 1, "decode_tunnels": False}
    for flow in NFStreamer(str(capture), n_meters=1, n_dissections=0, statistical_analysis=True, **options):
        ends = [(flow.src_ip, flow.src_port), (flow.dst_ip, flow.dst_port)]
        for side, name in enumerate(("src2dst", "dst2src")):
            packets, size, *statistics = (getattr(flow, f"{name}_{n}") for n in ("packets", "bytes", *THEIR_STATISTICS))
            if packets:
                found[flow.protocol, ends[side], ends[1 - side]].append((packets, size, statistics))
    return found


def sums(directions, column):
    return Counter({key: sum(flow[column] for flow in flows) for key, flows in directions.items()})


def assert_same_flows(capture):
    ours, theirs = our_directions(capture), their_directions(capture)
    assert ours
    assert sums(ours, 0) == sums(theirs, 0)
    assert sums(ours, 1) == sums(theirs, 1)
    # Where neither splits a 5-tuple, the statistics agree too.
    whole = [key for key in ours if len(ours[key]) == len(theirs[key]) == 1]
    np.testing.assert_allclose([ours[k][0][2] for k in whole], [theirs[k][0][2] for k in whole], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("name", CAPTURES)
def test_real_captures(name):
    assert_same_flows(needs.shared(f"data/captures/{name}"))


def test_simulated_traffic(tmp_path):
    office_under_attack(3, 5, 3, ["port_scan", "icmp_tunnel"]).write(tmp_path / "office.pcap")
    assert_same_flows(tmp_path / "office.pcap")
