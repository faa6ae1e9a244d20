"""Follows the flows that come to nothing in each /24 or /64, to find a flood that is spread over its hosts."""

import math
from typing import Any, NamedTuple

import numpy as np

from oddflow.common import flows, keyed
from oddflow.common.flows import FLOW_KEY
from oddflow.common.hashing import mix, mix_address
from oddflow.common.networks import network_number
from oddflow.common.tables import Record, Table
from oddflow.windows.summary import is_aimed_at_a_host, is_backwards
from oddflow_detectors.compiled import helper, inlined, lean_kernel

# A burst is judged at this many lone flows, if they came within this time. The Internet's background is far slower.
BURST_FLOWS, BURST_MS = 1500, 3000
UNEXAMINED_FLOWS = 100  # at a burst's start, which are only counted; most networks never get further
LEAST_LONE_SHARE = 0.5  # of a network's new flows; in a busy one, some are always waiting for their answer
MOST_FOR_ONE_HOST = 0.3  # of a burst; floods on up to three hosts are each their own
LEAST_REPEATS = 4  # flows for each source, host and port; a scanner tries less often
LONGEST_PAUSE_MS = 120_000  # after which the count starts again
SKETCH_BITS = 2048
MIXED = -1

BURST = np.dtype([(name, "i8") for name in ("tick", "first", "flows", "lone", "packets", "bytes")])
# What has been found of one network's flood so far, with its latest flow.
REPORT = np.dtype(
    [
        *FLOW_KEY,
        *[(name, "i8") for name in ("tick", "network", "first", "last", "packets", "bytes", "sensors", "state")],
        *[(name, "i8") for name in ("hosts", "most_for_one", "aimed_port", "aimed_protocol", "source_high")],
        ("source_low", "i8"),  # MIXED in this, the port or the protocol means more than one
    ],
    align=True,
)
SPREAD = np.dtype(
    [
        ("report", REPORT),
        ("sources", "u1", SKETCH_BITS // 8),
        ("attempts", "u1", SKETCH_BITS // 8),
        ("by_host", "u2", 256),
        *[(name, "i8") for name in ("reflected", "port", "protocol", "source_high", "source_low")],
    ],
    align=True,
)


class Tables(NamedTuple):
    bursts: keyed.Keyed
    spreads: keyed.Keyed


def new_tables() -> Tables:
    return Tables(keyed.new_table(1 << 14, BURST), keyed.new_table(1 << 10, SPREAD))


@lean_kernel
def follow(tables: Tables, rows: Table, shares: Table, reports: Table) -> int:
    """Gives the number of reports."""
    count = 0
    for index in range(len(rows)):
        row, share = rows[index], shares[min(index, len(shares) - 1)]
        if not row["events"] & flows.FIRST or share["side"] != flows.DESTINATION_SIDE or not is_aimed_at_a_host(row):
            continue
        key = mix(0, _network_of(row))
        if not _is_lone(row):
            _count_other(tables.bursts, key)
            continue
        burst = _counted(tables.bursts, key, row, share["weight"])
        if burst["lone"] > UNEXAMINED_FLOWS:
            spread = keyed.used(tables.spreads, key, row["tick"])
            _note(spread, row, burst["lone"] == UNEXAMINED_FLOWS + 1)
            if burst["lone"] == BURST_FLOWS:
                if count < len(reports) and _is_carpet(burst, spread):
                    _add_burst(spread, burst, row, share)
                    reports[count] = spread["report"]
                    count += 1
                burst["tick"] = 0
    return count


@helper
def _victim(row: Record) -> tuple[Any, Any]:
    return (row["src_high"], row["src_low"]) if is_backwards(row) else (row["dst_high"], row["dst_low"])


@helper
def _network_of(row: Record) -> Any:
    high, low = _victim(row)
    return network_number(high, low)


@helper
def _is_lone(row: Record) -> bool:
    """Any host answers pings, and SYNs to an open port."""
    return not row["state"] & (flows.ANSWERED if row["protocol"] == flows.UDP else flows.ESTABLISHED)


@inlined
def _count_other(bursts: keyed.Keyed, key: Any) -> None:
    place = keyed.find(bursts, key)
    if place != keyed.NONE:
        bursts.records[place]["flows"] += 1


@inlined
def _counted(bursts: keyed.Keyed, key: Any, row: Record, weight: float) -> Record:
    place = keyed.claim(bursts, key)
    burst = bursts.records[place]
    if not burst["tick"] or row["tick"] - burst["tick"] >= BURST_MS:
        burst["tick"], burst["first"] = row["tick"], row["first"]
        burst["flows"] = burst["lone"] = burst["packets"] = burst["bytes"] = 0
    burst["flows"] += 1
    burst["lone"] += 1
    burst["packets"] += round(weight * (row["down_packets"] if is_backwards(row) else row["up_packets"]))
    burst["bytes"] += round(weight * (row["down_bytes"] if is_backwards(row) else row["up_bytes"]))
    bursts.worths[place] = row["tick"] + burst["lone"]  # a scan of many networks does not push a flooded one out
    return burst


@helper
def _note(spread: Record, row: Record, is_first: bool) -> None:
    (high, low), is_reflected = _victim(row), is_backwards(row)
    source_high, source_low = (row["dst_high"], row["dst_low"]) if is_reflected else (row["src_high"], row["src_low"])
    port = np.int64(row["src_port"] if is_reflected else row["dst_port"])
    if is_first:
        for place in range(SKETCH_BITS // 8):
            spread["sources"][place] = spread["attempts"][place] = 0
        for place in range(len(spread["by_host"])):
            spread["by_host"][place] = 0
        spread["reflected"], spread["port"], spread["protocol"] = 0, port, row["protocol"]
        spread["source_high"], spread["source_low"] = np.int64(source_high), np.int64(source_low)
    source = mix_address(0, source_high, source_low)
    _sketch(spread["sources"], source)
    _sketch(spread["attempts"], mix(mix(source, low), port))
    spread["by_host"][np.int64(mix(0, low) if high else low) & 0xFF] += 1
    spread["reflected"] += is_reflected
    spread["port"] = _common(spread["port"], port)
    spread["protocol"] = _common(spread["protocol"], np.int64(row["protocol"]))
    spread["source_low"] = _common(spread["source_low"], np.int64(source_low))


@helper
def _common(so_far: int, value: Any) -> int:
    return so_far if so_far == value else MIXED


@helper
def _sketch(bits: Table, key: Any) -> None:
    bit = np.int64(key) & (SKETCH_BITS - 1)
    bits[bit >> 3] |= 1 << (bit & 7)


@helper
def _distinct(bits: Table) -> float:
    """By linear counting."""
    empty = 0
    for bit in range(SKETCH_BITS):
        empty += not bits[bit >> 3] >> (bit & 7) & 1
    return -SKETCH_BITS * math.log(max(empty, 1) / SKETCH_BITS)


@helper
def _hosts_and_most(by_host: Table) -> tuple[int, int]:
    hosts = most = 0
    for count in by_host:
        hosts, most = hosts + (count > 0), max(most, int(count))
    return hosts, most


@helper
def _is_carpet(burst: Record, spread: Record) -> bool:
    """Scanners too send much to a network, but from few addresses, and to each port of each host only once or twice."""
    examined = BURST_FLOWS - UNEXAMINED_FLOWS
    if burst["lone"] < LEAST_LONE_SHARE * burst["flows"]:
        return False
    if not 0 < _hosts_and_most(spread["by_host"])[1] <= MOST_FOR_ONE_HOST * examined:
        return False
    is_forged = _distinct(spread["sources"]) > examined / 2
    return bool(
        is_forged or spread["reflected"] > examined / 2 or _distinct(spread["attempts"]) * LEAST_REPEATS <= examined
    )


@helper
def _add_burst(spread: Record, burst: Record, row: Record, share: Record) -> None:
    report, (hosts, most) = spread["report"], _hosts_and_most(spread["by_host"])
    if not report["tick"] or row["tick"] - report["tick"] > LONGEST_PAUSE_MS:
        report["network"], report["first"] = _network_of(row), burst["first"]
        report["packets"] = report["bytes"] = report["hosts"] = report["most_for_one"] = report["sensors"] = 0
        report["aimed_port"], report["aimed_protocol"] = spread["port"], spread["protocol"]
        report["source_high"], report["source_low"] = spread["source_high"], spread["source_low"]
    report["aimed_port"] = _common(report["aimed_port"], spread["port"])
    report["aimed_protocol"] = _common(report["aimed_protocol"], spread["protocol"])
    report["source_low"] = _common(report["source_low"], spread["source_low"])
    report["tick"], report["last"], report["state"] = row["tick"], max(report["last"], row["last"]), row["state"]
    report["packets"] += burst["packets"]
    report["bytes"] += burst["bytes"]
    report["most_for_one"] += burst["packets"] * most // (BURST_FLOWS - UNEXAMINED_FLOWS)
    report["hosts"], report["sensors"] = max(report["hosts"], hosts), report["sensors"] | np.int64(share["sensors"])
    report["src_high"], report["src_low"], report["src_port"] = row["src_high"], row["src_low"], row["src_port"]
    report["dst_high"], report["dst_low"], report["dst_port"] = row["dst_high"], row["dst_low"], row["dst_port"]
    report["start"], report["protocol"], report["icmp_code"] = row["start"], row["protocol"], row["icmp_code"]
