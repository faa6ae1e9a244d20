"""Keeps the incidents: turns findings into few alerts, and closes them when their traffic stops."""

from collections.abc import Iterable

from oddflow.common.alerts import Alert, Finding
from oddflow.incidents.incident import Incident
from oddflow.incidents.relations import BY_VICTIM, VAGUE, Key, crowd_key, explains, key_of, second_sign

MAX_INCIDENTS, MAX_ADDRESSES = 5000, 100
MEMORY_MS = 24 * 3_600_000  # as long as the longest window, whose evidence can reopen an incident
REOPENING_MS = 900_000  # an attack that comes back this soon only paused
CROWD = 3  # after this many outsiders in a day, the next who do the same to a host share one incident
NEVER = 1 << 62


def _longest_pause(finding: Finding) -> int:
    """Beacons come and go with their host, and are still the same beacon."""
    return MEMORY_MS if finding.kind == "beacon" else REOPENING_MS


class Incidents:
    def __init__(self) -> None:
        self._by_key: dict[Key, Incident] = {}
        self._by_address: dict[str, dict[Key, Incident]] = {}
        self._changed: dict[str, Incident] = {}
        self._next_closing = NEVER
        self.shed = 0

    def __len__(self) -> int:
        return len(self._by_key)

    def add(self, finding: Finding) -> None:
        self.close_until(finding.tick)
        related = self._related(finding)
        if any(explains(other.whole, finding) for other in related.values()):
            return
        key = self._key_for(finding)
        incident = self._by_key.get(key)
        if incident and (incident.is_open or finding.first <= incident.whole.last + _longest_pause(finding)):
            incident.add(finding)
        elif incident or len(self._by_key) < MAX_INCIDENTS or self._make_room(finding):
            if incident:
                self._forget(key)
            incident = self._renamed(finding) or Incident.of(finding)
        else:
            self.shed += 1
            return
        self._file(key, incident, finding)
        for other in related.values():
            self._corroborate(incident, other)
            self._corroborate(other, incident)

    def close_until(self, time: int) -> None:
        if time < self._next_closing:
            return
        for key, incident in list(self._by_key.items()):
            if incident.closes_at <= time:
                self._close(incident)
            if incident.closes_at + MEMORY_MS <= time:
                self._forget(key)
        times = (incident.closes_at + MEMORY_MS * (not incident.is_open) for incident in self._by_key.values())
        self._next_closing = min(times, default=NEVER)

    def parties(self, since: int) -> tuple[set[str], set[str]]:
        """Who has acted in, and who has been swamped by, an attack that a forest named."""
        named = [i.whole for i in self._by_key.values() if i.whole.last >= since and i.whole.kind not in VAGUE]
        return {f.src for f in named if f.src}, {f.dst for f in named if f.dst and f.kind in BY_VICTIM}

    def resume(self, alerts: Iterable[Alert]) -> None:
        for incident in map(Incident.resumed, alerts):
            self._file(key_of(incident.whole), incident, incident.whole)
        self._changed.clear()

    def snapshot(self) -> list[tuple[Key, Incident]]:
        """All that is remembered, once the changes have been taken."""
        return list(self._by_key.items())

    def restore(self, snapshot: Iterable[tuple[Key, Incident]]) -> None:
        for key, incident in snapshot:
            self._by_key[key] = incident
            for address in incident.addresses:
                self._by_address.setdefault(address, {})[key] = incident
        self._next_closing = 0

    def take_changes(self) -> list[Alert]:
        changed, self._changed = self._changed, {}
        return [incident.alert() for incident in changed.values()]

    def _key_for(self, finding: Finding) -> Key:
        key = key_of(finding)
        if key in self._by_key or not finding.from_outside or not finding.dst or finding.kind in BY_VICTIM:
            return key
        others = [other.whole for other in self._by_address.get(finding.dst, {}).values()]
        alike = sum(other.kind == finding.kind and other.dst == finding.dst for other in others)
        return crowd_key(finding) if alike >= CROWD or crowd_key(finding) in self._by_key else key

    def _related(self, finding: Finding) -> dict[Key, Incident]:
        return self._by_address.get(finding.src or "", {}) | self._by_address.get(finding.dst or "", {})

    def _renamed(self, finding: Finding) -> Incident | None:
        """An attack can show as something vaguer before it is named. That incident then takes the name."""
        for key, vague in self._related(finding).items():
            if vague.is_open and explains(finding, vague.whole):
                self._forget(key).begin(finding)
                return vague
        return None

    def _file(self, key: Key, incident: Incident, finding: Finding) -> None:
        self._by_key[key] = self._changed[incident.id] = incident
        for address in filter(None, (finding.dst, finding.src)):
            if len(incident.addresses) < MAX_ADDRESSES:
                incident.addresses.add(address)
                self._by_address.setdefault(address, {})[key] = incident
        self._next_closing = min(self._next_closing, incident.closes_at)

    def _corroborate(self, incident: Incident, other: Incident) -> None:
        if incident.is_open and not incident.second_sign and (sign := second_sign(incident.whole, other.whole)):
            incident.second_sign = sign
            self._changed[incident.id] = incident

    def _forget(self, key: Key) -> Incident:
        incident = self._by_key.pop(key)
        for address in incident.addresses:
            self._by_address[address].pop(key, None)
            if not self._by_address[address]:
                del self._by_address[address]
        incident.addresses = set()
        return incident

    def _make_room(self, finding: Finding) -> bool:
        """A closed incident gives way to any other, and a low one to a graver."""
        for key, incident in self._by_key.items():
            if not incident.is_open or incident.whole.severity == "low" != finding.severity:
                self._close(self._forget(key))
                return True
        return False

    def _close(self, incident: Incident) -> None:
        if incident.is_open:
            incident.is_open = False
            self._changed[incident.id] = incident
