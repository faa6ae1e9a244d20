"""The names of a finding's parties, as of its tick."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from oddflow.common.alerts import Finding
from oddflow.common.identity import Sighting
from oddflow.common.saved import from_json, to_json
from oddflow.common.tables import Table
from oddflow.incidents.directory import Directory
from oddflow.site.naming import Naming


class Names:
    def __init__(self, tell: Callable[[list[Sighting]], None]) -> None:
        self.naming, self.directory, self._tell = Naming(), Directory(), tell

    def catch_up(self, until: int | None = None) -> None:
        if sightings := self.naming.sightings(until):
            self.directory.take(sightings)
            self._tell(sightings)

    def looked_up(self, finding: Finding) -> Finding:
        """With the names that DNS gave its parties. Those that they give themselves are the directory's."""
        self.catch_up(finding.tick)
        pairs = ((finding.src, finding.dst), (finding.dst, finding.src))
        src, dst = (self.naming.looked_up(address, client) if address else None for address, client in pairs)
        return replace(finding, src_name=src, dst_name=dst) if src or dst else finding

    def snapshot(self) -> dict[str, Table]:
        return self.naming.snapshot() | {"directory": to_json(self.directory.snapshot())}

    def restore(self, saved: Mapping[str, Table]) -> None:
        self.naming.restore(saved)
        self.directory.take(map(Sighting._make, from_json(saved["directory"])))
