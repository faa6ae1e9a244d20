"""Words a flood that is spread over a network, and keeps its hosts from each having an alert."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from oddflow.common import flows
from oddflow.common.addresses import HALF, to_text
from oddflow.common.alerts import Finding, Measure, Severity
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import FLOW_KEY, TCP, UDP, whole_shares
from oddflow.common.networks import to_network
from oddflow.common.protocols import PROTOCOL_NAMES
from oddflow.common.scopes import Scope
from oddflow.common.tables import Record
from oddflow.kinds.detecting import Detector, duration
from oddflow.kinds.flood import KIND, carpets
from oddflow.kinds.flood.carpets import MIXED, REPORT
from oddflow.kinds.tracking import Tracker
from oddflow.windows.readings import Readings
from oddflow.windows.scopes import MEDIUM, PANES_MS
from oddflow.windows.window import Window

HELD_MS = 2 * PANES_MS[MEDIUM]  # for which a host's window still holds the flood's packets
OWN_FLOOD = 3  # times the most that the spread flood gave one host, from which a host's flood is its own
LEAST_OWN_PACKETS = 1000  # beyond that, to allow for the burst that has yet to be reported
MOST_ELSEWHERE = 0.1  # of a flood's packets, for it still to be on one port


class Networks(Tracker):
    """`hosts` finds the floods on single hosts."""

    loss = "floods spread over a network"
    needed_ms = (("bursts", -carpets.UNEXAMINED_FLOWS // 2), ("spreads", carpets.BURST_MS))

    def __init__(self, hosts: Detector, severity_of: Callable[[float, float], Severity]) -> None:
        super().__init__(carpets.new_tables())
        self._hosts, self._severity_of = hosts, severity_of
        self._recent = np.zeros(0, REPORT)  # each network's last before this batch, and this batch's

    def examine(self, batch: FlowBatch) -> list[Finding]:
        shares = batch.shares
        if not len(shares):
            shares = whole_shares(1)
            shares["side"] = flows.DESTINATION_SIDE
        spreads = self.tables.spreads
        before = spreads.records["report"][np.flatnonzero(spreads.records["report"]["tick"] * (spreads.keys != 0))]
        reports = np.zeros(len(batch.rows) // carpets.BURST_FLOWS + len(spreads.keys), REPORT)
        reports = reports[: carpets.follow(self.tables, batch.rows, shares, reports)]
        self._recent = np.concatenate([before, reports], dtype=REPORT) if len(reports) else before
        latest = {(report["tick"], report["network"]): report for report in reports}
        return [self._finding(report, batch) for report in latest.values()]

    def examine_windows(self, readings: Readings) -> Mapping[int, Finding]:
        return {
            place: _unpinned(finding, readings.window(place))
            for place, finding in self._hosts.examine_windows(readings).items()
        }

    def accounts_for(self, readings: Readings) -> list[int]:
        vectors, is_under = readings.vectors, np.zeros(len(readings), bool)
        if not len(self._recent):
            return []
        high, low = vectors["host_high"].view(np.int64), vectors["host_low"].view(np.int64)
        chosen = np.flatnonzero(vectors["scope"] == Scope.destination)
        networks, ticks = np.where(high, high, low >> 8)[chosen], vectors["tick"][chosen]
        packets = readings.column("bare_estimate")[chosen]  # scaled up if sampled, as the reports are
        for report in self._recent:
            is_meant = (networks == report["network"]) & (ticks >= report["tick"])
            is_held = ticks <= report["tick"] + HELD_MS
            is_small = packets <= OWN_FLOOD * report["most_for_one"] + LEAST_OWN_PACKETS
            is_under[chosen[is_meant]] = (is_held & is_small & (packets > 0))[is_meant]
        return list(np.flatnonzero(is_under).tolist())

    def _finding(self, report: Record, batch: FlowBatch) -> Finding:
        said = {name: report[name].item() for name in REPORT.names or ()}
        network, seconds = str(to_network(said["network"])), max((said["last"] - said["first"]) / 1000, 1)
        protocol = None if said["aimed_protocol"] == MIXED else said["aimed_protocol"]
        src = None if said["source_low"] == MIXED else to_text(said["source_high"] & HALF, said["source_low"] & HALF)
        packets, hosts = said["packets"], said["hosts"]
        is_reflected = said["state"] & (flows.REVERSED | flows.ANSWERED) == flows.REVERSED
        sender, target = (flows.LOCAL_CLIENT, flows.LOCAL_SERVER)[:: -1 if is_reflected else 1]
        what = f"{PROTOCOL_NAMES.get(protocol, 'mixed')} {'reflected replies' if is_reflected else 'packets'}"
        return Finding(
            tick=said["tick"],
            kind=KIND.name,
            severity=self._severity_of(packets / seconds, said["bytes"] / seconds),
            first=said["first"],
            last=said["last"],
            scores={"spread": 1.0},
            measures=[
                Measure("bare_packets", "packets outside any conversation", packets, None),
                Measure("bare_rate", "packets a second outside any conversation", round(packets / seconds, 3), None),
                Measure("flooded_hosts", "hosts flooded at once", hosts, None),
            ],
            summary=f"The network {network} was flooded with at least {packets:,} {what} from {src or 'many sources'} "
            f"in {duration(seconds)}, spread over {hosts} or more hosts.",
            weight=packets,
            flows=[tuple(said[name] for name, _ in FLOW_KEY)],
            src=src,
            network=network,
            dst_port=said["aimed_port"] if protocol in (TCP, UDP) and said["aimed_port"] != MIXED else None,
            protocol=protocol,
            from_outside=not said["state"] & sender,
            to_local=bool(said["state"] & target),
            sensors=batch.sensors_of(said["sensors"]),
        )


def _unpinned(finding: Finding, window: Window) -> Finding:
    """Each further port took a packet at least, unless it was conversed with."""
    elsewhere = window["ports"] - 1 - window["conversed"]
    return replace(finding, dst_port=None) if elsewhere > MOST_ELSEWHERE * window["bare_packets"] else finding
