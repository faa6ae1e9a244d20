"""Finding stored flows. Files are read a few at a time, so the memory does not grow with the history."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import cast

import polars as pl

from oddflow.console.history import matching, tables
from oddflow.console.history.columns import addresses
from oddflow.console.history.filters import Filter, Order
from oddflow.console.history.folder import OPEN, File, Folder, settled
from oddflow.console.history.incident import Scope
from oddflow.console.history.open_flows import COUNTS

FIRST_ROWS, MOST_ROWS = 1 << 18, 1 << 20  # of the files that are read together: few at first, as they may be enough
MOST_LINKS = 100_000  # flows that are found by a name beside their own; the newest count
# What a flow is shown from. Each column costs as much for one flow of a file as for all.
NEEDED = ["first_seen", "last_seen", "state", *tables.KEY, *COUNTS, *tables.NAMES]
# What each order sorts by, largest first.
KEYS = {"newest": tables.FIRST_MS, "oldest": -tables.FIRST_MS, "largest": tables.BYTES}
SIDES = ("src", "dst")
TIES = [*tables.IDENTITY[1:], "last_seen", *COUNTS]


class Search:
    """`bearers` are the addresses that had the filter's name, each with the time from and until which it did."""

    def __init__(
        self, folder: Path, wanted: Filter, scope: Scope | None = None, bearers: Sequence[tuple[str, int, int]] = ()
    ) -> None:
        self.folder, self.wanted, self._scope, self._bearers = Folder(folder), wanted, scope, bearers
        self.since, self.until = matching.times(wanted)
        self._since = max(self.since or 0, scope.since if scope else 0)
        self._until = min(tables.LATEST if self.until is None else self.until, scope.until if scope else tables.LATEST)

    def files(self) -> list[File]:
        return [file for file in self.folder.files("flows") if file.rows and file.overlaps(self._since, self._until)]

    def frames(
        self, columns: Sequence[str], where: pl.Expr | None = None, files: Sequence[File] | None = None
    ) -> Iterator[pl.DataFrame]:
        """These columns of the matches, from the newest files on. Call it within `settled`."""
        for group in in_groups(sorted(self.files() if files is None else files, key=lambda file: -file.last)):
            yield self._read(group, columns, [] if where is None else [where])

    def page(
        self, order: Order = "newest", limit: int = 100, cursor: str | None = None
    ) -> tuple[pl.DataFrame, str | None]:
        """Flows as they are shown, and the next page's cursor: a key, and how many flows with it have been given."""
        start, given = map(int, cursor.split("_")) if cursor else (None, 0)
        flows = settled(lambda: self._best(order, start, given + limit + 1))
        page, following = flows[given : given + limit], None
        if len(flows) > given + limit:
            following = f"{page['key'][-1]}_{(flows['key'][: given + limit] == page['key'][-1]).sum()}"
        ends = {side: addresses(page[f"{side}_high"].to_numpy(), page[f"{side}_low"].to_numpy()) for side in SIDES}
        return tables.shown(page.drop("key").with_columns(**ends)), following

    def _best(self, order: Order, start: int | None, count: int) -> pl.DataFrame:
        """First the key that is good enough, from few columns, and then the flows that reach it."""
        key, limits = KEYS[order].alias("key"), [] if start is None else [_within(order, None, start)]
        ranges = {file: _range(order, file) for file in self.files()}
        files = [file for file, (lowest, _) in ranges.items() if start is None or lowest <= start]
        keys, least = pl.Series(dtype=pl.Int64), None
        highest: dict[str, int] = {}  # key of each file
        for group in in_groups(sorted(files, key=lambda file: -ranges[file][1])):
            if least is not None and ranges[group[0]][1] < least:
                break
            enough: list[pl.Expr] = [] if least is None else [_within(order, least, None)]
            found = self._read(group, [*key.meta.root_names(), "file"], [*limits, *enough]).select(key, "file")
            highest |= dict(found.group_by("file").max().rows())
            keys = keys.append(found["key"]).top_k(count)
            least = cast(int, keys.min()) if len(keys) == count else None
        holding = {path for path, most in highest.items() if least is None or most >= least}
        flows = self._read([], [*NEEDED, "file"], []).with_columns(key)
        for group in in_groups([file for file in files if str(file.path) in holding]):
            found = self._read(group, [*NEEDED, "file"], [_within(order, least, start)]).with_columns(key)
            flows = pl.concat([flows, found]).top_k(count, by=["key", *TIES])
        is_open = pl.col("file").is_in([str(file.path) for file in files if file.day == OPEN])
        status = pl.when(is_open).then(pl.lit("open")).otherwise(pl.lit("closed"))
        return flows.sort("key", *TIES, descending=True).with_columns(status=status).drop("file")

    def _read(self, files: Sequence[File], columns: Sequence[str], more: Sequence[pl.Expr]) -> pl.DataFrame:
        flows = tables.read("flows", files, with_paths="file" in columns)
        if conditions := [*self._conditions, *more]:
            flows = flows.filter(conditions)
        needed = dict.fromkeys([*columns, *(tables.KEY if self.wanted.community_id else ())])
        ways = [flows.filter(way) for way in self._ways] or [flows]
        with tables.naming_damage(files):
            found = pl.concat(way.select(*needed).collect(engine="streaming") for way in ways)
        return matching.exactly(self.wanted, found).select(columns)

    @cached_property
    def _conditions(self) -> list[pl.Expr]:
        parts = matching.conditions(self.wanted)
        if scope := self._scope:
            parts += [*matching.during(scope.since, scope.until), *scope.conditions]
            parts += [pl.any_horizontal(self._namings(scope.domain))] if scope.domain else []
        return parts

    @cached_property
    def _ways(self) -> list[list[pl.Expr]]:
        """To have the filter's name, of which no flow has two. polars is twice as fast on each column alone."""
        if not self.wanted.name:
            return []
        hosts = [
            pl.all_horizontal(matching.among(host, None), *matching.during(*span)) for host, *span in self._bearers
        ]
        ways = self._namings(self.wanted.name) + ([pl.any_horizontal(hosts)] if hosts else [])
        return [[way, *(~other.fill_null(False) for other in ways[:at])] for at, way in enumerate(ways)]

    def _namings(self, domain: str) -> list[pl.Expr]:
        files = [file for file in self.folder.files("names") if file.overlaps(self._since, self._until)]
        links = pl.Series(dtype=pl.UInt64)
        for group in in_groups(sorted(files, key=lambda file: -file.last)):
            if len(links) < MOST_LINKS:
                found = tables.read("names", group).filter(matching.is_below("name", domain)).select("flow").unique()
                links.append(found.collect(engine="streaming").to_series())
        return matching.namings(domain, links.top_k(MOST_LINKS))


def in_groups(files: Sequence[File]) -> Iterator[list[File]]:
    group: list[File] = []
    rows, enough = 0, FIRST_ROWS
    for file in files:
        group.append(file)
        if (rows := rows + file.rows) >= enough:
            yield group
            group, rows, enough = [], 0, min(4 * enough, MOST_ROWS)
    if group:
        yield group


def _range(order: Order, file: File) -> tuple[int, int]:
    """Within which a file's keys lie."""
    return {"newest": (file.first, file.last), "oldest": (-file.last, -file.first), "largest": (0, 1 << 63)}[order]


def _within(order: Order, least: int | None, most: int | None) -> pl.Expr:
    least, most = -(1 << 62) if least is None else least, 1 << 62 if most is None else most
    if order == "largest":
        return tables.BYTES.is_between(least, most)
    since, until = (least, most) if order == "newest" else (-most, -least)
    return tables.between("first_seen", max(since, 0), max(min(until, tables.LATEST), -1))
