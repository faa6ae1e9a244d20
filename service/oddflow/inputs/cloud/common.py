"""What the clouds' records have in common."""

import polars as pl

from oddflow.common.flows import ICMP, ICMPV6
from oddflow.inputs.logs.cells import Cells
from oddflow.inputs.logs.records import Columns

FIRST_CLIENT_PORT = 1024  # a lone packet from a lower port is a late reply, and no attempt to connect
ECHO_REQUESTS = {ICMP: 8, ICMPV6: 128}  # no cloud logs ICMP's type, and most ICMP is ping


def ends(cells: Cells, protocol: pl.Series, vantage: pl.Series) -> Columns:
    """From the columns that AWS calls srcaddr, dstaddr, srcport and dstport. `vantage` names who logged each record."""
    src, dst = (cells.text(f"pkt_{name}").fill_null(cells.text(name)).alias(name) for name in ("srcaddr", "dstaddr"))
    icmp_type = protocol.replace_strict(ECHO_REQUESTS, default=None, return_dtype=pl.Int64)
    return {
        **cells.endpoints(src, dst),
        "src_port": icmp_type.fill_null(cells.count("srcport", most=0xFFFF)),
        "dst_port": cells.count("dstport", most=0xFFFF).set(icmp_type.is_not_null(), 0),
        "protocol": protocol,
        "vantage": vantage.fill_null("").hash().reinterpret(signed=True),
    }


def found_in(text: bytes, pattern: str) -> pl.Series:
    """Every match."""
    return pl.Series([text.decode(errors="replace")]).str.extract_all(pattern)[0]  # type: ignore[no-any-return]
