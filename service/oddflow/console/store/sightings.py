"""What was said of each address, and when."""

from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, or_, select

from oddflow.common.identity import LAPSE_MS, SOURCES, Identity, Sighting, identity_at
from oddflow.console.store import keys
from oddflow.console.store.database import now, upsert
from oddflow.console.store.schema import sightings

MOST_SIGHTINGS = 1_000_000  # said once, and as many said again: three months of a site with 3,000 hosts
MOST_READ = 2000  # of one address, the latest; more than anyone reads, unless somebody made them up
FOREVER = 1 << 47
Spells = dict[tuple[Any, ...], Sighting]


def by_spell(news: Iterable[Sighting]) -> Spells:
    """The last word on each."""
    return {each[:-1]: each for each in news}


def save(connection: Connection, news: Collection[Sighting]) -> None:
    """Writing one again, or replaying its capture again, changes nothing."""
    if not news:
        return
    statement, written = upsert(connection, sightings), now()
    new, old = statement.excluded.last, sightings.c.last
    merged = {"last": case((new > old, new), else_=old), "written": written}
    rows = [
        each._asdict()
        | {
            "address": keys.address(each.address),
            "words": keys.words(each.name, each.mac, each.user),
            "written": written,
        }
        for each in news
    ]
    connection.execute(statement.on_conflict_do_update(index_elements=sightings.primary_key, set_=merged), rows)


def of(connection: Connection, address: str, until: int = FOREVER, most: int = MOST_READ) -> list[Sighting]:
    """The oldest first."""
    columns = (sightings.c[name] for name in Sighting._fields[1:])
    query = select(*columns).where(sightings.c.address == keys.address(address), sightings.c.first <= until)
    rows = connection.execute(query.order_by(sightings.c.first.desc()).limit(most)).all()
    return [Sighting(address, *row) for row in reversed(rows) if row.source in SOURCES]


def identity(connection: Connection, address: str, time: int | None = None, most: int = MOST_READ) -> Identity:
    """As of a time, or as it was last heard of."""
    known = of(connection, address, FOREVER if time is None else time, most)
    return identity_at(known, max((each.last for each in known), default=0) if time is None else time)


def mentioning(connection: Connection, text: str | None, most: int) -> list[str]:
    """The addresses with this in a name, a MAC or a user, or else any."""
    return _addresses(connection, sightings.c.words.contains(keys.words(text), autoescape=True), most)


def _addresses(connection: Connection, among: ColumnElement[bool], most: int) -> list[str]:
    """The latest written first."""
    latest = select(sightings.c.address).where(among).order_by(sightings.c.written.desc()).limit(most * 20)
    return [keys.address_text(key) for key in dict.fromkeys(connection.scalars(latest))][:most]


def addresses_named(connection: Connection, name: str, most: int = 100) -> list[tuple[str, int, int]]:
    """Each address that has borne this name, short or full, with the times from which and until which it did."""
    wanted = keys.words(name)
    bears = or_(*(sightings.c.words.startswith(wanted + end, autoescape=True) for end in ("\n", ".")))
    found = []
    for address in _addresses(connection, bears, most):
        known = of(connection, address)
        macs = [each for each in known if each.mac]
        takeovers = [new.first for old, new in pairwise(macs) if new.source == "dhcp" and new.mac != old.mac]
        for each in known:
            if f"{each.name.casefold()}.".startswith(f"{wanted}."):
                found.append((address, each.first, _end_of(each, known, takeovers)))
    return _joined(found)


def _end_of(spell: Sighting, known: list[Sighting], takeovers: list[int]) -> int:
    """When the address was leased to another machine or the same source gave another name, or else when it lapsed."""
    name = spell.name.casefold()
    renamings = (each.first for each in known if each.source == spell.source and each.name.casefold() not in ("", name))
    return min([spell.last + LAPSE_MS, *(time - 1 for time in (*renamings, *takeovers) if time > spell.last)])


def _joined(spans: list[tuple[str, int, int]]) -> list[tuple[str, int, int]]:
    joined: list[tuple[str, int, int]] = []
    for address, since, until in sorted(spans):
        if joined and joined[-1][0] == address and since <= joined[-1][2] + 1:
            joined[-1] = address, joined[-1][1], max(until, joined[-1][2])
        else:
            joined.append((address, since, until))
    return joined
