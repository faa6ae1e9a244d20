"""What speaks for and against a channel being an implant's. No sign is enough alone; their points add up.

A point is about a threefold change in the odds. Each weight says how much rarer the sign is in harmless traffic.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oddflow.common.flows import LOCAL_SERVER, SUMMARISED, TCP
from oddflow.common.ports import DNS_PORT, HOUSEKEEPING, LOGIN, OTHER_SERVICE_PORTS, PORT_ROLES, WEB
from oddflow.common.tables import Record, Table
from oddflow.kinds.detecting import duration, every
from oddflow.signals.domains import BLOCKCHAIN_ROOTS
from oddflow.site import channel as traits
from oddflow.site import doubts, rarity
from oddflow.site.channel import MESSAGES

REGULAR = 3.5  # surprise; of the channels with a few contacts, chance makes one in 3,000 as regular
SURELY_REGULAR = 5.5  # enough to stand out among all the channels of a large site
SETTLED_BEATS = 6  # a host has so many new servers that fewer calls to one of them are often regular by chance
LEARNED_SECONDS = 2 * 3600  # watched before a server appeared, for it to count as new
SOON_SECONDS = 1800  # after a download; loaders wait some minutes to outlast sandboxes
LONG_SECONDS = 60  # for a connection; a request and its answer take less
LEAST_SITE_HOSTS = 5  # among fewer, a server that only one host uses is nothing rare
SWARM = 25  # unnamed peers on odd ports, from which a client is taken for file sharing or a call
SWARM_ANSWERS = 8  # servers that have answered such a client; anyone can call addresses that do not
KEEP_ALIVE_BYTES = 100  # a message; too few for a request and its headers
HELLO_BYTES = 1000  # that a client sends to open a TLS connection
ALIKE_SHARE = 0.7  # of its flows; check-ins with nothing to say are all alike, and tasks are few
# Beside the web's, login and housekeeping ports. IRC's is left out, since bots are most of its use.
USUAL_PORTS = np.array([25, 43, 119, 554, 563, 636, 873, 989, 990, 992, *set(OTHER_SERVICE_PORTS) - {6667}])
# Top-level domains of blockchains and of OpenNIC. No registrar can take such a name down.
OTHER_ROOTS = [*BLOCKCHAIN_ROOTS, *b"bbs chan cyb dyn geek gopher indy libre neo null o oss oz parody pirate".split()]
RELAY_PORTS = (5938, 6568)  # remote support's, which are usual only at a server with a name


class Sign(NamedTuple):
    name: str
    points: Table  # for each channel; 0 where it does not show
    words: str | Callable[[Record], str]  # a clause about a channel that shows it


class Channels:
    """Readings of channels, with the facts that several signs share."""

    def __init__(self, readings: Table, rows: Table) -> None:
        self.of = readings
        self._traits = np.ascontiguousarray(readings["traits"])
        self.port, self.is_tcp = rows["dst_port"], rows["protocol"] == TCP
        self.is_from_log = rows["state"] & SUMMARISED != 0
        self.roles = PORT_ROLES[self.port]
        self.is_outside = ~self.has(traits.INSIDE) & (rows["state"] & LOCAL_SERVER == 0)
        self.has_packets = ~self.has(traits.LOGGED)
        self.is_answered = readings["down_payload"] > 0
        # Of a server that says nothing, a log with the client's look-ups shows as much as packets do.
        self.is_seen_whole = self.has_packets | (
            self.is_from_log & ~self.is_answered & (readings["client_lookups"] > 0)
        )
        self.is_unnamed = ~self.has(traits.LOOKED_UP | traits.ASKED_BY_NAME) & self.is_seen_whole
        self.is_odd_port = (self.roles & (WEB | LOGIN | HOUSEKEEPING) == 0) & ~np.isin(self.port, USUAL_PORTS)
        self.is_odd_port &= ~(np.isin(self.port, RELAY_PORTS) & self.has(traits.LOOKED_UP))
        self.is_regular = (readings["surprise"] >= REGULAR) & ~doubts.is_merely_busy(readings)
        # A check-in is a new flow with the same few bytes, and the channel holds little else.
        self.checks_in = (readings["rhythm"] != MESSAGES) & (readings["surprise"] >= SURELY_REGULAR) & self.is_answered
        self.checks_in &= (readings["alike"] >= ALIKE_SHARE * readings["ended"]) & (self.roles & LOGIN == 0)
        self.checks_in &= (3 * readings["beats"] >= readings["contacts"]) & self.is_regular
        # A few words with some peer, once. An implant stays, comes back, or carries something off.
        self.is_in_passing = (readings["contacts"] < 2) & (readings["beats"] == 0) & (readings["up_payload"] < 10_000)
        self.is_in_passing &= (readings["longest_seconds"] < LONG_SECONDS) | (readings["ended"] > 0)
        self._doubt_names()
        is_rare = rarity.is_rare(readings, LEAST_SITE_HOSTS) & self.is_outside
        is_new = rarity.is_new(readings, LEARNED_SECONDS)
        is_new &= self.has_packets  # a log has no names, and the addresses behind one keep changing
        self.is_rare_and_new = is_rare & is_new
        # As agents and devices hold one to their maker, often with a TLS of their own.
        self.is_standing_line = self.has(traits.LOOKED_UP) & ~self.has(traits.RENTED_NAME | traits.RANDOM_NAME)
        self.is_standing_line &= self.has(traits.TLS) & ~self.is_odd_port & ~self.is_rare_and_new
        self.is_standing_line &= readings["contacts"] <= 3 + (readings["last"] - readings["first"]) / 3_600_000

    def _doubt_names(self) -> None:
        """Any client can ask for any name, and anyone can rent an address from a large provider."""
        each, has = self.of, self.has
        is_claimed = has(traits.ASKED_BY_NAME) & ~has(traits.LOOKED_UP)
        was_not_looked_up = is_claimed & (each["client_lookups"] > 0)
        self.borrows_name = was_not_looked_up & doubts.outlasts_a_cached_answer(each)
        self.borrows_name &= self.is_outside & ~has(traits.GREASE)  # browsers may look names up over HTTPS
        # A well-known name's owner has a certificate for it, and serves it on the usual ports.
        is_belied = is_claimed & has(traits.SELF_SIGNED) & (self.roles & WEB != 0)
        is_belied |= was_not_looked_up & (self.is_odd_port | has(traits.FALSE_BROWSER))
        self.has_false_name = self.borrows_name | (is_belied & self.is_outside)
        self.only_claims_name = self.has_false_name | (was_not_looked_up & ~has(traits.PROVIDER))

    def has(self, bits: int) -> Table:
        shown: Table = self._traits & bits != 0
        return shown


def signs_of(channels: Channels) -> list[Sign]:
    return [sign for group in (_timing, _server, _protocol, _client, _history, _excuses) for sign in group(channels)]


def _rhythm_words(channel: Record) -> str:
    deed = "sends over one connection" if channel["rhythm"] == MESSAGES else "calls"
    return f"it {deed} {every(channel['period'])}"


def _timing(channels: Channels) -> list[Sign]:
    each, has = channels.of, channels.has
    lasts = ((each["slots"] >= 4) & (np.maximum(each["contacts"], each["beats"]) >= 15)) | (each["contacts"] >= 200)
    checks_in = channels.checks_in
    said = np.minimum(each["up_payload"] - HELLO_BYTES * each["contacts"], each["down_payload"])
    is_kept_alive = channels.is_standing_line & (each["rhythm"] == MESSAGES) & (said < KEEP_ALIVE_BYTES * each["beats"])
    # Software that polls keeps exact time, and mostly keeps its connection.
    is_jittered = checks_in & (each["jitter"] >= 0.1) & (each["beats"] >= 25)
    is_jittered &= channels.is_outside | has(traits.TLS | traits.HTTP)
    # A log tells no provider and no browser, but it does tell a client that names no server.
    is_obscure = channels.has_packets | (channels.is_from_log & has(traits.NO_SERVER_NAME | traits.BARE_HOST))
    is_obscure &= checks_in & channels.is_outside & ~has(traits.PROVIDER | traits.GREASE)
    all_day = checks_in & channels.is_outside & (each["slots"] >= 48) & (each["server_hosts"] <= 2)
    all_day &= each["contacts"] >= np.where(is_jittered, 150, 500)
    all_day &= ~channels.has_packets | (
        channels.port == DNS_PORT
    )  # where content can be seen, it is the better witness
    return [
        Sign("rhythm", 2 * (channels.is_regular & ~is_kept_alive), _rhythm_words),
        Sign("persistence", 1 * (lasts & ~is_kept_alive), "it persists"),
        Sign("jitter", 1 * is_jittered, "its pauses are varied as if on purpose"),
        Sign("check_ins", 0.5 * is_obscure, "each call is alike"),
        Sign("all_day", 2 * all_day, "it has sent the same few bytes for hours on end"),
    ]


def _server(channels: Channels) -> list[Sign]:
    """Inside a site, bare addresses and home-made certificates are the rule."""
    has, outside = channels.has, channels.is_outside
    is_rented = has(traits.RENTED_NAME) & (~has(traits.PROVIDER) | channels.is_odd_port)
    named = np.flatnonzero(has(traits.LOOKED_UP) & outside)
    is_off_root = np.zeros(len(outside), bool)
    if len(named):
        is_off_root[named] = np.isin(np.strings.rpartition(channels.of["name"][named], b".")[2], OTHER_ROOTS)
    nameless_points = np.where(outside & ~channels.is_standing_line, 1.5, 0.5)
    is_in_flux = (channels.of["server_addresses"] >= 5) & ~has(traits.PROVIDER)
    no_lookup = channels.is_unnamed & outside & has(traits.BEGUN) & ~has(traits.BARE_HOST | traits.NO_SERVER_NAME)
    return [
        Sign("self_signed", has(traits.SELF_SIGNED) * np.where(outside, 3, 1), "the certificate is self-signed"),
        Sign("no_server_name", has(traits.NO_SERVER_NAME) * nameless_points, "its TLS names no server"),
        Sign("bare_host", has(traits.BARE_HOST) * np.where(outside, 2, 1), "it asks for a bare address"),
        Sign("no_lookup", 1 * no_lookup, "no name led to the server"),
        Sign("borrowed_name", 1 * channels.borrows_name, "no look-up of that name gave the address"),
        Sign(
            "flux",
            1 * is_in_flux,
            lambda one: f"the name stands for {one['server_addresses']:.0f} addresses of no provider",
        ),
        Sign("rented_name", 2.5 * is_rented, "the name is from a dynamic-DNS or free hosting service"),
        Sign("other_root", 2.5 * is_off_root, "the name is from outside the public DNS"),
        Sign("random_name", 1 * has(traits.RANDOM_NAME), "the name looks random"),
    ]


def _protocol(channels: Channels) -> list[Sign]:
    has, each = channels.has, channels.of
    is_web = has(traits.TLS | traits.HTTP)
    is_logged_talk = has(traits.LOGGED) & channels.is_tcp & channels.is_answered
    plain_on_tls_port = has(traits.HTTP) & ~has(traits.TLS) & (channels.port % 1000 == 443) & ~has(traits.LOGGED)
    is_misplaced = ((is_web | is_logged_talk) & channels.is_odd_port) | plain_on_tls_port
    # Only a connection's start tells its protocol.
    is_unknown = has(traits.UNKNOWN_PROTOCOL) & ~is_web & has(traits.BEGUN) & channels.is_answered
    is_unknown &= ~has(traits.LOOKED_UP) | (channels.roles & LOGIN == 0)  # mail and databases have many dialects
    unknown_points = np.where(channels.is_outside, np.where(channels.is_odd_port, 3, 1.5), 1)
    is_loner = channels.is_outside & (each["client_strangers"] < SWARM / 3)
    is_long_talk = is_unknown & channels.is_tcp & is_loner & channels.is_odd_port & ~channels.is_in_passing
    is_long_talk &= each["longest_seconds"] >= LONG_SECONDS
    # Where the client hears from nobody, the sensor may simply not see the replies.
    is_dead = (each["unanswered"] >= 3) & ~channels.is_answered & channels.is_seen_whole & (each["client_servers"] > 0)
    is_dead_port = is_dead & is_loner & channels.is_odd_port
    is_hunting = is_dead & channels.is_unnamed & channels.is_outside
    is_hunting &= (each["client_dead_ends"] >= 3) & (each["client_dead_ends"] < SWARM)
    return [
        Sign("odd_port", is_misplaced * np.where(channels.is_outside, 1.5, 0.5), "the port is an odd one"),
        Sign("long_talk", 1 * is_long_talk, "the connection stays open"),
        Sign("dead_port", 1 * is_dead_port, "the odd port never answers"),
        Sign("unknown_protocol", is_unknown * unknown_points, "the protocol is no known one"),
        Sign(
            "dead_ends", 1.5 * is_hunting, lambda one: f"it tries {one['client_dead_ends']:.0f} dead addresses in turn"
        ),
    ]


def _client(channels: Channels) -> list[Sign]:
    has, each = channels.has, channels.of
    is_no_browser = has(traits.FALSE_BROWSER | traits.NO_AGENT)
    is_no_browser |= channels.is_from_log & has(traits.ANCIENT_AGENT)  # a log lacks the headers that would tell
    posts = has(traits.POSTS) & (~has(traits.REFERRED) | is_no_browser)
    posts_out = posts & channels.is_outside
    uploads = posts_out & is_no_browser & (each["up_payload"] >= 50_000 + 10 * each["down_payload"])
    rotates = posts_out & (each["path_servers"] >= np.where(is_no_browser, 4, 8))
    return [
        Sign("false_browser", 2 * has(traits.FALSE_BROWSER), "it poses as a browser but lacks a browser's headers"),
        Sign("ancient_agent", 0.5 * has(traits.ANCIENT_AGENT), "its user agent is decades old"),
        Sign("no_agent", 1 * has(traits.NO_AGENT), "it gives no user agent"),
        Sign("posts", posts * (1 + 0.5 * is_no_browser + posts_out * has(traits.BARE_HOST)), "it posts unprompted"),
        Sign("script", 1 * (posts_out & has(traits.SCRIPT)), "the target is a lone script"),
        Sign("upload", 1.5 * uploads, lambda one: f"it sent {one['up_payload'] / 1000:,.0f} kB in the clear"),
        Sign("rotation", 3 * rotates, lambda one: f"it posts to the same path at {one['path_servers']:.0f} servers"),
        Sign("no_alpn", 0.5 * has(traits.NO_ALPN), "its TLS is no browser's"),
    ]


def _history(channels: Channels) -> list[Sign]:
    each, has = channels.of, channels.has
    is_new_client = (each["fingerprint"] != 0) & (each["fingerprint_hosts"] <= 1) & (each["fingerprint_servers"] <= 2)
    is_new_client &= each["client_seconds"] - each["fingerprint_seconds"] >= LEARNED_SECONDS
    is_new_habit = channels.is_rare_and_new & channels.is_regular  # people visit new servers all day
    is_new_habit &= each["beats"] >= SETTLED_BEATS
    follows_program = (each["since_program"] >= 0) & (each["since_program"] < SOON_SECONDS)
    follows_program &= has(traits.TLS | traits.HTTP) | ~channels.is_in_passing
    is_stealthy = has(traits.BARE_HOST | traits.FALSE_BROWSER | traits.NO_AGENT) & channels.is_outside
    return [
        Sign("new_server", 1 * is_new_habit, _rarity_words),
        Sign("new_client", 0.5 * (is_new_habit & is_new_client), "the client software is new here too"),
        Sign("program", has(traits.PROGRAM) * (2 + is_stealthy), "it fetched a program"),
        Sign(
            "after_program",
            1.5 * (follows_program & ~has(traits.PROGRAM | traits.GREASE)),
            lambda one: f"it began {duration(one['since_program'])} after a program was downloaded",
        ),
    ]


def _rarity_words(channel: Record) -> str:
    return f"the server is new here and no other of {channel['site_hosts']:,.0f} hosts calls it"


def _excuses(channels: Channels) -> list[Sign]:
    has, each = channels.has, channels.of
    is_dns = channels.port == DNS_PORT  # naming DNS says nothing of who asks
    # Implants borrow well-known names, but the name's owner does not have their address.
    is_known = has(traits.KNOWN_PROTOCOL) & ~is_dns & ~channels.only_claims_name & (each["application"] != b"IRC")
    is_hosted = has(traits.PROVIDER) & ~has(traits.SELF_SIGNED) & ~channels.is_rare_and_new
    is_browser = has(traits.GREASE) & has(traits.SELF_SIGNED | traits.NO_SERVER_NAME)
    on_a_timer_by_design = (channels.roles & HOUSEKEEPING != 0) & ~(is_dns & channels.is_outside)
    in_a_swarm = (each["client_strangers"] >= SWARM) & ~has(traits.LOOKED_UP | traits.ASKED_BY_NAME)
    in_a_swarm &= each["client_servers"] >= SWARM_ANSWERS
    # Peers are on odd ports, and are not sent the same request on a timer.
    is_no_peer = (channels.roles & WEB != 0) | has(traits.TLS | traits.HTTP)
    in_a_swarm &= ~(is_no_peer & channels.checks_in)
    is_common = (each["server_hosts"] >= 3) & ~channels.has_false_name
    is_common &= each["server_seconds"] >= np.minimum(each["site_seconds"] / 2, rarity.NEW_FOR_SECONDS)
    # Odd but harmless apps are mostly excused by their name, which a log cannot tell. An implant keeps calling.
    may_be_known = channels.is_from_log & has(traits.TLS | traits.HTTP) & (each["contacts"] < 3)
    # With neither a name nor an agent, a program's download would have nothing to be known by.
    may_be_known &= ~(has(traits.PROGRAM) & has(traits.BARE_HOST) & has(traits.NO_AGENT))
    return [
        Sign("unvouched", -1.5 * may_be_known, "a log shows only a call or two"),
        Sign("known_application", -5 * is_known, "it is a known application"),
        Sign("provider", -1 * is_hosted, "a large provider hosts the server"),
        Sign("browser", -1.5 * is_browser, "the client is a browser"),
        Sign("housekeeping", -3 * on_a_timer_by_design, "the service runs on a timer by design"),
        Sign("swarm", -5 * (in_a_swarm & ~has(traits.BARE_HOST)), "the host has many such peers"),
        Sign("common", -3 * is_common, "several hosts have long called the server"),
    ]
