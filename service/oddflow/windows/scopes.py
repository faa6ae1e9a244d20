"""The ways in which traffic is grouped into windows, and the horizons that each group is seen over."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from oddflow.common.pointers import LANES
from oddflow.windows.columns import DISTINCT_WIDTH, Column

# A window is the current pane and the one before, so the horizons are 10 seconds, 10 minutes and 24 hours.
PANES_MS = (5_000, 300_000, 43_200_000)
SHORT, MEDIUM, LONG = range(3)
HORIZONS = len(PANES_MS)


class Scope(IntEnum):
    """Each attack has a scope in which the same host's ordinary traffic does not dilute it."""

    source = 0
    destination = 1
    channel = 2  # source, destination, protocol and port
    pair = 3  # source and destination, over all ports
    fan_out = 4  # source, protocol and port, over all destinations
    domain = 5  # source and the DNS domain it asks about


SOURCE, DESTINATION, CHANNEL, PAIR, FAN_OUT, DOMAIN = map(int, Scope)  # for compiled code


class Layout(NamedTuple):
    capacity: int  # keys; a multiple of 8
    counts: range  # a multiple of LANES long
    distinct: tuple[Column, ...]
    # A window is worth judging once its columns, each over its amount here, add up to 1.
    notable: dict[Column, float]


_ALL = range(Column.peers)
_ATTEMPTS = range(Column.bare_bytes)
_MISCHIEF = {Column.denials: 6, Column.stalls: 20, Column.odd_echoes: 12, Column.bare_packets: 400}

LAYOUTS = {
    Scope.source: Layout(
        1 << 15,
        _ALL,
        (Column.peers, Column.networks, Column.ports),
        {**_MISCHIEF, Column.flows: 100, Column.shell_flows: 15, Column.uploaded: 4e6, Column.new_name_bytes: 2000},
    ),
    Scope.destination: Layout(
        1 << 14,
        range(Column.echoes + 1),
        (Column.peers, Column.ports),
        {Column.flows: 300, Column.bare_packets: 300, Column.stalls: 30, Column.denials: 10},
    ),
    Scope.channel: Layout(
        3 << 14,
        _ALL,
        (),
        {
            **_MISCHIEF,
            Column.flows: 16,
            Column.beats: 10,
            Column.ended: 16,
            Column.logins: 8,
            Column.new_name_labels: 600,
        },
    ),
    Scope.pair: Layout(1 << 14, _ATTEMPTS, (Column.ports, Column.talking_ports), {Column.ports: 10}),
    Scope.fan_out: Layout(1 << 14, _ATTEMPTS, (Column.peers, Column.networks, Column.talking_peers), {Column.peers: 8}),
    Scope.domain: Layout(1 << 12, range(Column.peers - LANES, Column.peers), (), {Column.new_names: 15}),
}
SCOPES = len(LAYOUTS)

# The same, for compiled code.
MAX_NOTABLE = max(len(layout.notable) for layout in LAYOUTS.values())
SCOPE = np.dtype(
    [
        *[(name, "i8") for name in ("capacity", "first_slot", "first_count", "width", "pool_start", "distinct_bits")],
        ("distinct_weights", "f4", DISTINCT_WIDTH),
        ("notable_count", "i8"),
        ("notable_columns", "i8", MAX_NOTABLE),
        ("notable_weights", "f4", MAX_NOTABLE),
        *[(name, "i8") for name in ("used", "admitted", "evicted", "turned_away")],
    ],
    align=True,
)


def scope_table() -> np.ndarray:
    table = np.zeros(SCOPES, SCOPE)
    first_slot = pool_start = 0
    for scope, layout in zip(table, LAYOUTS.values(), strict=True):
        scope["capacity"], scope["first_slot"], scope["pool_start"] = layout.capacity, first_slot, pool_start
        scope["first_count"], scope["width"] = layout.counts.start, len(layout.counts)
        scope["distinct_bits"] = sum(1 << (column - Column.peers) for column in layout.distinct)
        weights = np.zeros(Column.seconds)
        weights[list(layout.notable)] = [1 / amount for amount in layout.notable.values()]
        scope["distinct_weights"] = weights[Column.peers :]
        columns = np.flatnonzero(weights[: Column.peers])
        scope["notable_count"] = len(columns)
        scope["notable_columns"][: len(columns)], scope["notable_weights"][: len(columns)] = columns, weights[columns]
        first_slot += layout.capacity
        pool_start += layout.capacity * 2 * HORIZONS * len(layout.counts)
    return table
