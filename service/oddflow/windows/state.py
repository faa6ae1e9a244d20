"""The windows' memory, all allocated at the start, and the vectors that are read from it."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple

import numpy as np

from oddflow.common.addresses import to_halves
from oddflow.common.flows import FLOW_KEY, Table
from oddflow.common.pointers import CACHE_LINE
from oddflow.common.ports import PORT_ROLES
from oddflow.windows.columns import DISTINCT_WIDTH, WIDTH
from oddflow.windows.scopes import HORIZONS, LAYOUTS, SCOPES, Scope, scope_table

NONE = -1
WAYS = 8
CURRENT, PREVIOUS = 0, 1
PEER, PORT = 0, 1  # what is voted on
ZEROS = 2  # the row of the scratch space that stays zero
SAMPLES = 3
NAME_SIZE = 64
PAUSES = 24
MAX_VECTORS_AT_ONCE = 1 << 14  # from one tick or one census

SAMPLE = np.dtype(FLOW_KEY, align=True)
VOTE = np.dtype([("high", "u8"), ("low", "u8"), ("lead", "f4"), ("cast", "f4")], align=True)

# What every touch of a window needs, in two cache lines.
SLOT = np.dtype(
    [
        ("time", "i8"),  # of the last tick that touched it
        ("last", "i8"),
        ("open_flows", "i4"),
        ("sample_count", "u1"),
        ("scope", "u1"),
        ("filled", "u1"),  # a bit for each pane of counts that holds any
        ("touched", "?"),
        ("waiting", "?"),
        ("valued", "?"),  # has conversed or been notable, and so outlives the keys that a flood makes
        ("notability", "f4", (2, HORIZONS)),
        ("reported", "f4", HORIZONS),  # how notable each window was when last read
        ("first", "i8", (2, HORIZONS)),
        ("born", "i8"),
        ("sensors", "u8"),  # in a cluster, a bit for each that has fed it lately
    ],
    align=True,
)
RHYTHM = np.dtype(
    [("began", "i8"), ("ended", "i8"), ("count", "i4"), ("pauses", "f4", PAUSES), ("sizes", "u2", PAUSES)], align=True
)
SIGHTING = np.dtype([("tag", "u4"), ("pane", "u4")])
WAY = np.dtype([("tag", "u4"), ("slot", "i4")])

VECTOR = np.dtype(
    [
        ("tick", "i8"),
        ("first", "i8"),
        ("last", "i8"),
        ("sensors", "u8"),
        ("host_high", "u8"),  # the destination in that scope, and otherwise the source
        ("host_low", "u8"),
        ("top_high", "u8"),  # the peer behind most of a source's or destination's traffic; 0 if there is none
        ("top_low", "u8"),
        ("top_port", "u2"),  # likewise
        ("scope", "u1"),
        ("horizon", "u1"),
        ("census", "?"),  # read to be learned from, not because it grew
        ("sample_count", "u1"),
        ("values", "f4", WIDTH),
        ("name", "u1", NAME_SIZE),  # a domain, or a channel's server name
    ],
    align=True,
)

_CLOCK_FIELDS = ("time", "next_row", "next_query", "touched", "waiting", "census_due", "vectors", "deferred")
CLOCK = np.dtype([(name, "i8") for name in _CLOCK_FIELDS])


class State(NamedTuple):
    clock: Table
    scopes: Table
    ways: Table
    slots: Table
    hosts: Table
    distinct: Table
    pool: Table
    samples: Table
    votes: Table
    rhythms: Table
    names: Table
    sightings: Table
    doorkeeper: Table
    touched: Table
    waiting: Table
    local_ranges: Table
    port_roles: Table
    scratch: Table
    vectors: Table
    vector_samples: Table


def _on_cache_lines(length: int, dtype: np.dtype) -> Table:
    memory = np.zeros(length * dtype.itemsize + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][: length * dtype.itemsize].view(dtype)


def new_state(local_networks: Iterable[IPv4Network | IPv6Network]) -> State:
    scopes = scope_table()
    slots = int(scopes["capacity"].sum())
    ranges = [(*to_halves(network[0]), *to_halves(network[-1])) for network in local_networks]
    return State(
        clock=np.zeros(1, CLOCK),
        scopes=scopes,
        ways=_on_cache_lines(slots, WAY),
        slots=_on_cache_lines(slots, SLOT),
        hosts=np.zeros((slots, 2), np.uint64),
        distinct=np.zeros((slots, 2, HORIZONS, DISTINCT_WIDTH), np.float32),
        pool=_on_cache_lines(int((scopes["capacity"] * scopes["width"]).sum()) * 2 * HORIZONS, np.dtype(np.float32)),
        samples=np.zeros((slots, SAMPLES), SAMPLE),
        votes=np.zeros((scopes[Scope.channel]["first_slot"], 2, HORIZONS), VOTE),
        rhythms=np.zeros((LAYOUTS[Scope.channel].capacity, 2), RHYTHM),
        names=np.zeros((slots, NAME_SIZE), np.uint8),
        sightings=_on_cache_lines(SCOPES << 18, SIGHTING).reshape(SCOPES, -1),
        doorkeeper=np.zeros(1 << 20, np.uint32),
        touched=np.zeros(slots, np.int64),
        waiting=np.zeros(slots, np.int64),
        local_ranges=np.array(ranges, np.uint64).reshape(-1, 4),
        port_roles=PORT_ROLES,
        scratch=np.zeros((3, WIDTH), np.float32),
        vectors=np.zeros(3 * MAX_VECTORS_AT_ONCE, VECTOR),
        vector_samples=np.zeros((3 * MAX_VECTORS_AT_ONCE, SAMPLES), SAMPLE),
    )
