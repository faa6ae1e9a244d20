"""AWS VPC flow logs: S3's text, CloudWatch's messages, and CSV from Athena."""

import re
from collections.abc import Iterator

import polars as pl

from oddflow.common.flows import SYN
from oddflow.common.text import plain_name
from oddflow.inputs.cloud.common import FIRST_CLIENT_PORT, ends, found_in
from oddflow.inputs.logs.cells import Cells
from oddflow.inputs.logs.layouts import HEADER_WITHIN_LINES, SEPARATORS, Delimited, Layout, first_names
from oddflow.inputs.logs.records import Columns, Format

DEFAULT_FIELDS = (
    b"version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action "
    b"log-status"
)
DEFAULT_RECORD = re.compile(
    rb"\d+ \S+ \S+( [0-9a-f.:-]+){2}( [\d-]+){5}( \d+){2} (ACCEPT|REJECT|-) (OK|NODATA|SKIPDATA)\b"
)
SOME_RECORD = re.compile(rb"^(?=.*\b\d{10}\b).*\b(eni-[0-9a-f]+|ACCEPT|REJECT)\b", re.MULTILINE)
# What CloudWatch puts before a message: a time in an export to S3, a time and a stream in `aws logs tail`.
PREFIX = r"^(\d{4}-\d\d-\d\dT\S+ (eni-\w+-(all|accept|reject) )?|\d{13},)"
MESSAGE = r'"@?message"\s*:\s*"[^"]*"'
IS_WRAPPED = re.compile(MESSAGE.encode())
NO_BREAK_SPACE = "\u00a0".encode()  # as in text that is copied from the console


def _convert(cells: Cells) -> Columns:
    src_port = cells.count("srcport", most=0xFFFF)
    is_denied = ((cells.text("action") == "REJECT") & (src_port >= FIRST_CLIENT_PORT)).fill_null(False)
    return {
        "start": cells.required(cells.time("start")),
        "end": cells.time("end"),
        **ends(cells, cells.protocol("protocol"), cells.text("interface_id", "instance_id", "flow_direction")),
        "up_packets": cells.required(cells.count("packets")),
        "up_bytes": cells.required(cells.count("bytes")),
        "up_flags": cells.count("tcp_flags", most=0xFF).fill_null((is_denied.cast(pl.UInt8) * SYN).replace(0, None)),
        "one_way": pl.lit(True),
        "may_go_on": pl.lit(True),
        "sampled": pl.lit(False),
    }


def _has_no_data(cells: Cells) -> pl.Series:
    is_blank = cells.text("srcaddr", "pkt_srcaddr").is_null() & cells.text("packets").is_null()
    return is_blank & cells.text("start").is_not_null()


def _is_wrapped(text: bytes) -> bool:
    return b'"' in text and bool(IS_WRAPPED.search(text))


def _lines(text: bytes) -> pl.Series:
    """The records and headers, out of whatever they were delivered in."""
    text = text.replace(NO_BREAK_SPACE, b" ") if not text.isascii() else text
    if _is_wrapped(text):
        return found_in(text, MESSAGE).str.extract(r'"([^"]*)"$').str.strip_chars()
    lines = pl.Series([text.replace(b"\r", b"\n").decode(errors="replace")]).str.split("\n").explode()
    return lines.filter(lines != "").str.strip_chars(' \t"\ufeff').str.replace(PREFIX, "").str.replace_all("  +", " ")


class Messages(Layout):
    """Fields between spaces. A file from S3 names them in its first line, and joined files may name others."""

    def __init__(self, header: bytes, is_json: bool) -> None:
        self.format, self.record_end = FORMAT, b"}" if is_json else b"\n"
        self._is_json, self._header = is_json, header

    def tables(self, text: bytes) -> Iterator[pl.DataFrame]:
        if not self._is_json and _is_wrapped(text):
            self._is_json, self.record_end = True, b"}"  # from a pipe, the header can come alone
        if self._is_json and not _is_wrapped(text):
            return
        lines = _lines(text)
        lines = lines.filter(~lines.str.contains(r"\bNODATA\b"))  # an idle interface says so every minute
        starts = [0, *lines.str.contains("srcaddr", literal=True).arg_true().to_list(), len(lines)]
        for place, start in enumerate(starts[:-1]):
            if place:
                self._header = lines[start].encode()
            records = lines[start + bool(place) : starts[place + 1]].str.join("\n").cast(pl.Binary).item()
            yield from Delimited(FORMAT, " ", b"\n", self._header, implied=True).tables(records)

    def lacks_cells(self, line: bytes) -> bool:
        return not self._is_json and len(_lines(line).str.join(" ").item().split()) < len(self._header.split())


def _names(line: bytes) -> set[str]:
    return set(map(plain_name, line.decode(errors="replace").split()))


def _find_layout(head: bytes) -> Layout | None:
    head, is_json = head.replace(NO_BREAK_SPACE, b" "), _is_wrapped(head)
    if not (b"srcaddr" in head or b" OK" in head or b"DATA" in head):
        return None
    *first_lines, _ = head.replace(b"\r", b"\n").split(b"\n", HEADER_WITHIN_LINES)
    for line in first_lines:
        if b"srcaddr" in line and not set(line.strip()).intersection(SEPARATORS.encode()):
            return Messages(b" ".join(line.split()), is_json) if FORMAT.fits(_names(line)) else None
    for line in _lines(head if is_json else b"\n".join(first_lines)).head(HEADER_WITHIN_LINES):
        if DEFAULT_RECORD.match(record := line.encode()):
            return Messages(DEFAULT_FIELDS + b" more" * (record.count(b" ") - DEFAULT_FIELDS.count(b" ")), is_json)
    return None


def _advice(name: str, head: bytes) -> str | None:
    names = _names(head.partition(b"\n")[0]) | first_names(head)
    if len(names & FORMAT.columns) > 2 and names & {"srcaddr", "dstaddr", "interface_id"}:
        return f"this AWS flow log lacks {FORMAT.lacking(names)}; make one whose format has the default fields"
    if SOME_RECORD.search(head[:4096]):
        return (
            "this looks like an AWS flow log with custom fields, which it does not name. Put its format first: "
            "`(aws ec2 describe-flow-logs --flow-log-ids ID --query 'FlowLogs[].LogFormat' --output text; "
            f"zcat -f {name}) | oddflow replay -`"
        )
    return None


FORMAT = Format(
    "AWS VPC",
    ("start", ("srcaddr", "pkt_srcaddr"), ("dstaddr", "pkt_dstaddr"), "dstport", "protocol", "packets", "bytes"),
    ("end", "srcport", "action", "tcp_flags", "interface_id", "instance_id", "flow_direction"),
    _convert,
    _has_no_data,
    "no_data",
    advice=_advice,
    find_layout=_find_layout,
)
