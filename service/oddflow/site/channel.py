"""A channel over its whole life: one client's traffic to one server, by name where it has one, and one port."""

import numpy as np

NAME_SIZE = 80
PAUSES = 16  # the latest of each rhythm: enough to tell a timer with 50% jitter from chance
CONTACTS, BURSTS, MESSAGES = range(3)  # rhythms: of new flows, of groups of them, and of data within a flow
RHYTHMS = 3

# Bits of `traits`: what any of its flows has shown.
LOOKED_UP = 1 << 0  # a DNS answer gave its address
ASKED_BY_NAME = 1 << 1  # in a TLS or QUIC hello, or a Host header
INSIDE = 1 << 2  # its server is local
LOGGED = 1 << 3  # from a flow log, which tells few of the others
BEGUN = 1 << 4  # a flow was seen from its start
TLS = 1 << 5
NO_SERVER_NAME = 1 << 6
NO_ALPN = 1 << 7
GREASE = 1 << 8  # as browsers' and Apple's hellos have
SELF_SIGNED = 1 << 9
HTTP = 1 << 10
BARE_HOST = 1 << 11  # an address, or nothing, as the Host
POSTS = 1 << 12
NO_AGENT = 1 << 13
ANCIENT_AGENT = 1 << 14  # claims to be a browser that nobody runs
FALSE_BROWSER = 1 << 15  # claims to be a browser, without a browser's headers
REFERRED = 1 << 16  # by another page
PROGRAM = 1 << 17  # an executable was downloaded
UNKNOWN_PROTOCOL = 1 << 18
KNOWN_PROTOCOL = 1 << 19  # by content: an application, or a protocol other than plain TLS and HTTP
PROVIDER = 1 << 20  # a large one owns its address
RANDOM_NAME = 1 << 21
GREETED = 1 << 22  # its server spoke first
RENTED_NAME = 1 << 23  # under a suffix that a company hands out, as dynamic DNS does
SCRIPT = 1 << 24  # a request posted to a .php or the like
# Traits that make even a single flow worth a reading.
NOTABLE = NO_SERVER_NAME | SELF_SIGNED | BARE_HOST | POSTS | UNKNOWN_PROTOCOL | PROGRAM | RENTED_NAME

RHYTHM = np.dtype([("began", "i8"), ("ended", "i8"), ("beats", "i8"), ("pauses", "f4", PAUSES)], align=True)

# What is remembered of a channel, and what the batch's table `channels` holds for each that has changed enough.
CHANNEL = np.dtype(
    [
        ("row", "i8"),  # its latest
        *[(name, "u8") for name in ("key", "client", "server", "fingerprint", "path")],  # hashes; a server is a domain
        *[(name, "i8") for name in ("stream", "first", "last", "slot", "next_reading", "traits")],
        *[(name, "f4") for name in ("contacts", "unanswered", "requests", "slots", "up_payload", "down_payload")],
        ("addresses", "u8"),  # a bit for each of its server's
        ("longest_seconds", "f4"),
        # Of the conversations that have ended: their number, and the sums of their log sizes and of the squares.
        *[(name, "f4") for name in ("ended", "up_log", "up_log_squared", "down_log", "down_log_squared")],
        ("alike", "f4"),  # those that sent about as much as the one before
        ("last_up_log", "f4"),
        # The rest is filled in for a reading.
        ("surprise", "f4"),  # of its most regular rhythm: chance gives one as regular once in 10 ** surprise
        *[(name, "f4") for name in ("period", "jitter", "beats")],
        ("rhythm", "u1"),
        *[(name, "f4") for name in ("site_hosts", "site_seconds")],  # clients seen, and time watched
        *[(f"{what}_{name}", "f4") for what in ("server", "service", "fingerprint") for name in ("hosts", "seconds")],
        ("server_addresses", "f4"),
        ("fingerprint_servers", "f4"),  # that this client has shown it to
        ("path_servers", "f4"),  # that this client has asked for the same path
        *[(name, "f4") for name in ("client_seconds", "client_lookups", "client_servers")],
        ("client_strangers", "f4"),  # unnamed servers on odd ports, lately
        ("client_dead_ends", "f4"),  # unnamed servers that never answered, lately
        ("since_program", "f4"),  # seconds from the client's last download of one to the channel's start, or -1
        ("name", f"S{NAME_SIZE}"),
        ("application", "S24"),
    ],
    align=True,
)
