"""The tables in which channels, servers' names and clients are remembered."""

from typing import NamedTuple

import numpy as np

from oddflow.common import keyed
from oddflow.common.tables import Table, with_bytes
from oddflow.site.channel import CHANNEL, NAME_SIZE, RHYTHM, RHYTHMS

REPEAT_BONUS_MS = 6 * 3_600_000  # a channel that has come back outlives one-off channels by this much
MOST_NEWCOMERS = 256  # unknown clients a tick whose first call goes unanswered; more are a flood's spoofed sources
ELSEWHERE = -2  # in place of what a row tells: it is another partition's
SERVERS, SERVICES, FINGERPRINTS, PATHS = range(1, 5)  # what is sighted

CLOCK = np.dtype([(name, "i8") for name in ("tick", "watched", "stream", "newcomers")])
NAME = np.dtype([("name_hash", "u8"), ("domain_hash", "u8"), ("traits", "i8"), ("name", f"S{NAME_SIZE}")])
CLIENT = np.dtype(
    [
        *[(name, "i8") for name in ("since", "lookups", "program_at", "pane")],
        ("servers", "u8"),
        ("strangers", "u8", 2),
        ("dead_ends", "u8", 2),
    ]
)
BLOCK = 32  # rows, or answers, whose records are fetched from memory together
CALL = np.dtype([("row", "i8"), ("named", "i8"), *[(name, "u8") for name in ("client", "server", "channel")]])
LIFE = np.dtype([("channel", with_bytes(CHANNEL)), ("rhythms", RHYTHM, RHYTHMS)], align=True)


class State(NamedTuple):
    clock: Table
    channels: keyed.Keyed
    server_names: keyed.Keyed  # of a server's address: as the whole site's DNS gave it, and as one client uses it
    clients: keyed.Keyed
    sightings: keyed.Keyed
    channel_traces: keyed.Keyed
    suffixes: Table
    calls: Table
