"""Totals, and the top peers, ports, names and applications of a search."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from oddflow.common.alerts import rfc3339
from oddflow.common.flows import ICMP, ICMPV6, SUMMARISED, TICK_MS
from oddflow.console.history import matching, tables
from oddflow.console.history.filters import Group, Rank
from oddflow.console.history.folder import File, settled
from oddflow.console.history.search import Search, in_groups
from oddflow.console.history.tables import FIRST_MS, LAST_MS, SECOND_COUNTS

MOST_FLOWS = 2_000_000  # that are summed, from the newest files on, which bounds the time and the memory
COUNTED = [f"{way}_{count}" for count in ("bytes", "packets") for way in ("sent", "received")]
SUMS = [pl.col("flows", *COUNTED).sum(), pl.col("first_seen").min(), pl.col("last_seen").max()]
column = pl.col
IS_SERVICE = tables.OUTCOMES["answered"] & ~column("protocol").is_in([ICMP, ICMPV6])
APPLICATION = column("application").replace("Unknown", None).min()


def summarise(search: Search, by: Sequence[Group], limit: int = 10, rank: Rank = "bytes") -> dict[str, Any]:
    return settled(lambda: _summarise(search, list(dict.fromkeys(by)), limit, rank))


def _summarise(search: Search, by: Sequence[Group], limit: int, rank: Rank) -> dict[str, Any]:
    address = search.wanted.address
    is_client = matching.inside("src", address) if address else pl.lit(True)
    groups = {name: each for name, each in _groups(is_client).items() if name in by}
    sides = {"sent": ("up", "down"), "received": ("down", "up")}
    counts = {
        f"{way}_{count}": pl.when(is_client).then(f"{own}_{count}").otherwise(f"{other}_{count}")
        for count in ("bytes", "packets")
        for way, (own, other) in sides.items()
    }
    used = [*counts.values(), *(each for keys, kept in groups.values() for each in (*keys, kept))]
    columns = {"first_seen", "last_seen", *(name for each in used for name in each.meta.root_names())}
    parts: dict[str, list[pl.DataFrame]] = {name: [] for name in ("totals", *groups)}
    files, left = search.files(), MOST_FLOWS
    for flows in in_range(search, sorted(columns | ({"application"} if "services" in by else set())), files):
        if left <= 0 < len(flows):
            left = -1
            break
        left = max(left - len(flows), 0)
        lazy = flows.lazy().with_columns(**counts, flows=pl.lit(1, pl.Int64))
        plans = [lazy.select(SUMS), *(_summed(name, lazy.filter(kept), keys) for name, (keys, kept) in groups.items())]
        for each, plan in zip(parts.values(), plans, strict=True):
            each.append(plan.collect(engine="streaming"))  # in turn: together they take several times the memory
    found: dict[str, Any] = {"totals": _shown(pl.concat(parts["totals"]).select(SUMS))[0], "complete": left >= 0}
    for name, (keys, _) in groups.items():
        names = [key.meta.output_name() for key in keys]
        whole = _with_both_ways(_summed(name, pl.concat(parts[name]).lazy(), [column(each) for each in names]))
        ranking = [rank, "flows", *names]
        descending = [True, True, *[False] * len(names)]
        found[name] = _shown(whole.sort(ranking, descending=descending).head(limit).collect())
    return found


def _groups(is_client: pl.Expr) -> dict[str, tuple[list[pl.Expr], pl.Expr]]:
    """Each one's keys, and the flows that count in it."""
    name, port, every = pl.coalesce("server_name", "dns_name"), column("dst_port").alias("port"), pl.lit(True)
    return {
        "peers": ([pl.when(is_client).then("dst").otherwise("src").alias("address")], every),
        "clients": ([column("src").alias("address")], every),
        "ports": ([port, column("protocol")], every),
        "names": ([name.alias("name")], name.is_not_null()),
        "applications": ([column("application")], column("application").is_not_null()),
        "services": ([column("dst").alias("address"), port, column("protocol")], IS_SERVICE),
    }


def _summed(name: str, flows: pl.LazyFrame, keys: list[pl.Expr]) -> pl.LazyFrame:
    return flows.group_by(keys).agg(*([APPLICATION] if name == "services" else []), *SUMS)


def _with_both_ways(sums: pl.LazyFrame) -> pl.LazyFrame:
    return sums.with_columns(
        (column(f"sent_{each}") + column(f"received_{each}")).alias(each) for each in ("packets", "bytes")
    )


def _shown(sums: pl.DataFrame) -> list[dict[str, Any]]:
    items = _with_both_ways(sums.lazy()).with_columns(FIRST_MS, LAST_MS).collect().to_dicts()
    for item in items:
        item |= {name: rfc3339(item[name]) for name in ("first_seen", "last_seen") if item[name] is not None}
    return items


def whole_seconds(search: Search) -> tuple[int, int]:
    """The start of its first, and the end of its last."""
    end = tables.LATEST if search.until is None else -(-search.until // TICK_MS) * TICK_MS
    return (search.since or 0) // TICK_MS * TICK_MS, end


def in_range(search: Search, columns: list[str], files: Sequence[File]) -> Iterator[pl.DataFrame]:
    """The matches, with only what they did within the search's times, to the second. At least one frame."""
    yield tables.SCHEMAS["flows"].to_frame().select(columns)
    if search.since is None and search.until is None:
        yield from search.frames(columns, files=files)
        return
    start, end = whole_seconds(search)
    reaches_out = ((start > FIRST_MS) | (end <= LAST_MS)) & (column("state") & SUMMARISED == 0)
    for flows in search.frames(list(dict.fromkeys([*columns, *tables.LINKED_BY, "state"])), files=files):
        if len(cut := flows.filter(reaches_out)):
            flows = pl.concat([flows.filter(~reaches_out), _clipped(search, cut, start, end)])
        yield flows


def _clipped(search: Search, flows: pl.DataFrame, start: int, end: int) -> pl.DataFrame:
    """A flow's first second is not stored: it is what the others leave of its totals."""
    flows, began_before = flows.with_columns(tables.LINK), start > FIRST_MS
    reach = flows.select(pl.when(began_before).then(pl.min_horizontal(LAST_MS, end)).otherwise(LAST_MS).max()).item()
    files = [file for file in search.folder.files("seconds") if file.overlaps(start, reach)]
    time, links = column("time").cast(pl.Int64), flows["flow"]
    is_wanted = column("flow").is_between(pl.lit(links.min(), pl.UInt64), pl.lit(links.max(), pl.UInt64))
    sums = [
        *(column(name).filter(time < end).sum().alias(f"inside_{name}") for name in SECOND_COUNTS),
        *(column(name).filter(time >= end).sum().alias(f"later_{name}") for name in SECOND_COUNTS),
    ]
    parts = [
        tables.read("seconds", group)
        .filter(is_wanted, column("flow").is_in(links.implode()), tables.between("time", start, None))
        .group_by("flow")
        .agg(sums)
        .collect(engine="streaming")
        for group in [*in_groups(files)] or [[]]
    ]
    seconds = pl.concat(parts).group_by("flow").sum()
    within = (
        pl.when(began_before)
        .then(column(f"inside_{name}").fill_null(0))
        .when(end > FIRST_MS)
        .then((column(name) - column(f"later_{name}").fill_null(0)).clip(0))
        .otherwise(0)
        .alias(name)
        for name in SECOND_COUNTS
    )
    return flows.join(seconds, "flow", "left").with_columns(within).select(flows.drop("flow").columns)
