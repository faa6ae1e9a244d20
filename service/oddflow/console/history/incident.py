"""Which flows belong to an incident, and which show what its hosts did around it."""

from typing import Literal, NamedTuple

import polars as pl

from oddflow.common.alerts import Alert, milliseconds
from oddflow.common.flows import ARP, ICMP, ICMPV6
from oddflow.common.ports import DNS_PORT
from oddflow.console.history import matching, tables
from oddflow.kinds import kind_named

AROUND_MS = 900_000  # before and after: long enough for the download that began it, and short enough to read


class Scope(NamedTuple):
    since: int
    until: int
    conditions: list[pl.Expr]
    domain: str | None = None


def scope_of(alert: Alert, part: Literal["own", "before", "after"]) -> Scope:
    first, last = milliseconds(alert.first_seen), milliseconds(alert.last_seen)
    src, dst = _source(alert), alert.dst or alert.network
    if part != "own":
        since, until = (first - AROUND_MS, first - 1) if part == "before" else (last + 1, last + AROUND_MS)
        hosts = pl.any_horizontal(pl.lit(False), *(matching.among(party, None) for party in (src, dst) if party))
        return Scope(since, until, [tables.between("first_seen", since, until), hosts])
    protocols = {flow.protocol for flow in alert.evidence.flows}
    conditions = [matching.among(src, dst)]
    if alert.dst_port is not None and protocols != {ARP}:
        conditions.append(matching.has_port(alert.dst_port))
    elif protocols and protocols <= {ICMP, ICMPV6}:
        conditions.append(pl.col("protocol").is_in(protocols))
    # A domain narrows it only where the other party is a resolver, or is not known.
    is_by_name = alert.dst is None or alert.dst_port == DNS_PORT
    return Scope(first, last, conditions, alert.domain if is_by_name else None)


def _source(alert: Alert) -> matching.Party:
    """An attack on a victim can have many more sources than it lists."""
    is_crowd = not alert.src and kind_named(alert.kind).merges_by != "victim"
    return alert.sources if is_crowd else alert.src_network or alert.src
