"""Whose baseline a window belongs to."""

from collections.abc import Collection

import numpy as np

from oddflow.common.addresses import to_halves
from oddflow.common.scopes import Scope
from oddflow.common.tables import Table
from oddflow.windows.readings import Readings
from oddflow_detectors.baselines.population import Key

OUTSIDERS = (2 * Scope.source, 2 * Scope.destination)  # the groups of hosts that are not local


def services_of(readings: Readings, chosen: Table) -> Table:
    """A channel's protocol and port, with the unassigned ports as one. Hosts count as services by their role."""
    flows, scopes = readings.samples[:, 0], readings.vectors["scope"][chosen].astype(np.int64)
    is_known = readings.column("service_port")[chosen] > 0
    ports = flows["protocol"][chosen].astype(np.int64) << 16 | flows["dst_port"][chosen] * is_known
    return np.where(scopes == Scope.channel, ports, scopes)


def keys_of(readings: Readings, chosen: Table) -> list[Key]:
    """Baselines are kept for each host as a source and as a destination, and for each service."""
    vectors = readings.vectors
    scopes = vectors["scope"][chosen]
    is_local = (
        np.where(scopes == Scope.source, *(readings.column(end)[chosen] for end in ("local_src", "local_dst"))) > 0
    )
    is_host = scopes != Scope.channel
    low = np.where(is_host, vectors["host_low"][chosen], services_of(readings, chosen).astype(np.uint64))
    return list(
        zip(
            (2 * scopes + is_local).tolist(),
            (vectors["host_high"][chosen] * is_host).tolist(),
            low.tolist(),
            strict=True,
        )
    )


def is_shared_outside_server(readings: Readings, chosen: Table) -> Table:
    """Destinations beyond the local networks, to which no one host sends nearly all."""
    vectors = readings.vectors
    is_shared = (vectors["top_high"][chosen] | vectors["top_low"][chosen]) == 0
    is_outside = (vectors["scope"][chosen] == Scope.destination) & (readings.column("local_dst")[chosen] == 0)
    both: Table = is_shared & is_outside
    return both


def folded(addresses: Collection[str]) -> Table:
    return np.array([high ^ low for high, low in map(to_halves, addresses)], np.uint64)


def hosts_of(table: Table, end: str = "src") -> Table:
    """One end's addresses, folded likewise."""
    hosts: Table = table[f"{end}_high"] ^ table[f"{end}_low"]
    return hosts


def is_among(table: Table, end: str, addresses: Collection[str]) -> Table:
    return np.isin(hosts_of(table, end), folded(addresses))


def involves(vectors: Table, actors: Collection[str], victims: Collection[str]) -> Table:
    """Which windows hold the traffic of these attackers or victims."""
    if not actors and not victims:
        return np.zeros(len(vectors), bool)
    is_destination = vectors["scope"] == Scope.destination
    is_attacked = is_among(vectors, "host", victims) | is_among(vectors, "top", actors)
    return np.where(is_destination, is_attacked, is_among(vectors, "host", actors))


def keys_of_host(scope: Scope, address: str) -> list[Key]:
    """Its key as a local host, and as any other."""
    return [(2 * scope + is_local, *to_halves(address)) for is_local in (True, False)]
