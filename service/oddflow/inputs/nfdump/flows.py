"""NetFlow and IPFIX as nfdump prints them: CSV, JSON, or the columns of its default output."""

import re
from collections.abc import Iterator

import polars as pl

from oddflow.common.flows import ICMP, ICMPV6
from oddflow.inputs.logs.cells import Cells
from oddflow.inputs.logs.layouts import Json, Layout
from oddflow.inputs.logs.records import Columns, Format, flags_from_letters, labels, packets_for

FILE_MAGIC = b"\x0c\xa5"
# The names that its versions and outputs have for one thing.
START, END = ("ts", "firstseen", "first", "t_first"), ("te", "lastseen", "last", "t_last")
SRC, DST = ("sa", "srcaddr", "src4_addr", "src6_addr"), ("da", "dstaddr", "dst4_addr", "dst6_addr")
SRC_PORT, DST_PORT = ("sp", "srcport", "src_port"), ("dp", "dstport", "dst_port")
PROTOCOL, DURATION, FLAGS = ("pr", "proto"), ("td", "duration"), ("flg", "flags", "tcp_flags")
PACKETS, BYTES = ("ipkt", "packets", "in_packets", "inpackets"), ("ibyt", "bytes", "in_bytes", "inbytes")
PACKETS_BACK, BYTES_BACK = ("opkt", "out_packets", "outpackets"), ("obyt", "out_bytes", "outbytes")
OTHER_COLUMNS = ("icmp_type", "icmp_code", "label", "sampled", "export_sysid", "event")

NO_FLOWS = re.compile(rb"\s*(\[\s*(No matching flows\s*)?\]\s*(No matching flows\s*)?|No matching flows\s*)")
SUMMARY = re.compile(rb"^(Summary\r?\n.*\n.*|Summary:.*|Time window:.*|Total (flows|records).*|Sys:.*)$", re.M)
TEXT_HEADER = rb"Date (first seen|flow start)\s+Duration\s+Proto\s+Src IP Addr:Port\s+Dst IP Addr:Port.*Packets\s+Bytes"
_ADDRESS, _AMOUNT = r"\d+\.[0-9.]+|[0-9a-f:]+(?:\.\.[0-9a-f:]+)?", r"\d+(?:\.\d+ [MGT])?"
TEXT_LINE = (
    rf"^(?<ts>\d\S+ \S+)\s+(?:(?<td>(?:\d+d )?[\d:.]+)\s+(?<pr>\S+)\s+(?<sa>{_ADDRESS})[:.](?<sp>\d+)\s+->\s+"
    rf"(?<da>{_ADDRESS})[:.](?<dp>\d+(?:\.\d+)?)\s+(?:(?<flg>[.A-Z]{{6,8}}|0x\w+)\s+\d+\s+)?"
    rf"(?<ipkt>{_AMOUNT})\s+(?<ibyt>{_AMOUNT})\s)?"
)


def _convert(cells: Cells) -> Columns:
    start, protocol = cells.required(cells.time(*START, local=True)), cells.protocol(*PROTOCOL)
    # For ICMP the destination port is "type.code", or type * 256 + code.
    is_icmp, port_text = protocol.is_in([ICMP, ICMPV6]), cells.text(*DST_PORT)
    dotted = port_text.str.extract(r"^(\d+)\.\d+$").set(~is_icmp, None)
    dst_port = cells.count_of(dotted.fill_null(port_text), 0xFFFF)
    icmp_type = cells.count("icmp_type", most=0xFF).fill_null(dst_port.zip_with(dotted.is_not_null(), dst_port // 256))
    dotted_code = cells.count_of(port_text.str.extract(r"^\d+\.(\d+)$").set(~is_icmp, None), 0xFF)
    flag_text, packets_back = cells.text(*FLAGS), cells.count(*PACKETS_BACK).fill_null(0)
    packets, size = cells.required(cells.count(*PACKETS)), cells.required(cells.count(*BYTES))
    size_back = cells.count(*BYTES_BACK).fill_null(0)
    # A firewall's event may count no packets, or only bytes. One that tells of a flow stands for a packet at least.
    packets = packets_for(size).clip(lower_bound=1).zip_with(packets == 0, packets)
    packets_back = packets_for(size_back).zip_with(packets_back == 0, packets_back)
    flags = flag_text.str.extract("^0x(.+)").str.to_integer(base=16, strict=False)
    return {
        "start": start,
        "end": (start + cells.milliseconds(*DURATION)).fill_null(cells.time(*END, local=True)),
        **cells.endpoints(cells.text(*SRC), cells.text(*DST)),
        "src_port": icmp_type.zip_with(is_icmp, cells.count(*SRC_PORT, most=0xFFFF)),
        "dst_port": cells.count("icmp_code", most=0xFF).set(~is_icmp, None).fill_null(dotted_code).fill_null(dst_port),
        "protocol": protocol,
        "up_packets": packets,
        "up_bytes": size,
        "down_packets": packets_back,
        "down_bytes": size_back,
        "up_flags": flags.fill_null(flags_from_letters(flag_text)).replace(0, None),  # many exporters send none
        "one_way": packets_back == 0,
        "may_go_on": (cells.text("event") != "DELETE").fill_null(True),
        "sampled": cells.count("sampled") > 0,
        "exporter": cells.count("export_sysid") % (1 << 16),
        "label": labels(cells),
    }


def _tells_of_no_traffic(cells: Cells) -> pl.Series:
    """Cisco's firewalls and NAT routers announce a flow as it is created, and count it in later records."""
    is_empty = (cells.count(*PACKETS) == 0) & (cells.count(*BYTES) + cells.count(*BYTES_BACK).fill_null(0) == 0)
    event = cells.text("event").fill_null("")
    return (event == "CREATE") | (is_empty & ~event.is_in(["DELETE", "DENIED"])).fill_null(False)


class Empty(Layout):
    """What nfdump prints as JSON when nothing matches. More runs may follow it in a pipe."""

    record_end = b"}"

    def __init__(self) -> None:
        self.format = FORMAT

    def tables(self, text: bytes) -> Iterator[pl.DataFrame]:
        return Json(FORMAT, self.record_end, {}).tables(text.replace(b"No matching flows", b""))


def _advice(name: str, head: bytes) -> str | None:
    if head.startswith(FILE_MAGIC):
        return f"this is nfdump's own file; run `nfdump -r {name} -o json | oddflow replay -`"
    if head.startswith((b"Event time", b"Date first seen")):
        return "this output of nfdump lacks the usual columns; run nfdump with `-o json`"
    return None


FORMAT = Format(
    "nfdump",
    (START, SRC, DST, PROTOCOL, PACKETS, BYTES),
    (*END, *SRC_PORT, *DST_PORT, *DURATION, *FLAGS, *PACKETS_BACK, *BYTES_BACK, *OTHER_COLUMNS),
    _convert,
    _tells_of_no_traffic,
    "other_event",
    advice=_advice,
    find_layout=lambda head: Empty() if NO_FLOWS.fullmatch(head) else None,
    without_summary=lambda text: SUMMARY.sub(b"", text) if b"Summary" in text else text,
    aligned_text=(TEXT_HEADER, TEXT_LINE),
)
