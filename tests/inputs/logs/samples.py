"""The same five flows, as each format writes them."""

import csv
import io
import json

CONNECTION = {
    "ts": 1700000000.25,
    "uid": "C1",
    "id.orig_h": "10.0.0.1",
    "id.orig_p": 40000,
    "id.resp_h": "10.0.0.2",
    "id.resp_p": 80,
    "proto": "tcp",
    "service": "http,ssl",
    "duration": 1.5,
    "orig_bytes": 1200,
    "resp_bytes": 4000,
    "conn_state": "SF",
    "history": "ShADadFf",
    "orig_pkts": 6,
    "orig_ip_bytes": 1512,
    "resp_pkts": 5,
    "resp_ip_bytes": 4260,
    "label": None,
}
_PROBE = {
    "service": None,
    "duration": None,
    "orig_bytes": None,
    "resp_bytes": None,
    "orig_pkts": 1,
    "orig_ip_bytes": 44,
}
_DATAGRAMS = {**_PROBE, "history": "Dd", "orig_bytes": 48, "resp_bytes": 48, "resp_pkts": 1}
CONNECTIONS = [
    {},
    {
        **_PROBE,
        "ts": 1700000002,
        "id.resp_p": 22,
        "conn_state": "S0",
        "history": "S",
        "resp_pkts": 0,
        "resp_ip_bytes": 0,
    },
    {
        **_PROBE,
        "ts": 1700000003,
        "id.resp_p": 23,
        "conn_state": "REJ",
        "history": "Sr",
        "resp_pkts": 1,
        "resp_ip_bytes": 40,
    },
    {**_DATAGRAMS, "ts": 1700000004, "id.orig_h": "fd00::1", "id.resp_h": "fd00::2", "id.resp_p": 123, "proto": "udp"}
    | {"orig_ip_bytes": 96, "resp_ip_bytes": 96},
    {**_DATAGRAMS, "ts": 1700000005, "id.orig_p": 8, "id.resp_p": 0, "proto": "icmp", "conn_state": "OTH"}
    | {"history": None, "orig_ip_bytes": 76, "resp_ip_bytes": 76},
]


def _cells(changes, missing):
    return [missing if value is None else str(value) for value in (CONNECTION | changes).values()]


def zeek_lines(connections):
    return "".join("\t".join(_cells(changes, "-")) + "\n" for changes in connections)


def zeek_text(connections):
    names = CONNECTION | (connections[0] if connections else {})
    return "#separator \\x09\n#path\tconn\n#fields\t" + "\t".join(names) + "\n#types\ttime\n" + zeek_lines(connections)


def zeek_csv(connections, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **options).writerows(
        [CONNECTION, *(_cells(each, "") for each in connections)]
    )
    return text.getvalue()


def zeek_json(connections):
    records = ({key: value for key, value in (CONNECTION | each).items() if value is not None} for each in connections)
    return "".join(json.dumps(record) + "\n" for record in records)


def _eve(second, length, dst_port, protocol, counts, flags=None, ends=("10.0.0.1", "10.0.0.2")):
    start, end = (f"2023-11-15T00:13:{at:09.6f}+0200" for at in (second, second + length))
    names = ("pkts_toserver", "bytes_toserver", "pkts_toclient", "bytes_toclient")
    event = {"timestamp": end, "event_type": "flow", "src_ip": ends[0], "dest_ip": ends[1], "proto": protocol}
    event |= {"icmp_type": 8} if protocol == "ICMP" else {"src_port": 40000, "dest_port": dst_port}
    event["flow"] = dict(zip(names, counts, strict=True), start=start, end=end)
    return json.dumps(event | ({"tcp": {"tcp_flags_ts": flags[0], "tcp_flags_tc": flags[1]}} if flags else {})) + "\n"


EVE = (
    '{"timestamp": "2023-11-15T00:13:19.000000+0200", "event_type": "stats", "stats": {"uptime": 8}}\n'
    + _eve(20.25, 1.5, 80, "TCP", (6, 1596, 5, 4330), ("1b", "1b"))
    + _eve(22, 0, 22, "TCP", (1, 58, 0, 0), ("02", "00"))
    + _eve(23, 0, 23, "TCP", (1, 58, 1, 54), ("02", "14"))
    + _eve(24, 0, 123, "UDP", (1, 110, 1, 110), ends=("fd00:0000:0000:0000:0000:0000:0000:0001", "fd00::2"))
    + _eve(25, 0, 0, "ICMP", (1, 90, 1, 90))
)

ARGUS = """\
StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,sTos,dTos,TotPkts,TotBytes,SrcBytes,Label
2023/11/14 22:13:19.000000,0.0,arp,10.0.0.1,,  who,10.0.0.2,,CON,,,2,120,60,flow=Background-ARP
2023/11/14 22:13:20.250000,1.5,tcp,10.0.0.1,40000,   ->,10.0.0.2,80,FSPA_FSPA,0,0,11,5926,1596,flow=From-Normal-V46-A
2023/11/14 22:13:22.000000,0.0,tcp,10.0.0.1,40000,   ->,10.0.0.2,22,S_,0,,1,58,58,flow=From-Botnet-V46-TCP-Attempt
2023/11/14 22:13:23.000000,0.0,tcp,10.0.0.1,40000,   ->,10.0.0.2,23,S_RA,0,0,2,112,58,flow=Malware-TCP
2023/11/14 22:13:24.000000,0.0,udp,fd00::1,40000,  <->,fd00::2,123,CON,0,0,2,220,110,flow=To-Background-NTP
2023/11/14 22:13:25.000000,0.0,icmp,10.0.0.1,0x0008,  <->,10.0.0.2,0x1a2b,ECO,0,0,2,180,90,
"""

# Replies come first here, as they may from an exporter.
NFDUMP = """\
firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,flags,packets,bytes
2023-11-14 22:13:20.250,1.400,6,10.0.0.2,80,10.0.0.1,40000,...AP.SF,5,4260
2023-11-14 22:13:20.250,1.500,6,10.0.0.1,40000,10.0.0.2,80,...AP.SF,6,1512
2023-11-14 22:13:22.000,0.000,6,10.0.0.1,40000,10.0.0.2,22,......S.,1,44
2023-11-14 22:13:23.000,0.000,6,10.0.0.2,23,10.0.0.1,40000,...A.R..,1,40
2023-11-14 22:13:23.000,0.000,6,10.0.0.1,40000,10.0.0.2,23,......S.,1,44
2023-11-14 22:13:24.000,0.000,17,fd00::2,123,fd00::1,40000,........,1,96
2023-11-14 22:13:24.000,0.000,17,fd00::1,40000,fd00::2,123,........,1,96
2023-11-14 22:13:25.000,0.000,1,10.0.0.2,0,10.0.0.1,0.0,........,1,76
2023-11-14 22:13:25.000,0.000,1,10.0.0.1,0,10.0.0.2,8.0,........,1,76
Summary
flows,bytes,packets,avg_bps,avg_pps,avg_bpp
9,6244,18,9990,3,346
"""
NFDUMP_RECORDS = list(csv.DictReader(NFDUMP.splitlines()[:-3]))
NFDUMP_TEXT = "Date first seen  Duration  Proto  Src IP Addr:Port  Dst IP Addr:Port  Flags Tos  Packets  Bytes Flows\n"
NFDUMP_TEXT += "".join(
    "{0}  00:00:0{1} {2}  {3}{mark}{4} ->  {5}{mark}{6}  {7}  0  {8}  {9}  1\n".format(
        *record.values(), mark="." if ":" in record["srcAddr"] else ":"
    )
    for record in NFDUMP_RECORDS
)
