"""What happened to a host, in order."""

from collections.abc import Iterable, Iterator, Sequence

from oddflow.common.alerts import rfc3339
from oddflow.common.identity import Sighting
from oddflow.common.text import with_names
from oddflow.console.hosts.shapes import Event, Involvement, Known, Peer, Service
from oddflow.console.hosts.wording import SOURCE_NAMES, amount, service_of, titled

MOST_KNOWN = 100  # names, MACs or users that are listed, the latest
MOST_OF_A_SORT = 15  # of events other than incidents, so that those stay in sight


def known(sightings: Iterable[Sighting], what: str) -> list[Known]:
    """Each name, MAC or user once for each source, the latest first."""
    spans: dict[tuple[str, str], Sighting] = {}
    for each in sightings:
        if value := getattr(each, what):
            before = spans.get(key := (value.casefold(), each.source), each)
            spans[key] = before._replace(first=min(before.first, each.first), last=max(before.last, each.last))
    latest = sorted(spans.values(), key=lambda each: -each.last)[:MOST_KNOWN]
    return [
        Known(
            value=getattr(each, what), source=each.source, first_seen=rfc3339(each.first), last_seen=rfc3339(each.last)
        )
        for each in latest
    ]


def story(
    sightings: Sequence[Sighting],
    since: int,
    incidents: Iterable[Involvement],
    peers: Sequence[Peer],
    services: Sequence[Service],
) -> list[Event]:
    """`sightings` are the oldest first, and begin before `since`. `peers` are the most notable first."""
    incidents, start = list(incidents), rfc3339(since)
    events: list[Event] = []
    for changes in (_names(sightings), _macs(sightings), _logins(sightings)):
        events += [each for each in changes if each.time >= start][-MOST_OF_A_SORT:]
    parties = {party for each in incidents for party in (each.src, each.dst)}
    notable = [each for each in peers if each.address in parties]
    notable += [each for each in peers if each.address not in parties and each.is_new and each.is_rare]
    events += [*map(_contact, notable[:MOST_OF_A_SORT]), *map(_service, services[:MOST_OF_A_SORT])]
    return sorted([*events, *map(_incident, incidents)], key=lambda each: each.time)


def _names(sightings: Iterable[Sighting]) -> Iterator[Event]:
    told: set[str] = set()  # since the lease last changed
    lease = None
    for each in sightings:
        if each.source == "dhcp" and lease != (each.mac, each.name):
            lease, told = (each.mac, each.name), set()
        if each.name and each.name.casefold() not in told:
            told.add(each.name.casefold())
            verb = "Was looked up as" if each.source == "dns" else "Gave its name as"
            yield Event(
                time=rfc3339(each.first), what="name", text=f"{verb} {each.name} ({SOURCE_NAMES[each.source]})."
            )


def _macs(sightings: Iterable[Sighting]) -> Iterator[Event]:
    last = None
    for each in sightings:
        if each.mac and each.mac != last:
            last, verb = each.mac, "Was leased to" if each.source == "dhcp" else "Was claimed by"
            yield Event(time=rfc3339(each.first), what="mac", text=f"{verb} {each.mac} ({SOURCE_NAMES[each.source]}).")


def _logins(sightings: Iterable[Sighting]) -> Iterator[Event]:
    for each in sightings:
        if each.user:
            text = f"{each.user} logged in from it ({SOURCE_NAMES[each.source]})."
            yield Event(time=rfc3339(each.first), what="user", text=text)


def _contact(peer: Peer) -> Event:
    rarity = ", which no other host talks to" if peer.is_rare and peer.hosts == 1 else ""
    sums = f"{amount(peer.sent)} sent and {amount(peer.received)} received in all"
    text = f"{'First talked' if peer.is_new else 'Talked'} with {titled(peer.address, peer.name)}{rarity}: {sums}."
    return Event(time=peer.first_seen, what="peer", text=text, address=peer.address)


def _service(service: Service) -> Event:
    return Event(time=service.first_seen, what="service", text=f"Answered on {service_of(service)}.")


def _incident(alert: Involvement) -> Event:
    text = with_names(vars(alert))
    return Event(time=alert.first_seen, what="incident", text=text, alert_id=alert.id, severity=alert.severity)
