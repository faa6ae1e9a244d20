"""Marks the local ends of each row, and runs the parts of the site's memory."""

from collections.abc import Callable, Iterable, Mapping
from ipaddress import IPv4Network, IPv6Network

from oddflow.common import keyed
from oddflow.common.networks import to_ranges
from oddflow.common.saved import part_of, under
from oddflow.common.settings import DEFAULT_MEMORY_MB
from oddflow.common.sizing import is_recent
from oddflow.common.tables import Table, conformed
from oddflow.site import locality
from oddflow.site.inside import Inside
from oddflow.site.memory import Memory
from oddflow.site.servers import Servers

MEMORIES: dict[str, Callable[[int], Memory]] = {"servers": Servers, "inside": Inside}
LEAST_CONVERSATIONS = 100  # with no local end, before that is worth a warning


class Site:
    """If it `learns`, the networks that the traffic shows to be local are added to those given."""

    def __init__(
        self,
        local_networks: Iterable[IPv4Network | IPv6Network],
        learns: bool = False,
        memory_mb: int = DEFAULT_MEMORY_MB,
    ) -> None:
        self._given, self._learns, self._locality = list(local_networks), learns, locality.new_state()
        self._ranges = to_ranges(self._given)
        self.memories = {name: new(memory_mb) for name, new in MEMORIES.items()}

    def mark_local(self, rows: Table) -> None:
        locality.mark(self._locality, rows, self._ranges, self._learns)

    def local_networks(self) -> dict[str, str]:
        """Each with how it is known."""
        given = dict.fromkeys(map(str, self._given), "private" if self._learns else "set")
        has_learned = self._learns and self._locality.local_networks.counts[keyed.USED]
        return given | dict.fromkeys(locality.learned(self._locality) if has_learned else (), "learned")

    def warnings(self) -> list[str]:
        clock = self._locality.clock[0]
        if clock["homeless"] < max(LEAST_CONVERSATIONS, clock["conversations"] / 2):
            return []
        return ["most conversations have no end in a local network, so exfiltration goes unseen; set local_networks"]

    def go_back(self, time: int) -> None:
        locality.go_back(self._locality, time)

    def snapshot(self) -> dict[str, Table]:
        """Of the local networks. Each memory is saved by itself."""
        clock, links, networks = self._locality
        return {"clock": clock.copy()} | under("links", keyed.saved(links)) | under("networks", keyed.saved(networks))

    def restore(self, saved: Mapping[str, Table]) -> None:
        clock, links, networks = self._locality
        keyed.restore(links, part_of(saved, "links"))
        keyed.restore(networks, part_of(saved, "networks"))
        clock[:] = conformed(saved["clock"], clock.dtype)

    def sizes(self) -> dict[str, int]:
        return self._counts(keyed.USED)

    def shed(self) -> dict[str, int]:
        return self._counts(keyed.EVICTED)

    def losses(self, now: int) -> list[str]:
        """What it may have missed lately for lack of room."""
        short_at = self._counts(keyed.SHORT_AT)
        losses = (each for memory in self.memories.values() for each in memory.losses.items())
        return list(dict.fromkeys(loss for table, loss in losses if is_recent(short_at[table], now)))

    def _counts(self, which: int) -> dict[str, int]:
        return {
            name: int(table.counts[which]) for each in self.memories.values() for name, table in each.tables.items()
        }
