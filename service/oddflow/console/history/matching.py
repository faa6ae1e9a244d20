"""Filters as conditions on the stored columns."""

import base64

import polars as pl

from oddflow.common.addresses import to_halves
from oddflow.common.flows import ICMP, ICMPV6
from oddflow.common.suppression import parse_network
from oddflow.console.history import tables
from oddflow.console.history.filters import Filter
from oddflow.console.store import keys

column = pl.col
Party = str | list[str] | None  # an address or a range, several addresses, or anyone


def times(wanted: Filter) -> tuple[int | None, int | None]:
    since, until = (keys.moment(time) if time else None for time in (wanted.since, wanted.until))
    return since, until


def inside(side: str, network: str) -> pl.Expr:
    parsed = parse_network(network)
    (first_high, first_low), (last_high, last_low) = to_halves(parsed[0]), to_halves(parsed[-1])
    is_high = column(f"{side}_high").is_between(pl.lit(first_high, pl.UInt64), pl.lit(last_high, pl.UInt64))
    is_low = column(f"{side}_low").is_between(pl.lit(first_low, pl.UInt64), pl.lit(last_low, pl.UInt64))
    if parsed.version == 6 and first_high == 0 and parsed.prefixlen <= 80:  # it would hold IPv4's mapped range
        return is_high & is_low & ~inside(side, "0.0.0.0/0")
    return is_low & is_high


def among(one: Party, other: Party) -> pl.Expr:
    """Between these, in either direction."""

    def direction(*sides: str) -> pl.Expr:
        parts = [
            inside(side, party) if isinstance(party, str) else column(side).is_in(party)
            for side, party in zip(sides, (one, other), strict=True)
            if party
        ]
        return pl.all_horizontal(parts) if parts else pl.lit(True)

    return direction("src", "dst") | direction("dst", "src")


def has_port(port: int) -> pl.Expr:
    return (column("dst_port") == port) | ((column("src_port") == port) & ~column("protocol").is_in([ICMP, ICMPV6]))


def during(since: int | None, until: int | None) -> list[pl.Expr]:
    parts = [] if since is None else [tables.between("last_seen", since, None)]
    return parts if until is None else [*parts, tables.between("first_seen", None, until)]


def is_below(name: str, domain: str) -> pl.Expr:
    domain = domain.strip().lower().removeprefix("*.").strip(".")
    return column(name).str.contains(rf"(?i)(^|\.){pl.escape_regex(domain)}\.?$")


def namings(domain: str, links: pl.Series) -> list[pl.Expr]:
    """The ways to have a name. `links` are the flows that carried it beside their own."""
    named = [is_below("server_name", domain), is_below("dns_name", domain)]
    return [*named, tables.LINK.is_in(links.implode())] if len(links) else named


def conditions(wanted: Filter) -> list[pl.Expr]:
    """All but `name`. They pass one in 256 flows for a Community ID, which `exactly` then judges."""
    parts = during(*times(wanted))
    if wanted.address or wanted.peer:
        parts.append(among(wanted.address, wanted.peer))
    parts += [inside(side, party) for side, party in (("src", wanted.src), ("dst", wanted.dst)) if party]
    if wanted.port is not None:
        parts.append(has_port(wanted.port))
    parts += [
        column(name) == value for name in ("dst_port", "protocol") if (value := getattr(wanted, name)) is not None
    ]
    if wanted.application:
        parts.append(
            column("application").str.contains(rf"(?i)(^|\.){pl.escape_regex(wanted.application.strip())}(\.|$)")
        )
    if wanted.outcome:
        parts.append(tables.OUTCOMES[wanted.outcome])
    if wanted.community_id:
        parts.append(column("community_prefix") == base64.b64decode(wanted.community_id[2:])[0])
    return parts


def exactly(wanted: Filter, flows: pl.DataFrame) -> pl.DataFrame:
    return flows.filter(tables.community_id(flows) == wanted.community_id) if wanted.community_id else flows
