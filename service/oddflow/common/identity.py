"""Who has an address: what was sighted of it, and which name, MAC and users that amounts to at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from oddflow.common.durations import DAY_MS, HOUR_MS

# The most trusted first. `account` is a computer's account, or perhaps a service's. `dns` is what others call it.
Source = Literal["dhcp", "kerberos", "netbios", "mdns", "ntlm", "account", "dns", "arp"]
SOURCES: tuple[Source, ...] = get_args(Source)
HEARSAY = ("account", "dns")  # names a host only if it gives no name itself
REFRESH_MS = 600_000  # what goes on being said is sighted again this often
SPELL_MS = 12 * HOUR_MS  # the silence that ends a spell; a user who is at work renews a ticket sooner
LAPSE_MS = 30 * DAY_MS  # after this silence, an address may well be another machine's


class Sighting(NamedTuple):
    """A spell in which one thing was said of an address. A later one with the same `first` extends it."""

    address: str
    source: Source
    name: str  # of these three, what was not said is empty
    mac: str
    user: str
    first: int
    last: int


@dataclass(frozen=True)
class Identity:
    name: str | None
    mac: str | None
    users: list[str]  # the latest first


def updated(known: Iterable[Sighting], news: Sighting) -> list[Sighting]:
    """What holds of one address after a sighting. A lease to another machine ends all that went before."""
    known = list(known)
    if news.source == "dhcp" and news.mac and _mac(known) not in (None, news.mac):
        known = [each for each in known if each.first >= news.first]
    # A lease that is renewed without a name keeps the one that it had.
    before = next((each for each in known if (each.source, each.user) == (news.source, news.user)), None)
    if before and not news.name and before.mac == news.mac:
        news = news._replace(name=before.name)
    return [*(each for each in known if each is not before), news]


def identity_at(sightings: Iterable[Sighting], time: int) -> Identity:
    """Of one address."""
    so_far = (each._replace(last=min(each.last, time)) for each in sightings if each.first <= time)
    known: list[Sighting] = []
    for each in sorted(so_far, key=lambda each: (each.last, each.first, each)):
        if time - each.last <= (SPELL_MS if each.user else LAPSE_MS):
            known = updated(known, each)
    users = {each.user.casefold(): each.user for each in reversed(known) if each.user}
    return Identity(_name(known), _mac(known), list(users.values()))


def _rank(sighting: Sighting) -> int:
    return SOURCES.index(sighting.source)


def _mac(known: list[Sighting]) -> str | None:
    return next((each.mac for each in sorted(known, key=_rank) if each.mac), None)


def _name(known: list[Sighting]) -> str | None:
    """The most trusted source's, unless that has been silent since another name appeared."""
    named = sorted((each for each in known if each.name), key=_rank)
    if own := [each for each in named if each.source not in HEARSAY]:
        newest = max(own, key=lambda each: each.first)
        start = newest.name.casefold()  # NetBIOS cuts names short
        named = [
            each for each in own if each.last + REFRESH_MS >= newest.first or each.name.casefold().startswith(start)
        ]
    return named[0].name if named else None
