"""Writes flows as each cloud logs them, after its vendor's description."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

START = 1_700_000_040
AWS_HEADER = (
    "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status"
)


@dataclass(frozen=True)
class Flow:
    src: str = "10.0.0.1"
    dst: str = "10.0.0.2"
    src_port: int = 40000
    dst_port: int = 443
    protocol: int = 6
    up: tuple = (6, 1512)  # packets and IP bytes
    down: tuple = (5, 4260)
    start: float = START
    end: float = START + 2

    def directions(self):
        yield self.src, self.dst, self.src_port, self.dst_port, self.up
        if self.down[0]:
            yield self.dst, self.src, self.dst_port, self.src_port, self.down


FLOWS = [
    Flow(),
    Flow(dst_port=22, up=(1, 52), down=(0, 0)),
    Flow(src_port=40001, dst_port=8443),
    Flow("fd00::1", "fd00::2", dst_port=123, protocol=17, up=(1, 96), down=(1, 96)),
    Flow(src_port=40002, dst_port=53, protocol=17, up=(1, 70), down=(1, 120)),
]


def aws_lines(flows, interface="eni-0a1b"):
    return [
        f"2 000000000000 {interface} {src} {dst} {src_port} {dst_port} {flow.protocol} {packets} {size} "
        f"{int(flow.start)} {int(flow.end)} {'ACCEPT' if flow.down[0] else 'REJECT'} OK"
        for flow in flows
        for src, dst, src_port, dst_port, (packets, size) in flow.directions()
    ]


def aws(flows, interface="eni-0a1b"):
    return "\n".join([AWS_HEADER, *aws_lines(flows, interface), ""])


def gcp_entries(flows, reporter="SRC"):
    def date(time):
        return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f123Z")

    def payload(flow, packets, size):
        return max(size - packets * ((40 if ":" in flow.src else 20) + (32 if flow.protocol == 6 else 8)), 0)

    return [
        {
            "insertId": "a1",
            "jsonPayload": {
                "bytes_sent": str(payload(flow, *counts)),
                "connection": {"dest_ip": dst, "dest_port": dst_port, "protocol": flow.protocol}
                | {"src_ip": src, "src_port": src_port},
                "end_time": date(flow.end),
                "packets_sent": str(counts[0]),
                "psc": {"reporter": "CONSUMER"},
                "reporter": reporter,
                "src_gke_details": {"labels": [{"label_name": "a"}, {"label_name": "b"}]},
                "start_time": date(flow.start),
            },
            "timestamp": date(flow.end + 8),
        }
        for flow in flows
        for src, dst, src_port, dst_port, counts in flow.directions()
    ]


def json_lines(entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def azure(flows, direction="O", nsg=False, **options):
    tuples = []
    for flow in flows:
        protocol = {6: "T", 17: "U"}.get(flow.protocol) if nsg else flow.protocol
        ends = f"{flow.src},{flow.dst},{flow.src_port},{flow.dst_port},{protocol},{direction}"
        start, end = (int(time * (1 if nsg else 1000)) for time in (flow.start, flow.end))
        counts = ",".join(f"{packets},{size + 14 * packets}" for packets, size in (flow.up, flow.down))
        if not flow.down[0]:
            tuples.append(f"{start},{ends}," + ("D,B,,,," if nsg else "D,NX,0,0,0,0"))
        else:
            tuples.append(f"{start},{ends}," + ("A,B,,,," if nsg else "B,NX,0,0,0,0"))
            tuples.append(f"{end},{ends}," + ("A,E," if nsg else "E,NX,") + counts)
    if nsg:
        group = "/SUBSCRIPTIONS/0/PROVIDERS/MICROSOFT.NETWORK/NETWORKSECURITYGROUPS/" + str(nsg)
        record = {"resourceId": group, "properties": {"flows": [{"flows": [{"flowTuples": tuples}]}]}}
    else:
        record = {"flowLogVersion": 4, "flowRecords": {"flows": [{"flowGroups": [{"flowTuples": tuples}]}]}}
    return json.dumps({"records": [record]}, **options)
