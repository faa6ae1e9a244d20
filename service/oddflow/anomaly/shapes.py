"""How the scorers see a channel and a host: columns in which 0 is unremarkable and 1 is about one telling sign."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from oddflow.anomaly.ranking import row_type
from oddflow.anomaly.rounds import events_of
from oddflow.anomaly.subjects import hosts_of
from oddflow.common.ports import DNS_PORT, PORT_ROLES
from oddflow.common.tables import Table
from oddflow.site import channel as traits
from oddflow.site import doubts, rarity

LEAST_EVENTS = 4  # fewer give a channel no rhythm, and most of a browser's have fewer
SURE_EVENTS, SURENESS_OF_ONE = 20, 0.6  # from that many a channel's shape counts in full, and a single flow's this much
NEW_AFTER_SECONDS = 600  # a server is new if the site was watched that long without it
LEAST_SITE_HOSTS = 3  # among fewer, a server that one host calls is nothing rare
SWARM = 25  # unnamed peers on odd ports, from which a host is sharing files or in a call
ALIKE_SHARE = 0.7  # of its flows, for a channel of check-ins; the rest may carry tasks
SAME_SIZE = 0.1  # spread of the log sizes received, which must serve where a log has only the server's side
UNTIMED_A_SLOT = 2  # connections that count in each five minutes without a timer; more only show that it is busy
LEAST_LISTED = 3  # dead addresses that a host keeps trying, from which it walks a list and has not just lost a server
BURST = 10  # connections beyond one a second, from which they are one piece of work and show no persistence
SOON_SECONDS = 1800  # after a program's download
UPLOAD_BYTES, UPLOAD_RATIO = 50_000, 10  # more than a form holds, and far more than came back
USUAL_SIGNS = 4  # a row with that many equal signs keeps its length; see `_with_signs_added_up`
WORTH_OF_LASTING = 3600  # seconds by which a channel outlives others in the reference, for each e times the slots


class Column(NamedTuple):
    """An amount's level is `weight` for each e times its `unit`. A trait has no unit, and its level is its weight."""

    words: str  # an amount's label, or a clause about a channel with the trait
    weight: float
    unit: float | None = None
    most: float = np.inf


CHANNEL_COLUMNS = {
    "active_minutes": Column("minutes of activity", 0.3, 5, 240),
    "connections": Column("answered connections", 0.3, 4, 3000),
    "alike": Column("calls of the same size", 0.25, 4, 1000),
    "open_minutes": Column("minutes in one connection of no known protocol", 0.3, 1, 30),
    "sent_each": Column("bytes sent at a time", 0.2, 1e4, 1e7),
    "received_each": Column("bytes received at a time", 0.15, 1e5, 1e8),
    "path_servers": Column("servers asked for the same path", 0.7, 1, 8),
    "dead_ends": Column("dead addresses tried beside it", 0.7, 1, 8),
    "addresses": Column("addresses of no large provider behind its name", 0.5, 2, 16),
    "timer": Column("it runs on a timer", 0.8),
    "jitter": Column("its pauses vary within fixed bounds", 0.7),
    "same_size": Column("it always sends about the same amount", 0.5),
    "unanswered": Column("most attempts go unanswered", 0.7),
    "no_lookup": Column("no name led to the server", 1),
    "bare_address": Column("it asks for no server by name", 1),
    "borrowed_name": Column("no look-up of its name gave the address", 1),
    "random_name": Column("the name looks random", 0.5),
    "self_signed": Column("the certificate is self-signed", 1.5),
    "rented_name": Column("the name is from a dynamic-DNS or free hosting service", 1),
    "unknown_protocol": Column("the protocol is no known one", 1),
    "odd_port": Column("the port is no known service's", 1),
    "posts": Column("it posts data in the clear", 1),
    "script": Column("it posts to a script", 0.7),
    "upload": Column("it posts far more than it gets", 0.7),
    "no_browser": Column("its HTTP headers are no browser's", 1),
    "no_alpn": Column("its TLS is no browser's", 0.7),
    "program": Column("it downloaded a program", 1),
    "after_program": Column("it began soon after a program was downloaded", 0.8),
    "rare_service": Column("no other host uses the port", 0.7),
    "rare_client": Column("no other host runs the client software", 0.7),
}
# A host's five minutes: how many of its channels to new and rare servers have each of these traits.
HOST_COLUMNS = {
    "unanswered": Column("new servers that do not answer", 0.4, 2, 100),
    "no_lookup": Column("new servers that no name led to", 0.2, 2, 100),
    "bare_address": Column("new servers that it asks for by no name", 0.5, 2, 100),
    "self_signed": Column("new servers with self-signed certificates", 1.2, 1, 100),
    "rented_name": Column("new servers under dynamic-DNS or free hosting names", 1, 1, 100),
    "unknown_protocol": Column("new servers in no known protocol", 0.3, 2, 100),
    "posts": Column("new servers that it posts to in the clear", 0.8, 1, 100),
    "no_browser": Column("new servers that it asks with no browser's headers", 0.8, 1, 100),
    "program": Column("new servers that it downloads programs from", 1, 1, 100),
}
COUNTS_OF_CALLS = [list(CHANNEL_COLUMNS).index(name) for name in ("connections", "alike")]
CHANNEL_ROW, HOST_ROW = row_type(list(CHANNEL_COLUMNS)), row_type(list(HOST_COLUMNS))


class Shapes:
    """One round's channels, with the latest flow of each."""

    def __init__(self, channels: Table, flows: Table) -> None:
        self._channels, self._flows = channels, flows
        self._traits, self._events = np.ascontiguousarray(channels["traits"]), events_of(channels)
        self._is_outside = ~self._has(traits.INSIDE)  # within a site, bare addresses and own protocols are the rule
        self.is_rare = rarity.is_rare(channels, LEAST_SITE_HOSTS)
        # A slow timer may have been running all along.
        self.is_new = rarity.is_new(channels, np.maximum(NEW_AFTER_SECONDS, 2 * channels["period"]))
        self._in_a_swarm = channels["client_strangers"] >= SWARM
        self._is_unnamed = self._is_outside & ~self._has(traits.LOOKED_UP | traits.ASKED_BY_NAME | traits.LOGGED)
        self._is_unanswered = 2 * channels["unanswered"] > channels["contacts"]
        self._listed = self._dead_addresses()
        self._amounts = self._rhythm() | self._server() | self._content() | self._history()
        self._is_known = self._has(traits.KNOWN_PROTOCOL) & (flows["dst_port"] != DNS_PORT)  # DNS carries anything
        self._is_known &= ~self._amounts["borrowed_name"]  # applications are known by their names

    def channel_rows(self, chosen: Table) -> tuple[Table, Table]:
        """The rows of those chosen channels that have a shape yet, and their places."""
        shows_at_once = self._has(traits.NOTABLE) & self._is_outside & ~self._in_a_swarm
        places = np.flatnonzero(chosen & (shows_at_once | (self._events >= LEAST_EVENTS)))
        channels, flows, rows = (
            self._channels.take(places),
            self._flows.take(places),
            np.zeros(len(places), CHANNEL_ROW),
        )
        rows["key"], rows["host"] = channels["key"], hosts_of(flows)
        port = flows["dst_port"]
        rows["service"] = flows["protocol"].astype(np.int64) << 16 | port * (PORT_ROLES[port] != 0)
        rows["worth"] = channels["site_seconds"] + WORTH_OF_LASTING * np.log1p(channels["slots"])
        amounts = np.array([self._amounts[name] for name in CHANNEL_COLUMNS], np.float32).T[places]
        counted = _with_busyness_left_out(amounts, self._amounts["timer"][places], channels["slots"])
        levels = _with_signs_added_up(_levels(CHANNEL_COLUMNS, counted)) * self._concern()[places, None]
        return _filled(rows, amounts, levels), places

    def host_rows(self, chosen: Table, tick: int) -> tuple[Table, Table]:
        """A row for each host with chosen channels, and the place of one of them."""
        places = np.flatnonzero(chosen)
        hosts, first, owners = np.unique(hosts_of(self._flows)[places], return_index=True, return_inverse=True)
        rows, amounts = np.zeros(len(hosts), HOST_ROW), np.zeros((len(hosts), len(HOST_COLUMNS)), np.float32)
        rows["key"], rows["host"] = self._channels["client"][places[first]] + np.uint64(tick), hosts
        rows["worth"] = self._channels["site_seconds"][places[first]]
        np.add.at(amounts, owners, self.host_traits()[places])
        return _filled(rows, amounts, _levels(HOST_COLUMNS, amounts)), places[first]

    def host_traits(self) -> Table:
        """For each channel, the host's columns that it counts in."""
        counts = self.is_new & self.is_rare & ~self._is_known & ~self._in_a_swarm & self._is_outside
        shown: Table = (np.array([self._amounts[name] for name in HOST_COLUMNS]).T > 0) & counts[:, None]
        return shown

    def _has(self, bits: int) -> Table:
        shown: Table = self._traits & bits != 0
        return shown

    def _dead_addresses(self) -> Table:
        """For a channel that keeps trying a new address in vain, how many such its host has in this round.

        The site counts a dead end only when it is first tried, and so forgets a list that is walked for long.
        """
        is_dead = self._is_unanswered & self._is_unnamed & (self._events >= LEAST_EVENTS)
        places = np.flatnonzero(is_dead & self.is_new & self.is_rare & ~self._in_a_swarm)
        listed = np.zeros(len(is_dead))
        if len(places):
            _, owners = np.unique(self._channels["client"][places], return_inverse=True)
            listed[places] = np.bincount(owners)[owners]
        return listed

    def _rhythm(self) -> dict[str, Table]:
        each = self._channels
        events, ended = np.maximum(self._events, 1), np.maximum(each["ended"], 1)
        is_steady = each["contacts"] <= BURST + (each["last"] - each["first"]) / 1000
        timer = np.clip((each["surprise"] - 2) / 6, 0, 1)  # chance reaches 2 often, and 8 never
        timer *= ~doubts.is_merely_busy(each)
        variance = each["down_log_squared"] / ended - (each["down_log"] / ended) ** 2
        is_alike = (each["ended"] >= LEAST_EVENTS) & (each["alike"] >= ALIKE_SHARE * each["ended"])
        is_alike &= (each["up_payload"] > 0) | ((variance < SAME_SIZE**2) & (each["down_payload"] > 0))
        return {
            "active_minutes": each["slots"] * 5,
            "connections": (each["contacts"] - each["unanswered"]) * is_steady,
            "alike": each["alike"] * (is_alike & is_steady),
            "sent_each": each["up_payload"] / events,
            "received_each": each["down_payload"] / events,
            "timer": timer,
            "jitter": timer * np.minimum(each["jitter"] / 0.15, 1),
            "same_size": is_alike,
            "unanswered": self._is_unanswered,
        }

    def _server(self) -> dict[str, Table]:
        each, has, outside = self._channels, self._has, self._is_outside
        is_bare = outside & has(traits.NO_SERVER_NAME | traits.BARE_HOST)
        is_hunting = self._is_unnamed & (self._events >= LEAST_EVENTS) & (each["client_dead_ends"] < SWARM)
        # Browsers may look names up over HTTPS.
        only_claims = has(traits.ASKED_BY_NAME) & ~has(traits.LOOKED_UP | traits.PROVIDER | traits.GREASE)
        return {
            "dead_ends": np.maximum(each["client_dead_ends"] * is_hunting, self._listed),
            "addresses": each["server_addresses"] * ~has(traits.PROVIDER),
            "no_lookup": self._is_unnamed & ~is_bare,  # or one fact would count twice
            "bare_address": is_bare,
            "borrowed_name": outside & only_claims & (each["client_lookups"] > 0),
            "random_name": has(traits.RANDOM_NAME),
            "self_signed": outside & has(traits.SELF_SIGNED),
            "rented_name": has(traits.RENTED_NAME),
            "odd_port": outside & (PORT_ROLES[self._flows["dst_port"]] == 0),
        }

    def _content(self) -> dict[str, Table]:
        each, has, outside = self._channels, self._has, self._is_outside
        is_unknown = outside & has(traits.UNKNOWN_PROTOCOL) & ~has(traits.TLS | traits.HTTP) & has(traits.BEGUN)
        is_unknown &= each["down_payload"] > 0
        posts = outside & has(traits.POSTS)
        return {
            "unknown_protocol": is_unknown,
            "open_minutes": each["longest_seconds"] / 60 * is_unknown,
            "path_servers": each["path_servers"],
            "posts": posts,
            "script": outside & has(traits.SCRIPT),
            "upload": posts & (each["up_payload"] >= UPLOAD_BYTES + UPLOAD_RATIO * each["down_payload"]),
            "no_browser": outside & has(traits.FALSE_BROWSER | traits.NO_AGENT),
            "no_alpn": outside & has(traits.NO_ALPN),
            "program": outside & has(traits.PROGRAM),
        }

    def _history(self) -> dict[str, Table]:
        each = self._channels
        is_soon = (each["since_program"] >= 0) & (each["since_program"] < SOON_SECONDS)
        return {
            "after_program": self._is_outside & is_soon & ~self._has(traits.PROGRAM | traits.GREASE),
            "rare_service": (each["service_hosts"] <= 1) & self.is_rare,
            "rare_client": (each["fingerprint"] != 0) & (each["fingerprint_hosts"] <= 1) & self.is_rare,
        }

    def _concern(self) -> Table:
        """Scales a channel's row. What the site has reason to trust must be that much odder to lie as far out."""
        each = self._channels
        # The history of a borrowed name is its owner's, so the channel's own age counts.
        borrows = self._amounts["borrowed_name"] & doubts.outlasts_a_cached_answer(each)
        is_new = self.is_new | (borrows & rarity.is_new(each, NEW_AFTER_SECONDS, (each["last"] - each["first"]) / 1000))
        walks_a_list = (self._listed >= LEAST_LISTED) & (self._amounts["timer"] > 0)
        excuses = (
            (~self.is_rare & ~borrows, np.where(each["server_hosts"] <= 2, 0.8, 0.5)),
            (~is_new, 0.5),
            (self._is_known, 0.5),
            (self._in_a_swarm, 0.5),
            (self._has(traits.PROVIDER), 0.85),
            (~self._is_outside, 0.6),
            (self._is_unanswered & ~walks_a_list, 0.6),
        )
        sureness = np.interp(np.log(np.maximum(self._events, 1)), [0, np.log(SURE_EVENTS)], [SURENESS_OF_ONE, 1])
        concern: Table = sureness * np.prod([np.where(holds, factor, 1) for holds, factor in excuses], axis=0)
        return concern


def _levels(columns: Mapping[str, Column], amounts: Table) -> Table:
    _, weights, units, most = zip(*columns.values(), strict=True)
    unit = np.array([each or 1 for each in units])
    levels = np.where([each is None for each in units], amounts, np.log(np.clip(amounts, unit, most) / unit))
    weighted: Table = levels * weights
    return weighted


def _with_busyness_left_out(amounts: Table, timer: Table, slots: Table) -> Table:
    """Calls all count on a timer, and otherwise only as far as they show that the channel kept coming back."""
    counted, timed = amounts.copy(), np.minimum(2 * timer, 1)[:, None]
    calls = np.maximum(amounts[:, COUNTS_OF_CALLS], 0)
    counted[:, COUNTS_OF_CALLS] = calls**timed * np.minimum(calls, UNTIMED_A_SLOT * slots[:, None]) ** (1 - timed)
    return counted


def _with_signs_added_up(levels: Table) -> Table:
    """Evidence adds up, but a distance grows only as the root of the number of signs.

    So rows with many signs are stretched, and those with few shrunk. Only halfway, since signs come in families.
    """
    signs = np.square(levels.sum(axis=1)) / np.maximum(np.square(levels).sum(axis=1), 1e-9)
    stretched: Table = levels * (signs[:, None] / USUAL_SIGNS) ** 0.25
    return stretched


def _filled(rows: Table, amounts: Table, levels: Table) -> Table:
    for field, values in (("amounts", amounts), ("levels", levels)):
        rows[field] = np.ascontiguousarray(values, np.float32).view(rows.dtype[field])[:, 0]
    return rows
