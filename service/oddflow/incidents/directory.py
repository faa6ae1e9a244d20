"""Gives findings the names that their hosts have at the time."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import replace

from oddflow.common.alerts import Finding
from oddflow.common.identity import Sighting, identity_at, updated

MOST_ADDRESSES = 32_768  # of each sort, which is as many hosts as the site's memory holds


class Directory:
    """Addresses that were sighted again have room of their own, which a flood of made-up ones cannot take."""

    def __init__(self) -> None:
        self._newcomers: OrderedDict[str, list[Sighting]] = OrderedDict()
        self._regulars: OrderedDict[str, list[Sighting]] = OrderedDict()

    def take(self, sightings: Iterable[Sighting]) -> None:
        for each in sightings:
            if each.user:
                continue
            room = self._regulars if each.last > each.first or each.address in self._regulars else self._newcomers
            known = self._regulars.pop(each.address, None) or self._newcomers.pop(each.address, [])
            room[each.address] = updated(known, each)
            if len(room) > MOST_ADDRESSES:
                room.popitem(last=False)

    def named(self, finding: Finding) -> Finding:
        """A host's own name goes before any that the finding has."""
        src, dst = (self._name_of(address or "", finding.tick) for address in (finding.src, finding.dst))
        if not (src or dst):
            return finding
        return replace(finding, src_name=src or finding.src_name, dst_name=dst or finding.dst_name)

    def snapshot(self) -> list[Sighting]:
        """For `take`."""
        return [each for room in (self._newcomers, self._regulars) for known in room.values() for each in known]

    def _name_of(self, address: str, time: int) -> str | None:
        known = self._regulars.get(address) or self._newcomers.get(address)
        return identity_at(known, time).name if known else None
