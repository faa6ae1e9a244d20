"""Keeps the incidents: turns findings into few alerts, and closes them when their traffic stops."""

from collections.abc import Iterable, Sequence

from oddflow.common.alerts import SEVERITIES, Alert, Finding, milliseconds
from oddflow.common.durations import DAY_MS
from oddflow.common.suppression import Rule
from oddflow.incidents import crowds
from oddflow.incidents.incident import Incident
from oddflow.incidents.relations import Key, everyones_key, explains, is_by_victim, is_shared, key_of, second_sign
from oddflow.kinds import kind_named

MAX_INCIDENTS = 5000  # remembered at once; far more than anyone can triage
MAX_ADDRESSES = 100  # under which one incident can be found
MEMORY_MS = DAY_MS  # as long as the longest window, whose evidence can reopen an incident
NEVER = 1 << 62


def _longest_pause(incident: Incident, finding: Finding) -> int:
    """An outsider who comes back within the day is no news, and nor is a local host that does the very same again."""
    kind = kind_named(finding.kind)
    is_same = all(getattr(finding, party) in (None, *incident.parties[party]) for party in ("dst", "dst_port"))
    return MEMORY_MS if kind.is_background and (is_same or crowds.is_outsiders(finding)) else kind.longest_pause_ms


Rank = tuple[bool, bool, int]


def _rank(finding: Finding) -> Rank:
    """What notifies goes before what does not, then the local before an outsider's, and then the graver."""
    return finding.severity != "low", not crowds.is_outsiders(finding), SEVERITIES.index(finding.severity)


class Incidents:
    def __init__(self) -> None:
        self._by_key: dict[Key, Incident] = {}
        self._by_address: dict[str, dict[Key, Incident]] = {}
        self._changed: dict[str, Incident] = {}
        self._told_closed: set[str] = set()  # by id, though they are open here
        self._next_closing = NEVER
        self._singles: dict[Key, Incident] = {}  # the first few, after whom others share an incident
        self._no_room_for: set[Rank] = set()  # until an incident closes
        self._rules: list[Rule] = []
        self.shed = 0  # findings that had to share an incident for want of room

    def __len__(self) -> int:
        return len(self._by_key)

    def follow(self, rules: Sequence[Rule]) -> None:
        """What a rule hides is kept apart, so that it is still hidden as an alert, and hides nothing else."""
        before, self._rules = self._rules, list(rules)  # equal ones too: the same objects compare at once next time
        if self._rules != before:
            for key, incident in self._by_key.items():
                self._note_single(key, incident)

    def add(self, finding: Finding) -> None:
        self.close_until(finding.tick)
        related = self._related(finding)
        if any(explains(other.toward(finding), finding) for other in related.values()):
            return
        key = self._key_by_rules(finding)
        if key == key_of(finding) and not self._rule_for(finding) and not self._bears_on(finding, related.values()):
            singles = (each.whole for each in self._singles.values())
            shown = (each.whole for each in related.values() if not self._rule_for(each.whole))
            key, finding = crowds.place(finding, self._by_key, singles, shown)
        self._set_apart(key, finding)
        if key not in self._by_key and len(self._by_key) >= MAX_INCIDENTS and not self._make_room(finding):
            key = (*everyones_key(finding), "no room", finding.severity)
            self.shed += 1
        incident = self._by_key.get(key)
        if incident and incident.is_echoed_by(finding):
            return
        if incident and (incident.is_open or finding.first <= incident.whole.last + _longest_pause(incident, finding)):
            incident.add(finding)
        else:
            if incident:
                self._forget(key)
            incident = self._renamed(finding) or Incident.of(finding)
        self._file(key, incident, finding)
        for others_key, other in related.items():
            if not is_shared(key):
                self._corroborate(incident, other)
            if not is_shared(others_key):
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

    def suspend(self) -> None:
        """A stream has ended. Every incident closes, and is remembered in case the next stream follows on."""
        for incident in self._by_key.values():
            self._close(incident)

    def carry_on(self, time: int) -> None:
        """Those that only the stream's end had closed are open again. Nobody is told until they change."""
        for incident in self._by_key.values():
            if not incident.is_open and incident.closes_at > time:
                incident.is_open = True
                self._told_closed.add(incident.id)
        self._next_closing = 0

    def start_afresh(self, time: int) -> None:
        """Only those that were going on at this time are kept: a later file of a series, again, is no new attack."""
        self.suspend()
        for key, incident in list(self._by_key.items()):
            if not incident.whole.first < time <= incident.whole.last:
                self._forget(key)

    def set_aside(self) -> None:
        """Forget the open incidents, and tell nobody. They stay open in the store."""
        for key, incident in list(self._by_key.items()):
            if incident.is_open:
                self._changed.pop(self._forget(key).id, None)

    def parties(self, since: int, *, hidden_too: bool = True) -> tuple[set[str], set[str]]:
        """Who has acted in, and who has been swamped by, an attack that is named for sure."""
        named = [
            i.whole for i in self._by_key.values() if i.whole.last >= since and not kind_named(i.whole.kind).is_vague
        ]
        named = named if hidden_too else [whole for whole in named if not self._rule_for(whole)]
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
            self._note_single(key, incident)
            for address in incident.addresses:
                self._by_address.setdefault(address, {})[key] = incident
        self._next_closing = 0

    def take_changes(self) -> list[Alert]:
        changed, self._changed = self._changed, {}
        self._told_closed.difference_update(changed)
        return [incident.alert() for incident in changed.values()]

    def _rule_for(self, finding: Finding) -> Rule | None:
        return next((rule for rule in self._rules if rule.hides(finding)), None)

    def _key_by_rules(self, finding: Finding) -> Key:
        """A new party joins an incident only if the same rule hides both, or none hides either."""
        key = key_of(finding)
        while self._rules and (incident := self._by_key.get(key)):
            is_new = incident.is_new_target(finding) or incident.is_new_neighbour(finding)
            if not is_new or self._rule_for(incident.overall()) is self._rule_for(finding):
                break
            key = (*key, "beside")
        return key

    def _set_apart(self, key: Key, finding: Finding) -> None:
        """A host's only lead keeps its alert when it comes to need an incident of its own."""
        pool = self._by_key.get(crowds.hosts_key(finding))
        if pool and key not in self._by_key and key == key_of(pool.overall()):
            self._by_key[key] = self._forget(crowds.hosts_key(finding))

    def _bears_on(self, finding: Finding, related: Iterable[Incident]) -> bool:
        """Whether it has a second sign, or is the true name of an attack. In a crowd it would lose either."""
        return (crowds.may_share(finding) or finding.is_suspect) and any(
            (self._second_sign(finding, other) and not self._is_told_already(finding))
            or (other.is_open and not kind_named(other.kind).is_vague and explains(finding, other.overall()))
            for other in related
        )

    def _note_single(self, key: Key, incident: Incident) -> None:
        whole = incident.whole
        if key == crowds.own_key(whole) and crowds.may_share(whole) and not self._rule_for(whole):
            self._singles[key] = incident
        else:
            self._singles.pop(key, None)

    def _related(self, finding: Finding) -> dict[Key, Incident]:
        return self._by_address.get(finding.src or "", {}) | self._by_address.get(finding.dst or "", {})

    def _renamed(self, finding: Finding) -> Incident | None:
        """An attack can show as something vaguer before it is named. That incident then takes the name."""
        related = self._related(finding).items()  # in an order that a restart changes
        for key, vague in sorted(
            related, key=lambda each: (each[1].whole.src != finding.src, each[1].raised_at, each[0])
        ):
            # Of an incident of several sources, it must explain more than the one that leads.
            if vague.is_open and explains(finding, vague.overall() if len(vague.parties["src"]) > 1 else vague.whole):
                self._forget(key).begin(finding)
                return vague
        return None

    def _file(self, key: Key, incident: Incident, finding: Finding) -> None:
        self._by_key[key] = self._changed[incident.id] = incident
        self._note_single(key, incident)
        for address in filter(None, (finding.dst, finding.src)):
            if len(incident.addresses) < MAX_ADDRESSES:
                incident.addresses.add(address)
                self._by_address.setdefault(address, {})[key] = incident
        self._next_closing = min(self._next_closing, incident.closes_at)

    def _second_sign(self, finding: Finding, other: Incident) -> str | None:
        sign = second_sign(finding, other.whole)
        return sign if sign and not self._rule_for(other.whole) else None

    def _corroborate(self, incident: Incident, other: Incident) -> None:
        sign = self._second_sign(incident.whole, other)
        if not incident.is_open or not sign or sign in (incident.second_sign or ""):
            return
        if incident.second_sign or not self._is_told_already(incident.whole):
            incident.second_sign = f"{incident.second_sign} and {sign}" if incident.second_sign else sign
            self._changed[incident.id] = incident

    def _is_told_already(self, finding: Finding) -> bool:
        """Whether its host has an incident of the graver kind that it would become: one infection is one alert."""
        src, graver = finding.src, kind_named(finding.kind).graver_kind
        others = self._by_address.get(src or "", {}).values()
        return any(
            other.is_open and other.whole.src == src and other.kind == graver and not self._rule_for(other.overall())
            for other in others
        )

    def _forget(self, key: Key) -> Incident:
        incident = self._by_key.pop(key)
        self._singles.pop(key, None)
        self._no_room_for.clear()
        for address in incident.addresses:
            self._by_address[address].pop(key, None)
            if not self._by_address[address]:
                del self._by_address[address]
        incident.addresses = set()
        return incident

    def _make_room(self, finding: Finding) -> bool:
        """A closed incident gives way to any other, and an open one to a higher rank."""
        if (rank := _rank(finding)) in self._no_room_for:
            return False
        lesser = (
            (incident.is_open, other, key)
            for key, incident in self._by_key.items()
            if (other := _rank(incident.whole)) < rank or not incident.is_open
        )
        if least := min(lesser, default=None):
            self._close(self._forget(least[-1]))
            return True
        self._no_room_for.add(rank)
        return False

    def _close(self, incident: Incident) -> None:
        if incident.is_open:
            incident.is_open = False
            self._no_room_for.clear()
            if incident.id not in self._told_closed:
                self._changed[incident.id] = incident
            self._told_closed.discard(incident.id)
