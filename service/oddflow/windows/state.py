"""The windows' memory, and the vectors that are read from it.

All is reserved at the start and filled from the front, so the room that a small site never grows into takes no memory.
"""

from typing import NamedTuple

import numpy as np

from oddflow.common.flows import FLOW_KEY
from oddflow.common.keyed import Keyed
from oddflow.common.pointers import LANES
from oddflow.common.ports import PORT_ROLES
from oddflow.common.scopes import Scope
from oddflow.common.settings import DEFAULT_MEMORY_MB
from oddflow.common.sizing import allowed
from oddflow.common.tables import Table, reserved
from oddflow.common.traces import new_traces
from oddflow.windows.columns import DISTINCT
from oddflow.windows.layout import Layout
from oddflow.windows.scopes import FIRST_SIGHTINGS, HORIZONS, HOST_SCOPES, ROOMS, SCOPES
from oddflow.windows.votes import VOTE

NONE = -1
WAYS = 8  # the places that a key can have: one cache line
CURRENT, PREVIOUS = 0, 1
PEER, PORT = 0, 1  # what is voted on
DISTINCT_WIDTH = len(DISTINCT)
SAMPLES = 3  # flows that a window keeps as evidence
NAME_SIZE = 64
PAUSES = 24  # the latest, from which a rhythm is judged
BLOCK = 24  # rows whose windows are fetched from memory together
MAX_VECTORS_AT_ONCE = 1 << 14  # from one tick or one census

SAMPLE = np.dtype(FLOW_KEY, align=True)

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
        ("local_client", "?"),  # in its latest row, as the scope sees that
        ("local_server", "?"),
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
# The two halves of a window's key, of which the spread chooses its set, and the time until which it is held.
HOLD = np.dtype([("tag", "u4"), ("spread", "u4"), ("until", "i8")])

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
        ("name", "u1", NAME_SIZE),  # a domain, or a channel's server name
    ],
    align=True,
)

_CLOCK_FIELDS = ("time", "next_row", "next_domain", "touched", "waiting", "census_due", "vectors", "deferred")
CLOCK = np.dtype([(name, "i8") for name in _CLOCK_FIELDS])


# The layout of one scope for compiled code, and its counters.
SCOPE = np.dtype(
    [
        *[(name, "i8") for name in ("capacity", "first_slot", "first_vote", "pool_start")],
        *[(name, "i8") for name in ("first_count", "width", "blocks", "notable_count", "distinct_bits")],
        ("distinct_weights", "f4", DISTINCT_WIDTH),
        *[(name, "i8") for name in ("used", "admitted", "evicted", "turned_away")],
        # The parts of its capacity and its sightings that it has grown into, and when it last could grow no more.
        *[(name, "i8") for name in ("size", "sighting_room", "most_sightings", "pressure", "short_at")],
        # Likewise for outsiders' windows, with the start and the end of the latest rush on them.
        *[(name, "i8") for name in ("outside_pressure", "outside_short_at", "rush_first", "rush_last")],
    ],
    align=True,
)
TERM = np.dtype([("place", "u4"), ("weight", "f4")])


class Setting(NamedTuple):
    """What never changes while the windows run."""

    places: Table
    port_roles: Table


class State(NamedTuple):
    clock: Table
    scopes: Table
    ways: Table
    slots: Table
    holds: Table
    traces: Keyed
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
    setting: Setting
    notable: Table  # for each scope, the terms of its notability
    is_kept: Table  # for each scope, by place
    zeros: Table
    scratch: Table
    fetched: Table  # for each row of a block, its slot in each scope
    vectors: Table
    values: Table
    vector_samples: Table


def new_sightings(tables: int, length: int = FIRST_SIGHTINGS) -> Table:
    return reserved((tables, length), SIGHTING)


def _scope_tables(layout: Layout, memory_mb: int) -> tuple[Table, Table, Table]:
    scopes, notable = np.zeros(SCOPES, SCOPE), np.zeros((SCOPES, len(layout.counts)), TERM)
    is_kept = np.zeros((SCOPES, layout.count_width), bool)
    slots = votes = pool = 0
    for which, room in ROOMS.items():
        scope, (start, blocks) = scopes[which], layout.stretches[which]
        capacity, scope["most_sightings"] = allowed(room.largest, memory_mb), allowed(room.most_sightings, memory_mb)
        scope["size"], scope["sighting_room"] = min(room.first, capacity), min(FIRST_SIGHTINGS, scope["most_sightings"])
        scope["capacity"], scope["first_slot"], scope["first_vote"], scope["pool_start"] = capacity, slots, votes, pool
        scope["first_count"], scope["blocks"], scope["width"] = start, blocks, blocks * LANES
        scope["distinct_bits"] = sum(1 << at for at, each in enumerate(DISTINCT) if which in each.scopes)
        scope["distinct_weights"] = [1 / each.notable.get(which, np.inf) for each in DISTINCT]
        # By name, since the order of a sum shows in its rounding.
        terms = sorted((count.name, 1 / count.notable[which]) for count in layout.counts if which in count.notable)
        scope["notable_count"] = len(terms)
        notable[which, : len(terms)] = [(layout.place(name), weight) for name, weight in terms]
        is_kept[which, [layout.place(name) for name in layout.kept(which) if name]] = True
        slots, votes = slots + capacity, votes + capacity * (which in HOST_SCOPES)
        pool += capacity * 2 * HORIZONS * blocks * LANES
    return scopes, notable, is_kept


def new_state(layout: Layout, memory_mb: int = DEFAULT_MEMORY_MB) -> State:
    scopes, notable, is_kept = _scope_tables(layout, memory_mb)
    slots = int(scopes["capacity"].sum())
    return State(
        clock=np.zeros(1, CLOCK),
        scopes=scopes,
        ways=reserved(slots, WAY),
        slots=reserved(slots, SLOT),
        holds=reserved(slots, HOLD),
        traces=new_traces(memory_mb),
        hosts=reserved((slots, 2), np.uint64),
        distinct=reserved((slots, 2, HORIZONS, DISTINCT_WIDTH), np.float32),
        pool=reserved(int((scopes["capacity"] * scopes["width"]).sum()) * 2 * HORIZONS, np.float32),
        samples=reserved((slots, SAMPLES), SAMPLE),
        votes=reserved((scopes["capacity"][list(HOST_SCOPES)].sum(), 2, HORIZONS), VOTE),
        rhythms=reserved((scopes[Scope.channel]["capacity"], 2), RHYTHM),
        names=reserved((slots, NAME_SIZE), np.uint8),
        sightings=new_sightings(SCOPES, int(scopes["most_sightings"].max())),
        doorkeeper=reserved(1 << 20, np.uint32),
        touched=reserved(slots, np.int64),
        waiting=reserved(slots, np.int64),
        setting=Setting(layout.own_places(), PORT_ROLES),
        notable=notable,
        is_kept=is_kept,
        zeros=np.zeros(layout.count_width, np.float32),
        fetched=np.zeros((BLOCK, SCOPES), np.int64),
        scratch=np.zeros(PAUSES, np.float32),
        values=reserved((3 * MAX_VECTORS_AT_ONCE, layout.width), np.float32),
        vectors=reserved(3 * MAX_VECTORS_AT_ONCE, VECTOR),
        vector_samples=reserved((3 * MAX_VECTORS_AT_ONCE, SAMPLES), SAMPLE),
    )
