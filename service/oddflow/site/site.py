"""Marks the local ends of each row, and runs the parts of the site's memory."""

from collections.abc import Callable, Iterable
from ipaddress import IPv4Network, IPv6Network

from oddflow.common.flows import LOCAL_CLIENT, LOCAL_SERVER
from oddflow.common.networks import is_local, to_ranges
from oddflow.common.tables import Table
from oddflow.site.inside import Inside
from oddflow.site.memory import Memory
from oddflow.site.servers import Servers
from oddflow_detectors.compiled import lean_kernel

MEMORIES: dict[str, Callable[[], Memory]] = {"servers": Servers, "inside": Inside}


class Site:
    def __init__(self, local_networks: Iterable[IPv4Network | IPv6Network]) -> None:
        self._ranges = to_ranges(local_networks)
        self.memories = {name: new() for name, new in MEMORIES.items()}

    def mark_local(self, rows: Table) -> None:
        _mark_local(rows, self._ranges)

    def sizes(self) -> dict[str, int]:
        return self._counts(0)

    def shed(self) -> dict[str, int]:
        return self._counts(1)

    def _counts(self, which: int) -> dict[str, int]:
        return {
            name: int(table.counts[which]) for each in self.memories.values() for name, table in each.tables.items()
        }


@lean_kernel
def _mark_local(rows: Table, ranges: Table) -> None:
    for row in rows:
        client = LOCAL_CLIENT * is_local(row["src_high"], row["src_low"], ranges)
        server = LOCAL_SERVER * is_local(row["dst_high"], row["dst_low"], ranges)
        row["state"] = row["state"] & ~(LOCAL_CLIENT | LOCAL_SERVER) | client | server
