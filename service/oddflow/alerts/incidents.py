"""The policy that turns findings into few alerts: what merges, what explains what, and when an incident is over."""

from collections.abc import Iterable
from dataclasses import replace

from oddflow.alerts.incident import Incident
from oddflow.alerts.model import Alert, Finding

MAX_INCIDENTS = 5000
MEMORY_MS = 24 * 3_600_000  # as long as the longest window, whose evidence can reopen an incident
REOPENING_MS = 900_000  # an attack that comes back this soon only paused
SLACK_MS = 10_000  # windows of one attack are read up to a short pane apart
BY_VICTIM = ("flood", "slow_dos")
NEEDS_COMPANY = ("beacon", "exfiltration", "anomaly")  # innocent often enough that a second sign counts
CORROBORATING = ("port_scan", "host_sweep", "password_guessing", "dns_tunnel", "icmp_tunnel", "exfiltration")

Key = tuple[str, ...]


def key_of(finding: Finding) -> Key:
    """Findings with one key are one incident, for as long as it lasts."""
    if finding.kind in BY_VICTIM:
        return finding.kind, finding.dst or ""
    if finding.kind in ("beacon", "icmp_tunnel"):
        return finding.kind, *sorted([finding.src or "", finding.dst or ""])
    return finding.kind, finding.src or finding.dst or ""


def explains(strong: Finding, weak: Finding) -> bool:
    """Whether the weak finding is only another view of the traffic behind the strong one."""
    if strong.kind == weak.kind or strong.severity == "low" or strong.last < weak.first or weak.last < strong.first:
        return False
    same_src, same_dst = strong.src == weak.src is not None, strong.dst == weak.dst is not None
    if weak.kind == "anomaly":
        return same_src or (same_dst and (strong.kind in BY_VICTIM or weak.src is None))
    if weak.kind == "beacon":
        return same_src and same_dst and strong.dst_port in (None, weak.dst_port) and strong.kind != "anomaly"
    if strong.kind == "port_scan":  # a fast one
        return weak.kind == "flood" and same_src and same_dst and weak.dst_port is None
    if strong.kind == "flood" and weak.kind == "port_scan":  # one of the many senders of a flood at random ports
        return same_dst and strong.src is None and strong.dst_port is None
    return False


class Incidents:
    def __init__(self) -> None:
        self._by_key: dict[Key, Incident] = {}
        self._by_address: dict[str, dict[Key, Incident]] = {}
        self._changed: dict[str, Incident] = {}
        self._next_closing = 0
        self.shed = 0

    def __len__(self) -> int:
        return len(self._by_key)

    def add(self, finding: Finding) -> None:
        self.close_until(finding.tick)
        key = key_of(finding)
        if any(explains(_whole(other), finding) for other in self._related(finding).values()):
            return
        incident = self._by_key.get(key)
        if incident and (incident.is_open or finding.first <= incident.last + REOPENING_MS):
            incident.add(finding)
        elif incident or len(self._by_key) < MAX_INCIDENTS or self._make_room(finding):
            since = self._forget(key).last + 1 if incident else 0
            incident = self._renamed(finding) or Incident(finding)
            incident.since = since
        else:
            self.shed += 1
            return
        self._file(key, incident, finding, self._related(finding))

    def _renamed(self, finding: Finding) -> Incident | None:
        """An attack can show as something vaguer before it is named. That incident then takes the name."""
        for key, vague in self._related(finding).items():
            if vague.is_open and explains(finding, _whole(vague)):
                self._forget(key).begin(finding)
                return vague
        return None

    def _file(self, key: Key, incident: Incident, finding: Finding, related: dict[Key, Incident]) -> None:
        self._by_key[key] = self._changed[incident.id] = incident
        for address in filter(None, (finding.src, finding.dst)):
            if address in key or len(incident.addresses) < 100:
                incident.addresses.add(address)
                self._by_address.setdefault(address, {})[key] = incident
        self._next_closing = min(self._next_closing, incident.closes_at)
        for other in related.values():
            self._corroborate(incident, other)
            self._corroborate(other, incident)

    def _corroborate(self, incident: Incident, other: Incident) -> None:
        if (
            incident.kind not in NEEDS_COMPANY
            or incident.corroboration
            or not incident.is_open
            or other.kind == incident.kind
        ):
            return
        host = incident.lead.src
        is_actor = other.kind in CORROBORATING and other.lead.src == host
        if host and (is_actor or (other.kind == "password_guessing" and other.lead.dst == host)):
            incident.corroboration = other.kind.replace("_", " ").replace("dns", "DNS").replace("icmp", "ICMP")
            if other.kind not in ("password_guessing", "exfiltration"):
                incident.corroboration = f"{'an' if other.kind == 'icmp_tunnel' else 'a'} {incident.corroboration}"
            self._changed[incident.id] = incident

    def _related(self, finding: Finding) -> dict[Key, Incident]:
        return self._by_address.get(finding.src or "", {}) | self._by_address.get(finding.dst or "", {})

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
            if not incident.is_open or (incident.severity == "low" != finding.severity):
                self._close(self._forget(key))
                return True
        return False

    def _close(self, incident: Incident) -> None:
        if incident.is_open:
            incident.is_open = False
            self._changed[incident.id] = incident

    def close_until(self, time: int) -> None:
        if time < self._next_closing:
            return
        for key, incident in list(self._by_key.items()):
            if incident.closes_at <= time:
                self._close(incident)
            if incident.closes_at + MEMORY_MS <= time:
                self._forget(key)
        times = (incident.closes_at + MEMORY_MS * (not incident.is_open) for incident in self._by_key.values())
        self._next_closing = min(times, default=1 << 62)

    def parties(self, since: int) -> tuple[set[str], set[str]]:
        """Who acted in, and who was hit by, an attack that the forest has named since a time."""
        named = [i.lead for i in self._by_key.values() if i.last >= since and i.kind not in NEEDS_COMPANY]
        return {lead.src for lead in named if lead.src}, {
            lead.dst for lead in named if lead.dst and lead.kind in BY_VICTIM
        }

    def resume(self, alerts: Iterable[Alert]) -> None:
        for incident in map(Incident.resumed, alerts):
            self._file(key_of(incident.lead), incident, incident.lead, {})
        self._changed.clear()

    def take_changes(self) -> list[Alert]:
        changed, self._changed = self._changed, {}
        return [incident.alert() for incident in changed.values()]


def _whole(incident: Incident) -> Finding:
    return replace(incident.lead, first=incident.first, last=incident.last + SLACK_MS)
