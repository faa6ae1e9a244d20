"""Keeps the incidents: turns findings into few alerts, and closes them when their traffic stops."""

from collections.abc import Iterable

from oddflow.common.alerts import Alert, Finding, milliseconds
from oddflow.incidents.incident import Incident
from oddflow.incidents.relations import Key, crowd_key, explains, is_by_victim, key_of, second_sign
from oddflow.kinds import kind_named

MAX_INCIDENTS = 5000  # remembered at once; far more than anyone can triage
MAX_ADDRESSES = 100  # under which one incident can be found
MEMORY_MS = 24 * 3_600_000  # as long as the longest window, whose evidence can reopen an incident
CROWD = 3  # after this many outsiders in a day, the next who do the same to a host share one incident
NEVER = 1 << 62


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
        if any(explains(other.toward(finding.dst), finding) for other in related.values()):
            return
        key = self._key_for(finding)
        incident = self._by_key.get(key)
        longest_pause = kind_named(finding.kind).longest_pause_ms
        if incident and (incident.is_open or finding.first <= incident.whole.last + longest_pause):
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
        """Who has acted in, and who has been swamped by, an attack that is named for sure."""
        named = [
            i.whole for i in self._by_key.values() if i.whole.last >= since and not kind_named(i.whole.kind).is_vague
        ]
        return {f.src for f in named if f.src}, {f.dst for f in named if f.dst and is_by_victim(f)}

    def resume(self, open_alerts: Iterable[Alert]) -> None:
        """Agree with the store. After a crash, either it or the snapshot can be ahead of the other."""
        keys = {incident.id: key for key, incident in self._by_key.items()}
        self._changed = {incident.id: incident for incident in self._by_key.values() if incident.is_open}
        for alert in open_alerts:
            known = self._by_key.get(keys.get(alert.id, ()))
            if known and known.id == alert.id and known.whole.last >= milliseconds(alert.last_seen):
                self._changed[known.id] = known
                continue
            incident = Incident.resumed(alert)
            key = keys.get(alert.id) or key_of(incident.whole)
            if key in self._by_key and self._by_key[key].id != alert.id:
                self._close(self._by_key[key])
            if key in self._by_key:
                self._forget(key)
            self._file(key, incident, incident.whole)
            del self._changed[incident.id]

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
        if key in self._by_key or not finding.from_outside or not finding.dst or is_by_victim(finding):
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
        sign = second_sign(incident.whole, other.whole)
        if not incident.is_open or not sign or sign in (incident.second_sign or ""):
            return
        if incident.second_sign or not self._is_told_already(incident):
            incident.second_sign = f"{incident.second_sign} and {sign}" if incident.second_sign else sign
            self._changed[incident.id] = incident

    def _is_told_already(self, incident: Incident) -> bool:
        """Whether its host has an incident of the graver kind that it would become: one infection is one alert."""
        src, graver = incident.whole.src, kind_named(incident.whole.kind).graver_kind
        others = self._by_address.get(src or "", {}).values()
        return any(other.is_open and other.whole.src == src and other.kind == graver for other in others)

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
