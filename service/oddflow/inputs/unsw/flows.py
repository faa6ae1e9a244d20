"""UNSW-NB15's raw 49-column records, turned into what the meter makes of the same packets."""

import re

import polars as pl

from oddflow.common.flows import ACK, ICMP, PSH, SYN, TCP, UDP
from oddflow.inputs.logs.cells import Cells, by_distinct
from oddflow.inputs.logs.records import BENIGN, Columns, Format

UNSW_RAW = """
    srcip sport dstip dsport proto state dur sbytes dbytes sttl dttl sloss dloss service sload dload spkts dpkts swin
    dwin stcpb dtcpb smeansz dmeansz trans_depth res_bdy_len sjit djit stime ltime sintpkt dintpkt tcprtt synack ackdat
    is_sm_ips_ports ct_state_ttl ct_flw_http_mthd is_ftp_login ct_ftp_cmd ct_srv_src ct_srv_dst ct_dst_ltm ct_src_ltm
    ct_src_dport_ltm ct_dst_sport_ltm ct_dst_src_ltm attack_cat label
""".split()  # noqa: SIM905
# The port columns of ICMP records hold stray bytes, so the type comes from Argus's state.
ICMP_TYPES = {"ECR": 0, "URN": 3, "URH": 3, "URP": 3, "ECO": 8, "TXD": 11, "PAR": 12, "TST": 13, "MAS": 17}


def category(name: str) -> str:
    """One spelling for each attack category."""
    return {"backdoors": "Backdoor", "normal": BENIGN, BENIGN: BENIGN}.get(name.casefold(), name)


def _is_headless_record(plain_cells: list[str]) -> bool:
    """Whether a line is a record as published. In its plain form, an address has `_` for its dots."""
    is_as_wide = len(plain_cells) >= len(UNSW_RAW) and not any(plain_cells[len(UNSW_RAW) :])
    return is_as_wide and all(re.fullmatch(r"\d+(_\d+){3}", plain_cells[place]) for place in (0, 2))


def _convert(cells: Cells) -> Columns:
    start, protocol = cells.required(cells.time("stime")), cells.protocol("proto")
    src_port, dst_port = (
        cells.count_of(cells.text(name).set(~protocol.is_in([TCP, UDP]), None), 0xFFFF) for name in ("sport", "dsport")
    )
    icmp_type = cells.text("state").str.to_uppercase().replace_strict(ICMP_TYPES, default=0, return_dtype=pl.Int64)
    handshake_ms = cells.milliseconds("tcprtt").fill_null(0)
    columns: Columns = {
        "start": start,
        "end": start + cells.required(cells.milliseconds("dur")).round(),
        **cells.endpoints(cells.text("srcip"), cells.text("dstip")),
        "src_port": icmp_type.zip_with(protocol == ICMP, src_port),
        "dst_port": dst_port,
        "protocol": protocol,
        "handshake_ms": handshake_ms.round(),
        "application": cells.text("service").str.to_uppercase(),
        "label": _labels(cells),
    }
    # The test bed recorded each routed packet twice, on its way in and out. The meter drops such copies.
    seen = {party: cells.required(cells.count(f"{party}pkts")) for party in "sd"}
    is_routed = ~cells.text("dstip").str.starts_with("224.")
    copies = 1 + (is_routed & (seen["s"] % 2 == 0) & (seen["d"] % 2 == 0)).cast(pl.Int64)
    for side, party in (("up", "s"), ("down", "d")):
        packets = seen[party] // copies
        span_ms = cells.milliseconds(f"{party}intpkt") / 1000 * (seen[party] - 1)  # the column is in milliseconds
        # Argus took the copy of the SYN, and of each packet with data, for a retransmission.
        spoke = cells.count(f"{party}loss").fill_null(0) > 1
        columns[f"{side}_packets"] = packets
        columns[f"{side}_bytes"] = cells.required(cells.count(f"{party}bytes")) // copies
        columns[f"{side}_mean_gap_ms"] = (span_ms.round() / (packets - 1)).set(packets < 2, 0)
        columns[f"{side}_flags"] = (spoke.cast(pl.Int64) * PSH + (SYN | ACK)).set(handshake_ms == 0, None)
    return columns


def _labels(cells: Cells) -> pl.Series:
    unnamed = cells.count("label", most=1).replace_strict({0: BENIGN, 1: "attack"}, default=None)
    return by_distinct(cells.text("attack_cat"), category, pl.String).fill_null(unnamed)


FORMAT = Format(
    "UNSW-NB15",
    ("stime", "srcip", "dstip", "sport", "dsport", "proto", "dur", "sbytes", "dbytes", "spkts", "dpkts"),
    ("state", "service", "sloss", "dloss", "sintpkt", "dintpkt", "tcprtt", "attack_cat", "label"),
    _convert,
    lambda cells: (cells.text("proto").str.to_lowercase() == "arp").fill_null(False),
    "not_ip",
    implied_header=lambda cells: UNSW_RAW if _is_headless_record(cells) else None,
)
