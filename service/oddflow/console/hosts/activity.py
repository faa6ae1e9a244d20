"""What hosts did, from the stored flows."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from oddflow.common.addresses import to_halves
from oddflow.common.alerts import Alert, rfc3339
from oddflow.common.durations import DAY_MS
from oddflow.common.flows import LOCAL_CLIENT, LOCAL_SERVER, TICK_MS
from oddflow.console.history import matching, sums, tables
from oddflow.console.history.filters import Filter
from oddflow.console.history.folder import File, settled
from oddflow.console.history.incident import scope_of
from oddflow.console.history.search import Search, in_groups
from oddflow.console.history.tables import FIRST_MS, HALVES, LAST_MS, SECOND_COUNTS
from oddflow.console.hosts.shapes import Known, Service, Totals
from oddflow.console.store.traffic import COUNTS, Bar

MOST_WEIGHED = 20_000  # peers, the largest, that are judged for being rare or new
MOST_SERVICES, MOST_NAMES = 100, 20
COMPARED_FLOWS = 8_000_000  # the latest, by which a peer is rare or new; more would make a host's page slow
RARE_HOSTS = 2  # that talk to a peer, at most: the host, and one that it has infected
SETTLING_SHARE = 0.05  # of the compared time; whom a host meets that early, it may have known before
NAME_SERVICES = (53, 137, 5353, 5355)  # the name in such a flow is a question's, and not its server's
column = pl.col
SUMS = [column(*COUNTS).sum(), column("first_seen").min(), column("last_seen").max()]
IS_NAMED = ~column("dst_port").is_in(NAME_SERVICES) & pl.coalesce("dns_name", "server_name").is_not_null()
NAME = pl.when(IS_NAMED).then(pl.coalesce("dns_name", "server_name")).alias("name")


class Activity(NamedTuple):
    totals: Totals
    is_complete: bool
    peers: list[dict[str, Any]]  # the rare and new first, with the fields of a Peer that flows tell
    peer_count: int
    services: list[Service]
    names: list[Known]  # by which others looked it up


def extent(folder: Path) -> tuple[int, int] | None:
    files = Search(folder, Filter()).files()
    return (min(file.first for file in files), max(file.last for file in files)) if files else None


def _as_seen(is_client: pl.Expr) -> dict[str, pl.Expr]:
    sent, received = (
        pl.when(is_client).then(f"{one}_bytes").otherwise(f"{other}_bytes")
        for one, other in (("up", "down"), ("down", "up"))
    )
    return {"sent": sent, "received": received, "packets": tables.PACKETS, "flows": pl.lit(1, pl.Int64)}


def _flows(search: Search, more: Sequence[str]) -> Iterator[pl.DataFrame]:
    """With what they did within the search's times, until there have been too many."""
    count = 0
    for flows in sums.in_range(search, list(dict.fromkeys([*HALVES, *SECOND_COUNTS, *more])), search.files()):
        yield flows.with_columns(is_client=matching.inside("src", search.wanted.address or ""))
        if (count := count + len(flows)) >= sums.MOST_FLOWS:
            return


def activity(folder: Path, wanted: Filter, most_peers: int, parties: list[str]) -> Activity:
    """`parties` are those of its incidents."""
    return settled(lambda: _activity(Search(folder, wanted), most_peers, parties))


def _activity(search: Search, most_peers: int, parties: list[str]) -> Activity:
    columns = ["first_seen", "last_seen", "src", "dst", "dst_port", "protocol", "state", *tables.NAMES]
    is_client, parts = column("is_client"), []
    peer = (
        pl.when(is_client).then(f"dst{part}").otherwise(f"src{part}").alias(name)
        for part, name in (("", "address"), ("_high", "high"), ("_low", "low"))
    )
    port = pl.when(~is_client & sums.IS_SERVICE).then("dst_port").alias("port")
    keys = [*peer, is_client, NAME, port, column("protocol")]
    for flows in _flows(search, columns):
        seen = flows.lazy().with_columns(FIRST_MS, LAST_MS, **_as_seen(is_client))
        parts.append(seen.group_by(keys).agg(sums.APPLICATION, *SUMS).collect())
    pairs = pl.concat(parts)
    totals = Totals(**pairs.select(column(*COUNTS).sum()).row(0, named=True))
    name = pl.when(is_client).then("name").sort_by("last_seen", "name").drop_nulls().last()
    peers = pairs.group_by("address", "high", "low").agg(name, *SUMS)
    peers = peers.with_columns(is_party=column("address").is_in(parties), bytes=column("sent") + column("received"))
    notable = _notable(search, peers.top_k(MOST_WEIGHED, by=["is_party", "bytes"]), most_peers)
    services = pairs.drop_nulls("port").group_by("protocol", "port")
    offered = services.agg(column("application").min(), *SUMS, clients=column("address").n_unique())
    offered = offered.with_columns(bytes=column("sent") + column("received")).sort(
        "bytes", "port", descending=[True, False]
    )
    names = pairs.filter(~is_client).drop_nulls("name").group_by(value="name").agg(SUMS[1:])
    return Activity(
        totals,
        totals.flows < sums.MOST_FLOWS,
        notable,
        len(peers),
        [Service(**each) for each in _shown(offered.head(MOST_SERVICES))],
        [
            Known(source="dns", **each)
            for each in _shown(names.sort("last_seen", "value", descending=True).head(MOST_NAMES))
        ],
    )


def _shown(frame: pl.DataFrame) -> list[dict[str, Any]]:
    return [each | {name: rfc3339(each[name]) for name in ("first_seen", "last_seen")} for each in frame.to_dicts()]


def _notable(search: Search, peers: pl.DataFrame, most: int) -> list[dict[str, Any]]:
    """Incidents' parties and the largest tenth are always among them, however many are rare and new."""
    if not len(peers):
        return []
    files = _latest(Search(search.folder.path, Filter(until=search.wanted.until)).files())
    start = min(file.first for file in files)
    end = min(max(file.last for file in files), search.until or tables.LATEST)
    new_from = max(end - DAY_MS, start + SETTLING_SHARE * (end - start))
    judged = peers.join(_company(search, peers["low"], files), ["high", "low"], "left").with_columns(
        hosts=column("hosts").fill_null(0) + 1,
        is_new=pl.min_horizontal("first_seen", "met") > new_from,
    )
    judged = judged.with_columns(is_rare=column("hosts") <= RARE_HOSTS)
    order = ["is_party", "is_rare", "is_new", "bytes", "address"]
    is_large = column("bytes").rank("ordinal", descending=True) <= most // 10
    chosen = judged.sort(is_large, *order, descending=True).head(most)
    return _shown(chosen.sort(column("is_rare").cast(pl.Int8) + column("is_new"), *order, descending=True))


def _latest(files: list[File]) -> list[File]:
    """A flood's files would use up the count, and tell nothing of habits."""
    chosen, rows = [], 0
    for file in sorted(files, key=lambda file: (file.is_flood, -file.last)):
        if rows < COMPARED_FLOWS:
            chosen.append(file)
            rows += file.rows
    return chosen


def _company(search: Search, lows: pl.Series, files: list[File]) -> pl.DataFrame:
    """For each peer, how many other local hosts talk to it, and when this host first did."""
    parts = []
    for group in in_groups(files):
        flows = tables.read("flows", group).filter(matching.during(None, search.until) or True)
        for peer, other, is_local in (("dst", "src", LOCAL_CLIENT), ("src", "dst", LOCAL_SERVER)):
            is_own = matching.inside(other, search.wanted.address or "")
            found = flows.filter(
                column(f"{peer}_low").is_in(lows.implode()), is_own | (column("state") & is_local != 0)
            )
            host = pl.when(~is_own).then(column(f"{other}_low") ^ column(f"{other}_high"))
            pairs = found.group_by(high=f"{peer}_high", low=f"{peer}_low", host=host).agg(met=FIRST_MS.min())
            parts.append(pairs.collect(engine="streaming"))
    hosts, met = column("host").drop_nulls().n_unique(), column("met").filter(column("host").is_null()).min()
    return pl.concat(parts).group_by("high", "low").agg(met, hosts=hosts)


def bars(folder: Path, wanted: Filter, width: int) -> list[Bar]:
    """They add up to the host's totals for the same times."""
    return settled(lambda: _bars(Search(folder, wanted), width))


def _bars(search: Search, width: int) -> list[Bar]:
    start, end = sums.whole_seconds(search)
    counted, parts = _as_seen(column("is_client")), []
    for flows in _flows(search, [*tables.LINKED_BY, "last_seen"]):
        flows = flows.with_columns(tables.LINK, time=pl.max_horizontal(FIRST_MS, start))
        parts.append(flows.select("time", **counted))
        # What a flow did after its first second moves from its first bar to the later ones.
        lasting = (
            flows.filter(LAST_MS // TICK_MS > FIRST_MS // TICK_MS)
            .select("flow", "is_client", began="time")
            .unique("flow")
        )
        files = [file for file in search.folder.files("seconds") if file.overlaps(start, end) and len(lasting)]
        for group in in_groups(files):
            seconds = tables.read("seconds", group).filter(
                tables.between("time", start, end - 1), column("flow").is_in(lasting["flow"].implode())
            )
            moved = (
                seconds.join(lasting.lazy(), "flow")
                .with_columns(**counted | {"flows": pl.lit(0, pl.Int64)})
                .collect(engine="streaming")
            )
            parts.append(moved.select(column("time").cast(pl.Int64), *COUNTS))
            parts.append(moved.select(column("began").alias("time"), -column(*COUNTS)))
        parts = [pl.concat(parts).group_by(column("time") // width * width).sum()]
    return [Bar(**each) for each in parts[0].filter(column("packets") + column("flows") > 0).sort("time").to_dicts()]


def totals_of(folder: Path, addresses: Collection[str], wanted: Filter) -> dict[str, tuple[Totals, str | None]]:
    """Of those that have flows, each with what its clients last called it."""
    lows = pl.Series([to_halves(each)[1] for each in addresses], dtype=pl.UInt64).implode()
    is_theirs = column("src_low").is_in(lows) | column("dst_low").is_in(lows)
    columns = ["src", "dst", "dst_port", "last_seen", "dns_name", "server_name", *SECOND_COUNTS]
    latest = [column("name").sort_by("named_at", "name").drop_nulls().last(), column("named_at").max()]

    def summed() -> list[pl.DataFrame]:
        search = Search(folder, wanted)
        return [
            flows.filter(column(side).is_in(list(addresses)))
            .select(
                address=side,
                name=pl.when(side == "dst").then(NAME),
                **_as_seen(pl.lit(side == "src")),
                named_at=LAST_MS,
            )
            .group_by("address")
            .agg(SUMS[0], *latest)
            for flows in search.frames(columns, is_theirs, _latest(search.files()))
            for side in ("src", "dst")
        ]

    parts = settled(summed)
    found = pl.concat(parts).group_by("address").agg(SUMS[0], *latest).to_dicts() if parts else []
    return {each["address"]: (Totals(**each), each["name"]) for each in found}


def that_reached(folder: Path, alerts: Sequence[Alert], address: str) -> list[str]:
    """The ids of the alerts whose source began one of their flows with this host."""
    scopes = {alert.id: scope_of(alert, "own") for alert in alerts}
    lows = pl.Series([to_halves(alert.src or "")[1] for alert in alerts], dtype=pl.UInt64)

    def has_flows(alert: Alert) -> bool:
        search = Search(folder, Filter(src=alert.src, dst=address), scopes[alert.id])
        return any(map(len, search.frames(["dst_port"])))

    def found() -> list[str]:
        # One pass shows which sources called it at all. Few did, and only those need a search of their own.
        search = Search(folder, Filter(dst=address))
        files = [file for file in search.files() if any(file.overlaps(at.since, at.until) for at in scopes.values())]
        calls = search.frames(["src_low"], column("src_low").is_in(lows.implode()), files)
        callers = {low for flows in calls for low in flows["src_low"].unique()}
        return [alert.id for alert, low in zip(alerts, lows, strict=True) if low in callers and has_flows(alert)]

    return settled(found)


def flows_of(folder: Path, alert: Alert, part: Any, most: int) -> dict[str, Any]:
    """For a report: the sums of an alert's own flows, or of those before or after it, and the largest of them."""
    search = Search(folder, Filter(), scope_of(alert, part))
    return sums.summarise(search, []) | {"items": search.page("largest", most)[0].sort("first_seen").to_dicts()}
