"""NetFlow and IPFIX as nfdump prints them: CSV, JSON, or the columns of its default output."""

import re

from oddflow.common.flows import ICMP, ICMPV6
from oddflow.inputs.logs.cells import Cells
from oddflow.inputs.logs.records import Columns, Format, flags_from_letters, labels

FILE_MAGIC = b"\x0c\xa5"
# The names that its versions and outputs have for one thing.
START, END = ("ts", "firstseen", "first", "t_first"), ("te", "lastseen", "last", "t_last")
SRC, DST = ("sa", "srcaddr", "src4_addr", "src6_addr"), ("da", "dstaddr", "dst4_addr", "dst6_addr")
SRC_PORT, DST_PORT = ("sp", "srcport", "src_port"), ("dp", "dstport", "dst_port")
PROTOCOL, DURATION, FLAGS = ("pr", "proto"), ("td", "duration"), ("flg", "flags", "tcp_flags")
PACKETS, BYTES = ("ipkt", "packets", "in_packets", "inpackets"), ("ibyt", "bytes", "in_bytes", "inbytes")
PACKETS_BACK, BYTES_BACK = ("opkt", "out_packets", "outpackets"), ("obyt", "out_bytes", "outbytes")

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
    flag_text, packets_back = cells.text(*FLAGS), cells.count(*PACKETS_BACK).fill_null(0)
    flags = flag_text.str.extract("^0x(.+)").str.to_integer(base=16, strict=False)
    return {
        "start": start,
        "end": (start + cells.milliseconds(*DURATION)).fill_null(cells.time(*END, local=True)),
        **cells.endpoints(cells.text(*SRC), cells.text(*DST)),
        "src_port": icmp_type.zip_with(is_icmp, cells.count(*SRC_PORT, most=0xFFFF)),
        "dst_port": dst_port,
        "protocol": protocol,
        "up_packets": cells.required(cells.count(*PACKETS)),
        "up_bytes": cells.required(cells.count(*BYTES)),
        "down_packets": packets_back,
        "down_bytes": cells.count(*BYTES_BACK),
        "up_flags": flags.fill_null(flags_from_letters(flag_text)).replace(0, None),  # many exporters send none
        "one_way": packets_back == 0,
        "label": labels(cells),
    }


def _advice(name: str, head: bytes) -> str | None:
    if head.startswith(FILE_MAGIC):
        return f"this is nfdump's own file; run `nfdump -r {name} -o json | oddflow replay -`"
    if head.startswith((b"Event time", b"Date first seen")):
        return "this output of nfdump lacks the usual columns; run nfdump with `-o json`"
    return None


FORMAT = Format(
    "nfdump",
    (START, SRC, DST, PROTOCOL, PACKETS, BYTES),
    (*END, *SRC_PORT, *DST_PORT, *DURATION, *FLAGS, *PACKETS_BACK, *BYTES_BACK, "icmp_type", "label"),
    _convert,
    advice=_advice,
    without_summary=lambda text: SUMMARY.sub(b"", text) if b"Summary" in text else text,
    aligned_text=(TEXT_HEADER, TEXT_LINE),
)
