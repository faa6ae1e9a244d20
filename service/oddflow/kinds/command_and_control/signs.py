"""What speaks for and against a channel being an implant's. No sign is enough alone; their points add up.

A point is about a threefold change in the odds. Each weight says how much rarer the sign is in harmless traffic.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oddflow.common.flows import TCP
from oddflow.common.ports import DNS_PORT, HOUSEKEEPING, LOGIN, OTHER_SERVICE_PORTS, PORT_ROLES, WEB
from oddflow.common.tables import Record, Table
from oddflow.kinds.detecting import duration
from oddflow.site import channel as traits
from oddflow.site.channel import MESSAGES

REGULAR = 3.5  # surprise; of the channels with a few contacts, chance makes one in 3,000 as regular
SURELY_REGULAR = 5.5  # enough to stand out among all the channels of a large site
LEARNED_SECONDS = 2 * 3600  # watched before a server appeared, for it to count as new
NEW_SECONDS = 2 * 86400  # for which it then stays new
LEAST_SITE_HOSTS = 5  # among fewer, a server that only one host uses is nothing rare
SWARM = 25  # unnamed peers on odd ports, from which a client is taken for file sharing or a call
SAME_SIZE = 0.35  # spread of the log sizes; check-ins with nothing to say are all alike
# Beside the web's, login and housekeeping ports. IRC's is left out, since bots are most of its use.
USUAL_PORTS = np.array([25, 43, 119, 554, 563, 636, 873, 989, 990, 992, *set(OTHER_SERVICE_PORTS) - {6667}])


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
        self.roles = PORT_ROLES[self.port]
        self.is_outside = ~self.has(traits.INSIDE)
        self.has_packets = ~self.has(traits.LOGGED)
        self.is_unnamed = ~self.has(traits.LOOKED_UP | traits.ASKED_BY_NAME) & self.has_packets
        self.is_odd_port = (self.roles & (WEB | LOGIN | HOUSEKEEPING) == 0) & ~np.isin(self.port, USUAL_PORTS)
        self.is_regular = readings["surprise"] >= REGULAR
        self.is_answered = readings["down_payload"] > 0

    def has(self, bits: int) -> Table:
        shown: Table = self._traits & bits != 0
        return shown


def signs_of(channels: Channels) -> list[Sign]:
    return [sign for group in (_timing, _server, _protocol, _client, _history, _excuses) for sign in group(channels)]


def _rhythm_words(channel: Record) -> str:
    deed = "sends over one connection" if channel["rhythm"] == MESSAGES else "calls"
    return f"it {deed} every {duration(channel['period']).removeprefix('about a ')}"


def _timing(channels: Channels) -> list[Sign]:
    each, ended = channels.of, np.maximum(channels.of["ended"], 1)
    spread = np.sqrt(np.maximum(each["up_log_squared"] / ended - (each["up_log"] / ended) ** 2, 0))
    reconnects = (each["rhythm"] != MESSAGES) & (each["surprise"] >= SURELY_REGULAR) & (spread < SAME_SIZE)
    reconnects &= channels.is_answered & channels.is_outside
    lasts = ((each["slots"] >= 4) & (np.maximum(each["contacts"], each["beats"]) >= 15)) | (each["contacts"] >= 200)
    # Software that polls keeps exact time, and mostly keeps its connection.
    is_jittered = reconnects & (each["jitter"] >= 0.1) & (each["beats"] >= 25)
    all_day = reconnects & (each["slots"] >= 48) & (each["contacts"] >= np.where(is_jittered, 150, 1000))
    return [
        Sign("rhythm", 2 * channels.is_regular, _rhythm_words),
        Sign("persistence", 1 * lasts, "it persists"),
        Sign("jitter", 1 * is_jittered, "its pauses are varied as if on purpose"),
        Sign("all_day", 2 * (all_day & (each["server_hosts"] <= 2)), "it has sent the same few bytes for hours on end"),
    ]


def _server(channels: Channels) -> list[Sign]:
    """Inside a site, bare addresses and home-made certificates are the rule."""
    has, outside = channels.has, channels.is_outside
    is_rented = has(traits.RENTED_NAME) & (~has(traits.PROVIDER) | channels.is_odd_port)
    no_lookup = channels.is_unnamed & outside & has(traits.BEGUN) & ~has(traits.BARE_HOST | traits.NO_SERVER_NAME)
    return [
        Sign("self_signed", has(traits.SELF_SIGNED) * np.where(outside, 3, 1), "the certificate is self-signed"),
        Sign("no_server_name", has(traits.NO_SERVER_NAME) * np.where(outside, 1.5, 0.5), "its TLS names no server"),
        Sign("bare_host", has(traits.BARE_HOST) * np.where(outside, 2, 1), "it asks for a bare address"),
        Sign("no_lookup", 1 * no_lookup, "no name led to the server"),
        Sign("rented_name", 2.5 * is_rented, "the name is from a dynamic-DNS or free hosting service"),
        Sign("random_name", 1 * has(traits.RANDOM_NAME), "the name looks random"),
    ]


def _protocol(channels: Channels) -> list[Sign]:
    has, each = channels.has, channels.of
    is_web = has(traits.TLS | traits.HTTP)
    plain_on_tls_port = has(traits.HTTP) & ~has(traits.TLS) & (channels.port % 1000 == 443) & ~has(traits.LOGGED)
    is_misplaced = (is_web & channels.is_odd_port) | plain_on_tls_port
    # Only a connection's start tells its protocol.
    is_unknown = has(traits.UNKNOWN_PROTOCOL) & ~is_web & has(traits.BEGUN) & channels.is_answered
    unknown_points = np.where(channels.is_outside, np.where(channels.is_odd_port, 3, 1.5), 1)
    is_hunting = (each["unanswered"] >= 3) & (each["client_dead_ends"] >= 3) & (each["client_dead_ends"] < SWARM)
    is_hunting &= channels.is_unnamed & channels.is_outside & (each["client_servers"] > 0) & ~channels.is_answered
    return [
        Sign("odd_port", is_misplaced * np.where(channels.is_outside, 1.5, 0.5), "the port is not that protocol's"),
        Sign("unknown_protocol", is_unknown * unknown_points, "the protocol is no known one"),
        Sign(
            "dead_ends", 1.5 * is_hunting, lambda one: f"it tries {one['client_dead_ends']:.0f} dead addresses in turn"
        ),
    ]


def _client(channels: Channels) -> list[Sign]:
    has, each = channels.has, channels.of
    is_no_browser = has(traits.FALSE_BROWSER | traits.NO_AGENT)
    posts = has(traits.POSTS) & (~has(traits.REFERRED) | is_no_browser)
    posts_out = posts & channels.is_outside
    uploads = posts_out & is_no_browser & (each["up_payload"] >= 50_000 + 10 * each["down_payload"])
    rotates = posts_out & is_no_browser & (each["path_servers"] >= 4)
    return [
        Sign("false_browser", 2 * has(traits.FALSE_BROWSER), "it poses as a browser but lacks a browser's headers"),
        Sign("ancient_agent", 0.5 * has(traits.ANCIENT_AGENT), "its user agent is decades old"),
        Sign("no_agent", 1 * has(traits.NO_AGENT), "it gives no user agent"),
        Sign(
            "posts", posts * (1 + 0.5 * channels.is_outside + posts_out * has(traits.BARE_HOST)), "it posts unprompted"
        ),
        Sign("script", 1 * (posts_out & has(traits.SCRIPT)), "the target is a lone script"),
        Sign("upload", 1.5 * uploads, lambda one: f"it sent {one['up_payload'] / 1000:,.0f} kB in the clear"),
        Sign("rotation", 3 * rotates, lambda one: f"it posts to the same path at {one['path_servers']:.0f} servers"),
        Sign("no_alpn", 0.5 * has(traits.NO_ALPN), "its TLS is no browser's"),
    ]


def _history(channels: Channels) -> list[Sign]:
    each = channels.of
    is_rare = (each["server_hosts"] <= 1) & (each["site_hosts"] >= LEAST_SITE_HOSTS) & channels.is_outside
    is_new = (each["site_seconds"] - each["server_seconds"] >= LEARNED_SECONDS) & (each["server_seconds"] < NEW_SECONDS)
    is_new_client = (each["fingerprint"] != 0) & (each["fingerprint_hosts"] <= 1) & (each["fingerprint_servers"] <= 2)
    is_new_client &= each["client_seconds"] - each["fingerprint_seconds"] >= LEARNED_SECONDS
    followed = (each["since_program"] >= 0) & (each["since_program"] < 1800)
    return [
        Sign(
            "new_server",
            1 * (is_rare & is_new),
            lambda one: f"no other of {one['site_hosts']:.0f} hosts calls the server, which is new here",
        ),
        Sign("new_client", 0.5 * (is_rare & is_new & is_new_client), "the client software is new here too"),
        Sign("program", 2 * (followed | channels.has(traits.PROGRAM)), "a program was downloaded just before"),
    ]


def _excuses(channels: Channels) -> list[Sign]:
    has, each = channels.has, channels.of
    is_common = (each["server_hosts"] >= 3) & (
        each["server_seconds"] >= np.minimum(each["site_seconds"] / 2, NEW_SECONDS)
    )
    is_dns = channels.port == DNS_PORT  # naming DNS says nothing of who asks
    on_a_timer_by_design = (channels.roles & HOUSEKEEPING != 0) & ~(is_dns & channels.is_outside)
    in_a_swarm = (each["client_strangers"] >= SWARM) & channels.is_unnamed
    return [
        Sign("known_application", -5 * (has(traits.KNOWN_PROTOCOL) & ~is_dns), "it is a known application"),
        Sign("provider", -1 * has(traits.PROVIDER), "a large provider hosts the server"),
        Sign(
            "browser", -1.5 * (has(traits.GREASE) & has(traits.SELF_SIGNED | traits.NO_SERVER_NAME)), "it is a browser"
        ),
        Sign("housekeeping", -3 * on_a_timer_by_design, "the service runs on a timer by design"),
        Sign("swarm", -5 * in_a_swarm, "the host has many such peers"),
        Sign("common", -3 * is_common, "several hosts have long called the server"),
    ]
