"""Answers questions about hosts. The history's modules are slow to import, and so are imported where they are used."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timedelta
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from sqlalchemy import Connection

from oddflow.common.alerts import EPOCH, SEVERITIES, Alert, milliseconds, rfc3339
from oddflow.common.durations import DAY_MS
from oddflow.common.identity import Identity
from oddflow.common.suppression import parse_network
from oddflow.console.history.filters import Filter
from oddflow.console.hosts import risk, story
from oddflow.console.hosts.places import Places
from oddflow.console.hosts.shapes import Host, Involvement, Parties, Peer, Place, Ranked, Totals, Who, Worst
from oddflow.console.store import involvement, keys, records, search, sightings, traffic
from oddflow.console.store.involvement import Part, Role
from oddflow.console.store.sightings import FOREVER
from oddflow.kinds import kind_named

if TYPE_CHECKING:
    from oddflow.console.hosts.activity import Activity

MOST_INCIDENTS = 100  # of a host, the newest
MOST_UNLISTED = 30  # alerts with many targets, the newest, whose flows are searched for a host
FOR_A_NAME = 50  # sightings, the latest, that are read for a host in a list
NOT_KEPT = "Either it had no traffic, or that was not kept."
ROUGH = "No flows are stored for this, so its totals are the least that it can have had, and its peers are not known."


class Inquiry:
    def __init__(
        self,
        connection: Connection,
        history: Path | None,
        places: Places,
        local_networks: Sequence[IPv4Network | IPv6Network],
    ) -> None:
        self.history, self._connection, self._places, self._local_networks = history, connection, places, local_networks
        self._stored_from, self._now = traffic.extent(connection) or (0, 0)

    def who(self, address: str, time: int | None = None, most: int = sightings.MOST_READ) -> Who:
        """As of a time, or as it was last heard of."""
        return self._who(address, sightings.identity(self._connection, address, time, most))

    def _who(self, address: str, identity: Identity) -> Who:
        is_local = identity.mac or self._is_local(address)  # a MAC shows only on the site's own links
        place = Place(address=address, local=True) if is_local else self._places.outside(address)
        return Who(**dict(place), **asdict(identity))

    def parties(self, alert: Alert) -> Parties:
        """As they were by its end, unless the address had passed to another machine by then."""

        def party(address: str, name: str | None) -> Who:
            early, late = (
                self.who(address, milliseconds(time)) for time in (alert.raised_at or alert.first_seen, alert.last_seen)
            )
            late = early if early.mac not in (None, late.mac) or alert.last_seen < alert.raised_at else late
            users = list(dict.fromkeys([*late.users, *early.users]))
            return late.model_copy(update={"name": name or late.name, "users": users})

        return Parties(
            src=party(alert.src, alert.src_name) if alert.src else None,
            dst=party(alert.dst, alert.dst_name) if alert.dst else None,
        )

    def host(self, address: str, since: datetime | None, until: datetime | None, most_peers: int) -> Host:
        first, last = keys.moment(since) if since else 0, keys.moment(until) if until else None
        known = sightings.of(self._connection, address, FOREVER if last is None else last)
        incidents = self._incidents(address, search.Filter(since=since, until=until, suppressed="show"))
        done = self._activity(Filter(address=address, since=since, until=until), most_peers, incidents)
        totals, note = self._totals(address, first, last, done)
        peers = (
            [
                Peer(**each | self._peer(each["address"], each["name"], milliseconds(each["last_seen"])))
                for each in done.peers
            ]
            if done
            else []
        )
        services, names = done.services if done else [], story.known(known, "name")
        names += [each for each in (done.names if done else ()) if each.value not in {name.value for name in names}]
        who = self.who(address, last)
        in_alerts = (
            getattr(each, f"{end}_name")
            for each in incidents
            for end in ("src", "dst")
            if getattr(each, end) == address
        )
        if not any(each.name for each in known):  # it is known only by what others call it
            who.name = next(filter(None, [*(each.value for each in names), *in_alerts]), None)
        return Host(
            **dict(who),
            risk=risk.risk(involvement.unsettled(self._connection, address), self._now, who.local),
            names=names,
            macs=story.known(known, "mac"),
            logins=story.known(known, "user"),
            totals=totals,
            note=note,
            peers=peers,
            peer_count=done.peer_count if done else 0,
            services=services,
            incidents=incidents,
            story=story.story(known, first, incidents, peers, services),
        )

    def _activity(self, wanted: Filter, most_peers: int, incidents: list[Involvement]) -> "Activity | None":
        if not self.history:
            return None
        from oddflow.console.hosts.activity import activity

        return activity(
            self.history, wanted, most_peers, [end for each in incidents for end in (each.src, each.dst) if end]
        )

    def _history_from(self) -> int | None:
        """None if it is off, or has no flows."""
        if not self.history:
            return None
        from oddflow.console.hosts.activity import extent

        return (extent(self.history) or (None,))[0]

    def _totals(
        self, address: str, since: int, until: int | None, done: "Activity | None"
    ) -> tuple[Totals | None, str | None]:
        """With a note on what they lack."""
        begins = self._history_from()
        edges = 0 if since <= self._stored_from else since, FOREVER if until is None or until >= self._now else until
        if done and not done.is_complete:
            return done.totals, f"Only its latest {done.totals.flows:,} flows are counted. Choose a shorter time."
        if done and begins is not None:
            is_covered = begins <= max(since, self._stored_from + traffic.LINK_STEPS[1])
            if is_covered and (
                done.totals.flows or edges != (0, FOREVER)
            ):  # with no flow ever, it may be one of a flood
                return done.totals, None
            if done.totals.flows:
                return done.totals, f"Flows are kept from {rfc3339(begins)} on, and its earlier traffic is not counted."
        least = traffic.at_least(self._connection, keys.address(address), *edges)
        return (Totals(**dict(zip(traffic.COUNTS, least, strict=True))), ROUGH) if least else (None, NOT_KEPT)

    def timeline(self, address: str, since: int, until: int, most_bars: int) -> traffic.Timeline:
        """To the second where flows are stored."""
        begins = self._history_from()
        rough = traffic.timeline(self._connection, keys.address(address), since, until, most_bars)
        if not self.history or begins is None or any(bar.time + rough.width <= begins for bar in rough.bars):
            return rough
        from oddflow.console.hosts.activity import bars

        width = traffic.width_for(since, until, most_bars)
        found = bars(self.history, Filter(address=address, since=_time(since), until=_time(until)), width)
        return traffic.Timeline(width, found, kept=bool(found) or begins <= until)

    def _peer(self, address: str, looked_up: str | None, time: int) -> dict[str, Any]:
        who = self.who(address, time, FOR_A_NAME)
        return dict(who) | {"name": who.name or looked_up}

    def _incidents(self, address: str, when: search.Filter) -> list[Involvement]:
        found: dict[tuple[str, Role], records.Document] = {}
        for role in get_args(Role):
            listed = involvement.incidents(self._connection, address, role, when, MOST_INCIDENTS)
            found |= {(each["id"], role): each for each in listed}
        unlisted = {
            each["id"]: each
            for each in involvement.without_one_target(self._connection, when, MOST_UNLISTED)
            if (each["id"], "target") not in found
        }
        found |= {
            (id, "target"): unlisted[id] for id in self._aimed_at(address, records.to_alerts([*unlisted.values()]))
        }
        newest = sorted(found.items(), key=lambda item: item[1]["first_seen"], reverse=True)[:MOST_INCIDENTS]
        return [Involvement.of(document, role) for (_, role), document in newest]

    def _aimed_at(self, address: str, alerts: list[Alert]) -> list[str]:
        """Their ids, as far as the stored flows show it."""
        aimed = [each for each in alerts if each.src not in (None, address) and kind_named(each.kind).picks_targets]
        if not (self.history and aimed):
            return []
        from oddflow.console.hosts.activity import that_reached

        return that_reached(self.history, aimed, address)

    def ranked(self, text: str | None, most: int) -> list[Ranked]:
        """By risk, and then by the bytes of the last stored day."""
        parts: dict[str, list[Part]] = defaultdict(list)
        for part in involvement.unsettled(self._connection):
            parts[part.address].append(part)
        networks = {ip_network(each): parts.pop(each) for each in list(parts) if "/" in each}
        talkers = {each.address: Totals(**asdict(each)) for each in traffic.busiest(self._connection)}
        at_risk = sorted(parts, key=lambda each: -risk.risk(parts[each], self._now, self._is_local(each)))
        named = sightings.mentioning(self._connection, text, most)
        if text:
            named += self._matching(text, [*at_risk, *talkers], most)
            at_risk, chosen = [each for each in at_risk if each in named], named
        else:
            chosen = [*filterfalse(_is_no_host, talkers), *named]
        chosen = list(dict.fromkeys([*at_risk[: 2 * most], *chosen]))
        lately, hosts = self._lately(chosen), []
        for address in chosen:
            parsed = ip_address(address)
            shared = [part for network, among in networks.items() if parsed in network for part in among]
            totals, called = lately.get(address, (talkers.get(address), None))
            hosts.append(self._ranked(address, parts[address] + shared, totals, called))
        hosts.sort(key=lambda each: (-each.risk, -(each.sent or 0) - (each.received or 0)))
        # A sweep's targets need not exist.
        return [
            each
            for each in hosts
            if text or each.sent or each.name or each.mac or not _is_only_swept(parts[each.address])
        ][:most]

    def _is_local(self, address: str) -> bool:
        parsed = ip_address(address)
        return _is_no_host(address) or any(parsed in network for network in self._local_networks)

    def _matching(self, text: str, addresses: list[str], most: int) -> list[str]:
        with suppress(ValueError):
            network = parse_network(text)
            return (
                [str(network[0])]
                if network.num_addresses == 1
                else [each for each in addresses if ip_address(each) in network][:most]
            )
        return involvement.parties_named(self._connection, text, most)

    def _lately(self, addresses: list[str]) -> dict[str, tuple[Totals, str | None]]:
        if not (self.history and addresses):
            return {}
        from oddflow.console.hosts.activity import totals_of

        return totals_of(self.history, addresses, Filter(since=_time(max(self._now - DAY_MS, 0))))

    def _ranked(self, address: str, parts: list[Part], totals: Totals | None, called: str | None) -> Ranked:
        who, worst = (
            self.who(address, most=FOR_A_NAME),
            max(parts, key=lambda part: risk.weight(part, self._now), default=None),
        )
        who.name = who.name or called
        if worst and not who.name and not worst.is_one_of_many:
            alert = records.by_id(self._connection, worst.id) or {}
            who.name = alert.get("src_name" if worst.role == "source" else "dst_name")
        return Ranked(
            **dict(who),
            **dict(totals or {}),
            risk=risk.risk(parts, self._now, who.local),
            incidents=len({part.id for part in parts}),
            worst=worst and Worst(id=worst.id, kind=worst.kind, severity=SEVERITIES[worst.severity]),
        )


def _is_no_host(address: str) -> bool:
    parsed = ip_address(address)
    return parsed.is_multicast or parsed.is_unspecified or address == "255.255.255.255"


def _is_only_swept(parts: list[Part]) -> bool:
    return bool(parts) and all(part.is_one_of_many and part.role == "target" for part in parts)


def _time(moment: int) -> datetime:
    return EPOCH + timedelta(milliseconds=moment)
