"""Pings, and whether they carry fresh data."""

from oddflow.common.flows import ICMP, ICMPV6
from oddflow.common.scopes import BASELINE_SCOPES, Scope
from oddflow.common.tables import Table
from oddflow.signals.contract import Count, Ratio, Reader, Signal
from oddflow.signals.echo.reader import ECHOES, NOTE, read

SENDERS = (Scope.source, Scope.channel)


def _amounts(records: Table, rows: Table) -> dict[str, Table]:
    payload = rows["up_payload"][records["row"]] + rows["down_payload"][records["row"]]
    return {"odd_echo_bytes": payload * records["odd_echoes"] / records["echoes"].clip(1)}


SIGNAL = Signal(
    "echo",
    ECHOES,
    Reader(read, protocols=(ICMP, ICMPV6), note=NOTE),
    counts=(
        Count("echoes", "pings and replies", BASELINE_SCOPES),
        Count("odd_echoes", "pings and replies with fresh data", SENDERS, dict.fromkeys(SENDERS, 12)),
        Count("odd_echo_bytes", "bytes of fresh data in pings", SENDERS),
    ),
    ratios=(
        Ratio("odd_echo_share", "share of pings with fresh data", "odd_echoes", "echoes"),
        Ratio("odd_echo_size", "bytes in a ping with fresh data", "odd_echo_bytes", "odd_echoes"),
    ),
    amounts=_amounts,
)
